"""`run --profile`."""

import ctypes
import gc
import operator
import re
import struct
import sys
import weakref
from unittest.mock import Mock

import cupy
import pytest

import cupyops
from cupyops._accelerate import refusals
from cupyops._cli.commands import run
from cupyops._cli.profile import advice, attribution, cupti, interrupts, report, timeline
from cupyops._cli.profile.attribution import LEFT, NOT_OURS, TAKEN, Origin
from cupyops._cli.profile.delay import Delay
from cupyops._cli.profile.figures import Profile, Times
from cupyops._runtime import cache
from cupyops._runtime.driver import runtime

from ..conftest import EMULATED
from ..helpers import gpu, numbers, outcome, python

PROGRAM = """import cupy
x = cupy.ones((2048, 2048), "f4")
for _ in range(9):
    y = x**2.5
    z = y @ y
    s = z.sum(0)
    f = cupy.fft.fft(z)
    x[1:] += x[:-1]
x.get()
"""
HALF_A_SECOND = 10**18, 10**18 + 5 * 10**8


@pytest.mark.gpu
def test_each_line_of_a_program_has_its_fate(tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    done = python("-m", "cupyops", "run", "--profile", script)
    assert done.returncode == 0, done.stderr
    wall, busy, compiling = map(float, re.findall(r"([\d.]+) s\b", done.stderr)[:3])
    assert 0 < busy < wall > compiling
    for line, fate in {
        4: "taken",
        5: "never ours: matrix products",
        6: "taken",
        7: "never ours: FFTs",
        8: f"left: {refusals.OVERLAP}",
        9: "never ours: transfers",
    }.items():
        assert f"program.py:{line}  {fate}" in done.stderr
    stock, accelerated, fused = map(float, re.findall(r"([\d.]+) s (?:in|under)", done.stderr))
    assert stock > 0 < fused <= accelerated <= wall


@pytest.mark.parametrize("module", ["cupy.fft", "nvmath.fft.fft", "cuda.core"])
def test_work_belongs_to_a_librarys_caller_wherever_the_library_lies(module):
    library = {"__name__": module, "sys": sys, "origin_of": attribution.origin_of}
    exec(compile("work = lambda: origin_of(sys._getframe())", "/src/own.py", "exec"), library)
    assert library["work"]().file == __file__


def test_without_the_flag_none_of_it_is_loaded(tmp_path):
    (script := tmp_path / "program.py").write_text("import cupy, sys; print(*sys.modules)")
    modules = python("-m", "cupyops", "run", script).stdout
    assert "cupyops._accelerate.cupy.hooks" in modules
    assert "cupyops._cli.profile" not in modules


@pytest.mark.usefixtures("every_call_taken", "tests_as_a_library")
def test_work_is_traced_to_its_line_and_its_fate(monkeypatch):
    work, numbers_left = attribution.Attribution(), iter(range(1, 9))

    class Watched(cupy.ufunc):
        def __call__(self, *arguments):
            work.queued(next(numbers_left))

    monkeypatch.setattr(runtime(), "launch_kernel", lambda *_: work.queued(next(numbers_left)))
    names = {"x": gpu(numbers(9)), "own": Watched("own", 1, 1, cupy.exp._ops), "work": work}
    program = "x**2.5\nsuper(type(own), own).__call__(None)\nwork.queued(5000)"
    with cupyops.accelerate("cupy"):
        exec(compile(program, "program.py", "exec"), names)
    cache.clear()
    for correlation, name in ((1, "map"), (2, "own"), (5000, "sm90_gemm"), (5000, "nvjet")):
        work.finished(correlation, name, *HALF_A_SECOND)
    work.finished(10**6, "cupy_cub_sum_pass1", *HALF_A_SECOND)
    assert {x._replace(callers=()): own for x, own in work.totals().items()} == {
        Origin("program.py", 1, TAKEN): (0.5, 1),
        Origin("program.py", 2, LEFT, refusals.NOT_PLAIN): (0.5, 1),
        Origin("program.py", 3, NOT_OURS, "matrix products"): (1, 2),
        Origin("<no Python line>", 0, NOT_OURS, "reductions"): (0.5, 1),
    }


@pytest.mark.parametrize(
    ("kernel", "kind"),
    [
        ("cupy_max", "reductions"),
        ("cupy_argmin", "reductions"),
        ("cupy_maximum__float32_float_float32", "other kernels"),
        ("_Z10vector_fftILj2048E", "FFTs"),
    ],
)
def test_kinds_of_work(kernel, kind):
    assert attribution.kind_of_work(kernel) == kind


def test_records_are_read_as_cupti_lays_them_out():
    name = ctypes.create_string_buffer(b"kernel")
    records = {
        struct.pack("=I12x2Q60xI8xQ", 10, 500, 2500, 7, ctypes.addressof(name)): "kernel",
        struct.pack("=IB11x2Q12xI", 1, 2, 500, 2500, 7): cupti.TRANSFER,
        struct.pack("=IB11x2Q12xI", 1, 8, 500, 2500, 7): cupti.MEMCPY,
    }
    for record, wanted in records.items():
        memory = ctypes.create_string_buffer(record)
        assert cupti.parse(ctypes.addressof(memory)) == (7, wanted, 500, 2500)


def test_a_full_buffer_is_read_where_its_delay_is_timed(monkeypatch):
    records = [ctypes.create_string_buffer(struct.pack("=IB11x2Q12xI", 1, 8, 5, 9, 7))]
    left, finished = [*records], []

    def advance(buffer, size, record):
        record._obj.value = ctypes.addressof(left.pop()) if left else None

    monkeypatch.setattr(cupti, "load", lambda: Mock(cuptiActivityGetNextRecord=advance))
    tracer = cupti.Tracer(id, lambda *record: finished.append(record), delay := Delay())
    on_call, on_request, on_full = tracer._callbacks
    on_request(address := ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t())
    on_full(None, 0, address, 0, 0)
    assert (finished, delay.seconds) == ([], 0)
    on_call(None, 0, 0, ctypes.create_string_buffer(128))
    assert (finished, delay.seconds > 0) == ([(7, cupti.MEMCPY, 5, 9)], True)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", None)
    assert "pip install" in outcome(cupti.load)[1]


ON_THE_GPU, ON_THE_HOST = Times(2, 1.2, 0.5, 1), Times(20, 18, 0.5, 1)


@pytest.mark.parametrize(
    ("origin", "times", "wanted"),
    [
        ((TAKEN,), ON_THE_GPU, ["The GPU sets the pace"]),
        ((TAKEN,), ON_THE_HOST, ["The host sets the pace"]),
        ((LEFT, "its kernel was still compiling"), ON_THE_GPU, ["The next run"]),
        ((LEFT, refusals.OVERLAP), ON_THE_GPU, ["Much was left"]),
        ((NOT_OURS, "transfers to or from the host"), ON_THE_HOST, ["Keep the arrays on the GPU"]),
        ((TAKEN, "", "own.tools.mix"), ON_THE_HOST, ["  in own.tools.mix\n", "inside own, but"]),
    ],
)
def test_the_report_says_what_to_do(origin, times, wanted):
    lesser = {Origin("other.py", 1, NOT_OURS, "other kernels"): (0.1, 1)}
    line = Origin(__file__, 1, *origin)
    called = {line._replace(callers=(("main.py", n),)): (0.45, 500) for n in (1, 2)}
    profile = Profile(lesser | called, times)
    text = "\n".join([report.text(profile), *advice.advice(profile)])
    first, source = map(operator.methodcaller("split"), text.splitlines()[5:7])
    assert first[:4] == ["900.00", "90%", "1,000", "test_profile.py:1"]
    assert " ".join(source) == f'"""{__doc__}"""'
    assert [words for words in wanted if words not in text] == []
    assert len([*advice.advice(profile)]) == (origin != (TAKEN,))


def test_the_report_opens_with_the_times():
    text = report.text(Profile({Origin("own.py", 1, TAKEN): (1, 1)}, ON_THE_GPU))
    assert text.splitlines()[:2] == [
        "The program ran for 2.000 s.",
        "The GPU was busy for 1.000 s (50%), and compiling took 0.500 s (25%).",
    ]


def test_work_in_an_installed_package_names_its_function_and_the_users_line():
    library = {"__name__": "own.tools", "sys": sys, "origin_of": attribution.origin_of}
    source = "def inner(): return origin_of(sys._getframe())\ndef outer(): return inner()"
    exec(compile(source, "/site-packages/own/tools.py", "exec"), library)
    origin = library["outer"]()
    assert (origin.file, origin.function) == (__file__, "own.tools.inner")


def test_the_command_itself_is_no_line_of_an_installed_program():
    program = {"__name__": "__main__", "sys": sys, "origin_of": attribution.origin_of}
    code = compile("origin_of(sys._getframe())", "/site-packages/own/__main__.py", "eval")
    command = {"__name__": run.__name__, "code": code, "program": program}
    assert eval("eval(code, program)", command)[:2] == (code.co_filename, 1)


def test_work_on_several_streams_at_once_counts_once(monkeypatch):
    monkeypatch.setattr(timeline, "_MAX_PENDING", 4)
    line, start = timeline.Timeline(), 10**18
    for turn in range(start, start + 1000, 10):
        line.add(turn + 2, turn + 5), line.add(turn, turn + 3)
    assert line.length() == 500


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import sys; assert 'numpy' not in sys.modules", "did not import CuPy"),
        ("import cupy", "found no GPU"),
    ],
)
def test_a_profile_that_cannot_be_made_says_why(code, cause):
    if "cupy" in code and not EMULATED:
        pytest.skip("there is a GPU")
    done = python("-m", "cupyops", "run", "--profile", "-c", code)
    (message,) = done.stderr.splitlines()
    assert (done.returncode, message[:20], cause in message) == (0, "There is no profile,", True)


