"""Plans power/sequential.cu: reduce, accumulate and at."""

from collections.abc import Mapping, Sequence

from .._core.dtypes import DType
from .._core.layout import Layout, ceil_div, contiguous, simplify
from . import operands
from .launch import Kernel, Launch, Traversal
from .parameters import IndexMap, Parameters, Struct, cpp_type
from .policy import Target
from .power_kernels import mathematics


def _chains(count: int, length: int, has_initial: bool, keeps_every_step: bool) -> Struct:
    flags = {"has_initial": has_initial, "keeps_every_step": keeps_every_step}
    return Struct("Chains", {"count": count, "length": length, **flags})


def _launch(
    expression: str,
    structs: Mapping[str, Struct],
    layouts: Sequence[Layout],
    count: int,
    target: Target,
) -> Launch:
    parameters, threads = Parameters(structs, layouts), target.policy.chain_threads
    kernel = Kernel("power/sequential.cu", expression, parameters.index_bits, parameters.max_terms)
    widths = layouts[0].dtype.itemsize, layouts[-1].dtype.itemsize
    traversal = Traversal(
        "chains", structs["chains"], [], layouts, widths, ceil_div(count, threads), threads
    )
    return Launch(kernel, traversal, parameters)


def plan_chains(
    out: Layout,
    source: Layout,
    mask: Layout | None,
    initial: Layout | bool,
    number: DType,
    target: Target,
) -> Launch:
    """Chains down the first axis of `source`. `out` has that axis too if it keeps every step.

    `initial` is an array of one element; or says whether a scalar travels with the launch.
    """
    keeps_every_step, length = len(out.shape) == len(source.shape), source.shape[0]
    arrays = {"source": source, "mask": mask or source, "target": out.broadcast_to(source.shape)}
    # Neighbouring threads follow the source, which is the largest.
    firsts = simplify([a.take(range(1, len(source.shape))) for a in arrays.values()])
    chained = {
        name: Struct(
            f"Chained<{cpp_type(array.dtype)}>",
            {"step": array.strides[0], "map": IndexMap.of(first)},
        )
        for (name, array), first in zip(arrays.items(), firsts)
    }
    structs = {
        "chains": _chains(firsts[0].size, length, bool(initial), keeps_every_step),
        **{name: chained[name] for name in ("target", "source", "mask")},
        "initial": operands.single(initial.dtype)
        if isinstance(initial, Layout)
        else operands.scalar(number),
    }
    types = [mathematics(number, False), *(structs[n].cpp for n in ("target", "source", "initial"))]
    layouts = [a.reversed() for a in (source, mask, out) if a]
    return _launch(f"chain<{', '.join(types)}>", structs, layouts, firsts[0].size, target)


def plan_at(count: int, number: DType, element: DType, target: Target) -> Launch:
    """Apply `count` exponents, each a `number`, to an array of `element`."""
    expression = f"power_at<{mathematics(number, False)}, {cpp_type(element)}>"
    structs = {"chains": _chains(count, 1, False, False)}
    return _launch(expression, structs, [contiguous((count,), number)], count, target)
