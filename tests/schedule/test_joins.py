"""concatenate, stack, roll and the FFT shifts under accelerate()."""

import cupy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cupyops
from cupyops._graph.expression import MAX_INPUTS

from ..generators.policies import AT_ONCE, policy
from ..helpers import assert_same, gpu, numbers, operation_of, outcome

pytestmark = pytest.mark.usefixtures("every_call_taken", "tuned")
VALUES = numbers((12, 9, 35))
shapes = st.lists(st.sampled_from([1, 2, 3, 7, 40]), min_size=1, max_size=3)
dtypes = st.sampled_from(["u1", "f4", "c16"])
VIEWS = lambda x: x, lambda x: x[..., ::-1], lambda x: x[1:]


def both(values, view):
    return view(values), view(gpu(values))


def taken(call):
    with cupyops.accelerate("cupy") as use:
        result = call()
    assert [row.operation for row in use.report().taken] in (["concatenate"], ["roll"])
    return result


@settings(max_examples=60)
@given(shapes, dtypes, st.data())
def test_concatenate_matches_numpy(shape, dtype, data):
    axis, pairs = data.draw(st.integers(-len(shape), len(shape) - 1)), []
    for seed in range(data.draw(st.integers(2, 3))):
        shape[axis], view = (
            data.draw(st.sampled_from([0, 1, 3, 50])),
            data.draw(st.sampled_from(VIEWS)),
        )
        whole = shape[0] + (view is VIEWS[2]), *shape[1:]
        pairs.append(both(numbers(whole, dtype, 1, 200, seed), view))
    wanted, arrays = zip(*pairs)
    got = taken(lambda: cupy.concatenate(arrays, axis))
    assert got.flags.c_contiguous
    assert_same(got, np.concatenate(wanted, axis))


@settings(max_examples=60)
@given(shapes, dtypes, st.sampled_from([*VIEWS, lambda x: x.T]), st.data())
def test_roll_matches_numpy(shape, dtype, view, data):
    values, x = both(numbers(shape, dtype, 1, 200), view)
    axis = st.integers(-len(shape), len(shape) - 1)
    pairs = data.draw(st.lists(st.tuples(st.integers(-50, 50), axis), min_size=1, max_size=4))
    got = taken(lambda: cupy.roll(x, *zip(*pairs)))
    assert got.strides == cupy.empty_like(x).strides
    assert_same(got, np.roll(values, *zip(*pairs)))


@pytest.mark.parametrize(
    ("call", "count"),
    [
        (lambda xp, x: xp.stack([x, x[::-1], x], -1), 1),
        (lambda xp, x: np.hstack((x, x)), 1),
        (lambda xp, x: xp.stack([x[i % 12] for i in range(MAX_INPUTS + 2)], -1), 2),
        (lambda xp, x: xp.concatenate([x[0, :, :9], x[0, :, 9:]], 1, x[1, ::-1]), 1),
    ],
)
def test_each_row_is_written_by_one_launch(call, count, launches):
    assert_same(taken(lambda: call(cupy, gpu(VALUES))), call(np, VALUES.copy()))
    assert list(map(operation_of, launches)) == ["bitwise_or"] * count


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.roll(x, 1, 2),
        lambda xp, x: np.roll(x, 100),
        lambda xp, x: xp.fft.fftshift(x),
        lambda xp, x: xp.fft.ifftshift(x, (1, 2)),
    ],
)
def test_a_roll_is_one_copy(call, launches, either_way):
    assert_same(taken(lambda: call(cupy, gpu(VALUES))), call(np, VALUES.copy()))
    assert list(map(operation_of, launches)) == ["copy"]


@pytest.mark.parametrize("view", [lambda x: x[:2], lambda x: x.T], ids=["long", "transposed"])
def test_other_pieces_are_copied_one_by_one(view, launches):
    values, x = both(numbers((4, 9000)), view)
    with policy(**AT_ONCE, min_guessed_bytes=0):
        assert_same(taken(lambda: cupy.hstack([x, x])), np.hstack([values, values]))
    assert list(map(operation_of, launches)) == ["copy"] * 2


@pytest.mark.parametrize(
    "call",
    [
        lambda x: cupy.concatenate([x, x[:, :3]]),
        lambda x: cupy.concatenate([x, x[0]]),
        lambda x: cupy.concatenate([x, x], 3),
        lambda x: cupy.concatenate([x[0, 0, 0, ...]] * 2),
        lambda x: cupy.concatenate([x, 1.0]),
        lambda x: cupy.concatenate([x, None]),
        lambda x: cupy.concatenate([x, VALUES]),
        lambda x: cupy.concatenate([x, gpu(VALUES, "f8")]),
        lambda x: cupy.concatenate([x, x], dtype="f8"),
        lambda x: cupy.concatenate([x, x], out=gpu(VALUES)),
        lambda x: cupy.concatenate([x[6:], x[:6]], out=x),
        lambda x: cupy.roll(x, 1, 3),
        lambda x: cupy.roll(x, (1, 2), (0, 1, 2)),
        lambda x: cupy.roll(x, 1.0, 0),
    ],
)
def test_the_rest_is_cupys(call):
    wanted = outcome(call, gpu(VALUES))
    with cupyops.accelerate("cupy") as use:
        got = outcome(call, gpu(VALUES))
    assert {row.operation for row in use.report().taken} <= {"copy"}
    if type(wanted) is not tuple:
        assert_same(got, wanted)
    elif wanted[0] is not cupy.cuda.runtime.CUDARuntimeError:
        assert got == wanted
