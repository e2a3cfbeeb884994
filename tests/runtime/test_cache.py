"""A call behaves the same whatever came before it, and only its speed changes with repetition."""

import warnings
from random import Random

import numpy as np
import pytest

import cupyops
from cupyops._runtime import cache
from cupyops._runtime.driver import runtime
from cupyops._traversals.policy import Policy
from cupyops._traversals.tile import traversal

from ..generators.cases import check_power, check_transpose
from ..generators.policies import HEURISTIC, policy
from ..helpers import assert_same, gpu, numbers

either_place = pytest.mark.parametrize("place", [gpu, np.array])


@either_place
def test_an_equal_argument_of_the_wrong_type_is_still_refused(place):
    x = place(np.ones((2, 2)))
    for call, good, bad in [
        (lambda count: cupyops.power(x, 2, out=x, count=count), 2, 2.0),
        (lambda axes: cupyops.transpose(x, axes), (1, 0), (1.0, 0.0)),
        (lambda axis: cupyops.power.reduce(x, axis), 1, 1.0),
        (lambda axis: cupyops.power.accumulate(x, axis), 1, 1.0),
    ]:
        call(good)
        with pytest.raises(TypeError, match="integer"):
            call(bad)


@either_place
def test_any_spelling_of_an_argument_works(place):
    fields = [("a", "i4"), ("b", "f4")]
    values = np.array([[(1, 2), (3, 4)]], fields)
    for function in (cupyops.transpose, cupyops.ascontiguousarray, cupyops.asfortranarray):
        assert function(place(values), dtype=fields).dtype == values.dtype
    x = place(np.full(3, 2.0))
    assert_same(cupyops.power(x, 2, out=x, count=np.array(2)), [4.0, 4.0, 2.0])
    with pytest.raises(TypeError, match=r"\['C'\] is not a valid option"):
        cupyops.power(x, 2, order=["C"])


def test_scalars_that_are_equal_are_not_confused():
    x = gpu([3], "i1")
    results = [cupyops.power(x, one) for one in (1, 1.0, True, np.int16(1), 1 + 0j)]
    assert [result.dtype for result in results] == ["i1", "f8", "i1", "i2", "c16"]
    out = gpu([1.0])
    for zero in (0.0, -0.0, np.float64(0), -np.float64(0)):
        cupyops.copyto(out, zero)
        assert_same(out, [zero])


def test_a_warning_is_given_every_time():
    z, out = gpu([1j], "c8"), gpu([0], "f4")
    for call in (
        lambda: cupyops.power(z, z, dtype="f4", casting="unsafe"),
        lambda: cupyops.power(z, z, out=out, casting="unsafe"),
        lambda: cupyops.copyto(out, 1j, "unsafe"),
    ):
        with warnings.catch_warnings(record=True, action="always") as caught:
            call(), call()
        assert [warning.category for warning in caught] == [np.exceptions.ComplexWarning] * 2


def test_a_cycle_longer_than_the_cache_is_no_cliff(monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 1000)
    cache.clear()
    for _ in range(3):
        missed = [cache.remember(key, 1) for key in range(1100) if key not in cache.entries]
    assert len(cache.entries) == 1000
    assert len(missed) < 250
    cache.clear()


def test_the_cache_holds_twenty_thousand():
    assert cache.MAX_ENTRIES > 20_000


@pytest.fixture
def searches(monkeypatch):
    """The layouts that were searched for, under the policy that users have."""
    found, search = [], traversal.best_tiling
    monkeypatch.setattr(
        traversal, "best_tiling", lambda *given: (found.append(1), search(*given))[1]
    )
    with policy(**Policy()._asdict()):
        yield found


@pytest.mark.slow
def test_a_large_array_has_its_tuned_plan_by_the_tenth_call(searches, launches):
    values = numbers((1024, 1024), "c16")
    x, counts = gpu(values), []
    for _ in range(10):
        result = cupyops.transpose(x)
        counts.append(len(searches))
    assert_same(result, values.T)
    assert counts == [0] * 8 + [1] * 2
    assert all("Tile<" in name for name in launches)


def test_a_small_array_is_searched_for_only_after_many_calls(searches, launches):
    x = gpu(numbers((150, 150)))
    with policy(bytes_before_search=20 * x.nbytes):
        for _ in range(22):
            cupyops.transpose(x)
    assert ["Tile<" in name for name in launches] == [False] * 20 + [True] * 2
    assert len(searches) == 1


@pytest.mark.parametrize("warm", [False, True])
def test_a_captured_call_has_its_tuned_plan_at_once(searches, launches, warm):
    values = numbers((900, 900))
    x = gpu(values)
    with runtime().new_stream() as stream:
        runtime().order(0, stream.ptr)
        if warm:
            cupyops.transpose(x)
        stream.begin_capture()
        result = cupyops.transpose(x)
        stream.end_capture().launch(stream)
        assert_same(result, values.T)
    assert "Tile<" in launches[-1]


@pytest.mark.slow
@pytest.mark.parametrize("changes", [HEURISTIC, Policy()._asdict()], ids=["guessed", "gathered"])
def test_first_plans_are_right(changes, launches):
    with policy(**changes):
        for seed in range(80):
            check_transpose(Random(seed), [("u1", "u1"), ("f4", "f4"), ("f8", "f2")][seed % 3])
        for seed in range(30):
            check_power(Random(seed), ("f4", "f4", "f4"), masks=False)
    assert any("Tile<" in name for name in launches) == (changes is HEURISTIC)
