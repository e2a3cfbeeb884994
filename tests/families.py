"""A launch of each kind of kernel."""

from functools import cache, partial, reduce
from unittest.mock import patch

import numpy as np

import cupyops
from cupyops._accelerate.cupy.lowering import prepare_function
from cupyops._api.explain import plans_of
from cupyops._backends import stand_ins
from cupyops._core.device import H100
from cupyops._core.layout import contiguous
from cupyops._core.segments import PIECE_NUMBER, numbering
from cupyops._core.views import host_view
from cupyops._graph import formulas
from cupyops._graph.expression import MAX_INPUTS, apply, apply_many, expression_of, leaves_of, seal
from cupyops._graph.node import Node
from cupyops._graph.reduction import Sweep
from cupyops._graph.statistics import Statistic, reduction_of
from cupyops._graph.table import FUNCTIONS
from cupyops._graph.views import Roll
from cupyops._schedule.functions.partials import prepare_partials
from cupyops._schedule.kernel import ADDRESS
from cupyops._schedule.plan import Spec
from cupyops._traversals.folds import plan_at
from cupyops._traversals.in_place import InPlacePermute
from cupyops._traversals.iteration import Iteration
from cupyops._traversals.joins import plan_join
from cupyops._traversals.launch import specialised
from cupyops._traversals.map import plan_map
from cupyops._traversals.policy import Policy, Target
from cupyops._traversals.reduce import plan_reduce
from cupyops._traversals.sweep import plan_sweep

from .generators.policies import TRANSPOSING
from .helpers import BFLOAT16


def array(dtype, shape=(300, 400), address=4096):
    return host_view(address, contiguous(shape, np.dtype(dtype)))


def launch_of(function, *arguments, step=0, **keywords):
    return plans_of(function, *arguments, **keywords)[0].steps[step].launch


def reduction_plan(function, source, axes=None, dtype=None, ddof=0, target=None):
    options = function, (axes, dtype, ddof, False), True
    return prepare_function(Spec(options, (None, source), {}, target or Target.of(H100)))


def reduced_by(function, leaves, value):
    statistic = Statistic(FUNCTIONS[function].reducing, (1,), True, value.dtype, value.dtype)
    return reduction_of(statistic, expression_of(leaves, value))


@cache
def families(device=H100):
    with patch.object(stand_ins, "H100", device):  # which `explain` plans for
        return _families(Target.of(device))


