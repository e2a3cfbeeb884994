"""Makes a primitive of a ufunc's own scalar code, which is read from CuPy at run time."""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ..._core.dtypes import DType, Kind, cpp_type
from ..._core.rules.promotion import is_complex
from ..._graph.primitives import Borrowed, Cost
from ..._graph.table import ARITHMETIC, COMPARISONS
from .internals import cupy

UP_TO_THE_COMPILER = "its last bits are up to the compiler"
BY_POSITION = "it depends on each element's position"

_PRELUDE = """struct {name} {{
  static constexpr bool may_recurse = {may_recurse};
  {types}
  template <class T>
  static __device__ __forceinline__ T read(const void* from) {{
    T value;
    memcpy(&value, from, sizeof(T));
    return value;
  }}
  static __device__ __forceinline__ void run(const void* const* _from, void* const* _to) {{
    {before}
    {routine};
    {after}
  }}
}};
"""

_CALL = re.compile(r"(\w+)\s*\(")
_ONE_INSTRUCTION = re.compile(
    r"if|is(nan|inf|finite)|signbit|copysign|f?absf?|f?min|f?max|floor|ceil|trunc|rint"
    r"|real|imag|conj|float|double|\w+_type"
)
_WORD = re.compile(r"\b[^\W\d]\w*")
# The operands, and what CUDA itself declares and CuPy's headers do not overload for its types.
_NEEDS_NO_HEADER = re.compile(
    r"(in|out)\d(_type)?|static_cast|float|double|a?(sin|cos|tan)h?|atan2|exp2?|log(2|10)?|sqrt"
    r"|f?absf?|f?min|f?max|floor|ceil|trunc|rint|is(nan|inf|finite)"
    r"|ifndef|define|endif|NAN|__int_as_float"
)
_POSITIONAL = re.compile(r"\b(i|_ind|_raw_\w+|return|continue)\b")  # as `arange` is
_MAY_COMPARE = re.compile(r"[<>!&|(]|==")
# These look as if they might, but their PTX compares nothing; or only what it has just flushed.
_STRAIGHT = re.compile(
    r"out0 = ((fabsf|sqrt|exp)\(in0\)|static_cast<\w+>\(in0\) / static_cast<\w+>\(in1\)"
    r"|hypot\(in0, in1\))"
)
# By a routine's text, the primitive that has its bits on float32 and float64.
_OPERATORS = {
    **{f"out0 = in0 {x.symbol} in1": f"cupy_{x.ufunc}" for x in (*ARITHMETIC[:3], *COMPARISONS)},
    "out0 = static_cast<out0_type>(in0) / static_cast<out0_type>(in1)": "cupy_true_divide",
    "out0 = in0 * in0": "cupy_square",
}
_SERIES = re.compile(r"\b(log|log1p|exp|expm1|pow|sqrt|sin|cos|lgamma)f?\(|xsf")
_OF_COMPLEX = re.compile(r"\b(complex|thrust|real|imag|conj|arg)\b")
_FLUSHED = "bfloat16", "float32", "complex64"  # their subnormals, in arithmetic
_SHORT_PREAMBLE = 1000  # characters; a longer one is a special function's series
_CHEAP, _LIBRARY_CALL, _LONG = Cost(2), Cost(30), Cost(300)


class Loop(NamedTuple):
    """A ufunc's code for one signature."""

    name: str
    preamble: str
    routine: str
    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]

    @property
    def rounds(self) -> bool:
        return any(x.kind not in "biu" for x in self.inputs + self.outputs)

    def operator(self, arrays: Sequence[DType | None], stored: Sequence[DType]) -> str:
        """The primitive that does just what it does on those, with no conversion; or nothing."""
        dtype, *others = {*self.inputs, *(x for x in arrays if x is not None)}
        is_plain = not (others or self.preamble) and dtype.char in "fd"
        gives_its_own = (*stored,) == self.outputs and self.outputs[0] in (dtype, bool)
        return _OPERATORS.get(self.routine, "") if is_plain and gives_its_own else ""

    def reason_to_leave(self, scalars: Sequence[Kind]) -> str:
        if _POSITIONAL.search(self.routine):
            return BY_POSITION
        # CuPy's own kernel may flush one operand's subnormals here, and not the other's.
        joins_truths = re.search(r"in\d (&&|\|\|) in\d", self.routine)
        if joins_truths and any(x.name in _FLUSHED for x in self.inputs):
            return UP_TO_THE_COMPILER
        # How much of a long calculation on scalars alone is moved out of a loop depends on the
        # registers that are free; and a product is fused only with a sum on the same side.
        is_long = _SERIES.search(self.preamble) or any(map(is_complex, scalars))
        if scalars and self.rounds and self.cost != _CHEAP and is_long:
            return UP_TO_THE_COMPILER
        return ""

    @property
    def cost(self) -> Cost:
        """A guess from the text."""
        calls, has_complex = _CALL.findall(self.routine), any(map(is_complex, self.inputs))
        cheap = all(map(_ONE_INSTRUCTION.fullmatch, calls)) and "/" not in self.routine
        if cheap and not (has_complex and "abs" in calls):
            return _CHEAP
        return _LONG if self.is_special or has_complex else _LIBRARY_CALL

    @property
    def is_special(self) -> bool:
        """Whether it comes with the long code of a special function."""
        return len(self.preamble) > _SHORT_PREAMBLE or "xsf" in self.preamble


def is_positional(ufunc: Any) -> bool:
    return all(_POSITIONAL.search(op.routine or "") for op in ufunc._ops.ops)


