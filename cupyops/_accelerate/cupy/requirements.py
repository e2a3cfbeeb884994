"""The parts of CuPy that are not public, by what reads them. It imports no array library.

Each hook also needs the name that it replaces, and says so itself if that is missing.
"""

import sys
from collections.abc import Iterable
from functools import cache
from operator import attrgetter

from .. import versions

EVERY_CALL = (
    "_core._fusion_thread_local.is_fusing",
    "ndarray._init",
    "cuda.driver.launchKernel",
)
UFUNCS = (
    *EVERY_CALL,
    "_core._fusion_thread_local.call_ufunc",
    *(f"ufunc.{x}" for x in ("_ops", "_out_ops", "_preamble", "_loop_prep", "_default_casting")),
    "ufunc._cutensor_op",
    *(f"_core._kernel._Ops.{x}" for x in ("ops", "guess_routine")),
    *(f"_core._kernel._Op.{x}" for x in ("routine", "resolve_dtypes")),
    *(f"_core._scalar.{x}" for x in ("CScalar", "get_typename")),
    "_core.core._cupy_header_list",
    "_core.elementwise_copy",
    *(f"_core._accelerator.{x}" for x in ("ACCELERATOR_CUTENSOR", "get_elementwise_accelerators")),
)
REDUCTIONS = (
    *EVERY_CALL,
    "ndarray._c_contiguous",
    *(f"_core._accelerator.{x}" for x in ("ACCELERATOR_CUB", "get_routine_accelerators")),
)
GROUPS = (*UFUNCS, *REDUCTIONS, "_core._routines_math.clip", "_sorting.search._where_ufunc")


def lacking(paths: Iterable[str]) -> str:
    """Those that the imported CuPy lacks, in words; or nothing."""
    missing = []
    for path in dict.fromkeys(paths):
        try:
            attrgetter(path)(sys.modules["cupy"])
        except AttributeError:
            missing.append(f"cupy.{path}")
    return f"it lacks {', '.join(missing)}" if missing else ""


@cache
def obstacle_to_fusing(version: str) -> str:
    """Why the imported CuPy, which has that version, cannot be fused; or nothing."""
    why = versions.why_untested("cupy") or lacking(GROUPS)
    if why and "cupy" not in versions.warned_of:
        versions.warn("cupy", f"cupyops fuses nothing with cupy {version}: {why}")
    return why and f"cupy {version} cannot be fused: {why}"
