"""Combining readings, stopping early, and fitting the weights."""

import asyncio
from math import prod

import numpy as np
import pytest

from evolve.data.images.prepare import ImagePrep, ImageStore
from evolve.data.reader import read_items
from evolve.evaluation.cases import present
from evolve.evaluation.evaluator import Evaluator, Trial
from evolve.evaluation.readings import ReadingTable
from evolve.models.prices import TokenPrices
from evolve.models.types import Reply
from evolve.rules.pipeline.combine import ScoreMatrix, combined
from evolve.rules.pipeline.fitted import Fitted
from evolve.stats.logit import Term, fit
from evolve.stats.objective import ACCURACY
from evolve.stats.stepwise import Logit
from tests.pipeline.helpers import decide, logs, pipeline, probabilities, question

ROWS = [(0.9, 0.05, 0.05), (0.3, 0.4, 0.3), (0.1, 0.5, 0.4)]


def scripted(rows, weights=None, by_question=(), **keys):
    """Returns a pipeline with a reading for each row, and a model that gives each reading its row."""
    block = pipeline(*({"prefix": str(number)} for number in range(len(rows))), **keys)
    if weights:
        fitted = Fitted(structure=block.hash(), weights=weights, by_question=by_question)
        block = block.model_copy(update={"fitted": fitted})

    def answer(call):
        # The follow-up to an unclear reply has a prefix of its own.
        row = rows[int(call.prefix)] if call.prefix.isdigit() else None
        return Reply("", logs(*row)) if row else Reply("No idea.")

    return block, answer


def weighted_product(rows, weights):
    products = [prod(p**w for p, w in zip(c, weights, strict=True)) for c in zip(*rows, strict=True)]
    return pytest.approx([value / sum(products) for value in products], abs=1e-4)


def test_mean_averages_the_probabilities_of_the_readable_readings():
    assert probabilities(*scripted(ROWS)) == pytest.approx([1.3 / 3, 0.95 / 3, 0.75 / 3], abs=1e-4)
    assert probabilities(*scripted([ROWS[0], None, ROWS[1]])) == pytest.approx([0.6, 0.225, 0.175], abs=1e-4)


def test_majority_counts_votes_and_breaks_ties_by_probability():
    assert decide(*scripted(ROWS, combine="majority"))[0].choice == 1
    assert decide(*scripted([(0.4, 0.3, 0.3), None, (0.1, 0.1, 0.8)], combine="majority"))[0].choice == 2


@pytest.mark.parametrize("combine", ["mean", "majority", "fitted"])
def test_an_item_with_no_readable_reading_is_unanswered(combine):
    decision, calls = decide(*scripted([None, None], combine=combine, stop_at=0.1))
    assert (decision.choice, decision.logprobs) == (None, None)
    assert [call.prefix for call in calls] == ["0", "Answer:", "1", "Answer:"]


def test_fitted_is_a_weighted_product_in_which_a_weight_may_be_negative():
    weights = (0.5, 2.0, -1.0)
    assert probabilities(*scripted(ROWS, (weights,), combine="fitted")) == weighted_product(ROWS, weights)


@pytest.mark.parametrize(("stop_at", "used"), [(0.55, 1), (0.7, 2), (0.95, 3)])
def test_a_cascade_stops_once_the_weights_of_a_prefix_are_confident(stop_at, used):
    # The leader has 0.61 after one reading, and 0.81 after two.
    rows, weights = [(0.5, 0.25, 0.25), (0.1, 0.8, 0.1), (0.2, 0.2, 0.6)], ((1.64,), (0.5, 1.18), (1, 1, 3))
    block, answer = scripted(rows, weights, combine="fitted", stop_at=stop_at)
    assert len(decide(block, answer)[1]) == used
    assert probabilities(block, answer) == weighted_product(rows[:used], weights[used - 1])


@pytest.mark.parametrize(
    ("text", "weights"),
    [("Which?", (1, 0, 0)), ("Which is not?", (-0.5, 0, 0)), ("Which is not in image 1?", (-0.5, 0, 2))],
)
def test_the_weights_of_a_questions_traits_add_up_and_a_reading_without_weight_is_not_run(text, weights):
    extras = [
        {"reading": 1, "when": 'has the word "not"', "weight": -1.5},
        {"reading": 3, "when": "names a frame", "weight": 2},
    ]
    block, answer = scripted(ROWS, ((1, 0, 0),), extras, combine="fitted")
    assert probabilities(block, answer, question(text=text)) == weighted_product(ROWS, weights)
    calls = decide(block, answer, question(text=text))[1]
    assert [int(call.prefix) for call in calls] == np.flatnonzero(weights).tolist()


