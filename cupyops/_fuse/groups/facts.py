"""What the tracer can tell of an array before the group is planned, which settles all of that."""

from typing import Any

from ..._accelerate.cupy.internals import cupy
from ..._graph.calls import Given
from ..._graph.table import FUNCTIONS
from .arrays import Array, Arrays, Storage
from .program import Program

# The rules whose results have as many axes as the input with the most.
_KEEP_RANK = (
    "ufunc",
    "special_power",
    "own_power",
    "astype",
    "copy",
    "roll",
    "centre",
    "pad",
    "diff",
)


def _added_axes(index: tuple[Any, ...]) -> int:
    added = 0
    for item in index:
        if item is None:
            added += 1
        elif type(item) is not slice and item is not Ellipsis:
            added -= 1
    return added


def _gives_bools(storage: Storage) -> bool | None:
    """Or None, if that is likely to go by an operand."""
    row, options = FUNCTIONS[storage.call.function], storage.call.options
    if row.rule == "ufunc":
        ufunc = getattr(cupy, options[0]) if type(options[0]) is str else options[0]
        return all(loop.endswith("?") for loop in ufunc.types) or None
    if row.reducing:
        return row.reducing.typing == "truth" or (
            None if row.reducing.typing == "extreme" else False
        )
    if row.rule == "astype":
        return bool(options[0] == bool)  # noqa: E721
    if row.rule == "create":
        *_, dtype, _ = options.later if isinstance(options, Given) else options
        return None if dtype is None else bool(dtype == bool)  # noqa: E721
    return row.name in ("isneginf", "isposinf") or None


class Facts:
    def __init__(self, program: Program, arrays: Arrays) -> None:
        self._program, self._arrays = program, arrays
        self._ranks: dict[Array, int | None] = {}

    def rank(self, array: Array) -> int | None:
        if array not in self._ranks:
            self._ranks[array] = self._rank(array)
        return self._ranks[array]

    def _rank(self, array: Array) -> int | None:
        """It makes no view if it can help it, since a wrong guess must cost next to nothing."""
        program = self._program
        if array.indexing:
            source, index = array.indexing
            added = program.compute(f"{program.constant(_added_axes).code}({index.code})")
            if index.is_constant or index.code in program.parts:  # whose types are guarded
                added = program.fold(added)
            return None if (rank := self.rank(source)) is None else rank + program.equal(added)
        if array.parent and array.views[-1].function == "transpose":
            return self.rank(array.parent)
        if array.base:
            return int(program.equal(program.compute(f"{self._arrays.on_host(array).code}.ndim")))
        assert array.storage
        if array.views or FUNCTIONS[array.storage.call.function].rule not in _KEEP_RANK:
            return None
        ranks = [*map(self.rank, array.storage.operands)]
        return None if None in ranks else max(filter(None, ranks), default=0)

    def is_a_mask(self, array: Array) -> bool:
        """Of a new array this is a guess. If it is wrong, the group runs as written."""
        while storage := array.storage:
            if (known := _gives_bools(storage)) is not None or not storage.operands:
                return bool(known)
            is_a_table = FUNCTIONS[storage.call.function].rule in ("look_up", "take")
            array = storage.operands[0 if is_a_table else -1]
        assert array.base
        return bool(self._program.equal(self._program.compute(f"{array.base.code}.dtype == bool")))
