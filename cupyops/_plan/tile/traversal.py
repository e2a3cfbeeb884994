"""Fills in the parameters of common/tile.cuh and common/staged.cuh."""

from collections.abc import Sequence

from ..._core.device import LINE, VECTOR, WARP, Device
from ..._core.dtypes import anonymous
from ..._core.layout import Layout, contiguous, round_up
from .. import operands
from ..launch import Traversal
from ..parameters import Bounds, Field, IndexMap, SmallDivisor, Struct, cpp_type
from ..policy import Policy, Target, TileShape
from .banks import Arrangement, arrange, data_bytes
from .guess import guess_tiling
from .order import ACROSS, ALONG, TileOrder
from .search import best_tiling
from .sizes import mean_itemsize
from .tiling import ROW_ENTRY_BYTES, Frame, Tiling

_MAX_WARPS = 16  # Tile::max_threads


def _staged(
    tiling: Tiling, arrangement: Arrangement, order: TileOrder, used: int
) -> tuple[Struct, int]:
    """The source's parameters, and the shared memory in use once it is added to `used`."""
    frame, source = tiling.frame, tiling.frame.source
    pitch, skew = arrangement.pitch, arrangement.skew
    data_at = round_up(used, LINE)
    rows_at = data_at + data_bytes(tiling, pitch, skew)
    positions_at = rows_at + tiling.row_table_bytes
    period_step = frame.along_step if frame.cut.shared else frame.cycle * frame.core_runs * pitch
    fields: dict[str, Field] = {
        "block_offset": order.map(dict(enumerate(source.strides))),
        **tiling.source_maps()._asdict(),
        "across_step": frame.across_step,
        "along_step": frame.along_step,
        "core_low": frame.core_low,
        "core_bytes": frame.core_bytes,
        "core_runs": frame.core_runs,
        "runs_follow_along": not frame.cut.shared,
        "bounds": Bounds(*source.bounds),
        "lanes": SmallDivisor(tiling.run_lanes),
        "pitch": pitch,
        "skew": skew,
        "period": SmallDivisor(tiling.period),
        "period_step": period_step,
        "table_copies": tiling.table_copies,
        "table_pitch": tiling.table_pitch,
        "data_at": data_at,
        "rows_at": rows_at,
        "positions_at": positions_at,
    }
    end = positions_at + tiling.table_copies * tiling.table_pitch
    return Struct(f"Staged<{cpp_type(source.dtype)}, {frame.width}>", fields), end


def _walk(tiling: Tiling, order: TileOrder, lanes: int, shape: TileShape) -> Struct:
    frame, out = tiling.frame, tiling.frame.out
    flat = contiguous(out.shape, anonymous(1), range(len(out.shape)))  # strides in elements
    inner_slots, last_slots = tiling.slots
    fields: dict[str, Field] = {
        "block_across": order.map({ACROSS: tiling.across_size}),
        "block_along": order.map({ALONG: tiling.along_size}),
        "block_offset": order.map(dict(enumerate(out.strides))),
        "block_flat": order.map(dict(enumerate(flat.strides))),
        "row_offset": IndexMap.of(out.take(frame.row_axes)),
        "row_flat": IndexMap.of(flat.take(frame.row_axes)),
        "across_extent": frame.across_extent,
        "across_size": tiling.across_size,
        "along_extent": frame.along_extent,
        "along_size": tiling.along_size,
        "core_rows": frame.core_rows,
        "core_positions": frame.core_positions,
        "step": out.strides[0],
        "sector_mask": tiling.sector_mask,
        "halo": tiling.halo,
        "inner_slots": inner_slots,
        "last_slots": last_slots,
        "ragged": tiling.ragged,
        "lanes": SmallDivisor(lanes),
        "by_rows": SmallDivisor(tiling.rows),
    }
    return Struct(f"Tile<{frame.width}, {shape.resident}>", fields)


def tiled(
    layouts: Sequence[Layout],
    staged: dict[int, tuple[Tiling, Arrangement]],
    device: Device,
    shape: TileShape,
) -> Traversal:
    """Walk `layouts` by tiles. The `staged` ones' tilings share a cut, sizes and lanes."""
    tiling, arrangement = next(iter(staged.values()))
    out, width, order = layouts[0], tiling.frame.width, TileOrder(tiling, device)
    structs = {0: Struct(f"Tiled<{cpp_type(out.dtype)}>")}
    used = ROW_ENTRY_BYTES * tiling.rows
    for index, own in staged.items():
        structs[index], used = _staged(*own, order, used)
    for index in set(range(len(layouts))) - set(structs):
        head = operands.head_of(out, width)
        structs[index] = operands.source(layouts[index], width, head, specialise=False)
    tile_bytes = tiling.rows * tiling.row_length * mean_itemsize(out, tiling.frame.source)
    warps = tile_bytes / (WARP * shape.thread_bytes)
    return Traversal(
        variant="tile",
        walk=_walk(tiling, order, arrangement.lanes, shape),
        operands=[structs[index] for index in range(len(layouts))],
        layouts=layouts,
        vector_bytes=(VECTOR, width * out.dtype.itemsize),
        grid=order.count,
        threads=WARP * min(max(round(warps), 2), _MAX_WARPS),
        shared_bytes=used,
        tile=(tiling.rows, tiling.row_length),
    )


def tile_width(layouts: Sequence[Layout], policy: Policy) -> int:
    if layouts[0].strides[0] != layouts[0].dtype.itemsize:
        return 1
    return min(operands.vector_width(layouts), policy.max_tile_width)


def shared_limit(target: Target) -> int:
    """The shared memory that a tile may have."""
    device, policy = target.device, target.policy
    share = device.shared_per_multiprocessor // policy.min_resident_tiles
    return min(device.shared_per_block - policy.reserved_shared_bytes, share)


def tile(
    layouts: Sequence[Layout], staged: Sequence[int], target: Target, shape: TileShape
) -> Traversal | None:
    """Walk simplified `layouts` by tiles, or None if no tile would repay its block or its plan.

    The `staged` layouts have the same strides, counted in elements, and the widest comes first.
    """
    out, policy = layouts[0], target.policy
    if not target.may_tile(out):
        return None
    width, limit = tile_width(layouts, policy), shared_limit(target) // len(staged)
    choose = best_tiling if target.search else guess_tiling
    best = choose(out, layouts[staged[0]], width, target, limit)
    if not best:
        return None
    (first, arrangement), chosen = best, {staged[0]: best}
    if first.rows * first.row_length < policy.min_tile_elements:
        return None
    for index in staged[1:]:
        frame = Frame(out, layouts[index], first.frame.cut, width, policy)
        tiling = Tiling(frame, first.across_size, first.along_size)
        if (spare := limit - tiling.shared_bytes) >= 0:
            chosen[index] = tiling, arrange(tiling, spare, arrangement.lanes)
    return tiled(layouts, chosen, target.device, shape)
