"""Shapes, shifts, joins, indexing and writes in a group: on NumPy's kernels, and on our own."""

from types import SimpleNamespace

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._accelerate.cupy.masks import NOT_A_MASK
from cupyops._core.layout import Layout
from cupyops._core.segments import NeedsCopyError
from cupyops._fuse.groups.composites import MAY_BE_EMPTY
from cupyops._fuse.groups.writes import UNKNOWN_LENGTH
from cupyops._graph.views import Reshape
from cupyops._schedule import kernel, paths
from tools import fuzz

from ..generators.policies import policy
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
    "return +x * xp.copy(y.T) + np.copy(x * 2, order='F')",
    "return x[:, 0].reshape((6, 1)) - y[::-1, 1].reshape(1, -1)",
    "t = x + 1; m = y > 2; t[m] = t[m] * y[m] - 1; return t",
    "t = n * 2; t[(x > 1) & (y < 2)] = 0; t[~(t > 4)] += k; return t",
]
SHIFTED = [
    "return xp.roll(x, 1, 0) + xp.roll(x, -1, 0) + np.roll(x, 1, 1) + xp.roll(x, -1, 1) - 4 * x",
    "return xp.roll(x * y, (k, 15), axes) - xp.roll(xp.roll(n, 2, 1), -9, 1)[::-1]",
    "return xp.roll(row * 2, k) + xp.roll(cube, [1, 2], [0, -1])[1, 2]",
    "return abs(xp.fft.fftshift(z[1:])) + np.fft.ifftshift(x[1:] * 2, 0)",
    "return (xp.roll(x, 1, 1)[::-1] * y).max(0) + xp.roll(row, 1)",
    "t = xp.roll(x, k, 1); return t - t.max(1, keepdims=True)",
    *(
        f"p = xp.pad(x * 2, ((1, k), (3, 1)), '{mode}'); return p[1:, 2:] - p[:-1, :-2]"
        for mode in ("constant", "edge", "wrap", "reflect", "symmetric")
    ),
    "return np.pad(n.T, k, constant_values=7)",
    "a, b = xp.gradient(x * 2, 0.5, k); return a * b",
    "return np.gradient(n, axis=1)",
]
JOINED = [
    "return xp.stack([x * y, x - y], -1)",
    "return np.stack([x + 1, x + 2, y, n * 1.0], k)",
    "return xp.stack([xp.roll(x, 1, 0), xp.roll(x, 1, 1), y * 2])",
    "return xp.concatenate([x[:1] * 2, y, row[None]]) + 1",
    "return xp.hstack((x, y[:, :k])) * np.vstack([x.T, row, row]).T",
    "return xp.dstack([x, y]).min(2) + np.column_stack([row, x[:, 1:]])",
    "return xp.stack([xp.roll(cube[i], s, 1) * 2 for i, s in enumerate(axes)])",
    "return np.stack([x * k + w for k, w in zip(axes, items)]) * k",
    "return xp.vstack([x[i] * 2 for i in range(1, k + 2)]) + 1",
    "return xp.repeat(x[:3] * 2, k, 0) + y",
    "return np.tile(x[:2] + 1, (3, k))",
    "return (x * row).reshape(-1) + 1",
    "t = x * 2; return t.reshape(k, -1, len(y)) + cube",
]
FILLED = [
    "g = xp.empty_like(x); g[1:-1] = x[2:] - x[:-2]; g[0] = y[1]; g[-1] = 0; return g * x",
    "g = xp.zeros(x.shape); g[1:-1, 1:-1] = x[2:, 2:] * y[:-2, :-2]; return g",
    "g = x.copy(); v = g[::-1].T; v[:k] += row; return g + v",
    "return xp.full((k, 6), 3, 'f4') * row + np.ones_like(x[:2], 'i2') + xp.full_like(row, 2)",
    "t = x * 2; u = t; u += y; xp.sqrt(t, out=t); return u",
]
PICKED = [
    "return row[n & 3] * 0.5 + 1",
    "return x[n[0] - 5] + y[:, n[1] & 3] + cube[..., 1, -(n[2] & 3)][0]",
    "return x[n & 3, n.T[0] & 3] * xp.take(y, n) + np.take(x, n[0] & 3, axis=1)",
    *(f"return x[y > 2].{name}() * 2" for name in ("sum", "prod", "any", "all")),
    "return xp.count_nonzero(n[n > 2] - 3) + 1",
    "return x[0] @ y[:, k] * 2",
    "return xp.dot(x[k] * 2, row) + 1",
    "return np.vdot(z[0], z[1]) * 2",
    "return xp.clip(x, 2, None) + y.clip(max=1.5)",
]
WRITTEN = {
    "x += y * 2; y += x * 0.5; return y": 1,
    "x[:] = y * 2; x *= x; np.add(x, 1, y); return y": 1,
    "x[0] = x[1]; x[-1] = 0; x[:, 0] = x[:, 1] * 2": 3,
    "t = x * 2; x[1:] = y[:-1] + 1; t[0] = x[1]; return t + x": 4,
    "t = x.copy(); x[...] = t.T * 2; y += t; return y": None,
    "return xp.gradient(row, 0.25, edge_order=2) * 2": None,
    "xp.sum(y * 2, 0, out=x[0]); x[1] = x[0] + 1": 2,
    "return x[y > 2].mean() + x[y > 2].std() + n[y > 1].var()": None,
}
MASKED = [
    "x[x > 2] = 0",
    "x[y > 2] = xp.sqrt(x[y > 2]) + y.T[y > 2] ** 2",
    "m = x.T > y; x[m] -= x.T[m]",
    "m = x > 99; x[m] = y[m]",
    "x[1:][y[1:] < 2] *= k",
    "m = (x * 2).T.reshape(4, 9).reshape(6, 6) > 3; x[m] = n[m]",
]
CUT = {
    "return (x.T * 2).ravel().reshape(6, 6).T.ravel() + y.ravel()": paths.RESHAPED,
    "return xp.outer(x.T, row) + 1": paths.RESHAPED,
    "g = x * 2; g[::2] = g[1::2] + 1; return g * y": kernel.IN_PARTS,
    "t = x * y; return xp.stack([(t * d).sum(1) for d in (x, y, n)], -1)": kernel.REDUCED,
    "return xp.vstack([row, x, y, x, y, x]) * 2": kernel.IN_PARTS,
    "return (row * 2)[n & 3] + 1": kernel.LOOKED_UP,
    "return xp.roll(xp.pad(xp.pad(row, 2, 'edge'), 9, 'reflect'), 1) * 2": paths.SEGMENTED,
}


