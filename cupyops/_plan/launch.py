"""The planner's result."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._core.layout import Layout
from .parameters import Parameters, Struct


class Kernel(NamedTuple):
    """One compilation."""

    source: str  # relative to cuda_src/
    expression: str
    index_bits: int
    max_terms: int
    baked_words: tuple[int, ...] = ()  # its parameters, if they are compiled in
    baked_threads: int = 0


class Traversal(NamedTuple):
    """How a kernel walks its arrays, whatever it does with their elements."""

    variant: str
    walk: Struct
    operands: Sequence[Struct]  # one for each layout
    layouts: Sequence[Layout]
    vector_bytes: tuple[int, int]  # a thread's widest load and store
    grid: int
    threads: int
    shared_bytes: int = 0
    tile: tuple[int, int] | None = None  # its rows, and the elements in each


class Launch(NamedTuple):
    kernel: Kernel
    traversal: Traversal
    parameters: Parameters
    provisional: bool = False  # whether a search might find a faster one
    bakeable: bool = False  # whether a graph would gain from a plan that is compiled in


def launch_of(
    traversal: Traversal,
    source: str,
    function: str,
    leading: Sequence[str],
    operands: Mapping[str, Struct],
    provisional: bool = False,
) -> Launch:
    """A launch of ``function<*leading, traversal, *operands>``."""
    structs = {"traversal": traversal.walk, **operands}
    parameters = Parameters(structs, traversal.layouts)
    expression = f"{function}<{', '.join([*leading, *(part.cpp for part in structs.values())])}>"
    kernel = Kernel(source, expression, parameters.index_bits, parameters.max_terms)
    return Launch(kernel, traversal, parameters, provisional)


def baked(launch: Launch) -> Launch:
    """The same launch, with its parameters compiled into a kernel of its own."""
    traversal, words = launch.traversal, launch.parameters.words()
    kernel = launch.kernel._replace(baked_words=words, baked_threads=traversal.threads)
    return Launch(kernel, traversal, Parameters({"given": Struct("Index")}, traversal.layouts))
