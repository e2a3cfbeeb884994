"""The table of CuPy's functions that `accelerate` and `fuse` take. All they know of one is its row.

It imports no array library, since `run --fuse` reads it before the program has set those up.
"""

from collections import defaultdict
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

# It takes a call's arguments after its inputs, and gives `out` and the options.
Signature: TypeAlias = Callable[..., tuple[Any, tuple[Any, ...]]]


class Bits(Enum):
    """For which arrays a result has the library's own bits, so that the library may run it."""

    ALWAYS = auto()
    # CuPy's own kernels may take a true byte other than 1 for its own number.
    BUT_FOR_BOOLS = auto()
    # A float's last bits, and which of several NaNs is found, depend on the order of work.
    FOR_INTEGERS = auto()
    NEVER = auto()


class Reducing(NamedTuple):
    """A reduction in parts: a primitive on each element, reducers, and one on their results."""

    typing: str  # which names a rule for its dtypes
    reducers: tuple[str, ...]
    before: str = ""
    after: str = ""
    skips_nans: bool = False
    is_in_cub: bool = False  # whether CuPy gives it to CUB, along the innermost axes

    @property
    def tests_truth(self) -> bool:
        return self.typing in ("truth", "count")


def _no_options() -> Any:
    return None, ()


class Function(NamedTuple):
    name: str
    rule: str = "decomposition"  # which of lowering.RULES gives its dtype, layout and nodes
    signature: Signature = _no_options
    inputs: int = 1  # the leading arguments, which are arrays or scalars
    bits: Bits = Bits.ALWAYS
    # Its spellings under `fuse`: a function's path within CuPy and NumPy, or a dot and a method.
    spellings: tuple[str, ...] = ()
    # The paths within CuPy that `accelerate` hooks. Whatever ends in a ufunc needs none of its own.
    hooks: tuple[str, ...] = ()
    reducing: Reducing | None = None
    # It takes a function that calls a row or a ufunc by its name, and then the inputs and options.
    decomposition: Callable[..., Any] | None = None
    is_view: bool = False
    # Whether the rewriter takes its name only on a guess, since many such calls cannot be fused.
    is_guessed: bool = False
    repays_alone: bool = False  # even so, since CuPy makes many calls of it
    # The signature's parameters that are further inputs, each with its usual value.
    operands: tuple[tuple[str, Any], ...] = ()
    varying: str = ""  # its first parameter, if a new value of that needs only a new plan


FUNCTIONS: dict[str, Function] = {}
SPELLINGS: dict[str, Function] = {}
NAMED = defaultdict[str, list[Function]](list)  # by the last word of a spelling


def add(*functions: Function) -> None:
    for function in functions:
        FUNCTIONS[function.name] = function
        for spelling in function.spellings:
            SPELLINGS[spelling] = function
            NAMED[spelling.rpartition(".")[2]].append(function)


def add_guessed(*functions: Function) -> None:
    add(*(row._replace(is_guessed=True) for row in functions))


# ---- Ufuncs and operators ----


class Operator(NamedTuple):
    syntax: str  # the name of its class in `ast`
    symbol: str
    stem: str  # of its special methods
    ufunc: str


ARITHMETIC = (
    Operator("Add", "+", "add", "add"),
    Operator("Sub", "-", "sub", "subtract"),
    Operator("Mult", "*", "mul", "multiply"),
    Operator("Div", "/", "truediv", "true_divide"),
    Operator("FloorDiv", "//", "floordiv", "floor_divide"),
    Operator("Mod", "%", "mod", "remainder"),
    Operator("LShift", "<<", "lshift", "left_shift"),
    Operator("RShift", ">>", "rshift", "right_shift"),
    Operator("BitAnd", "&", "and", "bitwise_and"),
    Operator("BitOr", "|", "or", "bitwise_or"),
    Operator("BitXor", "^", "xor", "bitwise_xor"),
)
COMPARISONS = (
    Operator("Lt", "<", "lt", "less"),
    Operator("LtE", "<=", "le", "less_equal"),
    Operator("Eq", "==", "eq", "equal"),
    Operator("NotEq", "!=", "ne", "not_equal"),
    Operator("Gt", ">", "gt", "greater"),
    Operator("GtE", ">=", "ge", "greater_equal"),
)
OPERATORS = (
    *ARITHMETIC,
    *COMPARISONS,
    Operator("Pow", "**", "pow", "power"),
    Operator("USub", "-", "neg", "negative"),
    Operator("UAdd", "+", "pos", "positive"),
    Operator("Invert", "~", "invert", "invert"),
)
# By an exponent's type and value, the ufunc that CuPy's `**` calls instead of a power.
SPECIAL_POWERS: dict[type, dict[Any, str]] = {
    int: {2: "square"},
    float: {2.0: "square", 0.5: "sqrt", -1.0: "reciprocal"},
}

