"""Run a script, a module or some code as python would, under cupyops.accelerate()."""

import argparse
import atexit
import builtins
import os
import runpy
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from pkgutil import get_importer
from textwrap import dedent
from types import CodeType, ModuleType

from ..._accelerate.switch import Acceleration, is_disabled

_OUR_FRAMES = __name__, "cupyops._fuse.source.modules"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags = "[-h] [--torch] [--fuse] [--report | --full-report] [--profile]"
    parser.usage = f"%(prog)s {flags} ([--] SCRIPT | -m MODULE | -c CODE) [ARGS ...]"
    parser.add_argument("--torch", action="store_true", help="accelerate PyTorch too")
    parser.add_argument(
        "--fuse", action="store_true", help="fuse the script and the modules beside it"
    )
    parser.add_argument(
        "--report", action="store_true", help="print the calls taken and left, at exit"
    )
    parser.add_argument(
        "--full-report", action="store_true", help="as --report, with every line that was fused"
    )
    parser.add_argument(
        "--profile", action="store_true", help="print GPU time by source line, at exit"
    )
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="a module and its arguments"
    )
    parser.add_argument(
        "-c", dest="code", nargs=argparse.REMAINDER, help="a program's text and its arguments"
    )
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a script and its arguments")


def _starter(arguments: argparse.Namespace, main: ModuleType) -> Callable[[], object]:
    """Sets argv and the import path, and returns what starts the program."""
    # What `python -m` itself calls. runpy's public functions put __main__ back as they return,
    # which is too soon for threads and exit handlers.
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    fuse_imports_from: Callable[[str], None] = lambda folder: None  # noqa: E731
    compiled: Callable[[bytes, str], CodeType] = partial(compile, mode="exec", dont_inherit=True)
    if arguments.fuse:
        from ..._fuse.source.imports import fuse_imports_from
        from ..._fuse.source.modules import compile_fused as compiled

    def import_first_from(folder: str) -> None:
        """In place of the folder that Python chose for this command."""
        if not sys.flags.safe_path:
            sys.path[0] = folder
        fuse_imports_from(folder or os.getcwd())

    # argparse ends a remainder at a `--`, and gives the rest to the script.
    if arguments.module:
        sys.argv = ["-m", *arguments.module[1:], *arguments.script]
        import_first_from(os.getcwd())
        return partial(run_module, arguments.module[0])
    if arguments.code:
        sys.argv = ["-c", *arguments.code[1:], *arguments.script]
        import_first_from("")
        code = dedent(arguments.code[0]) if sys.version_info >= (3, 14) else arguments.code[0]
        return lambda: exec(compiled(os.fsencode(code), "<string>"), vars(main))
    argv = arguments.script[1:] if arguments.script[:1] == ["--"] else arguments.script
    if arguments.module is not None or arguments.code is not None or not argv:
        raise ValueError("give a script, or -m and a module, or -c and some code")
    sys.argv, path = argv, os.path.abspath(argv[0])
    if get_importer(path):  # a folder or a zip file, which comes first even in a safe path
        sys.path[: not sys.flags.safe_path] = [path]
        fuse_imports_from(path)
        return partial(run_module, "__main__", alter_argv=False)
    source = Path(path).read_bytes()
    main.__file__, main.__loader__ = path, SourceFileLoader("__main__", path)
    import_first_from(os.path.dirname(os.path.realpath(path)))
    return lambda: exec(compiled(source, path), vars(main))


def _start(start: Callable[[], object], main: ModuleType) -> None:
    sys.modules["__main__"] = main
    try:
        start()
    except SystemExit:
        raise
    except BaseException as error:
        # Shown without our frames. It is then raised again in silence, for Python's exit status.
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in _OUR_FRAMES:
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.excepthook = lambda *_: None
        raise


def _report(use: Acceleration, arguments: argparse.Namespace) -> None:
    print(use.report(), file=sys.stderr)
    if arguments.fuse:
        from ..._fuse.report import report_of
        from ..._fuse.sites import SITES

        report = report_of(SITES.values())
        print(report.in_full() if arguments.full_report else report, file=sys.stderr)
    if sys.modules.get("torch") and not arguments.torch:
        print("The program imported PyTorch. To accelerate that too, add --torch.", file=sys.stderr)


def _why_no_estimate(arguments: argparse.Namespace) -> str:
    """The profile's estimate starts from the calls that CuPy's hooks take one at a time."""
    if is_disabled():
        return "CUPYOPS_DISABLE is set"
    flags = [f"--{flag}" for flag in ("fuse", "torch") if getattr(arguments, flag)]
    return f"that needs a run without {' and '.join(flags)}" if flags else ""


def run(arguments: argparse.Namespace) -> Callable[[], None]:
    """Returns the program, whose errors are not this command's to explain."""
    if arguments.torch and not find_spec("torch"):
        raise ValueError("--torch needs PyTorch, which is not installed")
    arguments.fuse &= not is_disabled()
    use = Acceleration(["cupy", "torch"] if arguments.torch else ["cupy"])
    main = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    start = _starter(arguments, main)
    if arguments.profile:
        from ..profile.session import Session

        Session(_why_no_estimate(arguments))
    if arguments.report or arguments.full_report:
        atexit.register(_report, use, arguments)
    return partial(_start, start, main)
