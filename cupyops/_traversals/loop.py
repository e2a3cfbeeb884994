"""Plans loop.cuh, in which launches of untuned.cuh become the steps of one kernel."""

from collections.abc import Sequence
from itertools import chain
from math import prod
from statistics import fmean
from typing import NamedTuple, cast

from .._core.device import WARP
from .._core.layout import ceil_div, power_of_two_over
from .launch import SEGMENTS_HEADER, Kernel, Launch, Traversal
from .parameters import Parameters, Struct
from .policy import LoopShape, Target, UntunedShape

LOOP = "loop"  # the variant of its traversal
_WORK = {"untuned_map": "Mapping", "untuned_reduce": "Reducing"}


class Whence(NamedTuple):
    """Where a step finds an operand's address or value."""

    word: int
    is_in_row: bool  # or else among the fixed words
    offset: int = 0  # in bytes, from that address


class LoopStep(NamedTuple):
    launch: Launch
    origins: Sequence[Whence | None]  # None is passed as zeros
    overlaps: bool  # whether it must read all of its elements before it writes any
    is_ragged: bool  # whether its row has its extent

    @property
    def _walk(self) -> dict[str, int]:
        return cast(dict[str, int], self.launch.traversal.walk.fields)

    @property
    def lanes(self) -> int:
        """That share each result, and so must be in one block."""
        return 1 << self._walk.get("lane_bits", 0)

    @property
    def threads(self) -> int:
        """That it has work for."""
        return self._walk.get("count") or self._walk["results"] * self.lanes

    def microseconds(self, threads: int, shape: LoopShape) -> tuple[float, float]:
        """Roughly, on so many threads: for its barrier and its memory, and for its arithmetic."""
        arrays = self.launch.traversal.layouts
        instructions = sum(functor.cost.instructions for functor in self.launch.kernel.functors)
        moving = sum(array.size for array in arrays) / threads * shape.array_time
        turns = arrays[-1].size / threads
        return shape.step_time + moving, turns * instructions * shape.instruction_time


class LoopPart(NamedTuple):
    row_words: int
    steps: Sequence[LoopStep]


def can_be_a_step(launch: Launch) -> bool:
    return launch.kernel.name.partition("<")[0] in _WORK and launch.kernel.index_bits == 32


def target_for_steps(target: Target) -> Target:
    """With which a group that is not too large for a loop gets only untuned launches."""
    policy, own = target.policy, target.policy.loop
    untuned = UntunedShape(
        own.max_bytes, own.threads, own.usual_turns, own.max_length, target.device.multiprocessors
    )
    policy = policy._replace(
        untuned=untuned,
        sweep=policy.sweep._replace(max_row_bytes=0),
        reduces_forwards=False,  # where the last element lies may change between turns
        min_guessed_bytes=0,
        max_joined_row_bytes=0,
        min_parted_bytes=own.max_bytes,
    )
    return target._replace(policy=policy)


def _numbered(members: Sequence[str]) -> str:
    return f"Indices<{', '.join(map(str, range(len(members))))}>, {', '.join(members)}"


def _in_cpp(step: LoopStep) -> str:
    function, _, arguments = step.launch.kernel.name.partition("<")
    origins = [f"From<{x.word}, {int(x.is_in_row)}>" if x else "Zeros" for x in step.origins]
    flags = f"{int(step.overlaps)}, {int(step.is_ragged)}"
    return f"LoopStep<{_WORK[function]}<{arguments}, {flags}, {_numbered(origins)}>"


def _blocks_and_threads(steps: Sequence[LoopStep], target: Target) -> tuple[int, int]:
    """One block's barriers are the quickest. A grid is quickest on many multiprocessors."""
    shape, most_blocks = target.policy.loop, target.device.multiprocessors
    work = max(x.threads for x in steps)
    if all(x.threads <= (shape.threads if x.overlaps else shape.block_work) for x in steps):
        return 1, min(power_of_two_over(max(WARP, work)), shape.threads)
    least = max(ceil_div(work, most_blocks), shape.min_threads, *(x.lanes for x in steps))
    threads = min(power_of_two_over(least), shape.threads)
    return min(ceil_div(work, threads), most_blocks), threads


def beats_tuned_launches(steps: Sequence[LoopStep], target: Target) -> bool:
    """Those would do the same arithmetic, but move memory faster."""
    shape, threads = target.policy.loop, prod(_blocks_and_threads(steps, target))
    return fmean(step.microseconds(threads, shape)[0] for step in steps) < shape.tuned_time


def plan_loop(
    parts: Sequence[LoopPart], fixed_words: int, max_terms: int, target: Target
) -> Launch:
    """Its parameters end before the fixed words. No index map has over `max_terms` terms."""
    shape, steps = target.policy.loop, [step for part in parts for step in part.steps]
    structs = dict[str, Struct]()
    for number, step in enumerate(steps):
        structs |= {f"{number}.{name}": x for name, x in step.launch.parameters.structs.items()}
        offsets = tuple([x.offset if x else 0 for x in step.origins])
        structs[f"{number}.offsets"] = Struct("Offset", {"offsets": offsets})
    names = [f"Part<{x.row_words}, {_numbered([*map(_in_cpp, x.steps)])}>" for x in parts]
    kernels = [step.launch.kernel for step in steps]
    headers = dict.fromkeys(chain(*(kernel.sources for kernel in kernels)))
    kernel = Kernel(
        ("loop.cuh", *sorted(headers, key=lambda header: (header == SEGMENTS_HEADER, header))),
        f"loop<{shape.threads}, {fixed_words}, {shape.tape_words}, {', '.join(names)}>",
        32,
        max_terms,
        tuple(dict.fromkeys(chain(*(kernel.functors for kernel in kernels)))),
    )
    blocks, threads = _blocks_and_threads(steps, target)
    walks = [step.launch.traversal for step in steps]
    shared_bytes = threads * max(walk.shared_bytes // walk.threads for walk in walks)
    walk = Traversal(LOOP, Struct("Taped"), 1, {}, [], (0, 0), blocks, threads)
    walk = walk._replace(shared_bytes=shared_bytes)
    return Launch(kernel, walk, Parameters(structs, 32, max_terms), is_cooperative=walk.grid > 1)
