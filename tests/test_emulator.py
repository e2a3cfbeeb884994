"""The emulator's traps work, so that passing under it means something."""

import shutil

import numpy as np
import pytest

import cupyops
from cupyops._cuda import runtime, sources

from .conftest import EMULATED
from .emulator import KernelError
from .helpers import gpu, host, numbers

pytestmark = pytest.mark.skipif(not EMULATED, reason="a GPU is in use")


@pytest.mark.parametrize(
    ("out_view", "in_view", "fault"),
    [
        (np.s_[:60], np.s_[:], "write out of"),
        (np.s_[:], np.s_[:60], "read out of"),
        (np.s_[:], np.s_[1:], "misaligned"),
    ],
)
def test_bad_accesses_are_trapped(out_view, in_view, fault):
    x, out = gpu(numbers(64)), gpu(numbers(64))
    launch = runtime.launcher(cupyops.explain(cupyops.transpose, x)._launch, 0)
    with pytest.raises(KernelError, match=fault):
        launch(out[out_view], x[in_view], None)


@pytest.mark.parametrize("wait", ["__syncthreads();", "finish_chunk_copies();"])
def test_a_missing_wait_shows(wait, tmp_path, monkeypatch):
    monkeypatch.setattr(
        sources, "SOURCE_DIRECTORY", shutil.copytree(sources.SOURCE_DIRECTORY, tmp_path / "copy")
    )
    header = sources.SOURCE_DIRECTORY / "common" / "tile.cuh"
    header.write_text(header.read_text().replace(wait, ""))
    values = numbers((200, 200))
    x, out = gpu(values), gpu(np.zeros_like(values))
    launch = cupyops.explain(cupyops.transpose, x)._launch
    arguments = (np.void(launch.parameters), out, x, None)
    try:
        runtime.runtime().compile(launch.kernel)(
            (launch.grid,), (launch.threads,), arguments, launch.shared_bytes
        )
    except KernelError:
        return
    assert not np.array_equal(host(out), values.T)
