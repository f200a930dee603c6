"""The report of a pipeline study that is built by hand."""

from dataclasses import replace

import pytest
import yaml

from evolve.records.events import Ablation, Attempt, Candidate, ReadingValue, Usage
from evolve.records.plan import StoredPlan
from evolve.report.budgets import scoring_cost_table
from evolve.report.changes import describe_changes
from evolve.report.diagnostics import study_warnings
from evolve.report.frontier import cost_points
from evolve.report.pipelines import reading_table
from evolve.report.readings import reading_label
from evolve.report.results import Results
from evolve.report.summary import summary_text
from evolve.report.winner import describe_winner
from evolve.report.write import write_report
from evolve.rules.pipeline.reading import Reading
from evolve.rules.registry import complete_block

LETTERS, TEXT = {"score": "letters"}, {"score": "option_text", "frames": "each", "pool": "max"}
BLIND = {"score": "letters", "frames": "none"}
LARGE = {"score": "verify", "think": {"tokens": 64, "samples": 3}, "model": "large"}
CASCADE = {
    "readings": [TEXT, BLIND, LARGE],
    "combine": "fitted",
    "stop_at": 0.9,
    "fitted": {"structure": "0", "weights": [[1.0], [1.5, -0.5], [1.25, -0.75, 2.0]]},
}
# By generation: the keys, the cost on the mini, the tokens for a holdout item, and how many of 40 are right.
FINALISTS = {
    0: ({"readings": [LETTERS]}, 1.0, 100, 20),
    1: ({"readings": [TEXT]}, 2.0, 200, 28),
    2: ({"readings": [LARGE]}, 9.0, 300, 26),
    3: (CASCADE, 12.0, 700, 36),
}


def pipeline(**keys):
    return {"rule": "pipeline", "system": "Look.", "combine": "mean", "stop_at": None} | keys


@pytest.fixture
def study(build, tmp_path):
    settings = {"models": {"large": {"model": "a-large-model"}}, "prices": {"large": 3.0}}
    study = build(tmp_path, strategies=("pipeline", "fixed"), seeds=(0,), budgets=(5,), settings=settings)
    study.record.strategies["pipeline"] = pipeline(readings=[LETTERS])
    run, candidates = study.runs[0], study.runs[0].candidates
    template = run.scorings[candidates[0].hash, "holdout", "balanced"]
    for generation, (keys, cost, tokens, right) in FINALISTS.items():
        attempts = (Attempt("full", "", move="recombine"),) if generation else ()
        candidate = replace(candidates[generation], block=pipeline(**keys), cost=cost, attempts=attempts)
        candidates[generation] = candidate
        outcomes = tuple(replace(o, correct=index < right) for index, o in enumerate(template.outcomes))
        run.add(replace(template, hash=candidate.hash, outcomes=outcomes, usage=Usage(40, 40 * tokens)))
    run.waves[:] = [
        replace(wave, candidates=tuple(candidates[c.generation] for c in wave.candidates))
        for wave in run.waves
    ]
    run.add(replace(run.selections[5], finalists=(3, 1, 2)))
    values = ReadingValue(200, 0.7, 0.75), ReadingValue(30, 0.25, 0.925), ReadingValue(300, 0.65, None)
    run.add(Ablation(candidates[3].hash, values, Usage(7, 900)))
    return study


def winner_of(study):
    results = Results(study)
    return describe_winner(results, results.winner)


def test_the_winner_is_described_in_words_without_its_fitted_state(study):
    winner = winner_of(study)
    first, second, third = winner.pipeline.readings
    assert "each image in a call of its own, and takes each option's highest score" in first
    assert "It shows no image. It asks the answerer (a-model)." in second
    assert "up to 64 tokens of reasoning, in 3 sampled chains" in third and "(a-large-model)" in third
    for words in ("1.25, -0.75 and 2.", "in reading 2 counts against", "90%", "1.5 and -0.5 after reading 2"):
        assert words in winner.pipeline.decision
    assert ("+", "combine: fitted") in winner.diff
    assert "weights" not in winner.block + str(winner.diff)
    assert winner.lineage.rows[1][3] == "recombine"
    assert winner.lineage.rows[1][4].startswith("combine from mean to fitted; stop_at from none to 0.9;")


def test_the_weights_of_classes_are_described(study):
    by_class = [{"option": "one", "weight": 0.5}, {"option": "two", "weight": -0.5}]
    study.runs[0].candidates[3].block["fitted"] = CASCADE["fitted"] | {"by_class": by_class}
    assert "+0.5 for 'one' and -0.5 for 'two'" in winner_of(study).pipeline.decision


