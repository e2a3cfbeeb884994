"""Tells the user's own source files from those that were installed."""

import os
from functools import lru_cache
from pathlib import Path

_FOLDERS_OF_PACKAGES = {"site-packages", "dist-packages"}


def is_of_a_package(file: str) -> bool:
    """Of one that pip, conda or the system has installed."""
    return not _FOLDERS_OF_PACKAGES.isdisjoint(Path(file).parts)


@lru_cache(maxsize=1024)
def is_the_users(file: str) -> bool:
    """It is not, if it is of a package, of Python's own library or of cupyops."""
    real = os.path.realpath(file)
    if is_of_a_package(file) or is_of_a_package(real):
        return False
    ours, pythons = Path(__file__).resolve().parents[1], Path(os.__file__).resolve().parent
    return not any(map(Path(real).is_relative_to, (ours, pythons)))
