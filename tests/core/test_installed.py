"""Whose a source file is."""

import json

import pytest

import cupyops
from cupyops._core.installed import is_of_a_package, is_the_users


@pytest.mark.parametrize(
    ("file", "is_installed"),
    [
        ("/env/lib/python3.12/site-packages/own/tools.py", True),
        ("/usr/lib/python3/dist-packages/own.py", True),
        ("/work/my-packages/own.py", False),
        ("/work/list-packages.py", False),
    ],
)
def test_only_pythons_own_folders_hold_installed_packages(file, is_installed):
    assert (is_of_a_package(file), is_the_users(file)) == (is_installed, not is_installed)


def test_python_and_cupyops_are_not_the_users():
    assert [is_the_users(x) for x in (json.__file__, cupyops.__file__, __file__)] == [0, 0, 1]


def test_a_link_to_a_package_or_from_one_is_not_the_users(tmp_path):
    (packages := tmp_path / "site-packages").mkdir()
    (packages / "linked.py").symlink_to(tmp_path / "stored.py")
    (tmp_path / "link.py").symlink_to(packages / "own.py")
    assert not any(is_the_users(str(x)) for x in (packages / "linked.py", tmp_path / "link.py"))
