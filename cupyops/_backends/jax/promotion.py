"""JAX's two additions to NumPy's promotion: weakly typed arrays, and 32 bits while x64 is off.

Each function gives a call the options and operands with which NumPy's own rules agree.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ..._core.dtypes import PYTHON_SCALARS, DType, Kind, kind_of, native
from ..._core.rules import copying, promotion
from ..._core.rules.axpby import AxpbyOptions, steps_for
from ..._core.rules.elementwise import PowerOptions, compute_dtype_for
from ..loans import lend
from ..operations import Operation
from ..registry import as_dtype, is_jax, producer_of

Arguments = tuple[tuple[Any, ...], Sequence[Any]]  # options and operands

_WEAK_KINDS = {"i": int, "f": float, "c": complex}


def _is_weak_array(x: Any) -> bool:
    return is_jax(x) and x.weak_type and x.dtype.kind in _WEAK_KINDS


def kind(x: Any) -> Kind:
    if _is_weak_array(x):
        return _WEAK_KINDS[x.dtype.kind]
    if type(x) in PYTHON_SCALARS:
        return kind_of(x)
    if not hasattr(x, "dtype"):
        x = lend(x).array if producer_of(x) else np.asarray(x)
    return native(as_dtype(x.dtype))


def _narrowed(compute_dtype: DType, kinds: Sequence[Kind | None]) -> DType:
    """JAX's own width for a result that is wider only because of the weak among `kinds`."""
    narrow: DType = jax.dtypes.canonicalize_dtype(compute_dtype)
    strong = [own for own in kinds if isinstance(own, np.dtype)]
    if narrow == compute_dtype or not any(isinstance(own, type) for own in kinds):
        return compute_dtype
    without = np.result_type(*strong) if strong else narrow
    return narrow if jax.dtypes.canonicalize_dtype(without) == without else compute_dtype


def _power(given: tuple[Any, ...], operands: Sequence[Any]) -> Arguments:
    (out, x1, x2, _), options = operands, PowerOptions(*given)
    kinds, written = (kind(x1), kind(x2)), None if out is None else kind(out)
    compute_dtype = compute_dtype_for(
        *kinds, written if isinstance(written, np.dtype) else None, options
    )
    if options.dtype is None and out is None and not options.in_double:
        compute_dtype = _narrowed(compute_dtype, kinds)
    return options._replace(dtype=compute_dtype, casting="unsafe"), operands


def _as_strong(x: Any, compute_dtype: DType) -> Any:
    if _is_weak_array(x):
        return x.astype(jax.dtypes.canonicalize_dtype(compute_dtype))
    return promotion.as_compute_dtype(x, compute_dtype)[()] if isinstance(kind(x), type) else x


def _axpby(given: tuple[Any, ...], operands: Sequence[Any]) -> Arguments:
    (out, a, *terms), options = operands, AxpbyOptions(*given)
    source = kind(a) if is_jax(a) or hasattr(a, "dtype") else np.asarray(a).dtype
    kinds = [source, *(None if x is None else kind(x) for x in terms)]
    _, alpha, add, beta = kinds
    if isinstance(source, type):
        # It takes its dtype from whichever array it meets first.
        met = next((own for own in kinds if isinstance(own, np.dtype)), a.dtype)
        a = _as_strong(a, steps_for(met, source, None, None, options.dtype).scaled)
        source = a.dtype
    steps = steps_for(source, alpha, add, beta, options.dtype)
    narrow = [
        _narrowed(compute_dtype, kinds) if out is None else compute_dtype for compute_dtype in steps
    ]
    compute_dtypes = narrow[0], narrow[1], narrow[1]
    terms = [
        x if x is None else _as_strong(x, compute_dtype)
        for x, compute_dtype in zip(terms, compute_dtypes)
    ]
    if options.dtype is None and narrow[2] != steps.total:
        options = options._replace(dtype=narrow[2])
    return options._replace(adds_a=terms[1] is a), (out, a, *terms)


def _copyto(options: tuple[Any, ...], operands: Sequence[Any]) -> Arguments:
    out, source, _ = operands
    if not (_is_weak_array(source) and isinstance(written := kind(out), np.dtype)):
        return options, operands
    copying.check_casting(kind(source), written, *options)
    return ("unsafe",), operands


_RULES = {"power": _power, "axpby": _axpby, "copyto": _copyto}


def settled(operation: Operation, options: tuple[Any, ...], operands: Sequence[Any]) -> Arguments:
    rule = _RULES.get(operation.name)
    return rule(options, operands) if rule else (options, operands)
