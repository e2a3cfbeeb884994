"""python -m cupyops run --fuse, beside plain python."""

import os
import zipfile

import pytest

from cupyops._fuse.protocol import TOO_LATE
from cupyops._fuse.source import imports

from ..helpers import ROOT, outcome, python

HELPER = "def affine(x, a):\n    return x * a + 1\n"
HEADER = '''"""A script."""
from __future__ import annotations
import sys
assert "numpy" not in sys.modules
import helper

def quadratic(x, a):
    y = helper.affine(x, a) if isinstance(a, str) else x * a
    return y * x + 2
'''


@pytest.fixture
def run(tmp_path):
    def run(code, *flags, start=("job.py",)):
        (tmp_path / "helper.py").write_text(HELPER)
        (tmp_path / "job.py").write_text(HEADER + code)
        environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
        environment["CUPY_CACHE_DIR"] = str(tmp_path / "cache")
        prefix = ("-m", "cupyops", "run", *flags) if flags else ()
        done = python(*prefix, *start, cwd=tmp_path, env=environment)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize("start", [("job.py",), ("-m", "job")])
def test_it_rewrites_the_users_modules_alone_and_leaves_no_bytecode(run, start, tmp_path):
    code = """
import statistics
for function in quadratic, helper.affine, statistics.fmean:
    print("__cupyops__" in function.__code__.co_names)
print(__doc__, quadratic(2, 3))
"""
    assert run(code, "--fuse", start=start) == (0, "True\nTrue\nFalse\nA script. 14\n", "")
    assert not (tmp_path / "__pycache__").exists()


@pytest.mark.parametrize("code", ["y = 2\nprint(quadratic([y], y) * y)", "def"])
def test_a_traceback_is_as_without(run, code):
    assert run(code, "--fuse") == run(code)


def test_a_function_that_is_sent_to_another_process_still_works(run):
    code = """
import cloudpickle, cupyops, pickle, subprocess, numpy
@cupyops.fuse
def loop(x):
    for _ in range(2):
        x = x * x + 1
    return x
assert pickle.loads(pickle.dumps(loop))(1) == 5
for function in loop, quadratic:
    program = "import pickle, sys; f, x = pickle.load(sys.stdin.buffer); print(f(*x))"
    sent = cloudpickle.dumps((function, [numpy.ones(1)] * (1 + (function is quadratic))))
    subprocess.run([sys.executable, "-c", program], input=sent, check=True)
"""
    assert run(code, "--fuse") == (0, "[5.]\n[3.]\n", "")


def test_numba_gets_the_function_as_written(run):
    pytest.importorskip("numba", exc_type=ImportError)  # it refuses the newest NumPy
    code = "import numba\nprint(numba.njit(helper.affine)(2.0, 3))"
    assert run(code, "--fuse") == (0, "7.0\n", "")


def test_a_numba_without_the_function_that_we_replace_still_imports(run, tmp_path):
    (tmp_path / "numba" / "core").mkdir(parents=True)
    for name in ("__init__.py", "core/bytecode.py"):
        (tmp_path / "numba" / name).touch()
    assert run("import numba.core.bytecode\nprint(quadratic(2, 3))", "--fuse") == (0, "14\n", "")


def test_torch_compiles_a_whole_graph(run):
    pytest.importorskip("torch")
    code = """
import cupyops, torch
def steps(x, a):
    for _ in range(2):
        a = a * a - 2
        assert a
        x = quadratic(x, a) * x - 1
    return (lambda y: y * y - y * y + y)(x)
fused = cupyops.fuse(steps)
for function in steps, fused, lambda *given: fused(*given):
    print(torch.compile(function, fullgraph=True, backend="eager")(torch.ones(1), 2).item())
"""
    assert run(code, "--fuse")[:2] == (0, "59.0\n" * 3)


def test_jax_traces_it(run):
    pytest.importorskip("jax")
    assert run("import jax\nprint(jax.jit(quadratic)(2.0, 3))", "--fuse")[:2] == (0, "14.0\n")


@pytest.mark.gpu
def test_top_level_code_is_fused_and_reported(run):
    code = """import cupy
x = cupy.ones(9)
y = x ** 1.5 * 2 + 1
print(y.get()[0], cupy.fuse(helper.affine)(x, 2).get()[0])
"""
    status, printed, report = run(code, "--fuse", "--full-report")
    assert (status, printed) == (0, "3.0 3.0\n")
    assert "job.py:12\n  1 call ran as 1 kernel, up to the call of print" in report


def test_numba_gets_the_right_one_of_the_lambdas_on_a_line(run):
    pytest.importorskip("numba", exc_type=ImportError)  # it refuses the newest NumPy
    code = """import numba
square, cube = (lambda x: x * x), (lambda x: x * x * x)
open(__file__, "w").close()
print(numba.njit(square)(3.0), numba.njit(cube)(3.0))
"""
    assert run(code, "--fuse") == (0, "9.0 27.0\n", "")


@pytest.mark.parametrize("recurse", [False, True])
@pytest.mark.parametrize("flags", [(), ("--fuse",)], ids=["plain", "fusing another program"])
def test_a_function_that_dill_saved_works_elsewhere(run, flags, recurse):
    if type(outcome(pytest.importorskip("dill").dumps, lambda: 0, on_warning="ignore")) is tuple:
        pytest.skip("dill can save no function on this version of Python")
    saving = f"""import dill
def loop(x):
    for _ in range(2):
        x = abs(x) * x + 1
    return x
with open("saved", "wb") as file:
    dill.dump([loop, lambda x: x * 3 - 1], file, recurse={recurse})
"""
    loading = """import dill, numpy
def loop(x):
    for _ in range(2):
        x = abs(x) * x - 1
    return x
with open("saved", "rb") as file:
    print(*[f(numpy.ones(1)) for f in (*dill.load(file)[::-1], loop)])
"""
    assert run(saving, "--fuse") == (0, "", "")
    assert run(loading, *flags) == (0, "[2.] [5.] [-1.]\n", "")


