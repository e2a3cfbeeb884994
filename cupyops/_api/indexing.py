"""Where the elements that a NumPy index selects lie in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._core.layout import Layout
from .._runtime.driver import gpu_array_type, runtime

# From this many indices on, uploading them takes less time than working on them in NumPy.
MANY_INDICES = 1 << 15


def _is_array(key: Any) -> bool:
    return not (key is None or key is ... or isinstance(key, slice))


def _axes_taken(key: Any) -> int:
    if not _is_array(key):
        return int(isinstance(key, slice))
    return key.ndim if key.dtype.kind == "b" else 1


def _first_axes(keys: Sequence[Any], rank: int) -> Iterator[int]:
    axis = 0
    for key in keys:
        yield axis
        axis += rank - sum(map(_axes_taken, keys)) if key is ... else _axes_taken(key)


def _check_bounds(indices: Any, axis: int, extent: int) -> None:
    """CuPy wraps an index array's entries around, where NumPy raises."""
    for index in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not -extent <= index < extent:
            raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")


def byte_offsets(layout: Layout, index: tuple[Any, ...]) -> Any:
    """The offset of each selected element: on the GPU if a key is there or is long."""
    index = tuple(np.asarray(k) if isinstance(k, list) and k else k for k in index)
    on_gpu = any(
        isinstance(key, gpu_array_type())
        or (isinstance(key, np.ndarray) and key.size >= MANY_INDICES)
        for key in index
    )
    xp: Any = runtime().cupy if on_gpu else np
    if on_gpu:
        index = tuple(xp.asarray(k) if isinstance(k, list | np.ndarray) else k for k in index)
    offsets = xp.broadcast_to(xp.zeros((), np.int64), layout.shape)[index]  # refuses a bad index
    if not offsets.size:
        return offsets

    # Each axis shrinks to the positions that its key names, so the others cost nothing.
    keys = [xp.asarray(key) if _is_array(key) else key for key in index]
    named = {}
    for place, axis in enumerate(list(_first_axes(keys, len(layout.shape)))):
        key = keys[place]
        if isinstance(key, slice):
            named[axis], keys[place] = xp.arange(*key.indices(layout.shape[axis])), slice(None)
        elif _is_array(key) and key.dtype.kind != "b":
            _check_bounds(key, axis, layout.shape[axis])
            named[axis] = key.ravel().astype(np.int64) % layout.shape[axis]
            keys[place] = xp.arange(key.size).reshape(key.shape)
    positions = [named[a] if a in named else xp.arange(n) for a, n in enumerate(layout.shape)]
    shape = tuple(map(len, positions))
    for axis, (along, stride) in enumerate(zip(positions, layout.strides)):
        steps = (along * stride).reshape(-1, *[1] * (len(shape) - axis - 1))
        offsets = offsets + xp.broadcast_to(steps, shape)[tuple(keys)]
    return xp.asarray(offsets)
