"""What a profile means for the program."""

from collections.abc import Callable, Iterator

from .attribution import LEFT, NOT_OURS, TAKEN, Origin
from .figures import Estimate, Profile

WORTHWHILE = 1.2  # a speed-up
_SECONDS_TO_START = 0.1  # for cupyops' imports and first plans, which CuPy alone is spared
_SOME = 0.1  # of the GPU's time, or of the launches
_SOON_TAKEN = "compiling", "not yet", "at once"  # words of the reasons that pass


def _choice(stock: float, accelerated: float, fused: float) -> str:
    if stock >= WORTHWHILE * accelerated and accelerated < WORTHWHILE * fused:
        return "Use `run`. `--fuse` would add little."
    if stock >= WORTHWHILE * fused:
        return "Use `run --fuse`."
    return "Neither gains a fifth."


def verdict(profile: Profile, estimate: Estimate) -> Iterator[str]:
    rest = profile.times.before_and_after
    stock = estimate.stock + max(rest - _SECONDS_TO_START, 0)
    accelerated, fused = estimate.accelerated + rest, estimate.fused + rest
    yield "Once its kernels are compiled, the program should take about:"
    yield f"{stock:>10,.3f} s in CuPy alone"
    yield f"{accelerated:>10,.3f} s under `run`, which is {stock / accelerated:.2f} times as fast"
    yield f"{fused:>10,.3f} s under `run --fuse`, which is {stock / fused:.2f} times as fast"
    yield (choice := _choice(stock, accelerated, fused))
    if estimate.stock < WORTHWHILE * estimate.fused:
        yield "The lines at the top of the table are those to change."
    elif _choice(*estimate) != choice:
        gains = [estimate.stock / seconds for seconds in estimate[1:]]
        yield "But much of the time came before the GPU's first work, or after its last."
        yield f"A longer run of that work would gain up to {gains[0]:.2f} and {gains[1]:.2f} times."


def _can_be_ours(origin: Origin) -> bool:
    return origin.fate == TAKEN or any(word in origin.reason for word in _SOON_TAKEN)


def advice(profile: Profile) -> Iterator[str]:
    # The host pays by the launch, and the GPU by the second.
    costs = {x: own[profile.times.host_sets_the_pace] for x, own in profile.totals.items()}

    def is_some(counts: Callable[[Origin], object]) -> bool:
        return sum(cost for x, cost in costs.items() if counts(x)) >= _SOME * sum(costs.values())

    for package in sorted({origin.package for origin in costs} - {""}):
        if is_some(lambda x: x.package == package and _can_be_ours(x)):  # noqa: B023
            yield f"`run` reaches inside {package}, but `--fuse` does not rewrite that package."
    if is_some(lambda x: x.fate == LEFT and "compiling" in x.reason):
        yield "Some kernels were still compiling. The next run will find them on disk."
    if is_some(lambda x: x.fate == LEFT and not _can_be_ours(x)):
        yield 'Much was left to CuPy. "The report" in the manual explains each reason.'
    if is_some(lambda x: x.fate == NOT_OURS and "transfers" in x.reason):
        yield "Transfers take a large share. Keep the arrays on the GPU between steps."