def test_a_zip_application_is_fused(run, tmp_path):
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("package/__init__.py", "")
        archive.writestr("package/inner.py", HELPER)
        archive.writestr(
            "__main__.py",
            f"from package.inner import affine\n{HELPER.replace('affine', 'own')}"
            "print(affine(2, 3), ['__cupyops__' in f.__code__.co_names for f in (own, affine)])",
        )
    assert run("", "--fuse", start=["app.zip"]) == (0, "7 [True, True]\n", "")


def test_threads_that_import_leave_the_warnings_as_they_were(run, tmp_path):
    for number in range(8):
        (tmp_path / f"part{number}.py").write_text(HELPER * 60)
    code = """import concurrent.futures, warnings
before = [*warnings.filters]
sys.setswitchinterval(1e-5)
with concurrent.futures.ThreadPoolExecutor(8) as pool:
    [*pool.map(__import__, [f"part{number}" for number in range(8)])]
print(warnings.filters == before)
"""
    assert run(code, "--fuse") == (0, "True\n", "")


REWRITES = "print(quadratic(2, 3), 'cupyops._fuse.source.rewriter' in sys.modules)"


def test_a_module_is_rewritten_once_for_each_content(run, tmp_path):
    printed = [run(REWRITES + ending, "--fuse")[1] for ending in ("", "", " ")]
    assert printed == ["14 True\n", "14 False\n", "14 True\n"]
    assert len([*(tmp_path / "cache").glob("*/*")]) == 2


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[: len(x) // 2], lambda x: x[:-9] + bytes(9)]
)
def test_a_damaged_file_is_written_again(run, tmp_path, damage):
    run(REWRITES, "--fuse")
    for file in (tmp_path / "cache").glob("*/*"):
        file.write_bytes(damage(file.read_bytes()))
    assert [run(REWRITES, "--fuse") for _ in "12"] == [(0, "14 True\n", ""), (0, "14 False\n", "")]


def test_a_cache_that_cannot_be_written_is_done_without(run, tmp_path):
    (tmp_path / "cache").touch()
    assert run(REWRITES, "--fuse") == (0, "14 True\n", "")


ON_THE_GPU = """
import cupyops, numpy
from tests import emulator
from tests.helpers import gpu, host
emulator.install_if_no_gpu()
x = gpu(numpy.arange(6.0).reshape(2, 3))
"""


def test_a_module_from_the_cache_is_fused_and_reported(run):
    runs = [
        run(ON_THE_GPU + "print(host(helper.affine(x, 2)).sum())", "--fuse", "--report")
        for _ in "12"
    ]
    assert runs[0] == runs[1]
    assert runs[1][1] == "36.0\n"
    assert "helper.py:2\n  1 call ran as 1 kernel" in runs[1][2]


@pytest.fixture
def large_package(tmp_path):
    (package := tmp_path / "large").mkdir()
    (package / "__init__.py").write_text("#" * imports.MAX_EAGER_BYTES)
    (package / "aware.py").write_text(f"def later():\n    import numpy, cupy\n{HELPER}")
    (package / "idle.py").write_text(HELPER)
    centred = "def centred(x):\n    y = x * 2 + 1\n    return y - y.mean(0)\n"
    (package / "unaware.py").write_text(
        f"{HELPER}class Model:\n    def step(_, x): return x * x - x\n{centred}"
    )


@pytest.mark.usefixtures("large_package")
def test_in_a_large_package_a_module_is_rewritten_if_it_imports_cupy_or_meets_an_array(run):
    code = """
from large import aware, idle, unaware
def rewritten():
    print(*["__cupyops__" in own.affine.__code__.co_names for own in (aware, idle, unaware)])
rewritten()
first = host(unaware.centred(x))
rewritten()
print((host(unaware.centred(x)) == first).all(), host(unaware.Model().step(x)).sum())
fused = cupyops.fuse(unaware.centred)
fused(x)
print([(group.first_line, group.last_line, group.calls) for group in fused.report().groups])
"""
    status, printed, report = run(ON_THE_GPU + code, "--fuse", "--report")
    assert (status, printed) == (0, "True False False\nTrue False True\nTrue 40.0\n[(6, 7, 1)]\n")
    assert "unaware.py:4\n  1 call ran as 1 kernel" in report
    assert "unaware.py:6\n  1 call ran as 1 kernel" in report
    assert f"unaware.py:7\n  1 call ran as written: {TOO_LATE}" in report


@pytest.mark.usefixtures("large_package")
def test_a_module_that_is_edited_before_it_meets_an_array_stays_as_it_was_loaded(run):
    code = """
from large import unaware
open(unaware.__file__, "w").write("def affine(x, a):\\n    return x * a + 2\\n")
print([host(unaware.affine(x, 2)).sum().item() for _ in range(2)])
"""
    assert run(ON_THE_GPU + code, "--fuse") == (0, "[36.0, 36.0]\n", "")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_program_may_start_processes(run, method):
    code = f"""
import multiprocessing
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(1) as pool:
        print(pool.starmap(quadratic, [(2, 3)]))
"""
    assert run(code, "--fuse") == (0, "[14]\n", "")
