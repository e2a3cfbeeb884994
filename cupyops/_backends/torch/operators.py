"""The operators' schemas, what runs them, and the shapes of their results.

An operand that may be a scalar is a pair of arguments, a tensor and a scalar: at most one is given.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ..._core.layout import Layout
from ..._core.rules import shapes
from ..._core.rules.axpby import NAMES, AxpbyOptions, check_fits, steps_for
from ..._core.rules.elementwise import PowerOptions, compute_dtype_for
from ..._runtime import calls
from .. import calculus, placement
from ..operations import AXPBY, COPYTO, PARTIALS, POWER, TRANSPOSE, Operation
from ..tensors import state
from ..tensors.adapter import TORCH, numpy_dtype, torch_dtype

_TYPICAL_SIZE = 64
_OPERANDS = "Tensor? x1, Scalar? s1, Tensor? x2, Scalar? s2"
_OPTIONS = "str casting, str order, ScalarType? dtype, str rounding, bool check, bool in_double"
_POWER = f"{_OPERANDS}, {_OPTIONS}, str? device"
_TERMS = "Tensor? alpha, Scalar? s1, Tensor? add, Scalar? s2, Tensor? beta, Scalar? s3"
_AXPBY = f"Tensor a, {_TERMS}, int[] axes, ScalarType? dtype, bool conj, str? device"
_SCHEMAS = {
    "power": f"({_POWER}) -> Tensor",
    "power_out": f"(Tensor(a!) out, Tensor? mask, SymInt? count, {_POWER}) -> ()",
    "empty_power": f"(Tensor mask, {_POWER}) -> Tensor",  # zeros, for power_out to fill
    # A partial that is not wanted comes back empty.
    "slopes": f"(Tensor weight, {_OPERANDS}, bool by_base, bool by_exponent) -> (Tensor, Tensor)",
    # A weight times a higher derivative. The three tensors have one dtype.
    "derivative": "(Tensor weight, Tensor x, Tensor y, int by_base, int by_exponent) -> Tensor",
    "transpose": "(Tensor a, int[] axes, ScalarType? dtype, str? device) -> Tensor",
    "transpose_out": "(Tensor(a!) out, Tensor a, int[] axes, ScalarType? dtype, str? device) -> ()",
    "blend": f"({_AXPBY}) -> Tensor",
    "blend_out": f"(Tensor(a!) out, {_AXPBY}) -> ()",
    "copy_out": "(Tensor(a!) out, Tensor? source, Scalar? scalar, Tensor? mask, str casting) -> ()",
}

# Each operator that writes, and its twin that returns a written copy of `out`.
WRITERS = {name: f"{name}_functional" for name in _SCHEMAS if name.endswith("_out")}
for _name, _twin in WRITERS.items():
    _SCHEMAS[_twin] = _SCHEMAS[_name].replace("(a!)", "").replace("-> ()", "-> Tensor")

library = torch.library.Library("cupyops", "DEF")
for _name, _schema in _SCHEMAS.items():
    library.define(_name + _schema, tags=(torch.Tag.pt2_compliant_tag,))
ops = torch.ops.cupyops


def either(tensor: Any, scalar: Any) -> Any:
    return scalar if tensor is None else tensor


def _optional_dtype(dtype: Any) -> Any:
    return None if dtype is None else numpy_dtype(dtype)


def _power_options(
    casting: str,
    order: str,
    dtype: Any,
    rounding: str,
    check: bool,
    in_double: bool,
    count: Any = None,
) -> PowerOptions:
    return PowerOptions(
        casting, order, _optional_dtype(dtype), True, rounding, check, count, in_double
    )


# ---- Shapes. They also allocate for the host, and must work on symbolic sizes. ----


def _tensors(operands: Sequence[Any]) -> list[Any]:
    return [x for x in operands if isinstance(x, torch.Tensor)]


def _leader(tensors: Sequence[Any]) -> Any:
    """The tensor whose device the result has."""
    return next((x for x in tensors if x.device.type != "cpu"), tensors[0])


def _torch_kind(x: Any) -> Any:
    """A tensor's dtype, or a scalar's Python type."""
    if x is None or isinstance(x, torch.Tensor):
        return None if x is None else x.dtype
    if isinstance(x, (torch.SymInt, torch.SymFloat)):
        return int if isinstance(x, torch.SymInt) else float
    return torch.bool if type(x) is bool else type(x)


def _numpy_kind(kind: Any) -> Any:
    return numpy_dtype(kind) if isinstance(kind, torch.dtype) else kind


def _kind(x: Any) -> Any:
    return _numpy_kind(_torch_kind(x))


def _typical(*lists: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The lists of sizes; or, if one depends on data, with a typical value for every symbol.

    Nothing may be asked of such a size. The order of axes is the same for any value but 0 and 1,
    and for those it does not matter.
    """
    symbolic = [n.node for own in lists for n in own if isinstance(n, torch.SymInt)]
    if all(node.has_hint() for node in symbolic):
        return list(map(tuple, lists))
    values = {symbol: _TYPICAL_SIZE for node in symbolic for symbol in node.expr.free_symbols}
    return [
        tuple(int(n.node.expr.subs(values)) if isinstance(n, torch.SymInt) else n for n in own)
        for own in lists
    ]


