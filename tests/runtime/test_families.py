"""A new extent needs no new plan, and gets exactly the plan that it would have got alone."""

from random import Random
from types import SimpleNamespace

import cupy
import numpy as np
import pytest

import cupyops
from cupyops._accelerate.cupy import function_hooks, ufunc_hook
from cupyops._runtime import cache, calls, entry, executable, families, launcher
from cupyops._schedule import passes
from cupyops._traversals.policy import Policy

from ..conftest import EMULATED
from ..generators.policies import policy
from ..helpers import assert_close, assert_same_bits, gpu, host, numbers, outcome

pytestmark = pytest.mark.usefixtures("every_call_taken")
power = cupyops.power


@pytest.fixture
def plans(monkeypatch):
    """Grows by one for each plan that is made, traced or not."""
    made, own = [], passes.Builder
    monkeypatch.setattr(passes, "Builder", lambda *given: made.append(1) or own(*given))
    return made


@pytest.fixture
def sizes(monkeypatch):
    """The kernels and Sizes of each call. Nothing is compiled or run, and no array has memory."""
    if not EMULATED:
        pytest.skip("it would give the same answer with no GPU")
    found, launch = [], launcher.Launcher

    class Named:
        geometry_of = launch.geometry_of

        def __init__(self, step, places, device):
            self.facts = step.launch.kernel, places

        def inlined(self):
            return None

    def run(self, values, stream, own, held=None):
        found.append(([step.facts for step, *_ in self._steps], own))

    def leave(name, reason, *call):
        found.append(reason)
        raise LookupError

    monkeypatch.setattr(launcher, "Launcher", Named)
    monkeypatch.setattr(executable.Executable, "run", run)
    monkeypatch.setattr(entry, "is_ready", lambda *_: True)
    monkeypatch.setattr(entry, "compile_together", lambda *_: None)
    for module in ufunc_hook, function_hooks:
        monkeypatch.setattr(module, "leave", leave)
    allocator = cupy.cuda.get_allocator()
    cupy.cuda.set_allocator(lambda size: nowhere(9))
    with policy(calls_before_search=Policy().calls_before_search):
        yield found
    cupy.cuda.set_allocator(allocator)


def nowhere(number):
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(number << 44, 1 << 43, None, 0), 0)


def standardised(x, y):
    d = x - x.mean(-1, keepdims=True)
    return d / cupy.sqrt((d * d).mean(-1, keepdims=True) + 1e-5)


def stencil(x, y):
    y[1:-1, 1:-1] += (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2]) * 0.25


def scaled_columns(x, y):
    y[:, -1] = x[:, 0] * x[:, -2] + x.max(1)


