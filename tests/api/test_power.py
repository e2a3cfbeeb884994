import itertools
import warnings
from random import Random

import cupy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cupyops
from cupyops._backends.cupy import arrays as cupy_arrays
from cupyops._core.layout import Layout
from cupyops._core.rules.promotion import loop_dtype

from ..generators.cases import check_power
from ..helpers import BFLOAT16, DTYPES, assert_close, assert_same, gpu, host, numbers

either_place = pytest.mark.parametrize("place", [gpu, np.array])


@settings(max_examples=60)
@given(st.randoms(use_true_random=False))
def test_any_layout_matches_numpy(random):
    check_power(random, ("i4", "i4", "i4"))


@pytest.mark.parametrize(
    "dtypes",
    [("f4", "f4", "f4"), pytest.param(("u1", "f2", "f4"), marks=pytest.mark.slow)],
    ids="-".join,
)
def test_every_variant_is_reached_and_right(dtypes, seeds):
    variants = {check_power(Random(seed), dtypes, masks=False) for seed in seeds(60)}
    assert variants >= {"flat", "rows", "tile", "gather"}


@pytest.mark.parametrize(("first", "second"), list(zip(DTYPES, DTYPES[5:] + DTYPES[:5])), ids=str)
def test_mixed_dtypes(first, second):
    x, y = numbers(333, first, 1, 5), numbers(333, second, 0, 3, seed=1)
    assert_close(cupyops.power(gpu(x), gpu(y)), x**y)


def test_promotion_is_numpys_except_for_two_bools():
    for first, second in itertools.product(DTYPES, [*DTYPES, int, float, complex]):
        both_bool = first is second is np.dtype(bool)
        wanted = "i8" if both_bool else np.power.resolve_dtypes((first, second, None))[2]
        if first == BFLOAT16 and (second is int or second is float):  # not so in older ml_dtypes
            wanted = BFLOAT16
        assert loop_dtype(first, second, None, None, "same_kind") == wanted
        assert loop_dtype(second, first, None, None, "same_kind") == wanted


@either_place
def test_bools(place):
    x, y = place([False, False, True, True]), place([False, True, False, True])
    assert_same(cupyops.power(x, y), np.array([1, 0, 1, 1]))
    assert_same(cupyops.power(x, y, dtype=np.int8), np.array([1, 0, 1, 1], "i1"))
    assert_same(cupyops.power(x, True), np.array([0, 0, 1, 1]))


@either_place
def test_python_scalars_are_weak_and_rounded_first(place):
    x = numbers(50, "f2", 1, 100)
    assert_same(cupyops.power(place(x), 2.2), cupyops.power(place(x), np.float16(2.2)))
    assert cupyops.power(place(x), np.float32(2.2)).dtype == np.float32
    assert cupyops.power(place(x), np.array(2.2, "f4")).dtype == np.float32
    assert cupyops.power(place(x.astype(BFLOAT16)), 2.2).dtype == BFLOAT16


def test_a_scalars_sign_of_zero_is_kept_between_calls():
    minus_one = gpu([-1], "f4")
    assert [host(cupyops.power(zero, minus_one))[0] for zero in (0.0, -0.0)] == [np.inf, -np.inf]


@either_place
def test_dtype_picks_the_loop_and_out_does_not(place):
    x, out = place(np.array([100], "i1")), place(np.zeros(1))
    assert_same(cupyops.power(x, 2, out=out), [16.0])
    assert_same(cupyops.power(x, 2, (out,), dtype="i8"), [10000.0])
    assert_same(cupyops.power(place([2.9]), 2, dtype="i8", casting="unsafe"), [4])


@settings(max_examples=300)
@given(st.data(), st.lists(st.integers(1, 3), max_size=5), st.sampled_from("KCFA"))
def test_result_layout_is_numpys(data, shape, order):
    def operand():
        own = [data.draw(st.sampled_from([n, n, 1])) for n in shape]
        axes = data.draw(st.permutations(range(len(shape))))
        return np.ones([own[axis] for axis in axes], "i4").transpose(np.argsort(axes))

    x, y = operand(), operand()
    wanted, result = np.power(x, y, order=order), cupyops.power(gpu(x), gpu(y), order=order)
    moving = [axis for axis, n in enumerate(wanted.shape) if n > 1]
    assert [result.strides[axis] for axis in moving] == [wanted.strides[axis] for axis in moving]


@either_place
@pytest.mark.parametrize("count", [0, 1, 13, 20, 59, 60])
def test_count_takes_the_first_elements_in_c_order(place, count):
    x, out = numbers((3, 4, 5), "i4", 2, 9), np.zeros((5, 4, 3), "i4").T
    wanted = np.where(np.arange(60).reshape(x.shape) < count, x**3, 0)
    assert_same(cupyops.power(place(x), 3, out=place(out), count=count), wanted)


