"""Random loops for `fuse`. tools/fuzz_loops.py gives them arguments."""

from random import Random

PARAMETERS = "a, b, u, v, w, box, s, k, first, last, step"
MATRICES, VECTORS = ("a", "b", "c"), ("u", "v", "w", "x", "box.x")
VARIABLES = "a, b, c, u, v, w, x, y, z, s, r, t, i, j, box.x, box.s"

_HELPERS = """\
import math

def blend(p, q, weight=2):
    d = p - q
    if weight is None:
        return d
    return xp.minimum(d * weight, q)

def halves(p, q):
    return p + q, p - q

def smooth(p, times):
    for _ in range(times):
        p[1:] -= p[:-1]

def framed(p):
    out = xp.zeros(p.shape, p.dtype)
    out[1:-1] = p[2:] - p[:-2]
    return out

def advance(self, by):
    self.s += 1
    self.x = self.x * self.s - by

def program(PARAMETERS):
    type(box).advance = advance
    c, x, y, z, r, t, i, j = a.copy(), u.copy(), v, u[0], 0, None, 0, 1
    n = len(u)
"""


class LoopGenerator:
    """Only integers have exact sums in any order. So with other dtypes there may be no `sums`."""

    def __init__(self, random: Random, sums: bool, are_floats: bool) -> None:
        self._random, self._sums, self._are_floats = random, sums, are_floats
        self._counters = ["t"]

    def _one(self, *choices: str) -> str:
        return self._random.choice(choices)

    def _rarely(self, chance: float = 0.1) -> bool:
        return self._random.random() < chance

    def index(self) -> str:
        own = self._one(*self._counters)
        if self._rarely():
            return self._one(f"{own} + 1", f"2 * {own} % n", f"-{own}", f"({own} + k) % n")
        return self._one(own, own, own, f"{own} - 1", f"n - 1 - {own}", "k", "0", "-1")

    def number(self) -> str:
        own = self._one(*self._counters)
        usual = "s", "2", "r", own, "box.s", f"({own} - k)"
        if self._rarely(0.05):
            return f"(6 // ({own} - 3))"
        return self._one(*usual, *["0.5", f"math.cos(s * {own})"] * self._are_floats)

    def line(self) -> str:
        """A vector that lies in memory."""
        matrix, at = self._one(*MATRICES), self.index()
        return self._one(*VECTORS, "y", f"{matrix}[{at}]", f"{matrix}[:, {at}]")

    def element(self) -> str:
        at = self.index()
        return self._one(
            f"{self._one(*VECTORS)}[{at}]", f"{self._one(*MATRICES)}[{at}, {self.index()}]"
        )

    def cuts(self) -> list[str]:
        """Slices that are of one length, nearly always."""
        own = self._one(*self._counters)
        return self._random.choice(
            [
                [f":{own}", f"n - {own}:", f":{own}"],
                [f":{own} + 1", f"{own}::-1"],
                [f"{own} + 1:", f":n - {own} - 1"],
                [f"{own}:{own} + 2", "1:3", f"{own} // 2:{own} // 2 + 2"],
                [f"{own}::2"],
                ["1:", ":-1", "1:n", ":0:-1"],
                ["k:", ":n - k"],
            ]
        )

    def _operand(self, kind: str | list[str]) -> str:
        if isinstance(kind, list):
            part = f"{self.line()}[{self._one(*kind)}]"
            return self._one(*[part] * 6, f"{part}[::-1]", f"xp.flip({part})")
        if kind == "element":
            if self._sums and self._rarely(0.5):
                cuts = self._random.choice([self.cuts(), "vector"])
                p, q = self._operand(cuts), self._operand(cuts)
                return self._one(f"({p} @ {q})", f"({p} * {q}).sum()", f"xp.dot({p}, {q})")
            if self._rarely(0.15):
                return f"({self._operand(self._random.choice([self.cuts(), 'vector']))} * 2).max()"
            return self._one(self.element(), self.element(), "z")
        if kind == "matrix":
            own = self._one(*MATRICES)
            usual = own, own, f"{own}.T", f"{own}[::-1]", f"xp.roll({own}, 1, 0)"
            return self._one(*usual, f"({self.line()}[:, None] * {self.line()})")
        p, q, matrix = self.line(), self.line(), self._one(*MATRICES)
        reduced = f"({matrix} * {p}).{'sum' if self._sums else 'max'}({self._one('0', '1')})"
        others = f"{p}[::-1]", f"xp.roll({p}, k)", f"blend({p}, {q})", f"framed({p} + {q})", reduced
        return self._one(*others, f"blend({p}, q={q}, weight=None)") if self._rarely(0.3) else p

    def value(self, kind: str | list[str], depth: int = 2) -> str:
        if not depth or self._rarely(0.3):
            return self._operand(kind)
        p, q = self.value(kind, depth - 1), self.value(kind, depth - 1)
        usual = f"({p} + {q})", f"({p} - {q})", f"({p} * {self.number()})", f"xp.maximum({p}, {q})"
        others = f"({p} - {self.element()})", f"xp.where({p} > 0, {q}, {self.number()})"
        return self._one(*usual, *others, *[f"xp.sin({p})", f"({p} / 3)"] * self._are_floats)

    def _simple(self) -> str:
        sets, cuts = self._one("=", "=", "+=", "-="), self.cuts()
        p, q = self._random.sample(VECTORS, 2)
        matrix, choose = self._one(*MATRICES), self._random.choices
        return choose(
            *zip(
                (f"{self.element()} {sets} {self.value('element')}", 4),
                (f"{self.line()}[{self._one(*cuts)}] {sets} {self.value(cuts)}", 5),
                (f"{self.line()}[:] {sets} {self.value('vector')}", 3),
                (f"{p} {sets} {self.value('vector')}", 4),
                (f"{matrix} {sets} {self.value('matrix')}", 2),
                (f"{matrix}[1:] = {self.value('matrix', 1)}[:-1]", 1),
                (f"z {sets} {self.value('element')}", 2),
                (f"{self._one('r', 's', 'box.s')} += {self.number()}", 2),
                (f"r = r + {self.element()}", 0.3),
                (f"y = {self.line()}", 2),
                (f"{p}, {q} = {q}, {p}", 2),
                (f"{p}, {q}, y = {q}, {self.value('vector', 1)}, {p}", 1),
                (f"{p}, {q} = halves({p}, {q})", 0.7),
                (f"{self.element()} = {self.element()} = {self.number()}", 0.7),
                (f"{p}[{p} > {self.number()}] = 1", 0.7),
                (f"smooth({self.line()}, {self._one('2', 'k', self._counters[-1])})", 0.7),
                (f"box.advance({self.line()})", 0.7),
                (f"{p} = {p}[::-1]", 0.3),
                (f"note({p})", 0.1),
            )
        )[0]

    def block(self, count: int) -> list[str]:
        lines = []
        for _ in range(count):
            outer = self._counters[-1]
            if len(self._counters) < 3 and self._rarely(0.2):
                bounds = self._one(outer, f"{outer} + 1, n", "n - 1, -1, -2", "2", "k", "1, n")
                self._counters.append(own := "ij"[len(self._counters) - 1])
                lines += [f"for {own} in range({bounds}):", *self._inner()]
                self._counters.pop()
            elif self._rarely(0.08):
                test = self._one(f"{outer} % 2", "k", f"{outer} > 2 and k < 2", f"not {outer}")
                lines += [f"if {test}:", *self._inner()]
                lines += ["else:", *self._inner()] if self._rarely(0.5) else []
            else:
                lines.append(self._simple())
        return lines

    def _inner(self) -> list[str]:
        return [f"    {line}" for line in self.block(self._random.randint(1, 2))]

    def program(self) -> str:
        """Half of them hand back every variable, even after an exception."""
        body = self.block(self._random.randint(1, 3))
        lines = ["for t in range(first, last, step):", *(f"    {line}" for line in body)]
        if self._rarely(0.5):
            lines = ["try:", *(f"    {x}" for x in lines), "finally:", f"    kept += {VARIABLES}"]
        else:
            lines.append(f"kept += {', '.join(self._random.sample(VARIABLES.split(', '), 5))}")
        head = _HELPERS.replace("PARAMETERS", f"{PARAMETERS}, kept")
        return head + "".join(f"    {line}\n" for line in lines)
