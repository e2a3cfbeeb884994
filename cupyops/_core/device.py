"""What all NVIDIA GPUs share, and the facts in which they differ."""

from typing import NamedTuple

LINE = 128  # bytes in a cache line, and across the banks of shared memory
SECTOR = 32  # bytes that the L2 cache and DRAM move at once
VECTOR = 16  # bytes in a thread's widest access
WORD = 4  # bytes in a register, and in a bank of shared memory
WARP = 32  # threads that issue an instruction together
# Under this, a call takes the GPU less time than the host takes to launch it.
SMALL_BYTES = 1 << 20


class Device(NamedTuple):
    architecture: int  # 90 for sm_90
    bandwidth: float  # of its memory, in bytes a second, by the data sheet
    multiprocessors: int
    threads_per_multiprocessor: int
    shared_per_block: int
    shared_per_multiprocessor: int
    l2_bytes: int
    nvrtc: int = 13  # the major version that compiles for it

    @property
    def shared_on_request(self) -> int:
        """What a block is allowed, if its kernel asks: as much as lets two be resident."""
        return max(self.shared_per_multiprocessor // 2 - 1024, self.shared_per_block)


H100 = Device(
    architecture=90,
    bandwidth=3.35e12,
    multiprocessors=132,
    threads_per_multiprocessor=2048,
    shared_per_block=48 << 10,
    shared_per_multiprocessor=228 << 10,
    l2_bytes=50 << 20,
)
H200 = H100._replace(bandwidth=4.8e12)
