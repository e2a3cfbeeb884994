"""Fills in the parameters of traversals/tile.cuh and traversals/staged.cuh."""

from collections.abc import Sequence

from ..._core.device import LINE, VECTOR, Device
from ..._core.dtypes import anonymous, cpp_type
from ..._core.layout import Layout, contiguous, round_up
from .. import accessors
from ..launch import Traversal
from ..parameters import Bounds, Field, IndexMap, SmallDivisor, Struct
from ..policy import Effort, Policy, Target, TileShape
from .banks import Arrangement, arrangements
from .guess import guess_tiling
from .order import ACROSS, ALONG, TileOrder
from .search import best_tiling
from .teams import RowTeams, loading_teams, repeats_entries
from .tiling import ENTRY_BYTES, TRANSPOSED_SPAN, Frame, Tiling


def _teams(teams: RowTeams) -> dict[str, Field]:
    return {"lanes": SmallDivisor(teams.lanes), "teams": teams.abreast}


def _runs(
    tiling: Tiling, arrangement: Arrangement, order: TileOrder, runs_at: int, data_at: int
) -> dict[str, Field]:
    frame, source = tiling.frame, tiling.frame.source
    return {
        "across_step": frame.across_step,
        "along_step": frame.along_step,
        "core_low": frame.core_low,
        "core_bytes": frame.core_bytes,
        "core_runs": frame.core_runs,
        "runs_follow_along": not frame.cut.shared,
        "run_count": tiling.runs,
        "bounds": Bounds(*source.bounds),
        **_teams(loading_teams(tiling, arrangement.threads)),
        "pitch": arrangement.spacing.pitch,
        "group_bits": arrangement.spacing.group.bit_length() - 1,
        "group_padding": arrangement.spacing.group_padding,
        "data_at": data_at,
        "runs_at": runs_at,
        "block_offset": order.map(dict(enumerate(source.strides))),
        "run_offset": IndexMap.of(source.take(frame.run_axes)),
    }


def _staged(
    tiling: Tiling, arrangement: Arrangement, order: TileOrder, used: int
) -> tuple[Struct, int]:
    """The source's parameters, and the shared memory in use once it is added to `used`."""
    frame, maps, spacing = tiling.frame, tiling.source_maps(), arrangement.spacing
    data_at = round_up(used + ENTRY_BYTES * tiling.runs, LINE)
    fields = _runs(tiling, arrangement, order, used, data_at)
    arguments = f"<{cpp_type(frame.source.dtype)}, {frame.width}>"
    positions = {"position_run": maps.position_run, "position_offset": maps.position_offset}
    if frame.transposed:
        positions_at = data_at + tiling.transposed_bytes
        fields |= {
            "words": SmallDivisor(tiling.words),
            "spans": tiling.spans,
            "positions": tiling.positions,
            "row_pitch": tiling.row_pitch,
            "positions_at": positions_at,
            **positions,
        }
        return Struct(
            f"RegisterTransposed{arguments}", fields
        ), positions_at + 2 * TRANSPOSED_SPAN * tiling.spans
    rows_at = data_at + spacing.data_bytes(tiling.runs)
    positions_at = rows_at + tiling.row_table_bytes
    period_step = (
        frame.along_step if frame.cut.shared else spacing.start(frame.cycle * frame.core_runs)
    )
    teams = arrangement.teams
    turn_positions = teams.lanes * frame.width * repeats_entries(tiling, teams)
    fields |= {
        "period": SmallDivisor(tiling.period * tiling.periodic),
        "period_step": period_step,
        "turn_positions": turn_positions,
        "turn_step": turn_positions // tiling.period * period_step,
        "table_entries": min(tiling.positions, tiling.period + frame.width - 1),
        "table_copies": tiling.table_copies,
        "table_pitch": tiling.table_pitch,
        "row_count": tiling.rows,
        "rows_at": rows_at,
        "positions_at": positions_at,
        **positions,
        "row_offset": maps.row_offset,
    }
    end = positions_at + tiling.table_copies * tiling.table_pitch
    return Struct(f"Staged{arguments}", fields), end


