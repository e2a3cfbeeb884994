"""The primitives, with their types, derivatives and batching rules. Each returns a list."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ..._core.dtypes import DType
from ..._core.layout import Shape
from ..._core.rules.axpby import NAMES, AxpbyOptions, steps_for
from ..._core.rules.elementwise import CORRECT_NEEDS_GPU, PowerOptions
from ..._core.rules.shapes import behind_batch, inverse
from .. import calculus
from ..calculus import BY_BASE, BY_EXPONENT, Order, raised, total
from ..operations import AXPBY, PARTIALS, POWER, TRANSPOSE
from . import callbacks

power_p, partials_p, weighted_p, transpose_p, axpby_p = (
    Primitive(f"cupyops_{name}") for name in ("power", "partials", "weighted", "transpose", "axpby")
)
_PARTNERS = {"a": "alpha", "alpha": "a", "add": "beta", "beta": "add"}  # in axpby's products


def _varying_alike(*arrays: Any) -> list[Any]:
    """Under shard_map, a replicated operand is first made to vary, which sums its gradient."""
    varying = [jax.typeof(x).manual_axis_type.varying for x in arrays]
    axes = frozenset[Any]().union(*varying)
    return [
        jax.lax.pcast(x, tuple(axes - own), to="varying") if own != axes else x
        for x, own in zip(arrays, varying)
    ]


def power(
    x: Any, y: Any, compute_dtype: DType, rounding: str = "faithful", device: str | None = None
) -> Any:
    return power_p.bind(
        *_varying_alike(x, y), compute_dtype=compute_dtype, rounding=rounding, device=device
    )[0]


def transpose(a: Any, axes: Shape, dtype: DType, device: str | None = None) -> Any:
    return transpose_p.bind(a, axes=axes, dtype=dtype, device=device)[0]


def axpby(
    a: Any, terms: dict[str, Any], axes: Shape, dtype: DType | None, conj: bool, device: str | None
) -> Any:
    """`terms` are those of alpha, add and beta that are given, in that order."""
    options = {"axes": axes, "dtype": dtype, "conj": conj, "device": device}
    return axpby_p.bind(*_varying_alike(a, *terms.values()), names=tuple(terms), **options)[0]


def _weighted(value: Any, x: Any, y: Any, *weights: Any, order: Order) -> Any:
    """The `weights` times `value`, which is the derivative of that order at `x` and `y`.

    As a primitive it can be differentiated by raising the order, whatever gave the value.
    """
    arrays = jnp.broadcast_arrays(*_varying_alike(value, x, y, *weights))
    return weighted_p.bind(*arrays, order=order)[0]


# ---- Types. JAX's own operations work out the shape, the sharding and the varying axes. ----


def _type_of(function: Callable[..., Any], types: Sequence[Any], dtype: DType) -> Any:
    (result,) = jax.make_jaxpr(function)(
        *(t.update(dtype=jnp.dtype(bool)) for t in types)
    ).out_avals
    return result.update(dtype=dtype, weak_type=False)


def _power_types(*types: Any, compute_dtype: DType, **_: Any) -> list[Any]:
    return [_type_of(jnp.logical_and, types, compute_dtype)]


def _partials_types(*types: Any, compute_dtype: DType, wanted: tuple[bool, bool]) -> list[Any]:
    return _power_types(*types, compute_dtype=compute_dtype) * sum(wanted)


def _transpose_types(*types: Any, axes: Shape, dtype: DType, **_: Any) -> list[Any]:
    return [_type_of(lambda a: a.transpose(axes), types, dtype)]


def _weighted_types(*types: Any, order: Order) -> list[Any]:
    return [_type_of(jnp.logical_and, types[:2], types[0].dtype)]


def _axpby_dtype(types: Sequence[Any], names: Sequence[str], dtype: DType | None) -> DType:
    """The dtype of the sum, before any conversion."""
    alpha, add, beta = map({name: t.dtype for name, t in zip(names, types[1:])}.get, NAMES)
    return steps_for(types[0].dtype, alpha, add, beta, dtype).total


def _axpby_types(*types: Any, names: Any, axes: Shape, dtype: DType | None, **_: Any) -> list[Any]:
    dtype = _axpby_dtype(types, names, None) if dtype is None else dtype
    return [
        _type_of(lambda a, *terms: reduce(jnp.logical_and, terms, a.transpose(axes)), types, dtype)
    ]


# ---- The work ----


def _stage_power(
    results: Any, on_gpu: bool, *inputs: Any, compute_dtype: DType, rounding: str, device: Any
) -> Any:
    if rounding == "correct" and not on_gpu and device in (None, "cpu"):
        raise ValueError(CORRECT_NEEDS_GPU)
    options = PowerOptions("unsafe", "C", compute_dtype, rounding=rounding, check=False)
    return callbacks.call(
        POWER, options, lambda outs, xs: (*outs, *xs, None), results, inputs, on_gpu, device
    )


def _stage_partials(
    results: Any, on_gpu: bool, *inputs: Any, compute_dtype: DType, wanted: Any
) -> Any:
    def arrange(outs: Sequence[Any], buffers: Sequence[Any]) -> Sequence[Any]:
        weight = 1  # XLA multiplies by the tangents, so that it can transpose that step
        return outs[0], outs[1] if all(wanted) else None, weight, *buffers

    return callbacks.call(PARTIALS, wanted, arrange, results, inputs, on_gpu)


def _stage_transpose(
    results: Any, on_gpu: bool, *inputs: Any, axes: Shape, dtype: DType, device: Any
) -> Any:
    return callbacks.call(
        TRANSPOSE, (axes, dtype), lambda outs, xs: (*outs, *xs), results, inputs, on_gpu, device
    )


def _stage_axpby(
    results: Any, on_gpu: bool, *inputs: Any, names: Sequence[str], device: Any, **options: Any
) -> Any:
    def arrange(outs: Sequence[Any], buffers: Sequence[Any]) -> Sequence[Any]:
        return *outs, buffers[0], *map(dict(zip(names, buffers[1:])).get, NAMES)

    return callbacks.call(AXPBY, AxpbyOptions(**options), arrange, results, inputs, on_gpu, device)


def _stage_weighted(results: Any, on_gpu: bool, *inputs: Any, order: Order) -> Any:
    value, _, _, *weights = inputs
    return [calculus.weighted(jnp, weights, value, order)]


def _lower(stage: Any, on_gpu: bool, context: Any, *inputs: Any, **parameters: Any) -> Any:
    staged = partial(stage, context.avals_out, on_gpu)
    return mlir.lower_fun(staged, multiple_results=True)(context, *inputs, **parameters)


@lru_cache(maxsize=1024)
def _jitted(primitive: Any, **parameters: Any) -> Any:
    return jax.jit(partial(primitive.bind, **parameters))


def _run_eagerly(primitive: Any, *inputs: Any, **parameters: Any) -> Any:
    with jax.disable_jit(False):
        return _jitted(primitive, **parameters)(*inputs)


# ---- Derivatives ----


def _as(x: Any, dtype: DType) -> Any:
    x = x if jnp.issubdtype(dtype, jnp.complexfloating) else jnp.real(x)
    return jax.lax.convert_element_type(x, dtype)


def _given(tangents: Sequence[Any], dtype: DType) -> list[Any]:
    return [None if isinstance(tangent, ad.Zero) else _as(tangent, dtype) for tangent in tangents]


def _no_tangent(result: Any) -> Any:
    return ad.Zero(jax.typeof(result).to_tangent_aval())


def _power_jvp(primals: Any, tangents: Any, *, compute_dtype: DType, **rest: Any) -> Any:
    x, y = primals
    result = power(x, y, compute_dtype, **rest)
    if not jnp.issubdtype(compute_dtype, jnp.inexact):
        return [result], [_no_tangent(result)]
    changes = _given(tangents, compute_dtype)
    wanted = changes[0] is not None, changes[1] is not None
    fixed_x, fixed_y, fixed_result = jax.lax.stop_gradient((x, y, result))
    partials = iter(partials_p.bind(fixed_x, fixed_y, compute_dtype=compute_dtype, wanted=wanted))
    at, terms = (_as(x, compute_dtype), _as(y, compute_dtype)), []
    # The partials are PyTorch's at a base of zero. These are JAX's.
    if wanted[0]:
        undefined = (x == 0) & (y == 0) & jnp.issubdtype(y.dtype, jnp.inexact)
        slope = jnp.where(undefined, jnp.nan, next(partials))
        terms.append(_weighted(slope, *at, changes[0], order=BY_BASE))
    if wanted[1]:
        slope = jnp.where(x == 0, 0 * fixed_result, next(partials))
        terms.append(_weighted(slope, *at, changes[1], order=BY_EXPONENT))
    return [result], [total(terms)]


def _weighted_jvp(primals: Any, tangents: Any, *, order: Order) -> Any:
    value, x, y, *weights = primals
    _, dx, dy, *dweights = _given(tangents, value.dtype)
    terms = [
        _weighted(value, x, y, *weights[:i], change, *weights[i + 1 :], order=order)
        for i, change in enumerate(dweights)
        if change is not None
    ]
    wide = jnp.promote_types(value.dtype, jnp.float32)
    fixed_x, fixed_y = jax.lax.stop_gradient((_as(x, wide), _as(y, wide)))
    for change, higher in ((dx, raised(order, BY_BASE)), (dy, raised(order, BY_EXPONENT))):
        if change is not None:
            found = calculus.derivative(
                jnp, partial(power, compute_dtype=wide), fixed_x, fixed_y, higher
            )
            terms.append(_weighted(_as(found, value.dtype), x, y, *weights, change, order=higher))
    (result,) = weighted_p.bind(*primals, order=order)
    return [result], [total(terms) if terms else _no_tangent(result)]


def _weighted_back(cotangents: Any, *inputs: Any, order: Order) -> Any:
    """It is linear in one of its weights, whose place the cotangent takes."""
    (cotangent,), is_linear = cotangents, list(map(ad.is_undefined_primal, inputs))
    if isinstance(cotangent, ad.Zero):
        return [None] * len(inputs)
    found = _weighted(*(cotangent if own else x for x, own in zip(inputs, is_linear)), order=order)
    return [found if own else None for own in is_linear]


def _transpose_jvp(primals: Any, tangents: Any, **parameters: Any) -> Any:
    result = transpose(*primals, **parameters)
    if not jnp.issubdtype(result.dtype, jnp.inexact):
        return [result], [_no_tangent(result)]
    return [result], [transpose(*tangents, **parameters)]


def _transpose_back(cotangents: Any, a: Any, *, axes: Shape, dtype: DType, device: Any) -> Any:
    (cotangent,), wanted = cotangents, a.aval.dtype
    if isinstance(cotangent, ad.Zero):
        return [None]
    cotangent = cotangent if jnp.issubdtype(wanted, jnp.complexfloating) else cotangent.real
    return [transpose(cotangent, inverse(axes), wanted, device)]


def _permuted(x: Any, compute_dtype: DType, axes: Shape, conj: bool, device: Any) -> Any:
    moved = transpose(x, axes, compute_dtype, device)
    return jnp.conj(moved) if conj else moved


def _axpby_change(
    primals: dict[str, Any],
    changes: dict[str, Any],
    shape: Shape,
    compute_dtype: DType,
    **options: Any,
) -> Any:
    """In XLA's own arithmetic, which it can transpose. Both dicts are by name."""

    def factor(name: str, x: Any) -> Any:
        return _permuted(x, compute_dtype, **options) if name == "a" else _as(x, compute_dtype)

    terms = []
    for name, change in changes.items():
        term, partner = factor(name, change), _PARTNERS[name]
        term = term * factor(partner, primals[partner]) if partner in primals else term
        terms.append(jnp.broadcast_to(term, shape))
    return total(terms)


