import socket
import subprocess
import sys

import pytest

import evolve
from evolve.cli.study import replay, run
from evolve.models.simulated.server import SimServer
from evolve.models.types import Reply
from evolve.study.run import search_study


def test_help_loads_no_heavy_library():
    heavy = "{'numpy', 'pydantic', 'aiohttp', 'PIL', 'matplotlib', 'torch', 'pyarrow'}"
    code = f"import sys, evolve.cli; evolve.cli.application(); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_public_name_resolves():
    assert [name for name in evolve.__all__ if getattr(evolve, name) is None] == []


def test_init_run_and_the_other_commands_keep_the_contract(evolve_cli, tmp_path):
    assert evolve_cli("init", tmp_path, "--model", "simulated")[0] == 0
    out, data = tmp_path / "out", tmp_path / "shapes/items.jsonl"
    status, result, progress = evolve_cli("run", tmp_path / "study.yaml", "--out", out)
    assert (status, len(result["runs"]), result["simulated"]) == (0, 2, True)
    assert {"strategy", "seed", "budget", "selected", "holdout", "test", "search_calls"} <= set(
        result["runs"][0]
    )
    assert "calls/s" in progress and "can detect" in progress
    assert (out / "report/index.html").is_file()
    assert evolve_cli("status", out)[1]["done"] and evolve_cli("replay", out)[1]["identical"]
    scoring = ["--data", data, "--model", "simulated", "--split", out / "split.json", "--part", "test"]
    a = evolve_cli("eval", out / "report/winner.yaml", "--out", tmp_path / "a", *scoring)[1]
    b = evolve_cli("eval", "fixed", "--out", tmp_path / "b", *scoring)[1]
    assert (b["items"], b["calls"], b["unanswered"]) == (40, 40, 0)
    assert evolve_cli("compare", tmp_path / "a", tmp_path / "b")[1]["delta"] == pytest.approx(
        a["accuracy"] - b["accuracy"]
    )
    assert evolve_cli("audit", "fixed", "--out", tmp_path / "c", *scoring)[1]["published"] == b["accuracy"]
    assert evolve_cli("init", tmp_path)[0] == 2


def test_init_writes_a_models_folder_relative_to_the_study_but_a_served_name_as_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corrector").mkdir()
    assert 'model: "../corrector"' in evolve.init_study("a", model="corrector").read_text()
    served = evolve.init_study("b", model="corrector", url="http://127.0.0.1:8000/v1")
    assert 'model: "corrector"' in served.read_text()


def test_one_run_is_counted_in_the_singular(study_file, tmp_path):
    study, out = study_file(budgets=[1]), tmp_path / "out"
    assert "1 run to do" in run(study, out, dry_run=True)[1]
    search_study(study, out)
    assert "is identical: 1 run, 1 wave, 1 result." in replay(out)[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sedes": [0]}, "study.yaml: unknown key 'sedes'; did you mean 'seeds'?"),
        ({"search": {"islnds": 2}}, "search: unknown key 'islnds'; did you mean 'islands'?"),
        ({"answerer": None}, "'answerer' is missing"),
        ({"answerer": {"model": "m", "url": "localhost:8000"}}, "not a web address"),
        ({"seeds": [1, 1]}, "repeats a number"),
        ({"strategies": ["fixed", "fixed"]}, "two strategies are called 'fixed'"),
        ({"strategies": [{"use": "fixed", "name": "../up"}]}, "cannot name a strategy"),
        ({"strategies": ["mine.yaml"]}, "mine.yaml"),
        ({"data": "absent.jsonl"}, "absent.jsonl"),
        ({"split": "absent.json"}, "absent.json"),
    ],
)
def test_a_bad_study_gives_one_message_and_writes_nothing(evolve_cli, study_file, tmp_path, change, message):
    status, result, printed = evolve_cli("run", study_file(**change), "--out", tmp_path / "out")
    assert (status, printed.count("error:"), (tmp_path / "out").exists()) == (2, 1, False)
    assert message in result["error"]


def test_a_missing_image_a_wrong_model_and_a_dead_server_fail_before_any_call(
    evolve_cli, study_file, tmp_path
):
    def error(**answerer):
        status, result, _ = evolve_cli("run", study_file(answerer=answerer), "--out", tmp_path / "out")
        assert status == 2
        return result["error"]

    with SimServer(lambda call: Reply("A"), model="served").in_thread() as server, socket.socket() as unused:
        assert "served" in error(model="typo", url=server.url)
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert address in error(model="served", url=f"http://{address}/v1")
        (tmp_path / "data/images/g0-7-0.png").unlink()
        assert "g0-7-0.png" in error(model="served", url=server.url)
        assert server.stats.requests == 0
