import pytest

from evolve import estimate_study
from evolve.errors import RunError
from evolve.records.calls import Reply


def test_an_unreadable_start_is_named_once_before_the_search_spends_its_calls(search, serve, caplog):
    server = serve(lambda call: Reply("Let me look at the images"), logprobs=False)
    with pytest.raises(RunError, match="cap"):
        search(answerer=server.settings, seeds=[0, 1], budgets=[30], max_calls=120)
    assert caplog.text.count("The start of order_vote: no answer could be read for 24 of 24 items") == 1


def test_a_dry_run_finds_a_wrong_name_for_the_proposer(study_file, serve, tmp_path, caplog):
    study = study_file(proposer={"model": "writer", "url": serve().url})
    assert estimate_study(study, tmp_path / "out").calls > 0
    assert "a real run would stop here" in caplog.text
    assert "does not serve the model 'writer'" in caplog.text
