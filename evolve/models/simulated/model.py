"""An answerer with known ground truth. It sees only the prompt, as a real model does."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from hashlib import blake2b
from math import exp, log, log1p, prod, sqrt
from typing import get_args

from evolve.data.images.prepare import ImagePrep, ImageStore
from evolve.data.items import LETTERS, Item
from evolve.errors import InputError
from evolve.models.parsing.choice import is_follow_up
from evolve.models.simulated.landscape import Landscape, Way
from evolve.models.simulated.lookup import (
    PROPOSAL,
    QUESTION,
    ItemIndex,
    Match,
    count_examples,
    option_numbers,
    originals,
    own_pictures,
)
from evolve.models.simulated.noise import Redraws, happens, noise, normals
from evolve.models.simulated.wire import tokenize
from evolve.models.types import Call, Feature, Reply

_OPTION = re.compile(r"\n[A-Z]\. (.*)")
_HEDGE = re.compile(r"Either ([A-Z]) or ([A-Z]) would fit")
_IS_THERE = re.compile(r"Question: Is there (.+?)\?(?:\n|$)(.*)", re.DOTALL)
# A prompt that holds this asks for reasoning and the answer in one reply.
_LAST_LINE = '"Answer: X"'
_ABSENT = -30.0
_IMAGE_TOKENS = 64
_CHARACTERS_PER_TOKEN = 4
_BLIND_OVERLAP = 0.3
# Subtracted from a logit to give the log-odds of an option's text, and of "Yes".
_TEXT_OFFSET, _YES_OFFSET = 14.0, 2.0


def _log_sigmoid(logit: float) -> float:
    return min(logit, 0.0) - log1p(exp(-abs(logit)))


class Simulator:
    """A model whose replies follow from a `Landscape` and the items' gold answers.

    With `redraw` off, all wordings share one draw of noise: they differ by their true effects alone.
    """

    simulated = True

    def __init__(
        self,
        items: Sequence[Item],
        landscape: Landscape | None = None,
        images: ImageStore | None = None,
        *,
        redraw: bool = True,
    ) -> None:
        self.landscape = landscape or Landscape()
        self._index = ItemIndex(items, images or ImageStore(ImagePrep()))
        self._redraw = redraw
        self._wording = lru_cache(4096)(self._judge_wording)
        self._group_effect = cache(lambda group: normals(f"{self.landscape.seed}/g/{group}", 1)[0])

    async def start(self) -> None:
        pass

    async def complete(self, call: Call) -> Reply:
        await asyncio.sleep(0)
        return self.answer(call)

    async def features(self) -> frozenset[Feature]:
        return frozenset(get_args(Feature))

    async def takes_pictures(self) -> bool:
        return True

    async def close(self) -> None:
        pass

    def describe(self) -> dict[str, str]:
        return {"backend": "simulator"}

    def answer(self, call: Call) -> Reply:
        """Return the reply to a call, which depends on nothing but the call and the landscape."""
        texts = [part for message in call.messages for part in message.parts if isinstance(part, str)] or [""]
        tokens = (sum(map(len, texts)) + len(call.thought)) // _CHARACTERS_PER_TOKEN
        tokens += sum([max(1, round(_IMAGE_TOKENS * self._index.side_share(p) ** 2)) for p in call.pictures])
        prompt = texts[-1]
        if is_follow_up(call) and (hedge := _HEDGE.search(texts[-2])):
            return self._settle(call, hedge, f"{self.landscape.seed}/f/{texts}", tokens)
        match = self._index.find(call, prompt)
        if match is None and call.words and QUESTION in prompt and PROPOSAL not in prompt:
            return _yes_or_no(call, self._presence(call, texts), tokens)
        if match is None and call.continuations and QUESTION not in prompt:
            return _continuations(call, [self._content(call, texts, c) for c in call.continuations], tokens)
        if match is None:
            _refuse_unknown_item(call, prompt)
        elif _LAST_LINE in match.rest:
            return self._reasoned(call, texts, match, tokens)
        if call.think:
            return self._thought(call, tokens)
        if match is None:
            return _reply_to_probe(call, prompt, tokens)
        logits = self._logits(call, texts, match)
        if call.continuations:
            options = option_numbers(match.item, call.continuations)
            return _continuations(call, [_ABSENT if o is None else logits[o] for o in options], tokens)
        if match.proposed is not None:
            return _yes_or_no(call, logits[match.proposed] - _YES_OFFSET, tokens)
        if self.landscape.unclear:
            name = f"{self.landscape.seed}/u/{match.item.id}/{texts}/{call.seed}/{call.thought}"
            if happens(name, self.landscape.unclear):
                return _hedge(call, logits, tokens)
        return _letter(call, logits, tokens)

    def _settle(self, call: Call, hedge: re.Match[str], name: str, tokens: int) -> Reply:
        """Answer a follow-up with the option that the unclear reply preferred, or hedge again."""
        logits = [{hedge[1]: 4.0, hedge[2]: 2.0}.get(letter, 0.0) for letter in LETTERS]
        return (_hedge if happens(name, self.landscape.stays_unclear) else _letter)(call, logits, tokens)

    def _thought(self, call: Call, tokens: int) -> Reply:
        """Return filler of the right length. Its first word names the chain, and seeds its noise."""
        whole = self.landscape.thought_tokens
        written = min(call.max_tokens, whole)
        chain = blake2b(f"{call.seed if call.temperature else None}".encode(), digest_size=6).hexdigest()
        text = (chain + " hmm" * written)[: written * _CHARACTERS_PER_TOKEN]
        return Reply(text, None, tokens, written, truncated=written < whole)

    def _reasoned(self, call: Call, texts: list[str], match: Match, tokens: int) -> Reply:
        """Return a chain of thought that ends with its answer, unless it is cut off."""
        chain = self._thought(call, tokens)
        if chain.truncated:
            return chain
        logits = self._logits(replace(call, thought=chain.text), texts, match)
        return replace(chain, text=f"{chain.text}\nAnswer: {LETTERS[logits.index(max(logits))]}")

    def _presence(self, call: Call, texts: list[str]) -> float:
        """Return the log-odds that a frame shows an option. Of any other subject, the model knows nothing."""
        asked = _IS_THERE.match(texts[-1])
        if asked and (logit := self._in_frame(call, texts, asked[1], asked[2])) is not None:
            return logit - _YES_OFFSET
        frames = originals(own_pictures(call)) if self.landscape.sees else []
        return normals(f"{self.landscape.seed}/p/{texts}/{blake2b(b''.join(frames)).hexdigest()}", 1)[0]

    def _content(self, call: Call, texts: list[str], text: str) -> float:
        """Return the logit of a text as what a frame shows. It is noise unless the text is an option."""
        logit = self._in_frame(call, texts, text, texts[-1])
        return normals(texts[-1] + text, 1)[0] if logit is None else logit

    def _in_frame(self, call: Call, texts: list[str], option: str, instructions: str) -> float | None:
        """Return an option's logit, if a frame is shown without the question of an item that has both."""
        item = self._index.with_option(option, own_pictures(call) if self.landscape.sees else ())
        if item is None:
            return None
        [number] = option_numbers(item, [option])
        return self._logits(call, texts, Match(item, [], instructions))[number or 0]

    def _logits(self, call: Call, texts: list[str], match: Match) -> list[float]:
        """Return a logit for each listed option, or for each of the item's if no letter is asked for."""
        land, item, count = self.landscape, match.item, len(match.item.options)
        by_letter = not (call.words or call.continuations)
        order = match.order if by_letter else list(range(count))
        # The first caption stands for all of them, so that a wording is the same for every item.
        before = texts[: min(len(texts) - 1, 1 + (call.messages[0].role == "system"))]
        effect, sharpness, wording = self._wording("\n".join([*before, match.rest, call.prefix]))
        blind = bool(item.images) and not (land.sees and own_pictures(call))
        ways = self._ways(call, item, blind)
        ability = land.blind_ability if blind else self._ability(item, effect, wording, ways)
        ability += sum([land.shortcuts.get(way, 0) * times for way, times in ways.items()])
        redraws = self._redraws(call, item, ways, blind)
        by_item = noise(f"{land.seed}/i/{item.id}", count, redraws)
        by_wording = noise(f"{land.seed}/w/{item.id}/{wording}", count, redraws)
        by_view = noise(f"{land.seed}/v/{item.id}/{order}", count, redraws)
        utilities = [
            by_item[o] + land.wording_noise * by_wording[o] + land.view_noise * by_view[o] for o in order
        ]
        if call.thought:
            by_chain = noise(f"{land.seed}/t/{item.id}/{call.thought[:12]}", count, redraws)
            utilities = [u + land.thought_noise * by_chain[o] for u, o in zip(utilities, order, strict=True)]
        if item.answer and item.gold in order:
            utilities[order.index(item.gold)] += ability
        if land.option_bias:
            utilities = [
                u + land.option_bias.get(item.options[o], 0) for u, o in zip(utilities, order, strict=True)
            ]
        for place, bias in enumerate(land.position_bias[: len(order)] if by_letter else ()):
            utilities[place] += bias
        return [sharpness * utility for utility in utilities]

    def _ability(self, item: Item, effect: float, wording: str, ways: dict[Way, float]) -> float:
        land = self.landscape
        ability = land.ability + land.group_sd * self._group_effect(item.group) + effect
        if land.group_wording_sd:
            ability += land.group_wording_sd * normals(f"{land.seed}/gw/{item.group}/{wording}", 1)[0]
        return ability + sum([land.gains.get(way, 0) * times for way, times in ways.items()])

    def _ways(self, call: Call, item: Item, blind: bool) -> dict[Way, float]:
        """Return the ways of asking that a call uses, each with how many times its gain counts."""
        land = self.landscape
        counts: dict[Way, float] = {
            "option_text": bool(call.continuations),
            "verify": bool(call.words),
            "think": min(1, len(call.thought) / _CHARACTERS_PER_TOKEN / land.thought_tokens),
            "example": count_examples(call) if len(call.messages) > 2 else 0,
        }
        if item.images and not blind:
            wanted = {*land.gains, *land.shortcuts, *land.own_noise}
            counts |= self._index.picture_ways(item, own_pictures(call), wanted)
        return {way: times for way, times in counts.items() if times}

    def _redraws(self, call: Call, item: Item, ways: dict[Way, float], blind: bool) -> Redraws:
        land, redraws = self.landscape, []
        for way in ways:
            if share := land.own_noise.get(way):
                frames = self._index.frames(item, own_pictures(call)) if way == "single_frame" else ""
                redraws.append((f"{way}{frames}", sqrt(1 - share)))
        overlap = land.blind_overlap
        if overlap is None:
            # Unless the landscape says otherwise, a plain call has the same noise with and without images.
            overlap = _BLIND_OVERLAP if call.words or call.continuations or call.thought else 1
        return [*redraws, ("blind", overlap)] if blind and overlap < 1 else redraws

    def _judge_wording(self, wording: str) -> tuple[float, float, str]:
        land = self.landscape
        return (
            sum(effect for phrase, effect in land.effects.items() if phrase in wording),
            land.sharpness * prod(gain for phrase, gain in land.confidence.items() if phrase in wording),
            blake2b(wording.encode(), digest_size=8).hexdigest() if self._redraw else "",
        )


