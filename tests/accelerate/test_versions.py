"""A library that is not the one which the hooks were written for."""

import os
import pickle
import sys

import cupy
import pytest

import cupyops
from cupyops._accelerate import versions
from cupyops._accelerate.cupy import requirements

from ..fusing import X, fused_calls, reasons
from ..helpers import ROOT, assert_same, gpu, host, numbers, outcome, python

pytestmark = pytest.mark.usefixtures("every_call_taken")


@pytest.fixture(autouse=True)
def _not_yet_warned(monkeypatch):
    monkeypatch.setattr(versions, "warned_of", set())
    requirements.obstacle_to_fusing.cache_clear()
    yield
    requirements.obstacle_to_fusing.cache_clear()


def operations_taken():
    x = gpu(numbers((40, 50), "i4", 1, 3))
    with cupyops.accelerate("cupy") as use:
        for call in (lambda: x + x, lambda: x.sum(1), lambda: cupy.concatenate([x, x])):
            outcome(call)  # with no GPU, a call that is left raises
    return {row.operation for row in use.report().taken}


def test_the_installed_cupy_has_all_that_is_read():
    assert not requirements.lacking(requirements.GROUPS)
    assert operations_taken() == {"add", "sum", "concatenate"}


@pytest.mark.parametrize("version", ["15.0.0", "13.6.0", "140.0"])
def test_another_major_version_is_left_alone_after_one_warning(version, monkeypatch):
    monkeypatch.setattr(cupy, "__version__", version)
    with pytest.warns(RuntimeWarning, match=f"leaves cupy {version} as it is") as caught:
        assert not operations_taken()
    assert [x.filename for x in caught] == [__file__]


def test_nor_is_it_fused(monkeypatch, numpy_for_kernels):
    @cupyops.fuse
    def affine(x):
        return x * 2 + 1

    monkeypatch.setattr(cupy, "__version__", "15.0.0")
    with pytest.warns(RuntimeWarning, match="fuses nothing with cupy 15") as caught:
        results = [affine(gpu(X)) for _ in range(2)]
    assert_same(results[1], X * 2 + 1)
    assert [x.filename for x in caught] == [__file__]
    assert (fused_calls(affine), "only version 14" in reasons(affine)) == (0, True)


@pytest.mark.parametrize(
    ("owner", "name", "rest"),
    [
        (cupy._core.core, "_cupy_header_list", {"sum", "concatenate"}),
        (cupy._core._scalar, "get_typename", {"sum", "concatenate"}),
        (cupy._core._accelerator, "ACCELERATOR_CUB", {"add", "concatenate"}),
        (cupy._core._routines_math, "_nansum", {"add", "sum", "concatenate"}),
        (cupy._core, "_fusion_thread_local", set()),
    ],
)
def test_what_a_version_lacks_is_named_and_the_rest_work(owner, name, rest, monkeypatch):
    operations_taken()  # so that nothing is imported without it
    monkeypatch.delattr(owner, name)
    with pytest.warns(RuntimeWarning, match=name) as caught:
        assert operations_taken() == rest
    assert len(caught) == 1


@pytest.mark.parametrize("version", ["15.0.0", "14.9.0"])
def test_an_import_never_fails_even_where_warnings_are_errors(version, tmp_path):
    (tmp_path / "cupy.py").write_text(f"__version__ = {version!r}\nElementwiseKernel = None")
    (tmp_path / "job.py").write_text("import cupy\nx = [2]\nprint(x[0] * 2 + 1)")
    command = "-W", "error", "-m", "cupyops", "run", "--fuse", tmp_path / "job.py"
    done = python(*command, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert (done.returncode, done.stdout) == (0, "5\n")
    assert done.stderr.count("RuntimeWarning") == 1
    assert "job.py:1" in done.stderr


def test_an_untested_pytorch_is_left_alone(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", type(sys)("torch"))
    sys.modules["torch"].__version__ = "3.0.0+cu130"
    with pytest.warns(RuntimeWarning, match="leaves torch 3.0.0"):
        cupyops.accelerate("torch").stop()


def test_what_is_hooked_still_pickles():
    def hooked():
        methods = cupy.ndarray.max, cupy.ndarray.__add__, cupy.ndarray.__rsub__
        return cupy.linalg.norm, cupy.roll, cupy.asfortranarray, *methods

    before, x = hooked(), gpu([1, 2], "i4")
    with cupyops.accelerate("cupy"):
        for function in (*before, *hooked()):
            assert pickle.loads(pickle.dumps(function)) is function
        assert x.__add__.__reduce__()[1][1] == "__add__"
        stored = pickle.dumps(hooked())
    assert b"cupyops" not in stored
    assert pickle.loads(stored) == before


def test_a_function_that_was_imported_earlier_is_caught():
    from cupy import roll

    with cupyops.accelerate("cupy") as use:
        assert host(roll(gpu([[1, 2, 3]]), 1, 1)).tolist() == [[3, 1, 2]]
    assert [row.operation for row in use.report().taken] == ["roll"]


def test_an_operand_whose_class_cannot_be_hashed_gets_its_own_operator():
    class Meta(type):
        __hash__ = None

    class Odd(metaclass=Meta):
        __array_ufunc__ = None

        def __rmul__(self, other):
            return 5

    x = gpu([2.0])
    other = Meta("Other", (), {})()
    refusal = outcome(cupy.add, x, other)
    with cupyops.accelerate("cupy"):
        assert x * Odd() == 5
        assert outcome(cupy.add, x, other) == refusal
