"""NumPy arrays over raw addresses, and the layouts of NumPy arrays."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from .device import SECTOR
from .dtypes import native
from .layout import Layout


def host_view(address: int, layout: Layout, owner: Any = None) -> np.ndarray:
    """An array over memory that `owner` keeps alive. If it is never read, any address will do."""
    if not layout.size:
        return np.empty(layout.shape, layout.dtype)
    interface = {
        "data": (address, False),
        "shape": layout.shape,
        "strides": layout.strides,
        "typestr": f"|V{layout.dtype.itemsize}",
    }
    raw = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    return raw.view(layout.dtype)


def host_layout(array: np.ndarray) -> Layout:
    """The layout that `array` would have on a GPU: in an aligned allocation, in native order."""
    owner = array.base if isinstance(array.base, np.ndarray) else array
    address = (array.ctypes.data - owner.ctypes.data) % SECTOR
    return Layout(array.shape, array.strides, native(array.dtype), address)
