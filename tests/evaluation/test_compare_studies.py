import json
from pathlib import Path
from statistics import fmean

import pytest

from evolve import compare, evaluate
from evolve.errors import InputError
from evolve.records.events import Candidate, Outcome, Scoring, Selection, Usage, Wave
from evolve.records.folder import Folder, ItemRecord, StudyRecord, write_record
from evolve.records.journal import Journal
from evolve.records.plan import GridCell, GridRecord, write_grid
from evolve.study.run import search_study

STORED = Path(__file__).parents[1] / "stored/0.1.0"


def study(path, right, *, test=range(10), model="m", protocol="fast", question="Which?"):
    """Write a study. `right` counts the right holdout and test items, by strategy, seed and budget."""
    parts = {n: "test" if n in test else "holdout" for n in range(20)}
    folder, settings = Folder(path), {"answerer": {"model": model}, "images": {"max_side": 768}}
    strategies, seeds = {name: {} for name, _ in right}, tuple(dict.fromkeys(seed for _, seed in right))
    folder.write_record(
        StudyRecord("s", False, protocol, "balanced", strategies, seeds, (5, 9), settings, {})
    )
    folder.write_items(
        ItemRecord(str(n), f"g{n // 2}", parts[n], question, (), "AB", "A", (), {}) for n in parts
    )

    def scoring(name, part, positions, count):
        ids = [n for n in parts if parts[n] == part]
        outcomes = tuple(Outcome(str(n), "AB"[at >= count], at < count) for at, n in enumerate(ids))
        return Scoring(name, part, positions, outcomes, Usage(), "")

    for (strategy, seed), budgets in right.items():
        journal = Journal(folder.run_dir(strategy, seed) / "journal.jsonl", strategy, seed)
        journal.add(Wave(0, (Candidate(0, None, None, "scored", "0"),)))
        for budget, (holdout, tested) in budgets.items():
            journal.add(scoring(str(budget), "holdout", "balanced", holdout))
            journal.add(scoring(str(budget), "test", "balanced", tested))
            journal.add(scoring(str(budget), "test", "published", tested + 1))
            if budget:
                journal.add(Selection(budget, 0, (), 0, str(budget), ""))
        journal.close()
    return path


ONE = {("vote", 0): {0: (1, 1), 9: (5, 5)}}
MANY = {
    ("vote", 0): {0: (1, 1), 5: (2, 2), 9: (7, 3)},
    ("vote", 1): {0: (1, 1), 5: (2, 4), 9: (5, 5)},
    ("fixed", 0): {0: (1, 2), 5: (3, 6), 9: (6, 8)},
    ("fixed", 1): {0: (1, 2), 5: (3, 6), 9: (6, 8)},
}


@pytest.mark.parametrize(
    ("choice", "accuracy"),
    [
        ({}, 0.4),
        ({"seed": 1}, 0.8),
        ({"strategy": "fixed"}, 0.8),
        ({"budget": 5}, 0.6),
        ({"strategy": "vote", "budget": 5, "seed": 0}, 0.2),
        ({"strategy": "fixed", "budget": 0}, 0.2),
        ({"positions": "published"}, 0.5),
    ],
)
def test_a_study_stands_for_the_seeds_of_its_best_strategy_on_the_holdout(tmp_path, choice, accuracy):
    result = compare({"path": study(tmp_path / "a", MANY), **choice}, study(tmp_path / "b", ONE))
    assert result.a == pytest.approx(accuracy)
    assert (result.seeds, result.groups, result.warnings) == (1 if "seed" in choice else 2, 5, ())


