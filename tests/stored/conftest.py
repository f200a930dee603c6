import pytest
from matplotlib.figure import Figure

from evolve.models.cache import CachedModel
from tests.stored.scripted_server import scripted_server


@pytest.fixture(scope="module")
def url():
    with scripted_server() as address:
        yield address


@pytest.fixture
def unrendered_figures(monkeypatch):
    """Rendering would take most of these tests' time. `test_stored.py` renders a stored study's figures."""
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


@pytest.fixture
def asked(monkeypatch):
    """The keys of the calls that reach any model, but for those that check its identity."""
    sent, uncached = [], CachedModel.uncached

    def noted(model, call):
        if model.backend:
            sent.append(call.key(model.identity))
        return uncached(model, call)

    monkeypatch.setattr(CachedModel, "uncached", noted)
    return sent
