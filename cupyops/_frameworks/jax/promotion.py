"""JAX's two additions to NumPy's promotion: weakly typed arrays, and 32 bits while x64 is off.

Each function gives a call the options and operands with which NumPy's own rules agree.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ..._adapters.loans import lend
from ..._adapters.operations import Operation
from ..._adapters.registry import as_dtype, is_jax, lender_of
from ..._core.dtypes import PYTHON_SCALARS, DType, Kind, kind_of, native
from ..._rules import copying, promotion
from ..._rules.blending import BlendOptions, steps_for
from ..._rules.elementwise import PowerOptions, number_for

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
        x = lend(x).array if lender_of(x) else np.asarray(x)
    return native(as_dtype(x.dtype))


def _narrowed(number: DType, kinds: Sequence[Kind | None]) -> DType:
    """JAX's own width for a result that is wider only because of the weak among `kinds`."""
    narrow: DType = jax.dtypes.canonicalize_dtype(number)
    strong = [own for own in kinds if isinstance(own, np.dtype)]
    if narrow == number or not any(isinstance(own, type) for own in kinds):
        return number
    without = np.result_type(*strong) if strong else narrow
    return narrow if jax.dtypes.canonicalize_dtype(without) == without else number


def _power(given: tuple[Any, ...], operands: Sequence[Any]) -> Arguments:
    (out, x1, x2, _), options = operands, PowerOptions(*given)
    kinds, written = (kind(x1), kind(x2)), None if out is None else kind(out)
    number = number_for(*kinds, written if isinstance(written, np.dtype) else None, options)
    if options.dtype is None and out is None and not options.in_double:
        number = _narrowed(number, kinds)
    return options._replace(dtype=number, casting="unsafe"), operands


def _as_strong(x: Any, number: DType) -> Any:
    if _is_weak_array(x):
        return x.astype(jax.dtypes.canonicalize_dtype(number))
    return promotion.as_number(x, number)[()] if isinstance(kind(x), type) else x


def _blend(given: tuple[Any, ...], operands: Sequence[Any]) -> Arguments:
    (out, a, *terms), options = operands, BlendOptions(*given)
    source = kind(a) if is_jax(a) or hasattr(a, "dtype") else np.asarray(a).dtype
    kinds = [source, *(None if x is None else kind(x) for x in terms)]
    _, alpha, add, beta = kinds
    if isinstance(source, type):
        # It takes its dtype from whichever array it meets first.
        met = next((own for own in kinds if isinstance(own, np.dtype)), a.dtype)
        a = _as_strong(a, steps_for(met, source, None, None, options.dtype).scaled)
        source = a.dtype
    steps = steps_for(source, alpha, add, beta, options.dtype)
    narrow = [_narrowed(number, kinds) if out is None else number for number in steps]
    numbers = narrow[0], narrow[1], narrow[1]
    terms = [x if x is None else _as_strong(x, number) for x, number in zip(terms, numbers)]
    if options.dtype is None and narrow[2] != steps.total:
        options = options._replace(dtype=narrow[2])
    return options._replace(adds_a=terms[1] is a), (out, a, *terms)


def _copyto(options: tuple[Any, ...], operands: Sequence[Any]) -> Arguments:
    out, source, _ = operands
    if not (_is_weak_array(source) and isinstance(written := kind(out), np.dtype)):
        return options, operands
    copying.check_casting(kind(source), written, *options)
    return ("unsafe",), operands


_RULES = {"power": _power, "blend": _blend, "copyto": _copyto}


def settled(operation: Operation, options: tuple[Any, ...], operands: Sequence[Any]) -> Arguments:
    rule = _RULES.get(operation.name)
    return rule(options, operands) if rule else (options, operands)