def _axpby_jvp(primals: Any, tangents: Any, *, names: Any, dtype: Any, **options: Any) -> Any:
    (result,) = axpby_p.bind(*primals, names=names, dtype=dtype, **options)
    if not jnp.issubdtype(result.dtype, jnp.inexact):
        return [result], [_no_tangent(result)]
    compute_dtype = jax.dtypes.canonicalize_dtype(_axpby_dtype(primals, names, dtype))
    changes = {n: t for n, t in zip(("a", *names), tangents) if not isinstance(t, ad.Zero)}
    given = dict(zip(("a", *names), primals))
    change = _axpby_change(given, changes, result.shape, compute_dtype, **options)
    return [result], [_as(change, result.dtype)]


def _axpby_back(cotangents: Any, *inputs: Any, names: Any, dtype: Any, **options: Any) -> Any:
    """For linear_transpose. A gradient transposes the steps of the rule above."""
    (cotangent,), given = cotangents, dict(zip(("a", *names), inputs))
    if isinstance(cotangent, ad.Zero):
        return [None] * len(inputs)
    linear = {name: x.aval for name, x in given.items() if ad.is_undefined_primal(x)}
    if any(_PARTNERS[name] in linear for name in linear):
        raise TypeError("transpose is not linear in both factors of a product")
    types = [linear.get(name, x) for name, x in given.items()]
    compute_dtype = jax.dtypes.canonicalize_dtype(_axpby_dtype(types, names, dtype))

    def linear_part(changes: dict[str, Any]) -> Any:
        change = _axpby_change(given, changes, cotangent.shape, compute_dtype, **options)
        return _as(change, cotangent.dtype)

    zeros = {name: ad.zeros_like_aval(aval) for name, aval in linear.items()}
    (found,) = jax.linear_transpose(linear_part, zeros)(cotangent)
    return [found.get(name) for name in given]


