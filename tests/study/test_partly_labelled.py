"""A study of partly labelled data prints the command that answers the other rows."""

import json
import shlex

import pytest

from evolve import DataSource, predict, read_items
from evolve.models.simulated.items import write_items
from evolve.models.simulated.model import Simulator
from evolve.models.simulated.server import SimServer
from evolve.study.settings import load_study
from evolve.study.unlabelled import _model_flags


@pytest.mark.parametrize("folds", [{}, {"folds": 2}], ids=["study", "folds"])
def test_the_printed_command_answers_exactly_the_unlabelled_rows(
    folds, home, write_study, evolve_cli, monkeypatch
):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.chdir(home.parent)
    whole = write_items(home / "more", 40, images=1)
    rows = [json.loads(line) for line in whole.read_text().splitlines()]
    for number, row in enumerate(rows):
        row["my key"] = row.pop("answer") * (number % 5 > 0)
    (data := whole.with_name("partly.jsonl")).write_text("".join(json.dumps(row) + "\n" for row in rows))
    source = {
        "path": "more/partly.jsonl",
        "columns": {"answer": "my key"},
        "skip_open": True,
        "answer_base": 0,
    }
    with SimServer(Simulator(read_items(whole)).answer).in_thread() as server:
        answerer = {"model": "simulated", "url": server.url, "patience": 5, "revision": "r1"}
        study = write_study(data=source, answerer=answerer, budgets=[0], split={}, **folds)
        status, result, _ = evolve_cli("run", study, "--out", "my out")
        [advice] = result["advice"]
        sentence, command = advice.split("\n")
        assert (status, sentence) == (0, "To answer the 8 rows without a gold answer:")
        status, result, _ = evolve_cli(*shlex.split(command)[1:])
        assert (status, result["items"], result["unanswered"]) == (0, 8, 0)
        lines = (home.parent / result["predictions"]).read_text().splitlines()
        assert [json.loads(line)["id"] for line in lines] == [row["id"] for row in rows[::5]]
        if not folds:
            given = DataSource(**source | {"path": data})
            assert predict("fixed", given, "test", answerer, split="my out/split.json").with_gold > 0


def test_a_password_in_an_address_is_not_printed(write_study):
    answerer = {"model": "m", "url": ["http://me:secret@127.0.0.1:9/v1", "http://127.0.0.1:9/v1?key=secret"]}
    assert list(_model_flags(load_study(write_study(answerer=answerer)))) == [
        "--model",
        "m",
        *["--url", "URL"] * 2,
    ]
