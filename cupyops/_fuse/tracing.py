"""Whether a debugger or a coverage tool is following the program, and so must see each line."""

import sys

if sys.version_info >= (3, 12):
    _tool = sys.monitoring.get_tool
    _DEBUGGER, _COVERAGE = sys.monitoring.DEBUGGER_ID, sys.monitoring.COVERAGE_ID

    def is_watched() -> bool:
        return sys.gettrace() is not None or bool(_tool(_DEBUGGER) or _tool(_COVERAGE))

else:

    def is_watched() -> bool:
        return sys.gettrace() is not None