def _result_order(shape: Sequence[Any], tensors: Sequence[Any], letter: str) -> Sequence[int]:
    shape, *sizes = _typical(shape, *(part for x in tensors for part in (x.shape, x.stride())))
    # One byte an element, since PyTorch's strides count elements.
    layouts = [Layout(*pair, np.dtype(np.uint8)) for pair in zip(sizes[::2], sizes[1::2])]
    return shapes.result_order(shape, layouts, letter)


def _broadcast_shape(tensors: Sequence[Any]) -> Any:
    try:
        return torch.broadcast_tensors(*tensors)[0].shape
    except RuntimeError as error:
        listed = " ".join(str(tuple(x.shape)) for x in tensors)
        raise ValueError(
            f"operands could not be broadcast together with shapes {listed}"
        ) from error


def _empty_power(base: Any, exponent: Any, options: PowerOptions, mask: Any = None) -> Any:
    compute_dtype = compute_dtype_for(_kind(base), _kind(exponent), None, options)
    tensors = _tensors((base, exponent, mask))
    shape, letter = tuple(_broadcast_shape(tensors)), shapes.order_letter(options.order)
    inner_first = _result_order(shape, tensors, letter)
    device, outer_first = _leader(tensors).device, list(inner_first)[::-1]
    return torch.empty_permuted(shape, outer_first, dtype=torch_dtype(compute_dtype), device=device)


def _power_shape(x1: Any, s1: Any, x2: Any, s2: Any, *options: Any) -> Any:
    return _empty_power(either(x1, s1), either(x2, s2), _power_options(*options[:-1]))


def _masked_shape(mask: Any, x1: Any, s1: Any, x2: Any, s2: Any, *options: Any) -> Any:
    return _empty_power(either(x1, s1), either(x2, s2), _power_options(*options[:-1]), mask)


def _gradient_model(weight: Any, base: Any, exponent: Any) -> Any:
    """An operand if one has the whole shape, since autograd wants a gradient laid out like it."""
    tensors = _tensors((base, exponent, weight))
    if type(weight) is torch.Tensor and len({x.shape for x in tensors}) == 1:
        return tensors[0]  # sooner, where no size is symbolic
    shape = _broadcast_shape(tensors)
    whole, *sizes = _typical(shape, *(x.shape for x in tensors))
    return next((x for x, own in zip(tensors, sizes) if own == whole), weight.expand(shape))


def _empty_partials(weight: Any, base: Any, exponent: Any, wanted: Sequence[bool]) -> list[Any]:
    model = _gradient_model(weight, base, exponent)
    if model.dtype == weight.dtype and model.device == weight.device:
        return [torch.empty_like(model) if is_wanted else None for is_wanted in wanted]
    like = partial(torch.empty_like, model, dtype=weight.dtype, device=weight.device)
    return [like() if is_wanted else None for is_wanted in wanted]


def _as_results(partials: Sequence[Any], weight: Any) -> tuple[Any, ...]:
    return tuple(weight.new_empty(0) if x is None else x for x in partials)


def _partials_shape(weight: Any, x1: Any, s1: Any, x2: Any, s2: Any, *wanted: bool) -> Any:
    return _as_results(_empty_partials(weight, either(x1, s1), either(x2, s2), wanted), weight)


def _derivative_shape(weight: Any, x: Any, y: Any, *order: int) -> Any:
    return weight.new_empty(_broadcast_shape((weight, x, y)))


def _transpose_shape(a: Any, axes: Sequence[int], dtype: Any, device: Any) -> Any:
    return torch.empty([a.shape[axis] for axis in axes], dtype=dtype or a.dtype, device=a.device)


def terms_of(pairs: Sequence[Any]) -> list[Any]:
    """alpha, add and beta, from axpby's arguments after the first."""
    return list(map(either, pairs[0:6:2], pairs[1:6:2]))


@state.constant_to_compiler
def _sum_dtype(*kinds: Any) -> Any:
    return torch_dtype(steps_for(*map(_numpy_kind, kinds)).total)


def axpby_dtype(a: Any, terms: Sequence[Any], dtype: Any) -> Any:
    """The dtype of axpby's sum, before any conversion to `dtype`."""
    return _sum_dtype(a.dtype, *[_torch_kind(x) for x in terms], dtype)


def _axpby_shape(a: Any, *rest: Any) -> Any:
    terms, (axes, dtype, _, _) = terms_of(rest), rest[6:]
    shape, compute_dtype = (
        [a.shape[axis] for axis in axes],
        axpby_dtype(a, terms, dtype),
    )
    for name, term in zip(NAMES, terms):
        check_fits(name, *_typical(getattr(term, "shape", ()), shape))
    return torch.empty(
        shape, dtype=dtype or compute_dtype, device=_leader(_tensors((a, *terms))).device
    )


