"""The planner's result."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._core.layout import Layout
from .._graph.functor import Functor
from .parameters import Parameters, Struct
from .policy import Effort

UNTUNED = "untuned"  # the variant of such a traversal
SEGMENTS_HEADER = "common/segments.cuh"


class Kernel(NamedTuple):
    """One compilation."""

    sources: tuple[str, ...]  # relative to cuda_src/
    name: str  # in C++, with its template's arguments
    index_bits: int
    max_terms: int
    functors: tuple[Functor, ...] = ()
    requested_shared_bytes: int = 0  # the most that a launch may have, if not the default
    specialised_words: tuple[int, ...] = ()  # its parameters, if they are compiled in
    specialised_threads: int = 0


class Traversal(NamedTuple):
    """How a kernel walks its arrays, whatever it does with their elements."""

    variant: str
    walk: Struct
    width: int  # elements to a vector
    accessors: Mapping[int, Struct]  # by layout, for the first and those in shared memory
    layouts: Sequence[Layout]
    vector_bytes: tuple[int, int]  # a thread's widest load and store
    grid: int
    threads: int
    shared_bytes: int = 0
    tile: tuple[int, int] | None = None  # its rows, and the elements in each
    headers: tuple[str, ...] = ()  # that declare its structs
    requested_shared_bytes: int = 0
    filled: float = 1  # the share of its boxes' elements that lie in the array


class Launch(NamedTuple):
    kernel: Kernel
    traversal: Traversal
    parameters: Parameters
    next_effort: Effort | None = None  # the least at which a faster one might be found
    has_stand_in: bool = False  # whether an untuned launch would give the same bits
    reads_first: bool = False  # whether it has read all of its inputs before it writes anything
    is_cooperative: bool = False  # whether its blocks wait for one another

    @property
    def is_untuned(self) -> bool:
        return self.traversal.variant == UNTUNED


def operand_members(accessors: Sequence[Struct]) -> dict[str, Struct]:
    """By their names in a Planned."""
    return {f"operands.{'tail.' * i}head": struct for i, struct in enumerate(accessors)}


def launch_of(
    traversal: Traversal,
    source: str,
    function: str,
    leading: Sequence[str],
    operands: Mapping[str, Struct],
    functors: tuple[Functor, ...] = (),
) -> Launch:
    """A launch of ``function<*leading, traversal, *operands>``."""
    structs = {"traversal": traversal.walk, **operands}
    parameters = Parameters.of(structs, traversal.layouts)
    name = f"{function}<{', '.join([*leading, *(part.cpp for part in structs.values())])}>"
    headers = [SEGMENTS_HEADER] * any(not layout.is_plain for layout in traversal.layouts)
    kernel = Kernel(
        (source, *traversal.headers, *headers),
        name,
        parameters.index_bits,
        parameters.max_terms,
        functors,
        traversal.requested_shared_bytes,
    )
    return Launch(kernel, traversal, parameters)


def specialised(launch: Launch) -> Launch:
    """The same launch, with its parameters compiled into a kernel of its own."""
    traversal, words = launch.traversal, launch.parameters.words()
    kernel = launch.kernel._replace(specialised_words=words, specialised_threads=traversal.threads)
    return Launch(kernel, traversal, Parameters.of({"given": Struct("Index")}, traversal.layouts))
