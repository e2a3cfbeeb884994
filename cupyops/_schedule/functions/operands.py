"""A call's operands as the leaves of its graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core.dtypes import DType
from ..._core.layout import Layout
from ..._core.rules.promotion import as_compute_dtype
from ..._graph import typed
from ..._graph.node import Node
from ..._graph.typed import Scalar
from ..plan import Spec


def leaf(
    spec: Spec,
    slot: int,
    dtype: DType,
    rule: Callable[[Any, DType], np.ndarray] = as_compute_dtype,
) -> Node:
    """An array keeps its own dtype. A scalar is converted to `dtype` on the host, by that rule."""
    operand = spec.operands[slot]
    if isinstance(operand, Layout):
        return typed.array(slot, operand.dtype)
    return typed.scalar(Scalar(slot, operand, dtype, rule))


def scalars_among(*leaves: Node | None) -> list[Scalar]:
    return [x.detail for x in leaves if x and x.operation == "scalar"]
