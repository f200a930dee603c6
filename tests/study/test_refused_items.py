import json
import shutil

import pytest

from evolve import audit, evaluate, look_up_item, replay_study, study_status
from evolve.data.reader import read_items
from evolve.errors import InputError, RunError
from evolve.records.folder import open_study
from evolve.report.diagnostics import study_warnings
from evolve.report.results import Results
from evolve.study.cases import SplitCases

BOTH = {"strategies": ["fixed", "order_vote"], "budgets": [3]}
ITEMS, MINI = 24, 8


@pytest.fixture
def study_size():
    return ITEMS, MINI


@pytest.fixture
def ids(search, study_file):
    """An item of the mini, one of the holdout and one of the test part."""
    items = {item.id: item for item in read_items(study_file.data)}
    cases = SplitCases(items, search("plain", budgets=[0], strategies=["fixed"]).items, "balanced")
    return [part[0].item.id for part in (cases.mini(MINI), cases.part("holdout"), cases.part("test"))]


@pytest.fixture
def refusing(serve, study_file):
    """Starts a server that gives a status to the calls that show some items, if `when` holds of the call."""
    options = {item.id: item.options[0] for item in read_items(study_file.data)}

    def start(ids, status=400, when=lambda call: True, patience=0.2):
        def refuse(call):
            lines = "\n".join(p for m in call.messages for p in m.parts if isinstance(p, str)).splitlines()
            shown = {line[3:] for line in lines}
            return status if any(options[id_] in shown for id_ in ids) and when(call) else None

        server = serve(refuse=refuse)
        server.settings["patience"] = patience
        return server

    return start


def outcomes(study):
    for run in study.runs:
        scored = [*run.candidates, *run.scorings.values(), *run.blind.values()]
        yield from (outcome for one in scored for outcome in one.outcomes)
        yield from run.waves[0].blind


@pytest.mark.parametrize("status", [400, 500])
def test_the_error_names_the_item_and_the_setting_with_which_the_study_goes_on(
    search, refusing, ids, tmp_path, status
):
    server = refusing(ids[2:], status)
    with pytest.raises(InputError, match=rf"Item '{ids[2]}'.*HTTP {status}.*`max_refused: 1`"):
        search(answerer=server.settings, **BOTH)
    study = search(answerer=server.settings, max_refused=1, **BOTH)
    assert {(o.id, o.prediction, o.correct) for o in outcomes(study) if o.refused} == {(ids[2], None, False)}
    assert all(o.refused for o in outcomes(study) if o.id == ids[2])
    assert any(f"1 item ('{ids[2]}')" in warning for warning in study_warnings(Results(study)))
    assert replay_study(tmp_path / "out").results == 2
    assert not [
        p for p in (tmp_path / "out").rglob("*.json") if str(server.port).encode() + b"/" in p.read_bytes()
    ]


def test_looking_up_a_refused_item_gives_the_refusal(search, refusing, ids, tmp_path):
    search(answerer=refusing(ids[2:]).settings, max_refused=1, strategies=["fixed"], budgets=[0])
    with pytest.raises(InputError, match=r"The server refused the item: .*HTTP 400"):
        look_up_item(tmp_path / "out", ids[2])


@pytest.mark.parametrize(
    "strategy",
    [
        {"use": {"rule": "pipeline", "instructions": "Pick one."}},
        {"use": {"rule": "prob_vote", "prior_removal": 1, "instructions": "Pick one."}},
    ],
)
def test_an_item_refused_late_gives_the_study_that_it_would_have_been_from_the_start(
    search, refusing, serve, ids, tmp_path, strategy
):
    keys = {"strategies": ["fixed", strategy], "budgets": [3], "max_refused": 3}
    early = search("early", answerer=refusing(ids).settings, **keys)
    search(answerer=serve().settings, **keys | {"strategies": ["fixed"]})
    # `fixed` has been scored on these items, and only the other strategy's calls are refused.
    late = search(answerer=refusing(ids).settings, **keys)
    assert late.folder.refused().keys() == set(ids)
    assert all(o.refused == (o.id in ids) for o in outcomes(late))
    assert late.runs == early.runs
    assert replay_study(tmp_path / "out").results == 2


def test_a_run_that_the_command_leaves_alone_is_unfinished_until_it_is_run_again(
    search, refusing, serve, ids, tmp_path
):
    search(answerer=serve().settings, strategies=["fixed"], budgets=[0])
    server = refusing(ids[2:])
    study = search(answerer=server.settings, strategies=["order_vote"], budgets=[0], max_refused=1)
    assert [run.state for run in study_status(tmp_path / "out").runs] == ["stopped", "done"]
    assert "fixed/seed-0" in study_warnings(Results(study))[0]
    asked = server.stats.answered
    # The stored items hold without the setting, and the new scorings come from the log.
    study = search(answerer=server.settings, strategies=["fixed"], budgets=[0])
    assert (study_status(tmp_path / "out").done, server.stats.answered - asked) == (True, 0)
    assert all(o.refused == (o.id == ids[2]) for o in outcomes(study))


