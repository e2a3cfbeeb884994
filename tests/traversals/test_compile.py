"""Every kernel family builds with NVRTC, for the oldest, the tuned and the newest architectures."""

import re
import shutil

import numpy as np
import pytest
from cupy.cuda import nvrtc

from cupyops._core.device import H100
from cupyops._core.layout import contiguous
from cupyops._core.views import host_layout
from cupyops._runtime import sources
from cupyops._traversals.policy import Effort, Policy, Target
from tools import probes

from ..families import copy_launch, families
from ..generators.policies import BOXED
from ..nvrtc import compile_for

THREADS = {75: 1024, 90: 2048, 100: 2048, 120: 1536}  # on a multiprocessor, by architecture


@pytest.mark.slow
@pytest.mark.parametrize("architecture", THREADS)
@pytest.mark.parametrize("family", families())
def test_compiles_with_no_spills(family, architecture):
    device = H100._replace(
        architecture=architecture,
        threads_per_multiprocessor=THREADS[architecture],
        nvrtc=nvrtc.getVersion()[0],
    )
    cubin, ptx, log = compile_for(families(device)[family].kernel, architecture, "-Xptxas=-v")
    assert cubin.startswith(b"\x7fELF")
    assert set(re.findall(r"(\d+) bytes spill stores", log)) == {"0"}
    assert ("cp.async" in ptx) == (
        architecture >= 80 and bool(re.search("tile|bricks|pairs", family))
    )
    if family in ("float32", "float32 tile", "byte table", "float32 partials"):
        assert not re.search(r"\w\.f64", ptx)


@pytest.mark.parametrize(
    ("architecture", "threads"), [(75, 1024), (86, 1536), (89, 1536), (120, 1536)]
)
def test_ptxas_takes_the_register_caps(architecture, threads):
    def complaints(device):
        view = contiguous((300, 400), np.dtype("f4")).reversed()
        launch = copy_launch(contiguous(view.shape, view.dtype), view, Target.of(device))
        return compile_for(launch.kernel, architecture).log

    assert "ignored" in complaints(H100)
    assert not complaints(H100._replace(threads_per_multiprocessor=threads))


@pytest.mark.parametrize("subject", ["First", "Last", "Brackets<Bfloat>"])
def test_the_accuracy_commands_probes_compile(subject):
    kernel = families()["float64"].kernel._replace(
        sources=(probes.SOURCE,), name=f"probe<{subject}, void>", functors=()
    )
    assert compile_for(kernel, 90).cubin.startswith(b"\x7fELF")


def most_bytes(kernel, use):
    log = compile_for(kernel, 90, "-Xptxas=-v").log
    return max(map(int, re.findall(rf"(\d+) bytes {use}", log)))


def test_correct_float64_needs_no_more_than_the_default_stack():
    """For a larger one, the driver would wait for the GPU and take more of its memory."""
    assert most_bytes(families()["float64 correct"].kernel, "stack frame") <= 1024


@pytest.mark.parametrize("family", ["tile", "transposed tile"])
def test_tiles_with_wide_indices_spill_no_registers(family):
    """A few spilled words, even in a block's set-up, cost a tile of bytes a tenth of its speed."""
    kernel = families()[family].kernel._replace(index_bits=64)
    assert most_bytes(kernel, "spill stores") == 0


def test_boxes_of_wide_elements_spill_no_registers():
    out, mask = contiguous((300, 400), np.dtype("c16")), contiguous((400, 300), np.dtype("?"))
    target = Target.of(H100)._replace(policy=Policy(**BOXED))
    launch = copy_launch(out, out, target, mask.reversed())
    assert launch.traversal.variant == "bricks"
    assert most_bytes(launch.kernel, "spill stores") == 0


@pytest.mark.parametrize(
    ("variant", "step", "source_order"), [("tile", 1, "F"), ("bricks", 2, "F"), ("gather", 2, "C")]
)
def test_a_hot_copy_keeps_its_plan_off_the_stack(variant, step, source_order):
    """There it would make the kernel up to twenty times slower."""
    out = host_layout(np.empty((3001, 1001 * step), "u1")[:, ::step])
    source = host_layout(np.empty(out.shape, "u1", source_order))
    launch = copy_launch(out, source, Target.of(H100, Effort.SPECIALISED))
    assert launch.traversal.variant == variant
    assert most_bytes(launch.kernel, "stack frame") <= 64


def test_every_source_file_is_in_some_family():
    files = {
        path.relative_to(sources.SOURCE_DIRECTORY).as_posix()
        for path in sources.SOURCE_DIRECTORY.rglob("*.cu")
    }
    used = {launch.kernel.sources[0] for launch in families().values()}
    assert used == {"map.cuh", "reduce.cuh", "sweep.cuh", "untuned.cuh", *files}


def test_editing_a_header_changes_the_cache_key(tmp_path, monkeypatch):
    kernel = families()["tile"].kernel
    monkeypatch.setattr(
        sources, "SOURCE_DIRECTORY", shutil.copytree(sources.SOURCE_DIRECTORY, tmp_path / "copy")
    )
    before = sources.nvrtc_options(kernel)
    with (tmp_path / "copy" / "common" / "pack.cuh").open("a") as header:
        header.write("\n")
    sources.digest.cache_clear()
    assert sources.nvrtc_options(kernel) != before