# ---- Batching: one launch for the whole batch, whose axis comes first ----


def _behind_batch(inputs: Any, dims: Any) -> list[Any]:
    """Arrays that broadcast together as their samples do."""
    rank = max(x.ndim - (dim is not None) for x, dim in zip(inputs, dims))
    return [
        x
        if dim is None
        else jnp.expand_dims(jnp.moveaxis(x, dim, 0), tuple(range(1, rank + 2 - x.ndim)))
        for x, dim in zip(inputs, dims)
    ]


def _batch_broadcasting(primitive: Any, inputs: Any, dims: Any, **parameters: Any) -> Any:
    results = primitive.bind(*_behind_batch(inputs, dims), **parameters)
    return results, [0] * len(results)


def _batch_weighted(inputs: Any, dims: Any, *, order: Order) -> Any:
    return [_weighted(*_behind_batch(inputs, dims), order=order)], [0]


def _batch_transpose(inputs: Any, dims: Any, *, axes: Shape, **rest: Any) -> Any:
    return [transpose(inputs[0], behind_batch(axes, dims[0]), **rest)], [0]


def _batch_axpby(inputs: Any, dims: Any, *, axes: Shape, **rest: Any) -> Any:
    size = next(x.shape[dim] for x, dim in zip(inputs, dims) if dim is not None)
    a, *terms = _behind_batch(inputs, dims)
    a = jnp.broadcast_to(a, (size, *a.shape)) if dims[0] is None else a
    return axpby_p.bind(a, *terms, axes=behind_batch(axes, 0), **rest), [0]


