"""Plans common/tile.cuh and common/staged.cuh: the tile variant."""

from collections.abc import Sequence
from math import prod

from . import operands, tuning
from .banks import WARP, Arrangement, arrange, data_bytes
from .blocks import ACROSS, ALONG, Blocks
from .layout import LINE, VECTOR, Device, Layout, round_up
from .parameters import Field, IndexMap, Struct, cpp_type, small_divisor
from .plan import Traversal
from .search import best_tiling
from .tiling import ROW_ENTRY_BYTES, Frame, Tiling

_MAX_WARPS = 16  # Tile::max_threads


def _staged(
    tiling: Tiling, arrangement: Arrangement, blocks: Blocks, used: int
) -> tuple[Struct, int]:
    """The source's parameters, and the shared memory in use once it is added to `used`."""
    frame, source, (_, pitch, skew, _) = tiling.frame, tiling.frame.source, arrangement
    data_at = round_up(used, LINE)
    rows_at = data_at + data_bytes(tiling, pitch, skew)
    positions_at = rows_at + tiling.row_table_bytes
    period_step = frame.along_step if frame.cut.shared else frame.cycle * frame.core_runs * pitch
    fields: list[Field] = [
        blocks.map(dict(enumerate(source.strides))),
        *tiling.source_maps(),
        *(frame.across_step, frame.along_step, frame.core_low, frame.core_bytes),
        *(frame.core_runs, not frame.cut.shared, *source.bounds),
        *(*small_divisor(tiling.run_lanes), pitch, skew),
        *(*small_divisor(tiling.period), period_step, tiling.table_copies, tiling.table_pitch),
        *(data_at, rows_at, positions_at),
    ]
    end = positions_at + tiling.table_copies * tiling.table_pitch
    return Struct(f"Staged<{cpp_type(source.dtype)}, {frame.width}>", fields), end


def _walk(tiling: Tiling, blocks: Blocks, lanes: int, shape: tuning.TileShape) -> Struct:
    frame, out = tiling.frame, tiling.frame.out
    flat = out._replace(strides=tuple(prod(out.shape[:axis]) for axis in range(len(out.shape))))
    fields: list[Field] = [
        blocks.map({ACROSS: tiling.across_size}),
        blocks.map({ALONG: tiling.along_size}),
        blocks.map(dict(enumerate(out.strides))),
        blocks.map(dict(enumerate(flat.strides))),
        IndexMap.of(out.take(frame.row_axes)),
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
    device: Device,
    shape: tuning.TileShape,
) -> Traversal:
    """Walk `layouts` by tiles. The `staged` ones' tilings share a cut, sizes and lanes."""
    tiling, arrangement = next(iter(staged.values()))
    out, width, blocks = layouts[0], tiling.frame.width, Blocks(tiling, device)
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
        blocks.count,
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
    return tiled(layouts, chosen, device, shape)
