"""Gold answers in the markup of a training set, and yes/no answers that are written as numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace

from evolve.data.formats.rows import Row, is_blank, unpacked
from evolve.data.mapping.columns import Columns, named
from evolve.data.mapping.conversations import stated_answer
from evolve.data.mapping.listed import has_question, listed_options
from evolve.files.notices import notice
from evolve.limits import MAX_TEXT_CHARS

# Each pattern's group `inside` is what the markup encloses.
_WRAPPERS = tuple(
    re.compile(pattern, re.DOTALL | re.IGNORECASE)
    for pattern in (
        r"<(\w{2,20})>(?P<inside>(?:(?!</?\1>).){1,1000})</\1>\W*$",
        r"\[(\w{2,20})\](?P<inside>.{1,1000}?)\[/\1\]\W*$",
        r"\\(?:boxed|text(?:bf)?|mathrm) ?\{(?P<inside>(?:[^{}]|\{[^{}]*\}){1,1000})\}\W*$",
        r"(?:^|\n)#### (?P<inside>.{1,1000})$",
        r"^(`+|\$+|\")(?P<inside>[^`$\"]{1,1000})\1$",
    )
)
_CONTROL_TOKEN = re.compile(r"<\|\w{1,30}\|>|</s>|<(?:eos|end_of_turn)>")
_OPEN_QUESTION = re.compile(r"(?:^|[.,\n]\s*)(?:how|what|which|where|who|when|count)\b", re.IGNORECASE)
# As spreadsheets write them: `1`, `1.0`, `1,00` or `1.00E+00`.
_ONE_OR_ZERO = re.compile(r"([01])(?:[.,]0+)?(?:[Ee]\+?0+)?")


def plain_answers(rows: Sequence[Row], columns: Columns) -> list[Row]:
    """Return the rows with their gold answers as a question set usually writes them."""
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
    if binary and (pair := _two_answers(rows, columns)):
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
    if isinstance(inner := unpacked(gold), dict):
        return next((unwrapped(inner[key]) for key in named("answer", list(inner))), gold)
    if not isinstance(gold, str) or not 4 < len(gold) <= MAX_TEXT_CHARS:
        return gold
    # A text that states several answers stays whole, and is refused.
    if gold.count("<answer>") > 1 or len(set(re.findall(r"\\boxed\{(.{1,100}?)\}", gold))) > 1:
        return gold
    text = stated_answer(_CONTROL_TOKEN.sub("", gold))
    while found := next(filter(None, (wrapper.search(text) for wrapper in _WRAPPERS)), None):
        text = stated_answer(found["inside"])
    return text if text and text != gold.strip() else gold


def _holds(cell: object, gold: object) -> bool:
    if isinstance(cell := unpacked(cell), list | dict):
        return any(_holds(inner, gold) for inner in (cell.values() if isinstance(cell, dict) else cell))
    return isinstance(cell, str) and str(gold).strip() in cell


def _two_answers(rows: Sequence[Row], columns: Columns) -> tuple[str, str] | None:
    """Return what 1 and 0 stand for, or None if they may count things or number options."""
    questions = [" ".join(str(row.cells.get(key) or "") for key in columns.question) for row in rows]
    asked = [text for text in questions if has_question(text)]
    if columns.options or not columns.question or any(map(listed_options, questions)):
        return None
    if any(map(_OPEN_QUESTION.search, asked or questions)):
        return None
    return ("yes", "no") if len(asked) > len(questions) / 2 else ("true", "false")
