"""Plans fold.cu: reduce, accumulate and at."""

from collections.abc import Mapping, Sequence

from .._core.dtypes import DType, cpp_type
from .._core.layout import Layout, ceil_div, coalesce, contiguous
from . import accessors
from .launch import Kernel, Launch, Traversal
from .parameters import IndexMap, Parameters, Struct
from .policy import Target


def _mathematics(dtype: DType) -> str:
    return f"Mathematics<{cpp_type(dtype)}, false>"


def _folds(count: int, length: int, has_initial: bool, keeps_every_step: bool) -> Struct:
    flags = {"has_initial": has_initial, "keeps_every_step": keeps_every_step}
    return Struct("Folds", {"count": count, "length": length, **flags})


def _launch(
    name: str,
    structs: Mapping[str, Struct],
    layouts: Sequence[Layout],
    count: int,
    target: Target,
) -> Launch:
    parameters, threads = Parameters.of(structs, layouts), target.policy.fold_threads
    kernel = Kernel(("fold.cu",), name, parameters.index_bits, parameters.max_terms)
    widths = layouts[0].dtype.itemsize, layouts[-1].dtype.itemsize
    traversal = Traversal(
        "chains", structs["folds"], 1, {}, layouts, widths, ceil_div(count, threads), threads
    )
    return Launch(kernel, traversal, parameters)


def plan_folds(
    out: Layout,
    source: Layout,
    mask: Layout | None,
    initial: Layout | bool,
    compute_dtype: DType,
    target: Target,
) -> Launch:
    """Folds down the first axis of `source`. `out` has that axis too if it keeps every step.

    `initial` is an array of one element; or says whether a scalar travels with the launch.
    """
    keeps_every_step, length = len(out.shape) == len(source.shape), source.shape[0]
    arrays = {"source": source, "mask": mask or source, "target": out.broadcast_to(source.shape)}
    # Neighbouring threads follow the source, which is the largest.
    firsts = coalesce([a.take(range(1, len(source.shape))) for a in arrays.values()])
    folded = {
        name: Struct(
            f"Folded<{cpp_type(array.dtype)}>",
            {"step": array.strides[0], "map": IndexMap.of(first)},
        )
        for (name, array), first in zip(arrays.items(), firsts)
    }
    structs = {
        "folds": _folds(firsts[0].size, length, bool(initial), keeps_every_step),
        **{name: folded[name] for name in ("target", "source", "mask")},
        "initial": accessors.single(initial.dtype)
        if isinstance(initial, Layout)
        else accessors.scalar(compute_dtype),
    }
    types = [
        _mathematics(compute_dtype),
        *(structs[n].cpp for n in ("target", "source", "initial")),
    ]
    layouts = [a.reversed() for a in (source, mask, out) if a]
    return _launch(f"fold<{', '.join(types)}>", structs, layouts, firsts[0].size, target)


def plan_at(count: int, compute_dtype: DType, element: DType, target: Target) -> Launch:
    """Apply `count` exponents, each a `compute_dtype`, to an array of `element`."""
    name = f"power_at<{_mathematics(compute_dtype)}, {cpp_type(element)}>"
    structs = {"folds": _folds(count, 1, False, False)}
    return _launch(name, structs, [contiguous((count,), compute_dtype)], count, target)
