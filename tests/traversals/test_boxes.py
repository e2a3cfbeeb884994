"""Masks, gaps and inputs in several orders."""

from itertools import permutations, product
from random import Random

import numpy as np
import pytest

import cupyops
from cupyops._traversals.policy import BoxShape

from ..generators.cases import check_masked_copy
from ..generators.policies import policy
from ..helpers import assert_close, assert_same, gpu, numbers


def variant(function, *arguments, **keywords):
    return cupyops.explain(function, *arguments, **keywords).variant


@pytest.mark.parametrize(
    "dtypes",
    [
        ("u1", "u1"),
        pytest.param(("f8", "f8"), marks=pytest.mark.slow),
        pytest.param(("f4", "f2"), marks=pytest.mark.slow),
    ],
    ids="-".join,
)
def test_any_masked_copy_matches_numpy(dtypes, seeds):
    variants = {check_masked_copy(Random(seed), dtypes) for seed in seeds(120)}
    assert variants >= {"flat", "rows", "gather", "bricks"}


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("share", [0, 0.001, 0.05])
def test_a_mask_that_is_mostly_false(share, order):
    x, y = numbers((203, 301)), numbers((203, 301), seed=1)
    where = np.random.default_rng(0).random(x.shape) < share
    mask = gpu(where) if order == "C" else gpu(where.T.copy()).T
    copied, raised = gpu(y), gpu(y)
    cupyops.copyto(copied, gpu(x), where=mask)
    cupyops.power(gpu(x), gpu(y), out=raised, where=mask)
    assert_same(copied, np.where(where, x, y))
    assert_close(raised, np.where(where, x**y, y))


@pytest.mark.parametrize("shape", [(32, 32, 32), (33, 47, 29), (3, 5, 2001), (129, 2, 131)])
def test_operands_in_any_two_orders(shape):
    x, y = numbers(shape), numbers(shape, seed=1)
    for orders in permutations([(2, 0, 1), (1, 2, 0), (2, 1, 0)], 2):
        views = [
            gpu(a.transpose(p).copy()).transpose(np.argsort(p)) for a, p in zip((x, y), orders)
        ]
        assert_close(cupyops.power(*views, order="C"), x**y)
    assert variant(cupyops.power, *views, order="C") == "bricks"


def test_three_staged_inputs_of_many_short_axes():
    shape, rng = (3, 5, 3, 7, 2, 5, 3, 9), np.random.default_rng(0)
    arrays = numbers(shape), numbers(shape, seed=1), numbers(shape, seed=2) > 1.5
    orders = [rng.permutation(len(shape)) for _ in arrays]
    x, y, where = (
        gpu(a.transpose(p).copy()).transpose(np.argsort(p)) for a, p in zip(arrays, orders)
    )
    out = gpu(np.zeros(shape, "f4"))
    with policy(lean_box=BoxShape(4, 1, turn_bytes=0)):
        assert variant(cupyops.power, x, y, out, where=where) == "bricks"
        cupyops.power(x, y, out, where=where)
    assert_close(out, np.where(arrays[2], arrays[0] ** arrays[1], np.float32(0)))


def test_in_place_each_element_is_raised_once():
    x, y, where = numbers((203, 301)), numbers((301, 203), seed=1), numbers((301, 203), seed=2) > 1
    on_gpu = gpu(x)
    cupyops.power(on_gpu, gpu(y).T, out=on_gpu, where=gpu(where).T)
    assert_close(on_gpu, np.where(where.T, x**y.T, x))


@pytest.mark.parametrize("shared_bytes", [64, 1024, 4096])
def test_boxes_smaller_than_a_block(shared_bytes):
    x, out = numbers((131, 67)), gpu(np.zeros((67, 262), "f4"))
    with policy(copy_box=BoxShape(8, 1, 0, shared_bytes)):
        cupyops.transpose(gpu(x), out=out[:, ::2])
    assert_same(out[:, ::2], x.T)
    assert_same(out[:, 1::2], np.zeros((67, 131), "f4"))


@pytest.mark.parametrize("dtype", ["u1", "f2"])
@pytest.mark.parametrize("planar", [False, True])
def test_the_gaps_of_an_out_are_never_written(dtype, planar):
    rgb, wanted = numbers((111, 150, 3), dtype, 0, 200), np.full((111, 150, 4), 255, dtype)
    source = gpu(rgb.transpose(2, 0, 1).copy()).transpose(1, 2, 0) if planar else gpu(rgb)
    rgba = gpu(wanted)
    cupyops.copyto(rgba[..., :3], source)
    wanted[..., :3] = rgb
    assert_same(rgba, wanted)


@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_rows_of_any_length_and_alignment_move_as_whole_vectors(dtype):
    for n, start in product([131, 136, 137, 200, 257], [0, 1, 4]):
        values = numbers((n, n), dtype, 0, 100)
        m, out = gpu(values), gpu(np.zeros(start + n * n, dtype))[start:].reshape(n, n)
        assert cupyops.explain(cupyops.transpose, m, add=m, out=out).vector_bytes == (16, 16)
        assert_same(cupyops.transpose(m, add=m, out=out), values + values.T)
        assert cupyops.explain(cupyops.transpose, m, out=m).vector_bytes == (16, 16)
        assert_same(cupyops.transpose(m, out=m), values.T)
