import json
from dataclasses import replace

import pytest

from evolve import estimate_study, run_study, study_status
from evolve.data.split.make import SplitSettings, make_split, split_items
from evolve.errors import InputError
from evolve.models.simulated.items import make_items, write_items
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


def test_a_new_split_balances_classes_that_the_letters_do_not_tell():
    made = make_items(400, classes=("Present", "Absent"), skew=(1, 12), group_size=1)
    items = [replace(i, options=i.options[::-1], answer="BA"[i.gold]) for i in made[::2]] + made[1::2]
    present = {item.id for item in made if item.gold == 0}
    for seed in range(2):
        split = split_items(items, SplitSettings(seed=seed))
        for part in split.pool, split.holdout, split.test:
            assert len(present & {*part}) == pytest.approx(len(present) * len(part) / 400, abs=1)


def test_a_test_part_without_the_rare_class_stops_the_study(rare, tmp_path):
    data = tmp_path / "rare" / "items.jsonl"
    rows = [json.loads(line) for line in data.read_text().splitlines()]
    data.write_text("\n".join(json.dumps(r | {"group": "ill"} if r["answer"] == "A" else r) for r in rows))
    with pytest.raises(InputError, match="fewer than two of the classes"):
        records(rare(), tmp_path / "out")


def test_the_dry_run_says_which_objective_and_what_it_can_detect(rare, tmp_path, caplog):
    caplog.set_level("INFO", "evolve")
    default, plain = (estimate_study(rare(objective=name), tmp_path / "out") for name in (None, "accuracy"))
    assert (
        "The objective is balanced accuracy, because the classes are skewed: 'absent' makes up" in caplog.text
    )
    assert default.objective == "balanced_accuracy" and default.detectable > 1.3 * plain.detectable


def test_folds_and_test_only_data_are_scored_by_the_objective(rare, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    other = write_items(tmp_path / "other", 60, classes=("absent", "present"), skew=(5, 1), seed=1)
    data = [rare()["data"], {"path": str(other), "test_only": True}]
    keys = rare(data=data, folds=2, objective="auc", strategies=["fixed"], budgets=[2])
    run_study(keys | {"search": {"islands": 2, "mini": 32}}, tmp_path / "out")
    results = json.loads((tmp_path / "out/results.json").read_text())
    [gain], [transfer] = results["gains"], results["transfers"]
    # The AUC is taken within each fold, since two strategies' probabilities cannot be ranked together.
    by_fold = [run["start_test_score"] for run in results["runs"]]
    assert gain["start_test_score"] == pytest.approx(sum(by_fold) / 2, abs=0.002)
    assert gain["start_test"] == pytest.approx(
        sum(run["start_test"] for run in results["runs"]) / 2, abs=0.002
    )
    assert (gain["constant_test_score"], transfer["objective"]) == (0.5, "auc")
    assert transfer["start_test"] < transfer["start_test_score"]
    assert (tmp_path / "out/report/tables/classes.csv").exists()
    assert all(run.start < run.start_score for run in study_status(tmp_path / "out").runs)
