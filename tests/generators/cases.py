"""Random calls checked against NumPy, shared by the tests and the stress run.

A case's arrays are all views of one poisoned buffer. Comparing the whole buffer afterwards checks
the result, the guard bands and gaps around it, and that no input changed.
"""

from dataclasses import dataclass
from math import prod
from random import Random
from typing import Any

import ml_dtypes
import numpy as np

import cupyops
from cupyops._api.explanation import Explanation
from cupyops._backends.cupy import arrays as cupy_arrays
from cupyops._core.layout import Layout, Shape, contiguous, round_up

GUARD_BYTES = 64
POISON = 0x5A


@dataclass(frozen=True)
class Placed:
    layout: Layout
    start: int  # of the first element, in the buffer

    def on_host(self, buffer: np.ndarray) -> np.ndarray:
        return np.ndarray(
            self.layout.shape, self.layout.dtype, buffer, self.start, self.layout.strides
        )

    def on_gpu(self, buffer: Any) -> Any:
        return cupy_arrays.empty(self.layout, buffer.data + self.start)


class Arena:
    def __init__(self, random: Random) -> None:
        self.random, self.size = random, GUARD_BYTES

    def place(
        self, shape: Shape, dtype: Any, *, over: Placed | None = None, dense: bool = False
    ) -> Placed:
        """An array with a random offset, and unless `dense` a random order, steps and padding.

        It lies on top of `over`, if that is given.
        """
        random, itemsize = self.random, np.dtype(dtype).itemsize
        order = list(reversed(range(len(shape))))
        if random.random() < 0.4 and not dense:
            random.shuffle(order)
        plain = random.random() < 0.5 or dense
        strides, stride = [0] * len(shape), itemsize
        for axis in order:
            step = 1 if plain or stride > 2**20 else random.choice([1, 1, 1, 1, -1, -1, 2, -3])
            strides[axis] = stride * step
            stride *= abs(step) * max(shape[axis], 1) + (
                0 if plain else random.choice([0, 0, 0, 1, 5])
            )
        layout = Layout(shape, tuple(strides), np.dtype(dtype))
        low, high = layout.bounds if layout.size else (0, 0)
        base = over.start + over.layout.bounds[0] if over and over.layout.size else self.size
        first = round_up(base, 32) + itemsize * random.choice([0, 0, 0, 1, 2, 3, 5])
        self.size = max(self.size, first + high - low + GUARD_BYTES)
        return Placed(layout, first - low)

    def buffer(self) -> np.ndarray:
        return np.full(self.size, POISON, np.uint8)


