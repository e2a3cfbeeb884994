"""accelerate() on PyTorch. With no GPU it hooks the CPU's kernels, and the emulator runs ours."""

import ctypes
import warnings
from pathlib import Path
from types import SimpleNamespace

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._accelerate import refusals
from cupyops._runtime.entry import Entry

from .. import programs
from ..conftest import EMULATED
from ..helpers import (
    DTYPES,
    FLOAT8,
    assert_same_bits,
    hard_to_convert,
    numbers,
    operation_of,
    torch_capture,
)
from .test_accelerate import outcome

torch = pytest.importorskip("torch")
DEVICE = "cpu" if EMULATED else "cuda"


def fill_cpu_stubs():
    """PyTorch leaves a stub's pointer for the CPU empty, and picks a kernel at each call."""
    library = ctypes.CDLL(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so")
    for name, arguments in {
        "copy_stub": "14TensorIteratorEb",
        "pow_tensor_tensor_stub": "18TensorIteratorBaseE",
        "pow_tensor_scalar_stub": "18TensorIteratorBaseERKN3c106ScalarE",
    }.items():
        kind = f"{name}_DECLARE_DISPATCH_type"
        default = f"_ZN2at6native12DispatchStubIPFvRNS_{arguments}ENS0_{len(kind)}{kind}EE7DEFAULTE"
        stub = ctypes.c_void_p.in_dll(library, f"_ZN2at6native{len(name)}{name}E")
        stub.value = ctypes.c_void_p.in_dll(library, default).value


@pytest.fixture(autouse=True)
def _hooked_device(request, monkeypatch, every_call_taken):
    from cupyops._accelerate.torch import hooks as torch_hooks

    if EMULATED:
        request.getfixturevalue("emulated_tensors")
        monkeypatch.setattr(torch_hooks, "ON_CPU", True)
        fill_cpu_stubs()


def draw(*shape):
    return torch.from_numpy(numbers(shape or (6, 5, 8, 9))).to(DEVICE)


def turned(x):
    return x.permute(0, 2, 3, 1)


CALLS = {
    "contiguous": ("copy", lambda x: turned(x).contiguous()),
    "channels last": ("copy", lambda x: x.contiguous(memory_format=torch.channels_last)),
    "clone of a slice": ("copy", lambda x: turned(x)[:, ::2].clone()),
    "reshape": ("copy", lambda x: turned(x).reshape(-1, 5)),
    "to": ("copy", lambda x: turned(x).to(torch.float64)),
    "copy_": ("copy", lambda x: x[1:].copy_(x[0].flip(0))),
    "tensor ** tensor": ("power", lambda x: turned(x) ** turned(x)[0]),
    "tensor ** scalar": ("power", lambda x: turned(x) ** 2.2),
    "tensor ** a host scalar": ("power", lambda x: x ** torch.tensor(2.2, dtype=torch.float64)),
    "scalar ** tensor": ("power", lambda x: torch.pow(2, turned(x))),
    "pow_": ("power", lambda x: x.pow_(1.5).pow_(x)),
    "out": (
        "power",
        lambda x: torch.pow(2, torch.pow(x, 3, out=x), out=torch.pow(x, x[0] * 0, out=x)),
    ),
    "square": ("power", torch.square),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_hook_catches_its_calls(name, launches):
    operation, call = CALLS[name]
    wanted, x = call(draw()), draw()
    with cupyops.accelerate("torch") as use:
        got = call(x)
    assert operation in map(operation_of, launches)
    assert operation in [row.operation for row in use.report().taken]
    torch.testing.assert_close(got, wanted, rtol=1e-5, atol=0, check_stride=True)
    assert got._version == wanted._version
    count = len(launches)
    call(draw())
    assert len(launches) == count


def test_gradients_and_autocast_stay_pytorchs():
    def work():
        x, y = draw().requires_grad_(), draw(5).requires_grad_()
        with torch.autocast(DEVICE, torch.bfloat16):
            result = (turned(x).contiguous() @ torch.eye(5, device=DEVICE)) ** y
        tangent = torch.func.jvp(lambda a: turned(a).contiguous() ** 2.5, (x,), (x,))[1]
        return result, tangent, *torch.autograd.grad(result.sum(), (x, y))

    wanted = work()
    with cupyops.accelerate("torch") as use:
        torch.testing.assert_close(work(), wanted, rtol=1e-2, atol=1e-3)
    assert len(use.report().taken) == 2


def test_compiled_code_and_what_runs_between_its_graphs():
    def work(x):
        y = turned(x).contiguous() ** 2.5
        torch._dynamo.graph_break()
        return cupyops.power.reduce(turned(y).reshape(2, -1) / 20)

    wanted = work(draw())
    with cupyops.accelerate("torch"):
        compiled = torch.compile(work, backend="aot_eager" if EMULATED else "inductor")
        torch.testing.assert_close(compiled(draw()), wanted)
    with torch._dispatch.python.enable_python_dispatcher():  # as any later compilation does
        assert torch.equal(draw().clone().copy_(draw()), draw())


LEFT = [
    (refusals.NOT_REAL, lambda x: x.long() ** -x.long()),
    (refusals.NOT_REAL, lambda x: torch.pow(300, turned(x).to(torch.int8))),
    (refusals.NOT_REAL, lambda x: (1 + 1j) ** x),
    (refusals.SQUARE_ROOT, lambda x: (x * -0.0) ** -0.5),
    (refusals.SQUARE_ROOT, lambda x: x**-1),
    (refusals.UNUSUAL, lambda x: x.half() ** 1e6),
    ("overlap", lambda x: turned(x)[1:, :, ::2].copy_(turned(x)[:-1, :, ::2])[:0]),
    ("floats to integers", lambda x: turned(x * -1e20).to(torch.int16)),
    (refusals.NOT_PLAIN, lambda x: turned(x * 1j).conj().contiguous().resolve_conj()),
    (refusals.NOT_PLAIN, lambda x: turned(x.view(torch.complex32)).contiguous().view(torch.int32)),
]


@pytest.mark.parametrize(("reason", "call"), LEFT)
def test_what_would_change_is_left(reason, call):
    wanted, x = outcome(call, draw(), on_warning="ignore"), draw()
    with cupyops.accelerate("torch") as use:
        got = outcome(call, x, on_warning="ignore")
    assert any(reason in row.reason for row in use.report().left)
    if type(wanted) is tuple:
        assert got == wanted
    else:
        torch.testing.assert_close(got, wanted, rtol=0, atol=0, check_stride=True, equal_nan=True)


def zero_gradient(x):
    w = x[0, 0].clone().requires_grad_()
    for _ in range(3):
        torch.sgn(w.T).sum().backward()
    return w.grad


def named(x):
    result = (turned(x).refine_names("n", "h", "w", "c").contiguous() ** 2).to(torch.float64)
    assert result.names == ("n", "h", "w", "c")
    return result.rename(None)


def traced(x):
    with warnings.catch_warnings(action="error", category=torch.jit.TracerWarning):
        function = torch.jit.trace(lambda a: torch.empty_like(a).copy_(a.flip(0)[:1]) ** 2, x)
    return function(x + 1)


AS_WITHOUT = {
    "a gradient of zeros with no memory": zero_gradient,
    "a number that does not fit": lambda x: torch.isin(300, x.new_tensor([44], dtype=torch.uint8)),
    "an out that is resized": lambda x: torch.pow(turned(x), x.new_ones(5), out=x.new_empty(0)),
    "its strides under a scalar": lambda x: torch.pow(2.0, (x * 0).mT + 3, out=x.new_empty(0)),
    "named tensors": named,
    "jit.trace": traced,
    "a negative integer exponent": lambda x: x.long() ** -1,
    "an out of the wrong shape": lambda x: x[0].pow_(x),
    "a broadcast out": lambda x: x[:1].expand(3, -1, -1, -1).copy_(x[3:]),
    "a partial overlap": lambda x: x.flatten()[1:].pow_(x.flatten()[:-1]),
    "a number as the source": lambda x: x.copy_(2.2),
    "an empty power": lambda x: x[:0] ** 2.5,
    "a sparse tensor": lambda x: (x.to_sparse().double() ** 2).to_dense(),
}


@pytest.mark.parametrize("name", AS_WITHOUT)
def test_pytorch_does_all_but_the_launch(name):
    wanted, x = outcome(AS_WITHOUT[name], draw(), on_warning="ignore"), draw()
    with cupyops.accelerate("torch"):
        got = outcome(AS_WITHOUT[name], x, on_warning="ignore")
    if type(wanted) is tuple:
        assert got == wanted
    else:
        torch.testing.assert_close(got, wanted, rtol=0, atol=0, check_stride=True)


def as_tensor(values):
    raw = torch.from_numpy(values.view("u1")).to(DEVICE)
    return raw.view(getattr(torch, values.dtype.name))


@pytest.mark.parametrize("source", ["f8", "i4"] if EMULATED else [*DTYPES, *FLOAT8], ids=str)
def test_conversions_have_pytorchs_bits(source):
    x = as_tensor(hard_to_convert(source)).expand(2, -1)
    names = ["float16", "bfloat16"] if EMULATED else [dtype.name for dtype in DTYPES]
    for name in names:
        with warnings.catch_warnings(action="ignore"):  # of imaginary parts
            wanted = x.new_empty(x.T.shape, dtype=getattr(torch, name)).copy_(x.T)
            with cupyops.accelerate("torch") as use:
                got = torch.empty_like(wanted).copy_(x.T)
        assert use.report().taken or not EMULATED
        assert_same_bits(*(y.view(torch.uint8).cpu().numpy().view(name) for y in (got, wanted)))


def test_an_interrupt_inside_the_hook_reaches_the_program(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(Entry, "ready", interrupt)
    x = draw()
    with cupyops.accelerate("torch"), pytest.raises(KeyboardInterrupt):
        x**2.5


def test_without_a_compiler_pytorch_is_left_after_one_warning(monkeypatch, tmp_path, launches):
    from cupyops._accelerate.torch import hook_library
    from cupyops._runtime import tally

    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(
        hook_library, "_library_or_error", hook_library._library_or_error.__wrapped__
    )
    monkeypatch.setattr(tally, "counted_elsewhere", set())
    with pytest.warns(RuntimeWarning, match="20 compiler") as caught, cupyops.accelerate("torch"):
        assert torch.equal(draw() ** 2, draw() * draw())
    assert ([warning.filename for warning in caught], launches) == ([__file__], [])


@pytest.mark.gpu
def test_a_transfer_lets_other_threads_run():
    x, ticks = draw(2048, 2048), []
    with cupyops.accelerate("torch"):
        x.T.cpu()
        torch.cuda._sleep(400_000_000)
        # Queued behind that, it needs the interpreter while this thread waits for the copy.
        cupy.cuda.Stream.null.launch_host_func(ticks.append, "ran")
        assert torch.equal(x.T.cpu(), x.cpu().T)
    assert ticks == ["ran"]


@pytest.mark.parametrize("number", [1, 2.5, True, 300])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16])
def test_operators_that_wrap_a_number_still_work(number, dtype):
    def work():
        edges = torch.arange(5, device=DEVICE, dtype=dtype)
        found = torch.searchsorted(edges, number, right=True), torch.bucketize(number, edges)
        powers = number**edges, torch.float_power(number, edges), torch.ldexp(edges, edges.int())
        return *found, torch.isin(number, edges), *powers, torch.where(edges > 2, number, edges)

    wanted = outcome(work)
    with cupyops.accelerate("torch"):
        got = outcome(work)
    if isinstance(wanted[0], type):
        assert got == wanted
    else:
        torch.testing.assert_close(got, wanted)


def test_small_and_contiguous_copies_are_left(monkeypatch, launches):
    monkeypatch.setattr(refusals, "MIN_TENSOR_BYTES", 5000)
    x = draw()
    with cupyops.accelerate("torch") as use:
        assert torch.equal(turned(x)[:1].contiguous(), turned(x.clone())[:1])
    assert [(row.calls, row.bytes) for row in use.report().left] == [(1, 8640), (1, 1440)]
    assert not launches


@pytest.mark.gpu
def test_side_streams_and_graphs():
    x, graph = draw(64, 65, 66, 3), torch.cuda.CUDAGraph()
    with cupyops.accelerate() as use, torch_capture(graph):
        result = turned(x).contiguous() ** 2.5
    x.add_(1)
    graph.replay()
    torch.testing.assert_close(result, turned(x) ** 2.5)
    assert len(use.report().taken) == 2


TORCH = SimpleNamespace(
    permute=lambda x, axes: x.permute(list(axes)),
    broadcast_to=torch.broadcast_to,
    copy=torch.clone,
    contiguous=lambda x: x.contiguous(),
    convert=lambda x, dtype: x.to(dtype),
    zeros=lambda shape, dtype: torch.zeros(shape, dtype=dtype, device=DEVICE),
    power=torch.pow,
)


def memory_of(x):
    return x.untyped_storage().data_ptr()


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_are_the_same_with_it_on_and_off(seed):
    dtypes = [torch.float32, torch.int32, *([] if EMULATED else [torch.float64, torch.float16])]
    values, steps = programs.random_program(seed, dtypes)
    x = torch.from_numpy(values).to(DEVICE)
    for step in steps:
        twin = x.new_empty(0).set_(
            x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride()
        )
        wanted = outcome(programs.take_step, TORCH, x, step)
        with cupyops.accelerate("torch"):
            got = outcome(programs.take_step, TORCH, twin, step)
        if type(wanted) is tuple:
            assert got == wanted, step
            continue
        assert (type(got), got.dtype, got.stride()) == (
            type(wanted),
            wanted.dtype,
            wanted.stride(),
        ), step
        assert (memory_of(got) == memory_of(twin)) == (memory_of(wanted) == memory_of(x)), step
        source = np.dtype(str(x.dtype).removeprefix("torch."))
        programs.assert_same_but_last_bits(got.cpu().numpy(), wanted.cpu().numpy(), source)
        x = wanted
