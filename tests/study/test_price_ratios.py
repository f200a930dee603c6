import json

import pytest

from evolve.models.prices import Ratios
from evolve.records.folder import Folder
from evolve.study.checks import ratios
from evolve.study.replay import replay_study
from evolve.study.run import search_study

VIEWS = {"use": {"rule": "pipeline", "readings": [{"views": 4}]}, "name": "views"}


@pytest.fixture
def searched(home, write_study):
    """Runs a study into a folder, and returns its stored ratios and its candidates' costs."""

    def search(out, budget=4, **options):
        search_study(write_study(strategies=[VIEWS], budgets=[budget]), home / out, **options)
        stored = json.loads((home / out / "study.json").read_text())["settings"].get("ratios")
        return stored, [candidate.cost for candidate in Folder(home / out).run("views", 0).candidates]

    return search


def test_timed_ratios_are_stored_and_hold_for_a_resume_a_replay_and_a_reuse(home, searched, monkeypatch):
    async def measure(ask, size, allowed):
        return timings.pop()

    untimed, timings = searched("untimed"), [Ratios(1 / 64, 16)]
    monkeypatch.setattr(ratios, "_is_timed", lambda model: True)
    monkeypatch.setattr(ratios, "measure_ratios", measure)
    searched("timed", budget=2)
    stored, costs = searched("timed")
    assert (untimed[0], stored) == (None, {"answerer": {"cached": 1 / 64, "generated": 16}})
    assert costs != untimed[1]
    assert replay_study(home / "timed").search_repeated
    assert searched("again", reuse=home / "timed") == (stored, costs)
    # A study that began without ratios keeps the fixed ones.
    assert searched("untimed", budget=6)[0] is None
