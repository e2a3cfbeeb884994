"""Turns a call of a public function into one of a primitive."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ..._core.dtypes import PYTHON_SCALARS, DType, native, native_kind_of
from ..._core.rules import promotion, shapes
from ..._core.rules.axpby import NAMES, AxpbyOptions, check_fits, steps_for
from ..._core.rules.elementwise import COUNT_NEEDS_OUT, PowerOptions, compute_dtype_for
from .. import placement
from ..cupy.arrays import check_unmasked
from ..dlpack.jax_arrays import JAX, check_not_narrowed, is_tracer, packed, unpacked
from ..operations import Operation
from ..registry import backend_of, is_jax, producer_of

_OLDEST = (0, 10)  # whose interfaces for primitives are those used here


def takes(operation: Operation, operands: Sequence[Any]) -> bool:
    """Whether a primitive serves the call. Other calls borrow the arrays, if those are concrete."""
    arrays = [x for x in operands if is_jax(x)]
    foreign = any(backend_of(x) or producer_of(x) for x in operands if not is_jax(x))
    masked = operation.name == "power" and operands[-1] is not None
    if operation.name not in _CALLS or operands[0] is not None or foreign or masked:
        return False
    if any(map(is_tracer, arrays)):
        if jax.__version_info__ < _OLDEST:
            raise RuntimeError("to trace cupyops, JAX must be 0.10 or later: pip install -U jax")
        return True
    # NumPy serves an array on the host without a compilation.
    on_host = all(len(x.devices()) == 1 and JAX.gpu_of(x) is None for x in arrays)
    return jax.__version_info__ >= _OLDEST and not on_host


def _as_array(x: Any) -> Any:
    check_unmasked(x)
    return x if is_jax(x) else np.asarray(x)


def _refuse_negative(exponent: Any, compute_dtype: DType) -> None:
    if is_tracer(exponent):
        raise TypeError(
            "JAX is tracing this signed integer exponent, so it cannot be checked for negative "
            "values: pass check=False, or an unsigned or a floating-point exponent"
        )
    with jax.ensure_compile_time_eval():
        values = (
            exponent if is_jax(exponent) else promotion.as_compute_dtype(exponent, compute_dtype)
        )
        if (values.astype(compute_dtype) < 0).any():
            raise ValueError(promotion.NEGATIVE_EXPONENT)


def _operand(x: Any, compute_dtype: DType) -> Any:
    """Scalars too become arrays, so that a new value compiles nothing."""
    if is_jax(x):
        return x
    if type(x) is int and compute_dtype.kind not in "iu" and abs(x) < 2**31:
        return np.int32(x)  # JAX's derivative at 0**0 depends on the exponent's being an integer
    return promotion.as_compute_dtype(x if compute_dtype.kind == "c" else x.real, compute_dtype)


def _power(given: tuple[Any, ...], operands: Sequence[Any], device: str | None) -> Any:
    from . import primitives

    options = PowerOptions(*given)
    if options.count is not None:
        raise ValueError(COUNT_NEEDS_OUT)
    shapes.order_letter(options.order)  # JAX's arrays have no order of their own
    x, y = (x if type(x) in PYTHON_SCALARS else _as_array(x) for x in operands[1:3])
    compute_dtype = compute_dtype_for(native_kind_of(x), native_kind_of(y), None, options)
    check_not_narrowed(compute_dtype)
    shape = shapes.broadcast([np.shape(x), np.shape(y)])
    if (
        options.check
        and promotion.may_be_negative(native_kind_of(y), compute_dtype)
        and 0 not in shape
    ):
        _refuse_negative(y, compute_dtype)
    return primitives.power(
        _operand(x, compute_dtype),
        _operand(y, compute_dtype),
        compute_dtype,
        options.rounding,
        device,
    )


def _transpose(options: tuple[Any, ...], operands: Sequence[Any], device: str | None) -> Any:
    from . import primitives

    (axes, dtype), (_, a) = options, operands
    order = shapes.permutation(axes, a.shape)
    if jax.numpy.issubdtype(a.dtype, jax.dtypes.prng_key):
        raise TypeError("random keys cannot be transposed as they are: pass jax.random.key_data(a)")
    if dtype is None or dtype == a.dtype:
        elements = unpacked(a)
        return packed(primitives.transpose(elements, order, elements.dtype, device), a.dtype)
    promotion.check_conversion(a.dtype, dtype)
    check_not_narrowed(dtype)
    return primitives.transpose(a, order, dtype, device)


def _axpby(given: tuple[Any, ...], operands: Sequence[Any], device: str | None) -> Any:
    from . import primitives

    options = AxpbyOptions(*given)
    terms = [x if x is None else _as_array(x) for x in operands[2:]]
    a = _as_array(operands[1])
    order = shapes.permutation(options.axes, a.shape)
    alpha, add, beta = (None if x is None else native(x.dtype) for x in terms)
    compute_dtype = steps_for(native(a.dtype), alpha, add, beta, options.dtype).total
    dtype = compute_dtype if options.dtype is None else options.dtype
    promotion.check_conversion(compute_dtype, dtype)
    check_not_narrowed(dtype)
    # Scalars too are arrays by now, so that a new value compiles nothing.
    present = {name: term for name, term in zip(NAMES, terms) if term is not None}
    for name, term in present.items():
        check_fits(name, term.shape, [a.shape[axis] for axis in order])
        check_not_narrowed(native(term.dtype))
    return primitives.axpby(a, present, order, options.dtype, options.conj, device)


def _contiguous(options: tuple[Any, ...], operands: Sequence[Any], device: None) -> Any:
    (_, dtype), (_, a) = options, operands
    a = a if a.ndim else a[None]
    if dtype is None or dtype == a.dtype:
        return a
    return _transpose((tuple(range(a.ndim)), dtype), (None, a), None)


_CALLS: dict[str, Callable[..., Any]] = {
    "power": _power,
    "transpose": _transpose,
    "axpby": _axpby,
    "contiguous": _contiguous,
}


def run(
    operation: Operation, options: tuple[Any, ...], operands: Sequence[Any], device: Any
) -> Any:
    placement.parse_device(device)
    for x in operands:
        is_placed = device is not None and is_jax(x) and not is_tracer(x) and len(x.devices()) == 1
        if is_placed and (index := JAX.gpu_of(x)) is not None:
            placement.check_device(device, index)
    return _CALLS[operation.name](options, operands, None if device is None else str(device))
