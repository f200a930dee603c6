import json
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.data.split.folds import fold_splits
from evolve.data.split.make import SplitSettings
from evolve.errors import InputError
from evolve.models.simulated.items import make_items, write_items
from evolve.models.simulated.model import Simulator
from evolve.records.plan import open_plan
from evolve.report.folds import strategy_to_keep
from evolve.report.grid.results import GridResults
from evolve.stats.paired import paired
from evolve.stats.power import detectable
from evolve.study.estimate import estimate_study
from evolve.study.plan import load_plan
from evolve.study.replay import replay_study
from evolve.study.results import results_of
from evolve.study.run import search_study

TRUTH = {"ability": 0.6, "effects": {"the images": 0.9, "option": 0.6}}
PIPELINE = {
    "use": {"rule": "pipeline", "readings": [{"examples": 1}, {"score": "verify"}], "combine": "fitted"}
}


@pytest.fixture
def keys(tmp_path):
    return {
        "data": write_items(tmp_path / "data", 48, images=1, group_size=3),
        "answerer": {"model": "simulated", "landscape": TRUTH},
        "split": {"random": True},
        "folds": 3,
        "strategies": ["fixed"],
        "seeds": [0],
        "budgets": [4],
        "search": {"islands": 2, "mini": 15, "alpha": None},
    }


@pytest.fixture
def folds(keys, tmp_path):
    def run(out="out", **changes):
        search_study(load_plan(keys | changes), tmp_path / out)
        return GridResults(open_plan(tmp_path / out))

    return run


@given(
    st.lists(st.integers(1, 30), min_size=6, max_size=40), st.integers(2, 6), st.integers(0, 9), st.booleans()
)
def test_every_item_is_tested_once_and_no_group_is_divided(sizes, count, seed, random):
    groups = [str(group) for group, size in enumerate(sizes) for _ in range(size)]
    items = [replace(item, group=group) for item, group in zip(make_items(len(groups)), groups, strict=True)]
    group_of, settings = {item.id: item.group for item in items}, SplitSettings(seed=seed, random=random)
    splits = fold_splits(items, settings, count)
    assert sorted(id_ for split in splits for id_ in split.test) == sorted(group_of)
    assert splits == fold_splits(items[::-1], settings, count)
    for split in splits:
        parts = [{group_of[id_] for id_ in part} for part in (split.pool, split.holdout, split.test)]
        assert all(parts)
        assert sum(map(len, parts)) == len(sizes)
        assert sorted(split.pool + split.holdout + split.test) == sorted(group_of)


def test_folds_are_even_and_balanced_and_differ_by_seed():
    items = make_items(600, group_size=3, skew=(6, 2, 1, 1))
    answers, splits = {item.id: item.answer for item in items}, fold_splits(items, SplitSettings(), 5)
    rare = Counter(answers.values())["D"] / 5
    for split in splits:
        assert (len(split.pool), len(split.test)) == (
            pytest.approx(480 * 47 / 70, abs=4),
            pytest.approx(120, abs=3),
        )
        assert sum(answers[id_] == "D" for id_ in split.test) == pytest.approx(rare, abs=2)
    assert splits[0] != fold_splits(items, SplitSettings(seed=1), 5)[0]
    with pytest.raises(InputError, match="5 folds need at least 5 groups"):
        fold_splits(items[:12], SplitSettings(), 5)


def test_nothing_of_a_folds_test_part_reaches_its_search_or_selection(folds, keys, monkeypatch):
    """The folds share one process, one model and its replies. Only fold 0's test items are changed."""

    def decisions(results, fold):
        runs = list(results.grid.studies.values())[fold].runs
        return [(run.waves, run.selections, run.ablations) for run in runs]

    before = folds(strategies=["fixed", PIPELINE])
    tested = {item.id for item in before.grid.test_items(before.record.cells[0])}
    logits = Simulator._logits

    def reversed_on_tested(self, call, texts, match):
        found = logits(self, call, texts, match)
        return [-value for value in found] if match.item.id in tested else found

    monkeypatch.setattr(Simulator, "_logits", reversed_on_tested)
    rows = [json.loads(line) for line in keys["data"].read_text().splitlines()]
    for row in (row for row in rows if row["id"] in tested):
        row["answer"], row["question"] = "ABCD"["BCDA".index(row["answer"])], row["question"] + " Changed."
    keys["data"].write_text("\n".join(map(json.dumps, rows)))
    after = folds("changed", strategies=["fixed", PIPELINE])
    assert decisions(after, 0) == decisions(before, 0)
    # The other folds search on those items, so the same check does see the change there.
    assert all(decisions(after, fold) != decisions(before, fold) for fold in (1, 2))


def test_the_gain_pairs_each_item_once_under_its_own_folds_selection(folds, keys, tmp_path):
    results = folds(seeds=[0, 1])
    selected, start, groups = [{}, {}], {}, {}
    for study in results.grid.studies.values():
        groups |= {item.id: item.group for item in study.items.values()}
        for run in study.runs:
            for into, strategy in ((selected[run.seed], run.selections[4]), (start, run.candidates[0])):
                into |= {o.id: o.correct for o in run.scorings[strategy.hash, "test", "balanced"].outcomes}
    expected = paired(
        [[row[id_] for id_ in groups] for row in selected], [start[id_] for id_ in groups], groups.values()
    )
    content = results_of(results.grid)
    [gain] = content["gains"]
    assert expected.delta != 0
    assert [gain["items"], gain["gain"], *gain["gain_ci"]] == pytest.approx(
        [48, expected.delta, *expected.ci]
    )
    assert [row["fold"] for row in content["runs"]] == [0, 0, 1, 1, 2, 2]
    assert replay_study(tmp_path / "out").runs == 6
    assert estimate_study(keys, tmp_path / "out").detectable == detectable(groups.values())


def test_each_fold_makes_its_own_proposals(folds):
    studies = folds(budgets=[2]).grid.studies.values()
    assert len({tuple(c.hash for c in study.runs[0].waves[1].candidates) for study in studies}) == 3


def test_the_strategy_to_keep_has_the_largest_lead_on_its_own_holdout(folds):
    [study] = folds(seeds=[0, 1]).cells.values()

    def lead(result):
        return result.scores("holdout").accuracy - result.unsearched.scores("holdout").accuracy

    leads = [lead(result) for fold in study.folds for result in fold.all]
    assert lead(strategy_to_keep(study)[1]) == max(leads) > min(leads)


def test_folds_in_a_grid_transfer_to_the_same_fold_and_all_to_test_only_data(folds, keys, tmp_path):
    outside = {"path": write_items(tmp_path / "outside", 12, seed=1), "test_only": True}
    answerers = [keys["answerer"], {"model": "simulated", "name": "other"}]
    results = folds(data=[keys["data"], outside], answerer=answerers, folds=2)
    found = {(t.source.answerer, t.target.data, t.target.answerer): t for t in results.transfers}
    across, external = found["simulated", "data", "other"], found["simulated", "outside", "other"]
    assert (across.items, across.left_out, external.items) == (48, {}, 12)
    scorings = results.grid.transfer_folder(external.target).scorings()
    hashes = results.cells[external.source].all[0].hashes
    assert external.test == pytest.approx(sum(scorings[each, "balanced"].accuracy for each in hashes) / 2)
    assert [c.question for c in results.contrasts].count("study") == 1
