"""device="cuda": host arrays pass through the GPU in chunks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ..._core.dtypes import kind_of
from ..._core.layout import Layout, Shape, ceil_div, memory_order
from ..._core.rules import promotion, shapes
from ..._core.rules.axpby import AxpbyOptions
from ..._core.rules.elementwise import PowerOptions
from ..._core.views import host_layout
from ..._runtime.driver import runtime
from ..._runtime.entry import entry_for
from ..._runtime.signals import signals_deferred
from ..._schedule.functions.axpby import prepare_chunk
from ..._schedule.functions.copies import prepare_copyto
from ..._schedule.functions.powers import prepare_power
from ..._schedule.plan import Plan, Spec
from . import arrays as host
from . import axpby as host_axpby
from . import lanes
from .in_place import is_in_place, permute_in_place


def _run_length(layout: Layout, box: Sequence[int]) -> int:
    """Elements that a chunk keeps together in this array's memory."""
    length = 1
    for axis in memory_order(layout):
        length *= box[axis]
        if box[axis] < layout.shape[axis]:
            break
    return length


def _chunk_shape(layouts: Sequence[Layout]) -> Shape:
    """Halve whichever axis leaves the host the longest runs to copy, until a chunk fits."""
    box = list(layouts[0].shape)
    limit = lanes.CHUNK_BYTES // max(layout.dtype.itemsize for layout in layouts)
    if not limit:
        raise ValueError(f"an element of over {lanes.CHUNK_BYTES:,} bytes cannot be streamed")
    large = [layout for layout in layouts if layout.distinct_bytes > lanes.CHUNK_BYTES] or layouts
    while prod(box) > limit:
        halved = [[*box[:i], ceil_div(n, 2), *box[i + 1 :]] for i, n in enumerate(box) if n > 1]
        box = max(halved, key=lambda shape: sorted(_run_length(a, shape) for a in large))
    return tuple(box)


def _chunks(shape: Shape, chunk: Shape) -> Iterator[tuple[Any, ...]]:
    ranges = ([slice(i, i + step) for i in range(0, n, step)] for n, step in zip(shape, chunk))
    return ((*box, ...) for box in product(*ranges))


def _stream(
    prepare: Callable[[Spec], Plan],
    options: tuple[Any, ...],
    out: np.ndarray,
    inputs: Sequence[Any],
    mask: np.ndarray | None,
    device: int,
) -> None:
    """Run an operation by chunks, on scalars and on arrays of one shape."""
    if not out.nbytes:
        return
    cuda = runtime()
    arrays = [out, *(x for x in inputs if isinstance(x, np.ndarray))]
    shape = _chunk_shape([host_layout(array) for array in arrays])

    def work(lane: lanes.Lane, box: tuple[Any, ...]) -> None:
        outbound, inbound = lane.buffers[0], iter(lane.buffers[1:])
        result, layout = outbound.stage(out[box])
        operands: list[Any] = [layout]
        values: list[Any] = [outbound.address]
        for x in inputs:
            if isinstance(x, np.ndarray):
                distinct = x[box][(*(slice(None if stride else 1) for stride in x.strides), ...)]
                buffer = next(inbound)
                local, layout = buffer.stage(distinct)
                local[...] = distinct
                cuda.write(buffer.address, local, lane.stream)
            operands.append(
                layout if isinstance(x, np.ndarray) else None if x is None else kind_of(x)
            )
            values.append(buffer.address if isinstance(x, np.ndarray) else x)
        # The mask stays on the host, where it picks the results to keep.
        entry_for(prepare, options, (*operands, None), device).run([*values, None], lane.stream)
        cuda.read(outbound.address, result, lane.stream)
        np.copyto(out[box], result, where=True if mask is None else mask[box])

    lanes.carry(work, list(_chunks(out.shape, shape)), len(arrays), device)


@contextmanager
def _saying_what_was_written(out: Any) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if out is not None:
            interrupt.args = ("cupyops was interrupted, and out is partly written",)
        raise


def _result_like(model: Any, layout: Layout, dtype: Any, zeroed: bool = False) -> Any:
    """A new array, of the subclass that NumPy would give a result of `model`."""
    order = sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])
    allocate = np.zeros if zeroed else np.empty
    result = allocate(layout.take(order).shape, dtype).transpose(shapes.inverse(order))
    return model.__array_wrap__(result) if isinstance(model, np.ndarray) else result


def power(given: tuple[Any, ...], operands: Sequence[Any], device: int) -> Any:
    (out, base, exponent, mask), options = operands, PowerOptions(*given)
    base, exponent = host.operand(base), host.operand(exponent)
    mask = None if mask is None else np.asarray(mask)
    resolved = host.check_power(options, out, base, exponent, mask)
    result = out
    if out is None:
        subclassed = (x for x in (base, exponent) if isinstance(x, np.ndarray) and options.subok)
        model = max(subclassed, key=_priority, default=None)
        result = _result_like(model, resolved.out, resolved.compute_dtype, mask is not None)
    *inputs, mask = (host.apart_from(out, x) for x in (base, exponent, mask))
    chunk_options = options._replace(dtype=resolved.compute_dtype, check=False, count=None)
    with _saying_what_was_written(out):
        for box in host.leading_boxes(result.shape, resolved.count):
            *spread, chosen = (host.spread(x, result.shape, box) for x in (*inputs, mask))
            _stream(prepare_power, chunk_options, np.asarray(result)[box], spread, chosen, device)
    return result[()] if out is None and not result.ndim else result


def _priority(array: np.ndarray) -> tuple[float, bool]:
    return array.__array_priority__, type(array) is not np.ndarray


def transpose(options: tuple[Any, ...], operands: Sequence[Any], device: int) -> Any:
    (out, a), (axes, dtype) = operands, options
    a = np.asanyarray(a)
    layout, view = host.check_transpose(out, a, axes, dtype)
    promotion.check_conversion(view.dtype, layout.dtype)
    promotion.check_storable(view.dtype)
    result = _result_like(a, layout, a.dtype if dtype is None else dtype) if out is None else out
    source = np.asarray(a).transpose(axes)

    def copy(written: np.ndarray, read: np.ndarray) -> None:
        _stream(prepare_copyto, ("unsafe",), written, [read], None, device)

    if not permute_in_place(out, source, copy):
        # In place, the array is the only copy of its values, so an interrupt has to wait.
        guard = signals_deferred() if is_in_place(out, source) else _saying_what_was_written(out)
        source = host.apart_from(out, source)
        with guard:
            copy(np.asarray(result), source)
    return result


def axpby(given: tuple[Any, ...], operands: Sequence[Any], device: int) -> Any:
    (out, a, *rest), options = operands, AxpbyOptions(*given)
    a, terms = np.asanyarray(a), host_axpby.terms_of(rest)
    layout, _ = host_axpby.check_axpby(options, out, a, terms)
    dtype = layout.dtype if options.dtype is None else options.dtype
    result = _result_like(a, layout, dtype) if out is None else out
    alpha, add, beta = (x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in terms)
    if options.skips_add and isinstance(add, np.ndarray):
        add = np.zeros((), add.dtype)[()]  # only its dtype counts
    inputs = np.asarray(a).transpose(options.axes), alpha, add, beta
    spread = [host.spread(host.apart_from(out, x), layout.shape, (...,)) for x in inputs]
    on_gpu = None if options.dtype is None else layout.dtype  # in its byte order
    in_order = options._replace(axes=tuple(range(a.ndim)), dtype=on_gpu, adds_a=False)
    with _saying_what_was_written(out):
        _stream(prepare_chunk, in_order, np.asarray(result), spread, None, device)
    return result
