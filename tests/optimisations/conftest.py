import pytest


@pytest.fixture(autouse=True)
def eight_lanes(monkeypatch):
    """The same code on every processor."""
    monkeypatch.setenv("SYCLONE_VECTOR_WIDTH", "8")
    monkeypatch.delenv("SYCLONE_EAGER", raising=False)
