"""The calls that each key of a reading makes, and the scores that it takes from the replies."""

import asyncio
from dataclasses import replace

import pytest

from evolve.data.images.picture import Transform, transformed
from evolve.errors import InputError
from evolve.models.types import Call, Message, Reply
from evolve.rules.base import Example
from evolve.rules.pipeline.mentions import named_frames, plain_mentions
from evolve.rules.pipeline.scores import read
from evolve.rules.registry import load_strategy
from tests.pipeline.helpers import (
    FRAMES,
    LETTER,
    LISTED,
    ONE,
    QUESTION,
    SHOWN,
    SYSTEM,
    THINK,
    THREE,
    TWO,
    chat,
    decide,
    indifferent,
    last_text,
    logs,
    pipeline,
    probabilities,
    question,
    shares,
)

VERIFY = "Is the proposed answer correct? Reply Yes or No."
EXAMPLES = (
    Example(
        question(text="Which first?", options=("x", "y"), pictures=(THREE,), movable=(0, 1)), 1, "g", "a"
    ),
    Example(question(text="Which next?", options=("u", "v"), pictures=(), movable=(0, 1)), 0, "h", "b"),
)


def calls_of(reading, asked=QUESTION, **keys):
    return decide(pipeline(reading, **keys), asked=asked)[1]


@pytest.mark.parametrize("asked", [QUESTION, question(pictures=()), question(metadata={"modality": "CT"})])
@pytest.mark.parametrize("reply", [Reply(" B", logs(0.2, 0.5, 0.1)), Reply("C."), Reply("No idea.")])
def test_the_built_in_start_asks_and_answers_exactly_as_fixed_does(asked, reply):
    (ours, our_calls), (theirs, their_calls) = (
        decide(load_strategy(name), lambda call: reply, asked) for name in ("pipeline", "fixed")
    )
    assert (our_calls, ours.choice, ours.views) == (their_calls, theirs.choice, theirs.views)


def test_all_rotations_cancel_a_bias_towards_a_letter():
    def answer(call):
        shown = [line[3:] for line in last_text(call).splitlines()[1:4]]
        weights = [{"red": 1, "green": 2, "deep blue": 3}[option] for option in shown]
        weights[0] *= 10
        return Reply("", logs(*(weight / sum(weights) for weight in weights)))

    assert probabilities(pipeline({"views": 1}), answer) == shares(10, 2, 3)
    assert probabilities(pipeline({"views": 8}), answer) == shares(1, 2, 3)
    assert [last_text(call).splitlines()[1] for call in calls_of({"views": 8})] == [
        "A. red",
        "A. deep blue",
        "A. green",
    ]


def test_option_text_lists_no_option_and_scores_each_as_the_reply():
    text = "Question: Which colour?\nReply in a few words."
    assert calls_of("option_text") == [Call(chat(text), "Answer:", continuations=QUESTION.options)]
    reply = Reply("", logs(0.02, 0.01, 0.01), lengths=(1, 1, 2))
    assert probabilities(pipeline("option_text"), lambda call: reply) == shares(2, 1, 1)
    per_token = pipeline({"score": "option_text", "length": "per_token"})
    assert probabilities(per_token, lambda call: reply) == shares(0.02, 0.01, 0.1)


def test_verify_asks_about_each_option_and_compares_the_odds_of_yes():
    texts = [f"Question: Which colour?\nProposed answer: {option}\n{VERIFY}" for option in QUESTION.options]
    words = ("Yes", "yes", "No", "no")
    assert calls_of("verify") == [Call(chat(text), "Answer:", words=words) for text in texts]
    replies = [logs(0.3, 0.1, 0.1, 0.1), logs(0.1, 0.1, 0.7, 0.1), logs(0.2, 0.2, 0.2, 0.2)]
    by_text = dict(zip(texts, replies, strict=True))
    assert probabilities(pipeline("verify"), lambda c: Reply("", by_text[last_text(c)])) == shares(2, 0.25, 1)


@pytest.mark.parametrize("reply", [Reply("Yes"), Reply("", logs(1e-9, 1e-9, 1e-9, 1e-9))])
def test_verify_gives_nothing_if_one_option_gets_neither_yes_nor_no(reply):
    decision, _ = decide(pipeline("verify"), lambda c: reply if "green" in last_text(c) else indifferent(c))
    assert (decision.choice, decision.logprobs) == (None, None)


@pytest.mark.parametrize("score", ["option_text", "verify"])
def test_options_are_listed_when_one_of_them_refers_to_the_others(score):
    asked = question(options=("red", "green", "None of the above"), movable=(0, 1))
    assert all("\nB. green\nC. None of the above\n" in last_text(call) for call in calls_of(score, asked))


