"""The primitives that a kernel computes. All that the engine knows of one is its row."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.dtypes import DType, anonymous, real_dtype
from .node import Node
from .table import COMPARISONS

BOOL = np.dtype(bool)


class Cost(NamedTuple):
    """Roughly, which is all that the choice of a block's shape needs."""

    instructions: int = 0  # for each element
    tables: bool = False  # whether each block first copies some into shared memory
    registers: int = 0  # a thread's, within which four vectors are known not to spill; or 0

    @property
    def cheap(self) -> bool:
        """Whether it costs less to work out an element that is not wanted than to branch."""
        return not self.tables and self.instructions < 20


class Primitive(NamedTuple):
    # From the compute dtype to those that the arguments are converted to. None keeps one's own.
    takes: Callable[[Any], Sequence[DType | None]]
    # C++ on packs. {0} is the first argument and {T} the compute dtype's type. {repeated[0]} says
    # whether that argument is the same throughout a pack, and {uniform[0]} throughout the launch.
    cpp: str
    header: str
    numpy: Callable[..., Any] | None  # of the compute dtype and the arguments
    cost: Callable[[Any, Sequence[bool]], Cost]  # of the compute dtype, and `uniform`
    gives: Callable[[DType], Sequence[DType]] = lambda dtype: (dtype,)
    prepare: str = ""  # C++ that every thread of a block runs first


class Borrowed(NamedTuple):
    """A primitive that is made of another library's C++. It has no NumPy form."""

    name: str
    cpp: str  # as a Primitive's
    takes: tuple[DType, ...]
    gives: tuple[DType, ...]
    cost: Cost
    pieces: tuple[str, ...]  # of that library's code; those that two share are compiled once


def _alike(count: int) -> Callable[[DType], Sequence[DType]]:
    return lambda dtype: (dtype,) * count


def _fixed(instructions: int, if_complex: int = 0) -> Callable[[DType, Sequence[bool]], Cost]:
    return lambda dtype, uniform: Cost(max(instructions, if_complex * (dtype.kind == "c")))


def _converted(dtype: DType, x: Any) -> Any:
    return x.astype(dtype, copy=False)


def _flushed(values: Any) -> Any:
    if values.dtype.kind == "c":
        return np.stack([_flushed(values.real), _flushed(values.imag)], -1).view("c8")[..., 0]
    return np.where(abs(values) < np.finfo("f4").smallest_normal, 0 * values, values)


def _converted_as_cupy(dtype: DType, x: Any) -> Any:
    single = ("bfloat16", "float32", "complex64")
    if x.dtype.name in single and dtype.name in ("bool", "float64", "complex128"):
        return _flushed(x.astype(np.result_type(x.dtype, "f4"))).astype(dtype)
    if dtype.name in single and x.dtype.name in ("float64", "complex128"):
        return _flushed(x.astype(np.result_type(dtype, "f4"))).astype(dtype)
    return x.astype(dtype)


def _power_cost(dtype: DType, uniform: Sequence[bool]) -> Cost:
    if dtype.kind in "iu":
        return Cost(24)
    if dtype.kind == "c":
        return Cost(200, tables=True)
    if dtype.itemsize == 2:
        return Cost(16, tables=True, registers=64 if uniform[1] else 80 if uniform[0] else 0)
    return Cost(45, tables=True, registers=48 if dtype.itemsize == 4 else 0)


def _power(correct: bool, cost: Callable[[DType, Sequence[bool]], Cost]) -> Primitive:
    mathematics = f"Mathematics<{{T}}, {str(correct).lower()}>"
    return Primitive(
        _alike(2),
        f"{mathematics}::power<Form<{{repeated[0]}}, {{uniform[1]}}>>({{0}}, {{1}})",
        "math/power/mathematics.cuh",
        lambda dtype, x, y: np.power(x, y),
        cost,
        prepare=f"{mathematics}::prepare()",
    )


def _partials(dtype: DType, *arguments: Any) -> tuple[Any, Any]:
    weight, x, y = (a.astype(dtype if dtype.itemsize > 2 else np.float32) for a in arguments)
    by_base = np.where(y == 0, 0, weight * (y * x ** (y - 1)))
    flat = (x == 0) & (y.real >= 0) & (y.imag == 0)
    by_exponent = np.asarray(weight * np.where(flat, 0, x**y * np.log(x)))
    return by_base.astype(dtype), by_exponent.astype(dtype)


def _bitwise_or(dtype: DType, *arguments: Any) -> Any:
    x, y = (np.ascontiguousarray(a).view(np.uint8) for a in np.broadcast_arrays(*arguments))
    return (x | y).view(dtype)


def _side_by_side(dtype: DType, *arguments: Any) -> Any:
    return np.stack(np.broadcast_arrays(*arguments), -1).view(anonymous(2 * dtype.itemsize))[..., 0]


_ARITHMETIC, _SEGMENTS = "math/arithmetic.cuh", "common/segments.cuh"


def _of_each(function: str, numpy: Callable[[Any], Any], instructions: int = 2) -> Primitive:
    """A function of one element, which is a float of 32 bits or more."""
    cpp = f"each({{0}}, [](auto x) {{{{ return {function}(x); }}}})"
    return Primitive(_alike(1), cpp, _ARITHMETIC, lambda _, x: numpy(x), _fixed(instructions))


def _to_real(function: str, numpy: Callable[[Any], Any]) -> Primitive:
    return _of_each(function, numpy)._replace(gives=lambda dtype: (real_dtype(dtype),))


def _nan_to(value: int) -> Primitive:
    kept: dict[str, Any] = {"posinf": np.inf, "neginf": -np.inf}
    return _of_each(f"nan_to<{value}>", lambda x: np.nan_to_num(x, nan=value, **kept))


