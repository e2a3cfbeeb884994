"""Products of two vectors, fills, copies, and the arguments that the array API passes."""

import cupy
import numpy as np
import pytest

import cupyops

from ..helpers import assert_close, assert_same, gpu, host, numbers, outcome, python

pytestmark = pytest.mark.usefixtures("every_call_taken")


@pytest.fixture
def use():
    with cupyops.accelerate("cupy") as own:
        yield own


def operations(rows):
    return {row.operation: row.calls for row in rows}


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("length", [1, 2, 700])
@pytest.mark.parametrize(("first", "second"), [("f8", "f8"), ("c8", "f4"), ("i1", "i1")])
def test_a_product_of_two_vectors_is_one_launch(first, second, length, use, launches):
    x, y = numbers(2 * length, first, 1, 99)[::-2], numbers(length, second, 1, 99, seed=1)
    a, b = gpu(numbers(2 * length, first, 1, 99))[::-2], gpu(y)
    for got in a @ b, a.dot(b), cupy.dot(a, b), np.dot(a, b):
        assert type(got) is cupy.ndarray
        (assert_same if first == "i1" else assert_close)(got, np.asarray(x @ y))
    assert (operations(use.report().taken), len(launches)) == ({"dot": 4}, 4)


def test_a_product_of_vectors_does_not_conjugate(use):
    assert_same(gpu(np.array([1j, 2j])) @ gpu(np.array([1j, 1j])), np.array(-3 + 0j))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x @ x[1:],
        lambda x: x[:1] @ x,
        lambda x: x[:0] @ x[:0],
        lambda x: (x > 1) @ (x > 1),
        lambda x: x[None] @ x,
        lambda x: x.dot(x, x[0, ...]),
        lambda x: x.dot([1]),
        lambda x: x @ 2,
    ],
)
def test_any_other_product_is_cupys(call):
    wanted = outcome(call, gpu(numbers(4)))
    with cupyops.accelerate("cupy") as use:
        got = outcome(call, gpu(numbers(4)))
    assert "dot" not in operations(use.report().taken)
    if isinstance(wanted, cupy.ndarray):
        assert_close(got, host(wanted))
    elif "Driver" not in str(wanted):  # with no GPU, the error depends on how far it gets
        assert got == wanted


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("dtype", "value"),
    [("f4", 0.1), ("f2", np.float64(0.1)), ("c16", 2 - 1j), ("i2", -7), ("?", 2), ("u1", True)],
)
def test_fills_and_single_elements(dtype, value, use):
    x = gpu(wanted := np.zeros((5, 6), dtype))
    for array in x, wanted:
        array[:2].fill(value)
        array[3, -2] = value
        array[::2, 1] = 0
    assert_same(x, wanted)
    assert_same(cupy.ones(3, dtype), np.ones(3, dtype))
    assert operations(use.report().taken) == {"fill": 4}


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("u1", 300), ("u1", -1), ("i4", 1.5), ("i4", np.nan), ("f4", 1e300), ("f8", 1j), ("f8", "1")],
)
def test_a_fill_that_could_lose_something_is_cupys(dtype, value):
    def filled():
        (x := gpu(np.zeros(3, dtype))).fill(value)
        return host(x).tolist()

    wanted = outcome(filled)
    with cupyops.accelerate("cupy") as use:
        assert outcome(filled) == wanted
    assert not use.report().taken


@pytest.mark.gpu
@pytest.mark.parametrize("zero", [0, 0.0, -0.0, False, 0j, np.float32(-0.0)], ids=repr)
@pytest.mark.parametrize("index", [np.s_[1:3], np.s_[::2], np.s_[:0]])
def test_a_fill_with_zero_has_cupys_sign(zero, index):
    def filled():
        (x := gpu(np.ones(5, "f4")))[index].fill(zero)
        return host(x).tobytes()

    wanted = outcome(filled)
    with cupyops.accelerate("cupy"):
        assert outcome(filled) == wanted


def test_a_copy_is_in_c_order_and_owns_its_memory(use):
    copy = gpu(values := numbers((3, 1, 4))).T.copy()
    assert_same(copy, values.T)
    assert (copy.strides, copy.base) == (values.T.copy().strides, None)


@pytest.mark.parametrize(
    "keywords",
    [{"ddof": 0.0}, {"ddof": 1.0}, {"ddof": np.int64(1)}, {"keepdims": np.True_}, {"keepdims": 1}],
    ids=str,
)
@pytest.mark.parametrize("function", ["std", "nanvar"])
def test_the_forms_that_wrappers_pass(function, keywords, use):
    got = getattr(cupy, function)(gpu(values := numbers((9, 4))), axis=(0,), **keywords)
    plain = {name: int(value) for name, value in keywords.items()}
    assert_close(got, getattr(values, function.removeprefix("nan"))(axis=0, **plain))
    assert operations(use.report().taken) == {function: 1}


def test_a_fraction_of_a_degree_of_freedom_is_left(use):
    outcome(lambda: gpu(numbers((9, 4))).std(0, ddof=0.5))
    assert "std" in operations(use.report().left)


IMPORTS = """
import sys, numpy, cupy
from tests import emulator
from tests.helpers import gpu
emulator.install_if_no_gpu()
x, before = gpu([1.0, 2.0]), {*sys.modules}
import cupyops
cupyops.accelerate()
numpy.float64(2) * numpy.negative(x * 2.5)
new = {*sys.modules} - before
libraries = {name.partition(".")[0] for name in new} - sys.stdlib_module_names
print(libraries, any("._fuse" in name for name in new))
"""


def test_it_imports_no_library_that_the_program_has_not():
    done = python("-c", IMPORTS)
    assert done.stdout == "{'cupyops'} False\n", done.stderr
