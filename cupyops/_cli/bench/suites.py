"""The benchmark's cases. Importing them needs no GPU."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any, TypeAlias

import ml_dtypes  # noqa: F401  (registers the name "bfloat16")
import numpy as np

REPORTED_SEED = 2028  # move on to a new one whenever its cases prompt a change to the planner


@dataclass(frozen=True)
class Values:
    """A random array, and the view of it that a case uses."""

    shape: tuple[int, ...]
    dtype: str
    low: float = 0
    high: float = 127
    view: str = ":"  # an index, or "transposed"
    zeros: float = 0
    nans: float = 0
    whole: bool = False
    real: bool = False  # of complex numbers: their imaginary parts are 0
    axes: tuple[int, ...] | None = None  # permutes the view

    @property
    def slices(self) -> tuple[slice, ...]:
        parts = self.view.split(",")
        return tuple(slice(*(int(n) if n.strip() else None for n in p.split(":"))) for p in parts)

    def seen(self, array: Any) -> Any:
        view = array.T if self.view == "transposed" else array[self.slices]
        return view.transpose(self.axes) if self.axes else view

    def placeholder(self) -> Any:
        """An untouched host array of this layout, to plan with."""
        return self.seen(np.empty(self.shape, self.dtype))


@dataclass(frozen=True)
class TransposeCase:
    name: str
    source: Values
    perm: tuple[int, ...]
    to: str | None = None
    out: Values | None = None
    where: Values | None = None  # makes it a copyto

    @property
    def operands(self) -> tuple[Values | None, ...]:
        return self.source, self.out, self.where


@dataclass(frozen=True)
class PowerCase:
    name: str
    base: Values | float
    exponent: Values | float
    rounding: str = "faithful"
    check: bool = False
    out: Values | None = None
    where: Values | None = None

    @property
    def operands(self) -> tuple[Values | float | None, ...]:
        return self.base, self.exponent, self.out, self.where


@dataclass(frozen=True)
class BlendCase:
    """A transpose with arithmetic."""

    name: str
    source: Values
    perm: tuple[int, ...]
    to: str | None = None
    alpha: Values | complex | None = None
    add: Values | str | None = None  # or "a", or "out"
    beta: float | None = None
    conj: bool = False

    @property
    def out(self) -> Values | None:
        shape = tuple(self.source.shape[axis] for axis in self.perm)
        return replace(self.source, shape=shape) if self.add == "out" else None

    @property
    def where(self) -> None:
        return None

    @property
    def operands(self) -> tuple[Values | complex | None, ...]:
        add = None if isinstance(self.add, str) else self.add
        return self.source, self.alpha, add, self.out, self.where

    def terms(self, operands: Sequence[Any]) -> tuple[Any, Any]:
        """alpha and add, from the arrays that stand for `operands`."""
        source, alpha, add, out, _ = operands
        return alpha, source if self.add == "a" else out if self.add == "out" else add


Case: TypeAlias = TransposeCase | PowerCase | BlendCase


def _load(name: str) -> Any:
    return json.loads((Path(__file__).parent / "cases" / f"{name}.json").read_text())


def _transposes(name: str) -> list[Case]:
    return [
        TransposeCase(
            case["name"],
            Values(tuple(case["shape"]), case["dtype"], view=case.get("view", ":")),
            tuple(case["perm"]),
            case.get("to"),
            Values(tuple(case["out_shape"]), case["dtype"], view=case["out_view"])
            if "out_shape" in case
            else None,
        )
        for case in _load(name)
    ]


def random_shape(rng: np.random.Generator, rank: int, elements: float) -> tuple[int, ...]:
    """About `elements` in all, in extents of 2 or more that are odd four times in five."""
    extents: list[int] = []
    shares = np.sort(rng.dirichlet(np.ones(rank)))
    for index, share in enumerate(shares):
        extent = max(round((elements / prod(extents)) ** (share / shares[index:].sum())), 2)
        extents.append(extent | 1 if rng.random() < 0.8 else extent & ~1)
    return tuple(rng.permutation(extents).tolist())


def random_transposes(
    seed: int = REPORTED_SEED, count: int = 48, nbytes: float = 200e6
) -> list[TransposeCase]:
    """Of about `nbytes`: ranks 2 to 7, each element size, any permutation but the identity."""
    rng = np.random.default_rng(seed)
    cases = []
    for index in range(count):
        dtype = np.dtype(("uint8", "float16", "float32", "float64")[index % 4])
        rank = 2 + index // 4 % 6
        shape, perm = random_shape(rng, rank, nbytes / dtype.itemsize), tuple(range(rank))
        while perm == tuple(range(rank)):
            perm = tuple(rng.permutation(rank).tolist())
        name = f"{dtype} {'x'.join(map(str, shape))} p{''.join(map(str, perm))}"
        cases.append(TransposeCase(name, Values(shape, dtype.name), perm))
    return cases


def _large_transposes() -> list[Case]:
    """Each pattern at 1 GB, and past 2**31 and 2**32 elements."""
    patterns: dict[str, Callable[[int], tuple[tuple[int, ...], tuple[int, ...], str]]] = {
        "matrix": lambda n: ((round(n**0.5) // 256 * 256,) * 2, (1, 0), "uint8"),
        "odd matrix": lambda n: ((round(n**0.5) | 1,) * 2, (1, 0), "float32"),
        "images": lambda n: ((n // (1080 * 1920 * 3), 1080, 1920, 3), (0, 3, 1, 2), "uint8"),
        "heads": lambda n: ((n // 2**23, 2048, 32, 128), (0, 2, 1, 3), "float16"),
    }
    cases: list[Case] = []
    for name, pattern in patterns.items():
        itemsize = np.dtype(pattern(2**30)[2]).itemsize
        sizes = {"1 GB": 10**9 // itemsize, "past 2^31": 22 * 10**8, "past 2^32": 44 * 10**8}
        for label, elements in sizes.items():
            shape, perm, dtype = pattern(elements)
            cases.append(TransposeCase(f"{dtype} {name}, {label}", Values(shape, dtype), perm))
    return cases


def _operand(spec: Any) -> Any:
    if not isinstance(spec, dict):
        return spec
    view = spec.get("view", ":").replace("skip_first", "1:")
    tuples = {name: tuple(spec[name]) for name in ("shape", "axes") if name in spec}
    fields: dict[str, Any] = spec | tuples | {"view": view}
    return Values(**fields)


def _powers() -> list[PowerCase]:
    return [
        PowerCase(c["name"], _operand(c["base"]), _operand(c["exponent"])) for c in _load("power")
    ]


def _power_modes() -> list[Case]:
    """Contiguous float32 and float64 cases correctly rounded; signed exponent arrays checked."""
    cases: list[Case] = []
    for case in _powers():
        if case.name.startswith(("float32", "float64")) and "array" in case.name:
            cases.append(replace(case, name=f"{case.name}, correct", rounding="correct"))
        elif isinstance(case.exponent, Values) and case.exponent.dtype.startswith("int"):
            cases.append(replace(case, name=f"{case.name}, checked", check=True))
    whole = Values((2**26,), "float64", -200_000, 200_000, whole=True)  # every cube is exact
    return [*cases, PowerCase("float64 whole**3, correct", whole, 3, rounding="correct")]


def twins() -> dict[str, str]:
    """The clean case behind each one of the "data" suite."""
    return {case["name"]: case["twin"] for case in _load("power_data")}


def _power_data() -> list[Case]:
    clean = {case.name: case for case in _powers()}
    cases: list[Case] = []
    for spec in _load("power_data"):
        twin = clean[spec["twin"]]
        changed = {
            name: replace(getattr(twin, name), **spec[name])
            for name in ("base", "exponent")
            if name in spec
        }
        cases.append(replace(twin, name=spec["name"], **changed))
    return cases


def _awkward() -> list[Case]:
    cases: list[Case] = []
    for spec in _load("awkward"):
        fields = {name: _operand(value) for name, value in spec.items()}
        if "source" in fields:
            fields["perm"] = tuple(spec.get("perm", range(len(fields["source"].shape))))
            cases.append(TransposeCase(**fields))
        else:
            cases.append(PowerCase(**fields))
    return cases


def _fused() -> list[Case]:
    cases: list[Case] = []
    for spec in _load("fused"):
        fields = {name: _operand(value) for name, value in spec.items()}
        fields["perm"] = tuple(spec["perm"])
        if isinstance(spec.get("alpha"), str):
            fields["alpha"] = complex(spec["alpha"])
        cases.append(BlendCase(**fields))
    return cases


def suites(seed: int = REPORTED_SEED) -> dict[str, list[Case]]:
    return {
        "ttc57": _transposes("transpose_ttc57"),
        "real": _transposes("transpose_real"),
        "random": list(random_transposes(seed)),
        "views": _transposes("transpose_views"),
        "large": _large_transposes(),
        "power": list(_powers()),
        "modes": _power_modes(),
        "data": _power_data(),
        "awkward": _awkward(),
        "fused": _fused(),
    }


# The others compare cupyops with itself.
SUITES_WITH_PEERS = ("ttc57", "real", "random", "views", "power", "awkward", "fused")
