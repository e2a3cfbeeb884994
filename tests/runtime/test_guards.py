"""Warm the cache, change one property of the call, and compare with a cold call.

`python -m tools.guards` removes each guard in turn, and checks that a test here fails.
"""

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._accelerate.torch import rules
from cupyops._core.device import H100
from cupyops._core.layout import contiguous
from cupyops._runtime import cache, calls, entry
from cupyops._runtime.driver import runtime
from cupyops._schedule.plan import FallbackError, Spec
from cupyops._traversals.policy import Target
from tools import guards

from ..conftest import EMULATED
from ..helpers import FLOAT8, assert_close, gpu, host, numbers, operation_of

power, transpose = cupyops.power, cupyops.transpose


class Subclass(cupy.ndarray):
    pass


def outcome(call, launches, facts):
    launches.clear()
    try:
        return facts(call()), list(launches)
    except (TypeError, ValueError, RuntimeError) as error:
        return repr(error)


def assert_unaffected(warm, changed, launches, facts):
    cold = outcome(changed, launches, facts)
    cache.clear()
    before = [outcome(warm, launches, facts) for _ in range(3)]
    assert before[0] == before[2] != cold, "the change must show"
    assert outcome(changed, launches, facts) == cold
    assert outcome(warm, launches, facts) == before[0]


def of_array(x):
    return type(x), x.shape, x.strides, x.dtype, x.data.device_id, host(x).tobytes()


def flat(size=64, dtype="f4"):
    return gpu(numbers(size, dtype))


def shifted_onto_itself(shift):
    x = flat(20_000)
    return power(x[:9000], 2, out=x[shift : shift + 9000])


def columns_onto_others(shift):
    """Their bytes interleave at any shift, and meet at one under 16."""
    x = flat((100, 64))
    return power(x[:, :16], 2, out=x[:, shift : shift + 16])


def on_gpu(index):
    if runtime().device_count < 2:
        pytest.skip("needs two GPUs")
    with runtime().on_device(index):
        x = flat()
    return power(x, 2)


ON_ARRAYS = {
    "shape": (lambda: transpose(flat((8, 8))), lambda: transpose(flat((8, 8))[:, :5])),
    "strides": (lambda: power(flat(), 2), lambda: power(flat(128)[::2], 2)),
    "dtype": (lambda: power(flat(), 2), lambda: power(flat(dtype="u4"), 2)),
    "type": (lambda: power(flat(), 2), lambda: power(flat().view(type=Subclass), 2)),
    "which subclass": (
        lambda: power(flat().view(type=Subclass), 2),
        lambda: power(flat().view(type=cupyops.ndarray), 2),
    ),
    "alignment": (lambda: power(flat(), 2), lambda: power(flat(65)[1:], 2)),
    "device": (lambda: on_gpu(0), lambda: on_gpu(1)),
    "overlap": (lambda: shifted_onto_itself(9600), lambda: shifted_onto_itself(8)),
    "harmless overlap": (lambda: shifted_onto_itself(0), lambda: shifted_onto_itself(8)),
    "distance": (lambda: columns_onto_others(16), lambda: columns_onto_others(8)),
    "Python scalar": (lambda: power(flat(dtype="u4"), 2), lambda: power(flat(dtype="u4"), 2.0)),
    "NumPy scalar": (lambda: power(flat(), np.float32(2)), lambda: power(flat(), np.float64(2))),
    "scalar's value": (lambda: power(flat(dtype="i4"), 2), lambda: power(flat(dtype="i4"), -2)),
    "options": (lambda: power(flat(), 2), lambda: power(flat(), 2, dtype="f8")),
    "mask": (
        lambda: power(flat(), 2, out=flat()),
        lambda: power(flat(), 2, out=flat(), where=gpu(np.arange(64) < 9)),
    ),
}


@pytest.mark.parametrize("changed", ON_ARRAYS)
def test_a_property_of_arrays(changed, launches):
    assert_unaffected(*ON_ARRAYS[changed], launches, of_array)


def test_arrays_that_overlap_are_set_apart(launches):
    """Without the guard a cold call would be as wrong as a warm one."""
    shifted_onto_itself(9600)
    assert_close(shifted_onto_itself(8), numbers(20_000)[:9000] ** 2)
    assert list(map(operation_of, launches)) == ["power", "copy", "power"]


