"""Plans common/tile.cuh and common/staged.cuh: the tile variant."""

from collections.abc import Sequence
from math import prod

from . import operands, tuning
from .banks import Arrangement, SourceMaps, arrange
from .cuts import extent
from .layout import VECTOR, Device, Layout, contiguous
from .parameters import IndexMap, Struct, cpp_type, small_divisor
from .plan import Traversal
from .search import best_tiling
from .tiling import Frame, Tiling, ceil_div

_ACROSS, _ALONG = -1, -2  # the two ranges, among the axes that blocks are numbered over


def _block_axes(tiling: Tiling, order: str = "output") -> dict[int, int]:
    """The count of tiles on each axis, fastest first: in the output's order."""
    frame, cut = tiling.frame, tiling.frame.cut
    held = {*cut.core, *cut.across, *cut.along}
    counts = {axis: n for axis, n in enumerate(frame.out.shape) if axis not in held}
    rank = {axis: axis for axis in counts} | {_ALONG: -1, _ACROSS: 0}
    for index, axis in enumerate(cut.across):
        if extent(frame.out, cut.across[:index]) <= tiling.across_size:
            rank[_ACROSS] = axis
    if order == "input":
        rank = {a: abs(frame.source.strides[a]) for a in counts} | {
            _ACROSS: -1,
            _ALONG: abs(frame.source.strides[cut.along[0]]) if cut.along else 0,
        }
    elif order == "along":
        rank[_ACROSS] = -0.5
    elif order == "across":
        rank[_ACROSS] = -2
    counts |= {_ACROSS: tiling.across_tiles, _ALONG: tiling.along_tiles}
    return {axis: counts[axis] for axis in sorted(counts, key=rank.__getitem__)}


def _block_map(blocks: dict[int, int], strides: dict[int, int]) -> IndexMap:
    return IndexMap((count, strides.get(axis, 0)) for axis, count in blocks.items())


def _source_maps(tiling: Tiling) -> SourceMaps:
    frame, cut, source = tiling.frame, tiling.frame.cut, tiling.frame.source
    run_weights = {axis: extent(source, cut.core_runs[:i]) for i, axis in enumerate(cut.core_runs)}
    steps = tiling.along_size + tiling.halo
    to_run = [(source.shape[axis], run_weights.get(axis, 0)) for axis in cut.in_row]
    in_run = [(source.shape[a], source.strides[a] * (a in cut.in_run)) for a in cut.in_row]
    rows = [(source.shape[axis], source.strides[axis]) for axis in cut.core_rows]
    return SourceMaps(
        IndexMap.of(source.take(cut.core_runs + (() if cut.shared else cut.along))),
        IndexMap([*to_run, (steps, 0 if cut.shared else frame.core_runs)]),
        IndexMap([*in_run, (steps, frame.along_step)]),
        IndexMap([*rows, (tiling.across_size, frame.across_step)]),
    )


def _staged(
    tiling: Tiling, maps: SourceMaps, arrangement: Arrangement, blocks: dict[int, int], start: int
) -> tuple[Struct, int]:
    """The source's parameters if its shared memory begins at `start`, and where that ends."""
    frame, source = tiling.frame, tiling.frame.source
    rows_at = start + arrangement.data_bytes(tiling.runs, frame.width)
    positions_at = rows_at + ceil_div(4 * tiling.rows, VECTOR) * VECTOR
    fields = [
        _block_map(blocks, dict(enumerate(source.strides))),
        *maps,
        *(frame.across_step, frame.along_step, frame.core_low, frame.core_bytes),
        *(frame.core_runs, not frame.cut.shared, *source.bounds),
        *(*small_divisor(tiling.chunks), arrangement.pitch, arrangement.skew),
        *(*small_divisor(tiling.period), tiling.table_copies, tiling.table_pitch),
        *(start, rows_at, positions_at),
    ]
    end = positions_at + tiling.table_copies * tiling.table_pitch
    return Struct(f"Staged<{cpp_type(source.dtype)}, {frame.width}>", fields), end


