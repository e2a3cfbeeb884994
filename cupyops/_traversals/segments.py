"""Picks, for an input whose layout is not plain, its struct in common/segments.cuh."""

from itertools import accumulate

from .._core.dtypes import cpp_type
from .._core.layout import Layout, Segment
from .._core.segments import PIECE_NUMBER
from .parameters import Bounds, Divisor, Field, Struct


def _axes(layout: Layout) -> list[tuple[Segment, ...]]:
    """Innermost first. An even axis merges into the next one, if that steps over just all of it."""
    axes = [layout.segments_along(0)]
    for outer in map(layout.segments_along, range(1, len(layout.shape))):
        (count, _, stride), *others = axes[-1]
        if not others and all(x.stride == count * stride for x in outer):
            axes[-1] = tuple([Segment(x.count * count, x.offset, stride) for x in outer])
        else:
            axes.append(outer)
    return axes


def accessor(layout: Layout) -> Struct:
    """The layout is coalesced."""
    axes, fields = _axes(layout), dict[str, Field]()
    for number, segments in enumerate(axes):
        ends = [*accumulate(x.count for x in segments)]
        origins = [x.offset - (end - x.count) * x.stride for x, end in zip(segments, ends)]
        own: dict[str, Field] = {
            "by_extent": Divisor(ends[-1]),
            "ends": tuple(ends),
            "origins": tuple(origins),
            "strides": tuple([x.stride for x in segments]),
        }
        fields |= {f"map.axes.{'tail.' * number}head.{name}": x for name, x in own.items()}
    element = cpp_type(layout.dtype)
    mapping = f"SegmentedMap<{', '.join(str(len(segments)) for segments in axes)}>"
    if layout.dtype == PIECE_NUMBER:
        return Struct(f"PieceNumbers<{mapping}>", fields | {"first": layout.address})
    if layout.looked_up:
        extents, strides = zip(*layout.looked_up)
        fields |= {"axes.extents": extents, "axes.strides": strides}
        return Struct(f"Table<{element}, {mapping}, {len(extents)}>", fields)
    return Struct(f"Segmented<{element}, {mapping}>", fields | {"bounds": Bounds(*layout.bounds)})
