"""Has the modules beside a script fused: as they are imported, or once they meet an array."""

import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from zipimport import zipimporter

from ..._core.installed import is_the_users
from ..reading import quiet, written
from . import late
from .modules import compile_fused, fused, warn_of

# Of source, in a module or a whole package, that is rewritten whether or not it imports CuPy. That
# takes about a tenth of a second, once.
MAX_EAGER_BYTES = 128 << 10
_IMPORTS_CUPY = re.compile(rb"^[ \t]*(import|from)[ \t][^\n#]*\bcupyx?\b", re.MULTILINE)


class _FileLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Past __pycache__, both ways."""
        return compile_fused(self.get_data(self.path), self.path)


class _ZipLoader(zipimporter):
    def get_code(self, fullname: str) -> CodeType:
        code, source = super().get_code(fullname), self.get_source(fullname)
        # An archive may hold bytecode alone, or beside a source that it was not made from.
        if source is not None:
            own = quiet.compiled(quiet.parsed(source, code.co_filename), code.co_filename)
            if written.are_identical(own, code):
                return fused(source, code)
        warn_of(code.co_filename, "its source cannot be found")
        return code


@cache
def _is_small(package: str) -> bool:
    """A folder, or one file."""
    size = 0
    for file in Path(package).rglob("*.py") if os.path.isdir(package) else [Path(package)]:
        if (size := size + (file.stat().st_size if file.is_file() else 0)) > MAX_EAGER_BYTES:
            return False
    return True


def _is_worth_rewriting_now(spec: ModuleSpec, file: str) -> bool:
    """Most modules of a large package never see an array."""
    package = file
    for _ in range(spec.name.count(".") + bool(spec.submodule_search_locations)):
        package = os.path.dirname(package)
    if _is_small(package):
        return True
    try:
        source = Path(file).read_bytes()
    except OSError:  # its bytecode may still be there
        return False
    return b"cupy" in source and bool(_IMPORTS_CUPY.search(source))


@cache
def _lies_within(folder: str, root: str) -> bool:
    """An environment that lies there is no part of it."""
    return Path(os.path.realpath(folder)).is_relative_to(root) and is_the_users(folder)


class _Finder:
    def __init__(self, folder: str) -> None:
        self._folder = os.path.realpath(folder)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin and _lies_within(os.path.dirname(spec.origin), self._folder)):
            # Python would otherwise search again, unless another finder has come between.
            is_next = sys.meta_path[sys.meta_path.index(self) + 1 :][:1] == [PathFinder]
            return spec if is_next else None
        loader: object = spec.loader
        if type(loader) is SourceFileLoader and _is_worth_rewriting_now(spec, spec.origin):
            spec.loader = _FileLoader(name, spec.origin)
        elif type(loader) is SourceFileLoader:
            late.wait_for_an_array(spec.origin)
        elif type(loader) is zipimporter:
            spec.loader = _ZipLoader(os.path.join(loader.archive, loader.prefix))  # type: ignore[assignment]
        return spec


def fuse_imports_from(folder: str) -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(folder))
