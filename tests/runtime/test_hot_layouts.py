"""A copy whose layout keeps coming gets a kernel of its own, compiled on another thread."""

from threading import Event

import numpy as np
import pytest

import cupyops
from cupyops._runtime import background, entry, launcher
from cupyops._runtime.driver import compiled
from cupyops._traversals import policy as policies

from ..generators.policies import policy
from ..helpers import assert_same, gpu, numbers

VALUES = numbers((301, 203), "u1", 0, 200)
CALLS_UNTIL_HOT = 3


@pytest.fixture
def specialised(monkeypatch):
    """Of each kernel that a call has adopted, whether it was."""
    found = []
    monkeypatch.setattr(
        launcher, "compiled", lambda k, d: found.append(bool(k.specialised_words)) or compiled(k, d)
    )
    background.wait_for_all()
    monkeypatch.setattr(background, "_threads", {})
    monkeypatch.setattr(entry, "CALLS_BETWEEN_POLLS", 0)
    monkeypatch.setattr(policies, "SMALL_BYTES", VALUES.nbytes)
    with policy(bytes_before_hot=CALLS_UNTIL_HOT * VALUES.nbytes, max_gathered_lines=100):
        yield found


def transpose(calls, values=VALUES):
    for _ in range(calls):
        assert_same(cupyops.transpose(gpu(values)), values.T)
    return background.wait_for_all()


def test_it_is_compiled_once_the_layout_is_hot_and_then_used(specialised):
    assert transpose(CALLS_UNTIL_HOT) == 0
    assert transpose(1) == 1
    assert specialised == [False]
    assert cupyops.explain(cupyops.transpose, gpu(VALUES)).now
    transpose(2)
    assert specialised == [False, True]
    assert cupyops.explain(cupyops.transpose, gpu(VALUES)).now is None


def test_no_call_waits_for_it_and_only_one_compiles_at_a_time(specialised, monkeypatch):
    release = Event()
    monkeypatch.setattr(background, "compiled", lambda *_: release.wait())
    try:
        for values in [VALUES, np.tile(VALUES, 2)] * (CALLS_UNTIL_HOT + 2):
            assert_same(cupyops.transpose(gpu(values)), values.T)
    finally:
        release.set()
    assert background.wait_for_all() == 1
    assert specialised == [False, False]


def test_one_that_does_not_compile_is_given_up(specialised, monkeypatch):
    transpose(CALLS_UNTIL_HOT + 1)
    tries = []
    monkeypatch.setattr(launcher, "compiled", lambda *_: tries.append(1) or 1 / 0)
    transpose(3)
    assert tries == [1]


def test_there_is_a_limit_to_their_number(specialised, monkeypatch):
    monkeypatch.setattr(background, "_speculated", background.MAX_SPECULATED)
    assert transpose(CALLS_UNTIL_HOT + 2) == 0


def test_a_copy_that_is_quicker_than_its_launch_never_gets_one(specialised):
    assert transpose(CALLS_UNTIL_HOT + 3, VALUES[1:]) == 0
