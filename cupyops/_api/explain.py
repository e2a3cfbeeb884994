"""explain."""

import inspect
from collections.abc import Callable
from typing import Any

from .._backends.stand_ins import StandIn
from .._schedule.plan import Plan
from .copies import ascontiguousarray, asfortranarray, copyto
from .explanation import Explanation, explanation_of
from .powers import float_power, power
from .transposes import matrix_transpose, permute_dims, transpose

_FUNCTIONS = (
    *(transpose, permute_dims, matrix_transpose, ascontiguousarray, asfortranarray, copyto),
    *(f for u in (power, float_power) for f in (u, u.outer, u.reduce, u.accumulate)),
)


def plans_of(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[Plan]:
    """The function itself runs, up to its dispatch, so that the two cannot drift apart."""
    if function not in _FUNCTIONS:
        raise TypeError(
            f"explain takes one of cupyops' own functions, but for at; not {function!r}"
        )
    bound, plans = inspect.signature(function).bind(*args, **kwargs), list[Plan]()
    first, operand = next(iter(bound.arguments.items()))
    bound.arguments[first] = None if operand is None else StandIn(operand, plans)
    function(*bound.args, **bound.kwargs)
    return plans


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """The plan that ``function(*args, **kwargs)`` settles on, without running it.

    It needs no GPU: NumPy arrays stand for arrays of the same layout on an H100. It raises what
    the call would raise, unless that depends on an array's values.

    Returns:
        A plan, which is readable when printed. The choices in it may change between releases.
        Its first fields are those of the launch that does the operation's own work.

        - ``variant``: ``"flat"``, ``"rows"``, ``"tile"``, ``"bricks"``, ``"pairs"``,
          ``"gather"`` or ``"chains"``; or ``"none"``, if no kernel runs.
        - ``axes``: the extents left after merging, in the result's order, outermost first.
        - ``tile``: a tile's rows, and the elements in each; or None.
        - ``vector_bytes``: a thread's widest load and store.
        - ``grid``, ``threads``: the blocks, and the threads in each.
        - ``bytes_moved``: each input once and the result once.
        - ``launches``: every launch in order, each with the fields above, and with its ``kernel``,
          ``shared_bytes``, ``index_bits`` and, if it only helps, its ``purpose``.
        - ``temporaries``: the shape and dtype of each array that the call makes and drops.
        - ``workspace_bytes``: the memory that those take.
        - ``now``: the same of the plan that runs until then, or None if it is no different. A
          layout's first calls run a plan that is quick to make.
        - ``advice``: a faster way to spell the call, if one is known; or an empty string.

    Example:
        >>> plan = cupyops.explain(cupyops.transpose, np.empty((4096, 4096), np.float32))
        >>> plan.variant, plan.bytes_moved
        ('tile', 134217728)
    """
    return explanation_of(*plans_of(function, *args, **kwargs))