# Any ufunc is hooked, and may join a group. A call with one of these names is enough to begin one.
_UFUNC_NAMES = """abs absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh acos acosh
asin asinh atan atan2 atanh bitwise_and bitwise_or bitwise_xor bitwise_not cbrt ceil conj conjugate
copysign cos cosh deg2rad degrees divide equal erf erfc exp exp2 expit expm1 fabs floor floor_divide
fmax fmin fmod greater greater_equal heaviside hypot invert isfinite isinf isnan left_shift less
less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor
logit maximum minimum mod multiply negative nextafter not_equal rad2deg radians reciprocal remainder
right_shift rint sign signbit sin sinh sqrt square subtract tan tanh true_divide trunc"""


def _as_ufunc(*, ufunc: Any, dtype: Any = None, casting: Any = None) -> Any:
    return None, (ufunc, dtype, casting)


def _as_astype(dtype: Any, order: Any = "K", *, copy: Any = True) -> Any:
    return None, (dtype, order, copy)


def _where(call: Any, condition: Any, x: Any, y: Any) -> Any:
    return call("_sorting.search._where_ufunc", call("astype", condition, dtype=bool), x, y)


def _isneginf(call: Any, x: Any) -> Any:
    return call("logical_and", call("isinf", x), call("signbit", x))


def _isposinf(call: Any, x: Any) -> Any:
    return call("logical_and", call("isinf", x), call("invert", call("signbit", x)))


add(
    Function("ufunc", "ufunc", _as_ufunc, spellings=tuple(_UFUNC_NAMES.split())),
    Function("power", "ufunc", _as_ufunc, 2, Bits.NEVER, ("power", "pow")),
    Function("special power", "special_power"),
    Function("cupyops.power", "own_power", inputs=2, bits=Bits.NEVER, spellings=("cupyops.power",)),
    Function("where", inputs=3, spellings=("where",), decomposition=_where),
    Function(
        "clip",
        inputs=3,
        spellings=("clip", ".clip"),
        decomposition=lambda call, *inputs: call("_core._routines_math.clip", *inputs),
    ),
    Function("clip on one side", "clip_on_one_side", inputs=3),
    Function("isneginf", spellings=("isneginf",), hooks=("isneginf",), decomposition=_isneginf),
    Function("isposinf", spellings=("isposinf",), hooks=("isposinf",), decomposition=_isposinf),
    Function("astype", "astype", _as_astype, spellings=(".astype", "astype")),
    Function(
        "copy",
        "copy",
        lambda order="C": (None, (order,)),
        spellings=(".copy",),
        hooks=("ndarray.copy",),
    ),
    Function("copy in any order", "copy", lambda order="K": (None, (order,)), spellings=("copy",)),
    Function("fill", "fill", hooks=("ndarray.fill",)),
    Function("conj", "conj", spellings=(".conj", ".conjugate")),
)


# ---- Views ----


def _view(name: str, signature: Signature, *spellings: str) -> Function:
    return Function(name, name, signature, spellings=spellings, is_view=True)


def _as_own_transpose(axes: Any = None, *, dtype: Any = None) -> Any:
    return None, (axes, dtype)


add(
    _view("getitem", _no_options),
    _view("real", _no_options, "real"),
    _view("imag", _no_options, "imag"),
    _view("transpose", lambda *axes: (None, axes), ".transpose"),
    _view("permute_dims", lambda axes=None: (None, (axes,)), "transpose")._replace(
        rule="transpose"
    ),
    _view("swapaxes", lambda axis1, axis2: (None, (axis1, axis2)), "swapaxes", ".swapaxes"),
    _view("moveaxis", lambda source, destination: (None, (source, destination)), "moveaxis"),
    Function(
        "cupyops.transpose", "own_transpose", _as_own_transpose, spellings=("cupyops.transpose",)
    ),
)


def _along(axis: Any = None) -> Any:
    return None, (axis,)


def _as_reshape(shape: Any = None, *, newshape: Any = None) -> Any:
    """CuPy 14.2 has the second name for it."""
    return None, (newshape if shape is None else shape,)


def _last_two_axes() -> Any:
    return None, (-1, -2)


def _flatten(call: Any, a: Any) -> Any:
    return call("copy", call("ravel", a))