for _primitive, _stage, _types, _jvp, _batch in (
    (power_p, _stage_power, _power_types, _power_jvp, partial(_batch_broadcasting, power_p)),
    (partials_p, _stage_partials, _partials_types, None, partial(_batch_broadcasting, partials_p)),
    (weighted_p, _stage_weighted, _weighted_types, _weighted_jvp, _batch_weighted),
    (transpose_p, _stage_transpose, _transpose_types, _transpose_jvp, _batch_transpose),
    (axpby_p, _stage_axpby, _axpby_types, _axpby_jvp, _batch_axpby),
):
    _primitive.multiple_results = True
    _primitive.def_impl(partial(_run_eagerly, _primitive))
    _primitive.def_abstract_eval(_types)
    if _jvp:  # the partials are only ever taken of fixed values
        ad.primitive_jvps[_primitive] = _jvp
    batching.primitive_batchers[_primitive] = _batch
    for _platform in ("cpu", "cuda"):
        _rule = partial(_lower, _stage, _platform == "cuda")
        mlir.register_lowering(_primitive, _rule, platform=_platform)
ad.primitive_transposes[transpose_p] = _transpose_back
ad.primitive_transposes[weighted_p] = _weighted_back
ad.primitive_transposes[axpby_p] = _axpby_back
