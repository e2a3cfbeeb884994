"""The code that runs is the code that was loaded, and tools see it as it was written."""

import gc
import importlib
import inspect
import linecache
import logging
import marshal
import sys
import threading
import typing
import warnings
import weakref
from itertools import groupby
from types import FunctionType, ModuleType

import numpy as np
import pytest

import cupyops
from cupyops._fuse.reading import quiet, written
from cupyops._fuse.report import sites_within
from cupyops._fuse.sites import SITES, WATCHED
from cupyops._fuse.source import modules, rewriter, state
from tools import fuzz

from ..fusing import X, code_that_runs, edit, fused_calls, notebook, reasons
from ..helpers import assert_same, gpu

pytestmark = pytest.mark.usefixtures("numpy_for_kernels")

SOLVER = """import cupyops


@cupyops.fuse
def step(x, damped=True):
    if damped:
        return x * 2 + 1
    return x * 3 - 1


class Model:
    @cupyops.fuse
    def step(self, x, damped=True):
        if damped:
            return x * 2 + 1
        return x * 3 - 1
"""


@pytest.fixture
def solver(tmp_path, monkeypatch):
    """The file of a module that can be imported."""
    monkeypatch.syspath_prepend(tmp_path)
    edit(path := tmp_path / "solver.py", SOLVER)
    yield path
    sys.modules.pop("solver", None)


def run_fused(source, file="<module>", **variables):
    exec(modules.compile_fused(source.encode(), file), variables)
    return variables


def calls_fused_in(file):
    return sum(site.fused for site in SITES.values() if site.source.file == file)


def test_a_reloaded_function_has_the_new_code_and_the_old_one_the_old(solver):
    old = importlib.import_module("solver").step
    edit(solver, SOLVER.replace("if damped", "if not damped"))
    new = importlib.reload(sys.modules["solver"]).step
    assert_same(new(gpu(X)), X * 3 - 1)
    assert fused_calls(new) == 1
    assert_same(old(gpu(X)), X * 2 + 1)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_autoreload_reaches_the_functions_that_a_notebook_holds(solver):
    with notebook(x=gpu(X)) as run:
        run("%load_ext autoreload")
        run("%autoreload 2")
        run("from solver import Model, step\nmodel = Model()\nbound = model.step\nstep(x)")
        for old, new, wanted in [
            ("if damped", "if not damped", X * 3 - 1),
            ("x * 2 + 1", "x * 5 + 1", X * 5 + 1),
            ("damped=True", "damped=False", X * 3 - 1),
        ]:
            edit(solver, SOLVER.replace(old, new))
            for call in ("step(x)", "model.step(x)", "bound(x)"):
                assert_same(run(call), wanted)
            assert fused_calls(run("step"))


@pytest.mark.parametrize(
    ("loaded", "edited"),
    [
        ("x * 2 + 1 if flag else x", "x * 2 + 1 if not flag else x"),
        ("flag and x * 2 + 1", "flag or  x * 2 + 1"),
        ("x * 2 + 1", "x * 2 - 1"),
        ("x * 2 + 1", "x * 2 + 1."),
        ("x * 2 + 1", "(\n        x * 2 + 1)"),
        ("x * 2 + 1", "x * 2 +"),
    ],
)
def test_a_function_whose_file_has_changed_runs_as_it_was_loaded(loaded, edited, tmp_path):
    path, names = tmp_path / "edited.py", {}
    exec(compile(f"def f(x, flag=1):\n    return {loaded}", path, "exec"), names)
    path.write_text(f"def f(x, flag=1):\n    return {edited}")
    with pytest.warns(RuntimeWarning, match="source has changed"):
        fused = cupyops.fuse(names["f"])
    assert fused.func is names["f"]


def test_a_function_is_still_fused_if_only_the_cache_has_its_source(solver):
    loaded = importlib.import_module("solver").step.__wrapped__
    edit(solver, "")
    again = FunctionType(loaded.__code__.replace(), vars(sys.modules["solver"]), None, (True,))
    assert written.is_rewritten(code_that_runs(cupyops.fuse(again)))


def test_a_function_that_pytest_has_rewritten_keeps_its_asserts():
    @cupyops.fuse
    def checked(x, limit):
        y = x * 2 + 1
        assert limit > 5
        return y

    with pytest.raises(AssertionError, match="assert 3 > 5"):
        checked(gpu(X), 3)
    assert fused_calls(checked) == 1


def test_lambdas_on_one_line_are_told_apart():
    square, cube, curried = (lambda x: x * x + 1), (lambda x: x * x * x), lambda a: lambda x: a * x - a  # fmt: skip  # noqa: E501
    for function in square, cube, curried(3):
        fused = cupyops.fuse(function)
        assert_same(fused(gpu(X)), function(X))
        assert fused_calls(fused) == 1


