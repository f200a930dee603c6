"""The report of a search over readings, built by hand. Its winner was fitted again with the holdout."""

from dataclasses import replace

import pytest
import yaml
from matplotlib.figure import Figure

from evolve import compare
from evolve.records.events import Ablation, Attempt, Combination, ReadingValue, Selection, Usage
from evolve.records.plan import StoredPlan
from evolve.report.budgets import stage_gains
from evolve.report.frontier import cost_points, frontier_table
from evolve.report.paper.methods import study_methods
from evolve.report.pipelines import reading_table
from evolve.report.readings import describe_reading, reading_label
from evolve.report.results import Results
from evolve.report.winner import describe_winner
from evolve.report.write import write_report
from evolve.rules.pipeline.kinds import KINDS

LETTERS, TEXT, PRESENCE, CONTENT = ({"score": s} for s in ("letters", "option_text", "presence", "content"))
NOT = 'has the word "not"'
BY_QUESTION = [
    {"reading": 2, "when": NOT, "weight": -1.5},
    {"reading": 3, "when": "names a frame", "weight": 0.75},
    {"reading": 1, "when": NOT, "weight": -0.25},
]


def pipeline(*readings, **keys):
    return {"rule": "pipeline", "system": "Look.", "readings": list(readings), "combine": "mean"} | keys


def with_right(outcomes, count):
    return tuple(replace(outcome, correct=index < count) for index, outcome in enumerate(outcomes))


@pytest.fixture
def study(build, tmp_path):
    search = {"islands": 5, "cost": 0, "max_cost": 24, "finalists": 1, "alpha": 0.05}
    names = "pipeline", "fixed"
    study = build(tmp_path, strategies=names, seeds=(0,), budgets=(5,), settings={"search": search})
    study.record.strategies["pipeline"] = pipeline(LETTERS)
    run = study.runs[0]
    start, *proposals = run.candidates
    pool = start.outcomes
    start = replace(start, block=pipeline(LETTERS), outcomes=with_right(pool, 4), cost=1.0)
    # The second proposal has other wording at its top level, which its reading then has as its own.
    blocks = pipeline(TEXT), pipeline(PRESENCE, system="See."), pipeline(CONTENT), pipeline(LETTERS, TEXT)
    for index, block in enumerate(blocks):
        attempts = (Attempt("full", "", move="score"),)
        proposals[index] = replace(proposals[index], block=block, outcomes=(), attempts=attempts)

    def combination(name, *readings, **keys):
        return replace(
            proposals[2], hash=name, block=pipeline(*readings, **keys), outcomes=with_right(pool[:10], 9)
        )

    readings = TEXT, PRESENCE | {"system": "See."}, CONTENT
    whole = combination("whole", *readings, LETTERS, combine="fitted", fitted={"weights": [[1, 1, 1, 1]]})
    fitted = {"weights": [[0.5, 1.0, 0.0]], "by_question": BY_QUESTION}
    run.waves[:] = [
        replace(run.waves[0], candidates=(start,), depths=(20,)),
        replace(run.waves[1], candidates=tuple(proposals), depths=(20, 10, 10, 8, 0), combined=whole),
    ]
    tested, holdout = run.selections[5].hash, run.scorings[start.hash, "holdout", "balanced"]
    cheaper = combination("cheaper", TEXT)
    for candidate, tokens, right in ((start, 100, 10), (whole, 900, 36), (cheaper, 200, 30)):
        outcomes = with_right(holdout.outcomes, right)
        run.add(replace(holdout, hash=candidate.hash, outcomes=outcomes, usage=Usage(40, 40 * tokens)))
    for candidate in (whole, cheaper, combination("overflowed", TEXT, CONTENT)):
        run.add(Combination(1, candidate))
    run.add(Combination(1, combination("refit", *readings, combine="fitted", fitted=fitted), "whole"))
    del run.scorings[tested, "holdout", "balanced"]
    for positions in ("published", "balanced"):
        run.add(replace(run.scorings.pop((tested, "test", positions)), hash="refit"))
    run.add(Ablation("refit", (ReadingValue(200, 0.75, 0.8),) * 3, Usage(7, 900)))
    run.add(Selection(5, 1, (), 3, "refit", "the best combination"))
    return study


