"""Stands for a user's module. Pickles in tests/released name these functions, so they must stay."""

from typing import Any

import cupyops


@cupyops.fuse
def affine(x: Any) -> Any:
    return 2 * x + 1


def quadratic(x: Any) -> Any:
    return x * x + 1