def _refuse_unknown_item(call: Call, prompt: str) -> None:
    """Raise if a call that matched no item looks like a reading, since noise would pass for a weak reading.

    A plain call is let through, because stored logs hold the replies to such calls.
    """
    optional = call.words or call.continuations or call.think or call.thought
    if QUESTION in prompt and (optional or any(picture.transform for picture in call.pictures)):
        asked = prompt[prompt.rfind(QUESTION) :]
        raise InputError(
            f"The simulator knows no item that fits {asked!r:.120}. Give it the data that holds this item."
        )


def _reply_to_probe(call: Call, prompt: str, tokens: int) -> Reply:
    """Return noise, for a prompt about nothing in the data."""
    if call.words:
        return _yes_or_no(call, normals(prompt, 1)[0], tokens)
    count = len(_OPTION.findall(prompt)) or min(call.letters, 4)
    if not count:
        return Reply("This is a simulated reply.", None, tokens, 6)
    return _letter(call, normals(prompt, min(count, len(LETTERS))), tokens)


def _letter(call: Call, logits: list[float], tokens: int) -> Reply:
    top = max(logits)
    total = top + log(sum([exp(logit - top) for logit in logits]))
    logprobs = [logit - total for logit in logits] + [_ABSENT] * (call.letters - len(logits))
    return Reply(f" {LETTERS[logits.index(top)]}", tuple(logprobs[: call.letters]) or None, tokens, 1)


