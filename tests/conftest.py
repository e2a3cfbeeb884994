import os
import signal
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from cupyops._accelerate import refusals
from cupyops._runtime import admission, background, cache, families, launcher

from . import emulator
from .generators.policies import AT_ONCE, KERNELS, TUNED, policy

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# A shell's background job starts with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
EMULATED = emulator.install_if_no_gpu()

# No deadline, since a case may have to compile its kernel.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_report_header():
    return f"kernels run on: {'the CPU emulator' if EMULATED else 'the GPU'}"


def pytest_runtest_setup(item):
    if EMULATED and (item.get_closest_marker("gpu") or item.get_closest_marker("huge")):
        pytest.skip("needs a GPU")
    if EMULATED and item.get_closest_marker("slow") and "slow" not in item.config.option.markexpr:
        pytest.skip("slow with no GPU: run pytest -m slow")


@pytest.fixture(autouse=True, scope="session")
def _search_at_once():
    """Most tests make a call once, and are about the plan that it settles on."""
    with policy(**AT_ONCE):
        yield


@pytest.fixture(autouse=True)
def _with_full_rations():
    admission.refill()


@pytest.fixture
def launches(monkeypatch):
    """The C++ names of the kernels launched during the test."""
    names = []

    class Recording(launcher.Launcher):
        def __init__(self, step, *arguments):
            super().__init__(step, *arguments)
            self.name = step.launch.kernel.name

        def run(self, *arguments):
            names.append(self.name)
            super().run(*arguments)

    monkeypatch.setattr(launcher, "Launcher", Recording)
    cache.clear()
    yield names
    cache.clear()


@pytest.fixture
def emulated_tensors(monkeypatch):
    """CPU tensors pass for those of the emulator's GPU."""
    import torch

    from cupyops._backends.tensors import state as torch_state
    from cupyops._backends.tensors.adapter import TORCH

    monkeypatch.setattr(TORCH, "gpu_of", lambda tensor: 0)
    monkeypatch.setattr(TORCH, "device", lambda index: torch.device("cpu"))
    monkeypatch.setattr(torch_state, "raw_stream", lambda index: 0)
    cache.clear()
    yield
    cache.clear()


@pytest.fixture
def every_call_taken(monkeypatch):
    """accelerate() takes calls of any size, waits for their kernels, and traces at once."""
    monkeypatch.setattr(admission, "SMALL_BYTES", 0)
    monkeypatch.setattr(admission, "plans", admission.TokenBucket(10**9, 1))
    monkeypatch.setattr(families, "PRICE", 1)
    monkeypatch.setattr(refusals, "MIN_TENSOR_BYTES", 0)
    monkeypatch.setattr(background, "IS_ENABLED", False)
    cache.clear()


@pytest.fixture
def tuned():
    """A library's small calls get the kernels of large ones."""
    with policy(**TUNED):
        yield


@pytest.fixture(params=KERNELS)
def either_way(request):
    with policy(**KERNELS[request.param]):
        yield


@pytest.fixture
def numpy_for_kernels(every_call_taken):
    """With no GPU, NumPy stands in for CuPy's kernels and for those of fused groups."""
    from .emulator.numpy_stand_ins import cupy_by_numpy, plans_by_numpy

    with ExitStack() as stack:
        for stand_in in (cupy_by_numpy, plans_by_numpy) * EMULATED:
            stack.enter_context(stand_in())
        yield


@pytest.fixture
def seeds():
    """Half as many on the emulator, which builds each new kernel in turn."""
    return lambda count: range(count // 2 if EMULATED else count)
