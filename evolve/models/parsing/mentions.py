"""Finding the places where a reply names an option, by its letter or by its text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

from evolve.data.words import IN_WORD, folded, words

# Stands for a mention in `Marked.text`, so that an option's own words are not read as the reply's.
MASK = "\ufffc"
# How many of the letters from A are also taken as labels in lower case.
_MOST_LOWER_CASE = 10

_CONTROL = re.compile(
    r"</?s>|<(?:bos|eos|pad|\|\w{1,30}\|?|\w{1,30}\||\w{1,30}_\w{1,30})>|[\u200b-\u200f\ufeff]"
)
_FIELD = re.compile(r"<answer>\s{0,9}|\\boxed ?(?=\{)|<\|begin_of_box\|>", re.I)
_TYPESETTING = re.compile(
    r"\\(?:text(?:bf|rm|it)?|math(?:bf|rm))(?=\{)|\\[()\[\]]|\\(?=[ $%])|(?<!\*)\*(?!\*)|[`${}]"
    r"|</answer>|(?<!\w)_(?!_)|(?<!_)_(?!\w)",
    re.I,
)
_BOLD = re.compile(r"\*\*+|__+|</?(?:b|strong)>")
_PUNCTUATION = str.maketrans(
    {"\u3002": ". ", "\u0964": ". ", "\u06d4": ". ", "\u3001": ",", "\u060c": ",", "\u061f": "?", MASK: " "}
    | dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb\u300c\u300d\u300e\u300f", '"')
    | {
        "\u2018": "'",
        "\u2019": "'",
        "\u3010": "[",
        "\u3011": "]",
        "\u2013": "-",
        "\u2014": " - ",
        "\u2212": "-",
    }
)
# Cyrillic and Greek capitals that look like a Latin one, and are not another option in their own alphabet.
_LOOKALIKES = {"\u0410": "A", "\u0421": "C", "\u0391": "A", "\u0392": "B"}
_LOOKALIKE = re.compile(f"(?<!\\w)[{''.join(_LOOKALIKES)}](?=[.)*]|$)", re.M)
_LABEL = re.compile(
    rf"(?P<open>[(\[\"'] ?)?(?<!{IN_WORD})(?<!\w['\\-])(?<![\\\u00b0])(?P<letter>[A-Za-z])(?!{IN_WORD})"
    r"(?P<close> ?[)\]]|(?(open)[\"']|(?!)))?"
)
# "C-reactive", "e.g.", "I'd", "A = 3", "B+", and compounds such as Chinese for "B cell" or "type B".
_PART_OF_TERM = re.compile(
    r"-\w|\.[A-Za-z]\.|'(?![dt][i\u0131]r)\w| ?=|[+^_]\S?(?<!\+[A-Z])"
    r"|(?![\u9009\u9078\u662f\u4e3a\u6b63\u9879\u6216\u548c\u4e0e\u4e0d\u9519\u8fd8])[\u30a0-\u30ff\u3400-\u9fff\ud615]"
)
_SEPARATOR = re.compile(r"[.:,]? ?(?:- |[(\"])?")
_ENDS_LOWER_CASE_LABEL = re.compile(r"[.,]?(?:\n|$)|[.,] | (?:or|and) [a-z]\b|/[a-z]\b")
_NEXT_WORD = re.compile(r" [a-z\u00e0-\u00ff\d]")
# Words that never follow an article.
_AFTER_LABEL = r" (?:is|ist|es|est|\u00e9|\u00e8|would|<conjunction reason ending>)(?![\w-])"
_BEGUN = re.compile(rf"(?<!{IN_WORD})(?<!-)(?<!\d[.,/])")
_CONTINUED = re.compile(rf"{IN_WORD}|[.,/]\d")


@dataclass(frozen=True, slots=True)
class Mention:
    """One place where a reply names an option. It covers the letter, its brackets and the option's text."""

    option: int
    start: int
    end: int
    by_letter: bool
    # Whether the option's own text is there.
    by_text: bool
    bold: bool
    # The brackets around the letter, and the full stop or colon after it.
    punctuation: str = ""
    # Where the letter is followed by another option's text.
    contradicted: bool = False
    # Where a bold stretch ends that goes on from the letter with other words than the option's text, or 0.
    wording_end: int = 0


@dataclass(frozen=True, slots=True)
class Marked:
    """A reply's `text`, folded and with its letters masked, and its `mentions` in order."""

    text: str
    mentions: list[Mention]


def find_mentions(reply: str, options: Sequence[str]) -> Marked:
    """Return the mentions in a reply. An option whose text is not known is given as ""."""
    text, bold = _plain(reply)
    lower, names = (
        folded(text),
        [folded(_plain(option)[0]).rstrip(" .").replace("\n", " ") for option in options],
    )
    texts = {found.start: found for found in _by_text(lower, names, bold)}
    mentions: list[Mention] = []
    labels = {label.start(): label for label in _LABEL.finditer(text)}
    for start in sorted(texts.keys() | labels):
        if mentions and start < mentions[-1].end:
            continue
        found = _by_letter(labels[start], lower, names, bold) if start in labels else None
        # "E. coli" and "A large cyst" are texts, unless they are also that letter with its own text.
        if start in texts and not (found and found.by_text and found.end >= texts[start].end):
            found = texts[start]
        if found:
            mentions.append(found)
    masked = list(lower)
    for mention in (m for m in mentions if m.by_letter):
        masked[mention.start : mention.end] = MASK * (mention.end - mention.start)
    return Marked("".join(masked), mentions)


