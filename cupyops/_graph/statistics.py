"""The reductions behind NumPy's functions of those names."""

from functools import lru_cache

import ml_dtypes
import numpy as np

from .._core.dtypes import DType
from .expression import Expression, Graph
from .operations import BOOL
from .reduction import Reducer, Reduction

# Those that are not simply the reducer of their own name.
_REDUCERS = {
    "std": ("var",),
    "ptp": ("max", "min"),
    "any": ("max",),
    "all": ("min",),
    "count_nonzero": ("sum",),
    "norm": ("sum",),
}
TRUTH_TESTS = "any", "all", "count_nonzero"


def _widened(dtype: DType) -> DType:
    return np.dtype(np.float32) if dtype.name in ("float16", "bfloat16") else dtype


def _may_overflow(name: str, source: DType, working: DType) -> bool:
    """Whether partial results could leave the range of `working`, and so combine to a NaN."""
    if working.kind not in "fc":
        return False
    if name in ("sum", "mean") and source.kind not in "biu":
        return bool(ml_dtypes.finfo(source).maxexp >= np.finfo(working).maxexp)
    return name == "prod"


@lru_cache(maxsize=256)
def statistic(
    function: str, elements: Expression, working: DType, result: DType, ddof: int, flushes: bool
) -> Reduction:
    """It works in `working`, or in float32 if that is a shorter float, and converts as CuPy does.

    If it `flushes`, elements and results that are subnormal in float32 count as zero.
    """
    before = Graph.continuing(elements)
    value = before.sealed(elements.outputs[0])
    source = before.dtypes[value]
    name, working = function.removeprefix("nan"), _widened(working)
    skips_nans = name != function and source.kind not in "biu"

    def converted(value: int, dtype: DType) -> int:
        same = before.dtypes[value] == dtype
        return value if same else before.apply("convert_as_cupy", dtype, value)

    if skips_nans and name in ("sum", "prod"):
        replace = "nan_to_zero" if name == "sum" else "nan_to_one"
        value, skips_nans = before.apply(replace, _widened(source), value), False
    if name in TRUTH_TESTS:
        value = converted(value, BOOL) if flushes else before.convert(value, BOOL)
    names = _REDUCERS.get(name, (function if skips_nans and name == "mean" else name,))
    is_short = before.dtypes[value].kind in "biu" and before.dtypes[value].itemsize < 4
    if is_short and names[0] in ("mean", "var", *(["sum"] if working.kind in "iu" else [])):
        names = (f"integer_{names[0]}",)
        working = np.dtype(np.uint8) if before.dtypes[value] == BOOL else before.dtypes[value]
    elif is_short and names[0] not in ("sum", "prod"):
        working = np.dtype(np.int32)  # a whole register for each, so that none is packed again
    elif working.kind == "c" and names[0] in ("max", "min"):
        names = tuple(f"complex_{own}" for own in names)
    elif _may_overflow(name, source, working):
        names = (f"guarded_{names[0]}",)
    value = converted(value, working)
    if flushes and name not in TRUTH_TESTS:
        value = before.apply("flush_subnormals", working, value)
    if name == "norm":
        value = before.apply("abs_squared", working, value)
    dtype = before.dtypes[value]
    reducers = tuple(Reducer(x, dtype, skips_nans, ddof) for x in names)

    after, last = Graph([reducer.kind.gives(dtype) for reducer in reducers]), 0
    if name in ("std", "norm"):
        last = after.apply("sqrt", after.dtypes[last], last)
    elif name == "ptp":
        last = after.apply("subtract", dtype, 0, 1)
        last = after.apply("flush_subnormals", dtype, last) if flushes else last
    return Reduction(
        before.finish(*[value] * len(reducers)), reducers, after.finish(after.convert(last, result))
    )
