"""The two promises: programs and stored data of every release keep working.

Each folder of tests/released holds files that the release itself wrote. They are never edited.
"""

import json
import pickle
from itertools import product

import numpy as np
import pytest

import cupyops
from asv_benchmarks import gpu as dashboard
from cupyops._cli.bench import report
from tools.interface import interface

from .helpers import ROOT, assert_same, gpu

RELEASES = ROOT / "tests" / "released"


@pytest.fixture(params=sorted(RELEASES.glob("*.*.*")), ids=lambda path: path.name)
def release(request):
    return request.param


def test_every_name_and_flag_remains(release):
    present = interface()["names"]
    for owner, names in json.loads((release / "interface.json").read_text())["names"].items():
        assert set(names) <= set(present[owner]), owner


def test_signatures_only_gain_optional_keywords(release):
    present = interface()["signatures"]
    for name, old in json.loads((release / "interface.json").read_text())["signatures"].items():
        assert [parameter for parameter in present[name] if parameter in old] == old, name
        assert all(" KEYWORD_ONLY " in added for added in set(present[name]) - set(old)), name


def test_pickles_open(release):
    stored = pickle.loads((release / "objects.pickle").read_bytes())
    for name, function in stored["functions"].items():
        assert function is getattr(cupyops, name)
    for dtype, array in stored["arrays"].items():
        assert type(array) is cupyops.ndarray
        assert_same(array, np.arange(24).reshape(2, 3, 4).astype(dtype)[:, ::2].T)


def test_pickled_fused_functions_run(release, numpy_for_kernels):
    if release.name in ("0.1.0", "0.2.0"):
        pytest.skip("it had no fuse")
    stored, x = pickle.loads((release / "objects.pickle").read_bytes()), np.arange(6.0)
    for name, wanted in {"decorated": 2 * x + 1, "wrapped": x * x + 1}.items():
        assert_same(stored["fused"][name](gpu(x)), wanted)
        (group,) = stored["fused"][name].report().groups
        assert group.calls


def test_the_switchboard_that_cloudpickle_stored_with_a_rewritten_function_opens():
    switchboard = pickle.loads((RELEASES / "0.3.0" / "objects.pickle").read_bytes())["switchboard"]
    assert (switchboard.on0, switchboard.type, switchboard.plain) == (False, type, ())


def test_a_saved_benchmark_opens_whole(release, monkeypatch):
    saved = json.loads((release / "bench.json").read_text())
    assert report.text(saved) + "\n" == (release / "bench.txt").read_text()
    monkeypatch.setenv(dashboard.SAVED_RUN, str(release / "bench.json"))
    modes = dashboard.PowerModes()
    for name, case in saved["suites"]["modes"].items():
        assert modes.track_time(modes.setup_cache(), name, "cupyops") == case["seconds"]["cupyops"]


def test_the_dashboard_takes_a_saved_benchmark_that_lacks_newer_cases(release, monkeypatch):
    monkeypatch.setenv(dashboard.SAVED_RUN, str(release / "bench.json"))
    figures, workspaces = [], []
    for benchmark in (kind() for kind in vars(dashboard).values() if hasattr(kind, "setup_cache")):
        (track,) = (getattr(benchmark, name) for name in dir(benchmark) if name.startswith("track"))
        if results := benchmark.setup_cache():
            found = workspaces if isinstance(benchmark, dashboard.InPlaceMemory) else figures
            found += [track(results, *case) for case in product(*benchmark.params)]
    assert np.nanmin(figures) > 0
    assert all(size >= 0 for size in workspaces)  # a square takes none
    if release.name in ("0.1.0", "0.2.0"):  # the newest release may lack none
        assert np.isnan(figures).any()


def test_saved_pytorch_programs_run(release):
    torch = pytest.importorskip("torch")
    if release.name == "0.1.0":
        pytest.skip("it had no operators")
    saved, named = torch.load(release / "programs.pt"), set()
    cupyops.power(saved["inputs"][0], 2)  # registers the operators
    for name, wanted in saved["results"].items():
        program = torch.export.load(release / f"{name}.pt2")
        torch.testing.assert_close(program.module()(*saved["inputs"]), wanted, check_stride=True)
        named |= {str(node.target) for node in program.graph.nodes}
    assert sum(name.startswith("cupyops.") for name in named) >= 9  # all that 0.2.0 had


def test_a_release_is_not_pinned_with_part_of_the_benchmark(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    from tools import release as pinning

    saved = json.loads((RELEASES / "0.2.0" / "bench.json").read_text())
    saved["versions"]["cupyops"] = cupyops.__version__
    run = tmp_path / "run.json"
    run.write_text(json.dumps(saved))
    monkeypatch.setattr(pinning, "RELEASES", tmp_path)
    monkeypatch.setattr("sys.argv", ["release", str(run)])
    with pytest.raises(SystemExit):
        pinning.main()
    assert "lacks elementwise, reductions, groups" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [run]
