"""Every kernel family builds with NVRTC, for the oldest, the tuned and the newest architecture."""

import re
import shutil

import numpy as np
import pytest

import cupyops
from cupyops._cuda import memory, sources
from cupyops._plan.layout import contiguous
from cupyops._plan.power import plan_chains, plan_negative_search

from .helpers import BFLOAT16
from .nvrtc import compile_for


def array(dtype, shape=(300, 400)):
    return memory.host_view(4096, contiguous(shape, np.dtype(dtype)))


def kernel_of(function, *arguments, **keywords):
    return cupyops.explain(function, *arguments, **keywords)._launch.kernel


def families():
    power, transpose, ints = cupyops.power, cupyops.transpose, contiguous((9, 9), np.dtype("i4"))
    return {
        "flat copy": kernel_of(transpose, array("f8"), (0, 1), dtype=BFLOAT16),
        "rows": kernel_of(transpose, array("u1", (9, 9, 2048)), (1, 0, 2)),
        "gather": kernel_of(transpose, array("u1", (9, 9))),
        "tile": kernel_of(transpose, array("u1"), dtype="f2"),
        "wide tile": kernel_of(transpose, array("c16", (2,) * 30)),
        "float16": kernel_of(power, array("f2"), 2.2),
        "bfloat16": kernel_of(power, 2.2, array(BFLOAT16)),
        "float32": kernel_of(power, array("f4", (300, 1)), array("f4", (400,))),
        "float32 correct": kernel_of(power, array("f4"), array("f4"), rounding="correct"),
        "float32 tile": kernel_of(power, array("f4", (400, 300)).T, array("f4"), where=array("?")),
        "byte table": kernel_of(power, array("u1"), array("f4", (1,))),
        "float64": kernel_of(power, array("f8"), 2.2),
        "complex64": kernel_of(power, array("c8"), array("c8")),
        "complex128": kernel_of(power, array("c16"), 2),
        "integer": kernel_of(power, array("i8"), array("i1")),
        "negative": plan_negative_search(ints, None, ints.dtype, None)._launch.kernel,
        "accumulate": plan_chains(ints).kernel,
        "at": plan_chains(ints, np.dtype("i2")).kernel,
    }


@pytest.mark.parametrize("architecture", [75, 90, 120])
@pytest.mark.parametrize("family", families())
def test_compiles(family, architecture):
    cubin, ptx = compile_for(families()[family], architecture)
    assert cubin.startswith(b"\x7fELF")
    assert ("cp.async" in ptx) == (architecture >= 80 and "tile" in family)
    if family in ("float32", "float32 tile", "byte table"):
        assert not re.search(r"\w\.f64", ptx)


def test_every_source_file_is_in_some_family():
    files = {
        path.relative_to(sources.SOURCE_DIRECTORY).as_posix()
        for path in sources.SOURCE_DIRECTORY.rglob("*.cu")
    }
    assert {kernel.source for kernel in families().values()} == files


def test_editing_a_header_changes_the_cache_key(tmp_path, monkeypatch):
    kernel = families()["tile"]
    monkeypatch.setattr(
        sources, "SOURCE_DIRECTORY", shutil.copytree(sources.SOURCE_DIRECTORY, tmp_path / "copy")
    )
    before = sources.nvrtc_options(kernel)
    with (tmp_path / "copy" / "common" / "pack.cuh").open("a") as header:
        header.write("\n")
    sources.digest.cache_clear()
    assert sources.nvrtc_options(kernel) != before
