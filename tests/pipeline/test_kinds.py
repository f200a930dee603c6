"""The kinds of reading that ask each frame alone, and those that reason on any server."""

from math import exp

import pytest

from evolve.models.types import Call, Message, Reply
from tests.pipeline.helpers import (
    FRAMES,
    LETTER,
    LISTED,
    ONE,
    SYSTEM,
    THINK,
    THREE,
    TWO,
    chat,
    decide,
    last_text,
    logs,
    pipeline,
    probabilities,
    question,
    shares,
)

SHOWN = "What is shown? Reply in a few words."
PRESENT = "Does this image show what the question asks about? Reply Yes or No."
YES_NO = ("Yes", "yes", "No", "no")
ODDS = {ONE: 4, TWO: 1 / 2, THREE: 1 / 4}


def alone(text, *pictures, **keys):
    return Call((SYSTEM, Message("user", (*pictures, text))), **keys)


def asking(*options, text="Which has a cat?"):
    return question(text=text, options=options, pictures=FRAMES, movable=tuple(range(len(options))))


def with_odds(odds):
    return Reply("", logs(*(share / (2 + 2 * odds) for share in (odds, odds, 1, 1))))


def by_frame(call):
    return with_odds(ODDS[call.pictures[0]])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("Image 2", "Image 1", "Images 1 and 3", "None"), (1 / 2, 4, 1, 1)),
        # The sums of the products of no, one, two and three frames' odds, and an impossible count.
        (("None", "One", "Two", "All", "Four"), (1, 4.75, 3.125, 0.5, 0.5 * exp(-5))),
        (("No", "Yes"), (1, 4)),
    ],
)
def test_presence_pools_each_frames_odds_into_which_how_many_or_any(options, expected):
    block, asked = pipeline("presence"), asking(*options)
    assert probabilities(block, by_frame, asked) == shares(*expected)
    text = f"Question: Which has a cat?\n{PRESENT}"
    assert decide(block, by_frame, asked)[1] == [alone(text, frame, words=YES_NO) for frame in FRAMES]


def test_presence_says_yes_only_by_the_frames_that_the_question_names():
    asked = asking("Yes", "No", text="Is a cat in images 2 or 3?")
    assert probabilities(pipeline("presence"), by_frame, asked) == shares(1, 2)


def test_presence_needs_a_yes_from_every_frame_where_the_question_asks_for_that():
    asked = asking("Yes", "No", "Cannot tell", text="Do all the images have a cat?")
    assert probabilities(pipeline("presence"), by_frame, asked) == shares(1 / 4, 1, 1 / 2)


def test_presence_gives_none_of_the_above_even_odds_and_does_not_look_for_it():
    block, asked = pipeline("presence"), asking("cat", "None of the above", text="In image 2?")
    assert probabilities(block, by_frame, asked) == shares(1 / 2, 1)
    assert len(decide(block, by_frame, asked)[1]) == 1


def test_presence_scores_any_other_option_by_its_best_frame():
    odds = {("cat", ONE): 6, ("dog", TWO): 3}

    def answer(call):
        return with_odds(odds.get((last_text(call)[19:22], call.pictures[0]), 0.5))

    block = pipeline("presence")
    assert probabilities(block, answer, asking("cat", "dog", "owl")) == shares(6, 3, 0.5)
    assert decide(block, answer, asking("cat", "dog", text="In image 2?"))[1] == [
        alone(f"Question: Is there {option}?\n{PRESENT}", TWO, words=YES_NO) for option in ("cat", "dog")
    ]


@pytest.mark.parametrize("options", [("cat", "dog"), ("Yes", "No"), ("One", "Two")])
def test_presence_gives_nothing_if_one_frame_gets_neither_yes_nor_no(options):
    def answer(call):
        return Reply("Maybe") if call.pictures == [TWO] else by_frame(call)

    assert decide(pipeline("presence"), answer, asking(*options))[0].choice is None


def test_content_takes_an_options_best_frame_and_half_of_its_score_without_one():
    rows = {None: (0.16, 0.01), ONE: (0.4, 0.01), TWO: (0.1, 0.2), THREE: (0.1, 0.1)}

    def answer(call):
        return Reply("", logs(*rows[next(iter(call.pictures), None)]))

    block, asked = pipeline("content"), asking("cat", "dog")
    assert probabilities(block, answer, asked) == shares(0.4 / 0.4, 0.2 / 0.1)
    keys = {"prefix": "Answer:", "continuations": ("cat", "dog")}
    assert decide(block, answer, asked)[1] == [
        alone(SHOWN, **keys),
        *(alone(SHOWN, f, **keys) for f in FRAMES),
    ]
    assert probabilities(block, answer, asking("cat", "dog", text="In the last image?")) == shares(0.25, 1)


