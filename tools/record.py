"""Add a saved benchmark run to asv's results: python -m tools.record RUN.json COMMIT"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from asv_benchmarks.gpu import SAVED_RUN

RESULTS = Path(__file__).parents[1] / "asv_benchmarks" / "results"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="from `python -m cupyops bench --json`")
    parser.add_argument("commit", help="the commit that it measured")
    arguments = parser.parse_args()
    run = json.loads(arguments.run.read_text())
    commit = subprocess.check_output(["git", "rev-parse", arguments.commit], text=True).strip()
    machine = re.sub(r"\W+", "-", run["device"])
    # asv starts a new line whenever one of these changes, so nothing measured belongs here.
    facts = {"machine": machine, **run["versions"]}

    # asv describes the computer that it runs on, which need not be the one that measured.
    with tempfile.TemporaryDirectory() as home:
        (Path(home) / ".asv-machine.json").write_text(json.dumps({machine: facts, "version": 1}))
        command = [
            "asv",
            "run",
            "--bench",
            r"^gpu\.",
            "--machine",
            machine,
            "--set-commit-hash",
            commit,
        ]
        environment = os.environ | {"HOME": home, SAVED_RUN: str(arguments.run.resolve())}
        subprocess.run(command, env=environment, cwd=RESULTS.parents[1], check=True)
    # It also names an existing environment after the interpreter's path.
    (written,) = (RESULTS / machine).glob(f"{commit[:8]}-existing-*.json")
    result = json.loads(written.read_text())
    python = run["versions"]["python"]
    result |= {"env_name": "existing", "python": python, "params": facts}
    written.with_name(f"{commit[:8]}-existing.json").write_text(json.dumps(result) + "\n")
    written.unlink()


if __name__ == "__main__":
    main()
