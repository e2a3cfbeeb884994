"""Random expressions checked against NumPy, in one poisoned buffer as in cases.py."""

import warnings
from random import Random
from typing import Any

import numpy as np

from cupyops._backends.cupy import arrays as cupy_arrays
from cupyops._backends.operations import Operation
from cupyops._backends.registry import vet
from cupyops._backends.stand_ins import plans_for
from cupyops._core.dtypes import NUMBERS
from cupyops._core.layout import Shape
from cupyops._graph import typed
from cupyops._graph.expression import Expression, apply, convert, expression_of, leaves_of
from cupyops._runtime import calls
from cupyops._schedule.functions.operands import leaf, scalars_among
from cupyops._schedule.passes import plan_graph
from cupyops._schedule.plan import Plan, Spec

from .cases import Arena, Placed

DTYPES = [np.dtype(name) for name in NUMBERS]
LAYOUTS = ("flat", "rows", "gather", "tile", "bricks", "pairs", "march", "any")
_LARGEST_INPUT, _LARGEST = 3, 127  # whole numbers so small are exact in every dtype
_SHAPES: dict[str, list[Shape]] = {
    "flat": [(70_001,), (37,)],
    "rows": [(5, 7, 1100), (3, 9, 1283)],
    "gather": [(7, 5, 9), (33, 21)],
    "tile": [(203, 301), (256, 192), (37, 30, 45)],
    "bricks": [(47, 35, 69), (32, 48, 64), (34, 66, 30), (3, 130, 5, 67)],
    "pairs": [(211, 211), (192, 192), (45, 19, 45), (130, 130, 3)],
    "march": [(37, 45), (19, 64), (17, 5, 12), (3, 21, 10), (5, 7)],
}


def prepare_expression(spec: Spec) -> Plan:
    """The operands are the expression's outputs, its inputs and a mask."""
    (expression, twin), (*operands, mask) = spec.options, spec.operands
    written = len(expression.outputs)
    leaves = [leaf(spec, written + x.detail, x.dtype) for x in expression.inputs]
    mask = mask and typed.array(len(operands), mask.dtype)
    graph = [
        typed.store(typed.array(slot, value.dtype), value, mask)
        for slot, value in enumerate(expression.on(leaves))
    ]
    if twin:
        spec = spec._replace(distances=spec.distances | {(written, written + twin): 0})
    return plan_graph(graph, spec, {}, scalars_among(*leaves))


def random_expression(random: Random, inputs: list[Any], results: list[Any]) -> Expression:
    leaves = leaves_of(inputs)
    largest, unused = dict.fromkeys(leaves, _LARGEST_INPUT), [*leaves]
    while len(unused) > len(results) or len(largest) < len(inputs) + 2:
        x, y, z = (unused.pop(0) if unused else random.choice([*largest]) for _ in range(3))
        dtype = random.choice([*inputs, *results])
        choices: list[Any] = [("where", (x, y, z), max(largest[y], largest[z]))]
        choices += [("add", (x, y), largest[x] + largest[y])]
        choices += [("multiply", (x, y), largest[x] * largest[y])]
        if dtype.kind not in "bc":
            choices += [("power", (x, y), largest[x] ** largest[y])]
        name, arguments, bound = random.choice([c for c in choices if c[2] <= _LARGEST])
        unused += [value for value in leaves if value in {x, y, z} - {*arguments}]
        value = apply(name, dtype, *arguments)
        largest[value] = bound
        unused = [*dict.fromkeys([*unused, value])]
    values = [*unused[::-1], *random.choices([*largest], k=len(results))]
    return expression_of(leaves, *map(convert, values, results))


def _permuted(placed: Placed, axes: Any) -> Placed:
    return Placed(placed.layout.take(list(axes)), placed.start)