def describing(call):
    """Two frames show a cat. A fitting description scores -1, any other -9, and without an image -5."""
    seen = {ONE: "A cat.", TWO: "A kitten.", THREE: "A bus."}
    if not call.continuations:
        return (
            Reply(f" {seen[call.pictures[0]]}", truncated=True)
            if not call.letters
            else Reply("", logs(0.2, 0.7, 0.1))
        )
    if not call.pictures:
        return Reply("", (-5.0,) * len(call.continuations))
    return Reply(
        "", tuple(-1.0 if ("bus" in t) == (call.pictures == [THREE]) else -9.0 for t in call.continuations)
    )


@pytest.mark.parametrize(("text", "odds"), [("Do images 1 and 2 match?", 2), ("Do they all match?", -6)])
def test_agreement_says_yes_by_the_least_alike_pair_of_named_frames(text, odds):
    assert probabilities(pipeline("agreement"), describing, asking("No", "Yes", text=text)) == shares(
        1, exp(odds)
    )


def test_agreement_scores_a_frame_by_how_like_the_others_it_is():
    block, asked = pipeline("agreement"), asking("Image 3", "Image 1", "Image 2")
    assert probabilities(block, describing, asked) == shares(exp(-6), exp(-2), exp(-2))
    texts = "A cat.", "A kitten.", "A bus."
    assert decide(block, describing, asked)[1] == [
        *(alone(SHOWN, frame, max_tokens=12) for frame in FRAMES),
        alone(SHOWN, continuations=texts),
        *(alone(SHOWN, frame, continuations=texts) for frame in FRAMES),
    ]


def test_agreement_gives_nothing_if_a_frame_gets_no_description():
    decision, calls = decide(pipeline("agreement"), lambda call: Reply(" "), asking("Yes", "No"))
    assert (decision.choice, len(calls)) == (None, 3)


def test_described_frames_are_answered_from_their_descriptions_alone():
    decision, calls = decide(pipeline({"frames": "described"}), describing)
    assert decision.choice == 1
    assert calls == [
        *(alone(SHOWN, frame, max_tokens=12) for frame in (ONE, TWO)),
        Call(
            chat(f"{LISTED}\n{LETTER}", ("Image 1 shows: A cat.", "Image 2 shows: A kitten.")), "Answer:", 3
        ),
    ]
    assert pipeline({"frames": "described"}).calls_per_item(3, 2) == 3


@pytest.mark.parametrize(
    ("score", "asked"),
    [
        ("presence", question(pictures=(ONE,))),
        ("content", question(pictures=())),
        ("content", asking("Yes", "No")),
        ("agreement", asking("cat", "dog")),
        ("agreement", question(options=("Image 1", "Image 2"))),
    ],
)
def test_a_kind_that_does_not_apply_makes_no_call_and_gives_no_answer(score, asked):
    decision, calls = decide(pipeline(score), asked=asked)
    assert (decision.choice, calls) == (None, [])


def reasoned(samples):
    return pipeline({"score": "reasoned", "think": {"tokens": 99, "samples": samples}})


def test_one_chain_reasons_and_answers_in_a_single_plain_call():
    decision, calls = decide(reasoned(1), lambda call: Reply("A is too red.\nAnswer: C"))
    last = 'End with a line of the form "Answer: X", where X is the letter of the best option.'
    assert calls == [Call(chat(f"{LISTED}\n{THINK}\n{last}"), max_tokens=99, think=True)]
    assert (decision.choice, decision.logprobs) == (2, None)


@pytest.mark.parametrize(
    ("answers", "drawn", "choice"),
    [
        ("BBAAAAAA", 2, 1),
        ("ABBBAAAA", 4, 1),
        ("ABCCCAAA", 5, 2),
        ("ABABABCB", 8, 1),
        ("-A-ABBBB", 4, 0),
        ("--------", 8, None),
    ],
)
def test_chains_are_drawn_until_one_answer_leads_by_two(answers, drawn, choice):
    replies = (Reply("It depends." if letter == "-" else f"Answer: {letter}") for letter in answers)
    decision, calls = decide(reasoned(8), lambda call: next(replies) if call.think else Reply("No idea."))
    assert (len({call.seed for call in calls if call.think}), decision.choice) == (drawn, choice)