def test_rewritten_code_carries_the_code_as_written():
    source = (
        "square, cube = (lambda x: x * x), (lambda x: [x * x * y for y in (x,)])\n"
        "def outer(a):\n    return lambda x: a * x + 1\n"
        "def plain(x):\n    'Words.'\n    return abs(x) * 2 + 1\n"
    )
    fused, own = run_fused(source), {}
    exec(compile(source, "<module>", "exec"), own)
    for name in "square", "cube", "outer", "plain":
        code = marshal.loads(marshal.dumps(fused[name].__code__))
        assert written.is_rewritten(code)
        assert written.are_identical(written.as_written(code), own[name].__code__)
    assert fused["plain"].__doc__ == "Words."
    assert fused.keys() == own.keys()


def test_the_lambdas_of_a_module_are_fused():
    names = run_fused("cube = lambda x: x * x * x", "<lambdas>")
    assert_same(names["cube"](gpu(X)), X * X * X)
    assert (names["cube"](2), calls_fused_in("<lambdas>")) == (8, 1)


def test_a_site_of_another_process_runs_as_written(monkeypatch):
    source = "def f(x):\n    for _ in range(2):\n        x = x * 2 + 1\n    return x"
    function = run_fused(source, "<elsewhere>")["f"]
    for site in sites_within(function.__code__):
        monkeypatch.delitem(SITES, site.key)
    assert_same(function(gpu(X)), (X * 2 + 1) * 2 + 1)
    assert function(1) == 7


def test_a_log_record_names_the_function(caplog):
    @cupyops.fuse
    def report(x, level):
        logging.log(level, f"{x}")

    report(3, logging.ERROR)
    (record,) = caplog.records
    assert (record.funcName, record.lineno) == ("report", report.__code__.co_firstlineno + 2)


def test_recursion_takes_no_more_frames():
    class Tree:
        def __init__(self, depth):
            self.depth = depth

        def child(self):
            return Tree(self.depth - 1)

        @cupyops.fuse
        def max(self):
            return self.child().max() if self.depth else len(inspect.stack(0))

    @cupyops.fuse
    def count(n):
        return count(n - 1) * 1 + 1 if n else 0

    assert Tree(600).max() - Tree(0).max() == count(600) == 600


def test_a_group_with_no_frames_to_spare_runs_as_written(monkeypatch):
    def overflow(*_):
        raise RecursionError

    monkeypatch.setattr("cupyops._fuse.groups.tracer.trace", overflow)
    assert_same(cupyops.fuse(lambda x: x * 2 + 1)(gpu(X)), X * 2 + 1)


def test_no_variable_of_ours_outlives_its_statement():
    def names():
        return sorted(sys._getframe(1).f_locals)

    def same(x):
        return x

    def work(x, seen):
        y = same(x) * 2 + 1
        seen.append(names())
        if (same(x) * 2 + 1).ndim:
            seen.append(names())
        while (same(y) * 2 + 1).ndim < 0:
            pass
        seen.append(names())
        try:
            same(x) * 2 + same(1 / 0)
        except ZeroDivisionError:
            seen.append(names())
        try:
            return y * 2 + x
        finally:
            seen.append(names())

    work(gpu(X), wanted := [])
    (fused := cupyops.fuse(work))(gpu(X), got := [])
    assert got == wanted
    assert fused_calls(fused) >= 2


def test_generators_from_one_line_share_no_variable():
    @cupyops.fuse
    def chained(values):
        for _ in range(2):
            values = (float(hash(n)) * 10 + next(inner) * 1 for n, inner in zip([_ + 1], [values]))
        return list(values)

    assert chained(iter([5])) == chained.__wrapped__(iter([5]))


class Layer:
    def __init__(self):
        self.weights = gpu(X)

    def __call__(self, x):
        return x

    def norm(self, x):
        return x


def _holder(norm):
    model = ModuleType("model")
    model.norm = norm
    return model


MODELS = {
    "a callable object": lambda layer: _holder(layer),
    "a closure": lambda layer: _holder(lambda x: layer(x)),
    "a bound method": lambda layer: _holder(layer.norm),
    "a class": lambda layer: type("Model", (), {"norm": np.negative, "layer": layer}),
    "an instance of its own class": lambda layer: type("Model", (), {"norm": layer})(),
    "a module": lambda layer: [x := _holder(np.negative), setattr(x, "layer", layer)][0],
}