def test_the_weights_that_depend_on_the_question_are_told_in_sentences(study):
    results = Results(study)
    described = describe_winner(results, results.winner).pipeline
    assert "fitted on the pool and the holdout: 0.5, 1 and 0." in described.decision
    assert "A reading with weight 0 is not run." in described.decision
    assert described.by_question == [
        'For a question that has the word "not", reading 2 has weight -0.5 instead of 1, and so counts '
        "against the option that it finds; reading 1 has weight 0.25 instead of 0.5.",
        "For a question that names a frame, reading 3 is run, with weight 0.75.",
    ]


def test_the_cost_curve_has_the_finalists_as_they_were_scored(study):
    results = Results(study)
    points = [point for point in cost_points(results) if point.run.strategy == "pipeline"]
    roles = [row[6] for row in frontier_table(results, points).rows]
    assert [(p.candidate.hash, p.cost, p.score) for p in points[1:]] == [
        ("cheaper", 200, 0.75),
        ("whole", 900, 0.9),
    ]
    assert roles == ["start", "finalist", "winner, before its last fit"]
    table = reading_table(results, results.winner)
    assert table.note.startswith("Fitted on the pool, the whole pipeline scored 90.00%")
    assert [row[-1] for row in table.rows] == pytest.approx([0.1] * 3)


def test_the_lineage_names_the_proposal_that_first_had_each_reading(study):
    results = Results(study)
    assert describe_winner(results, results.winner).lineage.rows == [
        [1, "option text", 1, 0, 0, "score"],
        [2, "presence, own wording", 2, 1, 0, "score"],
        [3, "content", 3, 2, 0, "score"],
    ]


def test_the_gain_in_the_search_is_on_the_items_that_the_start_and_the_combination_share(study):
    assert stage_gains(Results(study).winner)[0] == pytest.approx(0.9 - 0.4)


def test_the_methods_describe_the_search_that_each_run_made(study):
    text = study_methods(Results(study), None, 3)
    for phrase in (
        "For rules other than pipeline, proposals were written by the built-in mutator and scored on a fixed",
        "Each was scored on 8 to 20 pool items",
        "in the end on 10 pool items",
        "3 were used in the combination at once and 1 was invalid",
        "its holdout score is from before that fit",
        "depended on the question in 1 run",
    ):
        assert phrase in text
    assert (text.count("successive halving"), "discount" in text) == (1, False)


def test_the_page_draws_the_combinations_and_exports_the_last_fit(study, monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    report = write_report(StoredPlan.of(study))
    page, folder = report.path.read_text(), report.path.parent
    assert "90.0% before its last fit" in page
    assert "<li>For a question that names a frame" in page
    winner = (folder / "winner.yaml").read_text()
    assert "fitted again on the pool and the holdout" in winner
    assert yaml.safe_load(winner)["fitted"]["by_question"] == BY_QUESTION
    [dearest] = folder.glob("frontier/*-900-tokens.yaml")
    assert len(yaml.safe_load(dearest.read_text())["readings"]) == 4
    panels = [axes for figure in figures for axes in figure.axes]
    trace = next(axes for axes in panels if axes.get_title() == "pipeline")
    assert trace.lines[0].get_xydata().tolist() == [[0, 20], [5, 90]]


def test_compare_ranks_a_last_fit_by_its_finalist(study, store):
    folder = store(study)
    assert "pipeline as selected at budget 5 (the best on the holdout)" in repr(compare(folder, folder))


def test_every_kind_has_words_and_an_unknown_one_is_given_by_its_name():
    assert not [kind for kind in KINDS if "of the kind" in describe_reading({"score": kind})]
    unknown = {"score": "sketch", "frames": "stacked"}
    assert reading_label(unknown) == "sketch, stacked"
    assert (
        describe_reading(unknown) == "It is a reading of the kind sketch. It has the setting frames: stacked."
    )
    assert "shows all the images" not in describe_reading(PRESENCE)
    reasoned = describe_reading({"score": "reasoned", "think": {"tokens": 512, "samples": 5}})
    assert "A reply has up to 512 tokens. Up to 5 sampled replies vote" in reasoned
