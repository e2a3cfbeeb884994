"""The benchmark's survey of random permutations."""

from collections import Counter
from math import prod

import cupy
import numpy as np
import pytest

from cupyops._cli.bench import data, report, survey
from cupyops._cli.bench.suites import REPORTED_SEED

from ..helpers import assert_same, gpu, host, numbers


@pytest.mark.parametrize("size", survey.SIZES)
def test_its_cases_have_each_rank_and_each_element_size(size):
    nbytes, count = survey.SIZES[size]
    sources = [case.source for case in survey.cases(size, REPORTED_SEED)]
    sizes = [np.dtype(source.dtype).itemsize for source in sources]
    assert Counter(sizes) == dict.fromkeys((1, 2, 4, 8), count // 4)
    assert {len(source.shape) for source in sources} == set(range(2, 8))
    assert all(0.5 < prod(x.shape) * each / nbytes < 1.5 for x, each in zip(sources, sizes))


def test_the_graphs_that_it_times_do_the_work(monkeypatch):
    """Without CuPy's own kernels, which the emulator lacks."""
    checked = []

    def verify(case, operands, result):
        assert_same(result, host(operands[0]).transpose(case.perm))
        checked.append(case.name)

    monkeypatch.setattr(survey, "SIZES", {"tiny": (20_000, 3)})
    monkeypatch.setattr(survey, "_MAX_GRAPH_CALLS", 2)
    monkeypatch.setattr(
        survey, "_blocks", lambda: [gpu(numbers(40_000, "u1", 0, 99)), gpu(np.zeros(40_000, "u1"))]
    )
    monkeypatch.setattr(
        survey, "in_workers", lambda check, time, jobs: [check(*x) or time(*x) for x in jobs]
    )
    monkeypatch.setattr(survey, "settle", lambda call, out: call())
    monkeypatch.setattr(data, "verify", verify)
    if not cupy.cuda.is_available():
        monkeypatch.setattr(cupy.cuda.runtime, "deviceSynchronize", lambda: None)
        monkeypatch.setattr(survey, "_queued", survey.replayed)
    times = survey.measure([], 0)["tiny"]
    assert list(times) == checked
    assert [set(row) for row in times.values()] == [{"copy", "cupyops", "eager copy", "eager"}] * 3


def test_its_report():
    eager = {"eager copy": 2, "eager": 4}
    times = {f"case {n}": {"copy": 1, "cupyops": 100 / n} | eager for n in range(50, 101, 5)}
    results = {"device": "", "copy_rate": 1, "suites": {}, "survey": {"2 MB": times}}
    lines = [" ".join(line.split()) for line in report.text(results).splitlines()]
    assert lines[3:7] == [
        "geometric mean 73.3 50.0",
        "tenth percentile 55.0 50.0",
        "worst 50.0 50.0",
        "case 50 50.0 50.0",
    ]
