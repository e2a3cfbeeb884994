"""NumPy's power and transpose on the GPU, at the speed of a memory copy."""

from typing import TYPE_CHECKING

__version__ = "0.4.0"


def load_ipython_extension(shell: object) -> None:
    """``%load_ext cupyops`` starts `accelerate`, and fuses every later cell."""
    from ._fuse import notebook

    notebook.load(shell)


def unload_ipython_extension(shell: object) -> None:
    from ._fuse import notebook

    notebook.unload(shell)


if TYPE_CHECKING:
    from ._api.accelerate import accelerate as accelerate
    from ._api.fuse import fuse as fuse
    from ._api.namespace import *  # noqa: F403
    from ._api.ndarray import ndarray as ndarray
else:

    def __getattr__(name: str) -> object:
        """Names load on first use, so that a program under `run` can still set NumPy up itself.

        One that only accelerates or fuses does not load the rest.
        """
        from importlib import import_module

        if name in ("accelerate", "fuse", "ndarray"):
            own = getattr(import_module(f"._api.{name}", __name__), name)
            # ndarray is not listed, so that `from cupyops import *` and `dir` need no CuPy.
            return own if name == "ndarray" else globals().setdefault(name, own)
        if name == "__all__" or not name.startswith("_"):
            namespace = import_module("._api.namespace", __name__)
            globals().update({own: vars(namespace)[own] for own in namespace.__all__})
            globals()["__all__"] = sorted([*namespace.__all__, "accelerate", "fuse"])
        if name not in globals():
            raise AttributeError(f"module 'cupyops' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return list({*__getattr__("__all__"), *globals()})


del TYPE_CHECKING
