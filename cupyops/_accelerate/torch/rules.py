"""Prepares PyTorch's own copies and powers, and leaves any that cupyops would change."""

import numpy as np

from ..._core.dtypes import FLOAT8
from ..._core.rules import promotion
from ..._core.rules.elementwise import PowerOptions
from ..._schedule.functions import copies, powers
from ..._schedule.plan import Plan, Spec
from ..refusals import OVERLAP, is_real_float, leaving_errors, require, truncates


@leaving_errors
def prepare_copy(spec: Spec) -> Plan:
    """It converts to PyTorch's own bits, so that a copy can be left to it at any time."""
    out, source, _ = spec.operands
    overflows = "which libraries overflow differently"
    require(not truncates(source.dtype, out.dtype), f"floats to integers, {overflows}")
    to_float8 = out.dtype != source.dtype and out.dtype.name in FLOAT8
    require(not to_float8, f"to 8-bit floats, {overflows}")
    require(not promotion.loses_imaginary(source.dtype, out.dtype))
    if out.dtype == source.dtype == bool:
        source = source._replace(dtype=np.dtype(np.uint8))  # PyTorch stores any true byte as 1
    spec = spec._replace(options=("unsafe",), operands=(out, source, None))
    plan = copies.prepare_copyto(spec, "torch")
    require(not plan.temporaries, OVERLAP)
    return plan._replace(has_library_bits=True)


@leaving_errors
def prepare_power(spec: Spec) -> Plan:
    """The one option is the dtype that PyTorch computes in."""
    require(is_real_float(spec.operands[0].dtype))
    plan = powers.prepare_power(spec._replace(options=PowerOptions("unsafe", "C", *spec.options)))
    require(not plan.temporaries, OVERLAP)
    return plan
