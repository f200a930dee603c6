"""Working out from a call which item it asks about, and in what way."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log2

from evolve.data.images.picture import Picture
from evolve.data.images.prepare import ImageStore
from evolve.data.items import LETTERS, Item
from evolve.errors import InputError
from evolve.models.parsing.special_tokens import escape_special_tokens
from evolve.models.simulated.landscape import Way
from evolve.models.types import Call, Message

QUESTION = "Question: "
PROPOSAL = "Proposed answer: "
_BY_TRANSFORM: dict[str, Way] = {"montage": "montage", "crop": "zoom", "number": "numbered"}


@dataclass(frozen=True, slots=True)
class Match:
    """An item that a prompt fits."""

    item: Item
    # The options that the prompt lists, in its order.
    order: list[int]
    # The text after the question, the options and any proposed answer.
    rest: str
    # The option about which a yes/no question is asked.
    proposed: int | None = None


class ItemIndex:
    """Finds items by the text of their question, and tells those with equal text apart by their images."""

    def __init__(self, items: Sequence[Item], images: ImageStore) -> None:
        self._images = images
        self._items: dict[str, list[Item]] = defaultdict(list)
        for item in items:
            for text in {item.question, escape_special_tokens(item.question)}:
                self._items[text].append(item)
        self._by_frame: dict[str, dict[int, Item]] = {}

    def find(self, call: Call, prompt: str) -> Match | None:
        """Return the item of the last known question in `prompt`, which is the call's last text."""
        start = len(prompt)
        while (start := prompt.rfind(QUESTION, 0, start)) >= 0:
            text = prompt[start + len(QUESTION) :]
            matches = self._listed(text)
            if not matches and (call.words or call.continuations or call.think):
                matches = self._unlisted(text)
            if call.words:
                matches = [found for match in matches if (found := _with_proposal(match))]
            if call.continuations and len(matches) > 1:
                texts = call.continuations
                matches = [m for m in matches if None not in option_numbers(m.item, texts)] or matches
            if matches:
                return matches[0] if len(matches) == 1 else self._by_pictures(own_pictures(call), matches)
        return None

    def with_option(self, text: str, pictures: Sequence[Picture]) -> Item | None:
        """Return the first item that has this option and the frame that the pictures were made from."""
        items = self._by_option.get(text := escape_special_tokens(text.strip()))
        if not (items and pictures):
            return None
        if len(items) == 1:
            return items[0]
        if text not in self._by_frame:
            self._by_frame[text] = {hash(data): item for item in reversed(items) for data in self._data(item)}
        return self._by_frame[text].get(hash(originals(pictures)[0]))

    @cached_property
    def _by_option(self) -> dict[str, list[Item]]:
        found: dict[str, list[Item]] = defaultdict(list)
        for item in {item.id: item for items in self._items.values() for item in items}.values():
            for option in item.options:
                found[escape_special_tokens(option.strip())].append(item)
        return found

    def picture_ways(
        self, item: Item, pictures: Sequence[Picture], wanted: Collection[Way]
    ) -> dict[Way, float]:
        """Return the ways in which `pictures` differ from the item's own, and how often each counts."""
        ways: dict[Way, float] = {}
        for step in (step for picture in pictures for step in _steps(picture) if step.transform):
            assert step.transform
            if step.transform.kind != "resize":
                ways[_BY_TRANSFORM[step.transform.kind]] = 1
            elif (share := self.side_share(step)) < 1:
                ways["low_resolution"] = -log2(share)
        # Comparing the images is slow, so it is done only for a landscape in which it matters.
        if any(way in wanted for way in ("single_frame", "some_frames", "reversed")):
            frames = self.frames(item, pictures)
            if 0 < len(frames) < len(set(self._data(item))):
                ways["single_frame" if len(frames) == 1 else "some_frames"] = 1
            elif len(frames) > 1 and frames == sorted(frames, reverse=True):
                ways["reversed"] = 1
        return ways

    def frames(self, item: Item, pictures: Sequence[Picture]) -> list[int]:
        """Return the positions, among the item's images, of those that the pictures were made from."""
        own = self._data(item)
        return list(dict.fromkeys(own.index(data) for data in originals(pictures) if data in own))

    def side_share(self, picture: Picture) -> float:
        """Return a picture's nominal side, as a share of the study's `max_side`."""
        if picture.transform is None or picture.transform.kind != "resize":
            return 1.0
        return min(1.0, picture.transform.arguments[0] / self._images.prep.max_side)

    def _listed(self, text: str) -> list[Match]:
        """Return the items whose question begins `text` and is followed by the most of their options."""
        end = 0
        while (end := text.find("\nA. ", end + 1)) > 0:
            matches = [Match(item, *_shown(item, text[end:])) for item in self._items.get(text[:end], ())]
            if (most := max([len(match.order) for match in matches], default=0)) > 1:
                return [match for match in matches if len(match.order) == most]
        return []

    def _unlisted(self, text: str) -> list[Match]:
        """Return the items whose question is the most whole lines at the start of `text`."""
        end = len(text)
        while end > 0 and text[:end] not in self._items:
            end = text.rfind("\n", 0, end)
        return [Match(item, [], text[end:].strip()) for item in self._items[text[:end]]] if end > 0 else []

    def _data(self, item: Item) -> list[bytes]:
        return [self._images.picture(ref).data for ref in item.images]

    def _by_pictures(self, pictures: Sequence[Picture], matches: list[Match]) -> Match:
        if not pictures:
            return matches[0]
        sent = originals(pictures)
        own = [self._data(match.item) for match in matches]
        if sent in own:
            return matches[own.index(sent)]
        for match, data in zip(matches, own, strict=True):
            if set(sent) <= set(data):
                return match
        raise InputError(
            f"The simulator cannot tell items {matches[0].item.id!r} and {matches[1].item.id!r} apart: their "
            "text is the same, and the images were not prepared as it expects. "
            "Use the default image settings."
        )


