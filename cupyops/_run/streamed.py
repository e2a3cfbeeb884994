"""device="cuda": host arrays pass through the GPU in chunks.

Each worker thread takes a chunk from start to finish on its own stream and pinned buffers, so one
worker's transfers overlap another's kernel and a third's host copies.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from math import prod
from typing import Any

import numpy as np

from .._cuda import memory
from .._cuda.runtime import Array, runtime
from .._plan.layout import Layout, Shape, ceil_div, contiguous, memory_order
from .._rules import dtypes
from .._rules.power import Options
from .._rules.transpose import resolve
from . import host
from .power import power as gpu_power
from .transpose import copyto

# With at most four arrays, these cap both GPU and pinned memory at 512 MiB.
CHUNK_BYTES = 8 << 20
MAX_WORKERS = 16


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
    limit = CHUNK_BYTES // max(layout.dtype.itemsize for layout in layouts)
    large = [layout for layout in layouts if layout.distinct_bytes > CHUNK_BYTES] or layouts
    while prod(box) > limit:
        halved = [[*box[:i], ceil_div(n, 2), *box[i + 1 :]] for i, n in enumerate(box) if n > 1]
        box = max(halved, key=lambda shape: sorted(_run_length(a, shape) for a in large))
    return tuple(box)


def _chunks(shape: Shape, chunk: Shape) -> Iterator[tuple[Any, ...]]:
    ranges = ([slice(i, i + step) for i in range(0, n, step)] for n, step in zip(shape, chunk))
    return ((*box, ...) for box in product(*ranges))


class _Shuttle:
    """A pinned buffer and its twin on the GPU."""

    def __init__(self, size: int) -> None:
        self.pinned = runtime().pinned(size)
        self.remote = memory.empty(contiguous((size,), np.dtype(np.uint8)))

    def views(self, chunk: np.ndarray) -> tuple[np.ndarray, Array]:
        """Both buffers as dense arrays in the chunk's own memory order."""
        order = sorted(range(chunk.ndim), key=lambda axis: abs(chunk.strides[axis]))
        layout = contiguous(chunk.shape, dtypes.native(chunk.dtype), order)
        local = np.ndarray(layout.shape, layout.dtype, self.pinned, strides=layout.strides)
        return local, memory.empty(layout, self.remote.data)

    def send(self, chunk: np.ndarray) -> Array:
        distinct = chunk[(*(slice(None if stride else 1) for stride in chunk.strides), ...)]
        local, remote = self.views(distinct)
        local[...] = distinct
        runtime().write(remote, local)
        return remote


def _stream(
    compute: Callable[..., Any], out: np.ndarray, inputs: Sequence[Any], device: int, partial: bool
) -> None:
    """Run compute(out, *inputs) by chunks, on arrays of one shape. `partial` uploads `out` too."""
    if not out.size:
        return
    cuda = runtime()
    arrays = [out, *(x for x in inputs if isinstance(x, np.ndarray))]
    shape = _chunk_shape([host.layout_of(array) for array in arrays])
    chunks = list(_chunks(out.shape, shape))
    workers = min(MAX_WORKERS, os.cpu_count() or 1, len(chunks))
    with cuda.on_device(device):
        fleets = [[_Shuttle(prod(shape) * a.itemsize) for a in arrays] for _ in range(workers)]
        cuda.synchronize()  # the pool may have handed over memory that this stream still uses

    def work(worker: int) -> None:
        outbound, *inbound = fleets[worker]
        with cuda.on_device(device), cuda.new_stream():
            for box in chunks[worker::workers]:
                shuttles = iter(inbound)
                sent = [
                    next(shuttles).send(x[box]) if isinstance(x, np.ndarray) else x for x in inputs
                ]
                local, remote = outbound.views(out[box])
                compute(outbound.send(out[box]) if partial else remote, *sent)
                cuda.read(remote, local)
                out[box] = local

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(work, range(workers)))


def _empty(layout: Layout) -> np.ndarray:
    order = sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])
    return np.empty(layout.take(order).shape, layout.dtype).transpose(np.argsort(order))


def power(base: Any, exponent: Any, out: Any, mask: Any, options: Options, device: int) -> Any:
    resolved = host.resolve_power(base, exponent, out, mask, options)
    result = _empty(resolved.out) if out is None else out
    inputs = [host.apart_from(out, x) for x in (base, exponent, None if mask is True else mask)]
    chunk_options = options._replace(dtype=resolved.number, check=False, count=None)

    def compute(target: Array, x: Any, y: Any, chosen: Array) -> None:
        gpu_power(x, y, target, chosen, chunk_options)

    for box in host.leading_boxes(result.shape, resolved.count):
        spread = [host.spread(x, result.shape, box) for x in inputs]
        _stream(compute, result[box], spread, device, mask is not True)
    return result[()] if out is None and not result.ndim else result


def transpose(a: np.ndarray, axes: Shape | None, out: Any, dtype: Any, device: int) -> Any:
    layout, view = resolve(host.layout_of(a), axes, host.out_layout(out), dtype)
    dtypes.check_conversion(view.dtype, layout.dtype)
    memory.check_storable(view.dtype)
    result = _empty(layout) if out is None else out
    _stream(copyto, result, [host.apart_from(out, a.transpose(axes))], device, False)
    return result
