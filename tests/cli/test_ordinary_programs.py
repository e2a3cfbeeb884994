"""The benchmark's ordinary programs and lines of code."""

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._accelerate.cupy.loops import loop_of
from cupyops._cli.bench import expression_cases, expressions, programs
from cupyops._cli.bench.suites import REPORTED_SEED, Values

from ..helpers import host


@pytest.mark.gpu
@pytest.mark.usefixtures("every_call_taken")
@pytest.mark.parametrize("mode", ["accelerated", "fused"])
@pytest.mark.parametrize("name", programs.ORDINARY)
def test_it_gives_the_same_answer_in_no_more_memory(name, mode):
    plain, ours = (programs.build("ordinary", f"{name}, small", x) for x in ("plain", mode))

    def run(program):
        pool, in_use = cupy.cuda.MemoryPool(), []

        def allocate(size):
            memory = pool.malloc(size)
            in_use.append(pool.used_bytes())
            return memory

        with cupy.cuda.using_allocator(allocate):
            result = program()
        return host(result[0] if type(result) is list else result), max(in_use)

    plain()  # the FFTs keep their plans
    wanted, most = run(plain)
    with cupyops.accelerate("cupy") as use:
        got, peak = run(ours)
    assert use.report().taken
    assert peak <= most
    if name in ("spectral_solver", "stencil"):
        np.testing.assert_array_equal(got, wanted, strict=True)
    else:  # their powers and sums have our bits
        np.testing.assert_allclose(got, wanted, atol=1e-4 * abs(wanted).max(), strict=True)


def test_cupy_has_a_loop_for_every_surveyed_case():
    cases = expression_cases.random_ufuncs(REPORTED_SEED, nbytes=2000)
    assert len({case.name for case in cases}) == expression_cases.SURVEYED_CASES

    class Library:
        def __getattr__(self, name):
            def call(*operands):
                np.broadcast_shapes(*map(np.shape, operands))
                kinds = [getattr(x, "dtype", type(x)) for x in operands]
                return loop_of(getattr(cupy, name), kinds, None)

            return call

    for case in cases:
        arrays = {name: values.placeholder() for name, values in case.arrays.items()}
        assert eval(case.code, {"xp": Library(), **arrays}).routine


@pytest.mark.gpu
def test_cupys_own_fuser_is_a_peer_where_it_can_run_the_case():
    def peers(code):
        case = expression_cases.ExpressionCase("", {"a": Values((64, 64), "float32")}, code, True)
        return set(expressions._calls(case, ())[0])

    assert peers("2 * a + 1") == {"cupyops", "cupy", "cupy.fuse"}
    assert peers("a + a.T") == {"cupyops", "cupy"}
