"""The public interface: every name, parameter, field and flag."""

import argparse
import inspect
from dataclasses import fields
from typing import Any

import cupyops
from cupyops._accelerate.switch import Acceleration
from cupyops._api.explanation import Explanation, LaunchExplanation
from cupyops._api.fuse import Fused
from cupyops._cli.commands import bench, demo, info, run
from cupyops._fuse import report as fuse_report
from cupyops._runtime.tally import Report, Row


def _parameters(function: Any) -> list[str]:
    """Each as "name kind" or "name kind default"."""
    return [
        f"{p.name} {p.kind.name}" + ("" if p.default is p.empty else f" {p.default!r}")
        for p in inspect.signature(function).parameters.values()
    ]


def _public(owner: Any) -> list[str]:
    return [name for name in dir(owner) if not name.startswith("_")]


def _flags(command: Any) -> list[str]:
    """Each flag, and each "flag choice"."""
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    return [
        f"{flag} {choice}".strip()
        for action in parser._actions
        for flag in action.option_strings or [action.dest]
        for choice in ("", *(action.choices or ()))
    ]


def interface() -> dict[str, dict[str, list[str]]]:
    public = cupyops.__all__  # type: ignore[attr-defined]
    functions = {name: getattr(cupyops, name) for name in public}
    extension = [name for name in vars(cupyops) if name.endswith("_ipython_extension")]
    names = {"cupyops": [*public, "ndarray", *extension]}
    for owner in ("power", "float_power"):
        names[owner] = _public(functions[owner])
        members = {f"{owner}.{name}": getattr(functions[owner], name) for name in names[owner]}
        functions |= {name: member for name, member in members.items() if callable(member)}
    functions |= {f"ndarray.{name}": getattr(cupyops.ndarray, name) for name in ("copy", "reshape")}
    for owner, kind in {
        "a plan": Explanation,
        "a launch": LaunchExplanation,
        "a report": Report,
        "a fused function's report": fuse_report.FuseReport,
    }.items():
        names[owner] = sorted({*_public(kind), *(x.name for x in fields(kind) if x.repr)})
    names["a report's row"], names["a use of accelerate"] = list(Row._fields), _public(Acceleration)
    names["a fused loop"] = list(fuse_report.LoopRecord._fields)
    names["a fused group"] = list(fuse_report.Group._fields)
    names["a fused function"] = [name for name in vars(Fused) if not name.startswith("_")]
    for name, command in {"bench": bench, "demo": demo, "info": info, "run": run}.items():
        names[f"python -m cupyops {name}"] = _flags(command)
    return {"names": names, "signatures": {name: _parameters(f) for name, f in functions.items()}}
