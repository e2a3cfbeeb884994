"""PyTorch, JAX and other DLPack producers: on the GPU where there is one, and on the CPU always."""

import gc
import weakref
from types import SimpleNamespace

import cupy
import numpy as np
import pytest

import cupyops

from ..helpers import BFLOAT16, assert_close, assert_same, gpu, numbers, torch_capture

VALUES = numbers((130, 3, 70))
each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@each_device
class TestTorch:
    @pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int32", "complex64"])
    def test_same_type_out(self, torch, device, dtype, launches):
        x = torch.from_numpy(VALUES).to(device, getattr(torch, dtype))[1:, :, ::2]
        moved, squared = cupyops.transpose(x, (2, 0, 1)), cupyops.power(x, 2)
        assert (type(moved), moved.device, moved.is_contiguous()) == (torch.Tensor, x.device, True)
        assert torch.equal(moved, x.permute(2, 0, 1))
        torch.testing.assert_close(squared, x * x)
        assert len(launches) == (2 if device == "cuda" else 0)

    @pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "bool"])
    def test_one_byte_transposes(self, torch, device, dtype):
        x = torch.from_numpy(VALUES).to(device).to(getattr(torch, dtype))
        result = cupyops.transpose(x)
        assert result.dtype == x.dtype
        assert torch.equal(result.view(torch.uint8), x.view(torch.uint8).permute(2, 1, 0))

    def test_out_and_views_share_memory(self, torch, device):
        x = torch.from_numpy(VALUES).to(device, copy=True)
        version = x._version
        assert cupyops.power(x, 2, out=x) is x
        assert x._version > version
        assert_same(x.cpu().numpy(), VALUES * VALUES)
        assert cupyops.transpose(x, copy=False).data_ptr() == x.data_ptr()

    def test_empty_and_zero_rank(self, torch, device):
        assert cupyops.transpose(torch.ones(0, 3, device=device)).shape == (3, 0)
        assert cupyops.power(torch.tensor(3.0, device=device), 2).item() == 9

    def test_lazy_conjugation_and_negation(self, torch, device):
        z = torch.tensor([[1 + 2j, 3 - 4j]], device=device)
        assert z.conj().imag.is_neg()
        assert cupyops.transpose(z.conj()).tolist() == [[1 - 2j], [3 + 4j]]
        assert cupyops.power(z.conj().imag, 3).tolist() == [[-8, 64]]
        cupyops.power(z.clone(), 2, out=z.conj())
        assert z.tolist() == [[-3 - 4j, -7 + 24j]]


@pytest.mark.gpu
def test_work_is_ordered_with_torchs_side_stream(torch):
    x = torch.zeros(2000, 2000, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # Loading a kernel and growing the pool both wait for the GPU, so do those first.
        cupyops.power(cupyops.transpose(x.add_(0)), 2)
        torch.cuda._sleep(400_000_000)
        x += 3
        result = cupyops.power(cupyops.transpose(x), 2)
        assert not torch.cuda.current_stream().query()
        assert (result == 9).all()


@pytest.mark.gpu
def test_a_torch_graph_replays(torch):
    x, graph = torch.ones(300, 200, device="cuda"), torch.cuda.CUDAGraph()
    cupyops.power(cupyops.transpose(x), 2)
    with torch_capture(graph):
        result = cupyops.power(cupyops.transpose(x), 2)
    x.fill_(5)
    graph.replay()
    assert (result == 25).all()


@pytest.mark.gpu
def test_torch_mixes_with_cupy_and_numpy(torch):
    x = torch.from_numpy(VALUES).cuda()
    for exponent in (gpu(VALUES), VALUES):
        assert_close(cupyops.power(x, exponent).cpu().numpy(), VALUES**VALUES)
    assert cupyops.asarray(x).data.ptr == x.data_ptr()


@each_device
class TestJax:
    @pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn"])
    def test_same_type_out(self, jax, device, dtype):
        values = VALUES.astype(dtype)
        x = jax.device_put(values, jax.devices(device)[0])
        moved = cupyops.transpose(x)
        assert isinstance(moved, jax.Array)
        assert moved.devices() == x.devices()
        assert np.asarray(moved).tobytes() == values.T.tobytes()
        if values.itemsize > 1:
            assert_same(np.asarray(cupyops.power(x, 2)), values * values)

    def test_refused_as_out(self, jax, device):
        x = jax.device_put(VALUES, jax.devices(device)[0])
        for call in (lambda: cupyops.power(x, 2, out=x), lambda: cupyops.copyto(x, 0)):
            with pytest.raises(TypeError, match="immutable"):
                call()


@pytest.mark.gpu
def test_work_is_ordered_with_a_slow_jax_producer(jax):
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, lambda i, x: x + 1, x))
    with cupy.cuda.Stream(non_blocking=True):
        result = cupyops.power(slow(jax.numpy.zeros((3000, 3000), "float32")), 2)
    assert (result == 4e6).all()


class Minimal:
    """A producer from before DLPack 1, with no other array protocol."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    @classmethod
    def from_dlpack(cls, exported):
        return cls((np if exported.__dlpack_device__()[0] == 1 else cupy).from_dlpack(exported))


@each_device
def test_any_producer_gets_its_own_type_back(device):
    x = (np.array if device == "cpu" else gpu)(VALUES)[::-1]
    result = cupyops.transpose(Minimal(x))
    assert type(result) is Minimal
    assert_same(result.array, VALUES[::-1].T)


@pytest.mark.gpu
def test_the_cuda_array_interface_stays_on_the_gpu():
    x = gpu(VALUES)
    foreign = SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)
    assert cupyops.power(foreign, 2, out=foreign) is foreign
    assert cupyops.asarray(foreign).data.ptr == x.data.ptr
    assert_same(cupyops.transpose(foreign).get(), (VALUES * VALUES).T)


def test_a_view_of_a_bare_producer():
    view = cupyops.transpose(Minimal(VALUES), copy=False).array
    assert np.shares_memory(view, VALUES)
    assert_same(view, VALUES.T)


def test_a_tensor_is_released_after_the_call():
    array = VALUES.copy()
    alive = weakref.ref(array)
    cupyops.power(Minimal(array), 2)
    del array
    gc.collect()
    assert alive() is None


def test_a_read_only_producer_is_refused_as_out():
    class Versioned(Minimal):
        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

    if np.lib.NumpyVersion(np.__version__) < "2.1.0":
        pytest.skip("this NumPy exports no read-only tensors")
    with pytest.raises(ValueError, match="read-only"):
        cupyops.power(2, 2, out=Versioned(np.frombuffer(bytes(8))))


def test_a_cpu_tensor_beside_a_gpu_array_is_uploaded(torch):
    exponent = torch.full((70,), 2, dtype=torch.bfloat16)
    x = VALUES.astype(BFLOAT16)
    assert_same(cupyops.power(gpu(x), exponent), x * x)