def own_pictures(call: Call) -> list[Picture]:
    """Return the pictures of the last turn, or else those of earlier turns that ask about nothing else."""
    *earlier, last = call.messages
    if pictures := [part for part in last.parts if isinstance(part, Picture)]:
        return pictures
    related = (turn for turn in earlier if _question_line(turn) in (None, _question_line(last)))
    return [part for turn in related for part in turn.parts if isinstance(part, Picture)]


def count_examples(call: Call) -> int:
    """Return the number of earlier turns in which the user asked a question."""
    return sum(turn.role == "user" and _question_line(turn) is not None for turn in call.messages[:-1])


def _question_line(turn: Message) -> str | None:
    asking = [part for part in turn.parts if isinstance(part, str) and QUESTION in part]
    return asking[-1].rpartition(QUESTION)[2].partition("\n")[0] if asking else None


def option_numbers(item: Item, texts: Sequence[str]) -> list[int | None]:
    """Return the index of the option that each text spells, or None for a text that is no option."""
    options = [escape_special_tokens(option.strip()) for option in item.options]
    sent = [escape_special_tokens(text.strip()) for text in texts]
    return [options.index(text) if text in options else None for text in sent]


def _with_proposal(match: Match) -> Match | None:
    """Return the match with the longest of its options that the prompt proposes, if it proposes one."""
    if not match.rest.startswith(PROPOSAL):
        return None
    text = match.rest.removeprefix(PROPOSAL)
    end = len(text)
    while end > 0:
        if (option := option_numbers(match.item, [text[:end]])[0]) is not None:
            return Match(match.item, match.order, text[end:].strip(), option)
        end = text.rfind("\n", 0, end)
    return None


def _steps(picture: Picture) -> Iterator[Picture]:
    yield picture
    for source in picture.sources:
        yield from _steps(source)


def originals(pictures: Sequence[Picture]) -> list[bytes]:
    """Return the data of the images that the pictures were made from."""
    return [step.data for picture in pictures for step in _steps(picture) if step.transform is None]


def _shown(item: Item, text: str) -> tuple[list[int], str]:
    """Return the item's options in the order in which `text` begins by listing them, and the text after."""
    order: list[int] = []
    text += "\n"
    options = (
        item.options
        if "<" not in text
        else [o if o in text else escape_special_tokens(o) for o in item.options]
    )
    at = 0
    for letter in LETTERS[: len(options)]:
        if not text.startswith(f"\n{letter}. ", at):
            break
        for index, option in enumerate(options):
            if text.startswith(option, at + 4) and text[at + 4 + len(option)] == "\n" and index not in order:
                order.append(index)
                at += 4 + len(option)
                break
        else:
            break
    return order, text[at:].strip()
