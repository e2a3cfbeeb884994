"""Only the bytes of `out` are written, and only where their owner allows it."""

from types import SimpleNamespace

import cupy
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import cupyops
from cupyops._backends.cupy import arrays as cupy_arrays
from cupyops._backends.host import lanes
from cupyops._core.layout import Layout
from cupyops._core.views import host_layout

from ..helpers import assert_same, gpu, host, numbers

RECORDS = np.dtype([("a", "i2"), ("b", "i2"), ("c", "f8"), ("d", "u1", 4)])
NESTED = np.dtype(
    {"names": ["x"], "formats": [(RECORDS[["b"]], 2)], "offsets": [4], "itemsize": 40}
)


def raw_view(buffer, model, offset=0):
    """`model`'s shape, strides and dtype, over a GPU buffer."""
    layout = Layout(model.shape, model.strides, model.dtype)
    return cupy_arrays.empty(layout, buffer.data + offset)


WRITERS = {
    "transpose": lambda xp, out, a, mask: xp.transpose(a.T, out=out),
    "copyto": lambda xp, out, a, mask: xp.copyto(out, a),
    "a masked copyto": lambda xp, out, a, mask: xp.copyto(out, a, where=mask),
    "a fill": lambda xp, out, a, mask: xp.copyto(out, np.ones((), out.dtype)),
}


@pytest.mark.parametrize("dtype", [RECORDS[["a", "c"]], RECORDS[["b", "d"]], NESTED], ids=str)
@pytest.mark.parametrize("name", WRITERS)
def test_the_fields_between_those_of_out_are_kept(name, dtype):
    rng, shape = np.random.default_rng(0), (7, 9)
    before, source = (rng.integers(0, 99, 63 * dtype.itemsize, "u1") for _ in range(2))
    mask, wanted = rng.random(shape) < 0.5, before.copy()
    out, a = (buffer.view(dtype).reshape(shape) for buffer in (wanted, source))
    remote = gpu(before)
    WRITERS[name](cupyops, raw_view(remote, out), raw_view(gpu(source), a), gpu(mask))
    for field in dtype.names:
        value = np.ones((), dtype) if name == "a fill" else a
        if dtype is NESTED:
            np.copyto(
                out["x"]["b"], value["x"]["b"], where=mask[..., None] | ("masked" not in name)
            )
        else:
            chosen = mask.reshape(shape + (1,) * dtype[field].ndim) | ("masked" not in name)
            np.copyto(out[field], value[field], where=chosen)
    assert_same(remote, wanted)


@pytest.mark.parametrize("device", [None, "cuda"])
def test_the_fields_between_those_of_a_host_out_are_kept(device):
    whole, source = np.full((3, 2), 9, RECORDS), np.ones((2, 3), RECORDS)
    cupyops.transpose(source[["a", "c"]], out=whole[["a", "c"]], device=device)
    assert [whole[field].max() for field in "abcd"] == [1, 9, 1, 9]


@pytest.mark.parametrize("dtype", ["S3", "f8", "c16", "S40"])
@pytest.mark.parametrize("source", ["scalar", "array"])
def test_masked_copies_of_any_size_and_alignment(dtype, source):
    wanted, mask = numbers(50).astype(dtype), numbers(50, seed=1) > 2
    values = numbers(50, seed=2).astype(dtype)
    values = values[0] if source == "scalar" else values
    buffer = gpu(np.frombuffer(b"\0" + wanted.tobytes(), "u1"))
    cupyops.copyto(raw_view(buffer, wanted, 1), values, where=mask)
    np.copyto(wanted, values, where=mask)
    assert host(buffer).tobytes() == b"\0" + wanted.tobytes()


@pytest.mark.parametrize("place", ["gpu", "host", "streamed", "counted"])
def test_an_out_that_overlaps_itself_is_raised_once(place, monkeypatch):
    monkeypatch.setattr(lanes, "CHUNK_BYTES", 8 << 10)
    values = np.full(6000, 2.0)
    windows = as_strided(values, (2, 4000), (16000, 8))
    if place == "gpu":
        values = gpu(values)
        windows = cupy_arrays.empty(host_layout(windows), values.data)
    keywords = {"streamed": {"device": "cuda"}, "counted": {"count": 7999}}.get(place, {})
    cupyops.power(windows, 2, out=windows, **keywords)
    assert_same(values[:-1], np.full(5999, 4.0))


def interface_of(array, read_only):
    shared = {"shape": array.shape, "typestr": array.dtype.str, "version": 3}
    data = {"data": (array.data.ptr, read_only), "strides": array.strides}
    return SimpleNamespace(__cuda_array_interface__=shared | data, owner=array)


WRITES = {
    "power": lambda out: cupyops.power(out, 2, out=out),
    "transpose": lambda out: cupyops.transpose(np.zeros(3), out=out),
    "copyto": lambda out: cupyops.copyto(out, 0),
    "accumulate": lambda out: cupyops.power.accumulate(out, out=out),
    "reduce": lambda out: cupyops.power.reduce(np.zeros((2, 3)), out=out),
    "at": lambda out: cupyops.power.at(out, [0], 2),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_read_only_cuda_interface_is_not_written(name):
    x = gpu([2.0, 3.0, 4.0])
    with pytest.raises(ValueError, match="read-only"):
        WRITES[name](interface_of(x, True))
    assert_same(x, [2.0, 3.0, 4.0])
    WRITES[name](interface_of(x, False))
    assert host(x).tolist() != [2, 3, 4]


def test_asarray_copies_what_it_may_not_write():
    x = gpu([2.0, 3.0])
    own = cupyops.asarray(interface_of(x, True))
    own **= 2
    assert_same(own, [4.0, 9.0])
    assert_same(x, [2.0, 3.0])
    assert cupyops.asarray(interface_of(x, False)).data.ptr == x.data.ptr
    with pytest.raises(ValueError, match="read-only"):
        cupyops.transpose(interface_of(x, True), copy=False)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_asarray_leaves_a_jax_array_unchanged(device):
    jax = pytest.importorskip("jax")
    immutable = jax.device_put(np.full(3, 3, "f4"), jax.devices(device)[0])
    own = cupyops.asarray(immutable)
    own **= 2
    assert_same(own, np.full(3, 9, "f4"))
    assert (immutable + 0).tolist() == [3, 3, 3]


class Copying:
    """A producer that hands over a copy, and from DLPack 1 on says so."""

    def __init__(self, array, versioned):
        self.array, self.versioned = array, versioned

    def __dlpack__(self, stream=None, **options):
        if not self.versioned:
            return self.array.copy().__dlpack__(stream=stream)
        return self.array.__dlpack__(stream=stream, copy=True, **options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize("name", WRITES)
def test_a_copy_of_out_is_refused(name, versioned):
    with pytest.raises(ValueError, match="hands over a copy"):
        WRITES[name](Copying(np.ones(3), versioned))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "use",
    [lambda t: cupyops.asarray(t, "f8"), lambda t: cupyops.power(cupyops.asarray(t), 1)],
    ids=["converted", "a view that is dropped"],
)
def test_a_tensor_outlives_the_work_on_a_busy_cupy_stream(use):
    torch = pytest.importorskip("torch")
    t = torch.ones(1 << 20, device="cuda")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        use(t + 1)
        stream.synchronize()
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(400_000_000)
        result = use(t + 1)
        reused = [torch.full_like(t, 7) for _ in range(4)]
        assert not stream.done
        assert (host(result) == 2).all()
    assert len(reused) == 4
