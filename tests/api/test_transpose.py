import warnings
from random import Random

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cupyops
from cupyops._backends.cupy import arrays as cupy_arrays
from cupyops._core.layout import Layout

from ..generators.cases import check_transpose
from ..generators.policies import TRANSPOSING, policy
from ..helpers import BFLOAT16, DTYPES, assert_same, gpu, host, numbers

PAIRS = [(d, d) for d in ("u1", "i2", "f4")] + [("u1", "f4")]
PAIRS += [
    pytest.param(x, marks=pytest.mark.slow) for x in [("f8", "f8"), ("c16", "c16"), ("f8", "f2")]
]


@pytest.mark.parametrize("dtypes", PAIRS, ids="-".join)
@settings(max_examples=50)
@given(st.randoms(use_true_random=False))
def test_any_layout_matches_numpy(dtypes, random):
    check_transpose(random, dtypes)


@pytest.mark.parametrize("dtypes", PAIRS, ids="-".join)
def test_every_variant_is_reached_and_right(dtypes, seeds):
    variants = {check_transpose(Random(seed), dtypes) for seed in seeds(150)}
    assert variants >= {"flat", "rows", "tile", "gather"}


@pytest.mark.slow
@pytest.mark.parametrize("dtypes", [("u1", "u1"), ("i2", "i2"), ("i2", "f2")], ids="-".join)
def test_transposed_tiles(dtypes, launches):
    with policy(**TRANSPOSING):
        for seed in range(150):
            check_transpose(Random(seed), dtypes, 200_000)
    assert sum("RegisterTransposed<" in name for name in launches) > 10


@pytest.mark.parametrize(
    "dtype", [*DTYPES, ml_dtypes.float8_e4m3fn, "M8[s]", "S3", "i4,f8"], ids=str
)
def test_bits_are_copied_exactly(dtype):
    dtype = np.dtype(dtype)
    raw = np.random.default_rng(0).bytes(211 * 173 * dtype.itemsize)
    source = np.frombuffer(raw, dtype).reshape(211, 173)
    result = cupyops.transpose(gpu(source))
    assert result.dtype == dtype
    assert result.flags.c_contiguous
    assert cupy_arrays.download(result).tobytes() == source.view(f"V{dtype.itemsize}").T.tobytes()


@pytest.mark.parametrize("place", [gpu, np.array])
class TestArguments:
    def test_axes_perm_and_negative_axes(self, place):
        x = numbers((2, 3, 4))
        assert_same(cupyops.transpose(place(x)), x.T)
        assert_same(cupyops.transpose(place(x), [-1, 0, 1]), x.transpose(2, 0, 1))
        assert_same(cupyops.transpose(place(x), perm=np.array([1, 0, 2])), x.transpose(1, 0, 2))
        assert_same(cupyops.permute_dims(place(x), (0, 2, 1)), x.mT)
        assert_same(cupyops.matrix_transpose(place(x)), x.mT)

    def test_the_identity_copies(self, place):
        x = place(numbers((3, 4)))
        cupyops.copyto(cupyops.transpose(x, (0, 1)), 0)
        assert_same(x, numbers((3, 4)))

    def test_copy_false_gives_a_view(self, place):
        x = place(numbers((3, 4)))
        view = cupyops.transpose(x, copy=False)
        cupyops.copyto(view, 7)
        assert view.strides == (4, 16)
        assert_same(x, np.full((3, 4), 7, "f4"))

    @pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1, 1), (1,) * 58 + (2, 3) * 3])
    def test_extreme_ranks_and_extents(self, place, shape):
        x = numbers(shape)
        assert_same(cupyops.transpose(place(x)), x.T)

    def test_in_place(self, place):
        x = place(numbers((130, 130)))
        assert cupyops.transpose(x, out=x) is x
        assert_same(x, numbers((130, 130)).T)


