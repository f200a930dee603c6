"""The report's cases and `evolve item` show what each reading said, and those votes give the answer."""

import numpy as np
import pytest

from evolve import look_up_item
from evolve.report.cases import study_cases
from evolve.report.results import Results
from evolve.report.thumbnails import PageImages


def test_each_case_has_the_votes_and_weights_that_made_its_answer(studies, tmp_path):
    start = {"readings": ["letters", "option_text", "presence"], "combine": "fitted"}
    results = Results(studies.run(start=start, budgets=[0]))
    cases = study_cases(results, results.winner, PageImages(tmp_path, embed=False))
    assert len(cases.rows) == 14
    for row in cases.rows:
        assert [vote.weight for vote in row.winner.readings] == results.winner.start.block["fitted"][
            "weights"
        ][0]
        votes = [vote for vote in row.winner.readings if vote.probabilities]
        sums = sum(vote.weight * np.log(np.maximum(vote.probabilities, 5e-4)) for vote in votes)
        assert row.item.letters[sums.argmax()] == row.winner.prediction
    row = cases.rows[0]
    for use, line in zip(look_up_item(tmp_path / "out", row.item.id).readings, row.lines[:3], strict=True):
        assert line.label.endswith(use.label) and line.weight == use.weight
        assert line.cells == [f"{share:.0%}" for share in use.probabilities.values()]
        assert line.cells[0] in str(use)


def test_an_item_says_whether_the_winner_fixed_it(studies, tmp_path):
    results = Results(studies.run())
    cases = study_cases(results, results.winner, PageImages(tmp_path, embed=False))
    fixed = next(row for row in cases.rows if row.change == "fixed")
    assert fixed.winner.correct and not fixed.start.correct
    assert "Against the start: fixed." in str(look_up_item(tmp_path / "out", fixed.item.id))


def test_a_case_is_priced_with_its_shared_prompts_as_cached(studies):
    results = Results(studies.run(start={"readings": ["verify"]}, budgets=[0]))
    usage = results.winner.scoring("test").usage
    uncached = (usage.prompt_tokens + 4 * usage.completion_tokens) / 14
    assert results.winner.cost_per_item("test") == pytest.approx(0.6 * uncached, rel=0.35)
