"""The simulator's ground truth for each kind of reading."""

import asyncio
from dataclasses import replace
from statistics import correlation, pstdev

import pytest

from evolve.data.images.prepare import ImagePrep, ImageStore
from evolve.data.reader import read_items
from evolve.errors import InputError
from evolve.models.simulated.items import write_items
from evolve.models.simulated.landscape import Landscape
from evolve.models.simulated.model import Simulator
from evolve.models.types import Call, Message
from evolve.rules.base import Example, Question
from evolve.rules.pipeline.scores import read
from tests.pipeline.helpers import decide, pipeline

IMAGES = ImageStore(ImagePrep())
QUIET = {"view_noise": 0, "wording_noise": 0, "thought_noise": 0, "group_sd": 0, "own_noise": {}}
WAYS = [
    ({"score": "option_text"}, "option_text", 1),
    ({"score": "verify"}, "verify", 1),
    ({"think": {"tokens": 150}}, "think", 1),
    ({"think": {"tokens": 75}, "score": "option_text"}, "think", 0.5),
    ({"examples": 2}, "example", 2),
    ({"frames": "each", "score": "verify"}, "single_frame", 1),
    ({"frames": "named"}, "some_frames", 1),
    ({"frames": "reversed"}, "reversed", 1),
    ({"frames": "montage"}, "montage", 1),
    ({"zoom": "quadrants"}, "zoom", 1),
    ({"numbered": True}, "numbered", 1),
    ({"max_side": 192}, "low_resolution", 2),
]


@pytest.fixture(scope="module")
def items(tmp_path_factory):
    data = write_items(tmp_path_factory.mktemp("data"), 400, images=3, options=2, group_size=200)
    return [replace(item, question=f"{item.question}\nSee images 1 and 2.") for item in read_items(data)]


def question_of(item, examples=()):
    pictures = tuple(map(IMAGES.picture, item.images))
    shown = tuple(Example(question_of(other), other.gold, other.group, other.id) for other in examples)
    return Question(item.question, item.options, pictures, {}, (0, 1), shown)


def scores(items, reading, count=3, **truth):
    simulator = Simulator(items, Landscape(**QUIET | {"sharpness": 1} | truth), IMAGES)
    [worded] = pipeline(reading).worded_readings

    async def work():
        return [await read(worded, question_of(i, items[-2:]), simulator.complete) for i in items[:count]]

    return asyncio.run(work())


def margins(items, reading, count=3, **truth):
    """The gold option's lead on each item."""
    pairs = zip(items, scores(items, reading, count, **truth), strict=False)
    return [score.logprobs[item.gold] - score.logprobs[1 - item.gold] for item, score in pairs]


@pytest.mark.parametrize(("reading", "way", "times"), WAYS)
def test_a_way_of_asking_adds_its_own_gain_and_no_other(items, reading, way, times):
    plain = margins(items, {})
    assert margins(items, reading, gains={way: 0.5}) == pytest.approx(
        [margin + 0.5 * times for margin in plain], abs=1e-3
    )
    used = {way, reading.get("score")}
    others = {other: 1 for _, other, _ in WAYS if other not in used}
    assert margins(items, reading, gains=others) == pytest.approx(plain, abs=1e-3)


@pytest.fixture
def apart(items):
    """Items that share their options, and have images of their own."""
    return [replace(item, options=("cat", "dog"), question="Which?") for item in (items[0], items[201])]


def test_a_frame_that_is_asked_alone_says_what_it_would_with_the_question(apart):
    truth = {"gains": {"single_frame": 0.5, "verify": 1}}
    alone, asked = (
        margins(apart, "presence", **truth),
        margins(apart, {"score": "verify", "frames": "each"}, **truth),
    )
    assert alone == pytest.approx(asked, abs=1e-3) and alone[0] != alone[1]


def test_the_content_of_a_frame_has_the_gains_of_option_text_on_single_frames(items):
    lifted = pytest.approx([margin + 1.5 for margin in margins(items, "content")], abs=1e-3)
    assert margins(items, "content", gains={"single_frame": 0.5, "option_text": 1, "verify": 9}) == lifted


@pytest.mark.parametrize(
    ("reading", "options", "truth"),
    [
        ("presence", ("Image 1", "Image 2"), {}),
        ("presence", ("Yes", "No"), {}),
        ("agreement", ("Yes", "No"), {}),
        ({"frames": "described"}, ("cat", "dog"), {}),
        ("presence", ("cat", "dog"), {"sees": False}),
        ("content", ("cat", "dog"), {"sees": False}),
    ],
)
def test_what_the_simulator_cannot_see_does_not_depend_on_the_gold_answer(items, reading, options, truth):
    one, other = (scores([replace(items[0], options=options, answer=a)], reading, **truth) for a in "AB")
    assert one[0].logprobs == other[0].logprobs is not None