def _hedge(call: Call, logits: list[float], tokens: int) -> Reply:
    """Return a reply that names the two best options in text, and has almost no probability on any letter."""
    first, second = sorted(range(len(logits)), key=lambda place: -logits[place])[:2]
    text = f" Either {LETTERS[first]} or {LETTERS[second]} would fit."
    return Reply(text, (_ABSENT,) * call.letters or None, tokens, len(text) // _CHARACTERS_PER_TOKEN)


def _yes_or_no(call: Call, log_odds: float, tokens: int) -> Reply:
    yes, no = _log_sigmoid(log_odds), _log_sigmoid(-log_odds)
    known = {"Yes": yes, "No": no, "yes": yes + _ABSENT, "no": no + _ABSENT}
    logprobs = tuple([known.get(word, _ABSENT) for word in call.words])
    return Reply(" Yes" if log_odds > 0 else " No", logprobs, tokens, 1)


def _continuations(call: Call, logits: list[float], tokens: int) -> Reply:
    """Score each text by its own logit alone, because a server is asked about one at a time."""
    lengths = tuple([max(1, len(tokenize(text.strip()))) for text in call.continuations])
    logprobs = tuple([_log_sigmoid(logit - _TEXT_OFFSET) for logit in logits])
    return Reply("", logprobs, tokens + sum(lengths), lengths=lengths)