def test_the_trials_can_import_what_scipy_does_as_python_exits():
    code = "import atexit, cupy; atexit.register(__import__, 'concurrent.futures.thread')"
    assert "Traceback" not in python("-m", "cupyops", "run", "--profile", "-c", code).stderr


def test_a_fused_kernel_that_the_programs_own_frame_launched_is_taken():
    work = attribution.Attribution()
    work.queued(1)
    work.finished(1, "_Z3mapI12add_0f1e2d3c6LinearILi4EEJ5DenseIfEEEv7PlannedIT0_JDpT1_EE", 1, 2)
    assert [origin.fate for origin in work.totals()] == [TAKEN]


def test_a_function_that_the_driver_lacks_is_not_watched(monkeypatch):
    def named(api, number, name):
        name._obj.value = b"cuLaunchKernel"
        return number > 2

    enabled, library = [], Mock(cuptiGetCallbackName=named)
    library.cuptiEnableCallback = lambda *given: given[-1] == 2 or enabled.append(given[-1])
    for function in ("Subscribe", "ActivityRegisterCallbacks", "ActivityEnable"):
        getattr(library, f"cupti{function}").return_value = 0
    monkeypatch.setattr(cupti, "load", lambda: library)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    cupti.Tracer(print, print, Delay()).start()
    assert enabled == [0, 1] * 2


