"""Runs an operation on a library's arrays that are on a GPU already."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .._backends.base import common_device
from .._backends.cupy.arrays import CUPY
from .._backends.registry import DESCRIBERS, backend_of, torch_adapter
from .._core.dtypes import kind_of
from .._core.layout import Shape
from .._schedule.plan import RESULT, Prepare
from .._traversals.growth import Growth
from .._traversals.policy import Effort
from . import admission, cache
from .driver import runtime
from .entry import Entry
from .executable import Executable
from .launcher import HeldCalls, shallow_copy

MAX_UNDER_A_KEY = 32  # each costs a later one a failed guard


def described(x: Any) -> Any:
    """An operand as `prepare` sees it."""
    backend = backend_of(x)
    return backend.layout(x) if backend else None if x is None else kind_of(x)


class _Binding:
    """What the cache holds for a call: its entry, and the library that it runs in."""

    def __init__(self, prepare: Prepare, options: tuple[Any, ...], operands: Sequence[Any]) -> None:
        backends, devices = set(), set()
        for x in operands:
            if backend := backend_of(x):
                backends.add(backend)
                devices.add(backend.gpu_of(x) or 0)
        device = common_device(devices)
        # Beside CuPy's arrays PyTorch is the backend, and the two streams wait on each other.
        self.backend, mixed = next(iter(backends - {CUPY}), CUPY), len(backends) > 1
        stream = self.backend.stream_finder(device)
        if mixed:
            stream = partial(torch_adapter().follow_cupy, device)
        finish = torch_adapter().lead_cupy if mixed else None
        current_device = runtime().current_device if runtime().device_count > 1 else None
        self.place = device, current_device, stream, finish
        self.guard = self.backend.guard(operands)
        self.next: _Binding | None = None  # under the same key, for operands that fail the guard
        layouts = tuple(map(described, operands))
        self.entry = Entry(prepare, options, layouts, device, self.backend.workspace)
        self.settled: Executable | None = None
        self.shape: Shape | None = None  # of the result, once a call has shown it
        self.allocate: Any = None  # from Backend.allocator
        self.later: list[tuple[Any, Shape]] = []  # the same for the plan's later results
        self.growth: Growth | None = None

    def grown(self, growth: Growth, extent: int, operands: Sequence[Any]) -> "_Binding":
        assert self.shape
        assert self.entry.current
        other, executable = shallow_copy(self), self.entry.current.grown(growth, extent)
        if executable.optional:
            admission.count_miss()
        other.shape, other.next = (extent, *self.shape[1:]), None
        if operands[RESULT] is None:
            other.settled = executable
        else:
            other.entry = self.entry.grown(tuple(map(described, operands)), executable)
            other.settled = None
        return other


def _any_extent(key: tuple[Any, ...]) -> tuple[tuple[Any, ...], int]:
    """The key with the outermost extent left out of its shapes; and that extent, or 0."""
    rank = extent = 0
    for part in key[2:]:
        # Under a tracer, a size is no int.
        if type(part) is tuple and (shape := part[0]) and type(shape[0]) is int:
            rank, extent = max((rank, extent), (len(shape), shape[0]))
    if extent < 2:
        return key, 0
    parts = [*key]
    for place in range(2, len(key)):
        part = key[place]
        if type(part) is tuple and len(shape := part[0]) == rank and shape[0] == extent:
            parts[place] = None, shape[1:], part[1:]
    return tuple(parts), extent


def _keep(key: tuple[Any, ...], binding: _Binding) -> _Binding:
    binding.next = last = cache.entries.get(key)
    if last:
        for _ in range(MAX_UNDER_A_KEY - 2):
            last = last.next or last
        last.next = None
    return cache.remember(key, binding)


def _find(key: tuple[Any, ...], operands: Sequence[Any], vetted: bool = True) -> _Binding | None:
    binding = cache.entries.get(key)
    while binding and binding.guard and not binding.guard(operands, vetted):
        binding = binding.next
    return binding


def _from_another_extent(key: Any, operands: Sequence[Any], vetted: bool) -> _Binding | None:
    general, extent = _any_extent(key)
    model = _find(general, operands, vetted) if extent else None
    if model and model.growth and extent <= model.growth.most:
        return _keep(key, model.grown(model.growth, extent, operands))
    return None


def _learn(binding: _Binding, executable: Executable, key: Any, operands: Sequence[Any]) -> None:
    """At a binding's first call. `key` is None if it is not to be cached."""
    result, device = executable.result, binding.place[0]
    if operands[RESULT] is None:
        binding.allocate = binding.backend.allocator(result, operands, device, executable.subok)
    allocator = binding.backend.allocator
    binding.later = [(allocator(x, (), device, False), x.shape) for x in executable.later_results]
    binding.shape = result.shape  # last, since another thread may be looking
    is_final = executable is binding.entry.current and executable.next_effort is None
    if key and is_final and (growth := executable.growth):
        general, extent = _any_extent(key)
        if extent == result.shape[0] and not _find(general, operands):
            model = shallow_copy(binding)
            model.growth = growth
            _keep(general, model)


