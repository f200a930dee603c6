import json

import pytest

from evolve.data.split.make import make_split
from evolve.errors import InputError
from evolve.models.simulated.items import write_items
from evolve.stats.objective import OperatingPoint
from evolve.study.plan import load_plan
from evolve.study.prepare_plan import prepare_plan
from evolve.study.run_config import run_config

POINT = {"class": "PRESENT", "sensitivity": 0.9}


@pytest.fixture
def rare(tmp_path):
    """Returns the keys of a study of a finding that one item in nine has."""
    data = write_items(tmp_path / "rare", 180, classes=("Present", "Absent"), skew=(1, 8), group_size=1)
    study = {"data": str(data), "answerer": {"model": "simulated"}, "strategies": ["pipeline"], "seeds": [0]}
    return lambda **changes: study | changes


def records(keys, out):
    return [study.record for study in prepare_plan(load_plan(keys), out).studies.values()]


def test_a_run_gets_the_objective_and_the_operating_point(rare, tmp_path):
    [record] = records(rare(operating_point=POINT), tmp_path / "out")
    config = run_config(record, "pipeline", 0)
    assert (config.objective.name, config.objective.classes) == ("balanced_accuracy", ("absent", "present"))
    assert config.operating_point == OperatingPoint("present", "sensitivity", 0.9)
    assert records(rare(objective="auc"), tmp_path / "out")[0].objective.name == "auc"


def test_the_folds_share_one_objective(rare, tmp_path):
    assert len({record.objective for record in records(rare(folds=3), tmp_path / "out")}) == 1


def test_only_the_pool_decides_the_objective(rare, tmp_path):
    data, split = tmp_path / "rare" / "items.jsonl", tmp_path / "split.json"
    make_split(data, split, random=True)
    prepared = prepare_plan(load_plan(rare(split=str(split))), tmp_path / "out")
    pool = set(next(iter(prepared.studies.values())).split.pool)
    rows = [json.loads(line) for line in data.read_text().splitlines()]
    even = iter("AB" * len(rows))
    data.write_text(
        "\n".join(json.dumps(r | {"answer": next(even) if r["id"] in pool else "B"}) for r in rows)
    )
    make_split(data, split, random=True, force=True)
    assert records(rare(split=str(split)), tmp_path / "out")[0].objective.name == "accuracy"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"operating_point": POINT | {"class": "Yes"}}, "no class 'yes'. Choose one of 'absent', 'present'"),
        ({"operating_point": POINT | {"specificity": 0.9}}, "give a class and one target"),
        ({"operating_point": {"sensitivity": 0.9}}, "give a class and one target"),
        ({"operating_point": POINT | {"sensitivity": 90}}, "less than 1"),
        ({"operating_point": POINT, "strategies": ["fixed"]}, "fixed has none"),
        ({"objective": "recall"}, "'balanced_accuracy'"),
    ],
)
def test_bad_keys_are_refused_with_the_fix(rare, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        records(rare(**changes), tmp_path / "out")


def test_a_study_keeps_the_objective_that_it_began_with(search):
    search(budgets=[0], strategies=["fixed"])
    with pytest.raises(InputError, match="objective was accuracy and is now macro_f1"):
        search(budgets=[0], strategies=["fixed"], objective="macro_f1")
