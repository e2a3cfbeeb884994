"""Every tuned number, with its reason. Measured on an H100."""

from typing import NamedTuple


class StreamShape(NamedTuple):
    unroll: int  # vectors a thread
    threads: int
    blocks: int = 1


COPY_STREAM = StreamShape(2, 256)
POWER_STREAM = StreamShape(2, 256)
BYTE_POWER_STREAM = StreamShape(8, 256)
POWER_STREAMS = {"float32": StreamShape(4, 256), "float64": StreamShape(4, 256)}
CHAIN_THREADS = 128

MIN_TILED_BYTES = 32 << 10
STREAMED_ROW_BYTES = 512
STREAMED_RAGGED_ROW_BYTES = 1024
FOLDED_WORD_BYTES = (2, 4, 16)
MAX_TILE_WIDTH = 8
MIN_TILE_ELEMENTS = 128
RESERVED_SHARED_BYTES = 9 << 10
TILE_BYTES = (4 << 10, 8 << 10, 16 << 10, 28 << 10)
ROW_BYTES = (128, 256, 512, 1024, 2048)
TILE_BYTES_PER_WARP = 2048
LONG_RUN_BYTES = 4096
LONG_ROW_BYTES = 32 << 10
MIN_STORE_BYTES = 64
SEGMENT_CYCLES = 1.5
PADDING_CYCLES = 8
