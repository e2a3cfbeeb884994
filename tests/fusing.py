"""What the tests of fuse share."""

import importlib
import itertools
import os
import sys
from contextlib import contextmanager

import pytest

from .conftest import EMULATED
from .helpers import numbers

X = numbers((4, 4), "f8")
_times = itertools.count(1_700_000_000, 10)


def fused_calls(function):
    return sum(group.calls for group in function.report().groups)


def code_that_runs(function):
    function.report()  # which has it rewritten, as its first call would
    return function.func.__code__


def reasons(function):
    return " ".join(reason for group in function.report().groups for reason, _ in group.left)


def edit(path, source):
    """Python's caches take a file of the same size and second for the same file."""
    path.write_text(source)
    os.utime(path, (time := next(_times), time))
    importlib.invalidate_caches()


@contextmanager
def notebook(**variables):
    """A function that runs a cell, in a shell that has loaded the extension."""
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
        run("%load_ext cupyops")
        try:
            yield run
        finally:
            run("%unload_ext cupyops")
            sys.modules["__main__"] = main
