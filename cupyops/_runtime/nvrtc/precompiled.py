"""Parses CuPy's headers once in a process, which halves the time of most of its own compiles.

NVRTC can do that by itself, but it keeps some megabytes in a folder that only a clean exit removes.
Here the file is unlinked as soon as it is made, and read through its descriptor.
"""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

_FIRST_NVRTC = 12, 8  # that has precompiled headers
_MAX_FILES = 4
# With fewer headers, parsing them is as quick as loading the file.
_HEADERS = re.compile(
    r"(//.*\n)?#include <cupy/complex.cuh>\n#include <cupy/carray.cuh>\n"
    r"#include <cupy/atomics.cuh>\n#include <cupy/math_constants.h>\n(?P<more>\s*#)?"
)

_descriptors: dict[tuple[str, ...], int] = {}  # by the options that each was made with


def _creating(own: Callable[..., Any], program: Any, options: tuple[str, ...]) -> Any:
    with TemporaryDirectory(prefix="cupyops-") as folder:
        path = os.path.join(folder, "cupy.pch")
        compiled = own(program, (*options, f"--create-pch={path}"))
        with suppress(OSError):  # NVRTC goes on without a file that it has no room for
            descriptor = os.open(path, os.O_RDONLY)
            if _descriptors.setdefault(options, descriptor) != descriptor:  # as another thread has
                os.close(descriptor)
    return compiled


def compile(own: Callable[..., Any], program: Any, options: tuple[str, ...]) -> Any:
    """As CuPy's `own` method, with the same result."""
    cuda, headers = sys.modules["cupy"].cuda, _HEADERS.match(program.src)
    is_possible = sys.platform == "linux" and cuda.nvrtc.getVersion() >= _FIRST_NVRTC
    if not (headers and is_possible) or any("pch" in option for option in options):
        return own(program, options)
    try:
        if options in _descriptors:
            return own(program, (*options, f"--use-pch=/proc/self/fd/{_descriptors[options]}"))
        # The file holds all of a source's first directives, and serves any that begin with those.
        if not headers["more"] and len(_descriptors) < _MAX_FILES:
            return _creating(own, program, options)
    except (cuda.compiler.CompileException, OSError):
        # An error must read as it would have. NVRTC takes no names for a program that it has tried.
        program = type(program)(
            program.src, program.name, (), (), program.name_expressions, program.method
        )
    return own(program, options)
