"""Random programs, run as written and fused: python -m tools.fuzz [COUNT]. It needs a GPU.

They alias, mutate, branch, loop and fail. The two runs must agree in values, dtypes, strides, which
results share memory, the order of side effects, and the exception with its line. Each program is
called several times, with arguments of other values, types, kinds and shapes, to try its guards.
"""

import argparse
import linecache
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, suppress
from itertools import combinations
from multiprocessing import get_context
from random import Random
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np

import cupyops
from cupyops._backends.cupy.arrays import CUPY, download, empty, upload
from cupyops._core.layout import Layout
from tests.generators.policies import TUNED, policy

from .judges import take_everything

CALLS = 6  # of each program
_ARRAYS, _NEW, _SCALARS = "abcd", "tuv", ("s", "k", "2", "0.5", "3", "-1", "np.float32(2)", "box.s")
_WHOLE = (
    "{}",
    "{}",
    "{}",
    "{}",
    "{}.T",
    "{}[::-1]",
    "{}[:, ::-1]",
    "{}[k]",
    "{}[at]",
    "{}[:, None, 1]",
    "{}[0, 1]",
)
_INNER = ("[1:-1]", "[2:]", "[:-2]", "[k : k + 4]")
_PARAMETERS = "a, b, c, d, box, pair, odd, s, k, e, at, axis, kind, sin"
# What the last of those may hold, with the usual value first.
_CHOICES: dict[str, tuple[Any, ...]] = {
    "s": (2.0, 3.5, -0.0, 2, True, np.float32(4), np.float64(0.5), np.int8(3)),
    "k": (1, 0, 2, np.int64(1), -1),
    "e": (3.0, 2.0, 0.5, -1.0, 2, 3, np.float64(0.5)),
    "at": ((slice(None), slice(None)), (0, slice(None)), ((0, 2), (1, 3)), slice(None), 1, ...),
    "axis": (-1, 0, None, (0, 1), (1,), np.int64(0)),
    "kind": (np.float32, np.float64, "f4", np.dtype("f8")),
    "sin": (np.sin, cupy.floor, abs, lambda x: x, np.real),
}
_OPERATORS = ("+", "+", "-", "*", "*", "/")


