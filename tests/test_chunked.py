"""dask, xarray, and host arrays streamed through the GPU."""

import cupy
import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import cupyops
from cupyops._exec import lanes

from . import emulator
from .helpers import assert_close, assert_same, gpu, host, numbers

VALUES = numbers((40, 30, 20))


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(lanes, "CHUNK_BYTES", 16 << 10)


@pytest.mark.usefixtures("small_chunks")
class TestStreaming:
    @pytest.mark.parametrize("axes", [(2, 1, 0), (0, 2, 1), (0, 1, 2)])
    @pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1, 1:, ::3], np.s_[:0]])
    def test_transposes(self, axes, view, launches):
        result = cupyops.transpose(VALUES[view], axes, dtype="f8", device="cuda")
        assert type(result) is np.ndarray
        assert result.flags.c_contiguous
        assert_same(result, VALUES[view].transpose(axes).astype("f8"))
        assert len(launches) >= result.nbytes / lanes.CHUNK_BYTES

    @pytest.mark.parametrize(
        "exponent", [2.2, VALUES[0, 0], VALUES[:, :1].astype(">f4"), VALUES.copy("F")], ids=np.shape
    )
    def test_powers_have_the_gpus_bits(self, exponent):
        wanted = host(cupyops.power(gpu(VALUES), exponent, rounding="correct"))
        assert_same(cupyops.power(VALUES, exponent, rounding="correct", device="cuda:0"), wanted)

    def test_scalars_and_layouts(self):
        assert cupyops.power(2, 3, device="cuda") == np.int64(8)
        assert cupyops.power(VALUES.T, 2, device="cuda").flags.f_contiguous
        assert_same(
            cupyops.transpose(np.broadcast_to(VALUES[0], VALUES.shape), device="cuda")[..., 7],
            VALUES[0].T,
        )

    def test_where_count_and_overlap(self):
        x, wanted = VALUES.copy(), VALUES.copy()
        keywords = {"where": VALUES[0] > 1, "count": 12345}
        cupyops.power(x[:-1], 2, out=x[1:], device="cuda", **keywords)
        cupyops.power(VALUES[:-1], 2, out=wanted[1:], **keywords)
        assert_same(x, wanted)

    def test_memory_maps(self, tmp_path):
        np.save(tmp_path / "in.npy", VALUES)
        out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", "f4", VALUES.T.shape)
        assert cupyops.transpose(np.load(tmp_path / "in.npy", "r"), out=out, device="cuda") is out
        out.flush()
        assert_same(np.load(tmp_path / "out.npy"), VALUES.T)

    def test_a_late_negative_exponent_leaves_out_untouched(self):
        out = np.zeros(20_000, int)
        with pytest.raises(ValueError, match="negative integer powers"):
            cupyops.power(2, np.arange(19_998, -2, -1), out=out, device="cuda")
        assert not out.any()

    def test_gpu_memory_does_not_grow_with_the_array(self, monkeypatch):
        monkeypatch.setattr(lanes, "MAX_LANES", 2)
        sizes, allocate = [], cupy.cuda.get_allocator()
        with cupy.cuda.using_allocator(lambda size: (sizes.append(size), allocate(size))[1]):
            cupyops.power(numbers(300_000), 2.2, device="cuda")
        assert 0 < sum(sizes) <= 2 * 2 * lanes.CHUNK_BYTES


def refuse_to_compute(*arguments, **keywords):
    raise AssertionError("the graph was computed")


@pytest.mark.parametrize(("place", "device"), [(np.array, None), (np.array, "cuda"), (gpu, None)])
def test_dask_is_lazy_and_runs_by_chunks(place, device, launches):
    x = da.from_array(VALUES, chunks=(20, 16, 20)).map_blocks(place, meta=place(VALUES[:0, :0, :0]))
    with dask.config.set(scheduler=refuse_to_compute):
        result = cupyops.transpose(
            cupyops.power(x, VALUES[0, 0], device=device), (1, 2, 0), device=device
        )
    assert isinstance(result, da.Array)
    assert (result.chunks, result.dtype) == (((16, 14), (20,), (20, 20)), np.float32)
    assert type(result._meta) is type(x._meta)
    assert not launches
    computed = result.map_blocks(host, meta=VALUES) if place is gpu else result
    assert_close(computed.compute(scheduler="threads"), (VALUES ** VALUES[0, 0]).transpose(1, 2, 0))
    assert len(launches) == (0 if place is np.array and not device else 8)


def test_dask_operands_are_aligned_and_checked_early():
    x, y = da.from_array(VALUES, chunks=7), da.from_array(VALUES[:, :1], chunks=11)
    assert_close(cupyops.power(x, y).compute(), VALUES ** VALUES[:, :1])
    assert_close(cupyops.float_power(2, x).compute(), np.float_power(2, VALUES))
    assert cupyops.power(x > 1, x > 2).dtype == np.int64
    with pytest.raises(ValueError, match="repeated axis"):
        cupyops.transpose(x, (0, 0, 1))
    with pytest.raises(TypeError, match="do not apply to dask"):
        cupyops.power(x, 2, out=VALUES.copy())


def kernels_compiled():
    from cupyops._exec.runtime import compiled

    return compiled.cache_info().currsize


def test_on_a_distributed_cluster():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(emulator.install_if_no_gpu)
        x = da.from_array(VALUES, chunks=10)
        streamed_result = cupyops.transpose(cupyops.power(x, 2, device="cuda"), device="cuda")
        resident = cupyops.transpose(cupyops.power(x.map_blocks(gpu, meta=VALUES), 2))
        for result in (streamed_result, resident.map_blocks(host, meta=VALUES)):
            assert_same(result.compute(), (VALUES * VALUES).T)
        assert sum(client.run(kernels_compiled).values()) >= 2


@pytest.mark.parametrize("place", [np.array, gpu, da.from_array])
def test_xarray_keeps_dimensions_and_coordinates(place):
    coordinates = {"t": np.arange(40) * 6, "x": np.linspace(0, 1, 20)}
    field = xr.DataArray(place(VALUES), coordinates, ("t", "y", "x"), "wind", {"units": "m/s"})
    exponents = xr.DataArray(VALUES[:, 0, 0], {"t": coordinates["t"]}, "t")
    powers, moved = cupyops.power(field, exponents), cupyops.transpose(field, ("x", 0, "y"))
    assert (powers.dims, moved.dims) == (("t", "y", "x"), ("x", "t", "y"))
    assert (moved.name, moved.attrs) == ("wind", {"units": "m/s"})
    for result in (powers, moved):
        assert type(result.data) is type(field.data)
        assert result.coords.equals(field.coords)
    assert_close(powers.data, VALUES ** VALUES[:, :1, :1])
    assert_same(moved.data, VALUES.transpose(2, 0, 1))


def test_an_xarray_dataset():
    dataset = xr.Dataset({"a": ("x", [1.0, 2.0]), "b": ("x", [3, 4])})
    assert cupyops.power(dataset, 2).equals(dataset**2)
    with pytest.raises(TypeError, match="Dataset"):
        cupyops.transpose(dataset)
