"""CUPYOPS_DISABLE makes every way of speeding a program up do nothing."""

import os
import warnings

import cupy
import pytest

import cupyops
from cupyops._fuse.reading.written import is_rewritten

from ..fusing import code_that_runs, notebook
from ..helpers import ROOT, assert_close, gpu, numbers, python


def affine(x):
    return x * 2 + 1


@pytest.mark.parametrize(("value", "is_off"), [("1", True), ("0", False), ("", False)])
def test_accelerate_and_fuse(value, is_off, monkeypatch):
    monkeypatch.setenv("CUPYOPS_DISABLE", value)
    with cupyops.accelerate("cupy") as use:
        assert ("__add__" not in vars(cupy.ndarray)) == is_off
    assert not use.report().taken
    fused = cupyops.fuse(affine)
    assert is_rewritten(code_that_runs(fused)) != is_off
    assert (fused(3), fused.report().groups) == (7, ())


def test_calls_by_name_still_work_and_nothing_warns(monkeypatch):
    monkeypatch.setenv("CUPYOPS_DISABLE", "1")
    assert_close(cupyops.power(gpu(numbers(9)), 2.5), numbers(9) ** 2.5)
    with warnings.catch_warnings(action="error"):
        assert cupyops.fuse(abs)(-3) == cupyops.fuse(eval("lambda x: x + 1"))(2)


def test_a_notebook(monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("CUPYOPS_DISABLE", "1")
    with notebook() as run:
        assert not is_rewritten(run("def f(x): return x * 2 + 1\nf").__code__)


@pytest.mark.parametrize(("value", "printed"), [("1", "False False"), ("0", "True True")])
def test_run(value, printed, tmp_path):
    (script := tmp_path / "job.py").write_text(
        "import cupy\n"
        "def f(x): return x * 2 + 1\n"
        "print('__add__' in vars(cupy.ndarray), '__cupyops__' in f.__code__.co_names)"
    )
    environment = os.environ | {"CUPYOPS_DISABLE": value, "PYTHONPATH": str(ROOT)}
    done = python("-m", "cupyops", "run", "--fuse", script, env=environment)
    assert (done.stdout.strip(), done.stderr) == (printed, "")
