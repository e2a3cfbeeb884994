"""Times lines of CuPy code with and without accelerate(), and as PyTorch runs them."""

import ast
import linecache
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

import cupyops

from ..._backends.dlpack.capsules import Exported
from . import data
from .expression_cases import ExpressionCase
from .peers import CUPY_FUSE
from .throughput import in_workers, release_memory
from .timing import BATCHES, seconds_per_call, settle_accelerated, wait_for_device

PEERS = ("torch", "torch.compile")
_ORDERED = re.compile(r"sum|prod|mean|var|std|\*\*")
_SAMPLES = 4096


class _InLibrary(ast.NodeTransformer):
    """Writes `cast` and `permute` as a library's own methods."""

    def __init__(self, library: str) -> None:
        self._on_cupy = library.startswith("cupy")

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = getattr(node.func, "id", "")
        if name not in ("cast", "permute"):
            return node
        array, given = ast.unparse(node.args[0]), ast.literal_eval(node.args[1])
        if name == "cast":
            in_c_order = 'order="C"' if self._on_cupy else "memory_format=xp.contiguous_format"
            order = f", {in_c_order}" if node.args[2:] else ""
            call = f"{'astype' if self._on_cupy else 'to'}(xp.{given}{order})"
        else:
            call = f"{'transpose' if self._on_cupy else 'permute'}({given})"
        return ast.parse(f"({array}).{call}", mode="eval").body


@cache
def function_of(code: str, names: tuple[str, ...], library: str) -> Callable[..., Any]:
    xp = import_module("cupy" if library == "cupyops" else library.partition(".")[0])
    if not library.startswith("cupy"):  # PyTorch's own `max` finds the positions too
        code = code.replace("xp.max(", "xp.amax(")
    *statements, result = ast.unparse(_InLibrary(library).visit(ast.parse(code))).splitlines()
    lines = [f"def compute({', '.join(names)}):", *statements, f"return {result}\n"]
    source, file = "\n    ".join(lines), f"<{library}: {code}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file  # for fuse
    found: dict[str, Any] = {"xp": xp}
    exec(compile(source, file, "exec"), found)
    if library == "torch.compile":
        return xp.compile(found["compute"], dynamic=False)
    fusers = {"cupyops": cupyops.fuse, CUPY_FUSE: getattr(xp, "fuse", None)}
    return fuser(found["compute"]) if (fuser := fusers.get(library)) else found["compute"]


def arrays_of(case: ExpressionCase) -> list[Any]:
    return [x.seen(data.random_array(x, seed)) for seed, x in enumerate(case.arrays.values())]


def _agree(got: Any, wanted: Any, case: ExpressionCase) -> bool:
    """Bit for bit, unless the case has powers or sums. CuPy's own sums may be far out."""
    if (got.dtype, got.shape, got.strides) != (wanted.dtype, wanted.shape, wanted.strides):
        return False
    if got.dtype.kind in "biu" or not _ORDERED.search(case.code):
        return not data.differ(got.ravel().view("u1"), wanted.ravel().view("u1"))
    ours, theirs = (x.ravel()[:_SAMPLES].get().astype(complex) for x in (got, wanted))
    finite = np.isfinite(theirs)
    return got.itemsize == 2 or np.allclose(ours[finite], theirs[finite], 1e-2, 1e-5)


def _calls(case: ExpressionCase, rivals: Sequence[str]) -> tuple[dict[str, Callable[[], Any]], int]:
    """Each library's call, warm; and the bytes of each input once and of the result."""
    arrays = arrays_of(case)
    function = partial(function_of, case.code, tuple(case.arrays))
    calls: dict[str, Callable[[], Any]] = {"cupy": partial(function("cupy"), *arrays)}
    wanted = calls["cupy"]()
    ours = partial(function("cupyops" if case.fuses else "cupy"), *arrays)
    with cupyops.accelerate("cupy"):
        got = settle_accelerated(ours)
    if not _agree(got, wanted, case):
        raise RuntimeError(f"accelerate changed the result of the case {case.name!r}")
    for name in rivals:
        tensors = [import_module("torch").from_dlpack(Exported(array)) for array in arrays]
        calls[name] = partial(function(name), *tensors)
        wait_for_device(calls[name]())
    if case.fuses:
        # As for `.T`, slices, keepdims, and any function that is no ufunc.
        with suppress(AttributeError, NotImplementedError, TypeError, ValueError, IndexError):
            wait_for_device(function(CUPY_FUSE)(*arrays))
            calls[CUPY_FUSE] = partial(function(CUPY_FUSE), *arrays)
    return {"cupyops": ours} | calls, sum(array.nbytes for array in (*arrays, wanted))


def _warm(case: ExpressionCase, rivals: Sequence[str], batches: int) -> None:
    warnings.simplefilter("ignore")  # the peers' own
    _calls(case, rivals)
    release_memory()


def _measure(case: ExpressionCase, rivals: Sequence[str], batches: int) -> dict[str, Any]:
    calls, moved = _calls(case, rivals)
    with cupyops.accelerate("cupy"):
        seconds = {"cupyops": seconds_per_call(calls.pop("cupyops"), batches=batches)}
    seconds |= {name: seconds_per_call(call, batches=batches) for name, call in calls.items()}
    del calls
    release_memory()
    return {"bytes": moved, "seconds": seconds}


def measure(
    cases: Sequence[ExpressionCase], rivals: Sequence[str] = (), batches: int = BATCHES
) -> dict[str, Any]:
    """case -> the bytes that it moves, and each library's seconds."""
    jobs = [(case, [name for name in PEERS if name in rivals], batches) for case in cases]
    return {case.name: facts for case, facts in zip(cases, in_workers(_warm, _measure, jobs))}
