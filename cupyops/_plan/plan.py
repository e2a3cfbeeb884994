"""The planner's result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .layout import Layout, Shape
from .parameters import Struct, pack


class Kernel(NamedTuple):
    """One compilation."""

    source: str  # relative to cuda_src/
    expression: str
    index_bits: int
    max_terms: int


class Launch(NamedTuple):
    kernel: Kernel
    grid: int
    threads: int
    shared_bytes: int
    parameters: bytes


@dataclass(frozen=True)
class Plan:
    """What one call would run. `explain` documents the fields, which are public."""

    variant: str
    axes: Shape = ()
    tile: tuple[int, int] | None = None
    vector_bytes: tuple[int, int] = (0, 0)
    grid: int = 0
    threads: int = 0
    bytes_moved: int = 0
    _launch: Launch | None = field(default=None, repr=False)

    def __str__(self) -> str:
        lines = {"variant": self.variant}
        if self._launch:
            lines["merged axes"] = " x ".join(map(str, self.axes))
            if self.tile:
                lines["tile"] = "{} rows of {} elements".format(*self.tile)
                lines["shared memory"] = f"{self._launch.shared_bytes} bytes"
            lines["vector widths"] = "{}-byte loads, {}-byte stores".format(*self.vector_bytes)
            lines["grid"] = f"{self.grid} blocks of {self.threads} threads"
            lines["indices"] = f"{self._launch.kernel.index_bits}-bit"
            lines["kernel"] = self._launch.kernel.expression
        lines["bytes moved"] = f"{self.bytes_moved:,}"
        return "\n".join(f"{name:<14}{value}" for name, value in lines.items())


NOTHING = Plan("none")


class Traversal(NamedTuple):
    """How a kernel walks its arrays, whatever it does with their elements."""

    variant: str
    walk: Struct
    operands: Sequence[Struct]  # one for each layout
    layouts: Sequence[Layout]
    vector_bytes: tuple[int, int]
    grid: int
    threads: int
    shared_bytes: int = 0
    tile: tuple[int, int] | None = None

    def plan(
        self,
        source: str,
        function: str,
        leading: Sequence[str],
        operands: Sequence[Struct],
    ) -> Plan:
        """Run ``function<*leading, walk, *operands>``."""
        structs = [self.walk, *operands]
        packed = pack(structs, self.layouts)
        arguments = ", ".join([*leading, *(struct.cpp for struct in structs)])
        kernel = Kernel(source, f"{function}<{arguments}>", packed.index_bits, packed.max_terms)
        return Plan(
            self.variant,
            self.layouts[0].shape[::-1],
            self.tile,
            self.vector_bytes,
            self.grid,
            self.threads,
            sum(layout.distinct_bytes for layout in self.layouts),
            Launch(kernel, self.grid, self.threads, self.shared_bytes, packed.data),
        )
