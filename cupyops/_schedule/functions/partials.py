"""A weight times a power's partials: its derivatives by the base and by the exponent."""

from itertools import compress

from ..._graph import typed
from ..._graph.expression import apply_many
from ..passes import plan_graph
from ..plan import RESULT, Plan, Spec
from .operands import leaf, scalars_among

SECOND, WEIGHT, BASE, EXPONENT = 1, 2, 3, 4


def prepare_partials(spec: Spec) -> Plan:
    """The options say which partials are wanted. They go in `out` and, if both are, in SECOND.

    Those two are new arrays of one layout, with the power's shape and dtype.
    """
    dtype = spec.operands[RESULT].dtype
    inputs = [leaf(spec, slot, dtype) for slot in (WEIGHT, BASE, EXPONENT)]
    wanted = compress(apply_many("power_partials", dtype, *inputs), spec.options)
    graph = [typed.store(typed.array(slot, dtype), x) for slot, x in zip((RESULT, SECOND), wanted)]
    return plan_graph(graph, spec, {}, scalars_among(*inputs))
