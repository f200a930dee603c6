"""No result mixes two models that share a name, and a winner runs as it did in its study."""

import json
import shutil
from dataclasses import replace
from random import Random

import pytest

from evolve import evaluate, predict, replay_study, run_study
from evolve.data.reader import read_items
from evolve.errors import InputError, RunError
from evolve.models.calllog import CallLog
from evolve.models.simulated.items import write_items
from evolve.models.types import Reply
from evolve.models.watch import ModelWatch
from evolve.records.folder import open_study
from evolve.records.plan import open_plan
from evolve.report.write import write_report
from evolve.rules.registry import load_strategy
from evolve.study.results import rows_of
from evolve.study.run import search_study

GOOD, BAD = {"ability": 4}, {"ability": -4}


def accuracies(study):
    return [(row.selected, row.holdout, row.test, row.start_test) for row in rows_of(study)]


def swap_after(server, calls, other):
    """Makes a server answer as another from some call on, and returns a function that undoes that."""
    first = server.answer
    server.answer = lambda call: (other.answer if server.stats.answered >= calls else first)(call)
    return lambda: setattr(server, "answer", first)


@pytest.mark.parametrize("logprobs", [True, False])
def test_weights_that_change_without_a_sign_leave_nothing_in_a_study(search, serve, tmp_path, logprobs):
    server = serve(landscape=BAD, logprobs=logprobs)
    keys = {"answerer": server.settings, "budgets": [3]}
    restore = swap_after(server, 60, serve(landscape=GOOD))
    with pytest.raises(RunError, match="became another model"):
        search(**keys)
    assert not rows_of(open_study(tmp_path / "out"))
    restore()
    assert accuracies(search(**keys)) == accuracies(search("clean", **keys))
    assert replay_study(tmp_path / "out").runs == 1


def test_a_change_costs_only_the_work_since_the_last_check(search, serve, tmp_path, monkeypatch):
    monkeypatch.setattr("evolve.models.watch._INTERVAL", 20)
    server = serve(landscape=BAD)
    keys = {"answerer": server.settings | {"concurrency": 2}, "budgets": [3]}
    clean, needed = accuracies(search("clean", **keys)), server.stats.answered
    restore = swap_after(server, 2 * needed - 50, serve(landscape=GOOD))
    with pytest.raises(RunError, match="became another model"):
        search(**keys)
    assert open_study(tmp_path / "out").runs[0].waves
    restore()
    assert accuracies(search(**keys)) == clean
    assert server.stats.answered <= 2 * needed + 50


@pytest.mark.parametrize("changed", [True, False])
@pytest.mark.parametrize("command", ["study", "eval"])
def test_replies_that_a_kill_left_unchecked_are_kept_only_if_they_are_this_models(
    search, serve, study_file, tmp_path, monkeypatch, command, changed
):
    def run(out):
        if command == "study":
            return accuracies(search(out, answerer=model, budgets=[3]))
        return evaluate("order_vote", study_file.data, tmp_path / out, model).accuracy

    async def answered(watch, *arguments):
        if server.stats.answered >= 2 * needed - 8:
            raise Killed
        await real(watch, *arguments)

    server, real = serve(landscape=BAD), ModelWatch.answered
    model = server.settings | {"concurrency": 2}
    clean, needed = run("clean"), server.stats.answered
    restore = swap_after(server, 2 * needed - 30, serve(landscape=GOOD if changed else BAD))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(ModelWatch, "answered", answered)
        run("out")
    restore()
    if changed:
        with pytest.raises(RunError, match="when the last command was interrupted"):
            run("out")
    assert run("out") == clean
    assert changed or server.stats.answered < 2 * needed + 30
    assert not any(CallLog(path).unconfirmed for path in (tmp_path / "out").rglob("calls.jsonl"))


class Killed(Exception):
    pass


@pytest.fixture
def killed_before_the_check(monkeypatch):
    """Runs something with a server, until the check of the model after its last reply."""

    def run(command, server, needed):
        async def confirm(watch):
            if watch.unconfirmed and server.stats.answered >= needed:
                raise Killed
            await real(watch)

        real = ModelWatch.confirm
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(ModelWatch, "confirm", confirm)
            command()

    return run


@pytest.mark.parametrize("changed", [True, False])
@pytest.mark.parametrize("then", ["resume", "extend", "reuse"])
def test_scores_that_a_kill_left_unchecked_are_checked_although_no_work_needs_their_replies(
    study_file, serve, tmp_path, killed_before_the_check, then, changed
):
    def run(out, budget=3, **keys):
        run_study(study_file(answerer=model, budgets=sorted({3, budget})), tmp_path / out, **keys)
        return accuracies(open_study(tmp_path / out))

    server = serve(landscape=BAD)
    model = server.settings | {"concurrency": 2}
    run("clean")
    needed, budget = server.stats.answered, 6 if then == "extend" else 3
    restore = swap_after(server, 2 * needed - 40, serve(landscape=GOOD if changed else BAD))
    killed_before_the_check(lambda: run("out"), server, 0)
    assert "The study is not finished." in str(write_report(tmp_path / "out").summary)
    restore()
    before = server.stats.answered
    out, keys = ("new", {"reuse": tmp_path / "out"}) if then == "reuse" else ("out", {})
    if changed:
        with pytest.raises(RunError, match="when the last command was interrupted"):
            run(out, budget, **keys)
    resumed, asked = run(out, budget, **keys), server.stats.answered - before
    assert resumed == run("clean", budget)
    assert changed or then == "extend" or asked < 50
    assert replay_study(tmp_path / out).identical
    assert "The study is not finished." not in str(write_report(tmp_path / out).summary)


