"""Reading the chosen option from a reply's text. A reply that does not clearly choose one has no answer.

The reader goes by what holds in every language: where a letter stands, how it is set off, and whether it is
one of several. The small words of `data.words` strengthen or cancel what that shows, and outside English any
other word in the letter's sentence leaves it unclear. Every search looks at a bounded stretch around a
mention, so the time is linear in the reply.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from evolve.data.words import words
from evolve.models.parsing.clauses import read_clauses
from evolve.models.parsing.context import Context
from evolve.models.parsing.lists import in_lists, in_rows
from evolve.models.parsing.mentions import MASK, Marked
from evolve.models.parsing.thinking import without_thinking

_RETRACTED = re.compile(
    r"\b(?:no|but|actually),? wait\b|\bwait,? no\b|\bcorrection:|\bactually,(?= it(?:'s| is) \(?[a-z]\b)",
    re.I,
)
# A model that fails to stop goes on to invent another question, and answers that too.
_NEXT_TURN = re.compile(
    r"<\|im_end\|>|<end_of_turn>|<\|eot_id\|>|\n[#* ]{0,6}(?:user|human|question|q):", re.I
)
# The keys that hold the choice in a JSON reply, best first.
_KEYS = ("final_answer", "answer", "correct_answer", "correct_option", "choice", "prediction", "label")
_FIELD = r'(?m:^)[\W_]{0,6}(?:final )?<answer>"? ?: ?\S'
# Up to this many characters, "It is B." is an answer. In a longer reply, B may be a point in a figure.
_LONGEST_BARE_REPLY = 32

# Takes a reply and the options, and returns the marked reply and the context of each mention.
_Marker = Callable[[str, Sequence[str]], tuple[Marked, list[Context]]]


class _Strength(IntEnum):
    """How firmly a reply puts an option forward."""

    NONE = 0
    # "... which matches option C."
    NAMED = 1
    # "The lesion is **C. mass**."
    BOLD = 2
    # "C. mass" on a line of its own, or "C is correct".
    SET_APART = 3
    # "The answer is C."
    STATED = 4
    # "Answer: C"
    FIELD = 5


@dataclass(frozen=True, slots=True)
class _Claim:
    # None where the reply offers several options, or something that is no option.
    option: int | None
    strength: _Strength
    start: int
    # Whether words that are not known may deny it.
    unread: bool = False


def read_answer(
    text: str, options: Sequence[str], *, truncated: bool = False, mark: _Marker = read_clauses
) -> int | None:
    """Return the index of the chosen option as shown (A is 0), or None if the reply is not clear.

    An option whose text is not known may be given as "". Thinking is ignored. `truncated` means that the
    reply reached its token limit, so its last words may be incomplete and are not read as a conclusion.
    """
    text = without_thinking(text)
    for part in (_json_answer(text), _NEXT_TURN.split(text, maxsplit=1)[0]):
        if part not in ("", text) and (option := _read(part, options, mark, truncated=False)) is not None:
            return option
    return _read(text, options, mark, truncated)


def _json_answer(text: str) -> str:
    """Return the choice in a reply that is one JSON object, or "". Its other values may be reasoning."""
    try:
        found = json.loads(text.strip().removeprefix("```json").strip("`"), strict=False)
    except (ValueError, RecursionError):
        return ""
    values = {key.lower(): value for key, value in found.items()} if isinstance(found, dict) else {}
    value = next((values[key] for key in _KEYS if key in values), "")
    return value if isinstance(value, str) else ""


def _read(text: str, options: Sequence[str], mark: _Marker, truncated: bool) -> int | None:
    # An answer that the reply retracts does not count, even if nothing replaces it.
    reply, contexts = mark(_RETRACTED.split(text)[-1], options)
    # An option's text in the middle of a clause is ordinary prose.
    contexts = [c for c in contexts if c.mention.by_letter or c.ends_clause or c.affirmed]
    listed, joined = in_lists(contexts), in_rows(reply.text, contexts)
    claims = _empty_field(reply, contexts)
    for context in contexts:
        mention = context.mention
        strength = _strength(context, mention.start in listed, reply.text)
        if truncated and not _survives_cut(context, strength, reply.text):
            strength = _Strength.NONE
        if mention.start in joined or mention.contradicted or mention.option >= len(options):
            if strength >= _Strength.STATED:
                claims.append(_Claim(None, strength, mention.start))
        elif strength:
            claims.append(_Claim(mention.option, strength, mention.start, context.unread))
    if not claims:
        return None
    best = max(claims, key=lambda claim: (claim.strength, claim.start))
    final = best.strength == _Strength.FIELD and "final" in reply.text[max(0, best.start - 40) : best.start]
    rivals = (c for c in claims if c.option != best.option or (c.unread and c.start > best.start))
    if best.unread or any(_competes(claim, best, final) for claim in rivals):
        return None
    later = [c for c in contexts if c.mention.start > best.start and c.mention.start not in listed]
    own = next((context for context in contexts if context.mention.start == best.start), None)
    if own is None or _ends_on_another(own, later):
        return None
    return None if best.strength < _Strength.STATED and _reopened(best, own, later) else best.option


def _strength(context: Context, listed: bool, text: str) -> _Strength:
    mention = context.mention
    set_off = mention.by_letter and (mention.by_text or mention.bold)
    if context.denied:
        return _Strength.NONE
    if listed:
        return _Strength.NAMED if context.affirmed else _Strength.NONE
    if context.field:
        return _Strength.FIELD
    if context.qualified:
        return _Strength.NONE
    # "Answer B describes a cyst" is about an option, and does not choose it.
    if context.announced and (context.introduced or (context.ends_clause and (context.linked or set_off))):
        return _Strength.STATED
    if context.contrasted:
        return _Strength.NONE
    if context.affirmed and (context.linked or context.decorated):
        return _Strength.SET_APART
    if context.opens_line:
        if context.first_line:
            return _Strength.SET_APART if context.ends_clause else _Strength.NONE
        if context.ends_line and mention.by_letter and (context.after_colon or context.last_line):
            return _Strength.SET_APART
        concludes = context.last_line or (mention.bold and not context.commented)
        return _Strength.BOLD if context.after_colon and context.decorated and concludes else _Strength.NONE
    if not context.ends_clause:
        return _Strength.NONE
    if mention.bold and (context.linked or context.decorated):
        return _Strength.BOLD
    if not mention.by_letter:
        return _Strength.NONE
    at_an_end = context.first_line or context.last_line
    named = set_off or context.called_option or context.after_colon
    brief = context.linked and (context.decorated or len(text) <= _LONGEST_BARE_REPLY)
    return _Strength.NAMED if at_an_end and (named or brief) else _Strength.NONE


def _survives_cut(context: Context, strength: _Strength, text: str) -> bool:
    """Whether a claim holds however a reply that was cut off would have gone on."""
    if text == MASK:
        # "A" and "I" may be the first word of a sentence.
        return context.mention.option not in (0, 8)
    # "A. cyst: this would" may be the start of a list of all the options.
    runs_on = context.commented or (context.last_line and not context.mention.by_text)
    may_list = context.opens_line and context.mention.option == 0 and runs_on
    return context.finished and not may_list and (strength >= _Strength.STATED or context.first_line)


def _competes(claim: _Claim, best: _Claim, final: bool) -> bool:
    """Whether a claim for another option leaves the strongest claim in doubt."""
    if claim.start > best.start:
        return claim.strength >= min(best.strength, _Strength.SET_APART)
    # A reply may work through other answers towards one that it calls final.
    return claim.strength == best.strength and not final


def _ends_on_another(own: Context, later: Sequence[Context]) -> bool:
    """Whether the last word is another letter, as in "Sorry, I meant B", and none is rejected."""
    if not later or any(context.denied for context in later):
        return False
    last = later[-1]
    # On the answer's own line, a letter is more often part of the option, as in "B. 6 V".
    apart = 0 <= own.line_end < last.line_start or (last.introduced and not own.opens_line)
    another = last.mention.by_letter and last.mention.option != own.mention.option
    return apart and another and last.last_line and last.ends_line


def _reopened(best: _Claim, own: Context, later: Sequence[Context]) -> bool:
    """Whether a reply goes on to reject an option that it only set off, or to set off another as much."""
    # In "A: it is a mass", the letter may only be short for "Answer".
    if best.option == 0 and own.mention.punctuation == ":" and not own.mention.by_text:
        return any(context.mention.option != 0 and not context.denied for context in later)
    for context in later:
        mention = context.mention
        if mention.option == best.option:
            if context.denied and mention.by_letter:
                return True
        elif mention.by_letter and not context.denied and best.strength < _Strength.SET_APART:
            as_marked = context.decorated or context.called_option
            if mention.bold or (as_marked and best.strength == _Strength.NAMED):
                return True
    return False


def _empty_field(reply: Marked, contexts: Sequence[Context]) -> list[_Claim]:
    """Return a claim for no option if the last "Answer:" names none. It withdraws what came before."""
    starts = [field.start() for field in words(_FIELD).finditer(reply.text)]
    if not starts or any(c.mention.start >= starts[-1] for c in contexts if c.field or c.mention.by_letter):
        return []
    return [_Claim(None, _Strength.FIELD, starts[-1])]