class Generator:
    def __init__(self, random: Random, sums: bool) -> None:
        self._random, self._sums, self._names = random, sums, [*_ARRAYS]
        self._in_loop = False

    def _pick(self, *choices: Any) -> Any:
        return self._random.choice(choices)

    def _name(self) -> str:
        """Now and then, one that may be unbound."""
        return self._pick(*(_NEW if self._random.random() < 0.01 else self._names))

    def _reduction(self) -> str:
        return str(self._pick("max", "min", *(["sum", "mean", "var"] if self._sums else [])))

    def _leaf(self) -> str:
        held = self._pick(*[self._name()] * 12, "box.x", "box.noisy", "pair[1]")
        return str(self._pick(*_WHOLE).format(held))

    def expression(self, depth: int) -> str:
        if not depth:
            return self._leaf()
        x, y = (self.expression(self._random.randrange(depth)) for _ in range(2))
        operator, scalar = self._pick(*_OPERATORS), self._pick(*_SCALARS)
        reduction, other, axis = self._reduction(), self._reduction(), self._pick(0, -1)
        forms = {
            f"({x} {operator} {y})": 30,
            f"({x} {operator} {scalar})": 10,
            f"({scalar} {operator} {x})": 6,
            f"-{x}": 2,
            f"abs({x})": 2,
            f"({x}) ** {self._pick('2', 'k', 'e', 'e', '0.5', '3')}": 5,
            f"xp.{self._pick('sin', 'tanh', 'floor', 'square')}({x})": 4,
            f"np.maximum({x}, {y})": 2,
            f"sin({x})": 2,
            f"({x}).var({axis}, ddof={self._pick('1', 'k')})": 1 * self._sums,
            f"xp.where({x} > {scalar}, {y}, 0)": 3,
            f"({x}).astype({self._pick('np.float32', 'float', 'kind')})": 2,
            f"({x}).{self._pick('copy()', 'conj()', 'real', 'T')}": 3,
            f"({x}){self._pick('[::-1]', '[k]', '[at]')}": 2,
            f"({x}).{reduction}({self._pick('0', '-1', 'axis', 'None')}, keepdims=True)": 5,
            f"({x} - ({x}).{reduction}(-1, keepdims=True))": 2,
            f"(({x}).{reduction}({axis}) {operator} ({x} * {y}).{other}({axis}))": 3,
            f"(({x}).{reduction}({axis}) {operator} {self._name()}[k])": 2,
            f"note({x})": 2,
            self._rearranged(x, y): 12,
            f"spoil({self._name()})": 1,
            f"({x} * Noisy(log))": 0.5,
            f"({x} + odd)": 0.3,
        }
        return self._random.choices([*forms], [*forms.values()])[0]

    def _rearranged(self, x: str, y: str) -> str:
        xp, axis = self._pick("xp", "np"), self._pick("0", "-1", "k", "axis")
        order, copy = self._pick(*"CFK"), self._pick(True, False)
        return str(
            self._pick(
                f"{xp}.flip({x}, {axis})",
                f"{xp}.{self._pick('flipud', 'fliplr', 'squeeze', 'matrix_transpose')}({x})",
                f"{xp}.expand_dims({x}, {axis}).squeeze({self._pick(axis, '')})",
                f"({x}).mT",
                f"({x}).reshape({self._pick('6, 6', '6, -1', '(-1, 6)', 'k, -1, 6', '6, 1, 6')})",
                f"({x}).reshape(2, 3, -1).max(1).reshape({self._pick('-1, 1, 6', '2, -1')})[0]",
                f"{xp}.reshape({xp}.ravel({x})[::-1], (-1, 6))",
                f"{xp}.broadcast_to({x}, {self._pick('(6, 6)', '(2, 6, 6)', '(abs(k), 6, 6)')})",
                f"{xp}.diff({x}, {self._pick(1, 2, 'k')}, {axis}).min({axis}, keepdims=True)",
                f"{xp}.outer(({x})[0], ({y})[:1])",
                f"({x}).astype(kind, order='{order}', copy={copy})",
                f"{xp}.astype({x}, kind, copy={copy})",
                f"({x}).copy('{self._pick(*'CF')}')",
            )
        )

    def _masked_write(self, target: str, operator: str) -> str:
        """The mask may be empty, full, of another shape, or the target's own."""
        test = f"{self._pick(target, self._leaf())} > {self._pick(*_SCALARS, '99', '-99')}"
        lead, mask = self._pick(("", test), ("", f"~({test})"), (f"m = {test}; ", "m"))
        own, other = f"{target}[{mask}]", f"({self._leaf()})[{mask}]"
        value = self._pick(
            *(self._pick(*_SCALARS), other, f"{own} * {other} - 1", f"abs({other}) ** 2"),
            *(f"sin({own})", f"{other}[::-1]", f"{self._name()}[0, 0]"),
        )
        return f"{lead}{own} {self._pick('=', '=', operator)} {value}"

    def statement(self, depth: int) -> Iterator[str]:
        value, old = self.expression(self._random.randint(1, 3)), self._name()
        new, operator = self._pick(*_NEW, *_ARRAYS), self._pick("+=", "-=", "*=")
        target, one, other = (self._pick(*_INNER) for _ in range(3))
        shifted = f"{self._name()}{one} * 2 - ({value}){other}"
        forms = {
            f"{new} = {value}": 30,
            f"{new} = {self._leaf()}": 5,
            f"{new} = {self._names[-1]}": 4,
            f"{new} = {value}; {old} = {new}; {new} {operator} {self._pick(*_SCALARS)}": 3,
            f"{new}, s = {value}, s + 1": 2,
            f"{old} {operator} {value}": 8,
            f"{old}[...] = {value}": 3,
            self._masked_write(old, operator): 6,
            f"{new} = {value}; {self._masked_write(new, operator)}": 4,
            f"{new} = {self._rearranged(old, old)}; {new} {operator} 2": 3,
            f"{old}[at] {self._pick('=', operator)} ({value})[at]": 3,
            f"{old}{target} {self._pick('=', operator)} {shifted}": 5,
            f"{old}[k] {self._pick('=', operator)} ({value}).{self._reduction()}(0)": 2,
            f"{new} = [x * 2 + {old} for x in pair][k % 2]": 1,
            f"{new} = (lambda y: y * s + {old})({value})": 1,
            "k = (k + 1) % 3": 2,
            f"note({old})": 3,
            f"del {old}": 0.2,
            "log.append(sorted(set('abcdtuv') & set(locals())))": 0.3,
            f"if s > 3: {self._pick('break', 'continue')}": 3 * (depth > 0 and self._in_loop),
            "block": 6 * (depth < 2),
        }
        line = self._random.choices([*forms], [*forms.values()])[0]
        if line == "block":
            yield from self._compound(depth)
        else:
            yield line
            self._names += [new] if line.startswith((f"{new} =", f"{new},")) else []

    def _compound(self, depth: int) -> Iterator[str]:
        heads = self._pick(
            ("for i in range(2):",),
            ("if k:",),
            ("if s > 2:", "else:"),
            ("try:", "except (ValueError, IndexError, NameError):"),
            ("try:", "finally:"),
            ("with quiet():",),
        )
        outer = self._in_loop
        for head in heads:
            self._in_loop = (outer or head.startswith("for")) and head != "finally:"
            yield head
            yield from ("    " + line for line in self.block(depth + 1, 3))
        self._in_loop = outer

    def block(self, depth: int, most: int) -> Iterator[str]:
        for _ in range(self._random.randint(1, most)):
            yield from self.statement(depth)

    def program(self) -> str:
        body = [*self.block(0, 6)]
        returned = [self._pick(self._name(), self.expression(1)) for _ in range(3)]
        body.append(f"return {', '.join(returned)}")
        return "\n    ".join([f"def program({_PARAMETERS}):", *body]) + "\n"


