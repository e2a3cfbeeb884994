"""Each reduction that CuPy may run while ours compiles, in every dtype, bit for bit against CuPy.

python -m tools.exact_reductions needs a GPU.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import cupy
import numpy as np

from cupyops._accelerate.cupy.reductions import has_library_bits
from cupyops._core.dtypes import NUMBERS, DType
from cupyops._graph import table
from tests.generators.policies import KERNELS, policy
from tests.generators.reductions import FUNCTIONS, LeftError, taken

from .ufuncs import hard_values

CASES = [
    (name, x)
    for name in FUNCTIONS
    for x in NUMBERS
    if has_library_bits(table.FUNCTIONS[name], np.dtype(x), None)
]


def _rows_of_few_values(dtype: DType) -> np.ndarray:
    """Most have only one to three of the hard values, so that no outlier hides the others."""
    values = hard_values(dtype, 0, tame=False)
    for number, row in enumerate(values[:120]):
        row[...] = np.resize(row[: 1 + number % 3], row.shape)
    values[120], values[121, 1:] = 0, 0
    return values


def check(function: str, dtype: str) -> str:
    """Returns "same", "differs", or "left" if no layout is taken."""
    values, fate = _rows_of_few_values(np.dtype(dtype)), "left"
    x, columns = cupy.asarray(values), cupy.asarray(values.T.copy())
    layouts = (x, 1), (x, None), (columns, 0), (x[::-1, 1:], 1)
    for (array, axis), changes in product(layouts, KERNELS.values()):
        try:
            with policy(**changes):
                got = taken(function, array, axis=axis).get()
        except LeftError:
            continue
        with warnings.catch_warnings(action="ignore"):
            wanted = getattr(cupy, function)(array, axis=axis).get()
        if (got.dtype, got.tobytes()) != (wanted.dtype, wanted.tobytes()):
            return "differs"
        fate = "same"
    return fate


def main() -> None:
    with ProcessPoolExecutor(None, get_context("spawn")) as pool:
        fates = [*pool.map(check, *zip(*CASES))]
    for case, fate in zip(CASES, fates):
        if fate != "same":
            print(*case, fate)
    print(f"{fates.count('same')} of {len(CASES)} cases are the same")
    sys.exit("differs" in fates)


if __name__ == "__main__":
    main()