@either_place
def test_unchecked_negative_exponents_truncate(place):
    x, y = (
        np.array([[0, 1, -1, 2, -7, -(2**31)]], "i4"),
        np.array([[-1], [-2], [-(2**31)], [1]], "i4"),
    )
    wanted = np.array([[0, 1, -1, 0, 0, 0], [0, 1, 1, 0, 0, 0], [0, 1, 1, 0, 0, 0], x[0]], "i4")
    assert_same(cupyops.power(place(x), place(y), check=False), wanted)
    assert_same(cupyops.power(place(x), -1, check=False), wanted[:1])


@either_place
def test_negative_exponents_that_are_not_used_do_not_raise(place):
    x, y = place(np.full(3, 2, "i4")), place(np.array([3, 2, -1], "i4"))
    for keywords in ({"where": [True, True, False]}, {"count": 2}):
        assert_same(
            cupyops.power(x, y, place(np.zeros(3, "i4")), **keywords), np.array([8, 4, 0], "i4")
        )


def test_a_new_results_exponents_are_checked_in_the_same_pass(launches):
    x, y = gpu(np.arange(5000), "i4"), np.ones(5000, "i4")
    assert_same(cupyops.power(x, gpu(y)), x)
    assert len(launches) == 1
    y[-1] = -1
    with pytest.raises(ValueError, match="negative integer powers"):
        cupyops.power(x, gpu(y))


def test_host_operands_are_uploaded():
    x = numbers((4, 3))
    assert_close(cupyops.power(gpu(x), x[0]), x ** x[0])
    assert_close(cupyops.power([1, 2, 3], gpu(x)), [1, 2, 3] ** x)
    assert_close(cupyops.power(x, x.astype(">f4"), out=gpu(x)), x**x)
    assert_same(cupyops.power(2, 3, out=gpu([0, 0])), [8, 8])


def test_disagreeing_operands_go_through_tiles(launches):
    x, y = numbers((150, 170)), numbers((150, 170), seed=1)
    assert_close(cupyops.power(gpu(x).T, gpu(y.T.copy())), x.T**y.T)
    assert_close(cupyops.power(gpu(x).T, gpu(y.astype("f2")).T, order="C"), x.T ** y.astype("f2").T)
    assert [name.count("Staged<") for name in launches] == [1, 2]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_bits_do_not_depend_on_layout_or_form(dtype):
    x = numbers((131, 257), dtype, -2, 30)
    for exponent in (2.2, 2, 0.5, -1, 3):
        reference = host(cupyops.power(gpu(x), exponent))
        assert_same(cupyops.power(gpu(x), gpu(np.full_like(x, exponent))), reference)
        assert_same(cupyops.power(gpu(x)[:, 1::3], exponent), reference[:, 1::3])


def test_no_workspace_is_allocated():
    x, out = gpu(numbers((200, 200))), gpu(np.zeros((200, 400), "f4"))

    def refuse(size):
        raise AssertionError(f"allocated {size} bytes")

    with cupy.cuda.using_allocator(refuse):
        cupyops.power(x, 2.2, out=x)
        cupyops.power(x.T, x, out=out[:, :200])
        cupyops.power(out[:, ::2], 2.2, out=out[:, 1::2])


def test_elements_at_odd_addresses():
    values = numbers(100)
    buffer = gpu(np.frombuffer(b"\0" + values.tobytes(), "u1"))
    view = cupy_arrays.empty(Layout(values.shape, values.strides, values.dtype), buffer.data + 1)
    assert cupyops.power(view, 2, out=view) is view
    assert_same(view, values * values)


def test_new_scalars_and_shapes_compile_nothing(launches):
    for size, exponent in [(1, 2.2), (7, 2), (4096, 0.5), (30001, -3.25)]:
        cupyops.power(gpu(numbers(size)), exponent)
    for shape in [(64, 64), (33, 71), (500, 3)]:
        cupyops.power(gpu(numbers(shape)), gpu(numbers(shape[1])))
    assert len(set(launches)) == 2


@pytest.mark.parametrize(
    ("place", "keywords"), [(gpu, {}), (np.array, {}), (np.array, {"device": "cuda"})]
)
def test_where_with_no_out_gives_zeros_elsewhere(place, keywords):
    x, chosen = numbers((40, 30)).T, numbers(40, seed=1) > 2
    for _ in range(2):  # so that the second result has memory that was in use
        cupyops.power(place(x), 2, **keywords)
        got = cupyops.power(place(x), 2, out=None, where=place(chosen), **keywords)
        assert_same(got, np.where(chosen, x * x, 0))
    assert got.flags.f_contiguous
    one = cupyops.power(place(np.float32(3)), 2, None, where=False, **keywords)
    assert_same(one, np.float32(0))


@pytest.mark.parametrize("keywords", [{}, {"out": None}, {"where": True}], ids=str)
@pytest.mark.parametrize("form", ["__call__", "outer"])
def test_where_with_no_out_warns_where_numpy_does(form, keywords):
    def warned(power):
        with warnings.catch_warnings(record=True, action="always") as caught:
            getattr(power, form)(np.ones(2), np.ones(2), **{"where": [True, False], **keywords})
        return [(x.category, x.filename, str(x.message)[:26]) for x in caught]

    assert warned(cupyops.power) == warned(np.power)
