"""What `prepare` takes, and what it returns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._core.device import SECTOR
from .._core.layout import Layout
from .._core.segments import Run, picked
from .._graph.typed import Scalar
from .._traversals.launch import Launch
from .._traversals.policy import Effort, Target

# A slot is a place in a function's list of operands, which always begins with `out`.
RESULT = 0
WORKSPACE = -1
NOWHERE = -2  # for the numbers of a join's pieces, which need no memory


class FallbackError(Exception):
    """The call is left to the library that made it. The message is the reason."""

    @property
    def reason(self) -> str:
        """The very string, which may be of a subclass that says more."""
        return self.args[0]


class NotYetError(FallbackError):
    """The same call may be taken later."""


class Spec(NamedTuple):
    """All that is known of a call, but for its addresses and values."""

    options: tuple[Any, ...]
    operands: tuple[Any, ...]  # by slot: an array's Layout, a scalar's Kind, or None
    # By a pair of slots, the bytes from the second's address to the first's. It has the pairs that
    # interleave, if the first is written; and inputs that are one array in two orders. It may
    # be overlap.ANYWHERE.
    distances: dict[tuple[int, int], int]
    target: Target


class Buffer(NamedTuple):
    """An array, `offset` bytes from the address of an operand or of the workspace."""

    slot: int
    layout: Layout
    offset: int = 0
    temporary: int = 0  # its number, in the workspace

    def seen_as(self, layout: Layout, offset: int = 0) -> "Buffer":
        """A view that begins `offset` bytes further on."""
        address = (self.layout.address + offset) % SECTOR
        moved = Layout(*layout[:3], address, *layout[4:])
        return Buffer(self.slot, moved, self.offset + offset, self.temporary)

    def flipped(self, axes: Sequence[int]) -> "Buffer":
        shape, strides = self.layout[:2]
        if not self.layout.is_plain:
            runs = {axis: [Run(shape[axis] - 1, shape[axis], -1)] for axis in axes}
            return self.seen_as(*picked(self.layout, runs))
        turned = tuple([-step if axis in axes else step for axis, step in enumerate(strides)])
        last = sum([(shape[axis] - 1) * strides[axis] for axis in axes])
        return self.seen_as(self.layout._replace(strides=turned), last)


class Step(NamedTuple):
    launch: Launch
    arguments: tuple[Buffer | Scalar | None, ...]  # None is passed as zeros
    purpose: str = ""  # given for the steps round the operation's own
    refusal: str = ""  # if given, its last output is a flag; the host waits, and raises this
    outputs: int = 1  # the leading arguments, which it writes
    in_step: bool = False  # whether an input may be the very same array as an output
    phase: int = 0  # steps of different phases are right however their arrays overlap


class Plan(NamedTuple):
    """All the GPU work of one call."""

    result: Layout
    steps: tuple[Step, ...] = ()
    scalars: tuple[Scalar, ...] = ()  # to check, even where no step reads them
    temporaries: tuple[Layout, ...] = ()
    workspace_bytes: int = 0  # that hold the temporaries
    scratch_bytes: int = 0  # of those, for the states of reductions
    returns_input: bool = False  # the result is a view of the first input, and needs no step
    has_library_bits: bool = False  # so that the library may run the call while it compiles
    later_results: tuple[tuple[int, Layout], ...] = ()  # other new arrays, each with its slot
    written_bytes: int = 0
    cuts: tuple[str, ...] = ()  # why it has more than one kernel
    is_group: bool = False  # of fused operations, which run as written if it does not compile
    subok: bool = True
    loses_imaginary: bool = False
    instead_of_waiting: str = ""  # what to tell a caller who captures a step with a refusal
    advice: str = ""  # for `explain` to pass on

    @property
    def intermediate_bytes(self) -> int:
        """Of the arrays that it makes and drops, other than the states of reductions."""
        return sum(layout.nbytes for layout in self.temporaries) - self.scratch_bytes

    @property
    def is_tuned(self) -> bool:
        return not all(step.launch.is_untuned for step in self.steps)

    @property
    def next_effort(self) -> Effort | None:
        """The least at which a faster plan might be found."""
        least = min(filter(None, (step.launch.next_effort for step in self.steps)), default=None)
        # A call is specialised only under capture, where a library's must not wait for a compiler.
        return None if self.has_library_bits and least is Effort.SPECIALISED else least


Prepare: TypeAlias = Callable[[Spec], Plan]
