"""explain."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .._cuda import memory
from .._cuda.runtime import device_facts, gpu_array_type
from .._interop import tensors
from .._plan.copy import plan_copy
from .._plan.layout import H100, Device, Layout
from .._plan.plan import NOTHING, Plan
from .._rules import dtypes, shapes
from .._rules import power as power_rules
from .._rules import transpose as transpose_rules
from .._run import host
from .copies import ascontiguousarray, asfortranarray, copyto
from .power import Power, host_mask
from .transpose import chosen_axes, last_two_swapped, matrix_transpose, permute_dims, transpose
from .ufunc import single_out


def _layout(x: Any) -> Layout:
    on_gpu = isinstance(x, gpu_array_type())
    return memory.layout_of(x) if on_gpu else host.layout_of(np.asanyarray(x))


def _optional_layout(x: Any) -> Layout | None:
    return None if x is None or x is True else _layout(x)


def _power(function: Power, given: dict[str, Any], device: Device) -> Plan:
    base, exponent = (
        dtypes.kind_of(x) if isinstance(x, (*dtypes.PYTHON_SCALARS, np.generic)) else _layout(x)
        for x in (given["x1"], given["x2"])
    )
    given["dtype"] = function._loop_dtype(given["dtype"], given["x1"], given["x2"])
    options = power_rules.Options(*(given[name] for name in power_rules.Options._fields))
    out, mask = map(_optional_layout, (single_out(given["out"]), host_mask(given["where"])))
    return power_rules.resolve(base, exponent, out, mask, options).plan(device)


def _copy(function: Callable[..., Any], given: dict[str, Any], device: Device) -> Plan:
    if function is copyto:
        out, mask = _layout(given["dst"]), _optional_layout(host_mask(given["where"]))
        source = transpose_rules.stretched(_layout(given["src"]), out)
        return plan_copy(out, source, device, mask and transpose_rules.stretched(mask, out))
    source = _layout(given["x" if function is matrix_transpose else "a"])
    axes = chosen_axes(given.get("axes"), given.get("perm"))
    if function is matrix_transpose:
        axes = last_two_swapped(len(source.shape))
    elif function is ascontiguousarray:
        axes = range(len(source.shape))
    axes = None if axes is None else shapes.as_indices(axes)
    out, view = transpose_rules.resolve(
        source, axes, _optional_layout(given.get("out")), given.get("dtype")
    )
    dtypes.check_conversion(view.dtype, out.dtype)
    in_place = view.dtype == out.dtype and shapes.is_fortran(view.reversed())
    if not given.get("copy", not in_place):
        return NOTHING
    return plan_copy(out, view, device)


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Plan:
    """The plan that ``function(*args, **kwargs)`` would run, without running it.

    It needs no GPU: NumPy arrays stand for arrays of the same layout on an H100.

    Returns:
        A plan, which is readable when printed. The choices in it may change between releases.

        - ``variant``: ``"flat"``, ``"rows"``, ``"tile"`` or ``"gather"``; or ``"none"``, if no
          kernel runs.
        - ``axes``: the extents left after merging, in the result's order, outermost first.
        - ``tile``: a tile's rows, and the elements in each; or None.
        - ``vector_bytes``: a thread's widest load and store.
        - ``grid``, ``threads``: the blocks, and the threads in each.
        - ``bytes_moved``: each input once and the result once.

    Example:
        >>> plan = cupyops.explain(cupyops.transpose, np.empty((4096, 4096), np.float32))
        >>> plan.variant, plan.bytes_moved
        ('tile', 134217728)
    """
    copies = (transpose, permute_dims, matrix_transpose, ascontiguousarray, asfortranarray, copyto)
    if not isinstance(function, Power) and function not in copies:
        raise TypeError(f"explain takes one of cupyops' own functions, not {function!r}")
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    given = {
        name: tensors.to_array(x).array if tensors.is_tensor(x) else x
        for name, x in bound.arguments.items()
    }
    gpus = {x.data.device_id for x in given.values() if isinstance(x, gpu_array_type())}
    device = device_facts(memory.common_device(gpus)) if gpus else H100
    return (
        _power(function, given, device)
        if isinstance(function, Power)
        else _copy(function, given, device)
    )
