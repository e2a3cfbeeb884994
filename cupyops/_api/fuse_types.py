"""What editors and type checkers see of a fused function.

A checker does not tell a decorator whether its function is a static, a class or a plain method. So
these go by the name of the first parameter.
"""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from .._fuse.report import FuseReport

Parameters = ParamSpec("Parameters")  # of a method, those after the first
Result = TypeVar("Result", covariant=True)


class TakesSelf(Protocol[Parameters, Result]):
    def __call__(_, self: Any, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...  # noqa: N805


class TakesCls(Protocol[Parameters, Result]):
    def __call__(self, cls: Any, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...


class FusedFunction(Protocol[Parameters, Result]):
    __name__: str
    __qualname__: str

    @property
    def __wrapped__(self) -> Callable[Parameters, Result]: ...

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...

    def report(self) -> FuseReport: ...


class FusedMethod(Protocol[Parameters, Result]):
    @overload
    def __get__(
        self, instance: None, owner: Any, /
    ) -> FusedFunction[Concatenate[Any, Parameters], Result]: ...

    @overload
    def __get__(self, instance: object, owner: Any, /) -> FusedFunction[Parameters, Result]: ...

    def __call__(
        self, instance: Any, /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result: ...
