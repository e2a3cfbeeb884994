"""The IPython extension."""

import ast
from contextlib import suppress
from typing import Any

from .._accelerate.switch import Acceleration, is_disabled
from .protocol import FIRST
from .report import report_of
from .sites import SITES
from .source.cells import rewrite_cell


class _Cells(ast.NodeTransformer):
    def __init__(self, shell: Any) -> None:
        self._shell, self.use = shell, Acceleration(["cupy"])

    def visit_Module(self, cell: ast.Module) -> ast.Module:
        if is_disabled():
            return cell
        names = self._shell.user_global_ns
        return rewrite_cell(cell, f"In[{self._shell.execution_count}]", names)

    def drop_parts(self) -> None:
        """A cell's last expression is shown, so no statement that drops them can follow it."""
        names = self._shell.user_global_ns
        for name in [name for name in names if str(name).startswith(FIRST)]:
            del names[name]


def _print_report(line: str) -> None:
    """What became of each fused line, the costliest first. `%cupyops all` leaves none out."""
    if line.strip() not in ("", "all"):
        raise ValueError(f"%cupyops takes `all` or nothing, not `{line}`")
    report = report_of(SITES.values())
    print(report.in_full() if line.strip() else report)


def load(shell: Any) -> None:
    shell.ast_transformers.append(cells := _Cells(shell))
    shell.events.register("post_execute", cells.drop_parts)
    shell.register_magic_function(_print_report, "line", "cupyops")


def unload(shell: Any) -> None:
    for cells in [x for x in shell.ast_transformers if isinstance(x, _Cells)]:
        shell.ast_transformers.remove(cells)
        with suppress(ValueError):  # the program may have dropped it
            shell.events.unregister("post_execute", cells.drop_parts)
        cells.use.stop()
