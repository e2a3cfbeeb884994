import pytest

from cupyops._cli.profile import attribution


@pytest.fixture
def tests_as_a_library(monkeypatch):
    """The profile looks past the tests' own frames."""
    monkeypatch.setattr(attribution, "_ARRAY_LIBRARIES", {"cupy", "cupyops", "tests"})
    attribution._role_of.cache_clear()
    yield
    attribution._role_of.cache_clear()
