"""Where compiled things are kept. It imports no array library."""

import os
from pathlib import Path


def cache_directory() -> Path:
    """CuPy's own, for its kernels."""
    return Path(os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache")))
