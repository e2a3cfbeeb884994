"""The operations on NumPy arrays: NumPy's values, under cupyops' dtypes and errors."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from ..._core.dtypes import PYTHON_SCALARS, DType, kind_of, native
from ..._core.layout import Layout, Shape
from ..._core.rules import promotion
from ..._core.rules.copying import resolve_transpose
from ..._core.rules.elementwise import CORRECT_NEEDS_GPU, PowerOptions, ResolvedPower, resolve_power
from ..._core.rules.overlap import clobbers
from ..._core.views import host_layout
from ..._runtime import cache
from ..._runtime.signals import signals_deferred
from .in_place import permute_in_place

_BLOCK_ELEMENTS = 1 << 24  # for each call of NumPy's, during which Ctrl-C goes unheard


def operand(x: Any) -> Any:
    """Python scalars stay as they are, to remain weak in promotion."""
    return x if type(x) in PYTHON_SCALARS else np.asanyarray(x)


def out_layout(out: Any) -> Layout | None:
    if out is None:
        return None
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    return host_layout(out)


def leading_boxes(shape: Shape, count: int | None) -> Iterator[tuple[Any, ...]]:
    """Indices that together select the first `count` elements in C order; None is all."""
    if count is None:
        yield (...,)
        return
    position: tuple[int, ...] = ()
    for axis in range(len(shape)):
        whole, count = divmod(count, prod(shape[axis + 1 :]))
        if whole:
            yield (*position, slice(whole), ...)
        position += (whole,)


def spread(x: Any, shape: Shape, box: tuple[Any, ...]) -> Any:
    return np.broadcast_to(x, shape)[box] if isinstance(x, np.ndarray) else x


def _blocks(shape: Shape) -> Iterator[tuple[Any, ...]]:
    """Indices that together select everything, a little at a time."""
    if prod(shape) <= _BLOCK_ELEMENTS:
        yield (...,)
        return
    axis = next(a for a in range(len(shape)) if prod(shape[a + 1 :]) <= _BLOCK_ELEMENTS)
    step = _BLOCK_ELEMENTS // prod(shape[axis + 1 :])
    for position in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*position, slice(start, start + step))


def _by_stride(array: np.ndarray) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def apart_from(out: np.ndarray | None, x: Any) -> Any:
    """`x`, or a copy if writing `out` piece by piece could change it before it is read."""
    if out is None or not isinstance(x, np.ndarray):
        return x
    if not clobbers(host_layout(out), host_layout(x), out.ctypes.data - x.ctypes.data):
        return x
    if isinstance(x, np.ma.MaskedArray):
        return x.copy("K")
    x = np.asarray(x)
    copy = np.empty_like(x)
    target, source = (a.transpose(_by_stride(x)) for a in (copy, x))
    for block in _blocks(source.shape):
        target[block] = source[block]
    return copy


def _refuse_negative(
    exponents: np.ndarray, chosen: np.ndarray | None, compute_dtype: DType
) -> None:
    order = _by_stride(exponents)
    exponents = exponents.transpose(order)
    for block in _blocks(exponents.shape):
        where = True if chosen is None else chosen.transpose(order)[block]
        if np.minimum.reduce(exponents[block], None, compute_dtype, initial=0, where=where):
            raise ValueError(promotion.NEGATIVE_EXPONENT)


def _described(x: Any) -> Any:
    return host_layout(x) if isinstance(x, np.ndarray) else kind_of(x)


def check_power(
    options: PowerOptions, out: Any, base: Any, exponent: Any, mask: Any
) -> ResolvedPower:
    """Raise every error, a negative exponent's included, before anything is written."""
    operands: tuple[Any, Any, Any, Any] = (
        out_layout(out),
        _described(base),
        _described(exponent),
        None if mask is None else host_layout(mask),
    )
    key = resolve_power, options, *operands
    resolved: ResolvedPower = cache.entries.get(key) or cache.remember(
        key, resolve_power(*operands, options)
    )
    if resolved.checked:
        given = (
            exponent
            if resolved.exponent
            else promotion.as_compute_dtype(exponent, resolved.compute_dtype)
        )
        for box in leading_boxes(resolved.out.shape, resolved.count):
            exponents, chosen = (
                None if x is None else np.broadcast_to(x, resolved.out.shape)[box]
                for x in (given, mask)
            )
            assert exponents is not None
            _refuse_negative(exponents, chosen, resolved.compute_dtype)
    return resolved


