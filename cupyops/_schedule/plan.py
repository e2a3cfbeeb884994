"""What `prepare` takes, and what it returns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._core.device import SECTOR, SMALL_BYTES
from .._core.dtypes import Kind
from .._core.layout import Layout
from .._traversals.growth import Growth, growth_of
from .._traversals.launch import Launch
from .._traversals.policy import Effort, Target

# A slot is a place in an operation's list of operands, which always begins with `out`.
RESULT = 0
WORKSPACE = -1


class FallbackError(Exception):
    """The call is left to the library that made it. The message is the reason."""


class NotYetError(FallbackError):
    """The same call may be taken later."""


class Spec(NamedTuple):
    """All that is known of a call, but for its addresses and values."""

    options: tuple[Any, ...]
    operands: tuple[Any, ...]  # by slot: an array's Layout, a scalar's Kind, or None
    distances: dict[int, int]  # by slot: bytes from an input to `out`, if the two interleave
    target: Target


class Buffer(NamedTuple):
    """An array, `offset` bytes from the address of an operand or of the workspace."""

    slot: int
    layout: Layout
    offset: int = 0

    def seen_as(self, layout: Layout, offset: int = 0) -> "Buffer":
        """A view that begins `offset` bytes further on."""
        address = (self.layout.address + offset) % SECTOR
        moved = Layout(layout.shape, layout.strides, layout.dtype, address)
        return Buffer(self.slot, moved, self.offset + offset)

    def flipped(self, axes: Sequence[int]) -> "Buffer":
        shape, strides = self.layout[:2]
        turned = tuple([-step if axis in axes else step for axis, step in enumerate(strides)])
        last = sum([(shape[axis] - 1) * strides[axis] for axis in axes])
        return self.seen_as(self.layout._replace(strides=turned), last)


class Scalar(NamedTuple):
    """An operand that travels with the launch: its bytes from `offset` on."""

    slot: int
    kind: Kind
    encode: Callable[[Any], bytes]  # raises if the value is refused
    offset: int = 0


class Step(NamedTuple):
    launch: Launch
    arguments: tuple[Buffer | Scalar | None, ...]  # None is passed as zeros
    purpose: str = ""  # given for the steps round the operation's own
    refusal: str = ""  # if given, its last output is a flag; the host waits, and raises this
    outputs: int = 1  # the leading arguments, which it writes


class Plan(NamedTuple):
    """All the GPU work of one call."""

    result: Layout
    steps: tuple[Step, ...] = ()
    scalars: tuple[Scalar, ...] = ()  # to check, even where no step reads them
    temporaries: tuple[Layout, ...] = ()
    workspace_bytes: int = 0  # that hold the temporaries
    returns_input: bool = False  # the result is a view of the first input, and needs no step
    optional: bool = False  # whether to fall back, rather than wait for its kernels to compile
    grows: bool = False  # whether each element of the result depends only on those at its place
    later_results: tuple[Layout, ...] = ()  # new arrays, in the last slots
    is_group: bool = False  # of fused operations, which run as written if it does not compile
    subok: bool = True
    loses_imaginary: bool = False
    instead_of_waiting: str = ""  # what to tell a caller who captures a step with a refusal
    advice: str = ""  # for `explain` to pass on

    @property
    def next_effort(self) -> Effort | None:
        """The least at which a faster plan might be found."""
        least = min(filter(None, (step.launch.next_effort for step in self.steps)), default=None)
        # A small call is specialised only under capture, where an optional one would have to wait.
        never = self.optional and least is Effort.SPECIALISED and self.result.nbytes < SMALL_BYTES
        return None if never else least

    @property
    def growth(self) -> Growth | None:
        """How it would change with the outermost extent of the result, if that is all."""
        more = self.workspace_bytes or self.loses_imaginary or self.later_results
        alone = len(self.steps) == 1 and not more
        if not (self.grows and alone and self.result.shape):
            return None
        launch, arguments = self.steps[0][:2]
        return growth_of(launch, [x.layout if isinstance(x, Buffer) else None for x in arguments])


Prepare: TypeAlias = Callable[[Spec], Plan]
# Those to which it makes no difference if `out` is the very same array as an input.
ELEMENTWISE: set[Prepare] = set()


def elementwise(prepare: Prepare) -> Prepare:
    ELEMENTWISE.add(prepare)
    return prepare