def _plain(reply: str) -> tuple[str, dict[int, int]]:
    """Return a text without markup or empty lines, and the start and end of each of its bold stretches."""
    reply = _CONTROL.sub("", _FIELD.sub("\nAnswer: ", unicodedata.normalize("NFKC", reply)))
    reply = re.sub(r"~~[^~\n]{1,200}~~", "", _TYPESETTING.sub("", reply.translate(_PUNCTUATION)))
    pieces: list[str] = []
    bold, length = {}, 0
    for line in _LOOKALIKE.sub(lambda letter: _LOOKALIKES[letter[0]], reply).splitlines():
        begun, space = False, False
        for number, piece in enumerate(_BOLD.split(line)):
            if kept := " ".join(piece.split()):
                gap = " " * (space or piece[0].isspace()) if begun else "\n" * bool(pieces)
                pieces.append(gap + kept)
                length, begun, space = length + len(gap + kept), True, False
                if number % 2:
                    bold[length - len(kept)] = length
            space = space or piece[-1:].isspace()
    return "".join(pieces), bold


def _stands_at(text: str, name: str, at: int) -> bool:
    """Whether an option's whole text stands at this place, and does not start a longer word or number."""
    if not name or not text.startswith(name, at):
        return False
    return not (re.match(IN_WORD, name[-1]) and _CONTINUED.match(text, at + len(name)))


def _by_text(text: str, names: list[str], bold: dict[int, int]) -> Iterator[Mention]:
    """Yield the places of the options' texts, the longest text last. A lone letter is always a label."""
    for option, name in sorted(enumerate(names), key=lambda entry: len(entry[1])):
        if names.count(name) > 1 or re.fullmatch(r"\(?[a-z]?\)?", name):
            continue
        end = 0
        while (start := text.find(name, end)) >= 0:
            end = start + len(name)
            if _BEGUN.match(text, start) and _stands_at(text, name, start):
                stressed = bold.get(start, -1) - end in (0, 1)
                yield Mention(option, start, end, by_letter=False, by_text=True, bold=stressed)


def _by_letter(label: re.Match[str], text: str, names: list[str], bold: dict[int, int]) -> Mention | None:
    """Return the mention that starts with a letter, or None if the letter is a word or part of a term."""
    letter, option = label["letter"], ascii_lowercase.index(label["letter"].lower())
    start, end = label.span() if label["close"] else label.span("letter")
    # Formulas are full of letters: "f(x)", "P(A)", "(n + 1)".
    attached = label["close"] and re.fullmatch("[a-z0-9]", text[start - 1 : start])
    if attached or (letter.islower() and option >= min(len(names), _MOST_LOWER_CASE)):
        return None
    stop = text[end : end + 1] if text[end : end + 1] in ".:" else ""
    punctuation, stressed = label[0].replace(letter, "") * bool(label["close"]) + stop, start in bold
    separator = _SEPARATOR.match(text, end)
    assert separator
    # The second place is for a text that itself opens with a bracket.
    places = [
        at for at in (separator.end(), separator.end() - 1) if at > end or (at == end and label["close"])
    ]
    name = names[option] if option < len(names) else ""
    if own := [at for at in places if _stands_at(text, name, at)]:
        closed = separator[0][-1:] in ("(", '"') and text.startswith((")", '"'), own[0] + len(name))
        # "a mass" and "A mass" are prose, and name option A only by chance.
        prose = letter in "aAiI" and separator[0] == " " and not label["close"]
        if not prose and (closed or own[0] < separator.end() or "(" not in separator[0]):
            return Mention(option, start, own[0] + len(name) + closed, True, True, stressed, punctuation)
    if not label["close"] and _is_word(letter, text, start, end):
        return None
    # Where the options' texts are not known, the rest of a bold stretch is taken for the text.
    labelled = punctuation and 1 < bold.get(start, 0) - end < 200
    if not name and labelled and not words("<rejection>").search(text, end, bold[start]):
        return Mention(option, start, bold[start], True, True, True, punctuation)
    others = [
        at + len(other) for at in places for other in names if len(other) > 1 and _stands_at(text, other, at)
    ]
    contradicted = any(text[after : after + 1] in ".\n" for after in others)
    wording_end = bold[start] if labelled else 0
    return Mention(option, start, end, True, False, stressed, punctuation, contradicted, wording_end)


def _is_word(letter: str, text: str, start: int, end: int) -> bool:
    """Whether a letter without brackets is a word, or part of a term."""
    if _PART_OF_TERM.match(text, end):
        return True
    if letter.islower():
        return text[start - 1 : start] == "." or not _ENDS_LOWER_CASE_LABEL.match(text, end)
    # English, and at the start of a sentence the Romance languages, have words of one capital.
    opens = text[max(0, start - 2) : start].strip() in ("", ".") or text[start - 1] == "\n"
    may_be_word = letter in "AI" or (opens and letter in "EOY")
    return bool(may_be_word and _NEXT_WORD.match(text, end) and not words(_AFTER_LABEL).match(text, end))
