"""Builds shared libraries with the host's C++ compiler, and keeps them on disk."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
BUILDS = HERE.parents[1] / "build" / "emulator"
COMPILER = os.environ.get("CXX", "g++")
FLAGS = (
    *("-std=c++17", "-O1", "-fPIC", "-w"),
    *("-ffp-contract=off", "-fno-strict-aliasing", "-fwrapv"),
)


@cache
def _version():
    return subprocess.check_output([COMPILER, "--version"])


def _built(code, options, suffix):
    headers = (path.read_text() for path in sorted(HERE.glob("*.h")))
    key = repr((code, options, FLAGS, _version(), *headers))
    output = BUILDS / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}{suffix}"
    if not output.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILDS) as scratch:
            source, unfinished = Path(scratch) / "source", Path(scratch) / output.name
            source.write_text(code)
            command = [COMPILER, *FLAGS, *options, source, "-o", unfinished]
            done = subprocess.run(command, text=True, capture_output=True, check=False)
            assert done.returncode == 0, done.stderr
            unfinished.replace(output)
    return output


def build(code, options, mode=ctypes.RTLD_LOCAL):
    return ctypes.CDLL(_built(code, (*options, "-shared", "-xc++"), ".so"), mode)


@cache
def precompiled(*headers):
    """The options that include standard headers, which take a fifth of a build's time to parse."""
    code = "".join(f"#include <{header}>\n" for header in headers)
    return "-include", str(_built(code, ("-xc++-header",), ".h.gch").with_suffix(""))
