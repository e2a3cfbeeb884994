"""Uses of `fuse` whose types mypy checks. An ignore that is not needed is an error too."""

from typing import Any, assert_type

import cupyops


@cupyops.fuse
def scaled(x: float, *, by: int = 2) -> float:
    return x * by


class Model:
    @cupyops.fuse
    def plain(self, x: int) -> str:
        return str(x)

    @staticmethod
    @cupyops.fuse
    def static(x: Any, y: int) -> str:
        return str(x + y)

    @classmethod
    @cupyops.fuse
    def of_class(cls, x: int) -> str:
        return str(x)


def uses(model: Model) -> None:
    assert_type(scaled(1, by=3), float)
    assert_type(scaled.report().loops[0].turns, int)
    scaled(1, by=0.5)  # type: ignore[arg-type]
    assert_type((model.plain(1), Model.plain(model, 1)), tuple[str, str])
    assert_type((model.static(1, 2), Model.static(1, 2)), tuple[str, str])
    assert_type((model.of_class(1), Model.of_class(1)), tuple[str, str])
    model.plain()  # type: ignore[call-arg]
