"""Write cuda_src/math/power/tables.cuh: python tools/make_tables.py"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import mpmath
from mpmath import mpf

TARGET = Path(__file__).parents[1] / "cuda_src" / "math" / "power" / "tables.cuh"
Real = Any  # mpmath has no type annotations


@dataclass(frozen=True)
class Format:
    name: str
    precision: int
    log_bits: int
    exp_bits: int
    exponent_bits: int  # that |ln x| needs, subnormals included
    log_terms: int
    exp_terms: int

    def rounded(self, value: Real) -> Real:
        with mpmath.workprec(self.precision):
            return +mpf(value)

    def literal(self, value: Real) -> str:
        digits, exponent = float(self.rounded(value)).hex().split("p")
        suffix = "f" if self.name == "float" else ""
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}{suffix}"

    def top_word(self, value: Real) -> str:
        fraction, exponent = mpmath.frexp(value)
        bias, bits = (126, 23) if self.name == "float" else (1022, 20)
        return hex(((exponent + bias) << bits) + int((2 * fraction - 1) * 2**bits))


FLOAT = Format("float", 24, log_bits=5, exp_bits=5, exponent_bits=7, log_terms=4, exp_terms=2)
DOUBLE = Format("double", 53, log_bits=7, exp_bits=6, exponent_bits=10, log_terms=7, exp_terms=5)


def to_multiple(value: Real, bits: int) -> Real:
    """The nearest multiple of 2**-bits."""
    return mpmath.ldexp(mpmath.nint(mpmath.ldexp(value, bits)), -bits)


def reciprocals(table_bits: int) -> tuple[list[Real], Real]:
    """For each interval of z, a c for which z*c - 1 is exact; and the largest |z*c - 1|.

    The intervals are those of `Reduced` in lookup.cuh. The one around 1 gets c = 1, which keeps
    the relative error small where the logarithm is.
    """
    intervals = 2**table_bits

    def border(index: int) -> Real:
        steps = (index - mpf(0.5)) / intervals - mpf(19) / 32
        return 1 + (steps if steps > 0 else steps / 2)

    chosen, largest = [], mpf(0)
    for low, high in ((border(i), border(i + 1)) for i in range(intervals)):
        exact = []
        for bits in range(table_bits + 4):
            c = to_multiple(2 / (low + high), bits)
            reach = max(abs(low * c - 1), abs(high * c - 1))
            if reach <= mpmath.ldexp(1, (low >= 1) - bits):
                exact.append((c != 1 and low < 1 < high, reach, c))
        _, reach, c = min(exact)
        chosen.append(c)
        largest = max(largest, reach)
    return chosen, largest


def fit(function: Callable[[Real], Real], low: Real, high: Real, terms: int) -> list[Real]:
    """Coefficients, constant first, that interpolate `function` at Chebyshev nodes."""
    nudge = mpf(2) ** -60  # off 0, where the functions here are 0/0
    nodes = [
        (low + high) / 2 + (high - low) / 2 * mpmath.cospi((i + mpf(0.5)) / terms) + nudge
        for i in range(terms)
    ]
    powers = mpmath.matrix([[x**k for k in range(terms)] for x in nodes])
    return list(mpmath.lu_solve(powers, [function(x) for x in nodes]))


def fit_through_one(function: Callable[[Real], Real], low: Real, high: Real, terms: int) -> Any:
    return [mpf(1), *fit(lambda x: (function(x) - 1) / x, low, high, terms - 1)]


def rows(items: Iterable[str], per_line: int = 3) -> str:
    listed = list(items)
    lines = (", ".join(listed[i : i + per_line]) for i in range(0, len(listed), per_line))
    return "".join(f"\n    {line}," for line in lines).removesuffix(",")


def array(kind: Format, values: Iterable[Real]) -> str:
    return f"  {{{rows(map(kind.literal, values))}}},\n"


def polynomial(kind: Format, name: str, coefficients: list[Real]) -> str:
    terms = rows(map(kind.literal, coefficients))
    return (
        f"static INLINE {kind.name} {name}({kind.name} x) {{\n  return polynomial(x,{terms});\n}}\n"
    )


def pair_tables(kind: Format) -> str:
    """What faithful.cuh needs for one format."""
    inverses, reach = reciprocals(kind.log_bits)
    high_bits = kind.precision - kind.exponent_bits
    logs = [-mpmath.log(c) for c in inverses]
    steps = 2**kind.exp_bits
    powers = [2 ** (mpf(j) / steps) for j in range(steps)]
    step = mpmath.ln2 / steps
    # Short enough that its product with any count of steps is exact.
    step_high = to_multiple(step, high_bits - 1)
    constants = {
        "ln2_high": to_multiple(mpmath.ln2, high_bits),
        "ln2_low": mpmath.ln2 - to_multiple(mpmath.ln2, high_bits),
        "steps_per_unit": 1 / step,
        "step_high": step_high,
        "step_low": step - step_high,
    }
    log_tail = fit(
        lambda r: (mpmath.log1p(r) - r + r * r / 2) / r**3, -reach, reach, kind.log_terms
    )
    exp_tail = fit(lambda f: (mpmath.expm1(f) - f) / f**2, -step / 2, step / 2, kind.exp_terms)
    name = kind.name
    return (
        f"template <>\nstruct Constants<{name}> {{\n"
        f"static constexpr int log_bits = {kind.log_bits}, exp_bits = {kind.exp_bits};\n"
        + "".join(
            f"static constexpr {name} {k} = {kind.literal(v)};\n" for k, v in constants.items()
        )
        + f"// (ln(1 + x) - x + x^2/2) / x^3 for |x| <= {float(reach):.4f}\n"
        + polynomial(kind, "log_tail", log_tail)
        + "// (exp(x) - 1 - x) / x^2\n"
        + polynomial(kind, "exp_tail", exp_tail)
        + f"}};\n\n__device__ const PairTable<{name}> {name}_table = {{\n"
        + f"  {{{rows(map(kind.top_word, inverses), 8)}}},\n"
        + array(kind, (to_multiple(v, high_bits) for v in logs))
        + array(kind, (v - to_multiple(v, high_bits) for v in logs))
        + array(kind, powers)
        + array(kind, (v - kind.rounded(v) for v in powers))
        + "};\n"
    )


def wide_tables() -> str:
    """What wide.cuh and complex.cuh need."""
    inverses, reach = reciprocals(5)
    sqrt, pi, edge = mpmath.sqrt, mpmath.pi, mpf(1) / 64
    polynomials = {
        "log2_over_r": fit(lambda r: mpmath.log1p(r) / mpmath.ln2 / r, -reach, reach, 8),
        "exp2_near_zero": fit_through_one(lambda f: 2**f, -edge, edge, 6),
        "atan_over_pi": fit(lambda s: mpmath.atan(sqrt(s)) / sqrt(s) / pi, 0, 1, 14),
        "sin_pi_over_x": fit(lambda s: mpmath.sinpi(sqrt(s)) / sqrt(s), 0, 1 / 16, 5),
        "cos_pi": fit_through_one(lambda s: mpmath.cospi(sqrt(s)), 0, 1 / 16, 5),
    }
    return (
        "__device__ const WideTable wide_table = {\n"
        + array(DOUBLE, inverses)
        + array(DOUBLE, (-mpmath.log(c, 2) for c in inverses))
        + array(DOUBLE, (2 ** (mpf(j) / 32) for j in range(32)))
        + "};\n\n// The last three take the square of their function's argument.\n"
        + "".join(polynomial(DOUBLE, name, terms) for name, terms in polynomials.items())
        + f"constexpr double pi_over_ln2 = {DOUBLE.literal(pi / mpmath.ln2)};\n"
    )


def pair(value: Real) -> str:
    return f"{{{DOUBLE.literal(value)}, {DOUBLE.literal(value - DOUBLE.rounded(value))}}}"


def series_tables() -> str:
    """What settle.cuh needs."""
    series = {
        "atanh_series": [1 / mpf(2 * k + 1) for k in range(21)],
        "exp_series": [1 / mpmath.factorial(k) for k in range(23)],
    }
    return f"INLINE DoubleDouble ln2() {{ return {pair(+mpmath.ln2)}; }}\n" + "".join(
        f"__device__ const DoubleDouble {name}[] = {{{rows(map(pair, terms), 1)}}};\n"
        for name, terms in series.items()
    )


def estimate_tables() -> str:
    """What float64/estimate.cuh needs: Taylor's coefficients, whose errors are easy to bound."""
    return (
        f"INLINE DoubleDouble third() {{ return {pair(1 / mpf(3))}; }}\n"
        + "// The series of ln(1 + x) from x^4 on, over x^4; and of exp(x) from x^3 on, over x^3.\n"
        + polynomial(DOUBLE, "log_from_r4", [-((-1) ** k) / mpf(k) for k in range(4, 11)])
        + polynomial(DOUBLE, "exp_from_f3", [1 / mpmath.factorial(k) for k in range(3, 9)])
    )


