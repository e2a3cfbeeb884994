import copy
import pickle

import cupy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cupyops

from ..helpers import assert_close, assert_same, gpu, host, numbers, operation_of

VALUES = numbers((6, 5, 4))


def test_asarray_shares_memory():
    plain = gpu(VALUES)
    x = cupyops.asarray(plain)
    assert type(x) is cupyops.ndarray
    assert isinstance(x, cupy.ndarray)
    assert x.data.ptr == plain.data.ptr
    assert cupyops.asarray(x) is x
    assert_same(cupyops.asarray([1, 2], "f4"), np.array([1, 2], "f4"))


CALLS = {
    "np.power": ("power", lambda x: np.power(x, 2.5)),
    "np.float_power": ("power", lambda x: np.float_power(x, 2)),
    "**": ("power", lambda x: x**x),
    "2 ** x": ("power", lambda x: 2**x),
    "host ** x": ("power", lambda x: VALUES**x),
    "np.power.outer": ("power", lambda x: np.power.outer(x[0, 0], x[1, 1])),
    "np.power.reduce": ("fold", lambda x: np.power.reduce(x[:2])),
    "np.ravel": ("copy", lambda x: np.ravel(np.transpose(x, axes=(1, 0, 2)))),
    ".flatten": ("copy", lambda x: np.matrix_transpose(x).flatten()),
    "np.copy": ("copy", lambda x: np.copy(x.T)),
    ".copy": ("copy", lambda x: x.T.copy()),
    ".reshape": ("copy", lambda x: x.T.reshape(-1, 2)),
    "np.reshape": ("copy", lambda x: np.reshape(x.T, (2, -1))),
}


@pytest.mark.parametrize("name", CALLS)
def test_numpy_reaches_our_kernels(name, launches):
    kernel, call = CALLS[name]
    result = call(cupyops.asarray(VALUES))
    assert kernel in map(operation_of, launches)
    assert type(result) is cupyops.ndarray
    assert_close(result, call(VALUES))


def test_in_place_forms(launches):
    x = alias = cupyops.asarray(VALUES)
    x **= 2
    assert np.power(x, 0.5, out=x) is alias
    np.copyto(x[0], x[1])
    assert list(map(operation_of, launches)) == ["power", "power", "copy"]
    assert_same(alias, VALUES[[1, 1, 2, 3, 4, 5]])


def test_a_plain_cupy_array_on_the_left(launches):
    assert type(gpu(VALUES) ** cupyops.asarray(VALUES)) is cupyops.ndarray
    assert launches
    assert type(cupyops.power(gpu(VALUES), cupyops.asarray(VALUES))) is cupyops.ndarray
    assert type(cupyops.power(cupyops.asarray(VALUES), 2, subok=False)) is cupy.ndarray


@pytest.mark.parametrize(
    "view",
    [np.transpose, np.permute_dims, np.matrix_transpose, np.linalg.matrix_transpose, np.ravel],
)
def test_a_write_through_numpys_views_reaches_the_original(view):
    x, wanted = cupyops.asarray(VALUES), VALUES.copy()
    for array in x, wanted:
        np.copyto(view(array)[1:2], 7)
    assert type(view(x)) is cupyops.ndarray
    assert_same(x, wanted)


@pytest.mark.parametrize("order", "CFAK")
def test_ravel_and_flatten_go_in_numpys_order(order):
    x = cupyops.asarray(VALUES)
    for view in (
        lambda a: a,
        lambda a: a.T,
        lambda a: a.transpose(1, 2, 0)[:, ::-1],
        lambda a: a[0, 0, 0, ...],
    ):
        assert_same(np.ravel(view(x), order), np.ravel(view(VALUES), order))
        assert_same(flat := view(x).flatten(order), view(VALUES).flatten(order))
        assert flat.data.mem is not x.data.mem


def test_views_stay_views(launches):
    x = cupyops.asarray(VALUES)
    for view in (
        x.T,
        x.transpose(1, 0, 2),
        x.reshape(-1),
        np.moveaxis(x, 0, 2),
        x.T.reshape(4, 5, 3, 2),
    ):
        assert view.data.ptr == x.data.ptr
    assert not launches