def test_transfers_that_a_kill_left_unchecked_are_checked(
    study_file, serve, tmp_path, killed_before_the_check
):
    def run(out):
        other = {
            "path": str(write_items(tmp_path / "other", 20, images=1, seed=5)),
            "name": "other",
            "test_only": True,
        }
        data = [{"path": str(study_file.data), "name": "own"}, other]
        search_study(
            study_file(data=data, answerer=server.settings | {"concurrency": 2}, budgets=[3]), tmp_path / out
        )
        plan = open_plan(tmp_path / out)
        return {key: s.outcomes for key, s in plan.transfer_folder(*plan.record.test_only).scorings().items()}

    server = serve(landscape=BAD)
    clean, needed, first = run("clean"), server.stats.answered, server.answer
    late = 2 * needed - 30
    server.answer = lambda call: (
        Reply("A", (0.0, -9.0, -9.0, -9.0, -9.0)[: call.letters])
        if server.stats.answered >= late
        else first(call)
    )
    killed_before_the_check(lambda: run("out"), server, late)
    server.answer = first
    with pytest.raises(RunError, match="when the last command was interrupted"):
        run("out")
    assert run("out") == clean


def test_unchecked_replies_that_the_next_command_does_not_read_are_not_trusted_later(
    study_file, serve, tmp_path, killed_before_the_check
):
    def run(out):
        return evaluate("fixed", study_file.data, tmp_path / out, server.settings).accuracy

    server = serve(landscape=BAD)
    clean, needed = run("clean"), server.stats.answered
    restore = swap_after(server, 2 * needed - 25, serve(landscape=GOOD))
    killed_before_the_check(lambda: run("out"), server, 0)
    restore()
    evaluate("reasoning", study_file.data, tmp_path / "out", server.settings)
    assert run("out") == clean


def test_a_further_model_with_the_answerers_name_is_asked_itself(search, serve, study_file, tmp_path):
    weak, strong = serve(landscape=BAD).settings, serve(landscape=GOOD).settings
    large = {"rule": "pipeline", "readings": [{"model": "large"}]}
    study = search(answerer=weak, models={"large": strong}, strategies=[{"use": large}], budgets=[0])
    assert rows_of(study)[0].test > 0.9
    assert replay_study(tmp_path / "out").runs == 1
    (tmp_path / "large.yaml").write_text(json.dumps(large))
    evaluate("fixed", study_file.data, tmp_path / "eval", weak)
    result = evaluate(
        tmp_path / "large.yaml", study_file.data, tmp_path / "eval", weak, models={"large": strong}
    )
    assert result.accuracy > 0.9


@pytest.mark.parametrize("command", [evaluate, predict])
@pytest.mark.parametrize("cap", [None, 10])
def test_a_folder_refuses_another_server_and_keeps_its_own_replies(serve, study_file, tmp_path, command, cap):
    weak, strong, out = serve(landscape=BAD).settings, serve(landscape=GOOD).settings, tmp_path / "eval"
    try:
        command("fixed", study_file.data, out, weak, max_calls=cap)
    except RunError:
        assert cap
    before = (out / "calls.jsonl").read_bytes()
    for path in out.glob("fingerprints.json") if cap else ():
        path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match="not the model that this folder began with"):
        command("fixed", study_file.data, out, strong)
    assert (out / "calls.jsonl").read_bytes() == before
    assert command("fixed", study_file.data, out, serve(landscape=BAD).settings).accuracy < 0.1


def always(letter):
    return lambda call: Reply(
        letter, tuple(-0.1 if chr(65 + n) == letter else -4.0 for n in range(call.letters))
    )


def test_a_folder_refuses_another_server_even_for_other_calls(serve, study_file, tmp_path):
    evaluate("fixed", study_file.data, tmp_path / "eval", serve(always("A")).settings)
    (tmp_path / "other.yaml").write_text("rule: fixed\ninstructions: Choose.")
    with pytest.raises(InputError, match="not the model that this folder began with"):
        evaluate(
            tmp_path / "other.yaml",
            study_file.data,
            tmp_path / "eval",
            serve(always("B"), weights=1).settings,
        )


