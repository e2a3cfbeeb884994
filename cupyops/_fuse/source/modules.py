"""Rewrites a whole module, unless an earlier run has."""

import builtins
import warnings
from types import CodeType

from ..reading import quiet
from . import compilers
from .stored import Stored


def warn_of(file: str, why: str) -> None:
    warnings.warn_explicit(f"cupyops runs this code as written: {why}", RuntimeWarning, file, 1)


def fused(source: bytes | str, code: CodeType, is_late: bool = False) -> CodeType:
    """`code` is what the source compiles to. It `is_late` if some of that has already run."""
    compilers.watch_for_numba()
    stored = Stored(source, file := code.co_filename, is_late)
    if found := stored.load():
        return found
    from ..reading.definitions import failure_in_words
    from .rewriter import Rewriter  # which a second run need not import

    try:
        tree = quiet.parsed(source, file)
        rewriter = Rewriter.of(tree, code, is_late)
        rewriter.module(tree, vars(builtins))
        rewritten = quiet.compiled(tree, file)
    except Exception as error:  # such as for syntax that is newer than the rewriter
        warn_of(file, failure_in_words(error))
        return code
    stored.save(rewritten, rewriter.sites)
    return rewritten


def compile_fused(source: bytes, file: str) -> CodeType:
    """With the errors and warnings that compiling it as written gives."""
    return fused(source, compile(source, file, "exec", dont_inherit=True))