def _place(arena: Arena, kind: str, shape: Shape, dtype: Any, number: int) -> Placed:
    """An input, by its `number`, for a result in C order."""
    rank = len(shape)
    if kind == "any":
        thin = tuple(n if arena.random.random() < 0.85 else 1 for n in shape)
        return arena.place(thin, dtype)
    order = {
        "rows": [1, 0, 2] if number % 2 == 0 else range(rank),
        "gather": range(rank)[::-1],
        "tile": range(rank)[::-1] if number % 2 == 0 else range(rank),
        "bricks": np.roll(range(rank), number + 1),
    }.get(kind, range(rank))
    stored = arena.place(tuple(shape[axis] for axis in order), dtype, dense=True)
    return _permuted(stored, np.argsort(order))


def _shifted_views(arena: Arena, shape: Shape, dtype: Any) -> list[Placed]:
    """Four of one array, and then one of another. Shifts by whole rows keep their vectors."""
    random, padded = arena.random, tuple([n + 4 for n in shape])
    bases = [arena.place(padded, dtype, dense=True) for _ in range(2)]
    steps = bases[0].layout.strides[: random.choice([-1, len(shape)])]
    return [
        Placed(
            x.layout._replace(shape=shape), x.start + sum(s * random.randrange(5) for s in steps)
        )
        for x in [*[bases[0]] * 4, bases[1]]
    ]


def check_expression(random: Random, kind: str, inputs: int = 0, outputs: int = 0) -> str:
    """`kind` is one of LAYOUTS. Counts of 0 are drawn. Returns the variant that ran."""
    inputs = inputs or random.randint(2, 5) + 4 * (kind == "march")
    outputs = outputs or random.choice([1, 1, 2, 3])
    arena, rng = Arena(random), np.random.default_rng(random.getrandbits(32))
    shape = random.choice(_SHAPES.get(kind) or random.choice([*_SHAPES.values()]))
    family = random.sample(DTYPES, random.randint(1, 3))
    dtypes = random.choices(family, k=inputs + outputs)
    given: list[Any] = [_place(arena, kind, shape, d, i) for i, d in enumerate(dtypes[:inputs])]
    written = [
        arena.place(shape, dtype, dense=kind != "any" and not number)
        for number, dtype in enumerate(dtypes[inputs:])
    ]
    twin = None
    if kind == "pairs":
        axes = [1, 0, 2] if shape[0] != shape[-1] else range(len(shape))[::-1]
        given[:2], dtypes[1], twin = (_permuted(given[0], axes), given[0]), dtypes[0], 1
        if random.random() < 0.5:
            written[0], dtypes[inputs] = given[1], dtypes[0]
    if kind == "march":
        dtypes[:5] = [random.choice([x for x in DTYPES if x.itemsize >= 4])] * 5
        given[:5] = _shifted_views(arena, shape, dtypes[0])
        if random.random() < 0.5:
            written[0], dtypes[inputs] = given[4], dtypes[0]
    if inputs > 2 and random.random() < 0.5:
        given[-1] = dtypes[inputs - 1].type(2)
    masked = kind in ("any", "bricks") and random.random() < 0.3
    mask = arena.place(shape, bool) if masked else None
    expression = random_expression(random, dtypes[:inputs], dtypes[inputs:])

    before = arena.buffer()
    for x in [x for x in (*given, mask) if isinstance(x, Placed)]:
        most = 1 if x.layout.dtype == bool else _LARGEST_INPUT
        x.on_host(before)[...] = rng.integers(0, most + 1, x.layout.shape)
    expected = before.copy()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        values = [x.on_host(before) if isinstance(x, Placed) else np.asarray(x) for x in given]
        for out, result in zip(written, expression.evaluate(values)):
            np.copyto(out.on_host(expected), result, where=mask.on_host(before) if mask else True)

    buffer = cupy_arrays.upload(before)
    operands = [x.on_gpu(buffer) if isinstance(x, Placed) else x for x in (*written, *given, mask)]
    operation = Operation("expression", prepare_expression, scalar_slots=(*range(len(operands)),))
    plan, _ = plans_for(operation, (expression, twin), operands)
    calls.run(prepare_expression, (expression, twin), operands, vet)
    launch = plan.steps[-1].launch
    assert np.array_equal(cupy_arrays.download(buffer), expected), (launch.kernel, written, given)
    return launch.traversal.variant
