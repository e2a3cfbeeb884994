"""NumPy in place of CuPy's own kernels, and of a fused group's.

With both, a program is checked against its fused form in milliseconds, since nothing is compiled.
That tests all of fuse above the kernels.
"""

import ctypes
import struct
import warnings
import weakref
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
from cupyops._core.segments import PIECE_NUMBER
from cupyops._core.views import host_view
from cupyops._fuse.loops import tracer
from cupyops._graph import expression
from cupyops._graph.primitives import Cost, primitive_of
from cupyops._graph.reduction import Reduction, Sweep
from cupyops._runtime import cache, entry, launcher
from cupyops._schedule import joins, loops, passes
from cupyops._schedule.builder import Builder
from cupyops._schedule.plan import Buffer, Step
from cupyops._traversals.launch import Launch

from ..generators.reductions import expected
from ..helpers import gpu
from . import _block_at

_REDUCTIONS = "sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin", "any", "all"


def _power(base, exponent):
    """For a scalar 0.5 NumPy takes a square root, which differs from a power at -0.0 and -inf."""
    if base.dtype.kind == "i":  # CuPy does not raise for a negative exponent
        return np.where(exponent < 0, 0, np.power(base, np.maximum(exponent, 0)))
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
    if (out := keywords.pop("out", None)) is not None:
        found = _reduced(name, array, *arguments, **keywords)
        if found.shape != out.shape:
            raise ValueError("out has another shape")
        _seen(out)[...] = _seen(found)
        return out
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


def _wrapped(shape, index):
    """NumPy's form of an index, in whose arrays an integer out of range wraps as CuPy has it."""
    items = [*map(_seen, index if type(index) is tuple else [index])]
    items = [np.array(x) if type(x) in (tuple, list) else x for x in items]

    def axes(x):
        is_mask = isinstance(x, np.ndarray) and x.dtype == bool
        return x.ndim if is_mask else int(x is not None and x is not ...)

    axis, spare = 0, len(shape) - sum(map(axes, items))
    for place, x in enumerate(items if spare >= 0 else ()):
        if isinstance(x, np.ndarray) and x.dtype.kind in "iu":
            items[place] = x.astype(np.int64) % shape[axis]
        axis += spare if x is ... else axes(x)
    return tuple(items)


def _take(array, indices, axis=None, out=None):
    return gpu(np.array(_seen(array).take(_seen(indices), axis, mode="wrap"), order="C"))


def _repeat(array, repeats, axis=None):
    return gpu(_seen(array).repeat(repeats, axis).copy("C"))


def _fill(array, value):
    filler = np.asarray(_seen(value), array.dtype)
    _seen(array).fill(0 if not filler and array.flags.c_contiguous else filler)


def _concatenate(arrays, axis, out=None, dtype=None, casting="same_kind"):
    if not all(isinstance(x, cupy.ndarray) for x in arrays):
        raise TypeError("only CuPy's arrays can be concatenated")
    return gpu(np.concatenate([*map(_seen, arrays)], axis).copy("C"))


def _product(a, b, out=None):
    if not isinstance(b, cupy.ndarray):
        return NotImplemented
    if a.ndim == 1 and a.shape == b.shape:
        products = a * b
        return gpu(_seen(products.sum()).astype(products.dtype))
    return gpu(np.array(_seen(a) @ _seen(b), order="C"))


def _count_nonzero(array, axis=None):
    return gpu(np.array(np.count_nonzero(_seen(array), axis), order="C"))


def _zeros(empty, _, *arguments, **keywords):
    _fill(array := empty(*arguments, **keywords), 0)
    return array


def _item(array, index):
    if _is_advanced(index):
        values = _seen(array)
        return gpu(np.array(values[_wrapped(values.shape, index)], order="C"))
    return super(cupy.ndarray, array).__getitem__(index)


def _assign(array, index, value):
    if _is_advanced(index):
        items = _wrapped(array.shape, index)
        _seen(array)[tuple(x.copy() if type(x) is np.ndarray else x for x in items)] = _seen(value)
    elif isinstance(value, cupy.ndarray):
        _call_ufunc(cupy._core.elementwise_copy, value, array[index])
    else:
        _fill(array[index], value)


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
    methods |= {
        "__bool__": lambda x: bool(_seen(x)),
        "take": _take,
        "repeat": _repeat,
        "fill": _fill,
        "flatten": lambda x: x.copy().ravel(),
    }
    methods |= {"__matmul__": _product, "dot": _product}
    undo, undo_zeros = internals.override(methods), []
    for zeros, empty in (cupy.zeros, cupy.empty), (cupy.zeros_like, cupy.empty_like):
        undo_zeros.append(internals.divert(zeros, partial(_zeros, empty)))
    with (
        patch.object(cupy._sorting.count, "_count_nonzero", _count_nonzero),
        patch.object(cupy, "array", lambda x, copy, ndmin: _copy(x)[(None,) * (ndmin - x.ndim)]),
        patch.object(cupy._core, "concatenate_method", _concatenate),
        patch.object(cupy._core._kernel, "_fusion_thread_local", hook),
        patch.object(cupy, "asanyarray", lambda x: x),  # with which `diff` asks for the device
    ):
        yield
    for own in undo, *undo_zeros:
        own()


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

    def reads_first(self, outputs, inputs):
        return False

    def _step(self, function, leaves, outputs, inputs):
        kernel = _Kernel(function, tuple(leaf.dtype for leaf in leaves))
        walk = SimpleNamespace(variant="flat")
        layouts = tuple(x.layout for x in (*outputs, *inputs) if type(x) is Buffer)
        return Step(Launch(kernel, walk, layouts), (*outputs, *inputs), outputs=len(outputs))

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


