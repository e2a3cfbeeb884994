"""Shapes, differences and masks in a group: by the rules with NumPy's kernels, and on our own."""

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._accelerate.cupy.masks import NOT_A_MASK
from cupyops._core.layout import Layout
from cupyops._fuse.groups.arrays import ADVANCED_INDEX
from cupyops._graph.views import NeedsCopyError, Reshape
from cupyops._schedule import kernel

from ..helpers import assert_same, gpu, host, numbers, outcome
from .programs import check_fused, program_of, variables

ONE_KERNEL = [
    *(f"return xp.flip(x * 2{axis}) + y" for axis in ("", ", 0", ", axis=-1", ", axes")),
    "return np.flipud(x) * xp.fliplr(y * 2) + x.mT * np.matrix_transpose(y)",
    "return xp.expand_dims(x * 2, (0, -1)) + np.expand_dims(y, 2)",
    "return (x * 2)[:1].squeeze() + np.squeeze(y[:, None, :1], 1)",
    "return xp.broadcast_to(row * 2, (2, 6)) + np.broadcast_to(y[0], (k, 6))",
    "return (x * y).reshape(2, 3, -1) + cube",
    "return np.reshape(x * 2, (-1, 2)) + xp.ravel(y).reshape(-1, k)",
    "return (x.T * row).reshape(6, 2, 3) + 1",
    "return xp.sqrt(xp.mean((x * x).reshape(2, 3, 3, 2), (1, 3)))",
    "return xp.diff(x * 2, axis=0)[:, 1:] + np.diff(y, 1, 1)[1:]",
    "return xp.diff(n, 2) * 2",
    "return ~xp.diff(x > 2)",
    "return x + xp.outer(row, y[0]) + np.outer(y[:, 1], row * 2)",
    "return (x * 2).T.astype('f4', order='C')",
    "return (x * 2).copy('F')",
    "return xp.astype(x * 2, 'f4', copy=False) + y.astype(float, copy=False)",
    "t = x + 1; m = y > 2; t[m] = t[m] * y[m] - 1; return t",
    "t = n * 2; t[(x > 1) & (y < 2)] = 0; t[~(t > 4)] += k; return t",
]
MASKED = [
    "x[x > 2] = 0",
    "x[y > 2] = xp.sqrt(x[y > 2]) + y.T[y > 2] ** 2",
    "m = x.T > y; x[m] -= x.T[m]",
    "m = x > 99; x[m] = y[m]",
    "x[1:][y[1:] < 2] *= k",
    "m = (x * 2).T.reshape(4, 9).reshape(6, 6) > 3; x[m] = n[m]",
]
CUT = {
    "return (x * row).reshape(-1) + 1": kernel.RESHAPED,
    "return (x.T * 2).ravel().reshape(6, 6).T.ravel() + y.ravel()": kernel.RESHAPED,
    "return xp.outer(x.T, row) + 1": kernel.RESHAPED,
}


def check_whole(body):
    """A wrong guess would leave a smaller group, with the right result."""
    group = check_fused(body)
    assert group.first_line == 2
    assert group.ended_by in ("its return", "its write to an existing array")
    return group


@pytest.fixture(params=["numpy_for_kernels", "every_call_taken"])
def on_either_kernels(request):
    request.getfixturevalue(request.param)


@pytest.mark.parametrize("body", ONE_KERNEL)
def test_what_runs_as_one_kernel(body, on_either_kernels):
    assert check_whole(body).kernels == 1


@pytest.mark.parametrize("body", MASKED)
def test_a_write_by_a_mask_is_one_group(body, on_either_kernels):
    assert check_whole(body).kernels >= 2  # the mask is stored first


@pytest.mark.parametrize("body", CUT)
def test_a_reshape_that_strides_cannot_give_is_stored(body, on_either_kernels):
    assert check_whole(body).cuts == (CUT[body],)


LEFT = {
    "return x[x > 2] * 2": ADVANCED_INDEX,
    "x[x > 2] = y[x > 2][::-1] * 2": "what is indexed is no CuPy array or plain container",
    "x[x > 2] = y[y > 2] * 2": ADVANCED_INDEX,
    "x[x > 2] *= y[0, 0]": ADVANCED_INDEX,
    "x[n > 2] = xp.sum(x[n > 2] * 2)": ADVANCED_INDEX,
    "x[row > 2] = 0": NOT_A_MASK,
    "x[~(n - 3)] = 0": NOT_A_MASK,
    "n[n > 2] = 1.5": "the library refuses it, or treats it specially",
}


@pytest.mark.parametrize("body", LEFT)
def test_masks_that_are_left(body, numpy_for_kernels):
    def seen(function):
        found = outcome(lambda: function(**given), on_warning="ignore")
        return type(found), host(given["x"]).tobytes(), host(given["n"]).tobytes()

    fused, results = cupyops.fuse(program := program_of(body)), []
    for function in fused, program:
        given = variables(gpu, cupy)
        results.append(seen(function))
    assert results[0] == results[1]
    assert [x.left for x in fused.report().groups] == [((LEFT[body], 1),)]


def test_a_special_function_never_sees_what_its_mask_leaves_out(numpy_for_kernels):
    def guarded(x, function):
        x[x > 1] = function(x[x > 1]) * 2

    special = cupy._core.create_ufunc("cupy_floor", ["d->d"], "out0 = floor(in0)")
    (fused := cupyops.fuse(guarded))(x := gpu(values := numbers(9, "f8")), special)
    assert_same(x, np.where(values > 1, np.floor(values) * 2, values))
    assert fused.report().groups == ()


@pytest.mark.parametrize("source", ["x", "x.T", "(x * 2)", "(x * 2).T", "(x * 2)[::2]"])
def test_a_reshape_is_a_view_or_a_copy_as_it_is_in_cupy(source, numpy_for_kernels):
    def seen(function):
        arrays = function(**variables(gpu, cupy))
        return [(host(x).tobytes(), x.strides, x.data.mem is arrays[0].data.mem) for x in arrays]

    body = f"s = {source}; t = y * 2; u = s.reshape(-1); v = u[1:]; v += t[0, 0]; return s, u, v"
    assert seen(cupyops.fuse(program := program_of(body))) == seen(program)


def test_reshaped_strides_are_numpys(seeds):
    for seed in seeds(600):
        rng = np.random.default_rng(seed)
        whole = np.arange(np.prod(shape := rng.choice([1, 2, 4, 6], 3))).reshape(shape)
        x = whole.transpose(rng.permutation(3))[:: rng.choice([1, 1, 2, -1])]
        first = rng.choice([n for n in range(1, x.size + 1) if not x.size % n])
        wanted = x.reshape(first, 1, -1)
        try:
            layout, _ = Reshape((first, 1, -1)).of(Layout(x.shape, x.strides, x.dtype))
        except NeedsCopyError:
            assert not np.shares_memory(x, wanted)
        else:
            assert_same(np.lib.stride_tricks.as_strided(x, layout.shape, layout.strides), wanted)