@pytest.mark.parametrize("kind", MODELS)
def test_nothing_of_a_discarded_model_is_kept(kind):
    @cupyops.fuse
    def forward(model, x):
        return model.norm(x) * 2

    alive = weakref.WeakSet()
    for _ in range(3):
        alive.add(layer := Layer())
        forward(MODELS[kind](layer), gpu(X))
    del layer
    gc.collect()
    assert not alive


def test_a_compile_hides_only_its_own_threads_warnings():
    before, inside, done = [*warnings.filters], threading.Event(), threading.Event()

    def compile_slowly():
        with quiet._warnings_ignored():
            warnings.warn("hidden", stacklevel=1)
            inside.set()
            done.wait()

    with warnings.catch_warnings(record=True, action="always") as caught:
        (other := threading.Thread(target=compile_slowly)).start()
        inside.wait()
        with quiet._warnings_ignored():  # which the other thread leaves first
            done.set()
            other.join()
        warnings.warn("shown", stacklevel=1)
        assert len(warnings.filters) == len(before) + 1
    assert [str(warning.message) for warning in caught] == ["shown"]


def test_a_modules_own_warnings_come_once():
    with warnings.catch_warnings(record=True, action="always") as caught:
        run_fused("def f(x):\n    return x * 2 + 1, x is 3, '\\d'")
    assert len(caught) == 2


def lines_of(function, *arguments):
    seen, file = [], function.__code__.co_filename

    def follow(frame, event, _):
        if frame.f_code.co_filename != file:
            return None
        if event == "line":
            seen.append((frame.f_code.co_name, frame.f_lineno))
        return follow

    former = sys.gettrace()
    sys.settrace(follow)
    try:
        function(*arguments)
    except Exception:
        pass
    finally:
        sys.settrace(former)
    return [event for event, _ in groupby(seen)]  # a line with several statements may come twice


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_debugger_sees_each_line_of_random_programs():
    for seed in range(40):
        plain = fuzz.function_of(fuzz.source_of(seed, sums=True), f"<lines {seed}>", [])
        wanted, got = (
            lines_of(x, *fuzz.arguments_of(seed, 0, [])) for x in (plain, cupyops.fuse(plain))
        )
        assert got == wanted, fuzz.source_of(seed, sums=True)


def test_coverage_sees_each_line(solver):
    coverage = pytest.importorskip("coverage")
    edit(solver, "def f(x):\n    y = x * 2\n    z = y + 1\n    return z * y\n")
    fused = cupyops.fuse(importlib.import_module("solver").f)
    fused(gpu(X))
    measuring = coverage.Coverage(data_file=None, include=[str(solver)], config_file=False)
    with measuring.collect():
        fused(gpu(X))
    assert sorted(measuring.get_data().lines(str(solver))) == [2, 3, 4]
    assert (fused_calls(fused), reasons(fused)) == (1, WATCHED)


def test_a_notebook_fuses_its_cells_and_shows_what_it_would():
    with notebook(x=gpu(X), same=lambda x: x) as run:
        run("def f(v):\n    return v * v + 1")
        assert written.is_rewritten(run("f").__code__)
        assert_same(run("y = f(x) * 2 - x\ny + 1"), (X * X + 1) * 2 - X + 1)
        assert_same(run("same(x) * 2 + 1"), X * 2 + 1)
        assert_same(run("[v * 2 + 1 for v in [x]]")[0], X * 2 + 1)
        assert run("y = x * 2 + 1") is None
        run.shell.ast_node_interactivity = "last_expr_or_assign"
        assert_same(run("y = x * 2 + 1"), X * 2 + 1)
        assert_same(run("t = x * 2\ny += t"), X * 2 + 1 + X * 2)
        assert_same(run("z: int = same(x) * 2 + 1"), X * 2 + 1)
        assert run("p, q = x * 2, x * 3") is None
        run.shell.ast_node_interactivity = "last_expr"
        assert run("y = x * 2 + 1\nnever_assigned: int") is None
        assert not [name for name in run.shell.user_ns if "cupyops" in name]
        assert calls_fused_in("In[5]") + calls_fused_in("In[4]")
    assert not run.shell.ast_transformers


def test_a_function_of_a_notebook_that_is_not_fused_can_be():
    with notebook(x=gpu(X)) as run:
        run("%unload_ext cupyops")
        run("import cupyops, numpy as np\n@cupyops.fuse\ndef f(v):\n    return np.floor(v) * 2 + 1")
        assert_same(run("f(x)"), np.floor(X) * 2 + 1)
        assert fused_calls(run("f")) == 1