@settings(max_examples=200)
@given(
    st.permutations(range(3)),
    st.sampled_from([(-1,), (2, -1), (4, 30), (6, 20), (2, 2, 5, 6), (5, 1, 24)]),
    st.sampled_from("CFA"),
)
def test_copies_and_reshapes_are_laid_out_as_numpys(axes, shape, order):
    x, reference = cupyops.asarray(VALUES).transpose(axes), VALUES.transpose(axes)
    result, wanted = x.reshape(shape, order=order), reference.reshape(shape, order=order)
    assert_same(result, wanted)
    assert (result.data.ptr == x.data.ptr) == np.shares_memory(wanted, VALUES)
    for letter in (order, "K"):
        assert x.copy(letter).strides == reference.copy(letter).strides


def test_pickling():
    x = cupyops.asarray(VALUES)[::2].T
    restored = pickle.loads(pickle.dumps(x))
    assert type(restored) is cupyops.ndarray
    assert_same(restored, VALUES[::2].T)


def test_pickles_name_only_public_functions():
    assert pickle.dumps(cupyops.asarray(VALUES), 0).startswith(b"ccupyops\nasarray\n")
    for function in (getattr(cupyops, name) for name in cupyops.__all__):
        stored = f"ccupyops\n{function.__name__}\np0\n.".encode()
        assert pickle.dumps(function, 0) == stored
        assert pickle.loads(stored) is function


@pytest.mark.gpu
@pytest.mark.parametrize(
    "call",
    [
        np.sin,
        np.sort,
        copy.copy,
        copy.deepcopy,
        lambda x: (x + 1) * x / 2,
        lambda x: np.add(x, x, out=x.copy()),
        lambda x: np.sum(x, axis=1),
        lambda x: np.concatenate([x, x]),
        lambda x: np.where(x > 1, x, 0),
        lambda x: np.roll(x, 2),
        lambda x: np.pad(x, 1),
        lambda x: np.tile(x, 2),
        lambda x: np.std(x, axis=0),
        lambda x: x[x > 1].astype("f8"),
        lambda x: cupy.cumsum(x.T, axis=1),
    ],
)
def test_everything_else_is_cupys(call):
    assert_close(call(cupyops.asarray(VALUES)), host(call(gpu(VALUES))))


class Foreign:
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return ufunc, method, set(kwargs)

    def __array_function__(self, func, types, args, kwargs):
        return func


@pytest.mark.parametrize("place", [np.array, cupyops.asarray, gpu])
def test_foreign_types_are_deferred_to(place):
    x = place(VALUES)
    assert cupyops.power(x, Foreign()) == (np.power, "__call__", set())
    assert cupyops.power(Foreign(), x, dtype="f4") == (np.power, "__call__", {"dtype"})
    assert cupyops.float_power(x, 2, out=Foreign()) == (np.float_power, "__call__", {"out"})
    assert cupyops.power.outer(x, Foreign())[:2] == (np.power, "outer")
    assert cupyops.power.reduce(Foreign())[:2] == (np.power, "reduce")
    assert cupyops.transpose(Foreign()) is np.transpose
    assert cupyops.matrix_transpose(Foreign()) is np.matrix_transpose
    with pytest.raises(TypeError, match="rounding="):
        cupyops.power(x, Foreign(), rounding="correct")


def test_a_type_that_opts_out_of_ufuncs():
    class Reflected:
        __array_ufunc__ = None

        def __rpow__(self, other):
            return "reflected"

    assert cupyops.asarray(VALUES) ** Reflected() == "reflected"
    with pytest.raises(TypeError, match="does not support ufuncs"):
        cupyops.power(VALUES, Reflected())


def test_host_subclasses_keep_their_type():
    class Tagged(np.ndarray):
        pass

    masked = np.ma.masked_greater(VALUES, 2)
    assert_same(cupyops.power(masked, 2).mask, masked.mask)
    assert_same(cupyops.transpose(masked, dtype="f8").mask, masked.mask.T)
    assert type(cupyops.transpose(VALUES.view(Tagged))) is Tagged
    assert type(cupyops.power(2, VALUES.view(Tagged))) is Tagged
    assert type(cupyops.power(2, VALUES.view(Tagged), subok=False)) is np.ndarray
    for call in (
        lambda: cupyops.power(gpu(VALUES), masked),
        lambda: cupyops.transpose(masked, device="cuda"),
    ):
        with pytest.raises(TypeError, match="lose its mask"):
            call()