def test_every_key_of_a_reading_shows_in_its_label_and_its_description(study):
    changes = [{"views": 3}, {"frames": "montage"}, {"max_side": 99}, {"zoom": "centre"}, {"numbered": True}]
    changes += [
        {"score": "verify"},
        {"score": "option_text"},
        {"score": "option_text", "length": "per_token"},
    ]
    changes += [{"frames": frames} for frames in ("each", "named", "reversed", "described", "none")]
    changes += [{"frames": "each", "pool": "max"}, {"zoom": "quadrants"}, {"think": True}, {"examples": 2}]
    changes += [{"score": score} for score in ("presence", "content", "agreement")]
    changes += [{"score": "reasoned", "think": think} for think in (True, {"samples": 3})]
    changes += [{"model": "large"}, {"system": "Hm."}, {}]
    assert set().union(*changes) | {"caption", "instructions", "prefix"} == set(Reading.model_fields)
    labels, texts = set(), set()
    for keys in changes:
        [reading] = complete_block({"rule": "pipeline", "readings": [keys]}, "test").plain()["readings"]
        study.runs[0].candidates[3].block.update(pipeline(readings=[reading], fitted=None))
        labels.add(reading_label(reading))
        texts.update(winner_of(study).pipeline.readings)
    assert len(labels) == len(texts) == len(changes)


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ([LETTERS], [LETTERS, BLIND], "added reading 2 (letters, no images)"),
        ([BLIND, LETTERS], [LETTERS], "removed the parent's reading 1 (letters, no images)"),
        ([BLIND, LETTERS], [LETTERS, BLIND], "put the parent's readings in the order 2 and 1"),
        ([TEXT, BLIND], [TEXT, LETTERS | {"views": 2}], "reading 2: dropped frames none, set views to 2"),
        ([LARGE], [LARGE | {"think": {"tokens": 32, "samples": 3}}], "reading 1: think.tokens from 64 to 32"),
        ([TEXT, LETTERS], [BLIND, TEXT], "reading 1, which was the parent's reading 2: set frames to none"),
        ([LETTERS], [LETTERS | {"system": "A long text."}], "reading 1: reworded system"),
    ],
)
def test_changes_inside_the_readings_are_named(before, after, words):
    parent, child = (
        Candidate(0, None, None, "scored", block=pipeline(readings=readings, fitted={"structure": readings}))
        for readings in (before, after)
    )
    assert describe_changes(parent, child) == words


def test_each_reading_has_its_price_and_the_fall_without_it(study):
    results = Results(study)
    assert [row[2:] for row in reading_table(results, results.winner).rows] == [
        [1.25, 200, 200, 0.7, 0.75, pytest.approx(0.15)],
        [-0.75, 30, 30, 0.25, 0.925, pytest.approx(-0.025)],
        [2.0, 300, 900, 0.65, None, None],
    ]
    assert scoring_cost_table(results).rows[0][2:] == [160, 52000, 480, 48480, 0, 0, 7, 900]


def test_the_frontier_is_chosen_by_priced_tokens_and_the_holdout_alone(study):
    run = study.runs[0]
    results = Results(study)
    for key in [key for key in run.scorings if key[1] == "test"]:
        del run.scorings[key]
    points = cost_points(results)
    assert [(p.cost, p.score, p.file, p.winner) for p in points if p.run is run] == [
        (100, 0.5, "frontier/01-100-tokens.yaml", False),
        (200, 0.7, "frontier/03-200-tokens.yaml", False),
        (900, 0.65, "", False),
        # Its models differ in price, so this is 12 times the start's cost.
        (1200, 0.9, "frontier/04-1200-tokens.yaml", True),
    ]
    assert sorted((p.candidate.generation, p.cost) for p in points if p.run is not run) == [
        (0, 101),
        (3, 101),
    ]


def test_the_report_describes_the_winner_and_exports_the_frontier(study, undrawn):
    report = write_report(StoredPlan.of(study))
    page, folder = report.path.read_text(), report.path.parent
    assert (
        "3 ways of asking: it scores each option's text image by image, asks without the" in report.summary[0]
    )
    assert "did not record the readings" in page
    assert "large: a-large-model, price 3" in page
    assert yaml.safe_load((folder / "frontier/03-200-tokens.yaml").read_text())["readings"] == [TEXT]
    assert "estimated from the search" in (folder / "tables/frontier.tex").read_text()
    assert "Search tokens" in summary_text(StoredPlan.of(study))


def test_one_simulated_model_labels_the_study_without_calling_the_others_simulated(study, undrawn):
    study.record.settings["models"]["large"]["model"] = "simulated"
    study = replace(study, record=replace(study.record, simulated=True))
    report = write_report(StoredPlan.of(study))
    assert report.answers[0].startswith("[simulated]")
    assert "Simulated in part." in report.path.read_text()
    assert summary_text(StoredPlan.of(study)).startswith("SIMULATED: at least one model")


def test_one_reading_that_is_stuck_on_a_letter_is_not_blamed_on_the_pipeline(study):
    for run in study.runs:
        for scoring in list(run.scorings.values()):
            run.add(replace(scoring, outcomes=tuple(replace(o, shown="A") for o in scoring.outcomes)))
    assert [w.split(",")[0] for w in study_warnings(Results(study)) if "the same letter" in w] == ["fixed"]