DEEP = {
    "a long sum": f"total = {' + '.join(['n'] * 400)}",
    "many branches": "if n == 0: total = 0\n"
    + "".join(f"    elif n == {n}: total = 400\n" for n in range(1, 300)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("statement", DEEP)
def test_a_statement_that_is_too_deep_is_left_alone_and_reported(statement):
    source = f"def f(x, n):\n    {DEEP[statement]}\n    return x * total + 1\n"
    file = f"<{statement}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names := {})
    for count, function in enumerate((run_fused(source, file)["f"], names["f"]), start=1):
        fused = cupyops.fuse(function)
        assert_same(fused(gpu(X), 1), X * 400 + 1)
        assert (calls_fused_in(file), reasons(fused)) == (count, rewriter.TOO_DEEP)


def test_what_cannot_be_rewritten_runs_as_written_after_a_warning(monkeypatch):
    monkeypatch.setattr(state.RewriteState, "sources", lambda *_, **__: 1 / 0)
    with pytest.warns(RuntimeWarning, match="could not be rewritten.*ZeroDivision"):
        assert run_fused("y = x * 2 + 1", x=3)["y"] == 7

    def affine(x):
        return x * 2 + 1

    with pytest.warns(RuntimeWarning, match="could not be rewritten"):
        assert cupyops.fuse(affine)(3) == 7
    with notebook(x=3) as run, pytest.warns(RuntimeWarning, match="could not be rewritten"):
        assert run("y = x * 2 + 1\ny") == 7


def test_an_operand_whose_class_cannot_be_hashed():
    class Meta(type):
        def __eq__(cls, other):
            return cls is other

    class Odd(metaclass=Meta):
        __array_ufunc__, scale = None, 3

        def __rmul__(self, other):
            return 5

        def __rpow__(self, other):
            return 6

    @cupyops.fuse
    def work(x, odd):
        for _ in range(2):
            y = x * odd + 1
        return y, x**odd + 1, x * odd.scale + 1

    first, second, third = work(gpu(X), Odd())
    assert (first, second) == (6, 7)
    assert_same(third, X * 3 + 1)
    assert "error" not in reasons(work)


def test_builtins_that_the_program_has_replaced_are_not_ours():
    source = "type = issubclass = getattr = NameError = None\ndef f(x): return x * 2 + 1\ny = f(x)"
    assert_same(run_fused(source, "<shadows>", x=gpu(X))["y"], X * 2 + 1)
    assert calls_fused_in("<shadows>") == 1


def test_a_function_with_builtins_of_its_own_runs_as_written():
    sandboxed = FunctionType((lambda x: x * 2 + 1).__code__, {"__builtins__": {}})
    with pytest.warns(RuntimeWarning, match="builtins of its own"):
        assert cupyops.fuse(sandboxed)(3) == 7


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are worked out at once")
def test_a_forward_annotation_is_not_worked_out_early(solver):
    edit(solver, "import cupyops\n@cupyops.fuse\ndef f(x: Later): return x * 2 + 1\nLater = int\n")
    fused = importlib.import_module("solver").f
    assert typing.get_type_hints(fused) == fused.__annotations__ == {"x": int}


@pytest.mark.skipif(sys.version_info < (3, 15), reason="it is new syntax")
@pytest.mark.filterwarnings("error")
def test_unpacking_in_comprehensions():
    source = "lazy import json\nmerged = {**d for d in ds}\nflat = [*(x * 2 + 1, x) for x in ds[0]]"
    names = run_fused(source, ds=[{1: 2}, {3: 4}])
    assert (names["merged"], names["flat"]) == ({1: 2, 3: 4}, [3, 1])


def test_a_file_is_parsed_once_for_all_its_functions(tmp_path, monkeypatch):
    source = "".join(f"def f{n}(x):\n    return x * {n} + 1\n" for n in range(5))
    edit(path := tmp_path / "several.py", source)
    exec(compile(source, str(path), "exec"), names := {})
    parsed, own = [], quiet.parsed
    monkeypatch.setattr(quiet, "parsed", lambda *given: parsed.append(1) or own(*given))
    fused = [cupyops.fuse(names[f"f{n}"]) for n in range(5)]
    assert all(written.is_rewritten(code_that_runs(function)) for function in fused)
    assert ([function(2) for function in fused], parsed) == ([1, 3, 5, 7, 9], [1])


def test_a_function_is_rewritten_at_its_first_call_which_has_no_frame_of_ours():
    @cupyops.fuse
    def affine(x):
        y = x * 2 + 1
        return y, sys._getframe(1)

    assert not written.is_rewritten(affine.func.__code__)
    result, caller = affine(gpu(X))
    assert_same(result, X * 2 + 1)
    assert (caller, fused_calls(affine)) == (sys._getframe(), 1)
