"""The reader of replies in logs of format version 1. Their scores verify only while it is unchanged."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

# Every search below looks at a bounded stretch after its starting point, so time is linear.
_WINDOW = 600
_MOST_STATEMENTS = 50
# Appended to a truncated reply, so that its last letter is not taken for the end of a sentence.
_CUT = " etc"

# Each opening mark of thinking and its closing one, in lower case.
_CLOSING = {
    "<think>": "</think>",
    "[think]": "[/think]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<unused94>": "<unused95>",
    "<thinking>": "</thinking>",
    "<reasoning>": "</reasoning>",
}
_MARK = re.compile(
    r"(</?(?:think|thinking|reasoning)>|(?-i:\[/?THINK\])|\u25c1/?think\u25b7|<unused9[45]>)", re.I
)
_TYPESETTING = re.compile(r"\\(?:text(?:bf|rm|it)?|math(?:bf|rm))(?=\{)|\\[()\[\]]|[*`$]|__|<\|\w{1,30}\|>")
_STATEMENT = re.compile(
    r"(?<![a-z])(?<!wrong )(?<!incorrect )(?<!if the )(?<!whether the )(?<!if the correct )(?:"
    r"(?P<field>ans(?:wer)?[\"']? ?[:=\uff1a]|answer -(?= )|<answer>|\u7b54\u6848[:\uff1a\u662f])"
    r"|\\boxed(?=\{)"
    r"|(?:answer|(?:correct|best|closest|right|final|likely|appropriate|my) (?:option|choice|match))"
    r"(?: (?!is\b)[\w']{1,20},?){0,8}? (?:is|would be|should be|must be|will be)\b"
    r"(?: (?:most likely|likely|probably|therefore|thus|clearly))?"
    r"|(?:best|correct|final) (?:option|choice) ?:"
    r"|I(?: would| will|'d|'ll)? (?:choose|pick|select|go with)\b"
    r")",
    re.I,
)
_FILLER = re.compile(r"[\s:>}#\-\u2022]*(?:(?:option|choice|letter)\b:? ?)?", re.I)
_LETTER = re.compile(r"(?P<open>[(\[{\"'_]{0,3}) ?(?P<letter>[A-Za-z])(?![^\W_])(?P<close> ?[)\]}]+|[\"'_]*)")
_ANOTHER = re.compile(
    r" ?(?:,? ?(?:or|and|and/or|OR|AND|[/&+]) (?:(?:maybe|possibly|perhaps|[Oo]ption) )?\(?[A-Z]\b"
    r"|\((?:or|and) [A-Z]\b|, ?[\"'][A-Z][\"'](?! ?:)"
    r"|/\(?[A-Za-z]\b"
    r"|[,;]? ?\(?[A-Z]\)?(?= ?(?:[,.;]|$)| (?:or|and|are)\b)"
    r"|,? (?:or|and) \(?[a-z]\)?(?=[,.]|$))"
)
_LABEL_END = re.compile(r"$| ?[.,:;!](?![^\W_])|[.:](?=\w\w)| ?[(<\u2013\u2014\u3002]| - ")
_AFFIRMED = re.compile(r" (?:because|since|as|is (?:the )?(?:correct|right|best|answer|most likely))\b")
_DENIED = re.compile(r" ?(?:\?|(?:is|are) (?:not|wrong|incorrect|unlikely)\b|isn't|can(?:not|'t))")
_LISTED = re.compile(r"^[ \-]{0,4}(?:Option )?\(?([A-Za-z])(?:[.):] |[.):]?$)", re.M)
_RETRACTED = re.compile(
    r"\b(?:no|but|actually),? wait\b|\bwait,? no\b|\bcorrection:"
    r"|\bactually,? it(?:'s| is) (?=\(?[a-z]\)?(?:[.,]|$))",
    re.I | re.M,
)
# What stands before a statement in its sentence, and makes it a supposition or a denial.
_HYPOTHETICAL = re.compile(
    r"(?:(?:^|[.!?] )(?:if|had|were|unless|suppose)\b[^.!?\n]*"
    r"|(?:\bnot|n't) (?:think|believe|say)\b[^.,;!?\n]*)\Z",
    re.I | re.M,
)
_SECOND_LABEL = re.compile(r"(?:[,;]|,? (?:or|and)) (?:\([A-Z]\)|[A-Z][.)]) (?P<text>.*)")
_VERDICT = re.compile(
    r"(?:\b[Oo]ption \(?|\()([A-Z])\)? is (?:the )?(?:correct|right answer|best answer|answer)\b"
)
_MENTION = re.compile(r"\b(?:[Oo]ption|[Cc]hoice) \(?([A-Z])\b|(?<![\w)])\(([A-Z])\)|(?<![\w.])([A-Z])[.)] ")
_ALTERNATIVES = re.compile(r"\b[A-Z]\)?,? (?:or|and) (?:option )?\(?[A-Z]\b")
_DOUBT = re.compile(
    r"\b(?:not|no|none|neither|cannot|unable|if|incorrect|wrong|unlikely|out)\b|n't\b|\?", re.I
)


def without_thinking(text: str) -> str:
    """Return a reply without the reasoning between its thinking marks."""
    first, *rest = _MARK.split(text)
    kept, closing = [first], None
    for written, after in zip(rest[::2], rest[1::2], strict=True):
        mark = written.lower()
        if closing:
            if mark == closing:
                kept.append(after)
                closing = None
        elif "/" in mark or mark in _CLOSING.values():
            kept = [after]
        else:
            closing = _CLOSING.get(mark, f"{mark[0]}/{mark[1:]}")
    return "\n".join(filter(None, kept))


def read_answer(text: str, options: Sequence[str], *, truncated: bool = False) -> int | None:
    """Return the index of the chosen option as shown (A is 0), or None.

    These are tried in order: the last statement of an answer; a reply that opens with a letter or is an
    option's text; a closing line that names one option. Thinking is ignored. `truncated` means that the
    reply reached its token limit, so its last words may be incomplete and are not read as a conclusion.
    """
    text = _strip_markup(without_thinking(text))
    names = [_normalise(_strip_markup(option)) for option in options]
    if truncated and len(text) > 1 and text[-1].isalnum():
        # A final "A" may be the start of "A large mass".
        text += _CUT
    # An answer that the reply retracts does not count, even if nothing replaces it.
    *withdrawn, text = _RETRACTED.split(text)
    for statement in reversed(list(_STATEMENT.finditer(text))[-_MOST_STATEMENTS:]):
        before = text[max(0, statement.start() - _WINDOW) : statement.start()]
        if not statement["field"] and _HYPOTHETICAL.search(before):
            continue
        line = _first_line(text[statement.end() : statement.end() + _WINDOW])
        choice = _choice(line, names, stated=True)
        if choice is not None:
            return choice
        # "Answer: don't know" withdraws whatever came before, and so does "the answer is A or B".
        if statement["field"] or _names_several(line):
            return None
    if not withdrawn and len(set(_LISTED.findall(text))) <= 1:
        choice = _choice(_first_line(text[:_WINDOW]), names, stated=False)
        if choice is not None:
            return choice
    return None if truncated else _conclusion(text, names)


def _strip_markup(text: str) -> str:
    lines = (" ".join(line.split()) for line in _TYPESETTING.sub("", text).splitlines())
    return "\n".join(line for line in lines if line)


def _normalise(text: str) -> str:
    return " ".join(text.casefold().split()).removesuffix("</answer>").strip(" .!\"'{}")


def _first_line(text: str) -> str:
    return _FILLER.sub("", text, count=1).partition("\n")[0]


def _names_several(line: str) -> bool:
    label = _LETTER.match(line)
    return bool(label and _ANOTHER.match(line, label.end()))


def _choice(line: str, names: list[str], *, stated: bool) -> int | None:
    """Return the option that a line starts with, by letter or by text."""
    whole = _normalise(line)
    # Text first, or the option "E. coli" would be read as E. A lone letter is always a label.
    if len(whole) > 1 and whole in names:
        return _by_text(whole, names)
    label = _LETTER.match(line)
    if label and not any(len(name) > 3 and whole.startswith(name) for name in names):
        index = _by_letter(label, line[label.end() :], names, stated=stated)
        if index is not None:
            return index
    sentence = _normalise(re.split(r"\. |, (?:because|since|as|which) | because ", line, maxsplit=1)[0])
    if label and len(sentence) == 1:
        return None
    by_text = _by_text(sentence, names)
    return _by_text(re.sub(r"^(?:an?|the) ", "", sentence), names) if by_text is None else by_text


def _by_text(text: str, names: list[str]) -> int | None:
    return names.index(text) if text and names.count(text) == 1 else None


def _by_letter(label: re.Match[str], rest: str, names: list[str], *, stated: bool) -> int | None:
    """Return the option of a leading letter, unless the rest of the line shows that it is not a choice."""
    letter = label["letter"]
    index = LETTERS.index(letter.upper())
    if index >= len(names):
        return None
    if names[index] and _normalise(rest.lstrip(" .,:-")) == names[index] and rest[:1] != "-":
        return index
    if _ANOTHER.match(rest) or _DENIED.match(rest) or _contradicts(rest, index, names):
        return None
    if label["close"].strip("'_") or (label["open"] and label["close"]) or _LABEL_END.match(rest):
        return index
    if letter.islower():
        return None
    # Before a word, "A" and "I" are words themselves, and an unannounced "B" may be "B cells".
    follows = stated and letter not in "AI" and rest.startswith(" ") and rest != _CUT
    return index if follows or _AFFIRMED.match(rest) else None


def _contradicts(rest: str, index: int, names: list[str]) -> bool:
    """Whether a letter is followed by another option's text, or by its own and then a second option."""
    # A dash is a separator only before a space: in "B. -2" it is a sign.
    text = re.sub(r"^ ?[.,:]? ?(?:- )?", "", rest)
    if len(_normalise(text)) > 1 and _normalise(text) in names:
        return _normalise(text) != names[index]
    second = (
        _SECOND_LABEL.match(text, len(names[index])) if text.casefold().startswith(names[index]) else None
    )
    return bool(second and _normalise(second["text"]) in names)


