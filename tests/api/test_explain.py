"""explain shows the call that runs, and refuses what the call refuses."""

import numpy as np
import pytest

import cupyops
from cupyops import explain, power, transpose

from ..generators.policies import policy
from ..helpers import gpu, numbers

MASK = numbers((200, 200)) > 1
CALLS = {
    "a transpose": lambda x, n: (transpose, x),
    "a transpose in place": lambda x, n: (transpose, x, {"out": x}),
    "a power of its own transpose": lambda x, n: (power, x, x.T, {"out": x}),
    "a power in place": lambda x, n: (power, x, 2, {"out": x}),
    "a checked exponent": lambda x, n: (power, n, n),
    "an unchecked exponent": lambda x, n: (power, n, n, {"check": False}),
    "a host operand": lambda x, n: (power, x, numbers((400, 200))[::2]),
    "a zero-rank host operand": lambda x, n: (power, x, np.array(2, "f4")),
    "a fill": lambda x, n: (cupyops.copyto, x, 2.5),
    "a masked shift": lambda x, n: (cupyops.copyto, x[1:], x[:-1], {"where": MASK[1:]}),
    "no copy": lambda x, n: (cupyops.ascontiguousarray, x),
    "a view": lambda x, n: (transpose, x, {"copy": False}),
    "outer": lambda x, n: (power.outer, x[0], x[1]),
    "reduce": lambda x, n: (power.reduce, n[:3], {"initial": 1, "where": MASK[:3]}),
    "accumulate": lambda x, n: (power.accumulate, x[:3]),
}


def parts(call):
    function, *arguments = call
    return function, arguments, arguments.pop() if type(arguments[-1]) is dict else {}


@pytest.mark.parametrize("name", CALLS)
def test_every_launch_is_shown_and_none_is_made(name, launches):
    x, n = gpu(numbers((200, 200))), gpu(numbers((200, 200), "i4"))
    function, arguments, keywords = parts(CALLS[name](x, n))
    plan = explain(function, *arguments, **keywords)
    assert not launches
    function(*arguments, **keywords)
    assert [launch.kernel for launch in plan.launches] == launches
    assert all(kernel in str(plan) for kernel in launches)


@pytest.mark.parametrize("place", [gpu, np.array])
def test_temporaries_are_shown(place):
    x = place(np.ones((200, 200), "f4"))
    plan = explain(cupyops.copyto, x, x.T)
    assert (plan.variant, plan.bytes_moved, len(plan.launches)) == ("tile", 320_000, 2)
    assert (plan.temporaries, plan.workspace_bytes) == ((((200, 200), np.dtype("f4")),), 160_000)
    assert "out overlaps" in str(plan)
    assert "160,000 bytes" in str(plan)
    assert not explain(power, x, 2, out=x).temporaries


REFUSED = {
    "a negative exponent": lambda x, n: (power, n, -1),
    "an overflowing scalar": lambda x, n: (power, n, 2**40),
    "a count that is no integer": lambda x, n: (power, x, 2, {"out": x, "count": 2.0}),
    "a bad device": lambda x, n: (power, x, 2, {"device": "gpu"}),
    "an unsafe cast": lambda x, n: (cupyops.copyto, n, x),
    "an unsafe scalar": lambda x, n: (cupyops.copyto, n, 2.5),
    "a mask of numbers": lambda x, n: (cupyops.copyto, x, x, {"where": n}),
    "a view into out": lambda x, n: (transpose, x, {"out": x, "copy": False}),
    "a bad view": lambda x, n: (transpose, x, (0, 0), {"copy": False}),
    "a list as out": lambda x, n: (transpose, x, {"out": [[0] * 3] * 3}),
    "a vector as a matrix": lambda x, n: (cupyops.matrix_transpose, x[0]),
}


@pytest.mark.parametrize("place", [gpu, np.array])
@pytest.mark.parametrize("name", REFUSED)
def test_it_raises_what_the_call_raises(name, place):
    function, arguments, keywords = parts(
        REFUSED[name](place(np.ones((3, 3), "f4")), place(np.ones((3, 3), "i4")))
    )
    with pytest.raises((TypeError, ValueError, OverflowError)) as called:
        function(*arguments, **keywords)
    with pytest.raises(called.type):
        explain(function, *arguments, **keywords)


def test_the_printed_plan():
    plan = explain(transpose, np.ones((300, 200), "f4"), perm=(1, 0))
    assert (plan.axes, plan.bytes_moved) == ((200, 300), 480_000)
    for text in ("tile", "200 x 300", "16-byte loads", f"{plan.grid} blocks", "480,000"):
        assert text in str(plan)


def test_it_covers_the_namespace():
    x = np.empty((300, 200), "f4")
    assert explain(power, x, x[0]).bytes_moved == 480_800
    assert explain(power, 2, 3).bytes_moved == 8
    assert explain(cupyops.float_power, x, 2).bytes_moved == 720_000
    assert explain(cupyops.ascontiguousarray, x).variant == "none"
    assert explain(transpose, x, copy=False).variant == "none"
    assert explain(cupyops.copyto, x, x[0].copy()).variant == "rows"
    for function in (cupyops.asfortranarray, cupyops.matrix_transpose, cupyops.permute_dims):
        assert explain(function, x).variant == "tile"
    for function in (np.transpose, power.at):
        with pytest.raises(TypeError, match="cupyops' own"):
            explain(function, x)


def test_it_says_what_runs_now_as_well_as_what_will(launches):
    x = gpu(numbers((150, 150)))
    with policy(calls_before_search=3, bytes_before_search=0):
        cold = cupyops.explain(cupyops.transpose, x)
        assert (cold.variant, cold.now.variant) == ("tile", "gather")
        assert "what runs now" in str(cold)
        for _ in range(5):
            cupyops.transpose(x)
            plan = cupyops.explain(cupyops.transpose, x)
            assert (plan.now or plan).launches[0].kernel == launches[-1]
        assert plan.now is None


@pytest.mark.parametrize(
    ("source", "keywords", "spelling"),
    [
        ("u1", {"alpha": 1 / 255, "dtype": "f4"}, "alpha=np.float32(...)"),
        (
            "i2",
            {"alpha": 0.5, "add": 0.5, "dtype": "f2"},
            "alpha=np.float32(...), add=np.float32(...)",
        ),
        ("u1", {"alpha": np.float32(1 / 255), "dtype": "f4"}, ""),
        ("u1", {"alpha": 1 / 255}, ""),  # the result is float64
        ("u1", {"alpha": np.float64(1 / 255), "dtype": "f4"}, ""),
        ("i4", {"alpha": 1 / 255, "dtype": "f4"}, ""),  # no float32 would keep it out
    ],
)
def test_it_shows_the_float32_spelling(source, keywords, spelling):
    plan = cupyops.explain(cupyops.transpose, np.empty((900, 700), source), **keywords)
    assert plan.advice.partition("pass ")[2] == spelling
    assert str(plan).count("advice") == bool(spelling)