@pytest.mark.parametrize(
    ("frames", "shown"),
    [
        ("all", [(*SHOWN, "Image 3:", THREE)]),
        ("each", [("Image 1:", ONE), ("Image 2:", TWO), ("Image 3:", THREE)]),
        ("named", [("Image 1:", ONE, "Image 3:", THREE)]),
        ("reversed", [("Image 3:", THREE, "Image 2:", TWO, "Image 1:", ONE)]),
        ("montage", [("Images 1 to 3, row by row:", transformed(FRAMES, Transform("montage")))]),
        ("none", [()]),
    ],
)
def test_frames_keep_their_own_numbers(frames, shown):
    asked = question(text="Compare images 1 and 3.", pictures=FRAMES)
    assert [call.messages[-1].parts[:-1] for call in calls_of({"frames": frames}, asked)] == shown
    without_images = calls_of({"frames": frames}, question(pictures=()))
    assert without_images == [Call(chat(f"{LISTED}\n{LETTER}", ()), "Answer:", 3)]


def test_without_a_caption_frames_are_numbered_only_if_their_places_mislead():
    assert calls_of({}, caption="")[0].messages[-1].parts[:-1] == (ONE, TWO)
    [call] = calls_of({"frames": "reversed"}, caption="")
    assert call.messages[-1].parts[:-1] == ("Image 2:", TWO, "Image 1:", ONE)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("What does image 2 show?", [2]),
        ("Is <image 4> like <image_1>?", [1, 4]),
        ("Compare Frames 1, 3, and 5.", [1, 3, 5]),
        ("What changes in slices 2-4?", [2, 3, 4]),
        ("Follow it from images 4 to 2.", [2, 3, 4]),
        ("What is in the second picture?", [2]),
        ("Compare the first and the last image.", [1, 5]),
        ("In the 2nd through 4th scans?", [2, 3, 4]),
        ("Which lesion came first, 2 cm away?", [1, 2, 3, 4, 5]),
        ("Is image 2 like image 9?", [1, 2, 3, 4, 5]),
        ("What does image 0 show?", [1, 2, 3, 4, 5]),
    ],
)
def test_frames_are_named_by_number_ordinal_or_range(text, numbers):
    asked = question(text=text, pictures=(ONE,) * 5)
    assert named_frames(asked) == named_frames(asked, plain_mentions) == numbers


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("Does the first image show the same thing as the second?", [1, 2]),
        ("Is image 3 like the last one, or the first rib?", [3, 5]),
        ("Do photographs 1 & 4 agree?", [1, 4]),
        ("Compare the first two images.", [1, 2]),
        ("What do the last 2 views show?", [4, 5]),
        ("What is in picture number 2, or in photo no. 4?", [2, 4]),
        ("Is Image B like image three?", [2, 3]),
        ("Compare Images A and C.", [1, 3]),
        ("What is in the middle photograph?", [3]),
        ("What is in the second-to-last image?", [4]),
        ("In each image two lesions appear. Which is the first?", [1, 2, 3, 4, 5]),
        ("Is image quality low in the middle?", [1, 2, 3, 4, 5]),
        ("Is the image a scan of two ribs?", [1, 2, 3, 4, 5]),
    ],
)
def test_readings_of_single_frames_know_further_ways_to_name_them(text, numbers):
    assert named_frames(question(text=text, pictures=(ONE,) * 5)) == numbers


def test_options_add_frames_only_to_a_question_that_names_some():
    asked = question(options=("image 3", "neither"), pictures=FRAMES)
    assert named_frames(replace(asked, text="Which is like image 1?")) == [1, 3]
    assert named_frames(asked) == [1, 2, 3]


@pytest.mark.parametrize(("pool", "expected"), [("mean", (0.4, 0.35, 0.25)), ("max", (0.7, 0.5, 0.4))])
def test_single_frames_are_pooled(pool, expected):
    replies = {ONE: logs(0.7, 0.2, 0.1), TWO: logs(0.1, 0.5, 0.4)}
    block = pipeline({"frames": "each", "pool": pool})
    assert probabilities(block, lambda call: Reply("", replies[call.pictures[0]])) == shares(*expected)


def test_a_frame_is_numbered_then_cropped_then_scaled():
    [call] = calls_of({"numbered": True, "zoom": "center", "max_side": 64})
    numbered = transformed([TWO], Transform("number", (2,)))
    crop = transformed([numbered], Transform("crop", (1, 1, 3, 3)))
    assert call.pictures[2:] == [transformed([p], Transform("resize", (64,))) for p in (numbered, crop)]
    [call] = calls_of({"zoom": "quadrants"}, question(pictures=(ONE,)))
    boxes = [picture.transform.arguments for picture in call.pictures[1:]]
    assert (call.pictures[0], boxes) == (ONE, [(0, 0, 2, 2), (2, 0, 4, 2), (0, 2, 2, 4), (2, 2, 4, 4)])


def test_one_chain_is_greedy_and_the_options_are_scored_after_it():
    assert calls_of({"think": {"tokens": 50}}) == [
        Call(chat(f"{LISTED}\n{THINK}"), max_tokens=50, think=True),
        Call(chat(f"{LISTED}\n{THINK}\n{LETTER}"), "Answer:", 3, thought="thought None"),
    ]


