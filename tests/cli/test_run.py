"""python -m cupyops run, beside plain python."""

import os

import pytest

from ..helpers import ROOT, python

INSPECT = """
import atexit, pickle, sys, threading
import __main__, sibling

class Own: pass

print(sys.argv, __name__, __file__, __spec__ and __spec__.name, __package__)
print(sys.path[:2], __main__.Own is Own)
atexit.register(lambda: print(sys.argv, type(pickle.loads(pickle.dumps(Own()))) is Own))
"""
ENDINGS = {
    "normally": "",
    "with a status": "sys.exit(3)",
    "with a message": "sys.exit('no input')",
    "with an error": "def fail(): raise ValueError('its own')\nfail()",
    "with a missing module": "import absent",
    "with an interrupt": "raise KeyboardInterrupt",
    "with a syntax error": "def",
}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "app").mkdir()
    for folder in (tmp_path, tmp_path / "app"):
        (folder / "sibling.py").touch()

    def run(code, *arguments, ours=()):
        for name in ("job.py", "__main__.py"):
            (tmp_path / "app" / name).write_text(code)
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        done = python(*ours, *arguments, cwd=tmp_path, env=environment)
        return done.returncode, done.stdout, done.stderr

    return run


RUN = ("-m", "cupyops", "run")


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_script_ends_as_under_python(project, ending):
    arguments = INSPECT + ENDINGS[ending], "app/job.py", "--report", "-m", "--", "-h"
    assert project(*arguments, ours=RUN) == project(*arguments)


@pytest.mark.parametrize(
    "target", [("-m", "app.job"), ("-m", "app"), ("app",), ("-m", "absent")], ids=" ".join
)
def test_modules_and_folders_run_as_under_python(project, target):
    arguments = INSPECT + ENDINGS["with an error"], *target, "-x", "--", "--torch"
    assert project(*arguments, ours=RUN) == project(*arguments)


# As the installed command starts, with its own folder first on the path.
COMMAND = ("command/cupyops", "run")


@pytest.mark.parametrize("ours", [RUN, COMMAND, (*COMMAND, "--fuse"), ("-P", *COMMAND)], ids=str)
@pytest.mark.parametrize(
    "target",
    [("--", "app/job.py"), ("-m", "app.job"), ("-c", "import sys; print(sys.argv, sys.path[:2])")],
    ids=lambda target: target[0],
)
def test_each_way_to_name_a_program(project, tmp_path, ours, target):
    (tmp_path / "command").mkdir()
    (tmp_path / COMMAND[0]).write_text("from cupyops.__main__ import main\nmain()")
    arguments = INSPECT, *target, "-x", "--", "--torch"
    flags = [x for x in ours if x == "-P"]
    assert project(*arguments, ours=ours)[:2] == project(*arguments, ours=flags)[:2]


def test_the_script_is_accelerated_and_reported(project):
    code = "import tests.conftest, cupy, sys\n"
    code += "from tests.helpers import gpu\n"
    code += "print('__pow__' in vars(cupy.ndarray), 'torch' in sys.modules)\n"
    code += "cupy.add(gpu([1, 2]), 1, nonsense=1)"  # which fails, and is still reported
    _, printed, report = project(code, "--report", "app/job.py", ours=RUN)
    assert printed == "True False\n"
    assert report.splitlines()[-1].split()[:5] == ["cupy", "add", "1", "0.0", "left:"]


def test_a_library_is_hooked_when_the_program_imports_it(project):
    code = """
import os, sys
print({"numpy", "cupy", "torch"} & set(sys.modules))
os.environ["CUPY_ACCELERATORS"] = ""
import cupy
print(cupy._core.get_reduction_accelerators(), "__pow__" in vars(cupy.ndarray))
print(type(cupy.__loader__).__name__, type(cupy.__spec__.loader).__name__)
"""
    printed = "set()\n[] True\nSourceFileLoader SourceFileLoader\n"
    assert project(code, "app/job.py", ours=RUN) == (0, printed, "")


@pytest.mark.parametrize("flags", [(), ("--torch",)], ids=str)
def test_the_report_names_the_flag_that_pytorch_needs(project, flags):
    pytest.importorskip("torch")
    code = "import sys, torch\n"
    code += "print('cupyops._accelerate.torch.hooks' in sys.modules, 'cupy' in sys.modules)"
    status, printed, report = project(code, "--report", *flags, "app/job.py", ours=RUN)
    assert (status, printed, "--torch" in report) == (0, f"{bool(flags)} False\n", not flags)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [*((x, "give a script") for x in ((), ("--",), ("-c",))), (("absent.py",), "absent.py")],
)
def test_bad_arguments_are_explained(project, arguments, message):
    status, _, errors = project("", *arguments, ours=RUN)
    assert (status, message in errors, "Traceback" in errors) == (1, True, False)