def test_the_callbacks_outlive_a_start_that_fails_halfway(monkeypatch):
    library = Mock(**{"cuptiSubscribe.return_value": 0, "cuptiGetCallbackName.return_value": 1})
    monkeypatch.setattr(cupti, "load", lambda: library)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    alive = weakref.ref(tracer := cupti.Tracer(print, print, Delay()))
    assert "could watch none" in outcome(tracer.start)[1]
    library.reset_mock()
    del tracer
    gc.collect()
    assert alive()


@pytest.mark.parametrize("error", [KeyboardInterrupt(), SystemExit(3)], ids=repr)
def test_what_a_signal_handler_raises_in_a_callback_reaches_the_program(error, monkeypatch):
    def callback():
        raise error

    def program():
        pointer()
        for _ in range(2):
            pass

    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    interrupts.raise_after_callbacks(callback)
    pointer = ctypes.CFUNCTYPE(None)(callback)
    with pytest.raises(type(error)) as raised:
        program()
    assert raised.value.args == error.args


@pytest.mark.gpu
def test_ctrl_c_stops_a_program_that_is_profiled(tmp_path):
    (script := tmp_path / "program.py").write_text("""import cupy, signal, time
signal.signal(signal.SIGALRM, signal.default_int_handler)
x, heard = cupy.zeros(9), 0
x.sort()
for turn in range(40):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        end = time.monotonic() + 0.3
        while time.monotonic() < end:
            x.data.memset_async(0, 8)
    except KeyboardInterrupt:
        heard += 1
print(heard)
""")
    done = python("-m", "cupyops", "run", "--profile", script)
    assert (done.stdout, "ignored" in done.stderr) == ("40\n", False), done.stderr
