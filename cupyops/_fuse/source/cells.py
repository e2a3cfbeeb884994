"""Rewrites a notebook's cell."""

import ast
import builtins
from collections.abc import Collection

from ..reading import quiet
from ..reading.definitions import failure_in_words
from ..reading.templates import copied, filled
from . import compilers
from .modules import warn_of
from .rewriter import Rewriter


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
        compilers.watch_for_numba()
        Rewriter.of(tree, code).module(tree, {*vars(builtins), *defined}, is_cell=True)
        if name and tree.body[-1:] != last:
            tree.body.append(filled(f"{name.id} = {name.id}", name))
        quiet.compiled(tree, file)
    except Exception as error:
        warn_of(file, failure_in_words(error))
        return cell
    return tree
