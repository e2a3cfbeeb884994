"""Random programs for `fuse`, on square arrays. tools/fuzz.py gives them arguments."""

from collections.abc import Iterator
from random import Random
from typing import Any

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
_PARAMETERS = "a, b, c, d, box, pair, odd, ix, s, k, e, at, axis, kind, sin, shift"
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
            self._rearranged(x, y): 10,
            self._shifted(x): 10,
            self._joined(x, y): 8,
            self._picked(x, y): 7,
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
                f"({x})[..., k].{self._pick('ravel()', 'flatten()', 'reshape(-1, 1)')}",
                f"{xp}.broadcast_to({x}, {self._pick('(6, 6)', '(2, 6, 6)', '(abs(k), 6, 6)')})",
                f"{xp}.diff({x}, {self._pick(1, 2, 'k')}, {axis}).min({axis}, keepdims=True)",
                f"{xp}.outer(({x})[0], ({y})[:1])",
                f"({x}).astype(kind, order='{order}', copy={copy})",
                f"{xp}.astype({x}, kind, copy={copy})",
                f"({x}).copy('{self._pick(*'CF')}')",
            )
        )

    def _shifted(self, x: str) -> str:
        xp, axis = self._pick("xp", "xp", "np", "proxy"), self._pick("0", "-1", "k", "axis")
        mode = repr(self._pick("constant", "edge", "wrap", "reflect", "symmetric"))
        mode = self._pick(mode, mode, mode, f"constant_values={self._pick(*_SCALARS)}")
        shift = self._pick("1", "-1", "shift", "k", "7", "[1, -2]")
        spacing = self._pick("", "", "s, ", "0.5, ", "2, s, ")
        order = self._pick(1, 1, 2)
        return str(
            self._pick(
                *[f"{xp}.roll({x}, {shift}, {axis})"] * 3,
                f"{xp}.roll({x}, {shift})",
                f"{xp}.fft.{self._pick('fftshift', 'ifftshift')}({x}, {self._pick(axis, '')})",
                f"{xp}.pad({x}, 1, {mode})[{self._pick('2:', ':-2', '1:-1')}, ..., 2:]",
                f"{xp}.pad(({x})[1:, ..., :-3], ((k, 1 - k), (1, 2)), {mode})",
                f"{xp}.pad({x}, (shift, 6), {mode})[::-2, ..., 1::2][:6, ..., :6]",
                f"{xp}.gradient({x}, {spacing}axis={self._pick(0, -1)}, edge_order={order})",
                f"{xp}.gradient({x}, {spacing}axis={axis})[-1]",
            )
        )

    def _joined(self, x: str, y: str) -> str:
        xp, axis = self._pick("xp", "xp", "np", "proxy"), self._pick("0", "-1", "k", "axis")
        name, kind = self._pick("zeros", "ones"), self._pick("", ", kind", ", int")
        return str(
            self._pick(
                f"{xp}.concatenate([({x})[:2], ({y})[2:]])",
                f"{xp}.concatenate((({x})[..., k:], ({y})[..., :1]), axis={axis})",
                f"{xp}.stack([{x}, {y}], {axis}).max({axis})",
                f"{xp}.stack([({x})[:3], ({y})[3:]], {self._pick(1, -1)}).reshape(6, -1)",
                f"{xp}.stack(pair, -1)[..., k]",
                f"{xp}.stack([{x} * b + s for s, b in enumerate(pair)]).min(0)",
                f"{xp}.vstack([({x})[k:][:2] - k for k in range(3)])",
                f"{xp}.hstack([({x})[..., ::2], ({y})[..., 1::2]])",
                f"{xp}.vstack([({x})[0], ({y})[1:]])",
                f"{xp}.{self._pick('dstack', 'column_stack')}([{x}, {y}])[:, :6].min(-1)",
                f"{xp}.repeat(({x})[::2], {self._pick('2', 'k + 1')}, {self._pick(0, axis)})",
                f"({x})[..., :2].repeat(3, -1)",
                f"{xp}.tile(({x})[:2, ..., :3], {self._pick('(3, 2)', '(k + 2, 2)', '(1, 3, 2)')})",
                f"{xp}.{name}_like({x}{kind})",
                f"({x} + xp.{name}({self._pick('6', '(6, k)', 'a.shape')}{kind}))",
                f"{xp}.full_like({x}, {self._pick(*_SCALARS)}, order='{self._pick(*'CFK')}')",
                f"({x} * xp.full((k, 6), {self._pick(*_SCALARS)}{kind}))",
            )
        )

    def _picked(self, x: str, y: str) -> str:
        """Its sums are of signs, and so are exact in any order."""
        index = self._pick("ix", "ix", "ix[::-1]", "ix + k", "(ix > 0).astype(int)")
        mask = f"{self._leaf()} > {self._pick(*_SCALARS, '99')}"
        reduction = self._pick("sum", "prod", "mean", "any", "all", "max")
        return str(
            self._pick(
                f"({x})[{self._pick('', ':, ', '..., ', 'None, ', 'k, ', '::-1, ')}{index}]",
                f"({x})[{index}, {self._pick('ix', 'ix[:, None]', '1:', 'k', 'None, ix')}]",
                f"({x})[0][({y}).argmax(0) + ix[:, None]]",
                f"xp.take({x}, {index}, {self._pick('0', 'axis', 'None')})",
                f"({x} + xp.sign({y})[{mask}].{reduction}())",
                f"({x} - xp.count_nonzero(({y})[{mask}] > 1))",
                f"({x} * (xp.sign({x})[k] @ xp.sign({y})[{self._pick('0', '..., 1')}]))",
                f"({x}).clip({self._pick('0', 'None, s', 'max=2', '-1, s')})",
                f"xp.asarray({x}{self._pick('', ', kind')})",
            )
        )

    def _filled(self, new: str, value: str) -> str:
        """A new array, and writes to its parts. One that begins undefined is written all over."""
        other = self._pick(self.expression(1), f"{new}[::-1] * 2")
        parts = self._pick(("1:-1", "0", "-1"), ("::2", "1::2"), ("..., k:", "..., :k"))
        if self._random.random() < 0.4:
            writes = [f"blank[{x}] = (w + {number})[{x}]" for number, x in enumerate(parts)]
            return "; ".join([f"w = {value}; blank = xp.empty_like(w)", *writes, f"{new} = blank"])
        start = self._pick(f"xp.zeros_like({value})", f"({value}).copy()", value)
        parts = *parts, "1:-1, 1:-1", "::-1, 2", "at", "None, 4:1:-1"
        writes = []
        for part in self._random.sample(parts, self._random.randint(1, 4)):
            written = self._pick(f"({other})[{part}]", *_SCALARS[:4], f"{new}[0, 0]")
            writes.append(
                f"{new}{self._pick('', '', '.T')}[{part}] {self._pick('=', '+=')} {written}"
            )
        return "; ".join([f"{new} = {start}", *writes])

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
            self._filled(new, value): 8,
            f"{old}[0] = {old}[1]; {self._name()}[..., -1] = {self._pick(*_SCALARS)}": 3,
            f"{old} {operator} {self._leaf()} * s; {self._name()} += {old} * 2": 5,
            f"xp.{self._pick('add', 'maximum')}({value}, s, {self._pick('', 'out=')}{old})": 2,
            f"{new} = np.negative({value}, out={self._leaf()})": 2,
            f"xp.max({value}, 0, out={old}[k])": 1,
            f"{new}, w = xp.gradient({value})": 1,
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

    def program(self, in_a_loop: bool = False) -> str:
        if in_a_loop:
            body = ["for turn in range(3):", *(f"    {line}" for line in self.block(0, 3))]
        else:
            body = [*self.block(0, 6)]
        returned = [self._pick(self._name(), self.expression(1)) for _ in range(3)]
        body.append(f"return {', '.join(returned)}")
        return "\n    ".join([f"def program({_PARAMETERS}):", *body]) + "\n"