def _host(array: Any) -> np.ndarray:
    low, high = CUPY.layout(array).bounds
    span = download(empty(Layout((high - low,), (1,), np.dtype("u1")), array.data + low))
    return np.ndarray(array.shape, array.dtype, span, -low, array.strides).copy()


class _Noisy:
    """An operand that is no array, and whose operator has a side effect."""

    __array_ufunc__ = None

    def __init__(self, log: list[Any]) -> None:
        self._log = log

    def __rmul__(self, other: Any) -> Any:
        self._log.append("multiplied")
        return other


def _namespace(log: list[Any]) -> dict[str, Any]:
    def note(x: Any) -> Any:
        log.extend(_seen(x))
        return x

    def spoil(x: Any) -> Any:
        x += 1
        return x

    helpers = {"note": note, "spoil": spoil, "quiet": lambda: suppress(ValueError, IndexError)}
    return {"xp": cupy, "np": np, "log": log, "Noisy": _Noisy, "__name__": __name__, **helpers}


def arguments_of(seed: int, call: int, log: list[Any]) -> list[Any]:
    """The first two calls have arguments alike. Each later one differs from those in a few ways."""
    rng, random = np.random.default_rng([seed, call]), Random(f"{seed} {call}")

    def pick(usual: Any, *others: Any, rarely: float = 0.4) -> Any:
        return random.choice(others) if call > 1 and random.random() < rarely else usual

    dtypes = Random(seed).choices(["f4", "f8", "f4", "f8", "i4"], k=1 + 3 * (seed % 3 == 0)) * 4
    side = pick(6, 7, 8, rarely=0.2)

    def array(dtype: str) -> Any:
        made = upload(rng.normal(0, 4, (side, side)).astype(pick(dtype, "f4", "f8", rarely=0.1)))
        return pick(made, made.T, made[::-1], made[:1], made[0], rarely=0.1)

    a, b, c, odd = map(array, dtypes[:4])
    d = pick([a, a.T, b[::-1]][seed % 3], a, c.T, 1.5, _host(c), rarely=0.2)

    class Box(SimpleNamespace):
        @property
        def noisy(self) -> Any:
            log.append("read")
            return self.x

    box, pair = Box(x=b, s=pick(1.5, 2, a)), pick((c, a), [c, a], {0: c, 1: a})
    return [a, b, c, d, box, pair, odd[..., 1:]] + [pick(*choices) for choices in _CHOICES.values()]


def source_of(seed: int, sums: bool) -> str:
    return Generator(Random(seed), sums).program()


def function_of(source: str, file: str, log: list[Any]) -> Any:
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names := _namespace(log))
    return names["program"]


def _seen(x: Any) -> list[Any]:
    if isinstance(x, cupy.ndarray):
        return [(x.dtype, x.strides), _host(x)]
    return [type(x), np.array(x)]


def _outcome(source: str, seed: int, fused: bool) -> tuple[list[Any], int]:
    """What can be seen of its calls; and how many groups were fused."""
    file, log = f"<program {seed}>", list[Any]()
    written = function_of(source, file, log)
    function = cupyops.fuse(written) if fused else written
    for call in range(CALLS):
        arguments = arguments_of(seed, call, log)
        arrays = arguments[:4]
        try:
            arrays += function(*arguments)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            log.append((repr(error), [x.lineno for x in frames if x.filename == file][-1]))
        log += [fact for x in arrays for fact in _seen(x)]
        pairs = combinations([x for x in arrays if isinstance(x, cupy.ndarray)], 2)
        log.append([(x is y, x.data.mem is y.data.mem) for x, y in pairs])
    return log, sum(group.calls for group in function.report().groups) if fused else 0


def _agree(got: Any, wanted: Any) -> bool:
    if not (isinstance(got, np.ndarray) and isinstance(wanted, np.ndarray)):
        return type(got) is type(wanted) and got == wanted
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return False
    return np.array_equal(got, wanted, equal_nan=True)


def check_program(seed: int, on_gpu: bool = True) -> int:
    """Returns the count of fused groups. The order of a sum may differ on a GPU, so it has none."""
    source = source_of(seed, sums=not on_gpu)
    # A power has our bits under accelerate(), as it has in a group.
    with (
        warnings.catch_warnings(action="ignore"),
        policy(**TUNED if seed % 2 else {}),
        cupyops.accelerate("cupy") if on_gpu and "**" in source else nullcontext(),
    ):
        (wanted, _), (got, groups) = (_outcome(source, seed, fused) for fused in (False, True))
    for ours, theirs in zip(got, wanted):
        assert _agree(ours, theirs), f"seed {seed}:\n{source}\n{ours}\nis not\n{theirs}"
    assert len(got) == len(wanted), source
    return groups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=10_000)
    count = parser.parse_args().count
    with ProcessPoolExecutor(None, get_context("spawn"), take_everything) as pool:
        groups = Counter(pool.map(check_program, range(count)))
    print(f"{count:,} programs agree; {sum(groups.elements()):,} calls of groups were fused")


if __name__ == "__main__":
    main()