def test_a_study_resumes_with_its_refused_items_and_forgets_them_when_told_to(
    search, refusing, serve, ids, tmp_path
):
    keys = BOTH | {"max_refused": 3}
    whole = search("whole", answerer=refusing(ids).settings, **keys)
    for _ in range(3):
        with pytest.raises(RunError, match="cap of 30"):
            search(answerer=refusing(ids).settings, max_calls=30, **keys)
    assert search(answerer=refusing(ids).settings, **keys).runs == whole.runs
    shutil.rmtree(tmp_path / "out/refused")
    healthy = serve().settings
    assert search(answerer=healthy, **BOTH).runs == search("healthy", answerer=healthy, **BOTH).runs


def test_one_item_more_than_allowed_stops_the_study_and_stores_none(search, refusing, study_file, tmp_path):
    server = refusing([item.id for item in read_items(study_file.data)])
    with pytest.raises(InputError, match=r"It also refused '[^']+', '[^']+'\. .*max_refused: 3"):
        search(answerer=server.settings, max_refused=2)
    assert open_study(tmp_path / "out").folder.refused() == {}


@pytest.mark.parametrize(
    ("status", "images_only", "error"),
    [(500, False, RunError), (500, True, RunError), (403, False, InputError)],
)
def test_a_server_that_fails_for_every_item_is_not_taken_for_refusals(
    search, serve, tmp_path, status, images_only, error
):
    def refuse(call):
        return status if server.stats.answered > 10 and (call.pictures or not images_only) else None

    server = serve(refuse=refuse)
    with pytest.raises(error) as raised:
        search(answerer=server.settings | {"patience": 0.3}, max_refused=1000)
    assert "max_refused" not in str(raised.value)
    assert not (tmp_path / "out/refused").exists()


def test_frequent_random_errors_are_not_taken_for_refusals(serve, study_file, tmp_path, monkeypatch):
    monkeypatch.setattr("evolve.models.http.refusals._RETRY_SECONDS", 0)
    server = serve(error_rate=0.5)
    result = evaluate("fixed", study_file.data, tmp_path / "eval", server.settings, max_refused=ITEMS)
    assert (result.refused, result.unanswered, server.stats.faults > ITEMS / 2) == ((), 0, True)


def test_eval_names_the_item_and_goes_on_with_the_flag(refusing, study_file, evolve_cli, tmp_path):
    server = refusing(["s0-7"])
    words = ["eval", "order_vote", "--data", study_file.data, "--out", tmp_path / "eval"]
    words += ["--model", server.model, "--url", server.url]
    status, _, message = evolve_cli(*words)
    assert (status, "Item 's0-7'" in message, "--max-refused 1" in message) == (2, True, True)
    status, result, _ = evolve_cli(*words, "--max-refused", 1)
    assert (status, result["refused"], result["unanswered"], result["calls"]) == (
        0,
        ["s0-7"],
        1,
        2 * (ITEMS - 1),
    )
    assert any("server refused" in warning for warning in result["warnings"])
    rows = map(json.loads, (tmp_path / "eval/predictions.jsonl").read_text().splitlines())
    assert [(row["id"], row["prediction"]) for row in rows if row.get("refused")] == [("s0-7", None)]
    assert evolve_cli(*words, "--max-refused", 1)[1] == result | {"new_calls": 0}


def test_an_audit_leaves_an_item_unanswered_in_the_conditions_that_were_not_refused_too(
    refusing, study_file, tmp_path
):
    server = refusing(["s0-7"], when=lambda call: bool(call.pictures))
    result = audit("fixed", study_file.data, tmp_path / "audit", server.settings, max_refused=1)
    rows = map(json.loads, (tmp_path / "audit/predictions-blind.jsonl").read_text().splitlines())
    assert [row["id"] for row in rows if row["prediction"] is None] == ["s0-7"]
    assert "server refused" in str(result)


def test_eval_on_a_studys_split_pairs_with_the_study(search, refusing, serve, ids, study_file, tmp_path):
    study = search(answerer=refusing(ids[2:]).settings, budgets=[0], max_refused=1)
    split = study.folder.split_file
    result = evaluate("order_vote", study_file.data, tmp_path / "eval", serve().settings, split=split)
    [scoring] = [s for s in study.runs[0].scorings.values() if (s.part, s.positions) == ("test", "published")]
    assert (result.refused, result.accuracy) == ((ids[2],), scoring.accuracy)
    assert "server refused" in str(result)
