"""dask and xarray."""

import cupy
import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import cupyops

from .. import emulator
from ..helpers import assert_close, assert_same, gpu, host, numbers

VALUES = numbers((40, 30, 20))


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
    from cupyops._runtime.driver import loaded

    return len(loaded)


@pytest.mark.slow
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
        client.register_worker_callbacks(lambda: bool(cupyops.accelerate()))
        assert all(client.run(lambda: "__pow__" in vars(cupy.ndarray)).values())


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