COPIED_BY_A_NEW_SHAPE = [
    "x[0] = y[1] * 2; x[1] = 0; return x[:, 0].ravel() + 1",
    "x[0] = y[1] * 2; x[1] = 0; return x[:, 0].flatten() + 1",
    "t = (x * 2)[:, 0].ravel(); y[0] = t * 2; y[1] = 0; return t",
    "t = (x * 2).T.reshape(-1); y[0] = t[:6] * 2; y[1] = 0; return t",
    "t = x * 2; u = t[:, 0].ravel(); t[0] = 0; y[0] = u * 2; return u + t",
]


@pytest.mark.parametrize("body", COPIED_BY_A_NEW_SHAPE)
def test_a_new_shape_that_is_a_copy_is_made_in_its_turn(body, numpy_for_kernels):
    written, logs = program_of(body), []
    for function in cupyops.fuse(written), written:
        given = variables(gpu, cupy)
        logs.append(fuzz.facts_of([function(**given), given["x"], given["y"]]))
    fuzz.check_agreement(*logs, body)


def check_whole(body):
    """A wrong guess would leave a smaller group, with the right result."""
    group = check_fused(body)
    assert group.first_line == 2
    assert group.ended_by in ("its return", "the end of its block")
    return group


@pytest.fixture(params=["numpy_for_kernels", "every_call_taken"])
def on_either_kernels(request):
    request.getfixturevalue(request.param)


@pytest.mark.parametrize("body", [*ONE_KERNEL, *SHIFTED, *JOINED, *FILLED, *PICKED])
def test_what_runs_as_one_kernel(body, on_either_kernels):
    assert check_whole(body).kernels == 1


@pytest.mark.slow
@pytest.mark.parametrize("body", [*SHIFTED, *JOINED, *FILLED, *PICKED])
def test_the_same_on_the_kernels_of_large_arrays(body, every_call_taken, tuned):
    check_whole(body)


@pytest.mark.parametrize("body", WRITTEN)
def test_a_group_goes_on_after_a_write(body, on_either_kernels):
    assert WRITTEN[body] in (check_whole(body).kernels, None)