def _walk(tiling: Tiling, blocks: dict[int, int], lanes: int) -> Struct:
    frame, out = tiling.frame, tiling.frame.out
    row_axes = (*frame.cut.core_rows, *frame.cut.across)
    flat = contiguous(out.shape, out.dtype, range(len(out.shape)))
    flat = flat._replace(strides=tuple(stride // out.dtype.itemsize for stride in flat.strides))
    fields = [
        _block_map(blocks, {_ACROSS: tiling.across_size}),
        _block_map(blocks, {_ALONG: tiling.along_size}),
        *(_block_map(blocks, dict(enumerate(out.strides))), IndexMap.of(out.take(row_axes))),
        *(_block_map(blocks, dict(enumerate(flat.strides))), IndexMap.of(flat.take(row_axes))),
        *(frame.across_extent, tiling.across_size, frame.along_extent, tiling.along_size),
        *(frame.core_rows, frame.core_positions, out.strides[0]),
        *(tiling.sector_mask, tiling.halo, tiling.slots, tiling.ragged),
        *(*small_divisor(lanes), *small_divisor(tiling.rows)),
    ]
    return Struct(f"Tile<{frame.width}>", fields)


def _threads(tiling: Tiling) -> int:
    frame = tiling.frame
    itemsize = max(frame.out.dtype.itemsize, frame.source.dtype.itemsize)
    warps = tiling.rows * tiling.row_length * itemsize / tuning.TILE_BYTES_PER_WARP
    return 32 * min(max(round(warps), 2), 16)


def tiled(
    layouts: Sequence[Layout],
    staged: Sequence[int],
    tiling: Tiling,
    shared_limit: int,
    threads: int = 0,
    order: str = "output",
    lanes: int | None = None,
) -> Traversal:
    """Walk `layouts` by `tiling`, which was made for the first of the `staged` ones."""
    out, frame = layouts[0], tiling.frame
    blocks = _block_axes(tiling, order)
    structs = {0: Struct(f"Tiled<{cpp_type(out.dtype)}>")}
    used = VECTOR * tiling.rows
    spare = shared_limit - tiling.shared_bytes
    for index in staged:
        own = tiling
        if index != staged[0]:
            own = Tiling(
                Frame(out, layouts[index], frame.cut, frame.width),
                tiling.across_size,
                tiling.along_size,
            )
        maps = _source_maps(own)
        arrangement = arrange(own, maps, spare, lanes)
        lanes = arrangement.lanes
        structs[index], used = _staged(own, maps, arrangement, blocks, used)
    assert lanes
    head = operands.head_of(out, frame.width)
    return Traversal(
        "tile",
        _walk(tiling, blocks, lanes),
        [
            structs.get(index) or operands.source(layout, frame.width, head, specialise=False)
            for index, layout in enumerate(layouts)
        ],
        layouts,
        (VECTOR, frame.width * out.dtype.itemsize),
        prod(blocks.values()),
        threads or _threads(tiling),
        used,
        (tiling.rows, tiling.row_length),
    )


def tile_width(layouts: Sequence[Layout]) -> int:
    if layouts[0].strides[0] != layouts[0].dtype.itemsize:
        return 1
    return min(operands.vector_width(layouts), tuning.MAX_TILE_WIDTH)


def tile(layouts: Sequence[Layout], staged: Sequence[int], device: Device) -> Traversal | None:
    """Walk simplified `layouts` by tiles, or None if no tile would be worth its block.

    The `staged` layouts have the same strides, counted in elements, and the widest comes first.
    """
    shared_limit = (device.shared_per_block - tuning.RESERVED_SHARED_BYTES) // len(staged)
    out, source = layouts[0], layouts[staged[0]]
    tiling = best_tiling(out, source, tile_width(layouts), device, shared_limit)
    if not tiling or tiling.rows * tiling.row_length < tuning.MIN_TILE_ELEMENTS:
        return None
    return tiled(layouts, staged, tiling, shared_limit)
