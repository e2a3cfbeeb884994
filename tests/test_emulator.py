"""The emulator's traps work, so that passing under it means something."""

import shutil

import numpy as np
import pytest

import cupyops
from cupyops._api.explain import plans_of
from cupyops._backends.cupy.arrays import CUPY
from cupyops._runtime import launcher, sources
from cupyops._runtime.driver import runtime
from cupyops._schedule.plan import WORKSPACE, Buffer

from .conftest import EMULATED
from .emulator import KernelError
from .helpers import gpu, host, numbers

pytestmark = pytest.mark.skipif(not EMULATED, reason="a GPU is in use")


def launch(step, buffers, addresses):
    step = step._replace(arguments=tuple(buffers))
    own = launcher.Launcher(step, [0, 1], 0)
    own.run(addresses, 0, own.geometry_of(step))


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
    (step,) = plans_of(cupyops.transpose, x)[0].steps
    given = out[out_view], x[in_view]
    buffers = [Buffer(slot, CUPY.layout(array)) for slot, array in enumerate(given)]
    with pytest.raises(KernelError, match=fault):
        launch(step, buffers, [array.data.ptr for array in given])


def test_a_read_of_unwritten_workspace_is_trapped():
    x, spare = gpu(numbers(64)), gpu(numbers(64))
    (step,) = plans_of(cupyops.transpose, x)[0].steps
    array, workspace = Buffer(0, CUPY.layout(x)), Buffer(WORKSPACE, CUPY.layout(spare))
    addresses = [x.data.ptr, spare.data.ptr]
    with pytest.raises(KernelError, match="unwritten"):
        launch(step, (array, workspace), addresses)
    launch(step, (workspace, array), addresses[::-1])
    launch(step, (array, workspace), addresses)


@pytest.mark.parametrize("wait", ["__syncthreads();", "finish_copies();"])
def test_a_missing_wait_shows(wait, tmp_path, monkeypatch, launches):
    monkeypatch.setattr(
        sources, "SOURCE_DIRECTORY", shutil.copytree(sources.SOURCE_DIRECTORY, tmp_path / "copy")
    )
    header = sources.SOURCE_DIRECTORY / "traversals" / "tile.cuh"
    header.write_text(header.read_text().replace(wait, ""))
    values = numbers((200, 200))
    x, out = gpu(values), gpu(np.zeros_like(values))
    monkeypatch.setattr(launcher, "compiled", lambda kernel, _: runtime().compile(kernel))
    try:
        cupyops.transpose(x, out=out)
    except KernelError:
        return
    assert not np.array_equal(host(out), values.T)
