import asyncio
import json
import logging
import socket

import pytest
from PIL import Image

from evolve.data.images.prepare import ImagePrep, ImageStore
from evolve.data.reader import read_items
from evolve.errors import ContextOverflow, InputError
from evolve.evaluation.cases import present
from evolve.models.calllog import CallLog
from evolve.models.http.capabilities import Listing
from evolve.models.http.client import HttpModel
from evolve.models.simulated.model import Simulator
from evolve.models.simulated.server import SimServer
from evolve.models.templates import image_order
from evolve.models.types import Call, Message
from evolve.rules.registry import load_strategy
from evolve.study.checks.doctor import diagnose_study
from evolve.study.checks.largest import largest_calls
from evolve.study.images import items_in_order_of_need
from evolve.study.prepare import prepare
from evolve.study.run import search_study
from evolve.study.settings import load_study


@pytest.fixture
def server(home):
    """A server for the items in `home`, of which one has more images and another a long question."""
    rows = [json.loads(line) for line in (home / "items.jsonl").read_text().splitlines()]
    Image.new("RGB", (9, 9), "teal").save(home / "extra.png")
    rows[7] |= {"id": "many", "images": [*rows[7]["images"], "extra.png"]}
    rows[11] |= {"id": "long", "question": rows[11]["question"] + " And so on." * 900}
    (home / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    items = read_items(home / "items.jsonl")
    options = {option for item in items for option in item.options}
    with SimServer(Simulator(items).answer, options=options).in_thread() as running:
        yield running


def model(server):
    return {"model": "simulated", "url": server.url}


def checked(study):
    return {check.name: check for check in diagnose_study(study).checks}


def test_a_study_that_will_run_passes_and_nothing_is_written(server, write_study, home, evolve_cli):
    models = {"answerer": model(server), "proposer": model(server), "models": {"large": model(server)}}
    study = write_study(**models, strategies=["pipeline", "order_vote", "prob_vote", "draft_check"])
    before = set(home.rglob("*"))
    status, result, errors = evolve_cli("doctor", study)
    assert (status, list(result)) == (0, ["checks"])
    assert "effective groups" in str(result) and "warning" not in errors
    assert [check["name"] for check in result["checks"]] == [
        *("python", "cache", "data", "server: answerer", "features: answerer", "largest item: answerer"),
        *("server: proposer", "server: large", "features: large", "largest item: large"),
    ]
    assert all(check["ok"] is True and check["message"] for check in result["checks"])
    assert set(home.rglob("*")) == before


@pytest.mark.parametrize(
    ("limit", "item", "fix"),
    [
        ({"max_images": 3}, "many", "--limit-mm-per-prompt"),
        ({"max_context": 1500}, "long", "--max-model-len"),
    ],
)
def test_an_item_that_is_too_large_is_named(server, write_study, evolve_cli, limit, item, fix):
    vars(server).update(limit)
    status, result, _ = evolve_cli("doctor", write_study(answerer=model(server)))
    (failed,) = (check for check in result["checks"] if not check["ok"])
    assert (status, failed["name"]) == (2, "largest item: answerer")
    assert failed["message"].startswith(f"Item {item!r}")
    assert fix in failed["message"]


def test_the_crops_and_examples_of_a_start_count(server, write_study):
    start = {"rule": "pipeline", "readings": [{}, {"zoom": "centre", "examples": 1}]}
    checks = checked(write_study(answerer=model(server), strategies=[{"use": start}]))
    server.max_images = 13
    assert checks["largest item: answerer"].ok
    failed = checked(write_study(answerer=model(server), strategies=[{"use": start}]))[
        "largest item: answerer"
    ]
    assert "(14 images)" in failed.message


def test_a_missing_feature_fails_a_start_that_needs_it_and_narrows_a_search(server, write_study):
    server.prompt_logprobs = False
    check = checked(write_study(answerer=model(server), strategies=["pipeline"]))["features: answerer"]
    assert (check.ok, check.status, "`score: option_text`" in check.message) == (True, "warning", True)
    start = {"rule": "pipeline", "readings": [{"score": "option_text"}]}
    assert not checked(write_study(answerer=model(server), strategies=[{"use": start}]))[
        "features: answerer"
    ].ok


def test_one_failure_does_not_hide_the_others(server, write_study, home):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        silent = {"model": "p", "url": f"http://127.0.0.1:{unused.getsockname()[1]}/v1"}
        (home / "extra.png").unlink()
        checks = checked(write_study(answerer=model(server), proposer=silent))
    assert [name for name, check in checks.items() if not check.ok] == ["data", "server: proposer"]
    assert checks["largest item: answerer"].message.startswith("Could not be checked")


def test_what_the_client_warns_of_is_shown(server, write_study, monkeypatch):
    complete = HttpModel.complete

    async def warning(self, call):
        logging.getLogger("evolve.models.http").warning("Something is odd.")
        return await complete(self, call)

    monkeypatch.setattr(HttpModel, "complete", warning)
    check = checked(write_study(answerer=model(server)))["largest item: answerer"]
    assert (check.status, check.message.endswith("Something is odd.")) == ("warning", True)


def test_hub_data_is_not_downloaded(write_study, monkeypatch):
    monkeypatch.setattr("datasets.load_dataset", lambda *_, **__: pytest.fail("it was downloaded"))
    check = checked(write_study(data="lab/no-such-set"))["data"]
    assert (check.ok, "evolve fetch" in check.message) == (True, True)


def test_a_login_node_is_not_blamed_for_having_no_gpu(write_study, program, monkeypatch):
    monkeypatch.setenv("PATH", str(program("true", "").parent))
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    study = write_study(answerer={"model": "m", "serve": {"command": "no-such-vllm"}})
    assert "There is no nvidia-smi" in checked(study)["driver: answerer"].message
    program("sbatch", "")
    assert checked(study)["driver: answerer"].status == "skipped"


def test_run_sends_the_largest_item_before_the_search_and_logs_nothing_of_it(
    server, write_study, home, monkeypatch
):
    # The client then takes the server for a real one.
    monkeypatch.setattr("evolve.models.http.capabilities.SIMULATOR_OWNER", "someone else")
    study = load_study(write_study(answerer=model(server)))
    server.max_images = 3
    with pytest.raises(ContextOverflow, match="Item 'many', one of the largest"):
        search_study(study, home / "out")
    assert server.stats.requests <= 2
    server.max_images = 4
    search_study(study, home / "out")
    monkeypatch.setattr("evolve.study.execute.require_largest_fit", lambda *_: asyncio.sleep(0))
    search_study(study, home / "plain")
    logs = [CallLog(home / out / "runs/fixed/seed-0/calls.jsonl").lines.keys() for out in ("out", "plain")]
    assert logs[0] == logs[1] != set()


def test_a_pool_item_outside_the_mini_need_not_fit(server, write_study, home, monkeypatch):
    monkeypatch.setattr("evolve.models.http.capabilities.SIMULATOR_OWNER", "someone else")
    server.max_images = 3
    for seed in range(50):
        keys = {"split": {"random": True, "seed": seed}, "search": {"islands": 2, "mini": 4}}
        study = load_study(write_study(answerer=model(server), **keys))
        if "many" not in {item.id for item in items_in_order_of_need(prepare(study, home / "out"))}:
            break
    assert checked(study)["largest item: answerer"].ok
    search_study(study, home / "out")


@pytest.mark.parametrize("needs", ["probabilities", "another letter"])
def test_the_largest_call_is_found_for_a_rule_that_needs_real_replies(server, home, monkeypatch, needs):
    async def decide(self, question, ask):
        call = Call((Message("user", (question.text, *question.pictures)),), letters=4)
        while (reply := await ask(call)).text == "A" and needs == "another letter":
            pass
        return max(reply.logprobs)

    start, cases = load_strategy("fixed"), present(read_items(home / "items.jsonl"), "published")
    monkeypatch.setattr(type(start), "decide", decide)
    calls = asyncio.run(largest_calls({"own": start}, cases, ImageStore(ImagePrep()).pictures))
    assert {large.item for large in calls["answerer"]} == {"many", "long"}


def test_servers_that_hang_are_waited_for_together_and_fail(write_study, monkeypatch):
    waiting = set()

    async def listing(endpoint, *_):
        # Neither probe gets any further until the other has begun.
        waiting.add(endpoint.name)
        while len(waiting) < 2:
            await asyncio.sleep(0.01)
        return Listing()

    monkeypatch.setattr("evolve.models.http.capabilities.read_listing", listing)
    monkeypatch.setattr("evolve.study.checks.doctor._REPLY_SECONDS", 0.2)
    monkeypatch.setattr("evolve.study.checks.doctor._PATIENCE_SECONDS", 0)
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        a, b = ({"model": "m", "url": f"http://127.0.0.1:{s.getsockname()[1]}/v1"} for s in (first, second))
        checks = checked(write_study(answerer=a, proposer=b))
    failed = {name: check.message for name, check in checks.items() if not check.ok}
    assert list(failed) == ["server: answerer", "server: proposer"]
    assert all("no reply within 0.2 s" in message for message in failed.values())


def test_a_finished_study_needs_neither_vllm_nor_a_gpu(server, write_study, home):
    search_study(write_study(answerer=model(server)), home / "out")
    missing = {"model": "simulated", "serve": {"command": "no-such-vllm"}}
    search_study(write_study(answerer=missing), home / "out")
    with pytest.raises(InputError, match="no-such-vllm"):
        search_study(write_study(answerer=missing, seeds=[0, 1]), home / "out")


def test_every_answerer_and_data_set_of_a_grid_is_checked(server, write_study, home):
    rows = (home / "items.jsonl").read_text().splitlines()
    (home / "small.jsonl").write_text("\n".join(row for row in rows if '"many"' not in row))
    data = ["small.jsonl", {"path": "items.jsonl", "name": "outside", "test_only": True}, "missing.jsonl"]
    with SimServer(server.answer, max_images=3).in_thread() as narrow:
        answerers = [model(server) | {"name": "wide"}, model(narrow) | {"name": "narrow"}]
        checks = checked(write_study(data=data, answerer=answerers, folds=3, split={}))
    assert {name: check.ok for name, check in checks.items() if ": " in name} == {
        "data: small": True,
        "data: missing": False,
        "data: outside": True,
        "server: answerer (wide)": True,
        "largest item: answerer (wide)": True,
        "server: answerer (narrow)": True,
        "largest item: answerer (narrow)": False,
    }


def test_a_server_that_moves_images_away_from_their_captions_is_warned_of(server, write_study, monkeypatch):
    monkeypatch.setattr(HttpModel, "describe", lambda _: {"image order": image_order(True)})
    check = checked(write_study(answerer=model(server)))["server: answerer"]
    assert (check.status, "--interleave-mm-strings" in check.message) == ("warning", True)
