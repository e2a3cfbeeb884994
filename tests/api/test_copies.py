import numpy as np
import pytest

import cupyops

from ..helpers import assert_same, gpu, numbers

pytestmark = pytest.mark.parametrize("place", [gpu, np.array])


def test_ascontiguousarray_copies_only_if_needed(place):
    values = numbers((120, 130))
    x = place(values)
    assert cupyops.ascontiguousarray(x) is x
    result = cupyops.ascontiguousarray(x[::-1, 1:])
    assert result.flags.c_contiguous
    assert_same(result, values[::-1, 1:])
    assert_same(cupyops.ascontiguousarray(x, "f2"), values.astype("f2"))
    assert cupyops.ascontiguousarray(place(np.float32(1))).shape == (1,)


def test_asfortranarray(place):
    values = numbers((20, 30, 40))
    result = cupyops.asfortranarray(place(values))
    assert result.flags.f_contiguous
    assert cupyops.asfortranarray(result) is result
    assert_same(result, values)


@pytest.mark.parametrize(
    "source", [2.5, [[[1.0] * 130]], numbers((120, 1), "f8"), numbers((130, 120)).T], ids=np.shape
)
@pytest.mark.parametrize("where", [True, numbers((120, 130)) > 1.5], ids=np.shape)
def test_copyto_broadcasts_converts_and_masks(place, source, where):
    wanted = numbers((120, 130), seed=1)
    out = place(wanted)
    np.copyto(wanted, source, where=where)
    assert cupyops.copyto(out, source, where=where) is None
    assert_same(out, wanted)


@pytest.mark.parametrize("where", [True, np.arange(4999) % 3 > 0], ids=np.shape)
def test_copyto_with_overlap(place, where):
    wanted = numbers(5000)
    x = place(wanted)
    np.copyto(wanted[1:], wanted[:-1].copy(), where=where)
    cupyops.copyto(x[1:], x[:-1], where=where)
    assert_same(x, wanted)


@pytest.mark.parametrize(
    ("source", "keywords", "error"),
    [
        (np.ones(3), {}, TypeError),
        (1.5, {}, TypeError),
        (np.ones(4, "i4"), {}, ValueError),
        (np.ones((2, 3), "i4"), {}, ValueError),
        (np.ones(3, "i4"), {"where": np.ones(3, "i4")}, TypeError),
    ],
)
def test_copyto_refuses_what_numpy_does(place, source, keywords, error):
    out = place(np.arange(3, dtype="i4"))
    with pytest.raises(error):
        cupyops.copyto(out, source, **keywords)
    assert_same(out, np.arange(3, dtype="i4"))
