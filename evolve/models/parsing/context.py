"""What the words and layout around a mention say about it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from evolve.data.words import has, words
from evolve.models.parsing.mentions import MASK, Marked, Mention, find_mentions

# The most characters that are read on each side of a mention.
_REACH = 160
_SENTENCE_END = re.compile(r"[.!?](?= |\Z)|\n")
# The reply quotes the format that it was asked to use.
_EXAMPLE = re.compile(r"(?:e\.g\.|example|format)[^.]{0,12}[\"']answer: ?\Z")
# The patterns below are templates for `words`.
_CLAUSE_END = r"[,;()\[\]]| - |<reason contrast>"
PHRASE_END = rf"[.!?:\n]|{_CLAUSE_END}|<instead>"
_BULLET = rf"([^\w{MASK}]{{0,6}}(?:\d{{1,2}}[.)] )?)(?:<option> ?)?\Z"
_LEAD_IN = r'(?:<link option>|[\s,:=>#\-\u2022\u2192"(\[])\Z'
_FIELD_NAME = rf"(?:\A|[\"'{MASK}] ?|final )[\W_]{{0,6}}<answer>\Z"
_AFFIRMATION = r"\W?(?:<link option ending>\W?){0,4}<answer chosen>"
# "A. cyst: no", or "A. cyst. Incorrect."
_SHORT_VERDICT = (
    r"[.:(\s-]{1,4}(?:<link> ){0,3}(?:<rejection>|<negation> ?<link chosen answer>{0,3})(?:[.,:)!\n]|\Z)"
)
# "A. some cyst is unlikely"
_LATE_VERDICT = r" (?:<rejection>|<negation>(?: <link>){0,2} <chosen answer>) ?\Z"


@dataclass(frozen=True, slots=True)
class Context:
    """A mention, with the place that it has in its line and its sentence."""

    mention: Mention
    # Where the line starts and ends, as far as that is within reach.
    line_start: int
    line_end: int
    first_line: bool
    last_line: bool
    # What stands before a mention that opens its line, with 1 for any number. None for any other.
    bullet: str | None
    ends_line: bool
    ends_clause: bool
    # Whether the clause is closed, so that no more words can be added to it.
    finished: bool
    # Whether a remark follows, as in "A. cyst: it holds no fluid".
    commented: bool
    after_colon: bool
    called_option: bool
    # Whether it follows "is", a colon or the like, and not a noun as in "vitamin D". A mention that starts
    # its clause, or directly follows "answer", is linked but not introduced.
    introduced: bool
    linked: bool
    # "The answer is B", "Answer: B", and "B is correct".
    announced: bool
    field: bool
    affirmed: bool
    # Whether it is negated, rejected, questioned or only supposed.
    denied: bool
    supposed: bool
    # Whether "but" comes next, and whether it does so within the sentence.
    contrasted: bool
    qualified: bool
    # Whether its clause has words that are not known, and so may deny it.
    unread: bool = False

    @property
    def opens_line(self) -> bool:
        return self.bullet is not None

    @property
    def decorated(self) -> bool:
        """Whether the letter has brackets or its option's text, and so is more than a capital in prose."""
        mention = self.mention
        dotted = bool(mention.punctuation) and (self.opens_line or mention.bold)
        return mention.by_letter and (mention.by_text or dotted or len(mention.punctuation.strip(".:")) > 0)

    @property
    def style(self) -> tuple[object, ...]:
        """What the entries of one list have in common."""
        return self.bullet, self.mention.punctuation, self.mention.by_letter, self.commented


def read_contexts(reply: str, options: Sequence[str]) -> tuple[Marked, list[Context]]:
    """Return a reply with its mentions marked, and their contexts, with no regard to its language."""
    marked = find_mentions(reply, options)
    return marked, [context_of(marked.text, mention) for mention in marked.mentions]


