"""The scores that a `progress` callback receives."""

import pytest

from evolve import RunError, study_status
from evolve.models.simulated.items import write_items
from evolve.records.events import accuracy
from evolve.records.folder import open_study
from evolve.study.plan import load_plan
from evolve.study.run import search_study


@pytest.mark.parametrize("strategy", ["order_vote", "pipeline"])
def test_each_wave_is_reported_once_although_the_study_is_stopped_and_resumed(strategy, study_file, tmp_path):
    study, waves = study_file(strategies=[{"use": strategy, "name": "a+b"}], budgets=[9]), []

    def log(progress):
        waves.extend(progress.waves)

    with pytest.raises(RunError, match="cap"):
        search_study(load_plan(study).capped(200), tmp_path / "out", progress=log)
    assert 0 < len(waves) < 4
    search_study(study, tmp_path / "out", progress=log)
    [run] = open_study(tmp_path / "out").runs
    assert [(wave.run, wave.number) for wave in waves] == [("a+b/seed-0", number) for number in range(4)]
    assert waves[0].scores["accuracy"] == accuracy(run.candidates[0].outcomes)
    assert waves[-1].metrics == {
        "a_b/seed-0/accuracy": accuracy(run.leader.outcomes),
        "a_b/seed-0/fitness": run.leader.fitness,
        "a_b/seed-0/generations": 9,
        "a_b/seed-0/calls": run.usage(3)[0].calls,
        "a_b/seed-0/tokens": run.usage(3)[0].tokens,
    }


def test_a_wave_has_the_studys_objective_as_the_status_gives_it(study_file, tmp_path):
    write_items(tmp_path / "rare", 80, images=1, classes=["absent", "present"], skew=[0.8, 0.2])
    study, waves = study_file(data="rare/items.jsonl", objective="balanced_accuracy", budgets=[3]), []
    search_study(study, tmp_path / "out", progress=lambda progress: waves.extend(progress.waves))
    [run] = study_status(tmp_path / "out").runs
    assert waves[-1].scores["balanced_accuracy"] == run.best_score != waves[-1].scores["accuracy"]
