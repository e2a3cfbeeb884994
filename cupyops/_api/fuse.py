"""fuse."""

import ctypes
import sys
import warnings
from collections.abc import Callable
from functools import partial, reduce, update_wrapper
from types import CodeType, FunctionType, MethodType
from typing import Any, overload

from .._accelerate.switch import is_disabled
from .._fuse.reading.definitions import NoSourceError
from .._fuse.report import FuseReport, report_of, sites_within
from .._fuse.source import functions
from .fuse_types import FusedFunction, FusedMethod, Parameters, Result, TakesCls, TakesSelf

_DEFAULTS = "__defaults__", "__kwdefaults__"
_OF_A_FUNCTION = *_DEFAULTS, "__code__", "__closure__", "__globals__", "__builtins__"


class Fused(partial[Any]):
    """A partial is called with no frame of its own, and `inspect` sees through it.

    In a module it passes for the function as written. So a reloader, which gives new code to the
    functions that a program still holds, gives it to this one too.
    """

    __slots__ = ("_rewritten",)
    _rewritten: Callable[[], CodeType] | None  # until the first call
    __wrapped__: Any
    __qualname__: str

    def _found_by_name(self) -> Any:
        module: Any = sys.modules.get(self.__module__)
        path = self.__qualname__.split(".")
        return reduce(lambda owner, name: getattr(owner, name, None), path, module)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Elsewhere, cloudpickle would send a function that it took for plain, and so unfused."""
        found = None if self.__module__ == "__main__" else self._found_by_name()
        is_modules = found is not None and found is not self.__wrapped__
        return FunctionType if is_modules and type(self.func) is FunctionType else Fused

    def __getattr__(self, name: str) -> Any:
        if name not in (*_OF_A_FUNCTION, "__annotations__"):
            raise AttributeError(f"a fused function has no attribute {name!r}")
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "__code__":
            self._take_code(value)
        elif name in _DEFAULTS:
            setattr(self.func, name, value)
            setattr(self.__wrapped__, name, value)
        else:
            super().__setattr__(name, value)

    def _take_code(self, code: CodeType) -> None:
        """If this raises, as it does for code with no source, IPython reloads the whole module."""
        runs: Any = self.func
        runs.__code__ = functions.rewriting(code, runs)()
        self.__wrapped__.__code__ = code
        self._become_ready()

    def _become_ready(self) -> None:
        _set_class(self, Fused)
        self._rewritten = None

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"cupyops.fuse({self.__wrapped__!r})"

    def __reduce__(self) -> Any:
        original, is_named = self.__wrapped__, self._found_by_name() is self
        if is_named and self.__module__ != "__main__":
            return self.__qualname__
        if is_named:
            # So cloudpickle can send a script's function whole, while pickle finds it by name.
            original = self.__wrapped__ = functions.with_code(original, original.__code__)
            original.__qualname__ = f"{self.__qualname__}.__wrapped__"
        if type(original) is FunctionType:
            vars(original).setdefault(functions.FILE, original.__code__.co_filename)
        return fuse, (original,)

    def report(self) -> FuseReport:
        code = getattr(self.func, "__code__", None)
        return report_of(sites_within(code) if code else ())


class _NotYetCalled(Fused):
    """Rewriting takes milliseconds, so it waits for the first call, and then becomes a Fused."""

    __slots__ = ()

    def report(self) -> FuseReport:
        self._ready_to_run()  # another closure with this code may have run
        return self.report()

    def _ready_to_run(self) -> Any:
        runs: Any = self.func
        try:
            if rewritten := self._rewritten:  # or else another thread has just done it
                runs.__code__ = rewritten()
        except NoSourceError as error:
            _warn_of(runs, error)
        self._become_ready()
        return runs

    # A property has returned before the call begins, and so leaves no frame behind it.
    __call__ = property(_ready_to_run)


_set_class = vars(object)["__class__"].__set__  # past the property of that name


def _warn_of(function: Any, error: Exception) -> None:
    """At the line that called our caller."""
    name = getattr(function, "__qualname__", repr(function))
    warnings.warn(f"cupyops.fuse runs {name} as written: {error}", RuntimeWarning, stacklevel=3)


if sys.version_info < (3, 12):
    # Later versions let a subclass inherit this flag. Without it, each call would count twice
    # towards the limit on recursion. The flags are the type's 22nd word.
    _HAS_VECTORCALL = 1 << 11
    _flags = ctypes.c_ulong.from_address(id(Fused) + 21 * ctypes.sizeof(ctypes.c_void_p))
    if _flags.value == Fused.__flags__:
        _flags.value |= _HAS_VECTORCALL


@overload
def fuse(function: TakesSelf[Parameters, Result]) -> FusedMethod[Parameters, Result]: ...
@overload
def fuse(function: TakesCls[Parameters, Result]) -> FusedFunction[Parameters, Result]: ...
@overload
def fuse(function: Callable[Parameters, Result]) -> FusedFunction[Parameters, Result]: ...
def fuse(function: Any) -> Any:
    """Run a function's element-wise work and reductions on CuPy arrays as few kernels.

    The function may have any Python in it. Its meaning does not change, and whatever cannot be
    fused runs as written. It needs no `accelerate`.

    Args:
        function: A function, method, closure or generator. One with no source runs as written,
            after a warning.

    Returns:
        The function, with a method ``report()``. Printed, the report has one screen of the
        costliest lines, and its ``in_full()`` gives the text for all of them. Its
        ``groups`` each have a ``file``, a ``first_line`` and a ``last_line``; the ``calls`` that
        were fused and the ``kernels`` in each; what the group was ``ended_by``; the ``cuts``
        between its kernels; and each reason why calls were ``left``, with their count. Its
        ``loops`` each have the same first three; the ``turns`` that ran in one kernel; and each
        reason why turns were ``left``, with their count, or 0 if no turn could ever be fused.

    Example:
        >>> import cupy
        >>> @cupyops.fuse
        ... def lerp(a, b, share):
        ...     return a + share * (b - a)
        >>> lerp(cupy.asarray([0.0, 10.0]), cupy.asarray([4.0, 30.0]), 0.25).get()
        array([ 1., 15.])
        >>> [(group.calls, group.kernels) for group in lerp.report().groups]
        [(1, 1)]
    """
    if isinstance(function, Fused):
        return function
    if isinstance(function, staticmethod | classmethod):
        return type(function)(fuse(function.__func__))
    if isinstance(function, MethodType):
        return MethodType(fuse(function.__func__), function.__self__)
    if not callable(function):
        raise TypeError(f"fuse takes a function, not a {type(function).__name__}")
    fused = Fused(function)
    try:
        if type(function) is FunctionType:
            rewritten = functions.rewriting(function.__code__, function)
            fused = _NotYetCalled(functions.with_code(function, function.__code__))
            fused._rewritten = rewritten
        elif not is_disabled():
            raise NoSourceError("it is not a function written in Python")
    except NoSourceError as error:
        _warn_of(function, error)
    fused.__qualname__ = ""
    update_wrapper(fused, function)
    return fused


fuse.__module__ = "cupyops"  # for pickles, which must not name a private module
