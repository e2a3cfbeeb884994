"""Runs tests on a copy of the project in which one file has been altered."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1]
_PARTS = "cupyops", "cuda_src", "docs", "examples", "tests", "tools"
_SECONDS = 600  # after which the tests are taken to be in an endless loop


def fails_tests(file: str, source: str, arguments: Sequence[str], worker: int = 0) -> bool:
    """Each worker always has the same folder, so that the emulator's builds there are kept."""
    folder = ROOT / "build" / "altered" / str(worker)
    for part in _PARTS:
        shutil.rmtree(folder / part, ignore_errors=True)
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", folder)
    (folder / file).write_text(source)
    command = [sys.executable, "-m", "pytest", "-qx", *arguments]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, timeout=_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return True
    return done.returncode != 0