def edge_values(dtype):
    """Values at which conversions round, overflow or go subnormal, as far as `dtype` holds them."""
    ties = [
        2.0**e * (1 + 2.0**-p + nudge)
        for e in (0, 30, 62)
        for p in (8, 11, 24)
        for nudge in (0, 2.0**-40)
    ]
    tiny = [m * 2.0**e for e in (-25, -24, -134, -133, -140, -149, -150, -1074) for m in (1, 1.5)]
    values = np.array([0, -0.0, 1, 2.5, 100.7, 65519, 65520, 1e39, np.inf, np.nan, *ties, *tiny])
    if dtype.kind in "iu":
        return np.array([0, 1, -1, 127, -128, 2049, 65519, 2**31 - 1, 2**53 + 1, 2**63 - 1]).astype(
            dtype
        )
    with np.errstate(over="ignore"):
        values = np.concatenate([values, -values]).astype(dtype)
    if dtype.kind == "c":
        values.imag = values.real[::-1].copy()
    return values


CONVERSIONS = [
    *(
        (a, b)
        for a in ("f2", BFLOAT16, "f4", "f8")
        for b in ("f2", BFLOAT16, "f4", "f8", "?")
        if a != b
    ),
    *(("i8", b) for b in ("f2", "f4", "f8", "u1", "?", "c8")),
    *[("u8", "f4"), ("u1", BFLOAT16), ("i1", "u8"), ("?", "f2"), ("f4", "c16"), ("c8", "c16")],
    *[("c16", "c8"), ("c8", "?"), ("c8", "f8"), ("i4", BFLOAT16)],
]


@pytest.mark.parametrize(
    ("source", "target"), [tuple(map(np.dtype, p)) for p in CONVERSIONS], ids=str
)
def test_conversions_equal_astype(source, target):
    values = edge_values(source)
    with warnings.catch_warnings(action="ignore"):
        wanted = values.astype(target)
        result = cupyops.transpose(gpu(values), dtype=target)
    if (source, target) == ("f8", BFLOAT16):  # some versions of ml_dtypes round twice
        kept = (
            np.isnan(values)
            | (abs(values) > 1e38)
            | (values == values.clip(-1e38, 1e38).astype("f4"))
        )
        result, wanted = host(result)[kept], wanted[kept]
    assert_same(result, wanted)


def test_bfloat16_is_rounded_once():
    just_over_a_tie = 2**60 + 2**52 + 2**10
    for values in (gpu([just_over_a_tie], "f8"), gpu([2**60 + 2**52 + 1], "i8")):
        assert_same(
            cupyops.transpose(values, dtype=BFLOAT16), np.array([2.0**60 + 2**53], BFLOAT16)
        )


@pytest.mark.parametrize(
    ("source", "target"), [("f4", "u1"), ("f2", "i4"), ("f8", "u8"), ("f4", "i8")]
)
def test_floats_truncate_to_integers(source, target):
    values = numbers(100, source, 0 if target[0] == "u" else -250, 250)
    assert_same(cupyops.transpose(gpu(values), dtype=target), values.astype(target))


def test_dropping_an_imaginary_part_warns():
    with pytest.warns(np.exceptions.ComplexWarning):
        cupyops.transpose(gpu([1j], "c8"), dtype="f8")


@pytest.mark.parametrize("dtype", [None, "f8"])
def test_elements_at_odd_addresses(dtype):
    values = numbers((150, 170))
    buffer = gpu(np.frombuffer(b"\0" + values.tobytes(), "u1"))
    view = cupy_arrays.empty(Layout(values.shape, values.strides, values.dtype), buffer.data + 1)
    assert_same(cupyops.transpose(view, dtype=dtype), values.T.astype(dtype or "f4"))


def test_overlapping_windows():
    signal = numbers(5000)
    windows = np.lib.stride_tricks.sliding_window_view(signal, 9)
    view = cupy_arrays.empty(
        Layout(windows.shape, windows.strides, windows.dtype), gpu(signal).data
    )
    assert_same(cupyops.transpose(view), windows.T)
    assert_same(cupyops.ascontiguousarray(view), windows)
