"""The examples in the manual and in the docstrings."""

import doctest
import inspect
import json
import pydoc
import re

import numpy as np
import pytest

import cupyops

from .fusing import notebook
from .helpers import ROOT

PAGES = [p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if ">>>" in p.read_text()]


def run_examples(text, name):
    # A closing fence would otherwise be read as output.
    test = doctest.DocTestParser().get_doctest(
        text.replace("```", ""), {"np": np, "cupyops": cupyops}, name, name, 0
    )
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.usefixtures("every_call_taken")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page):
    for framework in re.findall(r">>> import (torch|jax)", page.read_text()):
        pytest.importorskip(framework)
    run_examples(page.read_text(), page.name)


@pytest.mark.parametrize(
    "function",
    [cupyops.power.__call__, cupyops.transpose, cupyops.explain, cupyops.accelerate, cupyops.fuse],
)
def test_docstrings(function, every_call_taken):
    run_examples(function.__doc__, function.__name__)


@pytest.mark.parametrize("name", ["power", "pow", "float_power"])
def test_help_shows_a_powers_signature_and_arguments(name):
    function = getattr(cupyops, name)
    signature = str(inspect.signature(function))
    assert signature.startswith("(x1, x2, /, out=None, *, where=True, casting='same_kind',")
    shown = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert f"{function.__name__}{signature}" in shown
    assert "x2: Exponents" in shown
    assert ("computed in float64" in shown) == (name == "float_power")


def test_the_notebook(numpy_for_kernels, capsys):
    cells = json.loads((ROOT / "examples" / "tour.ipynb").read_text())["cells"]
    with notebook(loads_extension=False) as run:
        for cell in (x for x in cells if x["cell_type"] == "code"):
            run("".join(cell["source"]))
        run("%cupyops all")  # since the process has other tests' lines too
    printed = capsys.readouterr().out
    for line in "matches NumPy: True", "the same bits: True", "deviation: 1.0":
        assert line in printed
    assert "2,050 turns of the loop ran in one kernel" in printed
    assert re.search(r"In\[\d+\]:1-2\n  1 call ran as", printed)


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "api.rst").read_text()
    assert {*cupyops.__all__, "ndarray"} <= set(re.findall(r":: (\w+)", reference))
