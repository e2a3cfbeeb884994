"""The versions of a library that hooks may go into, and the warning for one that is left alone."""

import sys
import warnings
from pathlib import Path

TESTED_MAJORS = {"cupy": "14", "torch": "2"}

warned_of: set[str] = set()  # libraries


def why_untested(library: str) -> str:
    """Or nothing. The library has been imported."""
    tested = TESTED_MAJORS[library]
    is_tested = str(sys.modules[library].__version__).partition(".")[0] == tested
    return "" if is_tested else f"only version {tested} has been tested"


def warn(library: str, message: str) -> None:
    """At the program's own line, which may be a call of ours or an import."""
    package, frame, level = str(Path(__file__).parents[1]), sys._getframe(), 1
    is_importing = False
    while frame.f_back and frame.f_code.co_filename.startswith((package, "<frozen importlib")):
        frame = frame.f_back
        is_importing |= (is_frozen := frame.f_code.co_filename.startswith("<frozen"))
        level += not is_frozen  # `warn` skips those itself
    warned_of.add(library)
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=level)
    except RuntimeWarning as warning:  # warnings are errors, but an import must not fail for ours
        if not is_importing:
            raise
        warnings.showwarning(warning, RuntimeWarning, frame.f_code.co_filename, frame.f_lineno)