def test_sampled_chains_have_keys_of_their_own_and_are_averaged():
    block = pipeline({"think": {"samples": 3}})
    chains = [call for call in decide(block)[1] if call.think]
    assert len({call.key("model") for call in chains}) == 3
    assert all(call.temperature > 0 and 0 <= call.seed < 2**31 for call in chains)
    assert [call for call in decide(block)[1] if call.think] == chains
    others = {call.seed for call in decide(block, asked=question(text="Which shade?"))[1]}
    assert others.isdisjoint(call.seed for call in chains)

    rows = [logs(0.8, 0.1, 0.1), logs(0.2, 0.6, 0.2), logs(0.2, 0.2, 0.6)]
    after = {f"thought {call.seed}": Reply("", row) for call, row in zip(chains, rows, strict=True)}
    assert probabilities(block, lambda call: after.get(call.thought) or indifferent(call)) == shares(4, 3, 3)


@pytest.mark.parametrize("waits", [False, True])
def test_equal_calls_count_once_whether_they_come_from_a_model_or_from_the_log(waits):
    calls = []

    async def ask(call):
        calls.append(call)
        if waits:
            await asyncio.sleep(0)
        return Reply("The same thought.") if call.think else indifferent(call)

    asyncio.run(pipeline({"think": {"samples": 3}}).decide(QUESTION, ask))
    assert [call.think for call in calls].count(False) == 1


@pytest.mark.parametrize(
    ("score", "texts", "replies"),
    [
        ("letters", [f"A. x\nB. y\n{LETTER}", f"A. u\nB. v\n{LETTER}"], ["B", "A"]),
        ("option_text", ["Reply in a few words."] * 2, ["y", "u"]),
        ("verify", [f"Proposed answer: y\n{VERIFY}", f"Proposed answer: v\n{VERIFY}"], ["Yes", "No"]),
    ],
)
def test_examples_are_earlier_turns_with_their_images(score, texts, replies):
    call = calls_of({"score": score, "examples": 2}, question(examples=EXAMPLES))[0]
    assert call.messages == (
        SYSTEM,
        Message("user", ("Image 1:", THREE, f"Question: Which first?\n{texts[0]}")),
        Message("assistant", (f"Answer: {replies[0]}",)),
        Message("user", (f"Question: Which next?\n{texts[1]}",)),
        Message("assistant", (f"Answer: {replies[1]}",)),
        calls_of(score)[0].messages[-1],
    )


def test_too_few_examples_are_an_error():
    with pytest.raises(InputError, match="asks for 3 examples, and only 2"):
        calls_of({"examples": 3}, question(examples=EXAMPLES))


def test_every_call_of_a_reading_goes_to_its_model():
    assert [call.model for call in calls_of({"model": "large", "think": True})] == ["large", "large"]
    assert calls_of({"model": "answerer"}) == calls_of({})


def test_wording_is_inherited_unless_the_reading_has_its_own():
    own = {"system": "", "caption": "{n}/{total}", "instructions": "Pick.", "prefix": "So:"}
    first, second = decide(pipeline(own, {}, prefix="It is"))[1]
    assert first == Call((Message("user", ("1/2", ONE, "2/2", TWO, f"{LISTED}\nPick.")),), "So:", 3)
    assert second == Call(chat(f"{LISTED}\n{LETTER}"), "It is", 3)
    assert last_text(calls_of({"think": {"instructions": "Muse."}})[0]) == f"{LISTED}\nMuse."


@pytest.mark.parametrize(
    "reading",
    [
        {"views": 2, "frames": "each"},
        {"views": 8, "think": {"samples": 2}},
        {"score": "verify", "think": {"samples": 2}, "frames": "each"},
        {"score": "option_text", "think": True},
    ],
)
def test_the_estimate_of_calls_is_exact_without_early_stopping(reading):
    assert pipeline(reading).calls_per_item(3, 2) == len(calls_of(reading))


def test_replies_in_text_vote_but_give_no_probabilities():
    replies = iter(["B", "C", "No idea.", "None at all."])
    decision, _ = decide(pipeline({"views": 3}), lambda call: Reply(next(replies)))
    # Green is B in the first view and C in the second.
    assert (decision.choice, decision.logprobs) == (1, None)


def test_a_view_without_a_readable_reply_is_left_out():
    unclear = [Reply("No idea."), Reply("None at all.")]
    replies = iter([Reply("", logs(0.6, 0.3, 0.1)), *unclear, Reply("", logs(0.3, 0.1, 0.6))])
    assert probabilities(pipeline({"views": 3}), lambda call: next(replies)) == shares(6, 3, 1)


def test_tokens_are_estimated_only_where_the_server_gives_no_count():
    def tokens(reply):
        async def ask(call):
            return reply

        return sum(asyncio.run(read(pipeline({}).worded_readings[0], QUESTION, ask)).tokens.values())

    characters = len(f"{SYSTEM.parts[0]}Image 1:Image 2:{LISTED}\n{LETTER}Answer:")
    assert (tokens(Reply(" B", None, 40, 2)), tokens(Reply(" B"))) == (42, characters // 4 + 2 * 256)
