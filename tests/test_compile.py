"""Every kernel family builds with NVRTC, for the oldest, the tuned and the newest architecture."""

import re
import shutil

import pytest

from cupyops._exec import sources

from .families import families
from .nvrtc import compile_for


@pytest.mark.parametrize("architecture", [75, 90, 120])
@pytest.mark.parametrize("family", families())
def test_compiles(family, architecture):
    cubin, ptx = compile_for(families()[family].kernel, architecture)
    assert cubin.startswith(b"\x7fELF")
    assert ("cp.async" in ptx) == (architecture >= 80 and "tile" in family)
    if family in ("float32", "float32 tile", "byte table", "float32 slopes"):
        assert not re.search(r"\w\.f64", ptx)


def test_every_source_file_is_in_some_family():
    files = {
        path.relative_to(sources.SOURCE_DIRECTORY).as_posix()
        for path in sources.SOURCE_DIRECTORY.rglob("*.cu")
    }
    assert {launch.kernel.source for launch in families().values()} == files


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
