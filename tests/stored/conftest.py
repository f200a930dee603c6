from math import inf

import pytest
from matplotlib.figure import Figure

from evolve.models.cache import CachedModel
from evolve.stats import paired, spread
from tests.stored.scripted_server import scripted_server


@pytest.fixture(scope="module")
def url():
    with scripted_server() as address:
        yield address


@pytest.fixture(autouse=True)
def plain_wilson(monkeypatch):
    """One accuracy's interval is now wider on purpose. Without that, every stored number can be compared."""
    monkeypatch.setattr(spread, "_FEW_EXCEPTIONS", 0)
    monkeypatch.setattr(paired, "wilson", lambda mean, size, _, *rest: spread.wilson(mean, size, inf, *rest))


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
