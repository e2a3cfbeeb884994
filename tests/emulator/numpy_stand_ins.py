"""NumPy in place of CuPy's own kernels, and of a fused group's.

With both, a program is checked against its fused form in milliseconds, since nothing is compiled.
That tests all of fuse above the kernels.
"""

import warnings
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import cupy
import numpy as np

from cupyops._accelerate.cupy import internals, ufuncs
from cupyops._accelerate.cupy.loops import borrowed_from, loop_of
from cupyops._backends.cupy.arrays import CUPY
from cupyops._core.layout import Layout
from cupyops._core.views import host_view
from cupyops._graph import expression
from cupyops._graph.primitives import Cost, primitive_of
from cupyops._graph.reduction import Reduction, Sweep
from cupyops._runtime import cache, entry, launcher
from cupyops._schedule import passes
from cupyops._schedule.builder import Builder
from cupyops._schedule.plan import Buffer, Step

from ..generators.reductions import expected
from ..helpers import gpu

_REDUCTIONS = "sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin", "any", "all"


def _power(base, exponent):
    """For a scalar 0.5 NumPy takes a square root, which differs from a power at -0.0 and -inf."""
    differs = (exponent == 0.5) & ((base == 0) | (base == -np.inf))
    return np.power(np.where(differs, abs(base), base) if differs.any() else base, exponent)


_RENAMED = {"copy": lambda x: x, "where": np.where, "clip": np.clip, "power": _power}


def _seen(x):
    return host_view(x.data.ptr, CUPY.layout(x), x) if isinstance(x, cupy.ndarray) else x


def _run_loop(loop, *arguments):
    name = loop.name.removeprefix("cupy_")
    converted = [np.asarray(x).astype(dtype) for x, dtype in zip(arguments, loop.inputs)]
    with np.errstate(all="ignore"):
        return np.asarray((_RENAMED.get(name) or getattr(np, name))(*converted), loop.outputs[0])


def _call_ufunc(ufunc, *arguments, out=None, dtype=None, casting=None):
    inputs, (out, *_) = arguments[: ufunc.nin], (*arguments[ufunc.nin :], out)
    if not all(isinstance(x, cupy.ndarray) or type(x) in internals.SCALARS for x in inputs):
        raise TypeError("unsupported type")
    kinds = [getattr(x, "dtype", type(x)) for x in inputs]
    result = _run_loop(loop_of(ufunc, kinds, dtype), *map(_seen, inputs))
    if out is None:
        return gpu(result.copy("C"))
    np.copyto(_seen(out), result, casting or ufunc._default_casting)
    return out


def _reduced(name, array, *arguments, **keywords):
    keywords.pop("out", None)
    if keywords.get("dtype") is None:
        keywords.pop("dtype", None)
    values, axis = _seen(array), arguments[:1]
    found = getattr(values, name)(*axis, **keywords)
    if found.dtype.kind == "f":  # in the dtype and order of `expected`, so as to have its bits
        wide = values.astype(np.longdouble, "C")
        keywords.pop("dtype", None)
        found = getattr(wide, name)(*axis, **keywords).astype(found.dtype)
    return gpu(np.array(found, order="C"))


def _is_advanced(index):
    items = index if type(index) is tuple else [index]
    return any(type(x) in (tuple, list, cupy.ndarray) for x in items)


def _item(array, index):
    if _is_advanced(index):
        return gpu(_seen(array)[_seen(index)].copy())
    return super(cupy.ndarray, array).__getitem__(index)


def _assign(array, index, value):
    if _is_advanced(index):
        _seen(array)[np.copy(_seen(index)) if type(index) is cupy.ndarray else index] = _seen(value)
    else:
        _call_ufunc(cupy._core.elementwise_copy, value, array[index])


def _in_order(values, order):
    """CuPy goes by the order even for an axis of one element."""
    return gpu(values.T.copy()).T if order == "F" else gpu(values)


def _copy(array, order="C"):
    return _in_order(_seen(array).copy(order), order)


def _astype(array, dtype, order="K", copy=True):
    values = _seen(array)
    converted = values.astype(dtype, order, copy=copy)
    return array if converted is values else _in_order(converted, order)


@contextmanager
def cupy_by_numpy():
    methods = {name: (lambda n: lambda *a, **k: _reduced(n, *a, **k))(name) for name in _REDUCTIONS}
    hook = SimpleNamespace(is_fusing=lambda: True, call_ufunc=_call_ufunc)
    methods |= {"__getitem__": _item, "__setitem__": _assign, "copy": _copy, "astype": _astype}
    undo = internals.override(methods)
    with (
        patch.object(cupy._core._kernel, "_fusion_thread_local", hook),
        patch.object(cupy, "asanyarray", lambda x: x),  # with which `diff` asks for the device
    ):
        yield
    undo()