def _walk(tiling: Tiling, order: TileOrder, teams: RowTeams) -> dict[str, Field]:
    frame, out = tiling.frame, tiling.frame.out
    flat = contiguous(out.shape, anonymous(1), range(len(out.shape)))  # strides in elements
    return {
        "across_extent": frame.across_extent,
        "across_size": tiling.across_size,
        "along_extent": frame.along_extent,
        "along_size": tiling.along_size,
        "core_rows": frame.core_rows,
        "core_positions": frame.core_positions,
        "step": out.strides[0],
        "sector_mask": tiling.sector_mask,
        "halo": tiling.halo,
        "ragged": tiling.ragged,
        "every_side": 3 * tiling.splits_sectors,
        "locators": tiling.runs,
        "flats_at": ENTRY_BYTES * tiling.rows,
        "row_count": tiling.rows,
        **_teams(teams),
        "block_across": order.map({ACROSS: tiling.across_size}),
        "block_along": order.map({ALONG: tiling.along_size}),
        "block_offset": order.map(dict(enumerate(out.strides))),
        "row_offset": IndexMap.of(out.take(frame.row_axes)),
        "block_flat": order.map(dict(enumerate(flat.strides))),
        "row_flat": IndexMap.of(flat.take(frame.row_axes)),
    }


def tiled(
    layouts: Sequence[Layout],
    staged: dict[int, tuple[Tiling, Arrangement]],
    device: Device,
    shape: TileShape,
    unrolled: bool = False,
) -> Traversal:
    """Walk `layouts` by tiles. The `staged` ones' tilings share a cut, sizes and lanes."""
    tiling, arrangement = next(iter(staged.values()))
    frame, out, order = tiling.frame, layouts[0], TileOrder(tiling, device)
    direct = [index for index in range(1, len(layouts)) if index not in staged]
    needs_flats = any(not layouts[index].uniform for index in direct)
    structs = {0: Struct(f"Tiled<{cpp_type(out.dtype)}>")}
    used = ENTRY_BYTES * tiling.rows + needs_flats * round_up(8 * tiling.rows, ENTRY_BYTES)
    for index, own in staged.items():
        structs[index], used = _staged(*own, order, used)
    resident = (frame.policy.transposed_tile if frame.transposed else shape).resident
    turns = arrangement.teams.turns if unrolled else 0
    return Traversal(
        variant="tile",
        walk=Struct(
            f"Tile<{frame.width}, {resident}, {str(needs_flats).lower()}, {turns}>",
            _walk(tiling, order, arrangement.teams),
        ),
        width=frame.width,
        accessors=structs,
        layouts=layouts,
        vector_bytes=(VECTOR, frame.width * out.dtype.itemsize),
        grid=order.count,
        threads=arrangement.threads,
        shared_bytes=used,
        tile=(tiling.rows, tiling.row_length),
        headers=(f"traversals/{'register_transposed' if frame.transposed else 'staged'}.cuh",),
    )


def tile_width(layouts: Sequence[Layout], policy: Policy) -> int:
    if layouts[0].strides[0] != layouts[0].dtype.itemsize:
        return 1
    return min(accessors.vector_width(layouts), policy.max_tile_width)


def tile(
    layouts: Sequence[Layout], staged: Sequence[int], target: Target, shape: TileShape
) -> Traversal | None:
    """Walk coalesced `layouts` by tiles, or None if no tile would repay its block or its plan.

    The `staged` layouts have the same strides, counted in elements, and the widest comes first.
    """
    out, policy = layouts[0], target.policy
    if not target.may_tile(out):
        return None
    width, limit = tile_width(layouts, policy), target.shared_limit(shape) // len(staged)
    if target.effort is not Effort.HEURISTIC:
        whole_vectors = accessors.vector_width(layouts) == accessors.vector_width(
            [out, layouts[staged[0]]]
        )
        is_light = shape.light and len(staged) == 1 and whole_vectors
        best = best_tiling(out, layouts[staged[0]], width, target, shape, limit, is_light)
    else:
        best = guess_tiling(out, layouts[staged[0]], width, target, shape, limit)
    if not best:
        return None
    (first, arrangement), chosen = best, {staged[0]: best}
    if first.rows * first.row_length < policy.min_tile_elements:
        return None
    for index in staged[1:]:
        frame = Frame(out, layouts[index], first.frame.cut, width, policy)
        tiling = Tiling(frame, first.across_size, first.along_size, not first.splits_sectors)
        if (spare := limit - tiling.shared_bytes) >= 0:
            chosen[index] = (
                tiling,
                arrangements(tiling, arrangement.threads, spare, arrangement.teams.lanes)[0],
            )
    return tiled(layouts, chosen, target.device, shape, target.effort is Effort.SPECIALISED)