def tensor_calls(torch, device):
    from torch.autograd import forward_ad
    from torch.utils._python_dispatch import TorchDispatchMode

    def values(size=64, dtype=torch.float32):
        return (torch.arange(size, device=device) + 1).to(dtype)

    def with_gradient(enabled):
        with torch.set_grad_enabled(enabled):
            return power(values().requires_grad_(), 2)

    def with_tangent():
        with forward_ad.dual_level():
            result = power(forward_ad.make_dual(values(), values()), 2)
            return torch.stack(forward_ad.unpack_dual(result))

    class Doubling(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments, keywords=None):
            result = function(*arguments, **keywords or {})
            return 2 * result if function.namespace == "cupyops" else result

    def under_a_mode():
        x = values()
        with Doubling():
            return power(x, 2)

    def without_memory():
        x = values()
        x.untyped_storage().resize_(0)
        return power(x, 2)

    def usual():
        return power(values(), 2)

    def complex_values():
        return values(dtype=torch.complex64) + 1j

    return {
        "shape": (lambda: transpose(values()), lambda: transpose(values()[:9])),
        "strides": (usual, lambda: power(values(128)[::2], 2)),
        "dtype": (usual, lambda: power(values(dtype=torch.int32), 2)),
        "alignment": (usual, lambda: power(values(65)[1:], 2)),
        "memory": (usual, without_memory),
        "conjugation": (
            lambda: power(complex_values(), 2),
            lambda: power(complex_values().conj(), 2),
        ),
        "requires_grad": (usual, lambda: with_gradient(True)),
        "gradient mode": (lambda: with_gradient(False), lambda: with_gradient(True)),
        "tangent": (usual, with_tangent),
        "dispatch mode": (usual, under_a_mode),
        "leaving a mode": (under_a_mode, usual),
        "tracer": (usual, lambda: torch.jit.trace(lambda x: power(x, 2), values())(2 * values())),
    }


@pytest.fixture
def tensors(request):
    """PyTorch, and the device whose tensors our kernels take."""
    torch = pytest.importorskip("torch")
    if EMULATED:
        request.getfixturevalue("emulated_tensors")
    return torch, "cpu" if EMULATED else "cuda"


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "changed",
    [
        *("shape", "strides", "dtype", "alignment", "memory", "conjugation", "requires_grad"),
        *("gradient mode", "tangent", "dispatch mode", "leaving a mode", "tracer"),
    ],
)
def test_a_property_of_tensors(changed, tensors, launches):
    def facts(x):
        return x.shape, x.stride(), x.dtype, x.requires_grad, x.tolist()

    assert_unaffected(*tensor_calls(*tensors)[changed], launches, facts)


@pytest.fixture
def plans(monkeypatch):
    """Grows by one for each plan that is made."""
    made, plan = [], entry.Entry._plan
    monkeypatch.setattr(entry.Entry, "_plan", lambda *given: (made.append(1), plan(*given))[1])
    cache.clear()
    return made


def test_a_tensor_that_comes_twice_is_planned_for_once(tensors, plans):
    torch, device = tensors
    x = torch.ones(9, device=device)
    for n in (9, 9, 9):
        assert power(part := x[:n], part).tolist() == [1] * n
    assert len(plans) == 1


def test_tensors_under_one_key_are_limited(tensors, plans, monkeypatch):
    torch, device = tensors
    monkeypatch.setattr(calls, "MAX_UNDER_A_KEY", 3)
    x = torch.ones(99, device=device)
    monkeypatch.setattr(calls, "MAX_RANK", 0)
    for step in (2, 3, 4, 5, 3, 2):
        transpose(x[::step][:9])
    assert len(plans) == 5


@pytest.mark.parametrize("dtype", FLOAT8, ids=str)
def test_a_librarys_conversion_to_float8_is_left_to_it(dtype):
    operands = contiguous((9,), dtype), contiguous((9,), np.dtype("f4")), None
    with pytest.raises(FallbackError, match="8-bit floats"):
        rules.prepare_copy(Spec((), operands, {}, Target.of(H100)))


@pytest.mark.parametrize("name", guards.GUARDS)
def test_the_list_of_guards_is_up_to_date(name):
    file, text, *_ = guards.GUARDS[name]
    assert (guards.ROOT / "cupyops" / file).read_text().count(text) == 1
