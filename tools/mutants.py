"""Random mutants of the fuser, the hooks and the graph: python -m tools.mutants [--seed N]

mutmut makes them, and the tests that need no GPU are run on each. It prints those that no test
notices, for a reader to say whether they change any behaviour.
"""

import argparse
import difflib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from random import Random
from typing import Any, NamedTuple

from mutmut.mutation.file_mutation import create_mutations

from .altered import ROOT, fails_tests

_FUSE_TESTS = "fuse_rules fuse_guards fuse_memory fuse_meaning fuse_source fuse run_fused"
_HOOK_TESTS = "hook_rules cupy_ufuncs accelerate admission versions joins run"
_REDUCTION_TESTS = "reductions variance"
_GRAPH_TESTS = "nodes views table stores expressions snapshot"
# The test that is left out reads the source, and so would notice a mutant that behaves the same.
_SELECTION = "-m", "not gpu or slow", "-k", "not up_to_date"
# By the files to mutate, the tests with the likeliest first.
_AREAS = {
    "_fuse/**/*.py": (_FUSE_TESTS, "versions snapshot"),
    "_api/fuse.py": (_FUSE_TESTS, "released"),
    "_accelerate/**/*.py": (_HOOK_TESTS, _REDUCTION_TESTS, _FUSE_TESTS, "accelerate_torch"),
    "_graph/[cenrstv]*.py": (_GRAPH_TESTS, _REDUCTION_TESTS, _FUSE_TESTS, _HOOK_TESTS),
    "_schedule/[cks]*.py": (_FUSE_TESTS, _GRAPH_TESTS, "joins"),
    "_schedule/passes.py": (_GRAPH_TESTS, _FUSE_TESTS, "joins power"),
    "_runtime/[fh]*.py": ("families guards stores admission",),
    "_core/[rs]*.py": ("symbols families",),
    "_traversals/reduce.py": (_REDUCTION_TESTS, "fuse snapshot"),
}


class Mutant(NamedTuple):
    file: str
    tests: list[str]
    module: Any  # the file's tree
    mutation: Any

    def source(self) -> str:
        change = self.mutation.original_node, self.mutation.mutated_node
        return str(self.module.deep_replace(*change).code)

    def diff(self) -> str:
        lines = self.module.code.splitlines(), self.source().splitlines()
        return "\n".join([*difflib.unified_diff(*lines, tofile=self.file, n=0, lineterm="")][1:])


def all_mutants() -> list[Mutant]:
    found = []
    for pattern, names in _AREAS.items():
        files = (next(ROOT.glob(f"tests/**/test_{name}.py")) for name in " ".join(names).split())
        tests = [file.relative_to(ROOT).as_posix() for file in files]
        for path in sorted((ROOT / "cupyops").glob(pattern)):
            file = path.relative_to(ROOT).as_posix()
            module, mutations, *_ = create_mutations(file, path.read_text())
            found += [Mutant(file, [*tests, *_SELECTION], module, x) for x in mutations]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    arguments = parser.parse_args()
    every, workers = all_mutants(), os.cpu_count() or 1
    mutants, idle = Random(arguments.seed).sample(every, arguments.count), SimpleQueue[int]()
    for worker in range(workers):
        idle.put(worker)

    def is_noticed(mutant: Mutant, source: str) -> bool:
        worker = idle.get()
        try:
            return fails_tests(mutant.file, source, mutant.tests, worker)
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(workers) as pool:
        unchanged = {tuple(mutant.tests): mutant for mutant in mutants}.values()
        if any(pool.map(lambda x: is_noticed(x, x.module.code), unchanged)):
            sys.exit("the tests fail with no mutation")
        noticed = 0
        for mutant, fails in zip(mutants, pool.map(lambda x: is_noticed(x, x.source()), mutants)):
            noticed += fails
            if not fails:
                print(mutant.diff(), flush=True)
    print(f"the tests notice {noticed} of {len(mutants)} mutants, drawn from {len(every):,}")


if __name__ == "__main__":
    main()
