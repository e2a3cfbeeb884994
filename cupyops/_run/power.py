"""Powers of CuPy arrays."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._cuda import memory
from .._cuda.memory import Description, describe
from .._cuda.runtime import Array, device_facts, launcher, runtime
from .._plan.layout import DType, Layout
from .._plan.power import plan_negative_search
from .._rules import dtypes
from .._rules.overlap import danger_zone, in_step
from .._rules.power import Options, Resolved, resolve
from .transpose import PLANS_KEPT, assign, duplicate


class _Prepared(NamedTuple):
    device: int
    resolved: Resolved
    allocate: Callable[[], Array]
    launch: Callable[..., None] | None  # None if some elements are misaligned
    search: Callable[..., None] | None  # for a negative element of an exponent array
    dangers: tuple[range, ...]  # for the base, the exponent and the mask
    in_step: tuple[bool, ...]


def _layout(key: Any) -> Any:
    if type(key) is tuple:
        return Layout(*key[:4])
    return np.dtype(key) if key is not None and key not in (int, float, complex) else key


@lru_cache(maxsize=PLANS_KEPT)
def _prepare(
    base: Description | type,
    exponent: Description | type,
    out: Description | None,
    mask: Description | None,
    options: tuple[Any, ...],
) -> _Prepared:
    keys = (base, exponent, out, mask)
    device = memory.common_device({key[4] for key in keys if isinstance(key, tuple)})
    base_kind, exponent_kind, out_layout, mask_layout = map(_layout, keys)
    resolved = resolve(base_kind, exponent_kind, out_layout, mask_layout, Options(*options))
    launch = search = None
    if all(layout.aligned for layout in resolved[:4] if layout):
        launch = launcher(resolved.plan(device_facts(device))._launch, device)
        if resolved.checked and resolved.exponent:
            search = negative_search(
                resolved.exponent, resolved.mask, resolved.number, resolved.count, device
            )
    dangers = tuple(danger_zone(resolved.out, a) if a else range(0) for a in resolved[1:4])
    steps = tuple(bool(a and in_step(resolved.out, a)) for a in resolved[1:4])
    return _Prepared(
        device, resolved, memory.allocator(resolved.out), launch, search, dangers, steps
    )


def negative_search(
    exponent: Layout, mask: Layout | None, number: DType, count: int | None, device: int
) -> Callable[[Array, Array], None]:
    """A function of an exponent array and a mask that raises if a negative exponent is in use."""
    launch = launcher(plan_negative_search(exponent, mask, number, count)._launch, device)

    def search(exponents: Array, chosen: Array) -> None:
        if runtime().capturing():
            raise RuntimeError(
                "looking for negative integer exponents waits for the GPU, which CUDA graph "
                "capture does not allow: pass check=False"
            )
        found = np.zeros(1, bool)
        flag = memory.upload(found)
        launch(flag, exponents, chosen)
        runtime().read(flag, found)
        if found[0]:
            raise ValueError(dtypes.NEGATIVE_EXPONENT)

    return search


@lru_cache(maxsize=256, typed=True)
def _scalar_argument(scalar: Any, number: DType, refuse_negative: bool, text: str) -> np.void:
    """`text` tells zeros of different signs apart, which compare equal."""
    value = dtypes.as_number(scalar, number)
    if refuse_negative and value < 0:
        raise ValueError(dtypes.NEGATIVE_EXPONENT)
    return np.void(value.tobytes())


def _scalar(scalar: Any, number: DType, refuse_negative: bool) -> np.void:
    plain = scalar and type(scalar) in (int, float)
    return _scalar_argument(scalar, number, refuse_negative, "" if plain else repr(scalar))


def power(base: Any, exponent: Any, out: Array, mask: Array, options: tuple[Any, ...]) -> Array:
    """Operands are arrays, or Python or NumPy scalars. `options` has the fields of Options."""
    cuda = runtime()
    first: Any = describe(base) if isinstance(base, cuda.ndarray) else type(base)
    second: Any = describe(exponent) if isinstance(exponent, cuda.ndarray) else type(exponent)
    device, resolved, allocate, launch, search, dangers, steps = _prepare(
        first,
        second,
        None if out is None else describe(out),
        None if mask is None else describe(mask),
        options,
    )
    if device != cuda.current_device():
        with cuda.on_device(device):
            return power(base, exponent, out, mask, options)
    if launch is None:
        return _through_aligned_copies(base, exponent, out, mask, options)
    if out is None:
        out = allocate()
    else:
        start = out.data.ptr
        for index, operand in enumerate((base, exponent, mask)):
            if not dangers[index] or (steps[index] and start == operand.data.ptr):
                continue
            if start - operand.data.ptr in dangers[index] and memory.clobbers(out, operand):
                inputs = [base, exponent, mask]
                inputs[index] = duplicate(operand)
                return power(inputs[0], inputs[1], out, inputs[2], options)
    if resolved.base is None:
        base = _scalar(base, resolved.number, False)
    if resolved.exponent is None:
        exponent = _scalar(exponent, resolved.number, resolved.checked)
    elif search:
        search(exponent, mask)
    launch(out, base, exponent, mask)
    return out


def _through_aligned_copies(
    base: Any, exponent: Any, out: Array, mask: Array, options: tuple[Any, ...]
) -> Array:
    def aligned(x: Any) -> Any:
        misaligned = isinstance(x, runtime().ndarray) and not memory.layout_of(x).aligned
        return duplicate(x) if misaligned else x

    result = power(aligned(base), aligned(exponent), aligned(out), mask, options)
    return result if out is None or result is out else assign(out, result)
