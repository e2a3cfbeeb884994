"""Estimates how long a program takes in CuPy alone, under `run`, and under `run --fuse`."""

from collections import Counter
from collections.abc import Mapping

from ..._fuse.loop_sites import TURNS_TO_REPAY
from .attribution import MASKED_WRITES, NOT_OURS, Origin
from .figures import Estimate, Profile
from .groups import LikelyGroup, Traffic
from .kinds import Kind
from .loops import Loops
from .trials import Rates

# What a loop's kernel takes on an H100, for each group in each turn and for each byte.
_SECONDS_TO_A_GROUP_IN_A_LOOP, _BYTES_A_SECOND_IN_A_LOOP = 2e-6, 1.5e12
_KEPT_BY_THE_HOST = 0.15  # of its time for a call that joins a group, since that has more operands
_KEPT_BY_A_MASK = 0.25  # of its time, which is about the share of its launches that remain


def _saved_by_the_gpu(group: LikelyGroup, traffic: Traffic, rates: Mapping[Kind, Rates]) -> float:
    """It takes the share of its calls' time that its bytes are, or else as long as the slowest."""
    seconds = [rates[kind].ours * kind.work_of_sample for kind in group.kinds]
    share = min(traffic.bytes_fused / max(traffic.bytes_apart, 1), 1)
    return traffic.runs * (sum(seconds) - max(share * sum(seconds), *seconds))


def _saved_by_the_host(
    group: LikelyGroup, traffic: Traffic, is_in_a_loop: bool, delay: float
) -> float:
    """The `delay` is the profiler's, to a launch."""
    first = traffic.first_seconds - traffic.runs * delay
    later = traffic.later_seconds - traffic.runs * (len(group.kinds) - 1) * delay
    on_the_gpu = traffic.bytes_fused / _BYTES_A_SECOND_IN_A_LOOP
    if is_in_a_loop:
        return first + later - traffic.runs * _SECONDS_TO_A_GROUP_IN_A_LOOP - on_the_gpu
    return first + later - max(first + _KEPT_BY_THE_HOST * later, on_the_gpu)


def _saved_on_masks(profile: Profile, seconds_outside_calls: float) -> float:
    """To write by a mask CuPy scans it, and waits for its count. A group does neither.

    The program spent so long outside the calls that the hooks take.
    """
    others = {x: own for x, own in profile.totals.items() if x.fate == NOT_OURS}
    rewritten = [x for x in others if not x.function]  # as an installed package is not
    lines = {(x.file, x.line) for x in rewritten if x.reason == MASKED_WRITES}
    on_those = [others[x] for x in rewritten if (x.file, x.line) in lines]
    if not on_those:
        return 0
    seconds, launches = map(sum, zip(*on_those))
    on_the_host = seconds_outside_calls * launches / sum(count for _, count in others.values())
    return (1 - _KEPT_BY_A_MASK) * (on_the_host if profile.times.host_sets_the_pace else seconds)


def _in_loops(profile: Profile, groups: Mapping[LikelyGroup, Traffic]) -> set[Origin]:
    loops, runs = Loops(profile.totals), Counter[Origin]()
    for group, traffic in groups.items():
        runs[group.origin] += traffic.runs
    return {x for x, count in runs.items() if count >= TURNS_TO_REPAY and loops.have(x)}


def _seconds_of_calls(rates: Mapping[Kind, Rates]) -> float:
    return sum(own.ours * x.work_taken + own.stock * x.work_left for x, own in rates.items())


def _fitted(rates: Mapping[Kind, Rates], seconds: float) -> Mapping[Kind, Rates]:
    """The calls took at most so long. Trials may take longer, since their arrays share no cache."""
    tried = _seconds_of_calls(rates)
    factor = seconds / tried if tried > seconds else 1
    return {kind: Rates(own.stock * factor, own.ours * factor) for kind, own in rates.items()}


def estimate(
    profile: Profile, groups: Mapping[LikelyGroup, Traffic], rates: Mapping[Kind, Rates]
) -> Estimate:
    times, never_ours = profile.times, profile.seconds_never_ours()
    rates, in_loops = _fitted(rates, times.working - never_ours), _in_loops(profile, groups)
    # The run itself had our kernels for the calls that were taken, and CuPy's for the rest.
    gains = {kind: own.stock - own.ours for kind, own in rates.items()}
    stock = times.working + sum(gain * kind.work_taken for kind, gain in gains.items())
    accelerated = times.working - sum(gain * kind.work_left for kind, gain in gains.items())
    saved = sum(
        max(
            _saved_by_the_gpu(group, traffic, rates),
            _saved_by_the_host(group, traffic, group.origin in in_loops, times.delay_to_a_launch),
        )
        for group, traffic in groups.items()
    )
    on_masks = _saved_on_masks(profile, times.working - _seconds_of_calls(rates))
    # The host's time and the GPU's overlap, so the savings can add up to more than there is.
    least = max(never_ours - on_masks, accelerated / 100)
    return Estimate(stock, accelerated, max(accelerated - saved - on_masks, least))