def _cupys_operator(name: str, instructions: int = 1, template: str = "") -> Primitive:
    """On float32 or float64. Its NumPy form keeps the subnormals that the GPU flushes."""
    ufunc = getattr(np, name)
    return Primitive(
        _alike(ufunc.nin),
        f"cupy_{name}{template}({', '.join(f'{{{i}}}' for i in range(ufunc.nin))})",
        "math/operators.cuh",
        lambda _, *arguments: ufunc(*arguments),
        _fixed(instructions),
        lambda dtype: ufunc.resolve_dtypes((*[dtype] * ufunc.nin, None))[-1:],
    )


PRIMITIVES = {
    **{f"cupy_{name}": _cupys_operator(name) for name in ("add", "subtract", "multiply", "square")},
    **{f"cupy_{row.ufunc}": _cupys_operator(row.ufunc, 3) for row in COMPARISONS},
    "cupy_true_divide": _cupys_operator("true_divide", 20, "<{repeated[1]}>"),
    "convert": Primitive(
        lambda dtype: (None,), "convert_all<{T}>({0})", "math/numbers.cuh", _converted, _fixed(0)
    ),
    "convert_as_cupy": Primitive(
        lambda dtype: (None,),
        "convert_all_as_cupy<{T}>({0})",
        "math/conversions.cuh",
        _converted_as_cupy,
        _fixed(0),
    ),
    "conjugate": Primitive(
        _alike(1), "conjugate({0})", _ARITHMETIC, lambda _, z: np.conjugate(z), _fixed(1)
    ),
    "add": Primitive(
        _alike(2), "arithmetic<Add>({0}, {1})", _ARITHMETIC, lambda _, x, y: x + y, _fixed(1, 2)
    ),
    "subtract": Primitive(
        _alike(2),
        "arithmetic<Subtract>({0}, {1})",
        _ARITHMETIC,
        lambda _, x, y: x - y,
        _fixed(1, 2),
    ),
    "multiply": Primitive(
        _alike(2),
        "arithmetic<Multiply>({0}, {1})",
        _ARITHMETIC,
        lambda _, x, y: x * y,
        _fixed(1, 6),
    ),
    "where": Primitive(
        lambda dtype: (BOOL, dtype, dtype),
        "where({0}, {1}, {2})",
        _ARITHMETIC,
        lambda _, condition, x, y: x if condition.all() else np.where(condition, x, y),
        _fixed(1),
    ),
    "bitwise_or": Primitive(
        _alike(2), "bitwise_or({0}, {1})", "common/pieces.cuh", _bitwise_or, _fixed(1)
    ),
    # The last argument from a certain piece on, whose number stands in place of a compute dtype.
    "from_piece": Primitive(
        lambda first: (None, None, None),
        "from_piece<{T}>({0}, {1}, {2})",
        _SEGMENTS,
        lambda first, piece, x, y: np.where(piece.view(np.uint8) >= first, y, x),
        lambda first, uniform: Cost(1),
    ),
    # It moves a table's addresses along one of their looked-up axes, whose number it has likewise.
    "advance": Primitive(
        lambda axis: (None, None),
        "advance<{T}>({0}, {1})",
        _SEGMENTS,
        None,
        lambda axis, uniform: Cost(4),
    ),
    "fetch": Primitive(lambda dtype: (None,), "fetch({0})", _SEGMENTS, None, _fixed(2)),
    "side_by_side": Primitive(
        _alike(2),
        "side_by_side({0}, {1})",
        "common/pieces.cuh",
        _side_by_side,
        _fixed(0),
        lambda dtype: (anonymous(2 * dtype.itemsize),),
    ),
    "is_negative": Primitive(
        _alike(1), "is_negative({0})", _ARITHMETIC, lambda _, x: x < 0, _fixed(1), lambda _: (BOOL,)
    ),
    "sqrt": _of_each("square_root", np.sqrt, 10),  # of a real number
    "abs_squared": _to_real("abs_squared", lambda x: x.real**2 + x.imag**2),
    "real": _to_real("real_part", np.real),  # of a complex number
    "imag": _to_real("imaginary_part", np.imag),
    "seal": Primitive(_alike(1), "seal({0})", "math/seal.cuh", lambda _, x: x, _fixed(1)),
    "nan_to_zero": _nan_to(0),
    "nan_to_one": _nan_to(1),
    "flush_subnormals": _of_each("flush_subnormal", _flushed),  # of a float32
    "power": _power(False, _power_cost),
    "correct_power": _power(True, lambda dtype, uniform: Cost(14 * dtype.itemsize, True, 168)),
    # One result of a primitive that has several. Its number stands in place of a compute dtype.
    "item": Primitive(
        lambda number: (None,),
        "get<{T}>({0})",
        "common/tuple.cuh",
        lambda number, results: results[number],
        lambda number, uniform: Cost(),
    ),
    # A weight times a power's derivatives by the base and by the exponent.
    "power_partials": Primitive(
        _alike(3),
        "power_partials({0}, {1}, {2})",
        "math/power/partials.cuh",
        _partials,
        lambda dtype, uniform: Cost(400 if dtype.kind == "c" else 150, tables=True),
        gives=_alike(2),
        prepare="Mathematics<PartialType<{T}>, false>::prepare()",
    ),
}


def primitive_of(node: Node) -> Primitive:
    """Its functions take the node's detail, which for most is the compute dtype."""
    if node.operation != "borrowed":
        return PRIMITIVES[node.operation]
    return Primitive(
        lambda own: own.takes, node.detail.cpp, "math/borrowed.cuh", None, lambda own, _: own.cost
    )
