"""A transpose in place on the host, within the same bound on workspace as on a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core.dtypes import owned_spans
from ..._core.rules.overlap import reorders
from ..._core.views import host_layout, host_view
from ..._runtime.signals import signals_deferred
from ..._traversals.in_place import InPlacePermute, Move, workspace_bound
from ..._traversals.policy import POLICIES


def _exchange(permute: InPlacePermute, in_array: np.ndarray, overflow: np.ndarray) -> None:
    first, rest = (memory.reshape(-1, permute.parcel_bytes) for memory in (in_array, overflow))

    def parcel(number: int) -> np.ndarray:
        return first[number] if number < len(first) else rest[number - len(first)]

    # Each place that is done becomes its own source.
    sources = permute.source_of(np.arange(permute.parcel_count))
    for start in range(permute.parcel_count):
        if sources[start] != start:
            place, held = start, parcel(start).copy()
            while (source := sources[place]) != start:
                parcel(place)[...], sources[place], place = parcel(source), place, source
            parcel(place)[...], sources[place] = held, place


def is_in_place(out: Any, view: np.ndarray) -> bool:
    """Whether `view` is the very bytes of `out`, in another order."""
    if not isinstance(out, np.ndarray) or out.dtype != view.dtype:
        return False
    return reorders(host_layout(out), host_layout(view), out.ctypes.data - view.ctypes.data)


def permute_in_place(out: Any, view: np.ndarray, copy: Callable[[Any, Any], Any]) -> bool:
    """Move `view` into `out` by many a ``copy(target, source)``; or return False if one will do."""
    policy = next(iter(POLICIES.values()))  # the bound is the same in all
    if type(out) is not np.ndarray or out.nbytes <= workspace_bound(out.nbytes, policy):
        return False
    is_bytes = not out.dtype.hasobject and owned_spans(out.dtype) == [range(out.itemsize)]
    if not (is_bytes and is_in_place(out, view)):
        return False
    layouts, start = (host_layout(out), host_layout(view)), out.ctypes.data
    permute = InPlacePermute(*layouts, policy)
    overflow = np.empty(permute.overflow_bytes, np.uint8)

    def places(move: Move) -> tuple[np.ndarray, np.ndarray]:
        memory = overflow.ctypes.data if move.in_workspace else start
        unpacked = host_view(start + move.array_offset, move.unpacked)
        return unpacked, host_view(memory + move.packed_offset, move.packed)

    in_array = out.ravel("K").view(np.uint8)[permute.shift :]
    with signals_deferred():  # half way, the array is neither what it was nor the result
        for unpacked, packed in map(places, permute.packing()):
            copy(packed, unpacked)
        _exchange(permute, in_array[: permute.parcels_in_array * permute.parcel_bytes], overflow)
        for unpacked, packed in map(places, permute.unpacking()):
            copy(unpacked, packed)
    return True
