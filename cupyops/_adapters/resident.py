"""Runs an operation on arrays that are on a GPU already. Every launch for a caller passes here."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .._core.dtypes import kind_of
from .._core.layout import Layout
from .._exec import cache
from .._exec.prepared import Prepared
from .._exec.program import Program
from .._exec.runtime import runtime
from .._ops.call import RESULT, Call, Spec
from .base import common_device
from .cupy_arrays import CUPY
from .registry import DESCRIBERS, home_of, torch_adapter

_PASSES_FOR_AN_OFFER = 64  # it takes as long as two calls


class _Site:
    """An entry of the cache: a prepared call, and the library that it runs in."""

    def __init__(
        self, prepare: Callable[[Spec], Call], options: tuple[Any, ...], operands: Sequence[Any]
    ) -> None:
        described: list[Any] = []
        homes, devices = set(), set()
        for x in operands:
            if home := home_of(x):
                homes.add(home)
                devices.add(home.gpu_of(x) or 0)
            described.append(home.layout(x) if home else None if x is None else kind_of(x))
        self.device, self.current_device = common_device(devices), runtime().current_device
        # Beside CuPy's arrays PyTorch is the home, and the two streams wait on each other.
        self.home = next(iter(homes - {CUPY}), CUPY)
        self.stream = self.home.stream_finder(self.device)
        if len(homes) > 1:
            self.stream = partial(torch_adapter().follow_cupy, self.device)
        self.finish = torch_adapter().lead_cupy if len(homes) > 1 else None
        self.repeatable = CUPY not in homes and home_of(operands[1]) is not None
        self.passes = 0
        self.allocate: Callable[[Sequence[Any]], tuple[Any, int]] | None = None
        self.prepared = Prepared(
            prepare, options, tuple(described), self.device, self.home.workspace
        )

    def allocator(
        self, program: Program, operands: Sequence[Any]
    ) -> Callable[[Sequence[Any]], tuple[Any, int]]:
        result: Layout = program.result
        if not program.returns_input:
            allocate = self.home.allocator(result, operands, self.device, program.subok)
        elif operands[1].ndim == len(result.shape):
            allocate = lambda operands: (operands[1], 0)  # noqa: E731
        else:
            allocate = lambda operands: (operands[1][None], 0)  # noqa: E731
        self.allocate = allocate
        return allocate

    def offer_repeat(self, call: tuple[Any, ...], operands: Sequence[Any]) -> None:
        """Now and then, put a repeat of this call in the cache, in place of any of its size."""
        self.passes += 1
        program = self.prepared.settled
        if self.passes % _PASSES_FOR_AN_OFFER == 2 and program and not program.returns_input:
            from .torch_repeats import repeater

            cache.remember((*call, operands[1].numel()), repeater(program, operands, self.device))


def run(
    prepare: Callable[[Spec], Call],
    options: tuple[Any, ...],
    operands: Sequence[Any],
    vetted: bool = False,
) -> Any:
    """The result; or NotImplemented, if no call like this one has been `vetted` yet.

    Vetted operands are scalars, None, and arrays that have a home.
    """
    parts: list[Any] = [prepare, options]
    values: list[Any] = []
    for x in operands:
        if x is None:
            parts.append(None)
            values.append(None)
        else:
            description, value = DESCRIBERS[type(x)](x)
            parts.append(description)
            values.append(value)
    key = tuple(parts)
    try:
        site = cache.entries[key]
    except KeyError:
        if not vetted:
            return NotImplemented
        site = cache.remember(key, _Site(prepare, options, operands))
    except TypeError:  # the key cannot be hashed
        if not vetted:
            return NotImplemented
        site = _Site(prepare, options, operands)
        values = [home.address(x) if (home := home_of(x)) else x for x in operands]

    device, previous = site.device, site.current_device()
    if device != previous:
        runtime().set_device(device)
    try:
        stream = site.stream()
        program = site.prepared.settled or site.prepared.program(values, stream)
        result = operands[RESULT]
        if result is None:
            result, values[RESULT] = (site.allocate or site.allocator(program, operands))(operands)
            program.run(values, stream)
            if site.repeatable:
                site.offer_repeat((prepare, options), operands)
        else:
            program.run(values, stream)
            site.home.written(result)
        if site.finish:
            site.finish(device)
        return result
    finally:
        if device != previous:
            runtime().set_device(previous)