def loop_of(ufunc: Any, kinds: Sequence[Any], dtype: DType | None) -> Loop:
    """The one that CuPy picks for these dtypes of arrays and kinds of scalar; or its error."""
    # An array promotes as a NumPy scalar of its dtype does.
    samples = [cupy._core._scalar.CScalar(getattr(kind, "type", kind)(0)) for kind in kinds]
    chosen = ufunc._ops.guess_routine(ufunc.name, {}, samples, dtype, ufunc._out_ops)
    dtypes = chosen.resolve_dtypes(samples, [])
    return Loop(ufunc.name, ufunc._preamble, chosen.routine, *dtypes)


def _cast(value: str, source: DType, target: DType) -> str:
    """What CuPy writes where C++ has no conversion, or several."""
    if source.kind == "b" != target.kind:
        return f"({value} ? 1 : 0)"
    if source.kind == "c" != target.kind:
        return f"({value} != decltype({value})())" if target.kind == "b" else f"{value}.real()"
    return value


def _headers(loop: Loop, dtypes: Sequence[DType]) -> list[str]:
    """Parsing them would be a third of an untuned kernel's compile, so most loops go without."""
    built_in = all(
        x.kind in "biu" or x.char in "fd" for x in (*dtypes, *loop.inputs, *loop.outputs)
    )
    words = _WORD.findall(f"{loop.preamble} {loop.routine}")
    if built_in and all(map(_NEEDS_NO_HEADER.fullmatch, words)):
        return []
    is_plain = built_in and not loop.preamble and not _OF_COMPLEX.search(loop.routine)
    return [x for x in cupy._core.core._cupy_header_list if not (is_plain and "complex" in x)]


def _prelude(
    name: str, loop: Loop, given: Sequence[DType], stored: Sequence[DType]
) -> tuple[str, ...]:
    declarations: set[str] = set()

    def spelt(dtype: DType) -> str:
        return cupy._core._scalar.get_typename(dtype, declarations)

    types, before, after = [], [], []
    for i, (source, dtype) in enumerate(zip(given, loop.inputs)):
        # A bool too is read as it is, since CuPy's code may tell its true bytes apart.
        read = f"read<{spelt(source)}>(_from[{i}])"
        types.append(f"using in{i}_type = {spelt(dtype)};")
        before.append(f"const {spelt(source)} _given{i} = {read};")
        before.append(f"const in{i}_type in{i}({_cast(f'_given{i}', source, dtype)});")
    for i, (dtype, target) in enumerate(zip(loop.outputs, stored)):
        types.append(f"using out{i}_type = {spelt(dtype)};")
        before.append(f"out{i}_type out{i};")
        after.append(f"{spelt(target)} _stored{i};")
        after.append(f"_stored{i} = {_cast(f'out{i}', dtype, target)};")
        after.append(f"memcpy(_to[{i}], &_stored{i}, sizeof(_stored{i}));")
    headers = [f"#include <{header}>" for header in _headers(loop, [*given, *stored])]
    routine = _PRELUDE.format(
        name=name,
        may_recurse=str(loop.is_special and loop.cost != _CHEAP).lower(),
        types="\n  ".join(types),
        before="\n    ".join(before),
        routine=loop.routine,
        after="\n    ".join(after),
    )
    return *(f"{text}\n" for text in (*headers, *sorted(declarations), loop.preamble)), routine


def _surroundings(
    loop: Loop, arrays: Sequence[DType | None], stored: Sequence[DType]
) -> tuple[list[str], str]:
    """For borrowed.cuh: each argument's Origin, and the code's Loops."""
    dtypes = [*(x for x in arrays if x is not None), *loop.inputs, *loop.outputs, *stored]
    may_fuse = loop.rounds and (loop.cost != _CHEAP or any(x.kind == "c" for x in loop.inputs))
    is_straight = _STRAIGHT.fullmatch(loop.routine) and all(x.char in "fd" for x in loop.inputs)
    may_compare = bool(_MAY_COMPARE.search(loop.routine)) and not is_straight
    may_compare |= any(x.kind == "b" for x in stored)
    # CuPy's loop has what depends on scalars alone moved out of it, where nothing can fuse with it.
    hoists = may_fuse and any(x is None for x in arrays)
    rolled = (
        loop.cost == _LONG or hoists or (may_compare and any(x.name in _FLUSHED for x in dtypes))
    )

    def origin(given: DType | None, own: DType) -> str:
        if given is None:
            return "LAUNCH"
        if not may_fuse:
            return "ANYWHERE"
        return "MEMORY_BY_PARTS" if given.kind == "c" and given != own else "MEMORY"

    is_short = loop.cost != _LONG and len(stored) == 1
    loops = "NONE" if not rolled else "EACH" if is_short else "ONE"
    return list(map(origin, arrays, loop.inputs)), loops


@lru_cache(maxsize=1024)
def borrowed_from(
    loop: Loop, arrays: tuple[DType | None, ...], stored: tuple[DType, ...]
) -> Borrowed:
    """`arrays` has None for a scalar, which the host converts. The results are `stored` so."""
    given = [own if x is None else x for x, own in zip(arrays, loop.inputs)]
    # CuPy's disk cache sees only this text, and not the headers that it includes.
    facts = repr((cupy.__version__, loop, arrays, stored)).encode()
    stem = re.sub(r"\W", "_", loop.name)
    name = f"{stem}_{hashlib.sha256(facts).hexdigest()[:16]}"
    origins, loops = _surroundings(loop, arrays, stored)
    template = ", ".join([f"{name}_routine", f"Loops::{loops}", *map(cpp_type, stored)])
    arguments = ", ".join(f"argument<Origin::{own}>({{{i}}})" for i, own in enumerate(origins))
    cpp = f"Borrowed<{template}>::apply({arguments})"
    pieces = _prelude(f"{name}_routine", loop, given, stored)
    return Borrowed(name, cpp, tuple(given), stored, loop.cost, pieces)
