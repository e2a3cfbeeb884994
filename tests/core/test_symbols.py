"""A replayed trace gives what the code would, wherever it gives anything."""

import math
import operator
import struct
from random import Random

import numpy as np
import pytest

from cupyops._core.layout import ceil_div, power_of_two_over, power_of_two_within
from cupyops._core.replay import replay
from cupyops._core.symbols import NotGeneralError, Trace, gcd, packed

STEPS = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod),
    *(operator.lt, operator.le, operator.eq, operator.ne, operator.ge),
    *(min, max, gcd, ceil_div),
    lambda a, b: abs(a),
    lambda a, b: a if b else -a,
    lambda a, b: a.bit_length(),
    lambda a, b: 3 << a % 9,
    lambda a, b: power_of_two_over(a),
    lambda a, b: power_of_two_within(a),
    lambda a, b: a < 0.3 * 41,
    lambda a, b: a if a < math.inf else b,
    lambda a, b: int(b % 3 * 0.5),
    lambda a, b: int(b % 5 / 2 + 7 / (a % 2 + 1)),
    lambda a, b: len(f"{a % 12}"),
]


def random_program(seed):
    random = Random(seed)
    constants = random.choices([-7, -4, -1, 1, 2, 3, 4, 6, 16, 32], k=3)
    picks = [(random.choice(STEPS), random.random(), random.random()) for _ in range(7)]

    def program(*variables):
        values = [*constants, *variables, *variables]
        for step, *places in picks:
            values.append(step(*(values[int(len(values) * x**0.5)] for x in places)) + 0)
        return (*values[-4:], packed(values[-3:], 32))

    return program


def traced(program, *values):
    trace = Trace()
    variables = [trace.variable(f"given[{i}]", value) for i, value in enumerate(values)]
    return replay(trace, program(*variables))


def test_random_programs_replay_exactly():
    served = 0
    for seed in range(1500):
        program, random = random_program(seed), Random(seed)
        first = random.randint(-40, 90), random.randint(-9, 40)
        try:
            wanted, replayed = program(*first), traced(program, *first)
        except (ZeroDivisionError, NotGeneralError):
            continue
        assert replayed(first) == wanted, seed
        for _ in range(30):
            given = [x + random.choice([0, 1, 4, 25]) * random.randint(-3, 3) for x in first]
            if found := replayed(given):
                assert found == program(*given), (seed, given)
                served += 1
    assert served > 12_000


def test_comparisons_become_one_range():
    replayed = traced(lambda n: (n > 5, 4 * n <= 400, n // 8 < 11, n.bit_length() > 3), 40)
    assert [n for n in range(-9, 200) if replayed([n])] == [*range(8, 88)]


def test_words_wrap():
    assert traced(lambda n: (packed([7, -n, n], 32),), 3)([5]) == (struct.pack("IiI", 7, -5, 5),)


@pytest.mark.parametrize("use", [hash, range, float, str, np.asarray, lambda n: math.gcd(n, 4)])
def test_code_that_needs_the_value_ends_the_trace(use):
    with pytest.raises(NotGeneralError):
        traced(use, 12)
