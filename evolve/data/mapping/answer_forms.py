"""Gold answers in the markup of a training set, and yes/no answers that are written as numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from unicodedata import normalize

from evolve.data.formats.rows import Row, is_blank, unpacked
from evolve.data.mapping.columns import Columns, named
from evolve.data.mapping.conversations import stated_answer
from evolve.data.mapping.listed import has_question, listed_options
from evolve.data.mapping.unlabelled import asks_yes_or_no
from evolve.files.notices import notice
from evolve.limits import MAX_TEXT_CHARS

# Each pattern's group `inside` is what the markup encloses.
_WRAPPERS = tuple(
    re.compile(pattern, re.DOTALL | re.IGNORECASE)
    for pattern in (
        r"<([\w-]*(?:answer|conclusion|solution))>(?P<inside>.{1,1000}?)</\1>",
        # A tag of any other name holds the answer only if it is the only one.
        r"^[^<]*<([\w-]{1,20})>(?P<inside>[^<]{1,1000})</\1>\W*$",
        # Among several tags, it is the last, if no other holds a letter alone.
        r"^(?=<)(?!.*>\W?[A-Z]\W?<.*>\W?[A-Z]\W?<).*>\s?(?P<inside>[A-Z])\s?(?:</\w{1,20}>\s?)+$",
        r"\[(\w{2,20})\](?P<inside>.{1,1000}?)\[/\1\]\W*$",
        r"\\(?:boxed|text(?:bf)?|mathrm) ?\{(?P<inside>(?:[^{}]|\{[^{}]*\}){1,1000})\}\W*$",
        r"\\boxed\{(?P<inside>[A-Z])\}",
        r"(?:^|\n)#### (?P<inside>.{1,1000})$",
        r"^[\W_]+(?P<inside>[A-Z])[\W_]+$",
        r"^\W*\w{2,20}[:\uff1a\u3011\n]\s*(?P<inside>[A-Z])$",
        r"^(`+|\$+|\")(?P<inside>[^`$\"]{1,1000})\1$",
    )
)
_CONTROL_TOKEN = re.compile(r"<\|\w{1,30}\|>|</s>|<(?:eos|end_of_turn)>")
_NO_STATEMENT = re.compile(
    r"(?:^|[.\n]\s*)(?:how|what|which|where|who|count|choose|select|pick)\b", re.IGNORECASE
)
# As spreadsheets write them: `1`, `1.0`, `1,00` or `1.00E+00`.
_ONE_OR_ZERO = re.compile(r"([01])(?:[.,]0+)?(?:[Ee]\+?0+)?")


def plain_answers(rows: Sequence[Row], columns: Columns, chosen: Mapping[str, str]) -> list[Row]:
    """Return the rows with their gold answers as usually written. `chosen` are the user's columns."""
    if not columns.answer:
        return list(rows)
    key, shown = columns.answer[0], (*columns.options, *columns.question)
    golds = [row.cells.get(key) for row in rows]
    for n, (row, gold) in enumerate(zip(rows, golds, strict=True)):
        # An option may itself be `<b>x</b>` or `$x$`.
        if (inside := unwrapped(gold)) != gold and not any(_holds(row.cells.get(k), gold) for k in shown):
            golds[n] = inside
    given = [str(gold).strip() for gold in golds if not is_blank(gold)]
    others = [text for text in given if not _ONE_OR_ZERO.fullmatch(text)]
    # Any other number shows that these count things or name classes. Other text is an open answer.
    binary = len(others) < len(given) / 2 and not any(re.search(r"\d", text) for text in others)
    # Beside 1 alone, a -1 is no withheld answer.
    complete = len(given) == len(golds) or any(text[0] == "0" for text in given)
    if binary and complete and (pair := _two_answers(rows, columns, stated="options" in chosen)):
        numbers = (_ONE_OR_ZERO.fullmatch(str(gold).strip()) for gold in golds)
        golds = [pair[n[1] == "0"] if n else gold for n, gold in zip(numbers, golds, strict=True)]
        notice(
            "numeric_answers",
            f"The answers are 1 and 0, and there are no options, so 1 is read as {pair[0]} and 0 as "
            f"{pair[1]}. If they number options, name those with --column options=NAME,NAME.",
        )
    return [replace(row, cells=row.cells | {key: gold}) for row, gold in zip(rows, golds, strict=True)]


def unwrapped(gold: object) -> object:
    """Return the answer in a cell such as `<think>...</think><answer>B</answer>` or `\\boxed{B}`."""
    unfenced = gold.removeprefix("```json").strip("`\n ") if isinstance(gold, str) else gold
    if isinstance(inner := unpacked(unfenced), dict):
        return next((unwrapped(inner[key]) for key in named("answer", list(inner))), gold)
    if not isinstance(gold, str) or len(gold) > MAX_TEXT_CHARS:
        return gold
    # A text that states several answers stays whole, and is refused.
    if gold.count("<answer>") > 1 or len(set(re.findall(r"\\boxed\{(.{1,100}?)\}", gold))) > 1:
        return gold
    text = stated_answer(_CONTROL_TOKEN.sub("", gold))
    while found := next(filter(None, (wrapper.search(text) for wrapper in _WRAPPERS)), None):
        text = stated_answer(found["inside"])
    text = re.sub("^[\uff21-\uff3a]$", lambda wide: normalize("NFKC", wide[0]), text)
    return text if text and text != gold.strip() else gold


def _holds(cell: object, gold: object) -> bool:
    if isinstance(cell := unpacked(cell), list | dict):
        return any(_holds(inner, gold) for inner in (cell.values() if isinstance(cell, dict) else cell))
    return isinstance(cell, str) and str(gold).strip() in cell


def _two_answers(rows: Sequence[Row], columns: Columns, *, stated: bool) -> tuple[str, str] | None:
    """Return what 1 and 0 stand for, or None if they may count things or number options.

    Most rows must be statements or ask for yes or no, unless the user has `stated` that there are no options.
    """
    texts = [" ".join(str(row.cells.get(key) or "") for key in columns.question) for row in rows]
    if columns.options or not columns.question or any(map(listed_options, texts)):
        return None
    asked = sum(map(has_question, texts)) > len(texts) / 2
    fitting = sum(_asks_whether(text) if asked else not _NO_STATEMENT.search(text) for text in texts)
    return (("yes", "no") if asked else ("true", "false")) if stated or fitting > len(texts) / 2 else None


def _asks_whether(text: str) -> bool:
    question = text.partition("?")[0][-300:]
    return any(asks_yes_or_no(question[start.end() :]) for start in re.finditer(r"^|[.,:>]", question))
