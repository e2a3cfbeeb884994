"""Random programs of views, copies, conversions and powers, for any array library."""

from random import Random

import ml_dtypes
import numpy as np


def random_program(seed, dtypes, length=12):
    """The first array's values, and steps: each a name, a seed for its details, and `dtypes`."""
    random = Random(seed)
    shape = [random.choice([1, 2, 3, 8, 17, 40]) for _ in range(random.randint(1, 4))]
    values = np.random.default_rng(seed).uniform(0.5, 2, shape).astype("f4")
    names = ["permute", "slice", "expand", "copy", "contiguous", "reshape", "convert", "assign"]
    names += ["power", "scalar power", "reflected power", "power in place", "power into"]
    return values, [(random.choice(names), random.getrandbits(32), dtypes) for _ in range(length)]


def take_step(library, x, step):
    """`library` has the few functions in which CuPy and PyTorch differ. Returns the next array."""
    name, seed, dtypes = step
    random = Random(seed)
    index = tuple(
        slice(random.choice([0, 0, n // 3]), None, random.choice([1, 1, 2])) for n in x.shape
    )
    exponent = random.choice([2, 3, -1.0, 0.5, 1.25, -0.75, 0])
    if name == "permute":
        return library.permute(x, random.sample(range(x.ndim), x.ndim))
    if name == "slice":
        return x[index]
    if name == "expand":
        return library.broadcast_to(x, (2, *x.shape)) if x.ndim < 5 else x[0]
    if name == "copy":
        return library.copy(x)
    if name == "contiguous":
        return library.contiguous(x)
    if name == "reshape":
        return x.reshape(x.shape[-1], -1)
    if name == "convert":
        return library.convert(x, random.choice(dtypes))
    if name == "power":
        return x ** x[(0,) * random.randint(0, x.ndim - 1)]
    if name == "scalar power":
        return x**exponent
    if name == "reflected power":
        return random.choice([2, 0.5, 1]) ** x
    if name == "power in place":
        x **= exponent
        return x
    target = library.permute(
        library.zeros(x.shape[::-1], random.choice(dtypes)), range(x.ndim)[::-1]
    )
    if name == "assign":
        target[index] = x[index]
        return target
    return library.power(x, 1.5, out=target)


def assert_same_but_last_bits(got, wanted, source):
    """`source` is the dtype that they were worked out from. Subnormals may have been flushed."""
    if wanted.dtype.kind == "i":
        return np.testing.assert_array_equal(got, wanted)
    limits = [ml_dtypes.finfo(dtype) for dtype in (wanted.dtype, source) if dtype.kind != "i"]
    tolerance = 4 * max(
        float(limit.eps) for limit in limits + [np.finfo("f4")] * (source.kind == "i")
    )
    smallest = max(float(limit.smallest_normal) for limit in limits)
    with np.errstate(invalid="ignore"):
        return np.testing.assert_allclose(
            got.astype("f8"), wanted.astype("f8"), tolerance, smallest
        )
