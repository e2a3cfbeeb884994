"""Plans common/tile.cuh and common/staged.cuh: the tile variant."""

from collections.abc import Sequence
from math import prod

from . import operands, tuning
from .banks import WARP, Arrangement, arrange, data_bytes
from .cuts import extent
from .layout import LINE, VECTOR, Device, Layout, round_up
from .parameters import IndexMap, Struct, cpp_type, small_divisor
from .plan import Traversal
from .search import best_tiling
from .tiling import ROW_ENTRY_BYTES, Frame, Tiling

_ACROSS, _ALONG = -1, -2  # the two ranges, among the axes that blocks are numbered over
_MAX_WARPS = 16  # Tile::max_threads


def _block_axes(tiling: Tiling) -> dict[int, int]:
    """The count of tiles on each axis, fastest first.

    That is the output's order, which beat the input's and every mix of the two that was tried.
    """
    out, cut = tiling.frame.out, tiling.frame.cut
    held = {*cut.core, *cut.across, *cut.along}
    counts = {axis: n for axis, n in enumerate(out.shape) if axis not in held}
    rank = {axis: axis for axis in counts} | {_ALONG: -1, _ACROSS: 0}
    for index, axis in enumerate(cut.across):
        if extent(out, cut.across[:index]) <= tiling.across_size:
            rank[_ACROSS] = axis
    counts |= {_ACROSS: tiling.across_tiles, _ALONG: tiling.along_tiles}
    return {axis: counts[axis] for axis in sorted(counts, key=rank.__getitem__)}


def _block_map(blocks: dict[int, int], strides: dict[int, int]) -> IndexMap:
    return IndexMap((count, strides.get(axis, 0)) for axis, count in blocks.items())


def _staged(
    tiling: Tiling, arrangement: Arrangement, blocks: dict[int, int], used: int
) -> tuple[Struct, int]:
    """The source's parameters, and the shared memory in use once it is added to `used`."""
    frame, source, (_, pitch, skew, _) = tiling.frame, tiling.frame.source, arrangement
    data_at = round_up(used, LINE)
    rows_at = data_at + data_bytes(tiling, pitch, skew)
    positions_at = rows_at + tiling.row_table_bytes
    period_step = frame.along_step if frame.cut.shared else frame.cycle * frame.core_runs * pitch
    fields = [
        _block_map(blocks, dict(enumerate(source.strides))),
        *tiling.source_maps(),
        *(frame.across_step, frame.along_step, frame.core_low, frame.core_bytes),
        *(frame.core_runs, not frame.cut.shared, *source.bounds),
        *(*small_divisor(tiling.run_room // VECTOR), pitch, skew),
        *(*small_divisor(tiling.period), period_step, tiling.table_copies, tiling.table_pitch),
        *(data_at, rows_at, positions_at),
    ]
    end = positions_at + tiling.table_copies * tiling.table_pitch
    return Struct(f"Staged<{cpp_type(source.dtype)}, {frame.width}>", fields), end


def _walk(tiling: Tiling, blocks: dict[int, int], lanes: int, shape: tuning.TileShape) -> Struct:
    frame, out = tiling.frame, tiling.frame.out
    flat = out._replace(strides=tuple(prod(out.shape[:axis]) for axis in range(len(out.shape))))
    fields = [
        _block_map(blocks, {_ACROSS: tiling.across_size}),
        _block_map(blocks, {_ALONG: tiling.along_size}),
        _block_map(blocks, dict(enumerate(out.strides))),
        IndexMap.of(out.take(frame.row_axes)),
        _block_map(blocks, dict(enumerate(flat.strides))),
        IndexMap.of(flat.take(frame.row_axes)),
        *(frame.across_extent, tiling.across_size, frame.along_extent, tiling.along_size),
        *(frame.core_rows, frame.core_positions, out.strides[0]),
        *(tiling.sector_mask, tiling.halo, *tiling.slots, tiling.ragged),
        *(*small_divisor(lanes), *small_divisor(tiling.rows)),
    ]
    return Struct(f"Tile<{frame.width}, {shape.blocks}>", fields)


def tiled(
    layouts: Sequence[Layout],
    staged: dict[int, tuple[Tiling, Arrangement]],
    shape: tuning.TileShape,
) -> Traversal:
    """Walk `layouts` by tiles. The `staged` ones' tilings share a cut, sizes and lanes."""
    tiling, arrangement = next(iter(staged.values()))
    out, width, blocks = layouts[0], tiling.frame.width, _block_axes(tiling)
    structs = {0: Struct(f"Tiled<{cpp_type(out.dtype)}>")}
    used = ROW_ENTRY_BYTES * tiling.rows
    for index, own in staged.items():
        structs[index], used = _staged(*own, blocks, used)
    head = operands.head_of(out, width)
    mean_itemsize = (out.dtype.itemsize + tiling.frame.source.dtype.itemsize) / 2
    warps = tiling.rows * tiling.row_length * mean_itemsize / (WARP * shape.thread_bytes)
    return Traversal(
        "tile",
        _walk(tiling, blocks, arrangement.lanes, shape),
        [
            structs.get(index) or operands.source(layout, width, head, specialise=False)
            for index, layout in enumerate(layouts)
        ],
        layouts,
        (VECTOR, width * out.dtype.itemsize),
        prod(blocks.values()),
        WARP * min(max(round(warps), 2), _MAX_WARPS),
        used,
        (tiling.rows, tiling.row_length),
    )


def tile_width(layouts: Sequence[Layout]) -> int:
    if layouts[0].strides[0] != layouts[0].dtype.itemsize:
        return 1
    return min(operands.vector_width(layouts), tuning.MAX_TILE_WIDTH)


def shared_limit(device: Device) -> int:
    """The shared memory that a tile may have."""
    share = device.shared_per_multiprocessor // tuning.MIN_RESIDENT_TILES
    return min(device.shared_per_block - tuning.RESERVED_SHARED_BYTES, share)


def tile(
    layouts: Sequence[Layout], staged: Sequence[int], device: Device, shape: tuning.TileShape
) -> Traversal | None:
    """Walk simplified `layouts` by tiles, or None if no tile would be worth its block.

    The `staged` layouts have the same strides, counted in elements, and the widest comes first.
    """
    out, width, limit = layouts[0], tile_width(layouts), shared_limit(device) // len(staged)
    best = best_tiling(out, layouts[staged[0]], width, device, limit)
    if not best or best[0].rows * best[0].row_length < tuning.MIN_TILE_ELEMENTS:
        return None
    (first, arrangement), chosen = best, {staged[0]: best}
    for index in staged[1:]:
        frame = Frame(out, layouts[index], first.frame.cut, width)
        tiling = Tiling(frame, first.across_size, first.along_size)
        if (spare := limit - tiling.shared_bytes) >= 0:
            chosen[index] = tiling, arrange(tiling, spare, arrangement.lanes)
    return tiled(layouts, chosen, shape)