@pytest.mark.parametrize(("tokens", "calls", "right"), [(150, 1, {1}), (149, 2, {0, 1})])
def test_a_chain_ends_with_its_answer_unless_it_is_cut_off(items, tokens, calls, right):
    simulator = Simulator(items, Landscape(ability=-20, gains={"think": 40}), IMAGES)
    block = pipeline({"score": "reasoned", "think": {"tokens": tokens}})
    decided = [(item, *decide(block, simulator.answer, question_of(item))) for item in items[:12]]
    assert {len(made) for _, _, made in decided} == {calls}
    assert {decision.choice == item.gold for item, decision, _ in decided} == right


def test_a_shortcut_stays_without_the_images_and_a_gain_does_not(items):
    blind = {"score": "option_text", "frames": "none"}
    plain = margins(items, blind)
    assert margins(items, blind, gains={"option_text": 1}) == plain
    lifted = pytest.approx([margin + 1 for margin in plain], abs=1e-3)
    assert margins(items, blind, shortcuts={"option_text": 1}) == lifted


def test_a_model_that_cannot_see_answers_as_without_images(items):
    assert margins(items, {"zoom": "centre"}, sees=False, gains={"zoom": 1}) == margins(
        items, {"frames": "none"}
    )


def test_the_images_of_examples_are_not_the_items(items):
    simulator = Simulator(items, Landscape(ability=50, blind_ability=-50), IMAGES)
    asked, block = question_of(items[0], items[-2:]), pipeline({"examples": 2})
    choices = [decide(block, simulator.answer, q)[0].choice for q in (asked, replace(asked, pictures=()))]
    assert choices == [items[0].gold, 1 - items[0].gold]


@pytest.mark.parametrize(
    ("reading", "truth", "expected"),
    [
        ({"score": "option_text"}, {"own_noise": {"option_text": 0.64}}, 0.6),
        ({"frames": "none"}, {"blind_overlap": 0}, 0),
        ({"frames": "none"}, {}, 1),
        ({"frames": "none", "score": "option_text"}, {}, 0.3),
    ],
)
def test_noise_is_shared_as_stated_and_keeps_its_size(items, reading, truth, expected):
    plain, other = (margins(items, keys, 400, **truth) for keys in ({}, reading))
    assert correlation(plain, other) == pytest.approx(expected, abs=0.12)
    assert pstdev(other) == pytest.approx(2**0.5, rel=0.12)


def test_chains_differ_by_seed_and_their_tokens_are_counted(items):
    simulator = Simulator(items, Landscape(thought_tokens=40), IMAGES)
    block = pipeline({"think": {"samples": 3, "tokens": 30}})
    calls = decide(block, simulator.answer, question_of(items[0]))[1]
    thoughts = [simulator.answer(call) for call in calls if call.think]
    assert [(reply.completion_tokens, reply.truncated) for reply in thoughts] == [(30, True)] * 3
    assert len({simulator.answer(call).logprobs for call in calls if call.thought}) == 3


def test_image_tokens_follow_the_area(items):
    full, half = (sum(scores(items, keys, 1)[0].tokens.values()) for keys in ({}, {"max_side": 384}))
    assert full - half == 3 * (64 - 16)


def test_a_continuation_is_scored_without_regard_to_the_others(items):
    simulator = Simulator(items, images=IMAGES)
    [call] = decide(pipeline("option_text"), asked=question_of(items[0]))[1]
    singles = [simulator.answer(replace(call, continuations=(text,))) for text in call.continuations]
    both = simulator.answer(call)
    assert both.logprobs == tuple(reply.logprobs[0] for reply in singles)
    # "findin", "g" and " 0a".
    assert both.lengths == (3, 3)


@pytest.mark.parametrize("reading", [{}, {"score": "option_text"}, {"score": "verify", "numbered": True}])
def test_items_with_the_same_text_are_told_apart_by_their_images(items, reading):
    twins = [items[0], replace(items[0], id="twin", answer="B", images=items[-1].images)]
    assert min(margins(twins, reading, ability=9)) > 0


@pytest.mark.parametrize("reading", [{"score": "option_text"}, "verify", {"think": True}, {"numbered": True}])
def test_a_reading_of_an_unknown_item_is_an_error(items, reading):
    with pytest.raises(InputError, match="knows no item that fits 'Question: Which finding"):
        decide(pipeline(reading), Simulator(items[1:], images=IMAGES).answer, question_of(items[0]))


def test_a_prompt_about_no_item_still_gets_an_answer(items):
    simulator, chat = Simulator(items, images=IMAGES), (Message("user", ("Name a colour.",)),)
    calls = [Call(chat, letters=2), Call(chat, words=("Yes", "No")), Call(chat, continuations=("a", "b"))]
    assert [len(simulator.answer(call).logprobs) for call in calls] == [2, 2, 2]