# Each takes two arrays of one shape.
CALLS = {
    "a power": lambda x, y: power(x, 2.2),
    "a power in place": lambda x, y: power(x, y[0], out=x),
    "a masked power": lambda x, y: power(x, y, out=y, where=x.view("?")[..., :: x.itemsize]),
    "a transpose": lambda x, y: cupyops.transpose(x),
    "a blend": lambda x, y: cupyops.transpose(x, (0, 1), alpha=2, add=y, beta=3),
    "a fill": lambda x, y: cupyops.copyto(x[:, 1:], 1),
    "a copy backwards": lambda x, y: cupyops.copyto(y, x[::-1, ::-1]),
    "a sum of two": lambda x, y: x + y[:, :1],
    "a shift onto itself": lambda x, y: power(x[:-1], 3, out=x[1:]),
    "two results": lambda x, y: cupy.divmod(x, y),
    "a join": lambda x, y: cupy._core.concatenate_method([x, y[:, 1:]], 1),
    "a mean of columns": lambda x, y: x.mean(0),
    "a deviation of rows": lambda x, y: x.std(1),
    "a position": lambda x, y: x[:, 1:].argmax(),
    "a range, transposed": lambda x, y: x[::2].T.ptp(0),
    "differences": cupyops.fuse(lambda x, y: x[:, 1:] ** 2 - x[:, :-1]),
    "a scaled power": cupyops.fuse(lambda x, y: (x / x.max()) ** 2.2),
    "two statistics": cupyops.fuse(lambda x, y: (x.var(0) + x.mean(0), (x * y).T[::-3])),
    "rows in sweeps": cupyops.fuse(standardised),
    "a stencil": cupyops.fuse(stencil),
    "a column": cupyops.fuse(scaled_columns),
}
# From two extents, an array's shape and the length of the rows that it is cut from.
SHAPES = {
    "rows vary": lambda m, n: ((m, 24), 24),
    "dense columns vary": lambda m, n: ((12, n), n),
    "cut columns vary": lambda m, n: ((40, n), 1 << 21),
    "both vary": lambda m, n: ((m, n), n),
    "squares": lambda m, n: ((n, n), n + 3),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_traced_plan_is_the_one_that_the_planner_would_make(name, sizes, plans, monkeypatch):
    def made(extents):
        sizes.clear()
        cache.clear()
        with cupyops.accelerate("cupy"):
            for shape, pitch in extents:
                strides = pitch * dtype.itemsize, dtype.itemsize
                arrays = (cupy.ndarray(shape, dtype, nowhere(i), strides) for i in (1, 2))
                outcome(CALLS[name], *arrays)
        return [*sizes]

    random, counts = Random(name), [0, 0]
    for shape_of in SHAPES.values():
        dtype = np.dtype(random.choice(["f2", "f4", "f4", "f8"]))
        centres = [
            (int(2 ** random.uniform(1, 20)), int(2 ** random.uniform(1, 12))) for _ in "abc"
        ]
        near = [[x + random.randint(0, 2 + x // 2) for x in own] for own in centres * 12]
        extents = [shape_of(*pair) for pair in [*near, (1, 1), (0, 2), (2, 0)]]
        plans.clear()
        shared = made(extents)
        counts[0] += len(plans)
        with monkeypatch.context() as alone:
            alone.setattr(calls, "MAX_RANK", -1)
            plans.clear()
            assert made(extents) == shared
            counts[1] += len(plans)
    # Arrays that overlap are planned for each distance, and so for each extent.
    assert (counts[0] < counts[1]) == (name != "a shift onto itself")


@pytest.mark.parametrize(
    ("shape", "call"),
    [
        ((9000, 8), lambda x, n: x[:n].mean(0)),
        ((32, 4000), lambda x, n: x[:, :n].std(1)),
        ((32, 4000), lambda x, n: CALLS["differences"](x[:, :n], x)),
        ((32, 4000), lambda x, n: CALLS["a scaled power"](x[:, :n], x)),
    ],
)
def test_thousands_of_extents_need_a_few_plans(shape, call, sizes, plans):
    x = cupy.ndarray(shape, "f4", nowhere(1))
    with cupyops.accelerate("cupy"):
        for n in range(100, 4000):
            call(x, n)
    assert len(sizes) == 3900
    assert len(plans) <= 20


def test_an_extent_past_32_bit_indices_gets_wider_ones(sizes):
    x = cupy.ndarray(2**32, "u1", nowhere(1))
    for n in (2**30, 2**30 + 64, 2**30 + 128, 2**31):
        power(x[:n], 2)
    assert [steps[0][0].index_bits for steps, _ in sizes] == [32, 32, 32, 64]


def test_strides_that_follow_from_an_extent_are_no_variables(sizes):
    for n in (10, 20):
        power(x := cupy.ndarray((3, 5, n), "f4", nowhere(1)), x)
    (family,) = (x for x in cache.entries.values() if type(x) is families.Family)
    assert family._patterns[0].read(family._last_miss) == (20,)


def test_a_shape_that_comes_again_is_kept(sizes, monkeypatch):
    x = cupy.ndarray(999, "f4", nowhere(1))
    for n in (10, 20, 30, 30):
        power(x[:n], 2)
    monkeypatch.setattr(families.Family, "find", None)
    power(x[:30], 2)
    assert sizes[-1] == sizes[-2]


def test_traces_that_serve_nothing_become_rare(sizes, monkeypatch):
    traces = []
    monkeypatch.setattr(families, "_Piece", lambda *_: traces.append(1) or 1 / 0)
    x = cupy.ndarray(999, "f4", nowhere(1))
    for n in range(2, 500):
        power(x[:n], 2)
    assert len(sizes) == 498
    assert 6 < len(traces) < 16


def test_a_family_keeps_only_so_much(sizes, monkeypatch):
    for name in "MAX_PIECES", "MAX_PATTERNS":
        monkeypatch.setattr(families, name, 2)
    x, random = cupy.ndarray((99, 999), "f4", nowhere(1)), Random(0)
    with cupyops.accelerate("cupy"):
        for _ in range(400):
            x[: random.choice([5, 50, random.randint(2, 99)]), : random.choice([9, 200, 201])].std(
                1
            )
    (patterns,) = (x._patterns for x in cache.entries.values() if type(x) is families.Family)
    assert 0 < len(patterns) <= 2
    assert all(len(x.pieces) <= 2 for x in patterns)


@pytest.mark.parametrize(
    ("dtype", "view"),
    [
        ("f4", lambda x, n: x[:n]),
        ("f2", lambda x, n: x[1 : n + 1]),
        ("f2", lambda x, n: x[::-1][:n]),
        ("f2", lambda x, n: x.reshape(-1, 21)[::-1][:n, 1:18]),
        ("f2", lambda x, n: x.reshape(21, -1)[:3, 1:n]),
    ],
    ids=["dense", "misaligned", "backwards", "rows backwards", "columns"],
)
def test_a_new_extent_gives_the_right_values(dtype, view, plans):
    values = numbers(21 * 900, dtype)
    x, extents = gpu(values), (300, 301, 2, 899, 17, 306, 411, 17, 515, 627)
    for n in extents:
        assert_close(power(view(x, n), 2.2), view(values, n) ** 2.2)
    assert len(plans) < len(extents) - 2


@pytest.mark.parametrize(
    "call", [lambda x, n: x[:, :n].std(1), cupyops.fuse(lambda x, n: (x[:, :n] * 3).sum(1) + 1)]
)
def test_a_sum_has_the_bits_of_a_first_call(call, plans):
    x, extents = gpu(numbers((5, 1000))), range(601, 1000, 44)
    with cupyops.accelerate("cupy"):
        served = [call(x, n) for n in extents]
        assert len(plans) == 2
        for n, got in zip(extents, served):
            cache.clear()
            assert_same_bits(got, host(call(x, n)))


@pytest.mark.gpu
@pytest.mark.parametrize("name", CALLS)
def test_a_new_extent_has_the_bits_of_a_first_call(name, monkeypatch):
    def results():
        cache.clear()
        for n in range(130, 260, 13):
            x, y = (gpu(numbers((n + 7, 300), seed=seed))[:, :n] for seed in (0, 1))
            made = CALLS[name](x, y)
            yield from map(
                host, [x, y, *(made if type(made) is tuple else [made] * (made is not None))]
            )

    with cupyops.accelerate("cupy"):
        served = [*results()]
        monkeypatch.setattr(calls, "MAX_RANK", -1)
        for got, wanted in zip(served, results(), strict=True):
            assert_same_bits(got, wanted)


def test_a_new_extent_in_place_needs_no_new_plan(plans):
    wanted = numbers(2100, low=1, high=1.1)
    x = gpu(wanted)
    for n in (300, 200, 1027, 170, 31):
        power(x[3 : 3 + n], 1.5, out=x[3 : 3 + n])
        np.power(wanted[3 : 3 + n], 1.5, out=wanted[3 : 3 + n])
        assert_close(x, wanted)
    assert len(plans) == 2


@pytest.mark.parametrize(
    "views",
    [lambda x, n: (x[:n], x[64 : 64 + n]), lambda x, n: (x[:1], x[:n])],
    ids=["shifted", "broadcast"],
)
def test_a_new_extent_may_bring_overlap(views):
    for n in (16, 24, 32, 9000):
        wanted = numbers(9100)
        source, out = views(x := gpu(wanted), n)
        power(source, 2, out=out)
        source, out = views(wanted, n)
        out[...] = source**2
        assert_close(x, wanted)


def test_extents_that_were_equal_may_differ():
    x, y = numbers((50, 12)), numbers((50, 12), seed=1)
    for n in (12, 50, 30):
        power(gpu(x)[:n], gpu(y)[:n])
    assert_close(power(gpu(x)[:9], gpu(y)[:1]), x[:9] ** y[:1])
    with pytest.raises(ValueError, match="broadcast"):
        power(gpu(x)[:7], gpu(y)[:9])


def test_a_new_extent_keeps_its_dtype_rank_and_strides():
    values = numbers((40, 12))
    for n in (12, 20, 30):
        power(gpu(values)[:n], 2)
    whole = numbers((25, 12), "u4", 1, 99)
    assert_close(power(gpu(whole), 2), whole**2)
    assert_close(power(gpu(values).ravel(), 2), values.ravel() ** 2)
    assert_close(power(gpu(values)[:25, :6], 2), values[:25, :6] ** 2)


def test_a_graph_gets_the_best_plan_for_a_new_extent(sizes, monkeypatch):
    x = cupy.ndarray((999, 500), "f4", nowhere(1))
    for n in (200, 300):
        cupyops.copyto(x[:n, :200], x[500 : 500 + n, 1:201])
    runtime = families.runtime()
    monkeypatch.setattr(runtime, "capturing", bool)
    monkeypatch.setattr(runtime, "current_stream", lambda device: SimpleNamespace(ptr=1))
    for found in cache.entries.values():
        found.place.find_stream = lambda: 1
    cupyops.copyto(x[:400, :200], x[500:900, 1:201])
    assert [bool(steps[0][0].specialised_words) for steps, _ in sizes] == [False, False, True]


def test_tensors_share_a_plan_only_with_the_same_strides(request, plans):
    torch = pytest.importorskip("torch")
    if EMULATED:
        request.getfixturevalue("emulated_tensors")
    x = torch.arange(400.0, device="cpu" if EMULATED else "cuda")
    for step in (1, 2):
        for n in (90, 70, 50, 110):
            assert torch.equal(power(part := x[::step][:n], 2), part * part)
    assert len(plans) == 4
