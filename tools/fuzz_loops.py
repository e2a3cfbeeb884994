"""Random loops, run as written and fused: python -m tools.fuzz_loops [COUNT]. It needs a GPU.

Their turns depend on one another, and their arrays overlap and swap names. Each is run over several
ranges, of which some are empty and some end in an error. The two runs must agree as those of
tools.fuzz do. One run is interrupted, and must leave what a shorter range would have.
"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from traceback import walk_stack
from types import FrameType
from typing import Any
from unittest.mock import patch

import numpy as np

import cupyops
from cupyops._backends.cupy.arrays import upload
from cupyops._fuse import loop_sites
from cupyops._traversals.policy import LoopShape
from tests.generators.loops import LoopGenerator
from tests.generators.policies import policy

from . import fuzz

CALLS = 6  # of each program; and then the one that is interrupted
# So that small arrays take several blocks, and a short loop several launches.
SMALL_LAUNCHES = LoopShape(threads=32, block_work=32, tape_words=64, launch_time=20)
_DTYPES = "i8", "f8", "i8", "f4"


@contextmanager
def every_loop_taken() -> Iterator[None]:
    """For the sites that are made meanwhile."""
    with patch.multiple(loop_sites, MIN_TURNS=1, TURNS_TO_REPAY=1):
        yield


def source_of(seed: int, has_exact_sums: bool) -> str:
    are_floats = _DTYPES[seed % 4] != "i8"
    return LoopGenerator(Random(seed), has_exact_sums or not are_floats, are_floats).program()


def arguments_of(seed: int, call: int) -> list[Any]:
    rng, random, dtype = (
        np.random.default_rng([seed, call]),
        Random(f"{seed} {call}"),
        _DTYPES[seed % 4],
    )

    def pick(usual: Any, *others: Any) -> Any:
        return random.choice(others) if 1 < call < CALLS and random.random() < 0.15 else usual

    n = pick(7, 4, 12, 40)
    a, b, u, v, w, x = (upload(rng.normal(0, 4, [n] * k).astype(dtype)) for k in (2, 2, 1, 1, 1, 1))
    b, v, w = pick(b, a, a.T), pick(v, u, a[1], u[::-1]), pick(w, a[:, 2])
    box = type("Box", (), {})()
    box.x, box.s = pick(x, u), 1
    ranges = (0, n, 1), (1, n - 1, 1), (n - 2, -1, -1), (3, 3, 1), (0, n + 2, 1), (-2, n, 3)
    turns = ranges[call] if call < 2 else random.choice(ranges if call < CALLS else ranges[:3])
    return [a, b, u, v, w, box, 2 if dtype == "i8" else pick(0.75, 2), pick(1, 0, 2), *turns]


def _is_for_the_outer_loop(frame: FrameType) -> bool:
    site = frame.f_locals.get("self") if frame.f_code is loop_sites.LoopSite.run.__code__ else None
    return bool(site and site.source.statements[0].target.id == "t")


@contextmanager
def _interrupting(calls: int) -> Iterator[None]:
    """After so many calls and returns, as soon as the outer loop's site is at work."""

    def watch(frame: FrameType, event: str, argument: Any) -> None:
        nonlocal calls
        calls -= 1
        if calls < 0 and any(_is_for_the_outer_loop(own) for own, _ in walk_stack(frame)):
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)


def _call(function: Any, arguments: list[Any], log: list[Any]) -> list[Any]:
    """Returns the variables that the program has kept."""
    kept, box = list[Any](), arguments[5]
    try:
        function(*arguments, kept)
    except Exception as error:
        log.append(fuzz.failure(error))
    except KeyboardInterrupt:
        pass
    log += fuzz.facts_of([*arguments[:5], box.x, box.s, *kept])
    return kept


def check_loop(seed: int, has_exact_sums: bool = False) -> int:
    """Returns the count of turns that ran in a loop's kernel."""
    source, (wanted, got) = source_of(seed, has_exact_sums), (list[Any](), list[Any]())
    with (
        warnings.catch_warnings(action="ignore"),
        policy(**{"loop": SMALL_LAUNCHES} if seed % 8 < 4 else {}),
        every_loop_taken(),
    ):
        written = fuzz.function_of(source, f"<loop {seed}>", wanted)
        fused = cupyops.fuse(fuzz.function_of(source, f"<loop {seed}>", got))
        for call in range(CALLS):
            _call(written, arguments_of(seed, call), wanted)
            _call(fused, arguments_of(seed, call), got)
        if "finally" in source:
            theirs, ours = arguments_of(seed, CALLS), arguments_of(seed, CALLS)
            with _interrupting(Random(seed).randrange(400)):
                counter = _call(fused, ours, got)[11]
            theirs[-2] = theirs[-3] if counter is None else counter + theirs[-1]
            _call(written, theirs, wanted)
    fuzz.check_agreement(got, wanted, f"seed {seed}:\n{source}")
    return sum(loop.turns for loop in fused.report().loops)


if __name__ == "__main__":
    fuzz.run_seeds(__doc__, check_loop, "turns ran in their loops' kernels")
