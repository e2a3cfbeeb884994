"""transpose with alpha, add, beta and conj; and the 8-bit floats."""

import warnings
from random import Random

import numpy as np
import pytest

import cupyops

from ..generators.cases import check_axpby
from ..helpers import BFLOAT16, FLOAT8, assert_close, assert_same, gpu, host, numbers


def on_gpu(x, *arguments, **keywords):
    def place(value):
        return gpu(value) if isinstance(value, np.ndarray) else value

    return cupyops.transpose(gpu(x), *arguments, **{k: place(v) for k, v in keywords.items()})


def streamed(*arguments, **keywords):
    return cupyops.transpose(*arguments, **keywords, device="cuda")


everywhere = pytest.mark.parametrize("transpose", [on_gpu, cupyops.transpose, streamed])


@pytest.mark.slow
@pytest.mark.parametrize("dtypes", [("f4", "f4", "f4"), ("u1", "f4", "f2")], ids="-".join)
def test_any_layout_has_numpys_bits(dtypes, seeds):
    variants = {check_axpby(Random(seed), dtypes) for seed in seeds(45)}
    assert variants >= {"tile", "gather", "pairs"}


@everywhere
def test_normalising_images(transpose):
    frames = numbers((3, 60, 72, 3), "u1", 0, 256)
    mean, std = (numbers((3, 1, 1), "f4", 50, 120, seed) for seed in (1, 2))
    result = transpose(frames, (0, 3, 1, 2), dtype="f2", alpha=1 / std, add=-mean / std)
    assert result.flags.c_contiguous
    assert_same(result, (1 / std * frames.transpose(0, 3, 1, 2) + -mean / std).astype("f2"))


@pytest.mark.parametrize("place", [gpu, np.array])
def test_accumulating_a_dagger(place):
    a, b = (numbers((2,) * 13, seed=s) + 1j * numbers((2,) * 13, seed=s + 1) for s in (0, 2))
    perm, out = np.random.default_rng(0).permutation(13), place(b)
    assert cupyops.transpose(place(a), perm, out=out, alpha=2j, conj=True, add=out, beta=0.5) is out
    assert_close(out, 2j * a.transpose(perm).conj() + 0.5 * b)


@pytest.mark.parametrize("size", [128, 131])
def test_a_symmetric_sum_reads_its_matrix_once_and_may_replace_it(size):
    values = numbers((size, size))
    m = gpu(values)
    assert cupyops.explain(cupyops.transpose, m, add=m).bytes_moved == 2 * values.nbytes
    assert_same(cupyops.transpose(m, add=m), values.T + values)
    assert not cupyops.explain(cupyops.transpose, m, add=m, out=m).temporaries
    cupyops.transpose(m, add=m, out=m)
    assert_same(m, values.T + values)


@everywhere
@pytest.mark.parametrize(
    ("dtype", "alpha", "add", "beta"),
    [
        ("f2", 0.1, "f2", 0.3),
        ("f2", 0.1, "f4", None),  # the product still rounds to float16
        (BFLOAT16, np.float32(0.1), BFLOAT16, BFLOAT16.type(0.3)),
        ("i1", 100, "i2", 1000),  # each product wraps in its own width
        ("?", True, "?", True),
        ("u1", 0.5, 2, 3),
        ("f4", None, 0.1, 0.7),
        ("i8", 2**40 + 1, None, None),
    ],
    ids=str,
)
def test_each_operation_promotes_and_rounds_as_in_numpy(transpose, dtype, alpha, add, beta):
    x = numbers((9, 11), "f8", 0, 100).astype(dtype)
    if isinstance(add, str | np.dtype):
        add = numbers((11, 9), "f8", 0, 100, seed=1).astype(add)
    wanted = x.T if alpha is None else alpha * x.T
    if add is not None:
        wanted = wanted + (add if beta is None else beta * add)
    assert_same(transpose(x, alpha=alpha, add=add, beta=beta), wanted)


@everywhere
@pytest.mark.parametrize(
    ("value", "keywords", "wanted"),
    [
        (np.uint8(200), {"alpha": 2}, np.float32(400)),
        (np.uint8(200), {"add": -128}, np.float32(72)),
        (np.uint8(200), {"add": np.uint8([100]), "beta": 3}, np.int16(500)),
        (np.True_, {"add": np.array([True])}, np.uint8(2)),
        (FLOAT8[0].type(2), {"alpha": 5e-4}, np.float32(1e-3)),
        (np.float16(300), {"alpha": 300}, np.float32(90_000)),
        (np.float16(3), {"alpha": 0.1}, np.float32(0.1) * 3),
        (np.float16(60_000), {"add": np.float16([60_000]), "beta": 2}, np.int32(180_000)),
        (BFLOAT16.type(255), {"add": 0.5}, np.float32(255.5)),
        (np.float32(2**100), {"alpha": 2.0**100}, np.float64(2**200)),
        (np.complex64(2**100), {"alpha": 2.0**100}, np.complex128(2**200)),
        (np.float32(3), {"alpha": 0.1}, np.complex64(np.float32(0.1) * 3)),  # it is no narrower
        (np.float64(3), {"alpha": 0.1}, np.float32(0.1 * 3)),
    ],
)
def test_narrow_arithmetic_is_done_in_a_dtype_that_holds_the_result(
    transpose, value, keywords, wanted
):
    result = transpose(np.full((2, 3), value), dtype=wanted.dtype, **keywords)
    assert_same(result, np.full((3, 2), wanted))


