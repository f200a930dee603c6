"""A language model as the proposer of pipelines, and how a race treats what it writes."""

from typing import ClassVar, Literal

import pytest

from evolve import replay_study
from evolve.errors import InputError
from evolve.proposers.patches import apply_patch, block_text
from evolve.proposers.pipeline.guide import reading_guide
from evolve.proposers.pipeline.limits import Limits
from evolve.proposers.pipeline.moves import crossed, variants
from evolve.records.events import accuracy
from evolve.rules.fixed import Fixed
from evolve.rules.registry import RULES, load_strategy
from evolve.search.space import Space
from evolve.study.checks.preflight import preflight
from evolve.study.prepare import prepare
from evolve.study.settings import load_study
from tests.pipeline.helpers import QUESTION, pipeline, readings_tried

FIRST, SECOND = {"score": "letters", "views": 2}, {"score": "verify", "think": {"tokens": 50}}
PARENT = pipeline(FIRST, SECOND)
EVERY_FEATURE = ("words", "continuations", "thought")
ONE_AT_A_TIME = {"islands": 1, "race": []}


def edit(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"


def limits(features=EVERY_FEATURE, groups=10, **space):
    roles = {"answerer": features, "large": ()}
    return Limits(Space(**space), pipeline("letters"), roles, 24, 768, [QUESTION], groups, think_tokens=64)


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
        ({}, {"think": {"samples": 6}}, "think: the limits are 2048 tokens and 5 samples"),
        ({"examples": 1}, {"examples": 2}, "examples: the limit is 1"),
        ({"groups": 3, "examples": 4}, {"examples": 3}, "examples: the limit is 2"),
        ({}, {"examples": 1}, "examples: it is not available"),
        ({"models": ["answerer"]}, {"model": "large"}, "model: use one of answerer"),
        ({}, {"model": "huge"}, "model: use one of answerer, large"),
        ({}, {"model": "large", "think": True}, "think is not available with this model"),
        ({}, "agreement", "score: use one of letters, option_text, presence, content, reasoned, verify"),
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


def test_the_guide_offers_only_what_the_space_the_backends_and_the_questions_allow():
    def offered(guide):
        lines = guide.partition("The values of")[0].splitlines()[1:]
        return dict(line[2:].partition("):")[0].split(" (") for line in lines)

    everything = offered(reading_guide(limits(frames=["all", "each"], examples=4)))
    assert everything["score"] == "letters or option_text or presence or content or reasoned or verify"
    assert everything["model"] == "answerer or large"
    assert everything["think"].endswith("2048 tokens, of which this model needs about 64")
    space = {"frames": ["all"], "transforms": ["zoom"], "think_tokens": 0, "examples": 4}
    guide = reading_guide(limits(("words",), groups=3, **space))
    narrow = offered(guide)
    assert (narrow["score"], narrow["examples"]) == ("letters or presence or verify", "0 to 2")
    assert everything.keys() - narrow.keys() == {"length", "pool", "max_side", "numbered", "think"}
    assert "- presence asks each frame alone" in guide and "- content" not in guide


def test_a_cross_joins_two_changes_and_keeps_the_instructions_of_its_score():
    each = {"frames": "each", "system": "Look."}
    readings = {}, "option_text", each, each | {"score": "option_text"}, {"instructions": "Choose."}
    origin, text, each, both, reworded = pipeline(*readings).worded_readings
    wide = limits(frames=["all", "each"])
    assert crossed(text, each, origin, wide) == crossed(each, text, origin, wide) == [both]
    assert crossed(reworded, text, origin, limits()) == [text]


def test_a_cross_does_not_take_the_thinking_from_a_kind_that_needs_it():
    origin, plain, reasoned = pipeline(
        {"think": True}, {}, {"score": "reasoned", "think": True}
    ).worded_readings
    assert crossed(plain, reasoned, origin, limits()) == [reasoned]
    assert crossed(reasoned, plain, origin, limits()) == []


def test_the_mutator_tries_the_dearest_kind_last_and_no_frames_that_make_no_difference(studies):
    tried = readings_tried(studies.run(budgets=[12], search={"max_cost": 2}))
    assert [(reading["score"], reading.get("frames")) for reading in tried[:7]] == [
        ("option_text", None),
        ("presence", None),
        ("content", None),
        ("reasoned", None),
        ("option_text", "described"),
        ("option_text", "none"),
        ("verify", None),
    ]
    assert "named" not in {reading.get("frames") for reading in tried}


def test_what_never_won_is_proposed_only_where_the_space_names_it():
    [plain] = pipeline("letters").worded_readings
    assert variants("examples", plain, limits()) == []
    assert [reading.examples for reading in variants("examples", plain, limits(examples=2))] == [2, 1]

    def proposed(**space):
        return [(reading.frames, reading.pool) for reading in variants("frames", plain, limits(**space))]

    assert proposed() == [("described", "mean"), ("none", "mean"), ("montage", "mean")]
    asked_for = proposed(frames=["all", "each", "reversed"])
    assert asked_for == [("each", "max"), ("each", "mean"), ("reversed", "mean")]
    with pytest.raises(InputError, match="frames: use one of all, named, described, none, montage"):
        limits().check(pipeline({"frames": "each"}))


def test_a_language_model_is_told_its_errors_and_what_each_reading_is_worth(studies, scripted):
    proposer = scripted(
        edit("- score: letters", "- score: letters\n- score: verify"),
        edit("- score: letters", "- score: letters\n- score: option_text\n  prefix: It is:"),
        [{"score": "option_text", "prefix": "It is:"}],
        [{"views": 2}],
        [{"views": 3}],
    )
    search = ONE_AT_A_TIME | {"space": {"scores": ["letters", "option_text"]}, "pressure": 0}
    [run] = studies.run(proposer=proposer.settings, search=search, budgets=[3]).runs
    start, both, rotated, _ = run.candidates
    error = "reading 2: score: use one of letters, option_text."
    assert [(attempt.kind, attempt.error) for attempt in both.attempts] == [("diff", error), ("diff", None)]
    assert rotated.attempts[0].error == "each of its readings has been scored already; write a new one."
    assert f"Your last reply could not be used: {error}" in proposer.prompts[1]
    assert "- score (letters or option_text)" in proposer.prompts[0]
    assert not any("fitted:" in prompt or "weights:" in prompt for prompt in proposer.prompts)
    assert (
        f'{{"score": "letters"}}: {accuracy(start.outcomes):.0%} of 16 right alone, cost 1.0'
        in proposer.prompts[0]
    )
    assert f"of 20 right alone, cost {both.cost:.1f}; it is in the best combination." in proposer.prompts[2]
    assert replay_study(studies.home / "out").waves == 3


@pytest.mark.parametrize(
    ("start", "wanted"),
    [
        (["option_text"], "a short answer in words"),
        (["presence"], "Yes or No on whether one image shows"),
        ([{"score": "reasoned", "think": {"tokens": 16}}], "a last line with the letter"),
    ],
)
def test_after_two_failures_the_instructions_that_are_in_use_are_reworded(studies, scripted, start, wanted):
    proposer = scripted("No.", "Still no.", 'Name the finding."')
    [run] = studies.run(
        proposer=proposer.settings, start={"readings": start}, search=ONE_AT_A_TIME, budgets=[1]
    ).runs
    parent, child = (candidate.block["readings"] for candidate in run.candidates)
    assert child == [parent[-1] | {"instructions": "Name the finding."}]
    assert f"ask for {wanted}" in proposer.prompts[2]


def test_cost_follows_each_models_price_and_a_reading_above_the_cap_is_set_aside(studies, scripted):
    proposer = scripted([{"model": "large", "views": 2}], [{"model": "large"}])
    keys = {
        "answerer": studies.answerer | {"price": {"new": 2, "generated": 2}},
        "models": {"large": studies.simulated(ability=4, seed=1) | {"price": {"new": 6, "generated": 6}}},
    }
    search = ONE_AT_A_TIME | {"max_cost": 3.5}
    [run] = studies.run(proposer=proposer.settings, search=search, budgets=[2], **keys).runs
    assert [(c.status, c.cost) for c in run.candidates[1:]] == [
        ("stopped", pytest.approx(6, abs=0.02)),
        ("scored", pytest.approx(3, abs=0.02)),
    ]
    assert [wave.combined.cost for wave in run.waves[1:]] == pytest.approx([1, 3], abs=0.02)
    assert replay_study(studies.home / "out").waves == 2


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