def test_replicas_with_other_weights_are_refused_and_leave_no_reply(serve, study_file, tmp_path):
    weak, strong, out = serve(landscape=BAD), serve(landscape=GOOD), tmp_path / "eval"
    with pytest.raises(InputError, match=f"not the same model at {weak.url} and at {strong.url}"):
        evaluate("fixed", study_file.data, out, weak.settings | {"url": [weak.url, strong.url]})
    again = evaluate(
        "fixed", study_file.data, out, weak.settings | {"url": [weak.url, serve(landscape=BAD).url]}
    )
    assert again.accuracy < 0.1


@pytest.mark.parametrize(("logprobs", "noise"), [(True, 0.1), (True, 3), (False, 3)])
def test_a_server_that_varies_by_itself_is_one_model(serve, study_file, tmp_path, logprobs, noise):
    inner, rng = serve(landscape={"ability": 0}).answer, Random(0)

    def noisy(call):
        reply = inner(replace(call, letters=4))
        values = [min(0.0, value + rng.gauss(0, noise) - 1) for value in reply.logprobs]
        return Reply("ABCD"[values.index(max(values))], tuple(values))

    for _ in range(2):
        model = {"model": "simulated", "url": [serve(noisy, logprobs=logprobs).url for _ in range(2)]}
        assert evaluate("fixed", study_file.data, tmp_path / "eval", model).items == len(
            read_items(study_file.data)
        )


def test_a_copied_winner_keeps_its_images_and_knows_its_model(serve, study_file, tmp_path):
    own = serve(always("A")).settings
    run_study(
        study_file(answerer=own, images={"max_side": 40, "format": "png"}, budgets=[0]), tmp_path / "out"
    )
    winner = shutil.copy(tmp_path / "out/report/winner.yaml", tmp_path / "copy.yaml")
    shutil.rmtree(tmp_path / "out")

    def run(command, model, strategy=winner):
        shutil.rmtree(out := tmp_path / "used", ignore_errors=True)
        command(strategy, study_file.data, out, model)
        return json.loads(
            next(p for p in (out / "eval.json", out / "predict.json") if p.exists()).read_text()
        )

    for strategy in winner, load_strategy(winner):
        images = run(predict, own, strategy)["images"]
        assert (images["max_side"], images["format"]) == (40, "png")
    other, renamed = serve(always("B"), weights=1).settings, serve(always("A"), model="tuned").settings
    for command, model, cause in [
        (predict, other, "replies differed"),
        (evaluate, other, "replies differed"),
        (predict, renamed, "`model` is 'tuned'"),
        (evaluate, serve(always("A"), logprobs=False).settings, "gives no probabilities"),
    ]:
        with pytest.raises(InputError, match=f"selected with simulated.*{cause}.*substitute"):
            run(command, model)
    assert run(predict, other | {"substitute": True})["with_gold"] == run(evaluate, renamed)["items"]


def test_a_winner_refuses_a_model_that_only_sees_images_otherwise(serve, study_file, tmp_path):
    run_study(study_file(answerer=serve(landscape=GOOD).settings, budgets=[0]), tmp_path / "out")
    winner = tmp_path / "out/report/winner.yaml"
    assert predict(winner, study_file.data, tmp_path / "same", serve(landscape=GOOD).settings).accuracy > 0.9
    for keys, cause in ({"vision_weights": 1}, "replies differed"), ({"max_images": 0}, "now takes none"):
        with pytest.raises(InputError, match=cause):
            predict(winner, study_file.data, tmp_path / "other", serve(landscape=BAD, **keys).settings)


@pytest.mark.parametrize("status", [400, 404, 500])
def test_a_text_model_that_is_shown_none_of_the_images_is_known_by_texts(serve, study_file, tmp_path, status):
    def run(**keys):
        server = serve(refuse=lambda call: status if call.pictures else None, **keys)
        return evaluate(tmp_path / "blind.yaml", study_file.data, tmp_path / "eval", server.settings)

    (tmp_path / "blind.yaml").write_text("rule: pipeline\nreadings: [{frames: none}]")
    assert run().accuracy == run().accuracy
    with pytest.raises(InputError, match="not the model that this folder began with"):
        run(weights=1)


def test_work_without_images_does_not_depend_on_how_a_model_sees_them(serve, tmp_path):
    data = write_items(tmp_path / "texts", 12, images=0)
    for keys in {}, {"vision_weights": 1}, {"max_images": 0}:
        assert evaluate("fixed", data, tmp_path / "eval", serve(always("A"), **keys).settings).items == 12


@pytest.mark.parametrize("command", ["study", "eval"])
def test_two_models_behind_one_address_leave_no_result(search, serve, study_file, tmp_path, command):
    def run(out, server):
        if command == "study":
            return accuracies(search(out, answerer=server.settings, budgets=[3]))
        return evaluate("fixed", study_file.data, tmp_path / out, server.settings).accuracy

    weak, strong, rng = serve(landscape={"ability": 0}), serve(landscape=GOOD), Random(0)
    balancer = serve(lambda call: rng.choice([weak, strong]).answer(call))
    with pytest.raises(InputError, match=f"several models at {balancer.url}"):
        run("out", balancer)
    assert run("out", strong) == run("clean", strong)