def _families(target):
    power, transpose = cupyops.power, cupyops.transpose
    flat, half, wide = (contiguous((300, 300), np.dtype(name)) for name in ("f4", "f2", "c16"))
    square, odd, cube = array("c8", (300, 300)), array("u1", (301, 301)), array("f4", (99,) * 3)
    three = leaves_of([flat.dtype] * 3)

    def partials(wanted, *operands):
        return prepare_partials(Spec(wanted, operands, {}, target)).steps[0].launch

    def reduced(function, dtype, shape, axes, step=0, strides=None):
        source = contiguous(shape, np.dtype(dtype))
        source = source._replace(strides=strides or source.strides)
        return reduction_plan(function, source, axes, target=target).steps[step].launch

    def swept(length):
        single = np.dtype("f4")
        rows, leaves = contiguous((900, length), single), leaves_of([single] * 2)
        centred = expression_of(leaves, apply("subtract", single, *leaves))
        sweep = Sweep(1, ((1, reduced_by("mean", leaves, leaves[0])),), centred)
        return plan_sweep(sweep, [rows], [rows, None], target)

    def sum_of_products(leaves, values):
        double = values[0].dtype
        total = reduced_by("sum", leaves, reduce(partial(apply, "multiply", double), values))
        rows, sums = (contiguous((900, length), double) for length in (1024, 1))
        return plan_reduce(total, [sums], [rows] * len(leaves), target)[0].launch

    def crowded():
        leaves = leaves_of([np.dtype("f8")] * MAX_INPUTS)
        return sum_of_products(leaves, leaves)

    def lengthy():
        x, y = leaves_of([double := np.dtype("f8")] * 2)
        values = [x]
        for _ in range(24):
            values.append(seal(apply("add", double, apply("multiply", double, values[-1], x), y)))
        return sum_of_products((x, y), values[::-1])

    def stencil(name, points, pitch=301):
        dtype = np.dtype(name)
        out, leaves = contiguous((200, 298), dtype), leaves_of([dtype] * points)
        view = out._replace(strides=(pitch * dtype.itemsize, dtype.itemsize))
        total = expression_of(leaves, reduce(partial(apply, "add", dtype), leaves))
        return plan_map(total, Iteration(out.shape, (out,), (view,) * points), target)

    def segmented(layout, out=flat):
        leaves = leaves_of([layout.dtype, out.dtype, out.dtype])
        if layout.looked_up:
            leaves = leaves_of([ADDRESS, np.dtype("i4"), out.dtype])
            value = Node("fetch", [Node("advance", leaves[:2], ADDRESS, 0)], out.dtype, out.dtype)
        elif layout.dtype == PIECE_NUMBER:
            value = Node("from_piece", leaves, out.dtype, 1)
        else:
            value = apply("cupy_true_divide", out.dtype, *leaves[:2])
        inputs = layout, out._replace(dtype=leaves[1].dtype), None
        return plan_map(expression_of(leaves, value), Iteration(out.shape, (out,), inputs), target)

    return {
        "rolled": segmented(Roll((1, 7)).of(flat)[0]),
        "pieces": segmented(numbering([[(300, 0)], [(100, 0), (200, 1)]])[0]),
        "look-up": segmented(flat._replace(strides=(0, 0), looked_up=((200, 4),))),
        "untuned map": untuned_map(),
        "untuned reduction": reduced("nanstd", "c16", (90, 25), (0,)),
        "centred rows": swept(1024),
        "centred long rows": swept(40_000),
        "seven points": stencil("f4", 7),
        "stencil in vectors": stencil("f8", 13, 300),
        "sum of many arrays": crowded(),
        "sum of many values": lengthy(),
        "sum of a crop": reduced("sum", "f4", (998, 998), None, strides=(4000, 4)),
        "sums of a crop's rows": reduced("sum", "f4", (998, 998), (1,), strides=(4000, 4)),
        "variance of columns": reduced("nanstd", "f8", (9000, 256), (0,)),
        "product of columns": reduced("prod", "c8", (9000, 256), (0,)),
        "later pass": reduced("var", "c16", (90000, 3), (0,), step=1),
        "range of bytes": reduced("ptp", "u1", (2000, 4096), (0,)),
        "positions in rows": reduced("argmin", "f2", (9000, 100), (1,)),
        "flat copy": launch_of(transpose, array("f8"), (0, 1), dtype=BFLOAT16),
        "rows": launch_of(transpose, array("u1", (9, 9, 2048)), (1, 0, 2)),
        "gather": launch_of(transpose, array("u1", (9, 9))),
        "fill": launch_of(cupyops.copyto, array("f4")[:, :200], 1, where=array("?", (200,), 64)),
        "tile": launch_of(transpose, array("u1"), dtype="f2"),
        "transposed tile": copy_launch(
            contiguous((3001, 2001), odd.dtype),
            contiguous((2001, 3001), odd.dtype).reversed(),
            target._replace(policy=target.policy._replace(**TRANSPOSING)),
        ),
        "specialised tile": specialised(launch_of(transpose, array("f4"))),
        "masked bricks": launch_of(
            cupyops.copyto,
            array("u1"),
            array("u1", address=1 << 20),
            where=array("?", (400, 300), 1 << 21).T,
        ),
        "axpby in tiles": launch_of(
            transpose, array(BFLOAT16, (2048, 4096)), alpha=array("f4", (1,)), dtype="float8_e4m3fn"
        ),
        "axpby in pairs": launch_of(transpose, square, add=square, beta=2, conj=True),
        "bytes in ragged pairs": launch_of(transpose, odd, out=odd),
        "float32 ragged bricks": launch_of(
            power, cube.transpose(2, 0, 1), cube.transpose(1, 2, 0), order="C"
        ),
        "outputs in two orders": plan_map(
            expression_of(three, *apply_many("power_partials", flat.dtype, *three)),
            Iteration(flat.shape, (flat, flat.reversed()), (flat, flat, None)),
            target,
        ),
        "exchange": InPlacePermute(flat, flat.reversed(), Policy(in_place_bytes=1 << 16)).exchange(
            False
        ),
        "wide tile": launch_of(transpose, array("c16", (2,) * 30)),
        "float16": launch_of(power, array("f2"), 2.2),
        "bfloat16": launch_of(power, 2.2, array(BFLOAT16)),
        "float32": launch_of(power, array("f4", (300, 1)), array("f4", (400,))),
        "float32 correct": launch_of(power, array("f4"), array("f4"), rounding="correct"),
        "float32 tile": launch_of(power, array("f4", (400, 300)).T, array("f4")),
        "float32 bricks": launch_of(
            power, array("f4", (400, 300)).T, array("f4"), where=array("?"), step=1
        ),
        "byte table": launch_of(power, array("u1"), array("f4", (1,))),
        "float64": launch_of(power, array("f8"), 2.2),
        "float64 correct": launch_of(power, array("f8"), array("f8"), rounding="correct"),
        "complex64": launch_of(power, array("c8"), array("c8")),
        "complex128": launch_of(power, array("c16"), 2),
        "integer": launch_of(power, array("i8"), array("i1")),
        "negative": launch_of(power, array("i4"), array("i4"), out=array("i4")),
        "accumulate": launch_of(power.accumulate, array("u4")),
        "reduce": launch_of(power.reduce, array("f2"), initial=2, where=array("?")),
        "float32 partials": partials((True, True), flat, flat, flat, flat, float),
        "half partials in tiles": partials((False, True), half, None, float, half.reversed(), half),
        "complex partials": partials((True, True), *[wide] * 5),
        "join": plan_join(flat, [contiguous((300, 100), flat.dtype)] * 3, 1, target),
        "at": plan_at(9, np.dtype("i4"), np.dtype("i2"), target),
    }


def untuned_map():
    """A masked power of a transposed array and a scalar."""
    out, leaves = contiguous((30, 30), np.dtype("f4")), leaves_of([np.dtype("f4")] * 2)
    expression = expression_of(leaves, formulas.power(*leaves, out.dtype))
    mask = contiguous(out.shape, np.dtype(bool))
    iteration = Iteration(out.shape, (out,), (out.reversed(), None), mask)
    return plan_map(expression, iteration, Target.of(H100)._replace(may_be_untuned=True))


def copy_launch(out, source, target, mask=None):
    iteration = Iteration(out.shape, (out,), (source,), mask)
    return plan_map(formulas.copy(source.dtype, out.dtype), iteration, target)
