import json
from argparse import Namespace

import numpy as np
import pytest
from PIL import Image

import cupyops
from cupyops._cli.bench import report, suites
from cupyops._cli.commands import demo

from ..conftest import EMULATED
from ..helpers import ROOT, outcome, python


def command(*arguments):
    return python("-m", "cupyops", *arguments)


def test_demo_on_the_photograph(tmp_path):
    from skimage.data import astronaut

    done = command("demo", "--output", tmp_path / "out.png")
    assert done.returncode == 0, done.stderr
    assert ("Ran on the host" if EMULATED else "GB/s") in done.stdout
    assert EMULATED or "fused, with equal results" in done.stdout
    wanted = 255 * (astronaut() / 255) ** (1 / 2.2)
    assert abs(np.asarray(Image.open(tmp_path / "out.png")) - wanted).max() < 0.501


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pixels", "wanted"),
    [
        ("grey.npy", np.array([[0, 0.25, 1]]), [[0, 128, 255]]),
        ("mask.png", np.array([[0, 1]], "u1"), [[0, 255]]),
        ("overshoot.npy", np.array([[0, 0.256, 1.02]]), [[0, 128, 255]]),
        ("bytes_as_floats.npy", np.array([[0, 64, 204.0]]), [[0, 128, 228]]),
        ("deep.png", np.array([[0, 16384, 65535]], "u2"), [[0, 128, 255]]),
        ("alpha.png", np.array([[[0, 64, 255, 64]]], "u1"), [[[0, 128, 255, 64]]]),
    ],
)
def test_demo_on_a_users_file(tmp_path, name, pixels, wanted):
    path = tmp_path / name
    np.save(path, pixels) if name.endswith("npy") else Image.fromarray(pixels).save(path)
    done = command("demo", path, "--gamma", "1/2", "--output", tmp_path / "out.png")
    assert done.returncode == 0, done.stderr
    assert np.asarray(Image.open(tmp_path / "out.png")).tolist() == wanted


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"text", "not a .npy"),
        (np.ones(3), "expected shape"),
        (-np.ones((2, 2)), "not negative"),
    ],
)
def test_demo_explains_bad_input(tmp_path, content, message):
    path = tmp_path / "in.npy"
    if content is not None:
        path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    done = command("demo", path, "--output", tmp_path / "out.png")
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize("gamma", ["0", "-1/2", "1/0", "1/", "nan", "bright"])
def test_demo_refuses_a_bad_gamma(gamma):
    assert "is no positive number" in outcome(demo._gamma, gamma)[1]


def test_demo_says_how_to_install_what_it_lacks(monkeypatch):
    monkeypatch.setattr(demo, "find_spec", lambda name: name != "skimage")
    assert outcome(demo.run, Namespace(image=None))[1].endswith("pip install pillow scikit-image")


def test_version():
    assert command("--version").stdout == f"cupyops {cupyops.__version__}\n"


def test_info():
    lines = {line[:14].strip(): line[14:] for line in command("info").stdout.splitlines()}
    assert lines["NumPy"] == np.__version__
    assert lines["kernel cache"]
    assert ("driver" if EMULATED else "nothing") in lines["missing"]


def test_bench(tmp_path):
    done = command("bench", "--suite", "modes", "--json", tmp_path / "run.json")
    if EMULATED:
        assert "found no GPU" in done.stderr
        assert not list(tmp_path.iterdir())
    else:
        assert done.returncode == 0, done.stderr
        assert report.text(json.loads((tmp_path / "run.json").read_text())) in done.stdout


def test_the_report_is_in_percent_of_the_copy():
    cases = {
        "first": {"bytes": 1e9, "seconds": {"cupyops": 1.0, "cupy": 4.0}},
        "second": {"bytes": 1e9, "seconds": {"cupyops": 4.0, "cupy": 2.0}},
    }
    text = report.text({"device": "A GPU", "copy_rate": 1e9, "suites": {"real": cases}})
    assert [" ".join(line.split()) for line in text.splitlines()[3:]] == [
        "first 100.0 25.0",
        "second 25.0 50.0 behind a peer",
        "geometric mean 50.0 35.4",
        "worst 25.0 25.0",
    ]


def test_the_random_suite_is_seeded_and_varied():
    cases = suites.random_transposes(5)
    assert cases == suites.random_transposes(5) != suites.random_transposes(6)
    extents = np.concatenate([case.source.shape for case in cases])
    assert {len(case.perm) for case in cases} == set(range(2, 8))
    assert 0.6 < (extents % 2).mean() < 0.95
    assert all(130e6 < case.source.placeholder().nbytes < 300e6 for case in cases)


@pytest.mark.parametrize(
    "name",
    [
        "image_pipeline",
        "gem_pooling_torch",
        "gem_pooling_jax",
        pytest.param("dask_job", marks=pytest.mark.slow),
    ],
)
def test_examples(name):
    if name.startswith("gem_pooling"):
        pytest.importorskip(name.rpartition("_")[2])
    prelude = "import tests.conftest; " if name == "image_pipeline" else ""
    done = python(
        "-c",
        f"{prelude}import runpy; runpy.run_path('{ROOT}/examples/{name}.py', run_name='__main__')",
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("matches: True\n")
