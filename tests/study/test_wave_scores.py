"""The scores that a `progress` callback receives."""

import pytest

from evolve import RunError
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
