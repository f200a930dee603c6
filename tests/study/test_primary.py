import json
import shutil
from pathlib import Path

import pytest

from evolve.errors import InputError
from evolve.records.folder import open_study
from evolve.records.plan import open_plan
from evolve.records.primary import DeclaredSide, read_declarations
from evolve.report.combined.overview import compare_inputs
from evolve.report.grid.conclusions import conclude_grid
from evolve.report.grid.results import GridResults
from evolve.report.inputs import ReportInputs
from evolve.report.results import Results
from evolve.stats.holm import holm
from evolve.study.plan import load_plan
from evolve.study.prepare_plan import freeze_plan, prepare_plan
from evolve.study.run import search_study

TRUTH = {"ability": 0, "effects": {"the images": 3, "option": 3}}
KEYS = {"strategies": ["fixed"], "budgets": [2, 4], "search": {"islands": 2, "mini": 24, "alpha": None}}
KEYS["answerer"] = {"model": "simulated", "landscape": TRUTH}
MODELS = [
    {"name": name, "model": "simulated", "landscape": {"ability": n}} for n, name in ((0.1, "a"), (4, "b"))
]


def concluded(out, budget=None):
    study = Results(open_study(out), budget=budget)
    tested = compare_inputs(ReportInputs([study]))
    return tested.primaries[study].conclusion(tested.contrasts), tested.contrasts


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"primary": "fixd"}, "no strategy 'fixd'. Choose one of fixed"),
        ({"primary": {"strategy": "fixed", "against": "vote"}}, "primary.against: the study has no strategy"),
        ({"primary": {"strategy": "fixed", "budget": 3}}, "no budget 3. Choose one of 2, 4, or 0"),
        ({"primary": {"strategy": "fixed", "against": "fixed"}}, "both sides are fixed at budget 4"),
        ({"primary": "fixed", "budgets": [0]}, "both sides are fixed at budget 0"),
        ({"primary": {"strategy": "fixed", "cell": "a"}}, "not a grid"),
        ({"primary": {"strategy": "fixed", "versus": "start"}}, "unknown key 'versus'"),
        ({"primary": ["fixed", "start"]}, "expected `key: value` lines"),
        ({"primary": "fixed", "answerer": MODELS}, "primary.cell: it is missing. Choose one of data/a/"),
        ({"primary": {"strategy": "fixed", "cell": "c"}, "answerer": MODELS}, "'c' fits 0 of"),
        (
            {"primary": {"strategy": "fixed", "cell": "split-0", "against": {"cell": "split-1"}}}
            | {"split": [{"seed": 0}, {"seed": 1}]},
            "different test items",
        ),
    ],
)
def test_a_wrong_declaration_is_refused_before_anything_is_written(
    study_file, evolve_cli, tmp_path, keys, message
):
    status, result, _ = evolve_cli("run", study_file(**KEYS | keys), "--out", tmp_path / "out")
    assert status == 2
    assert message in json.dumps(result)
    assert not (tmp_path / "out").exists()


def test_it_is_recorded_before_any_call_and_may_be_corrected_until_then(study_file, tmp_path):
    for against in "start", {"budget": 2}:
        file = study_file(**KEYS, primary={"strategy": "fixed", "against": against})
        freeze_plan(prepare_plan(load_plan(file), tmp_path / "out"))
    [declared] = read_declarations(tmp_path / "out")
    assert (declared.sides, declared.late) == ((DeclaredSide("fixed", 4), DeclaredSide("fixed", 2)), False)
    assert "no result yet" in concluded(tmp_path / "out")[0].headline
    freeze_plan(prepare_plan(load_plan(study_file(**KEYS)), tmp_path / "out"))
    assert read_declarations(tmp_path / "out") == ()


