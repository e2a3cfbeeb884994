"""Makes the parts of a loop's kernel from the plans of its groups."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from .._core.device import WORD
from .._core.layout import ceil_div
from .._graph.typed import Scalar
from .._traversals.launch import Launch
from .._traversals.loop import (
    LoopPart,
    LoopStep,
    Whence,
    beats_tuned_launches,
    can_be_a_step,
    plan_loop,
)
from .._traversals.parameters import IndexMap
from .._traversals.policy import Target
from .builder import Builder
from .plan import WORKSPACE, Buffer, FallbackError, Plan, Spec, Step

LARGE = "its steps are large enough for their own tuned kernels"
TOO_LONG = "its body has too many steps for one kernel"
ADDRESS_WORDS = 2
BARRIER_BYTES = 256  # at the start of the workspace, before any temporary
_MAX_PARAMETER_BYTES = 24 << 10  # which leaves room for the tape


class TapedOperand(NamedTuple):
    """One that a part needs. A scalar has the rule that converts it."""

    slot: int
    scalar: Scalar | None

    @property
    def words(self) -> int:
        return ceil_div(self.scalar.dtype.itemsize, WORD) if self.scalar else ADDRESS_WORDS


class LoopKernel:
    """A loop's kernel, to which each group in turn is added."""

    def __init__(self, target: Target) -> None:
        self.target, self.workspace_bytes = target, BARRIER_BYTES
        self.parts: list[LoopPart] = []
        self.plans: list[Plan] = []
        self.fixed_words = ADDRESS_WORDS  # the workspace's
        self._rank = 1

    def add(
        self, plan: Plan, spec: Spec, changing: Collection[int], extent: int
    ) -> tuple[list[TapedOperand], list[TapedOperand]]:
        """Returns the operands that each row of the tape has, and those that the fixed words do.

        The slots that are `changing` differ between turns. So does an `extent` other than 0.
        """
        if not all(can_be_a_step(step.launch) for step in plan.steps):
            raise FallbackError(LARGE)
        buffers = [x for step in plan.steps for x in step.arguments if type(x) is Buffer]
        slots = dict.fromkeys(x.slot for x in buffers if x.slot != WORKSPACE)
        operands = [
            *(TapedOperand(x, None) for x in slots),
            *(TapedOperand(x.slot, x) for x in plan.scalars),
        ]
        origins, row_words = {WORKSPACE: Whence(0, False, BARRIER_BYTES)}, 1 + bool(extent)
        for operand in operands:
            if operand.slot in changing:
                origins[operand.slot] = Whence(row_words, True)
                row_words += operand.words
            else:
                origins[operand.slot] = Whence(self.fixed_words, False)
                self.fixed_words += operand.words
        steps = [_step(step, origins, Builder(spec), extent) for step in plan.steps]
        self.parts.append(LoopPart(row_words, steps))
        self.plans.append(plan)
        self.workspace_bytes = max(self.workspace_bytes, BARRIER_BYTES + plan.workspace_bytes)
        self._rank = max(self._rank, *(len(x.layout.shape) for x in buffers))
        in_rows = [x for x in operands if x.slot in changing]
        return in_rows, [x for x in operands if x.slot not in changing]

    def launch(self) -> Launch:
        if not beats_tuned_launches([x for part in self.parts for x in part.steps], self.target):
            raise FallbackError(LARGE)
        # By the rank, so that no extent picks another kernel.
        launch = plan_loop(self.parts, self.fixed_words, max(self._rank - 1, 1), self.target)
        fields = (x for part in launch.parameters.structs.values() for x in part.fields.values())
        assert all(len(x.terms) <= launch.kernel.max_terms for x in fields if type(x) is IndexMap)
        is_too_long = launch.parameters.size + WORD * self.fixed_words > _MAX_PARAMETER_BYTES
        if is_too_long or launch.traversal.shared_bytes > self.target.shared_limit():
            raise FallbackError(TOO_LONG)
        return launch


def _step(step: Step, origins: dict[int, Whence], builder: Builder, extent: int) -> LoopStep:
    def origin_of(argument: Buffer | Scalar) -> Whence:
        assert type(argument) is Buffer or not argument.offset
        own = origins[argument.slot]
        return own._replace(offset=own.offset + argument.offset)

    outputs: Sequence[Buffer] = step.arguments[: step.outputs]  # type: ignore[assignment]
    inputs = [x for x in step.arguments[step.outputs :] if type(x) is Buffer]
    overlaps = any(builder.clobbers(out, source) for out in outputs for source in inputs)
    is_ragged = any(x.layout.shape == (extent,) for x in (*outputs, *inputs))
    return LoopStep(step.launch, [x and origin_of(x) for x in step.arguments], overlaps, is_ragged)