def test_a_study_is_compared_with_its_own_start(tmp_path, evolve_cli):
    path = study(tmp_path, MANY)
    _, found, _ = evolve_cli("compare", path, path, "--strategy", "vote", "--budget", "B:0")
    assert found["delta"] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"strategy": "x"}, "strategies are vote, fixed, and not x"),
        ({"budget": 7}, "budgets are 0, 5, 9, and not 7"),
        ({"seed": 2}, "seeds are 0, 1, and not 2"),
        ({"budget": 0}, "Choose one with --strategy"),
    ],
)
def test_a_choice_that_the_study_lacks_is_refused(tmp_path, choice, message):
    with pytest.raises(InputError, match=message):
        compare({"path": study(tmp_path, MANY), **choice}, tmp_path)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"model": "n"}, "differ in the model: A has m, and B has n"),
        ({"protocol": "paper"}, "differ in the protocol"),
        ({"question": "What?"}, "differ in their data"),
        ({"test": range(4, 14)}, "differ in their split: A has 10 items and B has 10. Only the 6"),
    ],
)
def test_each_difference_between_two_studies_is_warned_of(tmp_path, change, warning):
    (found,) = compare(study(tmp_path / "a", ONE), study(tmp_path / "b", ONE, **change)).warnings
    assert warning in found


def test_unfinished_and_surplus_seeds_are_left_out_with_a_warning(tmp_path):
    a = study(tmp_path / "a", {("vote", n): {9: (5, n)} for n in (1, 2, 3)} | {("vote", 4): {}})
    result = compare(a, study(tmp_path / "b", {("vote", n): {9: (5, 5)} for n in (2, 3)}))
    assert (result.a, result.seeds) == (0.25, 2)
    assert "seeds 4 are unfinished" in result.warnings[0]
    assert "only A's seeds 2, 3" in result.warnings[1]


def test_a_study_takes_the_positions_of_an_evaluation(tmp_path):
    settings = {"positions": "published", "model": {"model": "m"}, "images": {"max_side": 512}}
    write_record(tmp_path / "e/eval.json", "eval", settings)
    rows = (json.dumps({"id": n, "gold": "A", "prediction": "A"}) for n in range(10))
    (tmp_path / "e/predictions.jsonl").write_text("\n".join(rows))
    result = compare(tmp_path / "e", study(tmp_path / "s", ONE))
    assert result.b == 0.6
    assert result.warnings == ("The two sides differ in the images' max_side: A has 512, and B has 768.",)


def test_a_grids_cell_is_chosen_by_name_and_its_folds_are_pooled(tmp_path):
    cells = [GridCell("set", model, "folds", fold) for model in ("small", "large") for fold in (0, 1)]
    write_grid(tmp_path, GridRecord("grid", 2, False, tuple(cells), ()))
    for cell, right in zip(cells, (2, 4, 7, 9), strict=True):
        test = range(10 * cell.fold, 10 * cell.fold + 10)
        study(cell.folder(tmp_path).path, {("vote", 0): {9: (5, right)}}, test=test)
    result = compare({"path": tmp_path, "cell": "large"}, {"path": tmp_path, "cell": "set/small"})
    assert (result.a, result.b, result.items) == (0.8, 0.3, 20)
    with pytest.raises(InputError, match=r"set/small/folds, set/large/folds\. Choose one with --cell"):
        compare(tmp_path, tmp_path)


def test_a_released_study_gives_the_figures_of_its_results_file():
    rows = json.loads((STORED / "fast/results.json").read_text())["runs"]
    last = rows[-1]
    own = [row for row in rows if (row["strategy"], row["budget"]) == (last["strategy"], last["budget"])]
    side = {"path": STORED / "fast", "strategy": last["strategy"]}
    result = compare(side, side | {"budget": 0})
    assert (result.a, result.b) == pytest.approx(
        [fmean(r[key] for r in own) for key in ("test", "start_test")]
    )


def test_an_evaluation_agrees_with_its_study_until_the_data_changes(tmp_path, study_file):
    search_study(study_file(strategies=["fixed"], budgets=[3]), out := tmp_path / "out")

    def compared(name):
        settings = {"split": out / "split.json", "positions": "balanced"}
        evaluate("fixed", study_file.data, tmp_path / name, "simulated", **settings)
        return compare(tmp_path / name, {"path": out, "budget": 0})

    same = compared("same")
    assert (same.delta, same.warnings, same.simulated) == (0, (), True)
    rows = map(json.loads, study_file.data.read_text().splitlines())
    study_file.data.write_text(
        "\n".join(json.dumps(r | {"question": f"{r['question']} Be brief."}) for r in rows)
    )
    assert compared("other").warnings == (
        "The two sides differ in their data: the same ids have other text or images.",
    )
