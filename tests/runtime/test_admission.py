"""Which calls accelerate() spends a plan on."""

import operator

import pytest

import cupyops
from cupyops._runtime import admission, background, cache, families

from ..helpers import gpu, numbers, outcome


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    now = [1.0]
    monkeypatch.setattr(admission, "monotonic", lambda: now[0])
    monkeypatch.setattr(background, "IS_ENABLED", False)
    cache.clear()
    return now


def fate(function, *arguments):
    with cupyops.accelerate("cupy") as use:
        outcome(function, *arguments)
    left = use.report().left
    return left[0].reason if left else "taken"


@pytest.fixture
def no_trust(monkeypatch):
    """As when a family has had its share of plans. Its very first call is still taken."""
    monkeypatch.setattr(admission, "PLANS_ON_TRUST", 0)
    fate(operator.neg, gpu(numbers(3)))


def test_a_small_call_is_taken_at_once():
    x = gpu(numbers(999))
    assert {fate(operator.neg, x[:n]) for n in range(10, 200)} == {"taken"}


@pytest.mark.usefixtures("no_trust")
def test_after_many_plans_a_small_call_is_taken_once_it_repeats():
    fates = [fate(operator.neg, gpu(numbers(9))) for _ in range(4)]
    assert fates == [admission.NOT_REPEATED] * 2 + ["taken"] * 2


def test_a_small_call_of_too_high_a_rank_to_share_a_plan_must_repeat():
    fates = [fate(operator.neg, gpu(numbers((2,) * 9))) for _ in range(3)]
    assert fates == [admission.NOT_REPEATED] * 2 + ["taken"]


def test_a_large_result_and_a_power_are_taken_at_once():
    x = gpu(numbers((600, 1)))
    assert fate(operator.add, x, x.T) == fate(operator.pow, x, 1.5) == "taken"


def test_plans_are_rationed(monkeypatch, clock):
    monkeypatch.setattr(admission, "SMALL_BYTES", 0)
    monkeypatch.setattr(admission, "plans", admission.TokenBucket(2, 4))
    arrays = [gpu(numbers((9, width))) for width in (3, 5, 7, 3)]
    fates = [fate(operator.neg, x) for x in arrays]
    assert fates == ["taken", "taken", admission.TOO_MANY, "taken"]
    clock[0] += 0.25
    assert fate(operator.neg, arrays[2]) == "taken"


@pytest.mark.usefixtures("no_trust")
def test_small_calls_are_left_unseen_while_shapes_keep_changing(monkeypatch):
    monkeypatch.setattr(admission, "CALLS_IN_A_PAUSE", 2)
    monkeypatch.setattr(admission, "misses", admission.TokenBucket(3, 1))
    monkeypatch.setattr(families, "PRICE", 99)
    x, column = gpu(numbers(99)), gpu(numbers((1 << 18, 1)))
    fates = [fate(operator.neg, x[:n]) for n in range(10, 14)]
    assert fate(operator.neg, column) == fate(operator.pow, x, 1.5) == "taken"
    fates += [fate(operator.neg, x[:n]) for n in range(14, 17)]
    seen = admission.NOT_REPEATED
    assert fates == [seen] * 4 + [admission.PAUSED] * 2 + [seen]


@pytest.mark.usefixtures("no_trust")
def test_small_calls_whose_shapes_never_repeat_are_taken_once_their_kind_has():
    x, left = gpu(numbers(999)), families.PRICE - 2
    fates = [fate(operator.neg, x[:n]) for n in range(10, 200)]
    assert fates == [admission.NOT_REPEATED] * left + ["taken"] * (190 - left)


def test_traces_are_rationed_with_the_plans(monkeypatch):
    monkeypatch.setattr(admission, "plans", admission.TokenBucket(0, 1, 9))
    x = gpu(numbers(999))
    assert {fate(operator.neg, x[:n]) for n in range(10, 99)} == {admission.TOO_MANY}


@pytest.mark.usefixtures("tuned")
def test_each_distance_between_interleaved_arrays_must_repeat_for_a_tuned_plan():
    x = gpu(numbers((9, 24)))
    for column in (8, 16):
        fates = [fate(operator.iadd, x[:, 0], x[:, column]) for _ in range(3)]
        assert fates == [admission.NOT_REPEATED, admission.NOT_REPEATED, "taken"]