def _reduce(reduction, axes, inputs):
    first = len(inputs) - len(reduction.before.inputs)
    others, inputs = inputs[:first], inputs[first:]
    elements, results = reduction.before.evaluate(inputs), []
    shape = np.broadcast_shapes(*map(np.shape, inputs))
    for reducer, own in zip(reduction.reducers, elements):
        name, own = reducer.name.rpartition("_")[2], np.broadcast_to(own, shape).copy()
        name = f"nan{name.removeprefix('nan')}" if reducer.skips_nans else name
        more = {"ddof": reducer.ddof} if name.endswith("var") else {}
        with warnings.catch_warnings(action="ignore"):
            found = np.asarray(expected(name, own, axes, keepdims=True, **more))
        results.append(found.astype(reducer.kind.gives(reducer.dtype)))
    return reduction.after.evaluate(results + others)


def _sweep(sweep, inputs):
    rank = max(map(np.ndim, inputs))
    for number, stage in sweep.stages:
        axes = tuple(range(rank))[-sweep.rank :]
        is_reduction = isinstance(stage, Reduction)
        (inputs[number],) = _reduce(stage, axes, inputs) if is_reduction else stage.evaluate(inputs)
    return sweep.final.evaluate(inputs)


def _masked(function, count, inputs):
    *inputs, mask = inputs
    pairs = zip(function(inputs[:-count]), inputs[-count:])
    return [np.where(mask, new, old) for new, old in pairs]


class _Kernel(NamedTuple):
    function: Any  # of NumPy arrays
    dtypes: tuple
    functors: tuple = (SimpleNamespace(cost=Cost(99)),)


class _Builder(Builder):
    """Its kernels are functions of NumPy arrays."""

    def _step(self, function, leaves, outputs, inputs):
        kernel = _Kernel(function, tuple(leaf.dtype for leaf in leaves))
        walk = SimpleNamespace(variant="flat")
        launch = SimpleNamespace(kernel=kernel, traversal=walk, next_effort=None)
        launch.is_untuned = launch.has_stand_in = launch.reads_first = False
        return Step(launch, (*outputs, *inputs), outputs=len(outputs))

    def plan(self, work, outputs, inputs, mask=None, in_place=False, **details):
        for source in (x for x in inputs if isinstance(x, Buffer) and not in_place):
            assert not any(self.clobbers(out, source) for out in outputs)
        is_sweep = isinstance(work, Sweep)
        function = partial(_sweep, work) if is_sweep else work.evaluate
        leaves = (work.final if is_sweep else work).inputs
        if mask:
            assert not any(self.clobbers(out, mask) for out in outputs)
            function, inputs = partial(_masked, function, len(outputs)), [*inputs, *outputs, mask]
            leaves = [*leaves, *(x.layout for x in (*outputs, mask))]
        return self._step(function, leaves, outputs, inputs)._replace(in_step=True)

    def reduce(self, reduction, axes, outputs, inputs, others=()):
        for source in (x for x in (*others, *inputs) if isinstance(x, Buffer)):
            assert not any(self.overlaps(out, source) for out in outputs)
        function = partial(_reduce, reduction, axes)
        leaves = reduction.after.inputs[len(reduction.reducers) :] + reduction.before.inputs
        self.add(self._step(function, leaves, outputs, [*others, *inputs]))


class _Launcher:
    def __init__(self, step, places, device):
        self._step, self._places = step, places

    def inlined(self):
        return None

    @staticmethod
    def geometry_of(step):
        return tuple(x.layout for x in step.arguments if type(x) is Buffer)

    def run(self, given, stream, geometry, held=None):
        if held is not None:
            held.append((self.run, [*given], stream, geometry))
            return
        step, places, layouts, arrays = self._step, iter(self._places), iter(geometry), []
        function, dtypes, _ = step.launch.kernel
        for argument, dtype in zip(step.arguments, [None] * step.outputs + [*dtypes]):
            if type(argument) is Buffer:
                arrays.append(host_view(given[next(places)], Layout(*next(layouts))))
            else:
                raw = given[next(places)] if argument else bytes(dtype.itemsize)
                arrays.append(np.frombuffer(raw, dtype).reshape(()))
        with np.errstate(all="ignore"):
            # Copies, since the last bits of NumPy's powers depend on the strides.
            inputs = [x.copy() for x in arrays[step.outputs :]]
            results = [np.array(x) for x in function(inputs)]
        for out, result in zip(arrays, results):
            assert result.dtype == out.dtype
            out[...] = result


_loops = {}  # by the primitive that was made of each


def _borrowed_from(loop, arrays, stored):
    _loops[borrowed := borrowed_from(loop, arrays, stored)] = loop
    return borrowed


def _by_numpy(borrowed, *arguments):
    return _run_loop(_loops[borrowed], *arguments).astype(borrowed.gives[0])


def _primitive_of(node):
    by_numpy = {"borrowed": _by_numpy, "power": lambda _, x, y: _power(x, y)}.get(node.operation)
    return primitive_of(node)._replace(numpy=by_numpy) if by_numpy else primitive_of(node)


@contextmanager
def plans_by_numpy():
    """Those of every call that builds a graph."""
    cache.clear()
    with (
        patch.object(passes, "Builder", _Builder),
        patch.object(launcher, "Launcher", _Launcher),
        patch.multiple(entry, is_ready=lambda *_: True, compile_together=lambda *_: None),
        patch.object(ufuncs, "borrowed_from", _borrowed_from),
        patch.object(expression, "primitive_of", _primitive_of),
    ):
        yield
    cache.clear()