@pytest.mark.parametrize("body", MASKED)
def test_a_write_by_a_mask_is_one_group(body, on_either_kernels):
    assert check_whole(body).kernels >= 2  # the mask is stored first


@pytest.mark.parametrize("body", CUT)
def test_what_no_layout_can_show_is_stored(body, on_either_kernels):
    assert check_whole(body).cuts == (CUT[body],)


LEFT = {
    "return x[x > 2] * 2": UNKNOWN_LENGTH,
    "x[x > 2] = y[x > 2][::-1] * 2": "what is indexed is no CuPy array or plain container",
    "x[x > 2] = y[y > 2] * 2": UNKNOWN_LENGTH,
    "x[x > 2] *= y[0, 0]": UNKNOWN_LENGTH,
    "x[n > 2] = xp.sum(x[n > 2] * 2)": UNKNOWN_LENGTH,
    "x[row > 2] = 0": NOT_A_MASK,
    "x[~(n - 3)] = 0": "it writes by an array of indices",
    "return x[x > 2].max() * 2": MAY_BE_EMPTY,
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


def check_as_written(body, **changes):
    """Against the same program unfused, errors included. Returns the count of fused calls."""

    def seen(function):
        given = variables(gpu, cupy)
        given |= {name: change(given) for name, change in changes.items()}
        found = outcome(lambda: function(**given), on_warning="ignore")
        arrays = [x for x in (found, given["x"], given["y"]) if isinstance(x, cupy.ndarray)]
        return type(found), [(host(x).tobytes(), x.strides) for x in arrays]

    fused = cupyops.fuse(program := program_of(body))
    assert seen(fused) == seen(program)
    return sum(group.calls for group in fused.report().groups)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[::-1]])
def test_writes_that_share_a_kernel_allow_for_an_alias(view, numpy_for_kernels):
    body = "x += y * 2; y += x * 0.5; return x - y"
    assert check_as_written(body, y=lambda given: view(given["x"])) == 1


@pytest.mark.parametrize("fill", ["-0.0", "1e-310", "np.float32(2)", "True"])
def test_a_new_array_is_filled_as_cupy_fills_it(fill, numpy_for_kernels):
    check_as_written(f"g = xp.full_like(x, {fill}); g[1:] = y[1:] * 2; return g")


def test_an_axis_that_cupy_refuses_is_refused(numpy_for_kernels):
    assert not check_as_written("return xp.fft.fftshift(x, np.int64(1)) * 2")


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8"])
def test_an_index_out_of_range_wraps_round(dtype, every_call_taken, either_way):
    indices = np.array([0, 5, 6, 13, 127, -1, -6, -7, -128] * 3).astype(dtype)
    fused = cupyops.fuse(lambda table, at: table[at] + 1)
    table = numbers(6, "f8")
    assert_same(fused(gpu(table), gpu(indices)), table[indices.astype(int) % 6] + 1)


@pytest.mark.parametrize("body", FILLED[:2])
def test_each_part_of_a_large_result_gets_its_own_launch(body, numpy_for_kernels):
    with policy(min_parted_bytes=0, linear_row_bytes=0):
        assert check_whole(body).kernels >= 3


class Backend:
    """As a library with several keeps the one in use."""

    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        return getattr(self._module, name)


class CountingBackend(Backend):
    def __getattr__(self, name):
        self.__dict__["lookups"] = self.__dict__.get("lookups", 0) + 1
        return getattr(self._module, name)


def test_a_module_behind_a_proxy_is_followed_when_it_changes(numpy_for_kernels):
    fused, values = cupyops.fuse(lambda xp, x: xp.sqrt(xp.roll(x, 1)) * 2), numbers(9, "f8")
    backend = Backend(cupy)
    assert_same(fused(backend, gpu(values)), np.sqrt(np.roll(values, 1)) * 2)
    assert [(x.calls, x.kernels) for x in fused.report().groups] == [(1, 1)]
    backend._module = SimpleNamespace(sqrt=lambda x: x, roll=lambda x, shift: x)
    assert_same(fused(backend, gpu(values)), values * 2)


def test_a_proxy_with_side_effects_has_them(numpy_for_kernels):
    fused = cupyops.fuse(lambda xp, x: xp.sqrt(xp.roll(x, 1)) * 2)
    fused(backend := CountingBackend(cupy), gpu(numbers(9, "f8")))
    assert backend.lookups == 2