def long_tables() -> str:
    """What float64/series.cuh needs, in fixed point."""
    words, halvings = 12, 8
    fraction_bits = 32 * (words - 1)

    def row(value: Real) -> str:
        digits = int(mpmath.ldexp(value, fraction_bits)).to_bytes(4 * words)
        return f"{{{rows((f'0x{word}' for word in digits.hex(' ', 4).split()), 6)}}}"

    def exp_terms(bits: int) -> int:
        """So many that the rest sum to under 2**-bits."""
        largest = mpf(0.7) / 2**halvings
        return next(n for n in count(1) if largest**n / mpmath.factorial(n) < mpf(0.99) / 2**bits)

    series = {
        "inverse_factorials": [1 / mpmath.factorial(k) for k in range(exp_terms(fraction_bits))],
        "inverse_counts": [1 / mpf(k + 1) for k in range(fraction_bits // 49)],
    }
    terms = ", ".join(str(exp_terms(32 * max(n - 1, 0))) for n in range(words + 1))
    return (
        f"constexpr int long_exp_halvings = {halvings};\n"
        f"constexpr int long_exp_terms[] = {{{terms}}};  // by the number of words\n"
        f"using LongRow = uint32[{words}];\n"
        f"__device__ const LongRow long_ln2 = {row(mpmath.ln2)};\n"
    ) + "".join(
        f"__device__ const LongRow {name}[] = {{{', '.join(map(row, values))}}};\n"
        for name, values in series.items()
    )


PREAMBLE = """\
// Written by tools/make_tables.py; edit that instead.
// clang-format off
#pragma once
#include "math/power/double_double.cuh"
#include "math/power/polynomial.cuh"

template <class F>
struct Constants;

// Separate arrays: 32 words, one to a bank, cannot conflict.
template <class F>
struct alignas(16) PairTable {
  static constexpr int logs = 1 << Constants<F>::log_bits, exps = 1 << Constants<F>::exp_bits;
  uint32 reciprocal[logs];  // the top word of c
  F log_high[logs], log_low[logs];  // -ln c
  F exp_high[exps], exp_low[exps];  // 2^(j / exps)
};

struct alignas(16) WideTable {
  // Whole doubles, so that both parts of the logarithm share one address calculation.
  double reciprocal[32], log2[32];
  double exp2[32];
};
"""


def header() -> str:
    with mpmath.workprec(400):
        parts = [PREAMBLE, pair_tables(FLOAT), pair_tables(DOUBLE), wide_tables(), series_tables()]
        parts += [estimate_tables(), long_tables()]
    return "\n".join(parts)


if __name__ == "__main__":
    TARGET.write_text(header())
