"""What the tests of fuse share."""

import importlib
import itertools
import os
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import cupyops
from cupyops._fuse.sites import SITES
from tools import fuzz

from .conftest import EMULATED
from .helpers import gpu, numbers

X = numbers((4, 4), "f8")
_times = itertools.count(1_700_000_000, 10)


def fused_calls(function):
    return sum(group.calls for group in function.report().groups)


def code_that_runs(function):
    function.report()  # which has it rewritten, as its first call would
    return function.func.__code__


def reasons(function):
    return " ".join(reason for group in function.report().groups for reason, _ in group.left)


def fused_turns(function):
    return sum(loop.turns for loop in function.report().loops)


def reasons_of_loops(function):
    return " ".join(reason for loop in function.report().loops for reason, _ in loop.left)


def forget_sites(file):
    """So that a report tells of one test, and no variant has another test's kernels."""
    for site in [x for x in SITES.values() if x.source.file == file]:
        site.__init__(site.key, site.source)


def check_as_written(function, *arguments):
    """Its arrays and its results end alike when it is fused. Returns the fused function."""
    forget_sites(function.__code__.co_filename)
    fused, logs = cupyops.fuse(function), []
    for own in fused, function:
        given = [gpu(x.copy()) if isinstance(x, np.ndarray) else x for x in arguments]
        result = own(*given)
        logs.append(fuzz.facts_of([*(result if type(result) is tuple else [result]), *given]))
    fuzz.check_agreement(*logs, function.__name__)
    return fused


def edit(path, source):
    """Python's caches take a file of the same size and second for the same file."""
    path.write_text(source)
    os.utime(path, (time := next(_times), time))
    importlib.invalidate_caches()


@contextmanager
def notebook(loads_extension=True, **variables):
    """A function that runs a cell in a new shell."""
    from IPython.core.interactiveshell import InteractiveShell

    main = sys.modules["__main__"]
    shell = InteractiveShell(user_ns=variables)

    def run(cell):
        outcome = shell.run_cell(cell, store_history=True)
        outcome.raise_error()
        return outcome.result

    run.shell = shell
    with pytest.MonkeyPatch.context() as patch:
        if EMULATED:  # the stand-ins are where the hooks would go
            patch.setattr("cupyops._accelerate.cupy.hooks.hooks", dict)
        if loads_extension:
            run("%load_ext cupyops")
        try:
            yield run
        finally:
            run("%unload_ext cupyops")
            sys.modules["__main__"] = main
