"""Rewrites whole modules: a script, those beside it, and a notebook's cells."""

import ast
import builtins
import os
import sys
import warnings
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from zipimport import zipimporter

from . import compilers, quiet, scopes, written
from .rewriter import Rewriter, failure_in_words
from .templates import copied, filled


def _rewriter_of(tree: ast.Module, code: CodeType) -> Rewriter:
    compilers.watch_for_numba()
    return Rewriter(code.co_filename, scopes.shared_names(tree), written.codes_of(tree, code))


def _warn_of(file: str, why: str) -> None:
    warnings.warn_explicit(f"cupyops runs this code as written: {why}", RuntimeWarning, file, 1)


def _fused(source: bytes | str, code: CodeType) -> CodeType:
    """`code` is what the source compiles to."""
    file = code.co_filename
    try:
        tree = quiet.parsed(source, file)
        _rewriter_of(tree, code).module(tree, vars(builtins))
        return quiet.compiled(tree, file)
    except Exception as error:  # such as for syntax that is newer than the rewriter
        _warn_of(file, failure_in_words(error))
        return code


def compile_fused(source: bytes, file: str) -> CodeType:
    """With the errors and warnings that compiling it as written gives."""
    return _fused(source, compile(source, file, "exec", dont_inherit=True))


def _assigned_last(cell: ast.Module) -> ast.Name | None:
    """The name whose value IPython may be set to show."""
    match cell.body[-1:]:
        case [ast.Assign(targets=[ast.Name() as name])]:
            return name
        case [ast.AugAssign(target=ast.Name() as name) | ast.AnnAssign(target=ast.Name() as name)]:
            return name
    return None


def rewrite_cell(cell: ast.Module, file: str, defined: Collection[str]) -> ast.Module:
    """A new tree, whose last statement shows what the cell's would. `defined` are its globals."""
    try:
        code = quiet.compiled(cell, file)
    except (SyntaxError, RecursionError):  # IPython will come to that itself
        return cell
    try:
        tree, name = copied(cell), _assigned_last(cell)
        last = tree.body[-1:]
        _rewriter_of(tree, code).module(tree, {*vars(builtins), *defined}, is_cell=True)
        if name and tree.body[-1:] != last:
            tree.body.append(filled(f"{name.id} = {name.id}", name))
        quiet.compiled(tree, file)
    except Exception as error:
        _warn_of(file, failure_in_words(error))
        return cell
    return tree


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
                return _fused(source, code)
        _warn_of(code.co_filename, "its source cannot be found")
        return code


class _Finder:
    def __init__(self, folder: str) -> None:
        self._folder = os.path.realpath(folder)

    def _is_the_users(self, file: str) -> bool:
        path = Path(os.path.realpath(file))
        ours = Path(__file__).resolve().parents[2]
        installed = any(part.endswith("-packages") for part in path.parts)
        outside = ours, Path(os.__file__).resolve().parent
        return path.is_relative_to(self._folder) and not (
            installed or any(map(path.is_relative_to, outside))
        )

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin and self._is_the_users(spec.origin)):
            return None
        loader: object = spec.loader
        if type(loader) is SourceFileLoader:
            spec.loader = _FileLoader(name, spec.origin)
        elif type(loader) is zipimporter:
            spec.loader = _ZipLoader(os.path.join(loader.archive, loader.prefix))  # type: ignore[assignment]
        else:
            return None
        return spec


def fuse_imports_from(folder: str) -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(folder))