def test_it_is_not_corrected_and_every_later_change_is_reported(search, tmp_path):
    out, keys = tmp_path / "out", KEYS | {"strategies": ["fixed", "order_vote"], "budgets": [2, 10]}
    search(**keys, primary="fixed")
    conclusion, (primary, *others) = concluded(out)
    assert (primary.label, primary.holm) == ("fixed: selected vs start (primary)", primary.p)
    tested = [c for c in others if not c.unchanged]
    assert len(tested) > 1
    assert [c.holm for c in tested] == holm(c.p for c in tested)
    assert conclusion.headline == "No difference is shown between fixed at budget 10 and the start of fixed."
    assert "before the test part was scored" in conclusion.evidence[1]
    assert concluded(out, budget=2)[0].text == conclusion.text

    search(**keys | {"budgets": [2, 10, 12]}, primary="fixed")
    assert concluded(out)[0].text == conclusion.text
    assert len(read_declarations(out)) == 1

    search(**keys, primary={"strategy": "fixed", "against": {"strategy": "order_vote", "budget": 0}})
    changed, family = concluded(out)
    assert changed.headline.endswith("This comparison was changed after test results existed.")
    gain = f"{100 * primary.estimate.value:+.1f} points"
    assert f"beforehand, fixed at budget 10 against the start of fixed, gave {gain}" in changed.evidence[-1]
    assert family[0].holm > family[0].p

    search(**keys)
    assert "withdrawn" in concluded(out)[0].headline
    search(**keys, seeds=[0, 1], primary="fixed")
    assert "then restored. Seed 1 was added after test results existed." in concluded(out)[0].headline


def test_a_declaration_for_a_finished_version_1_study_is_late(tmp_path):
    home = shutil.copytree(Path(__file__).parent.parent / "stored/v1", tmp_path / "v1")
    record = open_study(home / "out").record
    with (home / "study.yaml").open("a") as file:
        file.write(f"\nprimary: {next(iter(record.strategies))}\n")
    freeze_plan(prepare_plan(load_plan(home / "study.yaml"), home / "out"))
    conclusion, family = concluded(home / "out")
    assert conclusion.headline.endswith("This comparison was declared after test results existed.")
    assert not any(contrast.primary for contrast in family)
    assert open_study(home / "out").record.version == 1


def test_in_a_grid_of_folds_it_may_compare_two_cells(study_file, tmp_path):
    primary = {"strategy": "fixed", "cell": "a", "against": {"cell": "b"}}
    file = study_file(**KEYS | {"answerer": MODELS, "budgets": [0]}, folds=2, transfer=False, primary=primary)
    search_study(load_plan(file), tmp_path / "out")
    results = GridResults(open_plan(tmp_path / "out"))
    first = conclude_grid(results)[0]
    assert first.headline == "The start of fixed in a did worse than the start of fixed in b."
    assert [c.primary for c in results.contrasts] == [True]
    assert not list(tmp_path.glob("out/cells/**/primary.json"))
    shutil.copy(tmp_path / "out/primary.json", cell := next(tmp_path.glob("out/cells/*/a/*/fold-0")))
    with pytest.raises(InputError, match="which this folder does not hold"):
        concluded(cell)


def test_a_grid_at_a_smaller_budget_has_no_transfer_from_only_some_seeds(study_file, tmp_path):
    models = [{"name": name, "model": "simulated", "landscape": TRUTH} for name in "ab"]
    keys = {"answerer": models, "primary": {"strategy": "fixed", "cell": "a"}}
    search_study(
        load_plan(study_file(**KEYS | keys | {"budgets": [2, 10], "seeds": [0, 1]})), tmp_path / "out"
    )
    whole, early = (GridResults(open_plan(tmp_path / "out"), budget) for budget in (None, 2))
    assert [(t.budget, t.seeds) for t in whole.transfers] == [(10, 2)] * 2
    assert [(t.budget, t.gain) for t in early.transfers] == [(2, None)] * 2
    assert "only at the largest budget" in early.transfers[0].obstacle
    assert conclude_grid(early)[0] == conclude_grid(whole)[0]
