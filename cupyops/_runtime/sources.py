"""The CUDA sources, and the options that they compile with."""

import hashlib
from functools import cache
from pathlib import Path

from .._traversals.launch import Kernel

_PACKAGE = Path(__file__).parents[1]
# A wheel has the sources inside the package; a checkout has them beside it.
SOURCE_DIRECTORY = (_PACKAGE if (_PACKAGE / "cuda_src").is_dir() else _PACKAGE.parent) / "cuda_src"
FIRST_LINE = "// A kernel of cupyops.\n"  # which tells it from CuPy's own


@cache
def digest(directory: Path) -> str:
    summary = hashlib.sha256()
    for path in sorted(directory.rglob("*.cu*")):
        summary.update(path.relative_to(directory).as_posix().encode() + path.read_bytes())
    return summary.hexdigest()[:16]


def _borrowed(kernel: Kernel) -> str:
    borrowed = (own for functor in kernel.functors for own in functor.expression.borrowed)
    return "".join(dict.fromkeys(piece for own in borrowed for piece in own.pieces))


def code(kernel: Kernel) -> str:
    # Borrowed code comes first, so that none of its calls can find a function of ours.
    text = _borrowed(kernel) + "".join(f'#include "{source}"\n' for source in kernel.sources)
    text += "".join({functor.name: functor.source for functor in kernel.functors}.values())
    words = ", ".join(f"{word}u" for word in kernel.specialised_words)
    return FIRST_LINE + (f"#define SPECIALISED_WORDS {words}\n{text}" if words else text)


def definitions(kernel: Kernel) -> tuple[str, ...]:
    threads = kernel.specialised_threads
    return (
        *([f"-DSPECIALISED_THREADS={threads}"] if threads else []),
        "-std=c++17",
        f"-I{SOURCE_DIRECTORY}",
        f"-DINDEX_BITS={kernel.index_bits}",
        f"-DMAX_TERMS={kernel.max_terms}",
        # CuPy's disk cache sees options, but not included headers.
        f"-DSOURCE_DIGEST=0x{digest(SOURCE_DIRECTORY)}",
    )


def nvrtc_options(kernel: Kernel) -> tuple[str, ...]:
    # The error analysis counts each rounding, so the compiler may fuse none. But borrowed code has
    # its library's bits only under that library's options.
    return (*definitions(kernel), f"--fmad={'true' if _borrowed(kernel) else 'false'}")
