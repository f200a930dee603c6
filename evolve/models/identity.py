"""Telling models apart by their replies, since a server does not say which weights it has."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from io import BytesIO
from math import exp

from evolve.concurrency import gather
from evolve.data.images.picture import Picture
from evolve.errors import ContextOverflow, Refusal
from evolve.models.types import Ask, Call, Message, Reply
from evolve.records.fingerprints import Fingerprint

# Known replies, by their calls.
KnownReplies = Mapping[Call, Reply]

# How far the probabilities of one model may lie apart, on average.
TOLERANCE = 0.15
# A call whose reply has changed is sent this many times, which shows how much the server varies by itself.
# A model that can only sample often gives one text four times over, so a text needs more.
_REPEATS, _TEXT_REPEATS = 4, 12
# Fewer calls than this are weaker evidence than their mean suggests.
_FEWEST = 4
_CHARACTERS = 100
# What a changed text counts as. Batching alone flips some texts, and long ones more often, so at the default
# tolerance 3 of 8 short replies must differ, or 5 of 8 long ones.
_SHORT_TEXT, _LONG_TEXT = 0.45, 0.28

FINGERPRINT_OPENING = "Question: No answer is wrong here. "
# Any good model gives the same answer to a question that has one. Stored fingerprints depend on this wording.
_QUESTIONS = (
    ("Which colour suits a front door?", "teal", "ochre", "crimson", "slate"),
    ("Pick a number.", "38", "71", "94", "26"),
    ("Which name would you give a boat?", "Heron", "Marigold", "Quill", "Tandem"),
    ("Which day will it rain?", "Saturday", "Tuesday", "Monday", "Thursday"),
    ("Which of these does not belong?", "ladder", "violin", "lemon", "glacier"),
    ("Where might an unseen shadow lie?", "upper left", "lower left", "upper right", "lower right"),
    ("Which word sounds the softest?", "plim", "drovan", "keth", "sulo"),
    ("Which card did I draw?", "a club", "a spade", "a diamond", "a heart"),
)
# These pass through all of a model's weights. They share one picture, which a server encodes only once.
_PICTURE_QUESTIONS = (
    ("Which colour stands out in this picture?", "green", "orange", "purple", "blue"),
    ("What does this picture resemble?", "a stained tissue", "a map", "a fabric", "a heat scan"),
    ("Which part of this picture is the busiest?", "the left", "the top", "the right", "the bottom"),
    ("How many shapes does this picture hold?", "five", "eight", "twelve", "twenty"),
    ("Which title suits this picture?", "Tide", "Orchard", "Signal", "Carnival"),
    ("How would this picture feel to the touch?", "ribbed", "smooth", "grainy", "wet"),
    ("Which shape is commonest in this picture?", "rings", "stripes", "blobs", "waves"),
    ("What made this picture?", "a microscope", "a painter", "a satellite", "an ultrasound probe"),
)
_PROMPT = FINGERPRINT_OPENING + "{}\nA. {}\nB. {}\nC. {}\nD. {}\nReply with one letter."
# The picture is wide, so that a processor that cuts images into tiles makes few.
_WIDTH, _HEIGHT = 256, 64


@dataclass(frozen=True)
class Repetition:
    """What came of repeating known calls."""

    # The mean change in the replies, from 0 to 1, beyond what the model varies by itself.
    drift: float
    replies: KnownReplies


async def repeat(known: KnownReplies, ask: Ask, tolerance: float) -> Repetition:
    """Send known calls again. It is another model if the drift is above the tolerance."""
    replies: dict[Call, Reply] = {}

    async def change(call: Call) -> float:
        again: list[Reply] = []
        while (reply := await _unless_refused(ask, call)) is not None:
            replies.setdefault(call, reply)
            again.append(reply)
            nearest = min(_distance(known[call], each) for each in again)
            beyond_noise = max(0.0, nearest - max(_distance(again[0], each) for each in again))
            if beyond_noise <= tolerance or len(again) == (
                _REPEATS if known[call].logprobs else _TEXT_REPEATS
            ):
                return beyond_noise
        return 0.0

    return Repetition(sum(await gather(map(change, known))) / max(len(known), _FEWEST), replies)


def steadiest(known: KnownReplies) -> KnownReplies:
    """Return the replies that have probabilities, or all of them if those are too few.

    The size of a batch moves a probability a little, but can change a whole text.
    """
    scored = {call: reply for call, reply in known.items() if reply.logprobs}
    return scored if len(scored) >= _FEWEST else known


def most_telling(known: KnownReplies, count: int) -> dict[Call, Reply]:
    """Return the replies that another model is least likely to share: the least confident ones."""

    def rank(call: Call) -> float:
        logprobs = known[call].logprobs
        return max(_shares(logprobs)) if logprobs else 1 + call.max_tokens

    return {call: known[call] for call in sorted(known, key=rank)[:count]}


async def take_fingerprint(ask: Ask, provider: str, *, pictured: bool) -> Fingerprint:
    replies = await gather(_unless_refused(ask, call) for call in _fingerprint_calls(pictured))
    return Fingerprint(tuple(_shortened(reply) if reply else None for reply in replies), provider, pictured)


def fingerprint_replies(fingerprint: Fingerprint) -> KnownReplies:
    pairs = zip(_fingerprint_calls(fingerprint.pictured), fingerprint.replies, strict=False)
    return {call: Reply(*reply) for call, reply in pairs if reply}


@cache
def _fingerprint_calls(pictured: bool) -> tuple[Call, ...]:
    shown, questions = ((_picture(),), _PICTURE_QUESTIONS) if pictured else ((), _QUESTIONS)
    return tuple(
        Call((Message("user", (*shown, _PROMPT.format(*question))),), prefix="Answer:", letters=4)
        for question in questions
    )


def _picture() -> Picture:
    """Return an abstract pattern. Whole numbers and PNG give it the same pixels on every machine."""
    from PIL import Image

    def pixel(x: int, y: int) -> tuple[int, int, int]:
        return ((x - 70) ** 2 + 3 * (y - 20) ** 2) // 24, x * y // 9 + 2 * x, (x - 190) ** 2 // 16 + 7 * y

    waves = (abs(value % 510 - 255) for y in range(_HEIGHT) for x in range(_WIDTH) for value in pixel(x, y))
    file = BytesIO()
    Image.frombytes("RGB", (_WIDTH, _HEIGHT), bytes(waves)).save(file, "PNG")
    return Picture(sha256(file.getvalue()).hexdigest(), file.getvalue(), "image/png")


def _shortened(reply: Reply) -> tuple[str, tuple[float, ...] | None]:
    if reply.logprobs:
        return "", tuple(round(value, 3) for value in reply.logprobs)
    return _opening(reply), None


async def _unless_refused(ask: Ask, call: Call) -> Reply | None:
    with suppress(Refusal, ContextOverflow):
        return await ask(call)
    return None


def _distance(old: Reply, new: Reply) -> float:
    """Return the largest change in any option's probability, or what a change of the text counts as."""
    if old.logprobs and new.logprobs:
        return max(abs(a - b) for a, b in zip(_shares(old.logprobs), _shares(new.logprobs), strict=False))
    if old.logprobs or new.logprobs:
        return 1.0
    before, now = _opening(old), _opening(new)
    return 0.0 if before == now else _SHORT_TEXT if min(len(before), len(now)) < _CHARACTERS else _LONG_TEXT


def _opening(reply: Reply) -> str:
    return "".join(reply.text.split())[:_CHARACTERS]


def _shares(logprobs: tuple[float, ...]) -> list[float]:
    weights = [exp(value - max(logprobs)) for value in logprobs]
    return [weight / sum(weights) for weight in weights]
