"""Builds hooks.cpp against the installed PyTorch, once, and keeps it beside the kernels."""

import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

import torch

from ..._runtime.directory import cache_directory

_SOURCE = Path(__file__).with_name("hooks.cpp")


def _flags() -> list[str]:
    return [
        *("-std=c++20", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-w", "-DNDEBUG"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{sysconfig.get_path('include')}",
    ]


def _build(library: Path) -> None:
    # It is slow to import, and only it knows where a distribution has put PyTorch's headers.
    from torch.utils import cpp_extension

    folders = [f"-I{folder}" for folder in cpp_extension.include_paths()]
    folders += [f"-L{folder}" for folder in cpp_extension.library_paths()]
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    command = [*compiler, str(_SOURCE), *_flags(), *folders, "-lc10", "-ltorch_cpu", f"-o{library}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        raise OSError(errors[0] if errors else f"{compiler[0]} failed")


def _built_and_kept(path: Path) -> ctypes.PyDLL:
    with tempfile.TemporaryDirectory() as scratch:
        _build(built := Path(scratch) / path.name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as beside:
                Path(shutil.copy(built, beside)).replace(path)
        except OSError:  # the cache is read-only, so each process builds its own
            path = built
        return ctypes.PyDLL(str(path))


@cache
def _library_or_error() -> ctypes.PyDLL | OSError:
    """An error is remembered too, since a build takes seconds to fail."""
    identity = _SOURCE.read_text(), _flags(), torch.__file__, torch.__version__
    digest = hashlib.sha256(repr((*identity, torch.version.git_version)).encode()).hexdigest()[:16]
    path = cache_directory() / f"cupyops_torch_{digest}.so"
    try:
        library = ctypes.PyDLL(str(path)) if path.exists() else _built_and_kept(path)
    except OSError as error:
        return error
    library.install.argtypes = ctypes.c_int, ctypes.c_bool, ctypes.c_int64, ctypes.py_object
    library.install.restype = ctypes.c_bool
    library.dtype_name.restype = ctypes.c_char_p
    library.calls_left.restype = library.bytes_left.restype = ctypes.c_int64
    return library


def load() -> ctypes.PyDLL:
    if isinstance(found := _library_or_error(), OSError):
        raise RuntimeError(
            f"its hooks could not be built ({found}). They need a C++20 compiler and Python's "
            "headers; on Ubuntu: sudo apt install g++ python3-dev"
        )
    return found
