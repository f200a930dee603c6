import shutil

import pytest

from evolve import replay_study, study_status
from evolve.data.reader import read_items
from evolve.errors import InputError, RunError
from evolve.models.simulated.items import write_items
from evolve.models.simulated.landscape import Landscape
from evolve.models.simulated.model import Simulator
from evolve.records.plan import open_plan
from evolve.report.grid.conclusions import grid_warnings
from evolve.report.grid.results import GridResults
from evolve.study.plan import load_plan
from evolve.study.results import results_of, write_results
from evolve.study.run import search_study

DATA = ["ct/items.jsonl", "mri/items.jsonl", {"path": "outside/items.jsonl", "test_only": True}]


@pytest.fixture
def items(tmp_path):
    names = ("ct", "mri", "outside")
    for seed, name in enumerate(names):
        write_items(tmp_path / name, 24, images=1, group_size=2, seed=seed)
    return [item for name in names for item in read_items(tmp_path / name / "items.jsonl")]


@pytest.fixture
def grid(items, serve, tmp_path):
    """Runs a grid on a server that refuses the items with the ids in `refuse`."""

    def run(out="out", refuse=(), seed=0, **changes):
        def status(call):
            text = "\n".join(p for m in call.messages for p in m.parts if isinstance(p, str))
            return 400 if any(question in text for question in questions) else None

        questions = [item.question for item in items if item.id in refuse]
        truth = Landscape(effects={"the images": 0.9, "option": 0.6}, seed=seed)
        keys = {
            "folder": tmp_path,
            "data": DATA,
            "answerer": [serve(Simulator(items, truth).answer, refuse=status).settings],
            "split": {"random": True},
            "strategies": ["fixed"],
            "seeds": [0],
            "budgets": [2],
            "search": {"islands": 2, "mini": 8, "alpha": None, "finalists": 2},
            "tolerance": 1,
        }
        search_study(load_plan(keys | changes), tmp_path / out)
        results = GridResults(open_plan(tmp_path / out))
        write_results(results.grid)
        return results

    return run


def outcomes(grid):
    scorings = [s for study in grid.studies.values() for run in study.runs for s in run.scorings.values()]
    scorings += [s for cell in grid.targets for s in grid.transfer_folder(cell).scorings().values()]
    return [outcome for scoring in scorings for outcome in scoring.outcomes]


def test_items_that_a_grid_meets_late_are_unanswered_in_its_studies_and_transfers(grid, tmp_path):
    first = grid().grid
    ids = [first.test_items(cell)[0].id for cell in first.targets]
    ids.append(first.studies[first.targets[0]].runs[0].candidates[0].outcomes[0].id)
    more = {"strategies": ["fixed", "order_vote"], "refuse": ids}
    with pytest.raises(InputError, match=r"Item 's0-\d+'.*max_refused: 1"):
        grid(**more)
    late, early = grid(max_refused=2, **more), grid("early", max_refused=2, **more)
    assert all(outcome.refused == (outcome.id in ids) for outcome in outcomes(late.grid))
    assert results_of(late.grid) == results_of(early.grid)
    assert all(any(repr(id_) in warning for warning in grid_warnings(late)) for id_ in ids)
    assert (replay_study(tmp_path / "out").runs, study_status(tmp_path / "out").done) == (4, True)


def test_an_item_that_only_a_transfer_is_refused_on_is_unanswered_in_the_cells_own_runs(grid, tmp_path):
    keys = {"data": DATA[:2], "budgets": [6]}
    first = grid(transfer=False, **keys).grid
    ids = [first.test_items(cell)[0].id for cell in first.studies]
    results = grid(refuse=ids, max_refused=1, **keys)
    refused = {id_ for study in results.grid.studies.values() for id_ in study.folder.refused()}
    assert refused
    assert all(outcome.refused == (outcome.id in refused) for outcome in outcomes(results.grid))
    assert (replay_study(tmp_path / "out").runs, study_status(tmp_path / "out").done) == (2, True)


def test_a_grid_that_stops_after_a_refusal_in_its_own_run_keeps_no_stale_results(grid, tmp_path, monkeypatch):
    def interrupt(*_):
        raise RunError("interrupted")

    keys = {"data": DATA[:1], "transfer": False, "budgets": [0]}
    first = grid(**keys).grid
    ids = [first.test_items(cell)[0].id for cell in first.studies]
    monkeypatch.setattr("evolve.study.refusals._note_dropped", interrupt)
    with pytest.raises(RunError, match="interrupted"):
        grid(refuse=ids, max_refused=1, strategies=["fixed", "order_vote"], **keys)
    assert not list((tmp_path / "out").rglob("results.json"))


def test_the_report_on_folds_names_an_item_that_one_fold_tests(grid, items, tmp_path):
    results = grid(data=DATA[0], split=None, folds=2, budgets=[0], refuse=[items[0].id], max_refused=1)
    assert any("1 item ('s0-0')" in w and "1 of the 24 test items" in w for w in grid_warnings(results))
    assert replay_study(tmp_path / "out").runs == 2


def test_a_grid_repairs_its_logs_or_says_what_is_lost(grid, tmp_path, caplog):
    keys, out = {"data": DATA[::2]}, tmp_path / "out"
    whole = results_of(grid(**keys).grid)
    shutil.copytree(out, tmp_path / "changed")
    for path in [*out.rglob("calls.jsonl"), *out.rglob("call-count.json")]:
        path.unlink()
    with pytest.raises(RunError, match="evolve run"):
        replay_study(out)
    assert results_of(grid(**keys).grid) == whole
    assert ("seed-0: the call log lacks" in caplog.text, "may have lost replies" in caplog.text) == (
        True,
        True,
    )
    assert replay_study(out).runs == 1
    next((tmp_path / "changed").rglob("transfers/calls.jsonl")).unlink()
    changed = grid("changed", seed=1, **keys)
    assert results_of(changed.grid) == whole
    assert any("cannot confirm the test scoring" in warning for warning in grid_warnings(changed))
    with pytest.raises(RunError, match=r"has lost \d+ of its \d+ replies.*cannot confirm the test scoring"):
        replay_study(tmp_path / "changed")
