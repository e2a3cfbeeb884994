"""Other projects' tests, under accelerate() with calls of every size taken. They need a GPU.

PyTorch's OpInfo samples, which need expecttest: python -m tools.judges
CuPy's tests, in its source tree: pytest -p tools.judges TESTS
"""

import copy
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from importlib import import_module
from multiprocessing import get_context
from typing import Any

import cupyops
from cupyops._accelerate import refusals
from cupyops._runtime import admission, background, families

# Those that the hooks take or stand in for, and some that reach them from inside PyTorch.
OPERATORS = (
    *("pow", "__rpow__", "float_power", "square", "ldexp", "clone", "contiguous", "reshape", "to"),
    *("half", "float", "long", "flatten", "repeat", "roll", "searchsorted", "bucketize", "isin"),
)
DTYPES = ("float16", "bfloat16", "float32", "float64", "complex64", "int64", "bool")


def take_everything() -> None:
    admission.SMALL_BYTES = refusals.MIN_TENSOR_BYTES = 0
    families.PRICE = 1
    admission.plans.at_once = sys.maxsize
    background.IS_ENABLED = False


def pytest_configure() -> None:
    take_everything()
    cupyops.accelerate("cupy")
    # Some tests assert that CUB itself is called, before they go on to check the values.
    import_module("cupy.testing").AssertFunctionIsCalled = lambda *_, **__: nullcontext()  # type: ignore[attr-defined]


def _outcome(function: Any, sample: Any) -> Any:
    own = copy.copy(sample)
    if function.__name__.endswith("_") and hasattr(sample.input, "clone"):  # it may work in place
        own.input = sample.input.clone()
    try:
        return function(own.input, *own.args, **own.kwargs)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def _difference(got: Any, wanted: Any) -> str:
    import torch

    if not (isinstance(got, torch.Tensor) and isinstance(wanted, torch.Tensor)):
        return "" if str(got) == str(wanted) else f"{got!s:.200} in place of {wanted!s:.200}"
    limits = torch.finfo(wanted.dtype) if wanted.is_floating_point() else None
    rtol, atol = (4 * limits.eps, limits.smallest_normal) if limits else (0, 0)
    try:
        torch.testing.assert_close(
            got, wanted, rtol=rtol, atol=atol, equal_nan=True, check_stride=True
        )
    except AssertionError as error:
        return " ".join(str(error).split())
    return ""


def judge(name: str, dtype_name: str) -> tuple[Counter[str], list[str]]:
    """Counts, and each sample on which PyTorch differs with the hooks and without."""
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    take_everything()
    dtype, counts, differences = getattr(torch, dtype_name), Counter[str](), []
    for info in (own for own in op_db if own.name == name and own.supports_dtype(dtype, "cuda")):
        samples = [*info.reference_inputs("cuda", dtype)]
        if info.error_inputs_func:
            samples += [bad.sample_input for bad in info.error_inputs("cuda")]
        for function in filter(None, (info.op, info.inplace_variant)):
            wanted = [_outcome(function, sample) for sample in samples]
            with cupyops.accelerate("torch") as use:
                got = [_outcome(function, sample) for sample in samples]
            counts.update(samples=len(samples), taken=sum(row.calls for row in use.report().taken))
            for sample, difference in zip(samples, map(_difference, got, wanted)):
                if difference:
                    differences.append(f"{function.__name__} {sample.summary()}: {difference}")
    return counts, differences


def main() -> None:
    jobs = [(name, dtype) for name in OPERATORS for dtype in DTYPES]
    with ProcessPoolExecutor(8, get_context("spawn")) as pool:
        counts, differences = zip(*pool.map(judge, *zip(*jobs)))
    found, total = [line for lines in differences for line in lines], sum(counts, Counter[str]())
    print(
        *found,
        f"{total['samples']:,} samples, {total['taken']:,} calls taken, {len(found)} differ",
        sep="\n",
    )
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
