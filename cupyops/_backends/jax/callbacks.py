"""Runs an operation inside an XLA program, which owns the buffers and the stream."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from ..._core.device import SECTOR
from ..._core.layout import Layout, contiguous
from ..._core.views import host_view
from ..._runtime.driver import runtime
from ..._runtime.entry import entry_for
from ..._traversals.policy import Effort
from .. import placement
from ..dlpack import capsules
from ..operations import Operation
from .float_mode import current_mode, in_mode

# From the results' buffers and the inputs' to an operation's operands, with None and scalars.
Arrange = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]


def stream_of(context: Any) -> int:
    return int(context.stream)


def _run_on_gpu(
    operation: Operation,
    options: tuple[Any, ...],
    kinds: tuple[Any, ...],
    context: Any,
    operands: Sequence[Any],
) -> None:
    is_array = [isinstance(kind, Layout) for kind in kinds]
    values = [capsules.address_of(x) if array else x for x, array in zip(operands, is_array)]
    places = [address % SECTOR if array else 0 for address, array in zip(values, is_array)]
    device, stream = operands[0].__dlpack_device__()[1], stream_of(context)
    placed = tuple([k._replace(address=place) if place else k for k, place in zip(kinds, places)])
    # A compiled program runs many times, and compiling it took longer than a search does.
    entry = entry_for(operation.prepare, options, placed, device, Effort.COST_MODEL)
    with runtime().on_device(device):
        entry.run(values, stream)


def _run_on_host(
    operation: Operation,
    options: tuple[Any, ...],
    kinds: tuple[Any, ...],
    device: Any,
    operands: Sequence[Any],
) -> None:
    arrays = [
        host_view(capsules.address_of(x), kind) if isinstance(kind, Layout) else x
        for x, kind in zip(operands, kinds)
    ]
    with np.errstate(all="ignore"):  # JAX's operations do not warn
        placement.run(operation, options, arrays, device)


def call(
    operation: Operation,
    options: tuple[Any, ...],
    arrange: Arrange,
    results: Sequence[Any],
    inputs: Sequence[Any],
    on_gpu: bool,
    device: str | None = None,
) -> list[Any]:
    """Stage the operation. `results` have the shapes and the dtypes of those that it returns."""
    if not results[0].size:
        return [jax.numpy.zeros(result.shape, result.dtype) for result in results]
    layouts = ([contiguous(a.shape, np.dtype(a.dtype)) for a in part] for part in (results, inputs))
    kinds = tuple(x if x is None or isinstance(x, Layout) else type(x) for x in arrange(*layouts))
    if on_gpu or placement.parse_device(device)[0]:
        runtime()  # says what is missing now, and not from inside XLA
    callers_mode = current_mode()

    def callback(context: Any, outs: Sequence[Any], *buffers: Any) -> None:
        if on_gpu:
            _run_on_gpu(operation, options, kinds, context, arrange(outs, buffers))
        else:
            with in_mode(callers_mode):
                _run_on_host(operation, options, kinds, device, arrange(outs, buffers))

    shapes = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results]
    return buffer_callback(callback, shapes, command_buffer_compatible=on_gpu)(*inputs)