def context_of(text: str, mention: Mention) -> Context:
    """Return the context of a mention in the text that `find_mentions` gave."""
    above, newline, line = text[max(0, mention.start - _REACH) : mention.start].rpartition("\n")
    after = text[mention.end : mention.end + _REACH]
    rest = after.partition("\n")[0]
    opening = words(_BULLET).match(line)
    sentence = _SENTENCE_END.split(_heading(above, line) if opening else line)[-1]
    core, lead_in = _without_lead_in(sentence)
    clause = words(_CLAUSE_END).split(core)[-1]
    tail, *closed = words(PHRASE_END).split(after, maxsplit=1)
    remark = _remark(rest, mention)
    verdict = _first_phrase(remark.lstrip(" :-(,\u2192")) if opening else ""
    # What follows "A." is the option's text in some other wording, and not the rest of a sentence.
    glossed = bool(mention.punctuation) and not mention.by_text and (bool(opening) or mention.bold)
    field = has(_FIELD_NAME, clause) and any(mark in lead_in for mark in ":=-")
    supposed = has("<supposition>", f"{sentence}\n{tail}")
    doubted = (supposed and not field) or after.startswith("?", len(tail)) or bool(_EXAMPLE.search(line))
    # "With" and "as" open a clause, except directly before the mention, as in "not consistent with B".
    governing = words(_CLAUSE_END).split(re.sub(r" (?:with|as)\Z", "", core))[-1]
    rejected = has("<negation rejection instead>", governing) or has("<rejection>", verdict)
    return Context(
        mention=mention,
        line_start=mention.start - len(line),
        line_end=text.find("\n", mention.end) if opening else mention.end + len(rest),
        first_line=not newline and mention.start <= _REACH,
        last_line="\n" not in after and len(after) < _REACH,
        bullet=re.sub(r"\d+", "1", opening[1]) if opening else None,
        ends_line=not rest.strip(' .!"'),
        ends_clause=glossed or not words(r"<ending link option>|[\W_]").sub("", tail),
        finished=bool(closed),
        commented=bool(remark),
        after_colon=":" in lead_in,
        called_option=has(r"<option>[ :]{0,2}\Z", line[-20:]),
        introduced=bool(words(r"<option>|[ ,(]").sub("", lead_in)),
        linked=not clause.strip() or bool(lead_in.strip(" ,(")) or has(r"<answer chosen>\Z", clause),
        announced=has("<answer chosen>", clause),
        field=field,
        affirmed=_affirms(tail) or _affirms(verdict),
        denied=doubted or rejected or _denied_after(mention, tail, after, glossed),
        supposed=supposed,
        contrasted=bool(words(r"[\s.,;]{0,3}<contrast>").match(after, len(tail))),
        qualified=bool(words(r"[ ,;]{0,3}<contrast>").match(after, len(tail))),
    )


def _first_phrase(text: str) -> str:
    return words(PHRASE_END).split(text, maxsplit=1)[0]


def _heading(above: str, bullet: str) -> str:
    """Return the line above with the bullet, if it leads into the next by ending in a colon or "is"."""
    heading = above.rpartition("\n")[2]
    return f"{heading} {bullet}" if has(r"(?::|<link answer>)\Z", heading[-20:]) else ""


def _without_lead_in(sentence: str) -> tuple[str, str]:
    """Split the words before a mention into their substance and what only leads in, such as " is option "."""
    end = len(sentence)
    while len(sentence) - end < 48 and (found := words(_LEAD_IN).search(sentence, max(0, end - 16), end)):
        end = found.start()
    return sentence[:end], sentence[end:]


def _remark(rest: str, mention: Mention) -> str:
    """Return what the rest of a line adds to the option's text. Without that text, it follows a colon."""
    return rest.lstrip(' .)"') if mention.by_text else "".join(re.split("(: | - )", rest[1:], maxsplit=1)[1:])


def _affirms(phrase: str) -> bool:
    """Whether the words after a mention say no more than that it is right."""
    return len(phrase) < 48 and MASK not in phrase and bool(words(_AFFIRMATION).match(phrase))


def _denied_after(mention: Mention, tail: str, after: str, glossed: bool) -> bool:
    # In "(B) no", the word is the option's text.
    if has("<negation rejection>", tail) and (mention.by_text or tail != " no"):
        return True
    if mention.by_text:
        return bool(words(_SHORT_VERDICT).match(after))
    return glossed and has(_LATE_VERDICT, _first_phrase(after[1:].lstrip()))
