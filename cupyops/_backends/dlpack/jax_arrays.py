"""JAX's arrays, for the calls that no primitive serves, such as those with `out`."""

import re
import sys
from typing import Any

import numpy as np

from ..._core.dtypes import DType
from ..base import Loan, is_instance
from .producers import DlpackProducer


def is_tracer(x: Any) -> bool:
    return is_instance(x, "jax.core", "Tracer")


def check_not_narrowed(dtype: DType) -> None:
    if sys.modules["jax"].dtypes.canonicalize_dtype(dtype) != dtype:
        raise TypeError(
            f"the result would be {dtype}, which JAX narrows unless x64 is on: pass a narrower "
            'dtype=, or call jax.config.update("jax_enable_x64", True)'
        )


def _packed_bits(dtype: Any) -> int | None:
    match = re.fullmatch(r"u?int([24])|float(4)_.*", dtype.name)
    return int(match[1] or match[2]) if match else None


def unpacked(array: Any) -> Any:
    """JAX packs elements of under a byte. This gives each a byte, as NumPy does."""
    if not (bits := _packed_bits(array.dtype)):
        return array
    return sys.modules["jax"].lax.bitcast_convert_type(array, f"uint{bits}").astype(np.uint8)


def packed(array: Any, dtype: DType) -> Any:
    if not (bits := _packed_bits(dtype)):
        return array
    return sys.modules["jax"].lax.bitcast_convert_type(array.astype(f"uint{bits}"), dtype)


class JaxArrays(DlpackProducer):
    # JAX refuses to donate a buffer that is still lent.
    returns_at_once = True

    def gpu_of(self, array: Any) -> int | None:
        if is_tracer(array):
            raise TypeError(
                "JAX can trace power, float_power, outer, the transposes and ascontiguousarray, "
                "on its own arrays and with no `out` or `where`: use their results with jnp.where, "
                "or make this call outside the transformation"
            )
        return super().gpu_of(array)

    def lend(self, array: Any, writing: bool = False) -> Loan:
        if writing:
            raise TypeError("a JAX array is immutable, so it cannot be written to")
        return Loan(super().lend(unpacked(array)).array.view(array.dtype), "it is immutable")

    def adopt(self, result: Any, model: Any) -> Any:
        check_not_narrowed(result.dtype)
        elements = result.view(np.uint8) if _packed_bits(result.dtype) else result
        return packed(super().adopt(elements, model), result.dtype)


JAX = JaxArrays()
