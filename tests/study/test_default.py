import json
from collections import Counter

import pytest

from evolve.errors import InputError
from evolve.models.simulated.model import Simulator
from evolve.slurm.launch import launch_study
from evolve.study.plan import load_plan
from evolve.study.replay import replay_study
from evolve.study.results import rows_of
from evolve.study.run import search_study

BASELINES = ("fixed", "reasoning", "order_vote", "order_rerank", "order_vote_plus")


@pytest.fixture
def study_size():
    return 60, 16


def test_the_default_searches_a_pipeline_and_only_scores_the_published_rules(search, tmp_path, monkeypatch):
    asked, answer = Counter(), Simulator.answer
    monkeypatch.setattr(Simulator, "answer", lambda self, call: asked.update([call]) or answer(self, call))
    study = search(strategies=None, seeds=[0, 1], budgets=[3, 6])
    assert (*study.record.strategies,) == ("pipeline", *BASELINES) and study.record.baselines == BASELINES
    assert set(asked.values()) == {1}
    for run in study.runs:
        if run.strategy == "pipeline":
            assert run.wave == 2 and run.blind
        else:
            assert [(s.budget, s.wave, s.generation) for s in run.selections.values()] == [
                (3, 0, 0),
                (6, 0, 0),
            ]
            assert len(run.waves) == 1 and not run.blind and not run.waves[0].blind
    rows = {row.strategy: row for row in rows_of(study)}
    assert rows["fixed"].test == rows["pipeline"].start_test
    assert replay_study(tmp_path / "out").search_repeated
    with pytest.raises(InputError, match="order_vote was a baseline, and needs another `name`"):
        search(strategies=["pipeline", "order_vote"])


def test_the_papers_protocol_keeps_its_own_default(study_file):
    study = load_plan(study_file(strategies=None, protocol="paper")).first
    assert (list(study.starts), study.baselines) == (["fixed", "order_vote"], ())


def test_a_study_that_began_under_the_earlier_default_keeps_it(search, study_file, tmp_path):
    earlier = rows_of(search(strategies=["fixed", "order_vote"]))
    assert rows_of(search(strategies=None)) == earlier
    search_study(study_file(strategies=None), tmp_path / "new", reuse=tmp_path / "out")
    assert list(json.loads((tmp_path / "new/study.json").read_text())["strategies"]) == [
        "fixed",
        "order_vote",
    ]


def test_baselines_share_a_slurm_task_with_the_search_whose_calls_they_share(study_file, tmp_path):
    file = study_file(strategies=None, seeds=[0, 1], slurm={"runs_per_task": 1})
    tasks = launch_study(file, tmp_path / "out", dry_run=True).tasks
    assert len(tasks[0]) == 1 + 2 * len(BASELINES) and tasks[1] == ["pipeline/seed-1"]


def test_a_study_needs_a_strategy_that_is_no_baseline(study_file):
    with pytest.raises(InputError, match="every one is a baseline"):
        load_plan(study_file(strategies=[{"use": "fixed", "baseline": True}]))
