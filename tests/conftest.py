import os

import pytest
from hypothesis import HealthCheck, settings

from cupyops._cuda import runtime
from cupyops._run import power, transpose

from . import emulator

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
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


@pytest.fixture
def launches(monkeypatch):
    """The C++ names of the kernels launched during the test."""
    names, compiled = [], runtime.compiled

    def recording(kernel, device):
        function = compiled(kernel, device)
        return lambda *arguments: (names.append(kernel.expression), function(*arguments))

    def forget_plans():
        power._prepare.cache_clear()
        transpose._prepare.cache_clear()

    monkeypatch.setattr(runtime, "compiled", recording)
    forget_plans()
    yield names
    forget_plans()