def _conclusion(text: str, names: list[str]) -> int | None:
    """Return the one option that the reply calls correct, puts on a line of its own, or ends on."""
    if named := set(_VERDICT.findall(text)):
        index = LETTERS.index(named.pop())
        return index if not named and index < len(names) else None
    lines = [line[-_WINDOW:] for line in text.split("\n")]
    listed = [i for i, line in enumerate(lines) if _LISTED.match(line)]
    if listed:
        at = listed[-1]
        announced = at > 0 and lines[at - 1].endswith(":") and not _DOUBT.search(lines[at - 1])
        alone, last = len(listed) == 1, at == len(lines) - 1
        if announced + alone + last >= 2:
            return _choice(_first_line(lines[at]), names, stated=False)
        if last:
            return None
    return _closing_mention(re.split(r"(?<=[a-z)]{2})\. (?=[A-Z])", lines[-1])[-1], names)


def _closing_mention(sentence: str, names: list[str]) -> int | None:
    """Return the option that the last sentence names.

    Figures also have panels called (B), so the letter must be called an option or come with its text.
    """
    mentions = list(_MENTION.finditer(sentence))
    letters = {letter for mention in mentions for letter in mention.groups() if letter}
    if len(letters) != 1 or _DOUBT.search(sentence) or _ALTERNATIVES.search(sentence):
        return None
    index, mention = LETTERS.index(letters.pop()), mentions[-1]
    if index >= len(names):
        return None
    before = _normalise(sentence[: mention.start()])
    after = _normalise(sentence[mention.end() :].lstrip(" ):.,")).removesuffix(" is the correct answer")
    if after:
        return index if after == names[index] else None
    return index if mention[1] or before.endswith((names[index] or " is", " is")) else None
