"""Add to asv's results: python -m tools.record [RUN.json] COMMIT

With a saved run, it records that GPU's figures. With none, it measures the host benchmarks here,
where the commit must be installed, and records them under this processor's name.
"""

import argparse
import json
import math
import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from asv_benchmarks.gpu import SAVED_RUN

RESULTS = Path(__file__).parents[1] / "asv_benchmarks" / "results"


def is_figure(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def measured_rows(result: dict[str, Any]) -> dict[str, Any]:
    """asv takes a skipped benchmark's row as its latest result, and then draws no bars."""
    column = result["result_columns"].index("result")
    rows = result["results"].items()
    return {name: row for name, row in rows if any(map(is_figure, row[column] or ()))}


def _record(
    module: str, hardware: str, versions: dict[str, str], commit: str, settings: dict[str, str]
) -> None:
    """Runs one module of asv_benchmarks, with `settings` added to the environment."""
    machine = re.sub(r"\W+", "-", hardware)
    # asv starts a new line whenever one of these changes, so nothing measured belongs here.
    facts = {"machine": machine, **versions}
    facts.pop("cupyops", None)  # the commit says that, and a line should go on through a release

    # asv describes the computer that it runs on, which need not be the one that measured.
    with tempfile.TemporaryDirectory() as home:
        (Path(home) / ".asv-machine.json").write_text(json.dumps({machine: facts, "version": 1}))
        options = ["--bench", rf"^{module}\.", "--machine", machine, "--set-commit-hash", commit]
        environment = os.environ | {"HOME": home} | settings
        subprocess.run(
            ["asv", "run", *options], env=environment, cwd=RESULTS.parents[1], check=True
        )
    # It also names an existing environment after the interpreter's path.
    (written,) = (RESULTS / machine).glob(f"{commit[:8]}-existing-*.json")
    result = json.loads(written.read_text())
    result |= {"env_name": "existing", "python": versions["python"], "params": facts}
    result["results"] = measured_rows(result)
    written.with_name(f"{commit[:8]}-existing.json").write_text(json.dumps(result) + "\n")
    written.unlink()


def _processor() -> str:
    name = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return str(name).replace("(R)", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, nargs="?", help="from `cupyops bench --json`")
    parser.add_argument("commit", help="the commit that was measured")
    arguments = parser.parse_args()
    commit = subprocess.check_output(["git", "rev-parse", arguments.commit], text=True).strip()
    if arguments.run:
        run = json.loads(arguments.run.read_text())
        settings = {SAVED_RUN: str(arguments.run.resolve())}
        _record("gpu", run["device"], run["versions"], commit, settings)
    else:
        versions = {"numpy": np.__version__, "python": platform.python_version()}
        _record("host", _processor(), versions, commit, {})


if __name__ == "__main__":
    main()