@everywhere
def test_without_a_dtype_it_wraps_as_in_numpy(transpose):
    x = np.full((2, 3), 200, "u1")
    assert_same(transpose(x, alpha=2, add=np.float32(1)), 2 * x.T + np.float32(1))


@everywhere
@pytest.mark.parametrize("beta", [0, -0.0, np.float64(0), np.zeros((), "f8")], ids=repr)
def test_a_beta_of_zero_hides_add_but_for_its_dtype(transpose, beta):
    x, poison = np.array([[-0.0, 1.5]], "f4"), np.full((2, 1), np.nan)
    assert_same(transpose(x, alpha=2, add=poison, beta=beta), (2 * x.T).astype("f8"))


@everywhere
def test_subnormals_and_signs_are_kept(transpose):
    x = np.array([[1e-45, -0.0, 3e-39]], "f4")
    assert_same(transpose(x, alpha=2, add=x.T.copy()), 2 * x.T + x.T)
    z = (x + 1j * x).astype("c8")
    assert_same(transpose(z, conj=True), z.T.conj())
    assert_same(transpose(x, conj=True), x.T)


@everywhere
@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"beta": 2}, TypeError, "needs add"),
        ({"add": 1, "beta": np.ones(2)}, ValueError, "beta must be a scalar"),
        ({"alpha": np.ones((2, 3), "i1")}, ValueError, r"alpha has shape \(2, 3\)"),
        ({"add": np.ones((1, 3, 2), "i1")}, ValueError, "add has shape"),
        ({"alpha": 1000}, OverflowError, "1000"),
        ({"alpha": 0.5}, TypeError, "out has dtype int8"),
        ({"alpha": np.array(["a"], "S1")}, TypeError, "cannot do arithmetic"),
        ({"conj": True, "copy": False}, ValueError, "copy=False"),
    ],
)
def test_errors_leave_out_alone(transpose, keywords, error, message):
    out = (gpu if transpose is on_gpu else np.array)(np.full((3, 2), 7, "i1"))
    with pytest.raises(error, match=message):
        transpose(np.ones((2, 3), "i1"), out=out, **keywords)
    assert_same(out, np.full((3, 2), 7, "i1"))


def test_new_scalars_compile_nothing(launches):
    x = numbers((9, 11))
    for alpha in (0.5, 1.0, -3.25):
        assert_same(cupyops.transpose(gpu(x), alpha=alpha, add=alpha), alpha * x.T + alpha)
    assert len(set(launches)) == 1


def test_dask_stays_lazy_and_lines_chunks_up():
    da = pytest.importorskip("dask.array")
    x, scale = numbers((12, 12)), numbers((12, 1), "f8")
    lazy = da.from_array(x, (5, 4))
    result = cupyops.transpose(lazy, alpha=scale, add=lazy, beta=2)
    assert isinstance(result, da.Array)
    assert result.dtype == "f8"
    assert_same(result.compute(), scale * x.T + 2 * x)


def test_xarray_terms_line_up_by_name():
    xarray = pytest.importorskip("xarray")
    image = xarray.DataArray(numbers((4, 5, 3)), {"c": list("rgb")}, ("y", "x", "c"))
    scale = xarray.DataArray(numbers(3, seed=1), {"c": list("rgb")}, "c")
    result = cupyops.transpose(image, ("c", ...), alpha=scale, add=1)
    xarray.testing.assert_identical(result, scale * image + 1)
    with pytest.raises(ValueError, match="exact"):
        cupyops.transpose(image, alpha=scale[::-1])


def test_pandas_does_its_own_arithmetic():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(numbers((3, 2)), columns=["a", "b"])
    pandas.testing.assert_frame_equal(cupyops.transpose(frame, alpha=2, add=1), 2 * frame.T + 1)
    narrow = pandas.DataFrame(np.full((3, 2), 200, "u1"))
    assert (cupyops.transpose(narrow, alpha=2, add=-128, dtype="f4") == 272).all(axis=None)


def beside_ties(values):
    return np.concatenate([np.nextafter(values, to) for to in (-np.inf, values, np.inf)])


@pytest.mark.parametrize("float8", FLOAT8, ids=str)
class TestFloat8:
    @pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "f8"], ids=str)
    def test_to_it(self, float8, dtype):
        with warnings.catch_warnings(action="ignore"):
            halves = np.arange(2**16, dtype="u2").view(BFLOAT16 if dtype == BFLOAT16 else "f2")
            values = exact = halves.astype(dtype)
            if dtype in ("f4", "f8"):
                # From float32, since some versions of ml_dtypes round a float64 twice.
                values, exact = (beside_ties(halves.astype(own)) for own in (dtype, "f4"))
            wanted = exact.astype(float8).astype("f4")
        result = cupyops.transpose(gpu(values), dtype=float8)
        assert_same(host(result).astype("f4"), wanted)

    @pytest.mark.parametrize("dtype", ["f2", "f8", "?", "c8", *FLOAT8], ids=str)
    def test_from_it(self, float8, dtype):
        values = np.arange(256, dtype="u1").view(float8)
        with warnings.catch_warnings(action="ignore"):
            wanted = values.astype("f4").astype(dtype).astype("c16")
            assert_same(host(cupyops.transpose(gpu(values), dtype=dtype)).astype("c16"), wanted)

    def test_a_scaled_cast_and_transpose(self, float8):
        x = numbers((300, 520), BFLOAT16, -9, 9)
        wanted = (BFLOAT16.type(30) * x.T).astype(float8)
        result = cupyops.transpose(gpu(x), alpha=30.0, dtype=float8)
        assert_same(host(result).view("u1"), wanted.view("u1"))
