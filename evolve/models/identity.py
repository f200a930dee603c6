"""Telling models apart by their replies, since a server does not say which weights it has."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from io import BytesIO
from itertools import combinations, product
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
# A model that can only sample often gives one text four times over, so a text needs more. So do
# probabilities that vary much, which may be noise or several models.
_REPEATS, _MOST_REPEATS = 4, 12
# Replies from so many models, each varying by so much in the log-odds with its batch, are told from noise.
_MOST_LEVELS, _SAME_LOG_ODDS = 3, 1.0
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

    replies: KnownReplies
    # How the replies show that they are not all from the known ones' model, if they do.
    difference: str | None = None
    # Whether they show several models that take turns, as behind a load balancer.
    alternates: bool = False


async def repeat(known: KnownReplies, ask: Ask, tolerance: float) -> Repetition:
    """Send known calls again, and compare the replies beyond what the server varies by itself."""
    repeats: dict[Call, list[Reply]] = {call: [] for call in known}

    async def once_more(call: Call) -> bool:
        if (reply := await _unless_refused(ask, call)) is not None:
            repeats[call].append(reply)
        return reply is not None

    async def change(call: Call) -> float:
        again = repeats[call]
        while await once_more(call):
            nearest = min(_distance(known[call], each) for each in again)
            noise = max(_distance(again[0], each) for each in again)
            enough = _REPEATS if len(_levels(again)) == 1 else _MOST_REPEATS
            if nearest - noise <= tolerance or len(again) == enough:
                return max(0.0, nearest - noise)
        return 0.0

    async def gap(call: Call) -> float:
        while levels := _levels([known[call], *repeats[call]]):
            if len(repeats[call]) == _MOST_REPEATS or not await once_more(call):
                return _gap(levels)
        return 0.0

    count = max(len(known), _FEWEST)
    drift = sum(await gather(map(change, known))) / count
    replies = {call: again[0] for call, again in repeats.items() if again}
    # A steady server has no such call, and a noisy one is seldom asked more than these.
    wavering = [c for c in known if any(_distance(known[c], each) > tolerance for each in repeats[c])]
    suspect = any(each > tolerance for each in await gather(map(gap, wavering)))
    apart = sum(await gather(map(gap, known))) / count if suspect else 0.0
    if max(drift, apart) <= tolerance:
        return Repetition(replies)
    alternates = apart > tolerance
    how = f"alternated between values {apart:.2f} apart" if alternates else f"differed by {drift:.2f}"
    found = f"when {len(known)} calls were repeated, the replies {how} on average"
    return Repetition(replies, f"{found}, and the tolerance is {tolerance:g}", alternates)


def _levels(replies: Sequence[Reply]) -> list[list[Reply]]:
    """Return the replies to one call in sets that are nearly equal, or none if they scatter as noise does.

    Texts give none, because those of two models look like the samples of one.
    """
    levels: list[list[Reply]] = []
    for reply in replies:
        if not reply.logprobs:
            return []
        if own := next((level for level in levels if _nearly_equal(level[0], reply)), None):
            own.append(reply)
        else:
            levels.append([reply])
    return levels if len(levels) <= _MOST_LEVELS else []


def _nearly_equal(a: Reply, b: Reply) -> bool:
    """Whether no two options' odds differ much. As probabilities, all confident replies would look alike."""
    shifts = [x - y for x, y in zip(a.logprobs or (), b.logprobs or (), strict=False)]
    return max(shifts) - min(shifts) <= _SAME_LOG_ODDS


def _gap(levels: Sequence[Sequence[Reply]]) -> float:
    """Return how far a recurring value lies from all the other replies, beyond what a value varies."""
    recurring = [level for level in levels if len(level) > 1]
    if len(recurring) < 2:
        return 0.0
    within = max(_distance(a, b) for level in levels for a, b in combinations(level, 2))
    apart = (
        min(_distance(a, b) for other in levels if other is not level for a, b in product(level, other))
        for level in recurring
    )
    return max(0.0, max(apart) - within)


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
