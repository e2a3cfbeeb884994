"""fuse's groups, on the real kernels."""

import re

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._runtime import background, sources
from examples import heat

from ..families import families
from ..helpers import assert_same, gpu, host, numbers
from ..nvrtc import compile_for

pytestmark = pytest.mark.usefixtures("every_call_taken", "tuned")
slow = pytest.mark.slow


def stencil(a):
    return a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] - 3 * a[1:-1, 1:-1]


def step_in_place(u):
    change = u[2:] + u[:-2] - 2 * u[1:-1]
    u[1:-1] += 0.1 * change


def softmax(a):
    e = np.exp(a - np.max(a, 1, keepdims=True))
    return e / np.sum(e, 1, keepdims=True)


def layer_norm(a):
    d = a - a.mean(-1, keepdims=True)
    return a[0] * d / np.sqrt((d * d).mean(-1, keepdims=True) + 1e-5)


def p_norm(a):
    return np.sum(a[0] * abs(a - a[::-1]) ** 1.5, 1) ** (1 / 1.5)


def lengths(a):
    return np.sqrt((a * a).sum(0)) * a[0] + 0.5


def moments(a):
    total = a.sum(0)
    return total, (a * a[:, :1]).sum(0) / total, a.max(0) - a[1, ::-1]


def row_from_its_column(a):
    a[0] += a.sum(0)


def several_results(a):
    t = a**2
    return t[1:], (t + 1).astype("f8"), np.where(a > 1, t, 0)


def symmetric_part(a):
    return 0.5 * (a + a.T)


def centred_columns(a):
    return (a - a.mean(0)) / a.std(0)


def spectrum(a):
    z = a + 1j * a[::-1]
    return (z * z.conj()).real + z.imag


def gamma(a):
    return (a.astype("u1").T / 3) ** 2.2 * a


def many_inputs(a):
    p = a[0] * 1 + a[1] * 2 + a[2] * 3 + a[3] * 4 + a[4] * 5 + a[5] * 6
    return p + a[6] * 7 + a[7] * 8 + a[8] * 9 + a[9] * 10


KERNELS = {
    stencil: 1,
    step_in_place: 2,
    softmax: 1,
    layer_norm: 1,
    p_norm: 1,
    lengths: 1,
    moments: 1,
    row_from_its_column: 2,
    several_results: 1,
    symmetric_part: 1,
    centred_columns: 2,
    spectrum: 1,
    gamma: 1,
    many_inputs: 2,
}
QUICK = stencil, step_in_place, layer_norm, moments, several_results
SUMS = softmax, layer_norm, p_norm, lengths, moments, row_from_its_column, centred_columns


def outputs(function, array):
    result = function(array)
    return (array,) if result is None else result if type(result) is tuple else (result,)


@pytest.mark.parametrize(
    "function", [pytest.param(x, marks=[slow] * (x not in QUICK)) for x in KERNELS]
)
def test_a_group_runs_as_few_kernels(function, launches):
    values, fused = numbers((132, 132)), cupyops.fuse(function)
    for got, wanted in zip(outputs(fused, gpu(values)), outputs(function, values.copy())):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(host(got), wanted, 1e-4, 1e-5)
    (group,) = fused.report().groups
    assert len(launches) == group.kernels == KERNELS[function]
    assert not group.left


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "side"), [("f4", 1028), ("f8", 301)])
@pytest.mark.parametrize("function", KERNELS)
def test_each_operation_rounds_as_if_it_ran_alone(function, dtype, side):
    values = numbers((side, side), dtype)
    with cupyops.accelerate("cupy"):
        wanted = outputs(function, gpu(values))
    for got, own in zip(outputs(cupyops.fuse(function), gpu(values)), wanted):
        assert got.strides == own.strides
        if function in SUMS:
            np.testing.assert_allclose(host(got), host(own), 1e-5, 1e-5)
        else:
            assert_same(got, own)


@slow
@pytest.mark.parametrize(
    ("shape", "axis", "view"),
    [
        ((40, 13, 7), 0, np.s_[::-1, :, 1:]),  # the last vector of a row overlaps the one before
        ((3, 50, 9), 0, np.s_[:, ::-1]),
        ((5, 3, 1001), 2, np.s_[::-1]),
        ((70_000, 2, 3), 0, ...),  # in two passes
    ],
)
def test_the_work_after_a_reduction_reads_arrays_in_any_layout(shape, axis, view, launches):
    def spread(a, w, out, axis):
        out[::-1] = (a.max(axis) - a.min(axis)) * w.T + a.sum(axis, dtype="i4")

    a = numbers(shape, "i2", -99, 99)
    wanted = np.zeros(np.delete(a[view].shape, axis), "f8")
    w, got = numbers(wanted.shape[::-1], "f8"), gpu(wanted)
    spread(a[view], w, wanted, axis)
    cupyops.fuse(spread)(gpu(a)[view], gpu(w), got, axis)
    assert_same(got, wanted)
    assert any(name.startswith("reduce") for name in launches)
    assert all(name.startswith("reduce") for name in launches)


