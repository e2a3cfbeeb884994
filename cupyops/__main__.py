"""The `cupyops` command, which `python -m cupyops` also runs: demo, info, bench, run."""

import argparse
import sys
from importlib import import_module

from . import __version__

_COMMANDS = ("demo", "info", "bench", "run")


def main() -> None:
    parser = argparse.ArgumentParser(prog="cupyops")
    parser.add_argument("--version", action="version", version=f"cupyops {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # The others import NumPy, which the program under `run` must be the first to do.
    for name in ["run"] if sys.argv[1:2] == ["run"] else _COMMANDS:
        module = import_module(f"cupyops._cli.commands.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args()
    try:
        program = arguments.run(arguments)
    except (OSError, ValueError, TypeError, RuntimeError, MemoryError, ImportError) as error:
        sys.exit(f"error: {error}")
    if program:
        program()


if __name__ == "__main__":
    main()
