"""Times a call of each kind on new arrays, with the hooks and without, once the program is over."""

# CuPy's first operator imports SciPy, which imports these. Python refuses them once it is exiting.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
import operator
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

from ..._accelerate import switch
from ..._backends.cupy.arrays import empty
from ..._core.device import SECTOR
from ..._core.layout import Layout, ceil_div, contiguous, round_up
from ..._graph.table import FUNCTIONS, OPERATORS
from ..._runtime.driver import runtime
from ..bench.timing import seconds_per_call, settle_accelerated
from .kinds import Kind, Sample

MAX_SECONDS = 5  # after which no other trial begins
_ENOUGH = 0.95  # of the work
_ROUNDS = 3


class Rates(NamedTuple):
    """In seconds for each unit of a Kind's work."""

    stock: float
    ours: float


def _array_like(layout: Layout) -> Any:
    """Its elements are ordinary, since some functions are far slower or faster on others."""
    (low, high), dtype = layout.bounds, layout.dtype
    first = round_up(-low, SECTOR) + layout.address
    whole = empty(contiguous((ceil_div(first + high, dtype.itemsize),), dtype))
    whole.fill(1 if dtype.kind in "biu" else 0.75)
    return empty(layout, whole.data + first)


def _ufunc_call(sample: Sample, out: Any, *others: Any) -> Callable[[], Any]:
    """An operator takes the host less time than its ufunc does for us, and more for CuPy."""
    (ufunc, dtype, casting), cupy = sample.options, runtime().cupy
    stems = {getattr(cupy, row.ufunc): row.stem for row in OPERATORS}
    if sample.is_operator and ufunc in stems:
        form = "" if out is None else "i"
        return partial(getattr(operator, f"__{form}{stems[ufunc]}__"), *others)
    inputs, outs = others[: ufunc.nin], (out, *others[ufunc.nin : ufunc.nargs - 1])
    mask = others[-1] if len(others) == ufunc.nargs else None
    keywords = {"dtype": dtype, "casting": casting, "_where": mask}
    given = {name: value for name, value in keywords.items() if value is not None}
    return partial(ufunc, *inputs, *(() if all(x is None for x in outs) else outs), **given)


def _function_call(sample: Sample, out: Any, *inputs: Any) -> Callable[[], Any]:
    (name, options, _), cupy = sample.options, runtime().cupy
    if name == "fill":
        return partial(out.fill, *inputs)
    if name == "concatenate":
        return partial(cupy.concatenate, inputs, *options)
    row = FUNCTIONS[name]
    function = operator.attrgetter(row.spellings[0] if row.reducing and row.spellings else name)
    if not row.reducing:
        return partial(function(cupy), *inputs, *options)
    axes, dtype, ddof, keepdims = options
    given = {"axis": axes[0] if len(axes) == 1 else axes} if axes else {}
    given |= {} if dtype is None else {"dtype": dtype}
    given |= {word: value for word, value in (("ddof", ddof), ("keepdims", keepdims)) if value}
    return partial(function(cupy), *inputs, **given)


def call_like(sample: Sample) -> Callable[[], Any]:
    """As a program would make it."""
    operands = [_array_like(x) if isinstance(x, Layout) else x for x in sample.operands]
    return (_ufunc_call if sample.is_ufunc else _function_call)(sample, *operands)


def _trial(kind: Kind) -> Rates:
    call = call_like(kind.sample)
    settle_accelerated(call)
    ours, ratios = [], []
    for _ in range(_ROUNDS):  # the two take turns, to share any change in the host's speed
        ours.append(seconds_per_call(call, batches=1))
        with switch.unhooked("cupy"):
            ratios.append(seconds_per_call(call, batches=1) / ours[-1])
    rate = median(ours) / kind.work_of_sample
    return Rates(rate * median(ratios), rate)


def rates_of(kinds: Iterable[Kind]) -> dict[Kind, Rates]:
    """Those with the most work are timed, and the rest get their mean."""
    ranked, deadline = sorted(kinds, key=lambda kind: -kind.work), perf_counter() + MAX_SECONDS
    enough, timed_work = _ENOUGH * sum(kind.work for kind in ranked), 0
    timed: dict[Kind, Rates] = {}
    for kind in ranked:
        if timed_work >= enough or perf_counter() > deadline:
            break
        with warnings.catch_warnings(action="ignore"), suppress(MemoryError):
            timed[kind] = _trial(kind)
            timed_work += kind.work
    if not ranked:
        return {}
    if not timed:
        raise RuntimeError("the GPU has no memory left for the trials")
    mean = Rates(
        sum(rates.stock * kind.work for kind, rates in timed.items()) / timed_work,
        sum(rates.ours * kind.work for kind, rates in timed.items()) / timed_work,
    )
    return {kind: timed.get(kind, mean) for kind in ranked}
