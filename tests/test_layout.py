"""The source is laid out so that a newcomer can find things."""

import ast
from collections import Counter

from .helpers import ROOT


def test_no_two_classes_have_one_name():
    trees = (ast.parse(path.read_text("utf-8")) for path in (ROOT / "cupyops").rglob("*.py"))
    names = Counter(x.name for tree in trees for x in tree.body if isinstance(x, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_tests_folders_mirror_the_packages():
    packages = {path.parent.name for path in (ROOT / "cupyops").glob("*/__init__.py")}
    assert packages == {f"_{path.parent.name}" for path in (ROOT / "tests").glob("*/test_*.py")}
