import pytest
from matplotlib.figure import Figure

from tests.stored.scripted_server import scripted_server


@pytest.fixture(scope="module")
def url():
    with scripted_server() as address:
        yield address


@pytest.fixture
def unrendered_figures(monkeypatch):
    """Rendering would take most of these tests' time. `test_stored.py` renders a stored study's figures."""
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
