"""The primitives, with their types, derivatives and batching rules. Each returns a list."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ..._adapters.operations import BLEND, POWER, SLOPES, TRANSPOSE
from ..._core.dtypes import DType
from ..._core.layout import Shape
from ..._rules.blending import NAMES, BlendOptions, steps_for
from ..._rules.elementwise import CORRECT_NEEDS_GPU, PowerOptions
from ..._rules.shapes import behind_batch, inverse
from ..calculus import Calculus, total
from . import callbacks

power_p, slopes_p, transpose_p, blend_p = (
    Primitive(f"cupyops_{name}") for name in ("power", "slopes", "transpose", "blend")
)


def power(
    x: Any, y: Any, number: DType, rounding: str = "faithful", device: str | None = None
) -> Any:
    return power_p.bind(x, y, number=number, rounding=rounding, device=device)[0]


def _slopes(x: Any, y: Any, number: DType, wanted: tuple[bool, bool]) -> list[Any]:
    """By the base and by the exponent; None for one that is not wanted."""
    found = iter(slopes_p.bind(x, y, number=number, wanted=wanted))
    return [next(found) if is_wanted else None for is_wanted in wanted]


def transpose(a: Any, axes: Shape, dtype: DType, device: str | None = None) -> Any:
    return transpose_p.bind(a, axes=axes, dtype=dtype, device=device)[0]


def blend(
    a: Any, terms: dict[str, Any], axes: Shape, dtype: DType, conj: bool, device: str | None
) -> Any:
    """`terms` are those of alpha, add and beta that are given, in that order."""
    options = {"axes": axes, "dtype": dtype, "conj": conj, "device": device}
    return blend_p.bind(a, *terms.values(), names=tuple(terms), **options)[0]


# ---- Types. JAX's own operations work out the shape, the sharding and the varying axes. ----


def _type_of(function: Callable[..., Any], types: Sequence[Any], dtype: DType) -> Any:
    (result,) = jax.make_jaxpr(function)(
        *(t.update(dtype=jnp.dtype(bool)) for t in types)
    ).out_avals
    return result.update(dtype=dtype, weak_type=False)


def _power_types(*types: Any, number: DType, **_: Any) -> list[Any]:
    return [_type_of(jnp.logical_and, types, number)]


def _slopes_types(*types: Any, number: DType, wanted: tuple[bool, bool]) -> list[Any]:
    return _power_types(*types, number=number) * sum(wanted)


def _transpose_types(*types: Any, axes: Shape, dtype: DType, **_: Any) -> list[Any]:
    return [_type_of(lambda a: a.transpose(axes), types, dtype)]


def _blend_types(*types: Any, axes: Shape, dtype: DType, **_: Any) -> list[Any]:
    return [
        _type_of(lambda a, *terms: reduce(jnp.logical_and, terms, a.transpose(axes)), types, dtype)
    ]


# ---- The work ----


def _stage_power(
    results: Any, on_gpu: bool, *inputs: Any, number: DType, rounding: str, device: Any
) -> Any:
    if rounding == "correct" and not on_gpu and device in (None, "cpu"):
        raise ValueError(CORRECT_NEEDS_GPU)
    options = PowerOptions("unsafe", "C", number, rounding=rounding, check=False)
    return callbacks.call(
        POWER, options, lambda outs, xs: (*outs, *xs, None), results, inputs, on_gpu, device
    )


def _stage_slopes(results: Any, on_gpu: bool, *inputs: Any, number: DType, wanted: Any) -> Any:
    def arrange(outs: Sequence[Any], buffers: Sequence[Any]) -> Sequence[Any]:
        weight = 1  # XLA multiplies by the tangents, so that it can transpose that step
        return outs[0], outs[1] if all(wanted) else None, weight, *buffers

    return callbacks.call(SLOPES, wanted, arrange, results, inputs, on_gpu)


def _stage_transpose(
    results: Any, on_gpu: bool, *inputs: Any, axes: Shape, dtype: DType, device: Any
) -> Any:
    return callbacks.call(
        TRANSPOSE, (axes, dtype), lambda outs, xs: (*outs, *xs), results, inputs, on_gpu, device
    )


def _stage_blend(
    results: Any, on_gpu: bool, *inputs: Any, names: Sequence[str], device: Any, **options: Any
) -> Any:
    def arrange(outs: Sequence[Any], buffers: Sequence[Any]) -> Sequence[Any]:
        return *outs, buffers[0], *map(dict(zip(names, buffers[1:])).get, NAMES)

    return callbacks.call(BLEND, BlendOptions(**options), arrange, results, inputs, on_gpu, device)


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
    return (x if jnp.issubdtype(dtype, jnp.complexfloating) else x.real).astype(dtype)


def _given(tangents: Sequence[Any], dtype: DType) -> list[Any]:
    return [None if isinstance(tangent, ad.Zero) else _as(tangent, dtype) for tangent in tangents]


def _no_tangent(result: Any) -> Any:
    return ad.Zero(jax.typeof(result).to_tangent_aval())


def _power_jvp(primals: Any, tangents: Any, *, number: DType, **rest: Any) -> Any:
    x, y = primals
    result = power(x, y, number, **rest)
    if not jnp.issubdtype(number, jnp.inexact):
        return [result], [_no_tangent(result)]
    dx, dy = _given(tangents, number)
    by_base, by_exponent = _slopes(x, y, number, (dx is not None, dy is not None))
    # The slopes are PyTorch's at a base of zero. These are JAX's.
    terms = []
    if dx is not None:
        undefined = (x == 0) & (y == 0) & jnp.issubdtype(y.dtype, jnp.inexact)
        terms.append(dx * jnp.where(undefined, jnp.nan, by_base))
    if dy is not None:
        terms.append(dy * jnp.where(x == 0, 0 * jax.lax.stop_gradient(result), by_exponent))
    return [result], [total(terms)]


def _slopes_jvp(primals: Any, tangents: Any, *, number: DType, wanted: tuple[bool, bool]) -> Any:
    calculus = Calculus(
        power=partial(power, number=number),
        slopes=lambda x, y: tuple(_slopes(x, y, number, (True, True))),
        log=jnp.log,
        where=jnp.where,
    )
    x, y = (_as(primal, number) for primal in primals)
    dx, dy = _given(tangents, number)
    changes = calculus.change_of_slopes(x, y, dx, dy, wanted)
    results = slopes_p.bind(*primals, number=number, wanted=wanted)
    return results, [change for change in changes if change is not None]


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


def _blend_jvp(primals: Any, tangents: Any, **parameters: Any) -> Any:
    """XLA does the arithmetic on the tangents, so that it can transpose those steps."""
    (result,) = blend_p.bind(*primals, **parameters)
    if not jnp.issubdtype(result.dtype, jnp.inexact):
        return [result], [_no_tangent(result)]
    given = dict(zip(("a", *parameters["names"]), primals))
    number = steps_for(
        primals[0].dtype, *(getattr(given.get(n), "dtype", None) for n in NAMES)
    ).total
    changes = dict(zip(given, _given(tangents, number)))
    values = {name: x.astype(number) for name, x in given.items()}

    def permuted(x: Any) -> Any:
        moved = transpose(x, parameters["axes"], number, parameters["device"])
        return jnp.conj(moved) if parameters["conj"] else moved

    terms = []
    for name, partner in (("a", "alpha"), ("alpha", "a"), ("add", "beta"), ("beta", "add")):
        if (change := changes.get(name)) is not None:
            term = permuted(change) if name == "a" else change
            if partner in values:
                term = term * (permuted(values["a"]) if partner == "a" else values[partner])
            terms.append(jnp.broadcast_to(term, result.shape))
    return [result], [_as(total(terms), result.dtype)]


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


def _batch_transpose(inputs: Any, dims: Any, *, axes: Shape, **rest: Any) -> Any:
    return [transpose(inputs[0], behind_batch(axes, dims[0]), **rest)], [0]


def _batch_blend(inputs: Any, dims: Any, *, axes: Shape, **rest: Any) -> Any:
    size = next(x.shape[dim] for x, dim in zip(inputs, dims) if dim is not None)
    a, *terms = _behind_batch(inputs, dims)
    a = jnp.broadcast_to(a, (size, *a.shape)) if dims[0] is None else a
    return blend_p.bind(a, *terms, axes=behind_batch(axes, 0), **rest), [0]


for _primitive, _stage, _types, _jvp, _batch in (
    (power_p, _stage_power, _power_types, _power_jvp, partial(_batch_broadcasting, power_p)),
    (slopes_p, _stage_slopes, _slopes_types, _slopes_jvp, partial(_batch_broadcasting, slopes_p)),
    (transpose_p, _stage_transpose, _transpose_types, _transpose_jvp, _batch_transpose),
    (blend_p, _stage_blend, _blend_types, _blend_jvp, _batch_blend),
):
    _primitive.multiple_results = True
    _primitive.def_impl(partial(_run_eagerly, _primitive))
    _primitive.def_abstract_eval(_types)
    ad.primitive_jvps[_primitive] = _jvp
    batching.primitive_batchers[_primitive] = _batch
    for _platform in ("cpu", "cuda"):
        _rule = partial(_lower, _stage, _platform == "cuda")
        mlir.register_lowering(_primitive, _rule, platform=_platform)
ad.primitive_transposes[transpose_p] = _transpose_back