def _offsets(layout):
    found = np.zeros((), np.int64)
    for axis in range(len(layout.shape)):
        own = [at + step * np.arange(count) for count, at, step in layout.segments_along(axis)]
        found = found[..., None] + np.concatenate(own)
    return found


def _fetch(dtype, cursors):
    elements = [ctypes.string_at(int(x), dtype.itemsize) for x in cursors["address"].flat]
    return np.frombuffer(b"".join(elements), dtype).reshape(cursors.shape)


def _advance(axis, cursors, indices):
    cursors, indices = (x.copy() for x in np.broadcast_arrays(cursors, indices))
    extents, strides = np.moveaxis(cursors["axes"][..., axis, :], -1, 0)
    cursors["address"] += indices.astype(np.int64) % extents * strides
    return cursors


def _input(address, layout):
    if layout.is_plain:
        return host_view(address, layout)
    cursors = np.empty(layout.shape, [("address", int), ("axes", int, (len(layout.looked_up), 2))])
    cursors["address"] = address + _offsets(layout)
    if not layout.looked_up:
        return _fetch(layout.dtype, cursors)
    cursors["axes"] = layout.looked_up
    return cursors


def _check_alive(blocks):
    assert all(x() is not None for x in blocks), "a launch uses memory that has been freed"


class _Launcher:
    def __init__(self, step, places, device):
        self._step, self._places = step, places

    def inlined(self):
        return None

    @staticmethod
    def geometry_of(step):
        return step.launch.parameters

    def run(self, given, stream, geometry, held=None):
        if held is not None:
            places = zip(self._places, filter(None, self._step.arguments))
            used = [_block_at(given[place]) for place, x in places if type(x) is Buffer]
            held.append((_check_alive, [weakref.ref(x) for x in used if x is not None]))
            held.append((self.run, [*given], stream, geometry))
            return
        step, places, layouts, arrays = self._step, iter(self._places), iter(geometry), []
        function, dtypes, _ = step.launch.kernel
        for argument, dtype in zip(step.arguments, [None] * step.outputs + [*dtypes]):
            if type(argument) is Buffer:
                arrays.append(_input(given[next(places)], Layout(*next(layouts))))
            elif dtype == PIECE_NUMBER:
                layout = Layout(*next(layouts))
                arrays.append((layout.address + _offsets(layout)).astype(np.uint8).view(dtype))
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


class _LoopExecutable:
    """It reads a tape as loop.cuh does. Its pieces are short, so that a small loop has several."""

    kernels, cuts, launch_rows, max_rows = 1, (), 7, 150

    def __init__(self, loop, place):
        self._loop, self.turns = loop, 0

    def calls(self, rows, fixed, pace):
        return [(self._run, rows, fixed)]

    def _run(self, rows, fixed):
        workspace = cupy.cuda.alloc(self._loop.workspace_bytes)
        fixed = struct.pack("Q", workspace.ptr) + fixed
        for row in rows:
            part = self._loop.parts[int.from_bytes(row[:4], "little")]
            assert len(row) == 4 * part.row_words
            for step in part.steps:
                self._step(step, row, fixed)

    def _step(self, own, row, fixed):
        step, values, layouts = own.launch.traversal.step, [], own.launch.parameters
        for argument, whence in zip(filter(None, step.arguments), filter(None, own.origins)):
            words = (row if whence.is_in_row else fixed)[4 * whence.word :]
            is_array = type(argument) is Buffer
            address = int.from_bytes(words[:8], "little") + whence.offset
            values.append(address if is_array else words[: argument.dtype.itemsize])
        if own.is_ragged:
            planned, extent = max(x.size for x in layouts), int.from_bytes(row[4:8], "little")
            layouts = [x._replace(shape=(extent,)) if x.size == planned else x for x in layouts]
        _Launcher(step, range(len(values)), 0).run(values, 0, layouts)


def _loop_step(step, *arguments):
    step.launch.traversal.step = step
    return _real_loop_step(step, *arguments)


_real_loop_step = loops._step
_loops = {}  # by the primitive that was made of each


def _borrowed_from(loop, arrays, stored):
    _loops[borrowed := borrowed_from(loop, arrays, stored)] = loop
    return borrowed


def _by_numpy(borrowed, *arguments):
    return _run_loop(_loops[borrowed], *arguments).astype(borrowed.gives[0])


def _primitive_of(node):
    forms = {"borrowed": _by_numpy, "advance": _advance, "fetch": _fetch}
    by_numpy = (forms | {"power": lambda _, x, y: _power(x, y)}).get(node.operation)
    return primitive_of(node)._replace(numpy=by_numpy) if by_numpy else primitive_of(node)


@contextmanager
def plans_by_numpy():
    """Those of every call that builds a graph."""
    cache.clear()
    with (
        patch.object(passes, "Builder", _Builder),
        patch.object(joins, "repays_joining", lambda *_: False),
        patch.object(launcher, "Launcher", _Launcher),
        patch.multiple(entry, is_ready=lambda *_: True, compile_together=lambda *_: None),
        patch.multiple(loops, can_be_a_step=lambda _: True, _step=_loop_step),
        patch.object(tracer, "LoopExecutable", _LoopExecutable),
        patch.object(ufuncs, "borrowed_from", _borrowed_from),
        patch.object(expression, "primitive_of", _primitive_of),
    ):
        yield
    cache.clear()
