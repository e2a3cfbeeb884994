"""Where NumPy's function keeps a container's type, labels or mask, so does ours."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from PIL import Image

import cupyops

from ..helpers import assert_close, assert_same, gpu, numbers

VALUES = numbers((2, 3), "f8")
PANDAS = {
    "frame": pd.DataFrame(VALUES, ["p", "q"], ["a", "b", "c"]),
    "mixed frame": pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]}),
    "nullable frame": pd.DataFrame({"a": pd.array([1, None])}),
    "series": pd.Series(VALUES[0], ["x", "y", "z"], name="speed"),
    "index": pd.Index(VALUES[0], name="depth"),
    "nullable array": pd.array([1, None, 3]),
}


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("name", PANDAS)
def test_pandas_keeps_its_labels(name, copy):
    container = PANDAS[name]
    for function in (cupyops.transpose, cupyops.permute_dims):
        assert repr(function(container, copy=copy)) == repr(np.transpose(container))
    assert repr(cupyops.power(container, 2)) == repr(np.power(container, 2))


def test_a_frame_takes_transposes_arguments(launches):
    frame = PANDAS["frame"]
    pd.testing.assert_frame_equal(cupyops.transpose(frame, (0, 1)), frame)
    moved = cupyops.transpose(frame, dtype="f4", device="cuda")
    pd.testing.assert_frame_equal(moved, frame.T.astype("f4"))
    assert launches
    assert not np.shares_memory(cupyops.transpose(frame).to_numpy(), frame.to_numpy())
    assert_same(cupyops.transpose(frame, out=np.empty((3, 2))), VALUES.T)
    assert_same(cupyops.matrix_transpose(frame, copy=False), VALUES.T)


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
@pytest.mark.parametrize("copy", [True, False])
def test_sparse_arrays_stay_sparse(kind, copy):
    sparse = kind(VALUES)
    moved = cupyops.transpose(sparse, copy=copy)
    assert type(moved) is type(np.transpose(sparse))
    assert_same(moved.toarray(), VALUES.T)
    assert np.shares_memory(moved.data, sparse.data) != copy


def test_a_method_that_only_shares_the_name_is_not_called():
    pixels = np.arange(6, dtype="u1").reshape(2, 3)
    assert_same(cupyops.transpose(Image.fromarray(pixels), copy=False), pixels.T)


@pytest.mark.parametrize("axes", [("x", ...), (..., "t"), ("y", ..., "t"), (..., 0), ...], ids=str)
@pytest.mark.parametrize("copy", [True, False])
def test_an_ellipsis_stands_for_xarrays_other_dimensions(axes, copy):
    field = xr.DataArray(numbers((2, 3, 4)), dims=("t", "y", "x"), attrs={"units": "m"})
    names = [axes] if axes is ... else ["t" if axis == 0 else axis for axis in axes]
    xr.testing.assert_identical(cupyops.transpose(field, axes, copy=copy), field.transpose(*names))


def test_an_unknown_dimension_is_named():
    with pytest.raises(ValueError, match="'z'"):
        cupyops.transpose(xr.DataArray(VALUES, dims=("y", "x")), ("z", ...))


def test_copies_reach_the_gpu_array_inside_a_data_array():
    field, out = xr.DataArray(gpu(VALUES).T), gpu(np.zeros((3, 2)))
    assert_same(cupyops.ascontiguousarray(field), VALUES.T)
    assert cupyops.asfortranarray(field) is field.data
    assert cupyops.asarray(field).data.ptr == field.data.data.ptr
    cupyops.copyto(out, field)
    assert_same(out, VALUES.T)


@pytest.mark.parametrize("join", ["inner", "outer", "left"])
def test_datasets_with_different_variables_join_as_xarrays_do(join):
    first = xr.Dataset({"a": ("x", [2.0, 3.0]), "b": ("x", [4, 5])}, {"x": [0, 1]})
    second = xr.Dataset({"b": ("x", [2, 3]), "c": ("x", [1.0, 2.0])}, {"x": [1, 2]})
    with xr.set_options(arithmetic_join=join):
        xr.testing.assert_equal(cupyops.power(first, second), np.power(first, second))


def test_an_unchecked_negative_exponent_keeps_masks_and_types():
    base = np.ma.masked_array([2, -1, 3], [False, False, True])
    exponent = np.ma.masked_array([[-1], [2]], [[False], [True]])
    assert cupyops.power(base, -1, check=False).tolist() == [0, -1, None]
    assert cupyops.power(base, exponent, check=False).tolist() == [[0, -1, None], [None] * 3]
    assert type(cupyops.power(np.matrix([[2, 1]]), -1, check=False)) is np.matrix


@pytest.mark.parametrize("device", [None, "cuda"])
@pytest.mark.parametrize("kind", [np.array, np.matrix])
def test_count_with_a_matrix(device, kind):
    out = kind(np.zeros((2, 3)))
    assert cupyops.power(np.matrix(VALUES), 2, out=out, count=4, device=device) is out
    assert_close(out, np.where(np.arange(6).reshape(2, 3) < 4, VALUES**2, 0))


def test_count_with_masked_arrays():
    out = np.ma.masked_array([9.0] * 4, [True, False, False, True])
    cupyops.power(np.ma.masked_array([2.0] * 4, [False, True, True, False]), 2, out=out, count=2)
    assert out.tolist() == [4, None, 9, None]


class Tagged(np.ndarray):
    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", None)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: cupyops.transpose(x, device="cuda"),
        lambda x: cupyops.power(2, x, device="cuda"),
        lambda x: cupyops.power(VALUES, x, device="cuda"),
        cupyops.power.reduce,
        cupyops.power.accumulate,
    ],
)
def test_a_subclass_is_kept(call):
    x = VALUES.view(Tagged)
    x.tag = "kept"
    assert call(x).tag == "kept"
