"""PyTorch's hooks: hooks.cpp, and the function that it hands calls to."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import torch

from ..._backends.tensors import state
from ..._backends.tensors.adapter import numpy_dtype
from ..._core.dtypes import DType
from ..._core.layout import Layout
from ..._runtime import cache, tally
from ..._runtime.backend import Place
from ..._runtime.entry import Entry
from ..._schedule.plan import FallbackError
from .. import refusals
from . import hook_library, rules

ON_CPU = False  # for the tests, whose emulator runs our kernels on CPU tensors

# In the order of the filter's enums.
_STUBS = ("copy_stub", "pow_tensor_tensor_stub", "pow_tensor_scalar_stub")
_OPERATIONS = ("copy", "power")
_REASONS = (
    refusals.SMALL_TENSOR,
    refusals.NOT_PLAIN,
    "contiguous, so the library's own is a memory copy",
    refusals.NOT_REAL,
    refusals.SQUARE_ROOT,
    f"{refusals.SMALL_TENSOR}, and the library has the same bits",
    refusals.UNUSUAL,
)
_SCALAR_CODE = -1


class _Known(NamedTuple):
    entry: Entry
    operation: str
    result_bytes: int
    taken: tally.Tally


def _dtype(code: int) -> DType:
    return numpy_dtype(getattr(torch, hook_library.load().dtype_name(code).decode()))


def _decoded(description: bytes) -> _Known:
    words = iter(memoryview(description).cast("q"))
    operation_code, device, number, rank = islice(words, 4)
    shape, operands = tuple(islice(words, rank)), list[Any]()
    for code in words:
        if code == _SCALAR_CODE:
            operands.append(float)
        else:
            address, *strides = islice(words, 1 + rank)
            # PyTorch lists the innermost axis first.
            operands.append(Layout(shape, tuple(strides), _dtype(code), address).reversed())
    operation, out = _OPERATIONS[operation_code], operands[0]
    if operation == "copy":
        entry = Entry(rules.prepare_copy, (), (*operands, None), Place(device))
    else:
        entry = Entry(rules.prepare_power, (_dtype(number),), (*operands, None), Place(device))
    taken = tally.tally("torch", operation, tally.TAKEN)
    return _Known(entry, operation, out.nbytes, taken)


def _take(description: bytes, values: list[Any]) -> bool:
    """Whether it has launched the call. Its GPU is current."""
    key = _decoded, (), description
    call = cache.entries.get(key) or cache.remember(key, _decoded(description))
    entry, operation, result_bytes, taken = call
    try:
        entry.run(values, state.raw_stream(entry.place.device))
    except FallbackError as fallback:
        tally.count("torch", operation, fallback.reason, result_bytes)
        return False
    taken.calls += 1
    taken.bytes += result_bytes
    return True


def _left_by_the_filter() -> tally.Totals:
    library = hook_library.load()
    return {
        ("torch", operation, reason): (library.calls_left(i, j), library.bytes_left(i, j))
        for i, operation in enumerate(_OPERATIONS)
        for j, reason in enumerate(_REASONS)
    }


def _hook(library: Any, stub: int) -> Callable[[], None]:
    if not library.install(stub, ON_CPU, refusals.MIN_TENSOR_BYTES, _take):
        raise RuntimeError("PyTorch has no kernel there")
    return partial(library.uninstall, stub)


def hooks() -> dict[str, Callable[[], Callable[[], None]]]:
    if not (ON_CPU or torch.version.cuda):
        return {}
    library = hook_library.load()
    tally.counted_elsewhere.add(_left_by_the_filter)
    state.hide_from_compiler(_take)
    return {name: partial(_hook, library, stub) for stub, name in enumerate(_STUBS)}