def random_shape(random: Random, max_elements: int) -> Shape:
    """Sized by kernel regime: empty, part of a vector, a block or two, or many tiles."""
    rank = random.choice([2, 3, 4, 2, 3, 1, 5, 6, 9, 0])
    budget = random.choice([max_elements, max_elements, max_elements // 3, 3000, 40])
    shape: list[int] = []
    for left in range(rank, 0, -1):
        room = max(budget // prod(shape), 1)
        extent = room if left == 1 else round(room ** (random.uniform(0.1, 1.5) / left))
        shape.append(
            max(extent - extent % random.choice([1, 1, 4, 16]), 1) if extent > 16 else extent
        )
    if shape and random.random() > 0.98:
        shape[0] = 0
    random.shuffle(shape)
    return tuple(shape)


def _thinned(random: Random, shape: Shape) -> Shape:
    """`shape`, or one that broadcasts to it."""
    if random.random() < 0.65:
        return shape
    return tuple(random.choice([n, 1]) for n in shape[random.randint(0, len(shape)) // 2 :])


def _fill(array: np.ndarray, rng: np.random.Generator, low: float, high: float) -> None:
    if array.dtype.kind == "b":
        array[...] = rng.random(array.shape) < 0.6
    elif array.dtype.kind == "c":
        array[...] = rng.uniform(low, high, array.shape) + 1j * rng.uniform(-1, 1, array.shape)
    else:
        array[...] = rng.uniform(low, high, array.shape)


def check_transpose(random: Random, dtypes: tuple[Any, Any], max_elements: int = 80_000) -> str:
    """`dtypes` are the input's and the result's. Returns the variant that ran."""
    arena, rng = Arena(random), np.random.default_rng(random.getrandbits(32))
    shape = random_shape(random, max_elements)
    perm = tuple(random.sample(range(len(shape)), len(shape)))
    source = arena.place(_thinned(random, shape) if random.random() > 0.8 else shape, dtypes[0])
    over = source if random.random() > 0.9 else None
    out = arena.place(tuple(shape[axis] for axis in perm), dtypes[1], over=over)
    before = arena.buffer()
    values = source.on_host(before)
    if dtypes[0] == dtypes[1]:
        values[...] = np.frombuffer(rng.bytes(values.nbytes), values.dtype).reshape(values.shape)
    else:
        _fill(values, rng, 0, 120)
    source = Placed(source.layout.broadcast_to(shape), source.start)
    expected = before.copy()
    out.on_host(expected)[...] = source.on_host(before).transpose(perm)

    buffer = cupy_arrays.upload(before)
    arguments = source.on_gpu(buffer), perm
    keywords = {"out": out.on_gpu(buffer), "dtype": dtypes[1]}
    cupyops.transpose(*arguments, **keywords)
    assert np.array_equal(cupy_arrays.download(buffer), expected), f"{source} by {perm} into {out}"
    return cupyops.explain(cupyops.transpose, *arguments, **keywords).variant


def check_masked_copy(random: Random, dtypes: tuple[Any, Any], max_elements: int = 80_000) -> str:
    """copyto under a mask, with `dtypes` as in check_transpose. Returns the variant that ran."""
    arena, rng = Arena(random), np.random.default_rng(random.getrandbits(32))
    shape = random_shape(random, max_elements)
    source, mask = (arena.place(_thinned(random, shape), dtype) for dtype in (dtypes[0], bool))
    out = arena.place(shape, dtypes[1], over=source if random.random() > 0.9 else None)
    before = arena.buffer()
    for array in (source, mask):
        _fill(array.on_host(before), rng, 0, 120)
    expected = before.copy()
    np.copyto(out.on_host(expected), source.on_host(before), "unsafe", mask.on_host(before))

    buffer = cupy_arrays.upload(before)
    arguments: Any = out.on_gpu(buffer), source.on_gpu(buffer), "unsafe", mask.on_gpu(buffer)
    cupyops.copyto(*arguments)
    assert np.array_equal(cupy_arrays.download(buffer), expected), f"{source}, {mask} into {out}"
    return cupyops.explain(cupyops.copyto, *arguments).variant


def check_axpby(random: Random, dtypes: tuple[Any, Any, Any], max_elements: int = 60_000) -> str:
    """`dtypes` are the input's, the terms' and the result's. Returns the variant that ran."""
    arena, rng = Arena(random), np.random.default_rng(random.getrandbits(32))
    shape = random_shape(random, max_elements)
    perm = tuple(random.sample(range(len(shape)), len(shape)))
    if symmetric := random.random() < 0.2:
        shape, perm = random_involution(random, max_elements)
    result_shape = tuple(shape[axis] for axis in perm)
    placed = {"a": arena.place(shape, dtypes[0], dense=symmetric)}
    for name in ("alpha", "add"):
        if random.random() < 0.6:
            placed[name] = arena.place(_thinned(random, result_shape), dtypes[1])
    over = random.choice(list(placed.values())) if random.random() > 0.8 else None
    placed["out"] = arena.place(result_shape, dtypes[2], over=over, dense=symmetric)
    if symmetric and dtypes[0] == dtypes[2] and random.random() < 0.5:
        placed["out"] = placed["a"]
    before = arena.buffer()
    for array in reversed(placed.values()):
        _fill(array.on_host(before), rng, 0, 9)

    def operands(view: Any) -> dict[str, Any]:
        scalar = np.dtype(dtypes[1]).type
        given = {"alpha": scalar(3), "add": scalar(5), "beta": scalar(2)}
        given |= {name: view(array) for name, array in placed.items()}
        return given | ({"add": given["a"]} if symmetric else {})

    expected, x = before.copy(), operands(lambda array: array.on_host(before))
    with np.errstate(all="ignore"):
        wanted = x["alpha"] * x["a"].transpose(perm).conj() + x["beta"] * x["add"]
        placed["out"].on_host(expected)[...] = wanted
    buffer = cupy_arrays.upload(before)
    keywords = operands(lambda array: array.on_gpu(buffer))
    keywords |= {"axes": perm, "dtype": dtypes[2], "conj": True}
    cupyops.transpose(**keywords)
    after, context = cupy_arrays.download(buffer), f"{placed} by {perm}"
    got = placed["out"].on_host(after)
    unsure = ~np.isfinite(wanted) | (got.dtype.kind == "c")  # NumPy may fuse a complex product
    close = np.isclose(got[unsure], np.asarray(wanted)[unsure], 1e-5, 1e-4, equal_nan=True)
    placed["out"].on_host(expected)[unsure] = got[unsure]
    assert close.all(), context
    assert np.array_equal(after, expected), context
    return cupyops.explain(cupyops.transpose, **keywords).variant


def random_involution(random: Random, max_elements: int) -> tuple[Shape, Shape]:
    """A shape, and a permutation that keeps it and is its own inverse."""
    rank = random.choice([2, 2, 3, 3, 4, 5, 7, 12])
    axes, perm = random.sample(range(rank), rank), list(range(rank))
    for _ in range(random.randint(1, rank // 2)):
        first, second = axes.pop(), axes.pop()
        perm[first], perm[second] = second, first
    shape, longest = [0] * rank, max(round(max_elements ** (1 / rank)), 2)
    for axis in range(rank):
        extent = random.randint(max(longest // 3, 2), longest)
        rounded = extent - extent % random.choice([1, 1, 2, 16]) or extent
        shape[axis] = shape[perm[axis]] or rounded
    return tuple(shape), tuple(perm)


def check_in_place(random: Random, dtype: Any, max_elements: int = 80_000) -> Explanation:
    """A transpose into its input's own bytes. Returns its plan."""
    arena, rng = Arena(random), np.random.default_rng(random.getrandbits(32))
    shape = random_shape(random, max_elements)
    perm = tuple(random.sample(range(len(shape)), len(shape)))
    if random.random() < 0.35:
        shape, perm = random_involution(random, max_elements)
    source = arena.place(shape, dtype, dense=True)
    out = Placed(contiguous(source.layout.take(perm).shape, source.layout.dtype), source.start)
    before = arena.buffer()
    values = source.on_host(before)
    values[...] = np.frombuffer(rng.bytes(values.nbytes), values.dtype).reshape(shape)
    expected = before.copy()
    out.on_host(expected)[...] = values.transpose(perm)

    buffer = cupy_arrays.upload(before)
    arguments, given = (source.on_gpu(buffer), perm), out.on_gpu(buffer)
    cupyops.transpose(*arguments, out=given)
    assert np.array_equal(cupy_arrays.download(buffer), expected), f"{source} by {perm}"
    return cupyops.explain(cupyops.transpose, *arguments, out=given)


def _assert_close(got: np.ndarray, wanted: np.ndarray, context: str) -> None:
    if wanted.dtype.kind in "iu":
        assert np.array_equal(got, wanted), context
    else:
        tolerance = float(ml_dtypes.finfo(wanted.dtype).eps) * (
            16 if wanted.dtype.kind == "c" else 2
        )
        assert np.allclose(got.astype(complex), wanted.astype(complex), tolerance, 0), context


def check_power(
    random: Random, dtypes: tuple[Any, Any, Any], max_elements: int = 50_000, masks: bool = True
) -> str:
    """`dtypes` are the base's, the exponent's and out's. Returns the variant that ran."""
    arena, rng = Arena(random), np.random.default_rng(random.getrandbits(32))
    shape = random_shape(random, max_elements)
    placed = {
        name: arena.place(_thinned(random, shape), dtype)
        for name, dtype in zip("xy", dtypes)
        if name == "x" or random.random() < 0.7
    }
    if "y" in placed and random.random() > 0.85:
        del placed["x"]
    shared = random.choice(list(placed.values())) if random.random() > 0.8 else None
    in_place = shared and shared.layout[::2] == (shape, dtypes[2]) and random.random() < 0.6
    out = shared if shared and in_place else arena.place(shape, dtypes[2], over=shared)
    if masks and random.random() > 0.8:
        placed["where"] = arena.place(_thinned(random, shape), bool)
    count = random.randint(0, prod(shape)) if random.random() > 0.9 else None
    before = arena.buffer()
    for name, array in placed.items():
        _fill(array.on_host(before), rng, *((0, 4) if name == "y" else (0.5, 6)))

    def operands(view: Any) -> tuple[Any, Any, Any]:
        defaults = {
            "x": np.dtype(dtypes[0]).type(3),
            "y": np.dtype(dtypes[1]).type(2.5),
            "where": True,
        }
        x, y, where = (
            view(placed[name]) if name in placed else value for name, value in defaults.items()
        )
        return x, y, where

    buffer = cupy_arrays.upload(before)
    x, y, where = operands(lambda array: array.on_gpu(buffer))
    keywords = {"out": out.on_gpu(buffer), "where": where, "count": count}
    cupyops.power(x, y, **keywords)
    variant = cupyops.explain(cupyops.power, x, y, **keywords).variant
    after, context = cupy_arrays.download(buffer), f"{placed} into {out}, count {count}"

    x, y, where = operands(lambda array: array.on_host(before))
    chosen = np.broadcast_to(where, shape).copy()
    chosen.reshape(-1)[prod(shape) if count is None else count :] = False
    wanted = np.broadcast_to(np.power(x, y), shape)[chosen]
    got = out.on_host(after)[chosen]
    _assert_close(got, wanted, context)
    out.on_host(before)[chosen] = got
    assert np.array_equal(after, before), context
    return variant