@pytest.mark.parametrize("method", ["mean", "majority", "fitted"])
def test_an_option_that_an_item_lacks_gets_no_probability(method):
    rows = [[logs(0.6, 0.4), logs(0.1, 0.9)], [logs(*row) for row in ROWS[:2]]]
    shares = np.exp(combined(ScoreMatrix.of(rows, [2, 3]), method))
    assert (shares[0, 2], shares.sum(1).tolist()) == (0, pytest.approx([1, 1]))


def evaluator_and_cases(studies, count=20):
    items = read_items(studies.data)[:count]
    return Evaluator(ImageStore(ImagePrep()).pictures, {item.id: item for item in items}), present(
        items, "balanced"
    )


def fitted_by_hand(studies, block, count=20):
    evaluator, cases = evaluator_and_cases(studies, count)
    simulator = studies.simulator(ability=0, gains={"option_text": 3}, own_noise={"option_text": 1})
    return asyncio.run(evaluator.fit(block, cases, simulator.complete)).fitted


def test_a_written_pipeline_gets_a_weight_for_each_reading_and_each_place_to_stop(studies):
    [[letters, text]] = fitted_by_hand(studies, pipeline("letters", "option_text", combine="fitted")).weights
    assert text > 2 * abs(letters)
    cascade = fitted_by_hand(studies, pipeline("letters", "option_text", combine="fitted", stop_at=0.9))
    assert (len(cascade.weights[0]), cascade.weights[1]) == (1, (letters, text))


def test_with_too_few_groups_the_weights_are_equal(studies):
    assert fitted_by_hand(studies, pipeline("letters", "option_text", combine="fitted"), 8).weights == (
        (0.5, 0.5),
    )


def test_choosing_examples_makes_no_call(studies, sent):
    assert (len(fitted_by_hand(studies, pipeline({"examples": 2})).examples), sent) == (3, [])


def filled_table(studies, block, prices):
    evaluator, cases = evaluator_and_cases(studies)
    table, ask = ReadingTable(block, cases, cases, evaluator, prices, ACCURACY), studies.simulator().complete

    async def fill():
        for depth in (8, 20):
            await table.fill(dict.fromkeys(block.worded_readings, depth), ask)

    asyncio.run(fill())
    return table


def test_the_search_scores_a_combination_as_its_strategy_decides(studies):
    def changes(number):
        return (
            {"question": f"Is case {number} odd?", "options": ["Yes", "No"], "answer": "A"}
            if number % 4 > 1
            else {}
        )

    studies.use_items(20, 2, 2, changes=changes)
    block = pipeline({"score": "verify", "think": True}, {"views": 2}, "content", {"examples": 1}, {})
    table, readings = filled_table(studies, block, {None: 1}), block.worded_readings
    sample, polar = table.sample(readings, 20, 1), 1 + table.labelled.names.index("has yes and no as options")
    terms = Term(1), Term(4), Term(0, polar), Term(2), Term(1, polar), Term(3)
    model = Logit(terms, fit(sample, terms))
    expected = table.outcomes(readings, model.runs(sample), sample.logprobs(terms, model.weights))
    trial = Trial(table.pipeline(readings, model, 20, ImagePrep()), table.cases, studies.simulator().complete)
    outcomes = asyncio.run(evaluator_and_cases(studies)[0].evaluate_one(trial))
    # The plain reading is one of the two rotations. One call has the example, and three verify or ask frames.
    assert {outcome.calls for outcome in outcomes} == {6}
    for ours, theirs in zip(outcomes, expected, strict=True):
        assert (ours.prediction, ours.calls) == (theirs.prediction, theirs.calls)
        assert ours.logprobs == pytest.approx(theirs.logprobs, abs=5e-3)


def test_a_readings_cost_is_the_priced_tokens_of_its_calls(studies, sent):
    block = pipeline({"views": 2}, {"think": True, "model": "large"})
    prices = {None: TokenPrices(new=1, generated=1), "large": TokenPrices(new=5, generated=5)}
    table, answer = filled_table(studies, block, prices), studies.simulator().answer
    own, large = (
        sum(
            answer(call).prompt_tokens + answer(call).completion_tokens
            for call in sent
            if call.model == model
        )
        for model in (None, "large")
    )
    assert table.costs(block.worded_readings, 20).sum(1).tolist() == pytest.approx([own, 5 * large])