def _rewritten(original: Any, values: np.ndarray) -> Any:
    """`values`, in the container that `original` was, with its mask."""
    if not isinstance(original, np.ndarray) or type(original) is np.ndarray:
        return values
    if isinstance(original, np.ma.MaskedArray):
        return np.ma.masked_array(
            values, np.broadcast_to(np.ma.getmaskarray(original), values.shape)
        )
    return original.__array_wrap__(values)


def _truncating(base: Any, exponent: Any, compute_dtype: DType) -> tuple[Any, Any]:
    """Operands with no negative exponent, whose power is the truncated one."""
    x, y = (promotion.as_compute_dtype(a, compute_dtype) for a in (base, exponent))
    if not (y < 0).any():
        return base, exponent
    vanishes = (y < 0) & (abs(x) != 1)
    x, y = np.where(vanishes, 0, x), np.where(y < 0, y & 1 | vanishes, y)
    return _rewritten(base, x), _rewritten(exponent, y)


def _as_bfloat16(x: Any, compute_dtype: DType) -> Any:
    """The loop in older versions of ml_dtypes takes only safe casts, whatever `casting` says."""
    if np.isscalar(x):
        return promotion.as_compute_dtype(x, compute_dtype)
    with np.errstate(over="ignore"):
        return x.astype(compute_dtype, copy=False)


def _mask_leading(out: "np.ma.MaskedArray", inputs: Sequence[Any], count: int) -> None:
    """Mask each element that was computed as its operands are masked."""
    base, exponent, where = inputs
    masked = np.ma.getmaskarray(base) | np.ma.getmaskarray(exponent)
    computed = (np.arange(out.size).reshape(out.shape) < count) & where
    out.mask = np.where(computed, masked, np.ma.getmaskarray(out))


def _zeroed(result: Any, mask: np.ndarray) -> Any:
    """Wherever the mask is false, NumPy leaves a new result's memory as it found it."""
    if isinstance(result, np.generic):
        return result if mask else type(result)(0)
    if result is not np.ma.masked:
        np.copyto(np.asarray(result), 0, "unsafe", ~mask)
    return result


def power(given: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    (out, base, exponent, mask), options = operands, PowerOptions(*given)
    base, exponent = operand(base), operand(exponent)
    mask = None if mask is None else np.asarray(mask)
    resolved = check_power(options, out, base, exponent, mask)
    if resolved.correct:
        raise ValueError(CORRECT_NEEDS_GPU)
    if resolved.compute_dtype.name == "bfloat16":
        base, exponent = (_as_bfloat16(x, resolved.compute_dtype) for x in (base, exponent))
    if not options.check and resolved.compute_dtype.kind == "i":
        base, exponent = _truncating(base, exponent, resolved.compute_dtype)
    keywords: dict[str, Any] = {"dtype": resolved.compute_dtype, "casting": options.casting}
    where = True if mask is None else mask
    if resolved.count is None:
        order, subok = options.order, options.subok
        found = np.power(base, exponent, out=out, where=where, order=order, subok=subok, **keywords)
        return _zeroed(found, mask) if out is None and mask is not None else found
    # Plain views, since a subclass may index in its own way.
    inputs = [apart_from(out, x) for x in (base, exponent, where)]
    with signals_deferred():  # so that all of the boxes are written, or none
        for box in leading_boxes(out.shape, resolved.count):
            x, y, chosen = (spread(x, out.shape, box) for x in inputs)
            np.power(x, y, out=np.asarray(out)[box], where=chosen, **keywords)
        if isinstance(out, np.ma.MaskedArray):
            _mask_leading(out, inputs, resolved.count)
    return out


def check_transpose(
    out: Any, a: np.ndarray, axes: Shape | None, dtype: DType | None
) -> tuple[Layout, Layout]:
    """The result's layout and the permuted input's, with any byte order taken as native."""
    dtype = None if dtype is None else native(dtype)
    return resolve_transpose(out_layout(out), host_layout(a), axes, dtype)


def transpose(options: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    (out, a), (axes, dtype) = operands, options
    a = np.asanyarray(a)
    check_transpose(out, a, axes, dtype)
    view = a.transpose(axes)
    if out is None:
        return view.copy("C") if dtype is None else view.astype(dtype, "C")
    if not permute_in_place(out, view, np.copyto):
        out[...] = view
    return out


def contiguous(options: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    (_, a), (order, dtype) = operands, options
    return (np.ascontiguousarray if order == "C" else np.asfortranarray)(a, dtype)


def copyto(options: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    (out, source, mask), (casting,) = operands, options
    np.copyto(out, source, casting, True if mask is None else mask)
    return out
