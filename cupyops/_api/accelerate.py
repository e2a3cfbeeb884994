"""accelerate."""

import sys

from .._accelerate.switch import LIBRARIES, Acceleration


def accelerate(*libraries: str) -> Acceleration:
    """Run an unedited program's element-wise work, reductions and copies on our kernels.

    It takes CuPy's ufuncs, operators, reductions, copies and joins, and PyTorch's copies and
    powers. It takes effect at once, for the whole process. Only the speed and the last bits change.

    Args:
        libraries: ``"cupy"``, ``"torch"`` or both. By default CuPy, and PyTorch if it has been
            imported.

    Returns:
        A context manager. Uses may nest; when the last ends, the library is as it was.

        - ``stop()`` ends this use, as leaving its ``with`` does.
        - ``report()`` counts the calls that came during it. The report is readable when printed.
          Its ``taken`` and ``left`` are rows, each with a ``library``, an ``operation``, the
          ``reason`` for leaving it, ``calls`` and the ``bytes`` of the results.

    Example:
        >>> import cupy
        >>> with cupyops.accelerate("cupy") as use:
        ...     result = cupy.asarray([1.0, 2.0]) ** 2.5
        >>> use.report().taken
        (Row(library='cupy', operation='power', reason='', calls=1, bytes=16),)
    """
    for library in libraries:
        if library not in LIBRARIES:
            raise ValueError(f"accelerate takes 'cupy' and 'torch', not {library!r}")
    imported = ["torch"] if sys.modules.get("torch") else []
    return Acceleration(libraries or ["cupy", *imported])


accelerate.__module__ = "cupyops"  # for pickles, which must not name a private module
