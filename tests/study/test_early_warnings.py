import socket

import pytest

from evolve import estimate_study
from evolve.errors import InputError, RunError
from evolve.models.http import capabilities
from evolve.models.types import Reply


def test_an_unreadable_start_is_named_once_before_the_search_spends_its_calls(search, serve, caplog):
    server = serve(lambda call: Reply("Let me look at the images"), logprobs=False)
    # The cap covers the starts, with their follow-ups and their check without images, but not the search.
    with pytest.raises(RunError, match="cap"):
        search(answerer=server.settings, seeds=[0, 1], budgets=[30], max_calls=400)
    assert caplog.text.count("The start of order_vote: no answer could be read for 24 of 24 items") == 1


@pytest.fixture
def closed_url():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}/v1"


@pytest.mark.parametrize("role", ["answerer", "proposer"])
def test_a_dry_run_refuses_a_name_that_the_server_does_not_know(study_file, serve, tmp_path, role):
    keys = {"answerer": {"model": "m", "serve": True}, role: {"model": "typo", "url": serve().url}}
    with pytest.raises(InputError, match="does not serve the model 'typo'"):
        estimate_study(study_file(**keys), tmp_path / "out")


@pytest.mark.parametrize(("role", "timed"), [("answerer", False), ("proposer", True)])
def test_a_dry_run_counts_the_calls_where_a_server_is_out_of_reach(
    study_file, closed_url, tmp_path, caplog, monkeypatch, role, timed
):
    monkeypatch.setattr(capabilities, "_SILENT_SECONDS", 0.05)
    estimate = estimate_study(study_file(**{role: {"model": "m", "url": closed_url}}), tmp_path / "out")
    assert (estimate.calls > 0, estimate.seconds is not None) == (True, timed)
    assert "a real run on this node would stop here: cannot reach" in caplog.text


def test_a_dry_run_keeps_to_the_cap(study_file, serve, evolve_cli, tmp_path):
    server = serve()
    command = "run", study_file(answerer=server.settings), "--out", tmp_path / "out", "--dry-run"
    status, estimate, _ = evolve_cli(*command, "--max-calls", 3)
    assert (status, estimate["sample_calls"], server.stats.answered) == (0, 3, 3)
    status, _, message = evolve_cli(*command, "--max-calls", 0)
    assert (status, "max_calls: Input should be greater than or equal to 1" in message) == (2, True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seeds": []}, "seeds: the list is empty; give at least one, or delete the line$"),
        ({"seeds": [2**64]}, "seeds: 18446744073709551616 is too large"),
        (
            {"strategies": [{"rule": "fixed"}]},
            "unknown key 'rule'; the keys are use, name, mini, metadata, baseline$",
        ),
    ],
)
def test_a_bad_list_gives_one_cause(search, keys, message):
    with pytest.raises(InputError, match=message):
        search(**keys)
