"""What an earlier winner was searched on stays out of the scores of a study that starts from it."""

import json

from evolve import evaluate, export_outcomes, run_study
from evolve.models.simulated.items import write_items
from evolve.records.folder import open_study
from evolve.records.plan import open_plan
from evolve.report.grid.results import GridResults


def ids_in(path, keep=lambda row: True):
    return {row["id"] for row in map(json.loads, path.read_text().splitlines()) if keep(row)}


def test_transfers_their_export_and_eval_leave_out_the_earlier_search(small_study, tmp_path):
    old = write_items(tmp_path / "old", 60, images=1)
    run_study(small_study(old), tmp_path / "first")
    items = open_study(tmp_path / "first").items.values()
    unseen, patient = {i.id for i in items if i.part == "test"}, next(i for i in items if i.part == "pool")
    visit = {"id": "visit", "group": patient.group, "question": "New?", "options": ["x", "y"], "answer": "A"}
    (later := old.with_name("later.jsonl")).write_text(old.read_text() + json.dumps(visit) + "\n")
    new = write_items(tmp_path / "new", 60, images=1, seed=1)
    rows = [json.loads(line) for line in new.read_text().splitlines()]
    new.write_text("".join(json.dumps(row | {"group": f"new-{row['group']}"}) + "\n" for row in rows))
    data = [{"path": str(new), "name": "new"}, {"path": str(later), "name": "old", "test_only": True}]
    start = str(tmp_path / "first/report/winner.yaml")
    run_study(small_study(new, strategies=[start]) | {"data": data}, out := tmp_path / "second")

    [transfer] = GridResults(open_plan(out)).transfers
    assert (transfer.items, transfer.left_out) == (len(unseen), {"image": 60 - len(unseen), "group": 1})
    exported = export_outcomes(out, tmp_path / "rows.jsonl", transfers=True).path
    assert ids_in(exported, lambda row: row["from_data"]) == unseen
    winner = next(out.rglob("winner.yaml"))
    assert ids_in(evaluate(winner, later, tmp_path / "eval", "simulated").predictions) == unseen