def effort_now(prepare: Prepare, options: tuple[Any, ...], operands: Sequence[Any]) -> Effort:
    """That of the plan which a call on GPU arrays and scalars has reached."""
    pairs = [(None, None) if x is None else DESCRIBERS[type(x)](x) for x in operands]
    descriptions, values = zip(*pairs)
    try:
        binding = _find((prepare, options, *descriptions), operands)
    except TypeError:  # the key cannot be hashed
        binding = None
    return binding.entry.effort_now(values) if binding else Effort.HEURISTIC


def run(
    prepare: Prepare,
    options: tuple[Any, ...],
    operands: Sequence[Any],
    vetted: bool = False,
    held: HeldCalls | None = None,
) -> Any:
    """The result; or NotImplemented, if no call like this one has been `vetted` yet.

    Vetted operands are scalars, None, and arrays that have a backend and that nothing is watching.
    A plan with later results gives a tuple. Launches that write to a given `out` on the current
    device may be `held` for the caller to make.
    """
    parts: list[Any] = [prepare, options]
    values: list[Any] = []
    try:
        for x in operands:
            if x is None:
                parts.append(None)
                values.append(None)
            else:
                description, value = DESCRIBERS[type(x)](x)
                parts.append(description)
                values.append(value)
        key: Any = tuple(parts)
        binding = cache.entries.get(key)
    except TypeError:  # the key cannot be hashed, or even an operand's class
        if not vetted:
            return NotImplemented
        key, binding = None, _Binding(prepare, options, operands)
        values = [backend.address(x) if (backend := backend_of(x)) else x for x in operands]
    else:
        while binding and binding.guard and not binding.guard(operands, vetted):
            binding = binding.next  # as in _find, without the time of a call
        if not binding:
            if vetted or key not in cache.entries:
                binding = _from_another_extent(key, operands, vetted)
            if not (binding or vetted):
                return NotImplemented
            binding = binding or _keep(key, _Binding(prepare, options, operands))

    device, current_device, find_stream, finish = binding.place
    previous = current_device() if current_device else device
    if device != previous:
        runtime().set_device(device)
    try:
        stream, executable, result = find_stream(), binding.settled, operands[RESULT]
        if not executable:
            executable = binding.entry.executable(values, stream)
            if executable.returns_input:
                return operands[1] if operands[1].ndim else operands[1][None]
            if binding.shape is None:
                _learn(binding, executable, key, operands)
            binding.settled = binding.entry.settled
        if binding.later:
            later, values[-len(binding.later) :] = zip(*[new(x) for new, x in binding.later])
        if result is None:
            result, values[RESULT] = binding.allocate(binding.shape)
            executable.run(values, stream)
        else:
            executable.run(values, stream, held)
            binding.backend.written(result)
        if finish:
            finish(device)
        return (result, *later) if binding.later else result
    finally:
        if device != previous:
            runtime().set_device(previous)
