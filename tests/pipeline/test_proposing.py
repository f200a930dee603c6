"""A language model as the proposer of pipelines, and how a race treats what it writes."""

from typing import ClassVar, Literal

import pytest

from evolve import replay_study
from evolve.errors import InputError
from evolve.proposers.patches import apply_patch, block_text
from evolve.proposers.pipeline.guide import reading_guide
from evolve.proposers.pipeline.limits import Limits
from evolve.rules.fixed import Fixed
from evolve.rules.registry import RULES, load_strategy
from evolve.search.space import Space
from evolve.study.checks.preflight import preflight
from evolve.study.prepare import prepare
from evolve.study.settings import load_study
from tests.pipeline.helpers import pipeline

FIRST, SECOND = {"score": "letters", "views": 2}, {"score": "verify", "think": {"tokens": 50}}
PARENT = pipeline(FIRST, SECOND)
EVERY_FEATURE = ("words", "continuations", "thought")
ONE_AT_A_TIME = {"islands": 1, "race": []}


def edit(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"


def limits(features=EVERY_FEATURE, groups=10, **space):
    roles = {"answerer": features, "large": ()}
    return Limits(Space(**space), pipeline("letters"), roles, 24, 768, options=4, pictures=2, groups=groups)


@pytest.mark.parametrize(
    ("old", "new", "readings"),
    [
        ("views: 2", "views: 4", [FIRST | {"views": 4}, SECOND]),
        ("views: 2", "views: 2\nframes: each", [FIRST | {"frames": "each"}, SECOND]),
        (
            "    tokens: 50",
            "    tokens: 9\n  zoom: centre",
            [FIRST, {"score": "verify", "think": {"tokens": 9}, "zoom": "centre"}],
        ),
        ("  views: 2", "  views: 2\n- score: option_text", [FIRST, "option_text", SECOND]),
        ("views: 2", "views: 2\n- score: letters\n  frames: none", [FIRST, {"frames": "none"}, SECOND]),
        ("readings:", "readings:\n  - score: letters\n    views: 3", [{"views": 3}, FIRST, SECOND]),
        ("  - score: letters\n    views: 2", "  - {score: option_text}", ["option_text", SECOND]),
        ("- score: letters\n  views: 2", "", [SECOND]),
        ("combine: mean", "  - score: option_text\ncombine: mean", [FIRST, SECOND, "option_text"]),
        ("    tokens: 50", "    tokens: 50\n- score: letters", [FIRST, SECOND, "letters"]),
    ],
)
def test_an_edit_of_the_readings_may_be_indented_in_any_consistent_way(old, new, readings):
    assert apply_patch(PARENT, edit(old, new)) == pipeline(*readings)


@pytest.mark.parametrize(
    "text",
    ["Answer:", "Think: then pick", "See image #2 first", "{n} of {total}", "*Look*", 'Say "A": no more'],
)
def test_unquoted_wording_inside_a_reading_is_taken_as_written(text):
    written = f"- prefix: {text}\n  caption: {text}\n  think:\n    instructions: {text}\n  system: {text}"
    reading = {"prefix": text, "caption": text, "think": {"instructions": text}, "system": text}
    old = "- score: letters\n  views: 2"
    assert apply_patch(PARENT, edit(old, written)) == pipeline(reading, SECOND)
    whole = f"Here it is.\n```yaml\n{block_text(PARENT).replace(old, written)}```"
    assert apply_patch(PARENT, whole) == pipeline(reading, SECOND)


def test_text_of_several_lines_and_null_are_not_quoted():
    text = "Use this form.\nprefix: Answer: A\n- system: #1"
    block = pipeline({"instructions": text, "prefix": "So:"}, system=text)
    assert apply_patch(PARENT, block_text(block)) == block
    written = "views: 2\nprefix: ~\nsystem: |\n  prefix: a: b\ninstructions: Look,\n  then pick."
    expected = FIRST | {"system": "prefix: a: b", "instructions": "Look, then pick."}
    assert apply_patch(PARENT, edit("views: 2", written)) == pipeline(expected, SECOND)


def test_a_proposer_cannot_write_its_own_weights():
    block = pipeline("letters", "verify", combine="fitted")
    weights = f"fitted:\n  structure: '{block.hash()}'\n  weights: [[1, 9]]\n"
    with pytest.raises(InputError, match="the key 'fitted' may not change"):
        apply_patch(PARENT, block_text(block) + weights)


@pytest.mark.parametrize(
    ("keys", "reading", "message"),
    [
        ({"scores": ["letters"]}, "verify", "score: use one of letters"),
        ({"frames": ["all"]}, {"frames": "each"}, "frames: use one of all"),
        ({"transforms": ["zoom"]}, {"numbered": True}, "numbered: it is not available"),
        ({}, {"max_side": 768}, "max_side: give less than 768"),
        ({"think_tokens": 0}, {"think": True}, "think: it is not available"),
        ({}, {"think": {"samples": 4}}, "think: the limits are 256 tokens and 3 samples"),
        ({"examples": 1}, {"examples": 2}, "examples: the limit is 1"),
        ({"groups": 3}, {"examples": 3}, "examples: the limit is 2"),
        ({"models": ["answerer"]}, {"model": "large"}, "model: use one of answerer"),
        ({}, {"model": "huge"}, "model: use one of answerer, large"),
        ({}, {"model": "large", "think": True}, "think is not available with this model"),
        ({}, {"prefix": "Answer:"}, "it repeats reading 1"),
    ],
)
def test_a_reading_outside_the_limits_is_refused_by_number_and_key(keys, reading, message):
    with pytest.raises(InputError, match=f"^reading 2: {message}"):
        limits(**keys).check(pipeline("letters", reading))


def test_the_space_does_not_apply_to_the_readings_of_the_start():
    narrow = limits(scores=["verify"])
    narrow.check(pipeline("letters", "verify"))
    with pytest.raises(InputError, match="reading 1: score: use one of verify"):
        narrow.check(pipeline({"views": 2}, "verify"))


def test_the_guide_offers_only_what_the_space_and_the_backends_allow():
    def offered(guide):
        return dict(line[2:].partition("):")[0].split(" (") for line in guide.splitlines() if line[0] == "-")

    everything = offered(reading_guide(limits()))
    assert (everything["score"], everything["model"]) == (
        "letters or option_text or verify",
        "answerer or large",
    )
    narrow = offered(reading_guide(limits(("words",), groups=3, frames=["all"], transforms=["zoom"])))
    assert (narrow["score"], narrow["examples"]) == ("letters or verify", "0 to 2")
    assert everything.keys() - narrow.keys() == {"length", "pool", "max_side", "numbered", "think"}


def test_a_language_model_is_told_its_errors_and_what_each_reading_is_worth(studies, scripted):
    proposer = scripted(
        edit("- score: letters", "- score: letters\n- score: verify"),
        edit("- score: letters", "- score: letters\n- score: option_text\n  prefix: It is:"),
        [{"score": "option_text", "prefix": "It is:"}],
    )
    search = ONE_AT_A_TIME | {"space": {"scores": ["letters", "option_text"]}}
    [run] = studies.run(
        answerer=studies.simulated(gains={}), proposer=proposer.settings, search=search, budgets=[2]
    ).runs
    start, both, text = run.candidates
    error = "reading 2: score: use one of letters, option_text."
    assert [(attempt.kind, attempt.error) for attempt in both.attempts] == [("diff", error), ("diff", None)]
    assert (text.status, text.attempts[0].kind) == ("scored", "full")
    assert f"Your last reply could not be used: {error}" in proposer.prompts[1]
    assert "- score (letters or option_text)" in proposer.prompts[0]
    assert not any("fitted:" in prompt or "weights:" in prompt for prompt in proposer.prompts)

    wrong, text_wrong = ({o.id for o in candidate.outcomes if not o.correct} for candidate in (start, text))
    assert (
        f'1. {{"score": "letters"}}: {1 - len(wrong) / 16:.0%} right alone, cost 1.0' in proposer.prompts[2]
    )
    overlap = f"; it shares its errors {len(wrong & text_wrong) / len(text_wrong):.0%} with 1."
    assert f"{1 - len(text_wrong) / 16:.0%} right alone, cost {text.cost:.1f}{overlap}" in proposer.prompts[2]
    assert replay_study(studies.home / "out").waves == 2


def test_after_two_failures_the_instructions_that_are_in_use_are_reworded(studies, scripted):
    proposer = scripted("No.", "Still no.", 'Name the finding."')
    keys = {"start": {"readings": ["option_text"]}, "search": ONE_AT_A_TIME, "budgets": [1]}
    [run] = studies.run(proposer=proposer.settings, **keys).runs
    assert run.candidates[1].block["text_instructions"] == "Name the finding."
    assert "ask for a short answer in words" in proposer.prompts[2]


def test_candidates_of_known_readings_make_no_call_and_are_never_pruned(studies, scripted):
    blind = {"frames": "none"}
    proposer = scripted([blind], ["letters"], [blind, "letters"], ["letters", blind])
    start = {"readings": ["option_text", "letters", blind]}
    [run] = studies.run(proposer=proposer.settings, start=start, search={"islands": 4}, budgets=[4]).runs
    assert [(c.status, len(c.outcomes)) for c in run.waves[1].candidates] == [("scored", 16)] * 4
    assert run.waves[1].answerer.calls == 0
    assert min(c.fitness for c in run.candidates) < run.candidates[0].fitness - 0.2


def test_cost_follows_each_models_price_and_a_candidate_above_the_cap_is_invalid(studies, scripted):
    proposer = scripted([{"model": "large"}], [{}, {"model": "large"}], [{"model": "large", "views": 2}])
    keys = {
        "answerer": studies.answerer | {"price": 2},
        "models": {"large": studies.simulated(seed=1) | {"price": 6}},
    }
    [run] = studies.run(
        proposer=proposer.settings, search=ONE_AT_A_TIME | {"max_cost": 4}, budgets=[3], **keys
    ).runs
    assert [candidate.cost for candidate in run.candidates] == [1, 3, 4, None]
    assert run.candidates[3].error == "it costs 6.0 times the start's tokens, and `max_cost` is 4"
    assert replay_study(studies.home / "out").waves == 3


def test_a_reading_that_overflows_makes_only_its_own_candidates_invalid(studies, scripted):
    zoomed = {"zoom": "quadrants"}
    proposer = scripted([zoomed], ["letters", zoomed], [{"views": 2}])
    keys = {"answerer": studies.serve(max_context=400).settings, "proposer": proposer.settings}
    [run] = studies.run(search={"race": []}, budgets=[3], **keys).runs
    errors = sorted(candidate.error or "" for candidate in run.candidates[1:])
    assert [error[:6] for error in errors] == ["", "Item '", "Item '"]
    assert "maximum context length" in errors[1]
    assert replay_study(studies.home / "out").waves == 1


def test_a_start_that_overflows_ends_the_study_and_names_the_item(studies):
    with pytest.raises(InputError, match=r"Item 's0-\d+'.*maximum context length"):
        studies.run(
            answerer=studies.serve(max_context=400).settings, start={"readings": [{"zoom": "quadrants"}]}
        )


class WithLists(Fixed):
    """A rule from another package."""

    frozen_keys: ClassVar[tuple[str, ...]] = (*Fixed.frozen_keys, "kept")

    rule: Literal["with_lists"]
    hints: tuple[str, ...] = ()
    limit: int | None = None
    kept: tuple[str, ...] = ()


def test_keys_that_the_mutator_cannot_change_are_warned_of_once(studies, install_rule, caplog):
    install_rule("with_lists", WithLists)
    block = load_strategy("fixed").plain() | {"rule": "with_lists"}
    added = [{"use": block, "name": name} for name in "ab"]
    for keys in ({"strategies": [*added, *RULES]}, {"strategies": added, "proposer": {"model": "simulated"}}):
        preflight(prepare(load_study(studies.write(**keys)), studies.home / "out"))
    assert caplog.text.count("mutator cannot change") == 1
    assert "cannot change `hints`, `limit` of the rule with_lists" in caplog.text
