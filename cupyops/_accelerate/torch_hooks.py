"""PyTorch's hooks: torch_filter.cpp, and the function that it offers calls to."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import torch

from .._adapters import torch_state
from .._adapters.torch_tensors import numpy_dtype
from .._core.dtypes import DType
from .._core.layout import Layout
from .._exec import cache
from .._exec.prepared import Prepared
from .._ops.call import DeclinedError
from . import offers, tally, torch_filter

ON_CPU = False  # for the tests, whose emulator runs our kernels on CPU tensors

# In the order of the filter's enums.
_STUBS = ("copy_stub", "pow_tensor_tensor_stub", "pow_tensor_scalar_stub")
_OPERATIONS = ("copy", "power")
_REASONS = (
    offers.SMALL_TENSOR,
    offers.NOT_PLAIN,
    "contiguous, so the library's own is a memory copy",
    offers.NOT_REAL,
    offers.SQUARE_ROOT,
    f"{offers.SMALL_TENSOR}, and the library has the same bits",
    offers.UNUSUAL,
)
_SCALAR_CODE = -1


class _Entry(NamedTuple):
    prepared: Prepared
    operation: str
    result_bytes: int
    taken: tally.Tally


def _dtype(code: int) -> DType:
    return numpy_dtype(getattr(torch, torch_filter.load().dtype_name(code).decode()))


def _entry(description: bytes) -> _Entry:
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
        prepared = Prepared(offers.offer_copy, ("unsafe", "torch"), (*operands, None), device)
    else:
        prepared = Prepared(offers.offer_power, (_dtype(number), False), (*operands, None), device)
    taken = tally.tally("torch", operation, tally.TAKEN)
    return _Entry(prepared, operation, out.size * out.dtype.itemsize, taken)


def _offer(description: bytes, values: list[Any]) -> bool:
    """Whether it has launched the call. Its GPU is current."""
    entry = cache.entries.get(description) or cache.remember(description, _entry(description))
    prepared, operation, result_bytes, taken = entry
    stream = torch_state.raw_stream(prepared.device)
    try:
        program = prepared.program(values, stream)
    except DeclinedError as declined:
        tally.count("torch", operation, str(declined), result_bytes)
        return False
    program.run(values, stream)
    taken.calls += 1
    taken.bytes += result_bytes
    return True


def _left_by_the_filter() -> tally.Totals:
    library = torch_filter.load()
    return {
        ("torch", operation, reason): (library.calls_left(i, j), library.bytes_left(i, j))
        for i, operation in enumerate(_OPERATIONS)
        for j, reason in enumerate(_REASONS)
    }


def _hook(library: Any, stub: int) -> Callable[[], None]:
    if not library.install(stub, ON_CPU, offers.MIN_TENSOR_BYTES, _offer):
        raise RuntimeError("PyTorch has no kernel there")
    return partial(library.uninstall, stub)


def hooks() -> dict[str, Callable[[], Callable[[], None]]]:
    if not (ON_CPU or torch.version.cuda):
        return {}
    library = torch_filter.load()
    tally.counted_elsewhere.add(_left_by_the_filter)
    torch_state.hide_from_compiler(_offer)
    return {name: partial(_hook, library, stub) for stub, name in enumerate(_STUBS)}
