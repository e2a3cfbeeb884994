"""A view's index arithmetic is NumPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

from cupyops._core.views import host_layout
from cupyops._graph.views import indexed

from ..helpers import outcome

ENDS = st.none() | st.integers(-8, 8)
ITEMS = st.sampled_from([None, ...]) | st.integers(-6, 6) | st.builds(slice, ENDS, ENDS, ENDS)


@settings(max_examples=400)
@given(array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5), st.data())
def test_any_basic_index(shape, data):
    array = np.zeros(shape, "f4").T
    index = data.draw(basic_indices(array.shape) | st.lists(ITEMS, max_size=4).map(tuple))
    index = index if type(index) is tuple else (index,)
    wanted = outcome(array.__getitem__, index if ... in index else (*index, ...))
    found = outcome(lambda: indexed(array.ndim, index).of(host_layout(array)))
    if type(wanted) is tuple:
        assert issubclass(found[0], Exception)
        return
    layout, offset = found
    assert layout.shape == wanted.shape
    if wanted.size:
        assert (layout.strides, offset) == (wanted.strides, wanted.ctypes.data - array.ctypes.data)


def test_two_ellipses_are_refused():
    with pytest.raises(IndexError):
        indexed(3, (..., 0, ...))
