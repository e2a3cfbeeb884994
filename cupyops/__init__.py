"""NumPy's power and transpose on the GPU, at the speed of a memory copy."""

from typing import TYPE_CHECKING

__version__ = "0.3.0"


def load_ipython_extension(shell: object) -> None:
    """``%load_ext cupyops`` starts `accelerate`, and fuses every later cell."""
    from ._fuse import notebook

    notebook.load(shell)


def unload_ipython_extension(shell: object) -> None:
    from ._fuse import notebook

    notebook.unload(shell)


if TYPE_CHECKING:
    from ._api.namespace import *  # noqa: F403
    from ._api.ndarray import ndarray as ndarray
else:

    def __getattr__(name: str) -> object:
        """Names load on first use, so that a program under `run` can still set NumPy up itself."""
        if name == "ndarray":
            from ._api.ndarray import ndarray

            return ndarray
        if name == "__all__" or not name.startswith("_"):
            from ._api import namespace

            globals().update({own: vars(namespace)[own] for own in ("__all__", *namespace.__all__)})
        if name not in globals():
            raise AttributeError(f"module 'cupyops' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        __getattr__("__all__")
        return list(globals())


del TYPE_CHECKING
