"""A Plan as `explain` shows it. `explain` documents the fields, which are public."""

from dataclasses import dataclass, replace
from typing import Any

from .._core.dtypes import DType
from .._core.layout import Shape
from .._schedule.plan import Plan, Step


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
class LaunchExplanation(_Figures):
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
class Explanation(_Figures):
    launches: tuple[LaunchExplanation, ...] = ()
    temporaries: tuple[tuple[Shape, DType], ...] = ()
    workspace_bytes: int = 0
    now: "Explanation | None" = None
    advice: str = ""

    def __str__(self) -> str:
        if self.advice:
            return f"{replace(self, advice='')}\n{_table({'advice': self.advice})}"
        if self.now:
            heading = "what runs now, until the call has come often enough to repay a search"
            return f"{replace(self, now=None)}\n\n{heading}:\n{self.now}"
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


def explanation_of(plan: Plan | None = None, now: Plan | None = None) -> Explanation:
    if plan is None or not plan.steps:
        return Explanation()
    launches = tuple(
        LaunchExplanation(
            **_figures(step),
            kernel=step.launch.kernel.name,
            purpose=step.purpose,
            shared_bytes=step.launch.traversal.shared_bytes,
            index_bits=step.launch.kernel.index_bits,
        )
        for step in plan.steps
    )
    main = next((step for step in plan.steps if not step.purpose), plan.steps[-1])
    settled = Explanation(
        **_figures(main),
        launches=launches,
        temporaries=tuple((layout.shape, layout.dtype) for layout in plan.temporaries),
        workspace_bytes=plan.workspace_bytes,
    )
    current = explanation_of(now) if now else settled
    current = replace(current, advice="")
    return replace(settled, now=None if current == settled else current, advice=plan.advice)