def _outer(call: Any, a: Any, b: Any) -> Any:
    column, row = call("reshape", a, shape=(-1, 1)), call("reshape", b, shape=(1, -1))
    return call("multiply", column, row)


add_guessed(
    _view("flip", _along, "flip"),
    _view("flipud", lambda: (None, (0,)), "flipud")._replace(rule="flip"),
    _view("fliplr", lambda: (None, (1,)), "fliplr")._replace(rule="flip"),
    _view("expand_dims", _along, "expand_dims"),
    _view("squeeze", _along, "squeeze", ".squeeze"),
    _view("matrix_transpose", _last_two_axes, "matrix_transpose")._replace(rule="swapaxes"),
    _view("broadcast_to", lambda shape: (None, (shape,)), "broadcast_to"),
    _view("reshape", _as_reshape, "reshape"),
    _view("reshape by extents", lambda *shape: (None, shape), ".reshape")._replace(rule="reshape"),
    _view("ravel", _no_options, "ravel", ".ravel"),
    Function("flatten", spellings=(".flatten",), decomposition=_flatten),
    Function("outer", inputs=2, spellings=("outer",), decomposition=_outer),
    Function("asarray", "asarray", lambda dtype=None: (None, (dtype,)), spellings=("asarray",)),
)


# ---- Shifts and borders ----


def _named(name: str, rule: str, signature: Signature, *others: str, **fields: Any) -> Function:
    return Function(name, rule, signature, spellings=(name, *others), **fields)


def _as_roll(shift: Any, axis: Any = None) -> Any:
    return None, (shift, axis)


def _as_pad(pad_width: Any, mode: Any = "constant", *, constant_values: Any = ...) -> Any:
    if mode != "constant" and constant_values is not ...:
        raise TypeError("only one mode has constant values")
    return None, (pad_width, mode)


def _as_gradient(*, axis: Any = None, edge_order: Any = 1) -> Any:
    return None, (axis, edge_order)


add_guessed(
    _named("roll", "roll", _as_roll, hooks=("roll",), varying="shift"),
    _named("fft.fftshift", "centre", lambda axes=None: (None, (axes, 1))),
    _named("fft.ifftshift", "centre", lambda axes=None: (None, (axes, -1))),
    _named("diff", "diff", lambda n=1, axis=-1: (None, (n, axis))),
    _named("gradient", "gradient", _as_gradient, repays_alone=True),
    _named(
        "pad",
        "pad",
        _as_pad,
        repays_alone=True,
        operands=(("constant_values", 0),),
        varying="pad_width",
    ),
)


# ---- Joins, whose first argument holds their inputs; and repeats ----


def _as_join(axis: Any = 0) -> Any:
    return None, (axis,)


def _as_repeat(repeats: Any, axis: Any = None) -> Any:
    return None, (repeats, axis)


JOINS = "concatenate", "stack"  # their rules
add_guessed(
    _named("concatenate", "concatenate", _as_join, hooks=("_core.concatenate_method",)),
    _named("stack", "stack", _as_join),
    *(_named(x, "stack", _no_options) for x in ("hstack", "vstack", "dstack", "column_stack")),
    _named("repeat", "repeat", _as_repeat, ".repeat", varying="repeats"),
    _named("tile", "tile", lambda reps: (None, (reps,)), varying="reps"),
)


# ---- New arrays. Their options are the shape, the dtype and the order. ----


