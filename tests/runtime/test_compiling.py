"""Where kernels compile. These run NVRTC itself, which needs no GPU."""

import os
import sys
import threading
from pathlib import Path
from time import perf_counter

import cupy
import psutil
import pytest
from cupy.cuda import compiler

import cupyops
from cupyops._runtime import background, driver, sources
from cupyops._runtime.nvrtc import hook, precompiled, workers
from cupyops._runtime.nvrtc.hook import Where

from ..families import families
from ..helpers import python
from ..nvrtc import with_cupys_options

SOURCE = sources.FIRST_LINE + "template <int N> __global__ void add(int* x) { *x += N; }"
HEADERS = "".join(f"#include <{header}>\n" for header in cupy._core.core._cupy_header_list)
OPTIONS = with_cupys_options(90, "--std=c++17")


def compiled(source=SOURCE, method="cubin", names=("add<2>",), **keywords):
    program = compiler._NVRTCProgram(source, "kernel.cu", name_expressions=names, method=method)
    return program.compile(OPTIONS, **keywords)


@pytest.fixture
def here(monkeypatch):
    """The options of each compile in this process."""
    seen, own = [], compiler.nvrtc.compileProgram
    monkeypatch.setattr(
        compiler.nvrtc, "compileProgram", lambda *given: seen.append(given[1]) or own(*given)
    )
    return seen


@pytest.mark.parametrize("method", ["cubin", "ptx"])
def test_a_worker_gives_what_cupy_would_and_then_ends(method, here):
    before = psutil.Process().children()
    with hook.compiling(Where.IN_A_WORKER):
        got = compiled(method=method)
    assert not here
    assert got == compiled(method=method)
    assert psutil.Process().children() == before


def test_an_error_in_a_worker_reads_as_cupys():
    with hook.compiling(Where.IN_A_WORKER), pytest.raises(compiler.CompileException, match="nons"):
        compiled(SOURCE + " nonsense")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("frozen", True),
        ("executable", "/opt/app"),
        ("executable", "/no/python"),
        ("executable", ""),
    ],
)
def test_a_python_that_cannot_start_another_compiles_by_itself(name, value, monkeypatch, here):
    monkeypatch.setattr(sys, name, value, raising=False)
    with hook.compiling(Where.IN_A_WORKER):
        assert compiled()[0].startswith(b"\x7fELF")
    assert len(here) == 1


def test_only_our_kernels_are_refused_and_only_on_that_thread():
    found = []
    with hook.compiling(Where.NOWHERE):
        with pytest.raises(hook.NotOnDiskError):
            compiled()
        found.append(compiled(SOURCE.removeprefix(sources.FIRST_LINE)))
        thread = threading.Thread(target=lambda: found.append(compiled()))
        thread.start()
        thread.join()
    assert len(found) == 2


def test_the_last_use_leaves_cupy_as_it_was():
    before = compiler._NVRTCProgram.compile
    with cupyops.accelerate("cupy"):
        with hook.compiling(Where.HERE):
            pass
        assert compiler._NVRTCProgram.compile is not before
    assert compiler._NVRTCProgram.compile is before


def test_nvrtcs_build_is_asked_for_once(monkeypatch, here):
    monkeypatch.setattr(hook, "_builds", {})
    wanted = compiler._preprocess("", ("-DOTHER", "--fmad=false"), "90", "nvrtc")
    with hook.compiling(Where.HERE):
        for options in ("-I.",), ("-DOTHER", "--fmad=false"):
            assert compiler._preprocess("", options, "90", "nvrtc") == wanted
    assert len(here) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the header through /proc")
class TestPrecompiledHeaders:
    @pytest.fixture(autouse=True)
    def _afresh(self, monkeypatch, tmp_path):
        monkeypatch.setattr(precompiled, "_descriptors", own := {})
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        yield
        for descriptor in own.values():
            os.close(descriptor)

    def test_they_change_no_kernel_and_leave_no_file(self, here, tmp_path):
        kernel = "template <int N> __global__ void add(complex<float>* z) { *z = exp(*z) * z[N]; }"
        texts = [HEADERS + kernel, f"{HEADERS}#include <cupy/float16.cuh>\n{kernel}"]
        with hook.compiling(Where.HERE):
            got = [*map(compiled, texts)]
        assert [options[-1].partition("=")[0] for options in here] == ["--create-pch", "--use-pch"]
        assert got == [*map(compiled, texts)]
        assert not [*tmp_path.iterdir()]

    def test_an_error_or_a_log_does_not_tell_of_them(self):
        def message():
            with pytest.raises(compiler.CompileException) as caught:
                compiled(HEADERS + "nonsense")
            return str(caught.value), caught.value.options

        wanted, log = message(), []
        with hook.compiling(Where.HERE):
            assert message() == wanted
            compiled(HEADERS + SOURCE)
            assert message() == wanted
            compiled(HEADERS + SOURCE, log_stream=type("Log", (), {"write": log.append}))
        assert log == [""]


def test_a_kernel_that_is_on_disk_starts_no_thread(monkeypatch):
    monkeypatch.setattr(background, "Thread", None)
    driver.compiled(kernel := families()["gather"].kernel, 0)
    monkeypatch.delitem(driver.loaded, (kernel, 0))
    assert background.is_ready(kernel, 0)
    assert (kernel, 0) in driver.loaded


STARTS_A_WORKER = """
import os, sys, time, psutil
from cupy.cuda import compiler
from cupyops._runtime import background, driver, sources
from cupyops._runtime.nvrtc import workers
from tests import emulator, nvrtc

emulator.install_if_no_gpu()
turns = {turns}
source = sources.FIRST_LINE + f'''
template <int N> __global__ void long_one(double* x) {{{{
  _Pragma("unroll") for (int i = 0; i < {{turns}}; ++i) x[i] = pow(x[i + N], tan(x[i]));
}}}}'''

def compile(name):
    program = compiler._NVRTCProgram(source, "a.cu", name_expressions=[name], method="cubin")
    return program.compile(nvrtc.with_cupys_options(90, "--std=c++17"))

driver.runtime().compile = compile
assert not background.is_ready("long_one<1>", 0)
while not workers._running.processes:
    time.sleep(0.001)
(worker,) = workers._running.processes
"""


def test_the_exit_does_not_wait_and_leaves_no_process():
    script = STARTS_A_WORKER.format(turns=20_000) + "print(worker.pid, time.perf_counter())"
    done = python("-c", script)
    worker, ended = done.stdout.split()
    assert (done.returncode, done.stderr) == (0, "")
    assert not psutil.pid_exists(int(worker))
    assert perf_counter() - float(ended) < 30, "the compile would take minutes"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_leaves_its_parents_worker_alone():
    ending = """
if not (child := os.fork()):
    sys.exit()
os.waitpid(child, 0)
background.wait_for_all()
print(worker.returncode, background.is_ready("long_one<1>", 0))
"""
    done = python("-W", "ignore", "-c", STARTS_A_WORKER.format(turns=30) + ending)
    assert done.stdout == "0 True\n", done.stderr


def test_the_worker_imports_nothing_but_pythons_own_modules():
    lines = Path(workers._SCRIPT).read_text().splitlines()
    imported = {line.split()[1] for line in lines if line.startswith(("import ", "from "))}
    assert imported <= sys.stdlib_module_names