@slow
@pytest.mark.parametrize(
    "shape", [(70, 3), (37, 24), (9, 1001), (3, 4096), (2, 7000), (2, 20_000), (2, 40_001)]
)
def test_rows_of_any_length_are_swept(shape, launches):
    @cupyops.fuse
    def standardised(a):
        return (a - a.min(1, keepdims=True)) / a.std(1, keepdims=True)

    values = numbers(shape)
    got = host(standardised(gpu(values)))
    np.testing.assert_allclose(got, standardised.__wrapped__(values), 1e-4)
    (name,) = launches
    assert name.startswith("sweep")


@slow
def test_costly_work_after_many_short_reductions_has_its_own_kernel(launches):
    @cupyops.fuse
    def logarithms(a):
        return np.log(a.sum(1))

    values = numbers((20_000, 4))
    np.testing.assert_allclose(host(logarithms(gpu(values))), np.log(values.sum(1)), 1e-6)
    assert [name.partition("<")[0] for name in launches] == ["reduce", "map"]


@slow
@pytest.mark.parametrize("family", ["float16", "bfloat16", "float32", "float64"])
def test_cupys_options_let_the_compiler_fuse_none_of_a_powers_products(family, monkeypatch):
    kernel = families()[family].kernel
    alone = compile_for(kernel, 90).ptx
    monkeypatch.setattr(
        sources, "nvrtc_options", lambda x: (*sources.definitions(x), "--fmad=true")
    )
    beside_cupys = compile_for(kernel, 90).ptx
    assert beside_cupys.count("fma.rn") == alone.count("fma.rn")
    assert not re.search(r"mul(\.ftz)?\.f(32|64)", beside_cupys)


def test_a_layer_norm_allocates_only_its_result():
    x, sizes, own = gpu(numbers((132, 132))), [], cupy.cuda.get_allocator()
    with cupy.cuda.using_allocator(lambda size: sizes.append(size) or own(size)):
        cupyops.fuse(layer_norm)(x)
    assert sizes == [x.nbytes]


def test_accelerates_report_counts_what_a_group_writes():
    with cupyops.accelerate("cupy") as use:
        cupyops.fuse(step_in_place)(gpu(numbers((132, 132))))
    (row,) = use.report().taken
    assert (row.calls, row.bytes) == (1, 130 * 132 * 4)


def test_new_scalars_extents_and_bounds_compile_nothing():
    @cupyops.fuse
    def update(y, x, k, alpha):
        y[:k] += alpha * x[:k] - k

    wanted, x = numbers(200), numbers(200, seed=1)
    y, kernels = gpu(wanted), set()
    for k, alpha in ((40, 0.5), (77, 2.0), (200, -1.0)):
        update(y, gpu(x), k, alpha)
        update.__wrapped__(wanted, x, k, alpha)
        assert_same(y, wanted)
        kernels.add(background.wait_for_all())
    assert len(kernels) == 1


@slow
def test_our_own_functions_join_in(launches):
    @cupyops.fuse
    def planes(frames):
        return cupyops.power(cupyops.transpose(frames, (2, 0, 1), dtype="f4") / 255, 2) + 1

    frames = numbers((9, 11, 3), "u1", 0, 256)
    assert_same(planes(gpu(frames)), (frames.transpose(2, 0, 1).astype("f4") / 255) ** 2 + 1)
    assert len(launches) == 1


@pytest.mark.gpu
def test_a_group_can_be_captured_in_a_graph():
    values, fused = numbers((70, 70)), cupyops.fuse(step_in_place)
    x = gpu(values)
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        fused(x)
        graph = stream.end_capture()
        for _ in range(2):
            graph.launch(stream)
            step_in_place(values)
        assert_same(x, values)


@pytest.mark.gpu
def test_the_example():
    plate, fused = gpu(numbers((90, 91))), cupyops.fuse(heat.diffuse)
    assert_same(fused(plate.copy(), 3), heat.diffuse(plate.copy(), 3))
    assert [x.calls for x in fused.report().groups if x.first_line < x.last_line] == [3]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "u4", "i8"])
def test_the_extremes_of_negated_integers_keep_their_signs(dtype):
    def extremes(a, b):
        three = cupy.maximum(cupy.maximum(-a, -b), -a.T)
        return (-a).min(0), (-b).max(1), three

    a, b = (gpu(x) for x in np.random.default_rng(0).integers(-99, 99, (2, 6, 6)).astype(dtype))
    fused = cupyops.fuse(extremes)
    for got, wanted in zip(fused(a, b), extremes(a, b)):
        assert_same(got, wanted.get())
    assert fused.report().groups[0].calls
