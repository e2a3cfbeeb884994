"""Pin this version in tests/released: python -m tools.release RUN.json

It needs a GPU, and the oldest PyTorch that the tests run under, since a newer one's files may not
open there.
"""

import argparse
import json
import pickle
from pathlib import Path
from typing import Any

import numpy as np

import cupyops
from asv_benchmarks.gpu import missing_parts
from cupyops._api import namespace
from cupyops._cli.bench import report
from cupyops._cli.bench.run import PARTS
from cupyops._cli.commands.files import replacing

from . import saved_programs, user_functions
from .interface import interface

RELEASES = Path(__file__).parents[1] / "tests" / "released"
_DTYPES = "bool", "int16", "bfloat16", "float32", "complex128"


def _objects() -> dict[str, Any]:
    values = np.arange(24).reshape(2, 3, 4)
    return {
        "arrays": {dtype: cupyops.asarray(values.astype(dtype))[:, ::2].T for dtype in _DTYPES},
        "functions": {name: getattr(cupyops, name) for name in namespace.__all__},
        "fused": {
            "decorated": user_functions.affine,
            "wrapped": cupyops.fuse(user_functions.quadratic),
        },
    }


def _write(folder: Path, run: str) -> None:
    folder.mkdir()
    (folder / "interface.json").write_text(json.dumps(interface(), indent=1) + "\n")
    (folder / "objects.pickle").write_bytes(pickle.dumps(_objects()))
    (folder / "bench.json").write_text(run)
    (folder / "bench.txt").write_text(report.text(json.loads(run)) + "\n")
    saved_programs.save(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="from `bench --json`, with every suite")
    run, folder = parser.parse_args().run.read_text(), RELEASES / cupyops.__version__
    saved = json.loads(run)
    if (version := saved["versions"]["cupyops"]) != cupyops.__version__:
        parser.error(f"the run was saved by cupyops {version}, and this is {cupyops.__version__}")
    if missing := missing_parts(saved, PARTS):
        parser.error(f"the run lacks {', '.join(missing)}, whose format would not be pinned")
    if folder.exists():
        parser.error(f"{folder} exists, and a release's files are never rewritten")
    with replacing(folder) as unfinished:
        _write(unfinished, run)


if __name__ == "__main__":
    main()
