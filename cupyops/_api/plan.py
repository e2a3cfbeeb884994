"""A Call as `explain` shows it. `explain` documents the fields, which are public."""

from dataclasses import dataclass
from typing import Any

from .._core.dtypes import DType
from .._core.layout import Shape
from .._ops.call import Call, Step


def _table(lines: dict[str, str]) -> str:
    return "\n".join(f"{name:<14}{value}" for name, value in lines.items())


@dataclass(frozen=True)
class _Figures:
    variant: str = "none"
    axes: Shape = ()
    tile: tuple[int, int] | None = None
    vector_bytes: tuple[int, int] = (0, 0)
    grid: int = 0
    threads: int = 0
    bytes_moved: int = 0


@dataclass(frozen=True)
class LaunchPlan(_Figures):
    kernel: str = ""
    purpose: str = ""
    shared_bytes: int = 0
    index_bits: int = 0

    def __str__(self) -> str:
        lines = {"variant": self.variant, "merged axes": " x ".join(map(str, self.axes))}
        if self.tile:
            lines["tile"] = "{} rows of {} elements".format(*self.tile)
            lines["shared memory"] = f"{self.shared_bytes} bytes"
        lines["vector widths"] = "{}-byte loads, {}-byte stores".format(*self.vector_bytes)
        lines["grid"] = f"{self.grid} blocks of {self.threads} threads"
        lines["indices"] = f"{self.index_bits}-bit"
        lines["kernel"] = self.kernel
        lines["bytes moved"] = f"{self.bytes_moved:,}"
        return _table(lines)


@dataclass(frozen=True)
class Plan(_Figures):
    launches: tuple[LaunchPlan, ...] = ()
    temporaries: tuple[tuple[Shape, DType], ...] = ()
    workspace_bytes: int = 0

    def __str__(self) -> str:
        if len(self.launches) == 1 and not self.temporaries:
            return str(self.launches[0])
        parts = [
            f"launch {number}: {launch.purpose or 'the operation itself'}\n{launch}"
            for number, launch in enumerate(self.launches, 1)
        ]
        if self.temporaries:
            listed = ", ".join(f"{dtype} {shape}" for shape, dtype in self.temporaries)
            parts.append(
                _table({"temporaries": listed, "workspace": f"{self.workspace_bytes:,} bytes"})
            )
        return "\n\n".join(parts) or _table({"variant": self.variant, "bytes moved": "0"})


def _figures(step: Step) -> dict[str, Any]:
    traversal = step.launch.traversal
    return {
        "variant": traversal.variant,
        "axes": traversal.layouts[0].shape[::-1],
        "tile": traversal.tile,
        "vector_bytes": traversal.vector_bytes,
        "grid": traversal.grid,
        "threads": traversal.threads,
        "bytes_moved": sum(layout.distinct_bytes for layout in traversal.layouts),
    }


def plan_of(call: Call | None) -> Plan:
    if call is None or not call.steps:
        return Plan()
    launches = tuple(
        LaunchPlan(
            **_figures(step),
            kernel=step.launch.kernel.expression,
            purpose=step.purpose,
            shared_bytes=step.launch.traversal.shared_bytes,
            index_bits=step.launch.kernel.index_bits,
        )
        for step in call.steps
    )
    main = next((step for step in call.steps if not step.purpose), call.steps[-1])
    return Plan(
        **_figures(main),
        launches=launches,
        temporaries=tuple((layout.shape, layout.dtype) for layout in call.temporaries),
        workspace_bytes=call.workspace_bytes,
    )
