import cupy
import numpy as np
import pytest

import cupyops
from cupyops import power
from cupyops._api.indexing import byte_offsets
from cupyops._core.layout import contiguous

from ..helpers import assert_close, assert_same, gpu, numbers

either_place = pytest.mark.parametrize("place", [gpu, np.array])
INTS = numbers((3, 4, 5), "i8", 0, 4)


def test_attributes():
    assert cupyops.pow is power
    for name in ("__name__", "nin", "nout", "nargs", "identity", "signature"):
        assert getattr(power, name) == getattr(np.power, name)
        assert getattr(cupyops.float_power, name) == getattr(np.float_power, name)
    assert set(power.types) == set(np.power.types) - {"gg->g", "GG->G", "OO->O"}
    assert power.ntypes == len(power.types)


@either_place
def test_float_power(place):
    assert_close(cupyops.float_power(place(INTS + 1), -2), np.float_power(INTS + 1, -2))
    assert_close(cupyops.float_power(place(INTS + 1), 1j), np.float_power(INTS + 1, 1j))
    assert_close(cupyops.float_power.reduce(place(INTS[:2])), np.float_power.reduce(INTS[:2]))
    with pytest.raises(TypeError, match="float64 or complex128"):
        cupyops.float_power(place(INTS), 2, dtype="f4")


@either_place
def test_outer(place):
    assert_same(power.outer(place(INTS), [1, 2]), np.power.outer(INTS, [1, 2]))
    assert_same(power.outer(2, place(INTS[0]), dtype="f8"), 2.0 ** INTS[0])


@either_place
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"axis": -1},
        {"axis": (1,), "keepdims": True},
        {"axis": ()},
        {"axis": 2, "initial": 3},
        {"axis": 1, "initial": 3, "where": INTS[0] > 0},
        {"dtype": "u1"},
    ],
    ids=lambda keywords: "-".join(keywords),
)
def test_reduce(place, keywords):
    wanted = np.power.reduce(INTS, **keywords)
    assert_same(power.reduce(place(INTS), **keywords), wanted)
    out = place(np.zeros_like(wanted))
    assert power.reduce(place(INTS), out=out, **keywords) is out
    assert_same(out, wanted)


@either_place
def test_reduce_edge_cases(place):
    assert_same(power.reduce(place(np.array([2, 3, 2], "f4")), axis=None), np.float32(64))
    assert_same(power.reduce(place(np.ones((0, 2))), initial=5), [5.0, 5.0])
    assert_same(power.reduce(place([False, False])), np.int64(1))
    assert_same(power.reduce(place([-2, 3])), np.int64(-8))
    for values, keywords, message in [
        (INTS, {"axis": None}, "not reorderable"),
        (INTS, {"axis": 3}, "out of bounds"),
        (INTS, {"where": INTS > 0}, "initial"),
        (INTS[:0], {}, "zero-size"),
        ([2, -1], {}, "negative integer powers"),
    ]:
        with pytest.raises(ValueError, match=message):
            power.reduce(place(values), **keywords)


@either_place
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_accumulate(place, axis):
    assert_same(power.accumulate(place(INTS), axis), np.power.accumulate(INTS, axis))
    floats = numbers((3, 3, 200), "f4", 0.9, 1.1)[:, :, : 200 if axis >= 0 else 3]
    assert_close(power.accumulate(place(floats), axis), np.power.accumulate(floats, axis))


each_index = pytest.mark.parametrize(
    ("indices", "exponents"),
    [
        ([0, 2, 0, -3], 2),
        (([0, 0, 1], [1, 1, 2]), [[2], [3], [0]]),
        ((..., [4, 4]), np.array([3, 2], "i1")),
        (np.s_[::2, 1], 3),
        (INTS > 1, 2),
        ([], 2),
        (np.s_[[2, 0], :, [[-1], [4]]], np.arange(4)),
        (np.s_[None, 1, 3:0:-2, np.array([0, 0], "u1")], [2, 3]),
        (np.s_[[True, False, True], ..., -1], [[2], [3]]),
        (np.s_[INTS[:, :, 0] > 1, 1::3], [2, 3]),
        (np.s_[True, 2:2], 2),
        (np.s_[-1, :, [0, 3]], [[2], [3]]),
        ((), 2),
    ],
)


@either_place
@each_index
def test_at_applies_repeated_indices_in_turn(place, indices, exponents):
    wanted, x = INTS.copy(), place(INTS)
    np.power.at(wanted[::-1], indices, exponents)
    assert power.at(x[::-1], indices, exponents) is None
    assert_same(x, wanted)


@either_place
def test_at_rounds_each_step_and_keeps_the_order(place):
    x = place([10, 10])
    power.at(x, [0, 1, 0, 1], [0.5, 2, 2, 0.5])
    assert_same(x, [9, 10])


@either_place
@pytest.mark.parametrize(
    ("indices", "exponents", "error"),
    [([0, 3], 2, IndexError), ([0, 1], [2, -1], ValueError), ([0, 1], [1, 2, 3], ValueError)],
)
def test_at_raises_with_nothing_written(place, indices, exponents, error):
    x = place([2, 3, 4])
    with pytest.raises(error):
        power.at(x, indices, exponents)
    assert_same(x, [2, 3, 4])


@pytest.mark.parametrize("place", [np.array, pytest.param(gpu, marks=pytest.mark.gpu)])
def test_at_spends_nothing_on_the_elements_that_it_skips(place):
    vast = contiguous((2, 2**50), np.dtype("u1"))
    assert byte_offsets(vast, (1, place([1, -1]))).tolist() == [2**50 + 1, 2**51 - 1]
    assert byte_offsets(vast, (place([0]), slice(5, 7))).tolist() == [[5, 6]]


@pytest.mark.gpu
@each_index
def test_at_takes_each_kind_of_index_on_the_gpu(indices, exponents):
    wanted, x = INTS.copy(), gpu(INTS)
    np.power.at(wanted, indices, exponents)
    keys = indices if isinstance(indices, tuple) else (indices,)
    power.at(x, tuple(gpu(k) if np.ndim(k) and len(k) else k for k in keys), exponents)
    assert_same(x, wanted)


@pytest.mark.gpu
def test_at_with_many_indices_on_the_gpu():
    indices, wanted = numbers(5000, "i8", -100, 100), np.arange(1, 201, 2)
    x = cupyops.asarray(wanted)
    np.power.at(x, cupy.asarray(indices), cupy.full(5000, 3))
    np.power.at(wanted, indices, 3)
    with pytest.raises(IndexError, match="index 100"):
        power.at(x, cupy.asarray([0, 100]), 2)
    assert_same(x, wanted)


@pytest.mark.parametrize("method", [power.reduce, power.accumulate])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_chain_takes_no_temporary(method, axis):
    assert not cupyops.explain(method, np.empty((300, 800), "f4")[:, ::2], axis).workspace_bytes


@pytest.mark.gpu
def test_at_with_many_indices_on_the_host():
    values, indices = numbers(50_000, "f8", 1, 1.1), np.arange(120_000) * 7 % 50_000
    x = gpu(values)
    power.at(x, indices, 1.5)
    np.power.at(values, indices, 1.5)
    assert_close(x, values)
