"""Byte orders, and every dtype that the array libraries offer."""

import ml_dtypes
import numpy as np
import pytest

import cupyops
from cupyops._backends.cupy import arrays as cupy_arrays

from ..helpers import BFLOAT16, assert_same, gpu, host, numbers

VALUES = numbers((3, 4))
SWAPPED = VALUES.astype(">f4")


def swapped_on_gpu():
    return gpu(SWAPPED.view("u4")).view(">f4")


@pytest.mark.parametrize(
    "call",
    [
        lambda x: cupyops.power(x, 2),
        lambda x: cupyops.float_power(2, x),
        lambda x: cupyops.power(gpu(VALUES), 2, out=x),
        lambda x: cupyops.power.reduce(x),
        lambda x: cupyops.power.accumulate(gpu(VALUES), out=x),
        lambda x: cupyops.power.at(x, [0], 2),
        lambda x: cupyops.power.at(gpu(VALUES), ..., x),
        lambda x: cupyops.transpose(x, dtype="f4"),
        lambda x: cupyops.transpose(gpu(VALUES), dtype=x.dtype),
        lambda x: cupyops.copyto(x, gpu(VALUES)),
        lambda x: cupyops.asarray(x, "f8"),
        lambda x: cupyops.ascontiguousarray(x, "f4"),
    ],
)
def test_a_gpu_refuses_to_compute_in_the_other_byte_order(call):
    with pytest.raises(TypeError, match=r">f4.*byte order"):
        call(swapped_on_gpu())


def test_a_gpu_copies_and_fills_in_either_byte_order():
    x = swapped_on_gpu()
    assert_same(cupyops.transpose(x), SWAPPED.T)
    cupyops.copyto(x, 2.5)
    assert_same(x, np.full_like(SWAPPED, 2.5))


@pytest.mark.parametrize("device", [None, "cuda"])
def test_host_arrays_keep_their_byte_order(device):
    assert_same(cupyops.transpose(SWAPPED, device=device), SWAPPED.T)
    assert_same(cupyops.transpose(VALUES, dtype=">f8", device=device), VALUES.T.astype(">f8"))
    out = np.zeros((4, 3), ">f8")
    cupyops.transpose(VALUES, out=out, dtype=out.dtype, device=device)
    assert_same(out, VALUES.T.astype(">f8"))
    cupyops.power(SWAPPED.T, 1, out=out, device=device)
    assert_same(out, VALUES.T.astype(">f8"))


def test_records_of_mixed_byte_orders_are_streamed():
    records = np.arange(12).reshape(3, 4).astype([("a", ">i2"), ("b", "<f4")])
    assert_same(cupyops.transpose(records, device="cuda"), records.T)


ML_DTYPES = [
    np.dtype(kind)
    for kind in vars(ml_dtypes).values()
    if isinstance(kind, type) and issubclass(kind, np.generic)
]


def patterns(dtype):
    return np.arange(12, dtype="f4").reshape(3, 4).astype(dtype)


@pytest.mark.parametrize("dtype", ML_DTYPES, ids=str)
def test_every_dtype_of_ml_dtypes(dtype):
    values = patterns(dtype)
    resident = cupy_arrays.download(cupyops.transpose(gpu(values)))
    for result in (resident, cupyops.transpose(values, device="cuda")):
        assert (result.dtype, result.tobytes()) == (dtype, values.T.tobytes())
    assert host(cupyops.asarray(values).T.copy()).tobytes() == values.T.tobytes()


each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


@each_device
@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_every_dtype_of_torch(device):
    torch = pytest.importorskip("torch")
    dtypes = {kind for kind in vars(torch).values() if isinstance(kind, torch.dtype)}
    for dtype in (kind for kind in dtypes if not str(kind).startswith("torch.q")):
        raw = torch.randint(2, (3, 4, dtype.itemsize), dtype=torch.uint8, device=device)
        result = cupyops.transpose(raw.flatten(1).view(dtype))
        assert result.dtype == dtype
        assert torch.equal(result.view(torch.uint8), raw.permute(1, 0, 2).flatten(1)), dtype


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_tensors_that_are_not_dense_are_refused_by_name():
    torch = pytest.importorskip("torch")
    dense = torch.ones(2, 2)
    quantized = torch.quantize_per_tensor(dense, 0.1, 0, torch.qint8)
    for tensor, name in ((quantized, "quantized"), (dense.to_sparse(), "sparse")):
        with pytest.raises(TypeError, match=name):
            cupyops.transpose(tensor)


@each_device
@pytest.mark.parametrize(
    "name",
    [
        *("int2", "uint2", "int4", "uint4", "float4_e2m1fn", "bfloat16", "bool", "complex64"),
        *(d.name for d in ML_DTYPES if d.name.startswith("float8")),
    ],
)
def test_every_dtype_of_jax(device, name):
    jax = pytest.importorskip("jax")
    if not hasattr(jax.numpy, name):
        pytest.skip("JAX does not offer it")
    values = patterns(name)
    result = cupyops.transpose(jax.device_put(values, jax.devices(device)[0]))
    assert (result.dtype, np.asarray(result).tobytes()) == (values.dtype, values.T.tobytes())


@pytest.mark.parametrize("place", [np.array, gpu])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_wider_operands_are_narrowed_to_bfloat16(place, dtype):
    base, exponent = place(np.array([257, 3], dtype)), place(np.array([1, 2], dtype))
    result = cupyops.power(base, exponent, dtype=BFLOAT16, casting="unsafe")
    assert_same(result, np.array([256, 9], BFLOAT16))
