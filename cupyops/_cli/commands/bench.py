"""Time cupyops beside its peers, in percent of the GPU's memory limit."""

import argparse
import json
from pathlib import Path

from ..bench import peers, report
from ..bench.run import PARTS
from ..bench.run import run as run_benchmark
from ..bench.suites import REPORTED_SEED
from .files import check_writable, replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--suite", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument(
        "--peers", nargs="*", choices=peers.PEERS, help="default: all that are installed"
    )
    parser.add_argument("--seed", type=int, default=REPORTED_SEED, help="of the random cases")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the measurements")


def run(arguments: argparse.Namespace) -> None:
    rivals = peers.installed() if arguments.peers is None else arguments.peers
    if missing := set(rivals) - set(peers.installed()):
        raise ValueError(f"not installed: {', '.join(sorted(missing))}")
    if arguments.json:
        check_writable(arguments.json)
    results = run_benchmark(arguments.suite, rivals, arguments.seed)
    print(report.text(results))
    if arguments.json:
        with replacing(arguments.json) as partial:
            partial.write_text(json.dumps(results, indent=1) + "\n")