def _as_empty(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return None, (shape, dtype, order)


def _as_full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    return None, (shape, dtype, order)


def _as_empty_like(dtype: Any = None, order: Any = "K") -> Any:
    return None, (None, dtype, order)


def _as_full_like(fill_value: Any, dtype: Any = None, order: Any = "K") -> Any:
    return None, (None, dtype, order)


for _name, _value in {"empty": 0, "zeros": 0, "ones": 1, "full": None}.items():
    _own, _like = (_as_full, _as_full_like) if _value is None else (_as_empty, _as_empty_like)
    _fill = (("fill_value", _value),)
    add_guessed(
        _named(_name, "create", _own, inputs=0, operands=_fill, varying="shape"),
        _named(f"{_name}_like", "create", _like, operands=_fill),
    )


# ---- Indexing. A selection stands for the whole array, of which only some is used. ----

add(
    Function("assign", "assign"),
    Function("assign to a new array", "patch", inputs=2),
    Function("select", "select", inputs=2),
    Function("assign by a mask", "assign_by_mask", inputs=2),
    Function("fill outside a mask", "fill_outside", inputs=3),
    Function("mean by a mask", "mean_by_mask", inputs=3, bits=Bits.NEVER),
    Function("look up", "look_up"),
)
add_guessed(
    _named(
        "take",
        "take",
        lambda indices, axis=None: (None, (axis,)),
        ".take",
        operands=(("indices", None),),
    )
)


# ---- Reductions. Their options are the axis, the dtype, ddof and keepdims. ----


def _as_sum(axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return out, (axis, dtype, 0, keepdims)


def _as_var(
    axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: Any = False
) -> Any:
    return out, (axis, dtype, ddof, keepdims)


def _as_max(axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return out, (axis, None, 0, keepdims)


def _as_argmax(axis: Any = None, out: Any = None, dtype: Any = None, keepdims: Any = False) -> Any:
    return out, (axis, dtype, 0, keepdims)


def _method(name: str, signature: Signature, bits: Bits, row: Reducing, *aliases: str) -> Function:
    """CuPy's function of that name calls the method."""
    spellings = name, *aliases, f".{name}"
    return Function(name, "reduction", signature, 1, bits, spellings, (f"ndarray.{name}",), row)


def _skipping_nans(name: str, hook: str, **changes: Any) -> Function:
    plain, own = FUNCTIONS[name], f"nan{name}"
    assert plain.reducing
    row = plain.reducing._replace(skips_nans=True, is_in_cub=False)
    function = plain._replace(name=own, spellings=(own,), hooks=(f"_core.{hook}",), reducing=row)
    return function._replace(**changes)


add(
    _method("sum", _as_sum, Bits.FOR_INTEGERS, Reducing("total", ("sum",), is_in_cub=True)),
    _method("prod", _as_sum, Bits.FOR_INTEGERS, Reducing("total", ("prod",))),
    _method("mean", _as_sum, Bits.NEVER, Reducing("average", ("mean",), is_in_cub=True)),
    _method("var", _as_var, Bits.NEVER, Reducing("spread", ("var",))),
    _method("std", _as_var, Bits.NEVER, Reducing("spread", ("var",), after="sqrt")),
    _method(
        "max", _as_max, Bits.FOR_INTEGERS, Reducing("extreme", ("max",), is_in_cub=True), "amax"
    ),
    _method(
        "min", _as_max, Bits.FOR_INTEGERS, Reducing("extreme", ("min",), is_in_cub=True), "amin"
    ),
    _method("ptp", _as_max, Bits.FOR_INTEGERS, Reducing("extreme", ("max", "min"), "", "subtract")),
    _method("argmax", _as_argmax, Bits.FOR_INTEGERS, Reducing("position", ("argmax",))),
    _method("argmin", _as_argmax, Bits.FOR_INTEGERS, Reducing("position", ("argmin",))),
    _method("any", _as_max, Bits.ALWAYS, Reducing("truth", ("max",))),
    _method("all", _as_max, Bits.ALWAYS, Reducing("truth", ("min",))),
    Function(
        "count_nonzero",
        "reduction",
        _as_sum,
        spellings=("count_nonzero",),
        hooks=("_sorting.count._count_nonzero",),
        reducing=Reducing("count", ("sum",)),
    ),
    Function(
        "norm",
        "reduction",
        _as_sum,
        bits=Bits.NEVER,
        spellings=("linalg.norm",),
        hooks=("linalg.norm", "linalg._norms._norm_ord2", "linalg._norms._norm_ord2_complex"),
        reducing=Reducing("norm", ("sum",), "abs_squared", "sqrt"),
    ),
)
_PRODUCT = Function("dot", "dot", inputs=2, bits=Bits.NEVER)
add_guessed(
    _PRODUCT._replace(
        spellings=("dot", ".dot", "inner"), hooks=("ndarray.dot", "ndarray.__matmul__")
    ),
    _PRODUCT._replace(
        name="vdot",
        rule="decomposition",
        spellings=("vdot",),
        decomposition=lambda call, a, b: call("dot", call("conj", a), b),
    ),
)
add(
    *(_skipping_nans(name, f"_routines_math._nan{name}") for name in ("sum", "prod")),
    *(_skipping_nans(name, f"_routines_statistics._nan{name}") for name in ("mean", "var", "std")),
    *(
        _skipping_nans(name, f"_routines_statistics._nan{name}", bits=Bits.BUT_FOR_BOOLS)
        for name in ("argmax", "argmin")
    ),
    # CuPy's functions wait for these results, to warn of a slice of NaNs. So they cannot be fused.
    *(_skipping_nans(x, f"nan{x}", spellings=(), signature=_as_sum) for x in ("max", "min")),
)