def _like_out(out: Any, *arguments: Any) -> Any:
    return torch.empty_like(out)


def _nothing(*arguments: Any) -> None:
    """The shape function of an operator that only writes."""


# ---- The work ----


def run(
    operation: Operation, options: tuple[Any, ...], operands: Sequence[Any], device: Any = None
) -> Any:
    result = NotImplemented if device else calls.run(operation.prepare, options, operands)
    if result is not NotImplemented:
        return result
    plain = [
        x.detach() if isinstance(x, torch.Tensor) and state.is_watched(x) else x for x in operands
    ]
    with np.errstate(all="ignore"):  # PyTorch's operators do not warn, on the host either
        return placement.run(operation, options, plain, device)


def _on_gpu(*operands: Any) -> bool:
    return any(TORCH.gpu_of(x) is not None for x in _tensors(operands))


def run_power(x1: Any, s1: Any, x2: Any, s2: Any, *rest: Any) -> Any:
    base, exponent, options = either(x1, s1), either(x2, s2), _power_options(*rest[:-1])
    out = None if _on_gpu(x1, x2) else _empty_power(base, exponent, options)
    result = run(POWER, options, (out, base, exponent, None), rest[-1])
    return either(out, result)


def _power_out(
    out: Any, mask: Any, count: Any, x1: Any, s1: Any, x2: Any, s2: Any, *rest: Any
) -> None:
    options = _power_options(*rest[:-1])._replace(count=count)
    run(POWER, options, (out, either(x1, s1), either(x2, s2), mask), rest[-1])


def run_partials(weight: Any, base: Any, exponent: Any, wanted: tuple[bool, ...]) -> list[Any]:
    """With None for one that is not wanted."""
    first, second = results = _empty_partials(weight, base, exponent, wanted)
    outputs = (second, None) if first is None else (first, second)
    run(PARTIALS, wanted, (*outputs, weight, base, exponent))
    return results


def _partials(weight: Any, x1: Any, s1: Any, x2: Any, s2: Any, *wanted: bool) -> Any:
    return _as_results(run_partials(weight, either(x1, s1), either(x2, s2), wanted), weight)


def _derivative(weight: Any, x: Any, y: Any, by_base: int, by_exponent: int) -> Any:
    wide, order = torch.promote_types(weight.dtype, torch.float32), (by_base, by_exponent)

    def power(x: Any, y: Any) -> Any:
        return run_power(x, None, y, None, "no", "K", None, "faithful", False, False, None)

    value = calculus.derivative(torch, power, x.to(wide), y.to(wide), order)
    result = _derivative_shape(weight, x, y)
    return result.copy_(calculus.weighted(torch, [weight], value, order))


def _transpose(a: Any, axes: Sequence[int], dtype: Any, device: Any) -> Any:
    out = None if _on_gpu(a) else _transpose_shape(a, axes, dtype, device)
    return either(out, run(TRANSPOSE, (tuple(axes), _optional_dtype(dtype)), (out, a), device))


def _transpose_out(out: Any, a: Any, axes: Sequence[int], dtype: Any, device: Any) -> None:
    run(TRANSPOSE, (tuple(axes), _optional_dtype(dtype)), (out, a), device)


def _run_axpby(out: Any, a: Any, *rest: Any) -> Any:
    terms, (axes, dtype, conj, device) = terms_of(rest), rest[6:]
    skips_add = not isinstance(terms[2], torch.Tensor) and terms[2] == 0
    options = AxpbyOptions(tuple(axes), _optional_dtype(dtype), conj, skips_add, terms[1] is a)
    return run(AXPBY, options, (out, a, *terms), device)


def _axpby(a: Any, *rest: Any) -> Any:
    out = None if _on_gpu(a, *rest) else _axpby_shape(a, *rest)
    return either(out, _run_axpby(out, a, *rest))


def _axpby_out(*arguments: Any) -> None:
    _run_axpby(*arguments)


def _copy_out(out: Any, source: Any, scalar: Any, mask: Any, casting: str) -> None:
    run(COPYTO, (casting,), (out, either(source, scalar), mask))


def _write_a_copy(name: str, out: Any, *arguments: Any) -> Any:
    getattr(ops, name)(copy := out.clone(), *arguments)
    return copy


for _name, (_work, _shape) in {
    "power": (run_power, _power_shape),
    "power_out": (_power_out, _nothing),
    "empty_power": (lambda *arguments: _masked_shape(*arguments).zero_(), _masked_shape),
    "slopes": (_partials, _partials_shape),
    "derivative": (_derivative, _derivative_shape),
    "transpose": (_transpose, _transpose_shape),
    "transpose_out": (_transpose_out, _nothing),
    "blend": (_axpby, _axpby_shape),
    "blend_out": (_axpby_out, _nothing),
    "copy_out": (_copy_out, _nothing),
    **{twin: (partial(_write_a_copy, name), _like_out) for name, twin in WRITERS.items()},
}.items():
    library.impl(_name, _work, "CompositeExplicitAutograd")
    torch.library.register_fake(f"cupyops::{_name}", _shape, lib=library)
