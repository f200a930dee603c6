"""What the contents of columns say about their roles, where the names alone would mislead."""

import re
from collections.abc import Mapping, Sequence
from statistics import median_low

from evolve.data.formats.rows import Row
from evolve.data.mapping.columns import VAGUE_QUESTION_NAMES, Columns, named
from evolve.data.mapping.gold import as_letter
from evolve.data.mapping.listed import STOPS, has_question, listed_options
from evolve.errors import InputError

_ID_NAME = re.compile(
    r"(?:(?:question|q|item|sample|example|instance|problem|task|record|entry|row|doc|data|test|unique|custom"
    r"|global)_?)?(?:u?id|guid|key|name|identifier|code|ref|no|nr|num|number|idx|index|hash)\.?|item"
    r"|\w*_(?:u?id|key)_*"
)
# How much a text reads like a question.
_TERM, _PHRASE, _SENTENCE, _QUESTION = range(4)


def id_column(rows: Sequence[Row], keys: Sequence[str], answers: Sequence[str]) -> str:
    """Return the first of `keys` that is called `key` or the like and gives each row a name, or "".

    A column that holds letters, or repeats those in `answers`, is an answer key and no id.
    """

    def is_answer(row: Row, name: str) -> bool:
        return bool(as_letter(name)) or any(
            re.search(rf"(?:^|['\"]){re.escape(name)}(?:$|['\"])", str(row.cells.get(key))) for key in answers
        )

    for key in filter(_ID_NAME.fullmatch, keys):
        names = [cell.strip() if isinstance(cell := row.cells.get(key), str) else "" for row in rows]
        distinct = len(set(names) - {""}) == len(rows) and max(map(len, names)) < 200
        if distinct and not all(map(is_answer, rows, names)):
            return key
    return ""


def id_by_content(rows: Sequence[Row], columns: Columns, *_: object) -> dict[str, str]:
    """Choose the id column of a set that has none under a usual name."""
    unused = [] if columns.id else [key for key in columns.metadata if key not in columns.group]
    key = id_column(rows, unused, (*columns.answer, *columns.options))
    return {"id": key} if key else {}


def require_one_question(
    rows: Sequence[Row], columns: Columns, chosen: Mapping[str, str], where: str
) -> dict[str, str]:
    """Raise InputError if an unused column could be the question as well as the one with its name."""
    if "question" in chosen or not columns.question:
        return {}
    own, sample = columns.question[0], rows[:: 1 + len(rows) // 200]
    texts = {key: [_text(row, key) for row in sample] for key in (own, *columns.metadata)}
    form = {key: median_low(map(_form, texts[key])) for key in texts}
    form[own] = _QUESTION if listed_options(texts[own][0]) else form[own]
    variety = {key: len(set(texts[key])) for key in texts}
    # `query` and `prompt` have other meanings, and a column that never changes may be only an instruction.
    weak, fixed = "question" not in own, variety[own] == 1 < len(sample)

    def is_rival(key: str) -> bool:
        within = all(a in b or b in a for a, b in zip(texts[key], texts[own], strict=True))
        if (within and form[own] > _PHRASE) or (variety[key] == 1 < variety[own] and form[key] < _QUESTION):
            return False
        alike = bool(named("question", [key])) or key in set(VAGUE_QUESTION_NAMES) - {"caption", "input"}
        if form[key] == _TERM:
            return weak and alike and form[own] == _TERM and " " in texts[key][0]
        # A name such as `question_de` is that of a translation.
        asks = own not in key and sum(has_question(text[-1:]) for text in texts[key]) > len(sample) / 2
        if asks and (weak or form[own] < _QUESTION):
            return True
        if form[own] == _TERM or (weak and form[own] < _QUESTION):
            as_varied = own in ("query", "prompt") and variety[key] >= variety[own]
            return alike or form[key] > form[own] or (form[key] == form[own] and as_varied)
        if fixed:
            return variety[key] > 1 and (alike or form[key] >= max(form[own], _SENTENCE))
        return alike and form[key] == _QUESTION and (weak or (form[own] == _PHRASE and own not in key))

    if rival := max(filter(is_rival, columns.metadata), key=form.__getitem__, default=None):
        raise InputError(
            f"{where}: the question could be in the column {own!r} ({texts[own][0]!r:.60}) or in {rival!r} "
            f"({texts[rival][0]!r:.60}). Choose with --column question={rival} or --column question={own} "
            f"(`columns` in a study file), or show both with --column question={own},{rival}."
        )
    return {}


def _text(row: Row, key: str) -> str:
    return cell.strip() if isinstance(cell := row.cells.get(key), str) else ""


def _form(text: str) -> int:
    # Some scripts have no spaces, and about three characters to a word.
    words = len(text.split()) + len(re.findall("[\u0e00-\u0eff\u3040-\u9fff]", text)) // 3
    if "://" in text[:10] or text[:2] in ("['", '["', '{"', "{'"):
        return _TERM
    if has_question(text):
        return _QUESTION
    return _TERM if words < 3 else _SENTENCE if text[-1] in STOPS else _PHRASE
