"""Reading a file of predictions, from this tool or another."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, get_args

from evolve.data.formats.rows import BadCell, Row, as_text, column_key, is_blank, unpacked
from evolve.data.formats.table import read_rows
from evolve.data.items import LETTERS
from evolve.data.mapping.answer_forms import unwrapped
from evolve.data.mapping.choices import read_options
from evolve.data.mapping.columns import VAGUE_QUESTION_NAMES, named
from evolve.data.mapping.gold import as_letter, written_gold
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.evaluation.results.inspect_log import read_inspect_log
from evolve.evaluation.results.layouts import (
    ResultColumns,
    find_columns,
    find_layout,
    header_names,
    read_verdict,
)
from evolve.evaluation.results.pairing import shifted
from evolve.evaluation.results.source import Answer, Predictions, ResultSource
from evolve.files.text import require_file
from evolve.limits import MAX_TEXT_CHARS
from evolve.messages import abbreviate
from evolve.records.events import Positions
from evolve.records.overlap import Overlap
from evolve.records.setup import Setup
from evolve.stats.objective import OBJECTIVES

T = TypeVar("T")

# In circular evaluation, an item's k-th rotation has the item's index plus k times this.
_ROTATION = 1_000_000
_NESTING = 3
_TOTALS = ("total", "sum", "mean", "average", "overall")
# The columns that say which question a row is about, besides its text.
_CONTENTS = ("doc_hash", "doc", "prompt_hash", "input")
# What VLMEvalKit writes in place of a reply.
_FAILED = "Failed to obtain answer"


def read_file(path: Path, source: ResultSource) -> Predictions:
    require_file(path)
    names = ",".join([*header_names(), *source.columns.values()])
    reading = {"split": source.data_split, "subset": source.data_subset, "encoding": source.encoding}
    # The reader finds a table's header by the names that it is given.
    table = DataSource.parse({"path": path, "columns": {"hidden": names}, **reading}, "compare")
    log = read_inspect_log(path, source.encoding)
    rows = log.rows if log else read_rows([path], table)
    layout = find_layout(rows)
    rows = [Row(row.place, _flat(row.cells, _NESTING, unpack=bool(layout.tool))) for row in rows]
    rows = _of_filter(rows, source.data_subset, path)
    columns = find_columns(rows, layout, source.columns, str(path))
    rows = rows[:-1] if len(rows) > 1 and _is_total(rows[-1], columns) else rows
    written = _answers(rows, columns)
    answers = [replace(a, id=id_) for a, id_ in zip(written, _whole([a.id for a in written]), strict=True)]
    items = _rotated_items(answers, rows, columns)
    circular = bool(items) or any(_lost_in_rotation(answer, columns) for answer in answers)
    if circular and columns.of["correct"] and (hole := next((a for a in answers if a.verdict is None), None)):
        raise InputError(f"{hole.place}: `{columns.of['correct']}` is empty. Fill it in.")
    facts = dict(log.facts) if log else {}
    if layout.tool or circular:
        facts["the positions"] = "circular" if circular else "published"
    warnings = list(log.warnings) if log else []
    if failed := sum(_FAILED in (answer.prediction or "") for answer in answers):
        warnings.append(f"{path}: {failed:,} of its calls failed, and count as wrong. Run them again.")
    epochs = 1 if items else max(Counter(answer.id for answer in answers).values())
    positional = layout.tool == "lmms-eval" and "id" not in columns.named
    others = _whole([_doc_id(row) for row in rows]) if positional else [a.id for a in written]
    by_position = positional and source.id_offset is None
    results = Predictions(
        str(path),
        _description(columns, circular, epochs),
        [replace(a, id=item) for a, item in zip(answers, items, strict=True)] if items else answers,
        simulated=any(str(row.cells.get("simulated")).lower() == "true" for row in rows),
        circular=bool(items),
        setup=_setup(rows, answers, facts),
        other_ids={} if items else {a.id: other for a, other in zip(answers, others, strict=True)},
        positional=("ids" if columns.of["id"] == "doc_id" else "other_ids") if by_position else None,
        columns=abbreviate(dict.fromkeys(key for row in rows for key in row.cells), 30),
        lacking=columns.lacking,
        warnings=tuple(warnings),
    )
    return shifted(results, source.id_offset) if source.id_offset else results


def _setup(rows: list[Row], answers: list[Answer], facts: dict[str, str]) -> Setup:
    """Return the setup, with what the columns of an export say in place of its folder's record."""

    def shared(column: str, values: Iterable[T]) -> T | None:
        return next((value for value in values if all(row.cells.get(column) == value for row in rows)), None)

    if positions := shared("positions", get_args(Positions)):
        facts = {"the positions": positions} | facts
    pairs = zip(answers, rows, strict=True)
    searched = frozenset(answer.id for answer, row in pairs if row.cells.get("searched") in get_args(Overlap))
    return Setup(facts, searched=searched, objective=shared("objective", OBJECTIVES))


def _flat(cells: dict[str, Any], depth: int, *, unpack: bool) -> dict[str, Any]:
    """Add a column such as `doc.id` for each nested value. With `unpack`, it may be stored as text."""
    flat = dict(cells)
    for key, value in cells.items() if depth else ():
        inner = unpacked(value) if unpack and isinstance(value, str) and value[:1] == "{" else value
        if isinstance(inner, dict):
            nested = {f"{key}.{column_key(name)}": _plain(cell) for name, cell in inner.items()}
            flat |= _flat(nested, depth - 1, unpack=unpack)
    return flat


def _of_filter(rows: list[Row], chosen: str | None, path: Path) -> list[Row]:
    """Return one filter's rows, if the log has each document's reply once for each way of reading it."""
    seen: Counter[str] = Counter()
    filters: dict[str, list[Row]] = {}
    for row in rows if "doc_id" in rows[0].cells else ():
        seen[reply := str([row.cells.get(key) for key in ("doc_id", "doc", "resps")])] += 1
        # Older logs do not name their filters, which then go by their order.
        filters.setdefault(str(row.cells.get("filter") or seen[reply]), []).append(row)
    if len(filters) < 2 or (len(set(seen.values())) > 1 and "filter" not in rows[0].cells):
        return rows
    if chosen not in filters:
        unnamed = " in the order of its rows" * ("filter" not in rows[0].cells)
        raise InputError(
            f"{path}: it has each document once for each of its filters, which are {abbreviate(filters, 20)}"
            f"{unnamed}. Choose one, as in --data-subset {shlex.quote(next(iter(filters)))}."
        )
    return filters[chosen]


def _plain(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _key(row: Row, names: str, what: str = "the id") -> str:
    parts = (as_text(row.cells.get(name), what, exact=True) for name in names.split(","))
    return "/".join(filter(None, parts))


def _doc_id(row: Row) -> str:
    try:
        return _key(row, "doc_id", "`doc_id`")
    except BadCell as error:
        raise InputError(f"{row.place}: {error}") from None


def _whole(ids: list[str]) -> list[str]:
    """Remove the `.0` that pandas and spreadsheets put after every number of a column."""
    return [id_[:-2] for id_ in ids] if all(re.fullmatch(r"[0-9]+\.0", id_) for id_ in ids) else ids


def _is_total(row: Row, columns: ResultColumns) -> bool:
    """Return whether a row is a total that someone added below the items."""
    label = str(row.cells.get(columns.of["id"])).strip().lower()
    return label in _TOTALS and all(is_blank(row.cells.get(columns.of[r])) for r in ("gold", "prediction"))


def _answers(rows: list[Row], columns: ResultColumns) -> list[Answer]:
    answers: dict[tuple[str, str], Answer] = {}
    for row in rows:
        try:
            id_, epoch = _key(row, columns.of["id"]), _key(row, columns.of["epoch"], "the epoch")
            if not id_ or (id_, epoch) in answers:
                raise BadCell(
                    f"the id {id_!r} is {'repeated' if id_ else 'missing'}. Give each item one row, or name "
                    "the columns that tell items apart with --column id=NAME,NAME."
                )
            answers[id_, epoch] = _answer(row, id_, columns)
        except BadCell as error:
            raise InputError(f"{row.place}: {error}") from None
    return list(answers.values())


def _answer(row: Row, id_: str, columns: ResultColumns) -> Answer:
    gold, reply = (row.cells.get(columns.of[role]) for role in ("gold", "prediction"))
    if columns.layout.tool == "lmms-eval" and isinstance(listed := unpacked(reply), list):
        reply = _only(listed)
    verdict = _verdict(row, columns)
    # Only the verdict is needed, if there is one. The rest may be, say, a log-likelihood for each option.
    has_reply = columns.of["prediction"] in row.cells and not _nested(reply)
    gold, reply = (None if verdict is not None and _nested(cell) else cell for cell in (gold, reply))
    # A reply with its reasoning may be longer than the limit for a question's text.
    long = isinstance(reply, str) and len(reply) > MAX_TEXT_CHARS
    text = str(reply).strip() if long else written_gold(reply, {})
    predicted = text if has_reply or text else None
    group = _key(row, columns.of["group"], "the group")
    options = _options(row, columns)
    gold = gold if gold in [*options.values()] else unwrapped(gold)
    answer = Answer(id_, group, written_gold(gold, {}), predicted, verdict, options, place=row.place)
    answer = replace(answer, probabilities=_probabilities(row))
    _check_verdict(answer, columns)
    return answer if "id" in columns.named else replace(answer, contents=_contents(row))


def _contents(row: Row) -> dict[str, str]:
    names = [key[4:] for key in row.cells if key.startswith("doc.")]
    in_doc = named("question", names) or [name for name in VAGUE_QUESTION_NAMES if name in names]
    keys = {"question": f"doc.{in_doc[0]}" if in_doc else "question"} | {key: key for key in _CONTENTS}
    return {kind: " ".join(str(row.cells[key]).split()) for kind, key in keys.items() if row.cells.get(key)}


def _only(value: Any) -> Any:
    """Unwrap lists of one. lmms-eval has a list of requests, each with a list of replies."""
    return _only(value[0]) if isinstance(value, list) and len(value) == 1 else value


def _nested(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and not all(isinstance(v, str) for v in value))


def _verdict(row: Row, columns: ResultColumns) -> float | None:
    name = columns.of["correct"]
    if not (text := as_text(row.cells.get(name), f"`{name}`")):
        return None
    verdict = read_verdict(text, columns.layout)
    # Outside the tools that give partial credit, a fraction is more likely a probability.
    if verdict is None or (0 < verdict < 1 and columns.usual("correct") and not columns.layout.tool):
        raise BadCell(
            f"`{name}` is {text!r:.40}. Write true or false, or name the right columns with "
            "--column correct=NAME (or none) and --column gold=NAME."
        )
    return verdict


def _check_verdict(answer: Answer, columns: ResultColumns) -> None:
    """Refuse a row that contradicts itself, or whose verdict is missing where it cannot be worked out."""
    name, letters = (
        columns.of["correct"],
        [as_letter(text or "") for text in (answer.gold, answer.prediction)],
    )
    if answer.verdict is None:
        if name and (
            columns.layout.tool == "Inspect" or (answer.prediction and any(letters) != all(letters))
        ):
            raise BadCell(
                f"`{name}` is empty, and the prediction and the gold are not both letters. "
                "Fill it in, or have every reply read with --column correct=none."
            )
    elif (
        all(letters)
        and columns.usual("correct")
        and columns.usual("prediction")
        and answer.verdict != (letters[0] == letters[1])
        and not _lost_in_rotation(answer, columns)
    ):
        raise BadCell(
            f"`{name}` is {str(bool(answer.verdict)).lower()}, with gold {letters[0]} and prediction "
            f"{letters[1]}. Fix the row, or trust that column with --column correct={name}."
        )


def _lost_in_rotation(answer: Answer, columns: ResultColumns) -> bool:
    """Return whether a right letter has no `hit`, as when it was wrong under another order of the options."""
    letter = as_letter(answer.gold)
    missed = columns.of["correct"] == "hit" and answer.verdict == 0
    return missed and letter is not None and letter == as_letter(answer.prediction or "")


def _probabilities(row: Row) -> dict[str, float]:
    """Return the probabilities of a row's letters, if it has them as `eval` writes them."""
    cell = unpacked(row.cells.get("probabilities"))
    with suppress(TypeError, ValueError):
        # Parquet has a null for each letter that only other items have.
        found = {k: float(p) for k, p in cell.items() if p is not None} if isinstance(cell, dict) else {}
        return found if all(0 <= p <= 1 for p in found.values()) else {}
    return {}


def _options(row: Row, columns: ResultColumns) -> dict[str, str]:
    """Return the row's options, or none if they cannot be read."""
    keys = [key for key in LETTERS.lower() if not is_blank(row.cells.get(key))]
    if columns.of["options"] or "options" in columns.named:
        keys = list(filter(None, columns.of["options"].split(",")))
    elif keys[:2] != ["a", "b"]:
        return {}
    with suppress(BadCell, InputError):
        return read_options(row, keys) if keys else {}
    return {}


def _rotated_items(answers: list[Answer], rows: list[Row], columns: ResultColumns) -> list[str]:
    """Return each row's item, if the file has a row for each rotation of an item's options."""
    if "id" in columns.named or columns.of["id"].rpartition(".")[2] != "index":
        return []
    ids = [answer.id for answer in answers]
    if all(isinstance(row.cells.get("g_index"), str) for row in rows):
        items = _whole([_key(row, "g_index") for row in rows])
    else:
        items = [str(int(id_) % _ROTATION) if re.fullmatch("[1-9][0-9]{6,7}", id_) else id_ for id_ in ids]
    return items if set(items) < set(ids) else []


def _description(columns: ResultColumns, circular: bool, epochs: int) -> str:
    of, tool = columns.of, columns.layout.tool
    scores = f"scores from `{of['correct']}`" if of["correct"] else f"predictions from `{of['prediction']}`"
    gold = f", gold from `{of['gold']}`" if of["gold"] and not of["correct"] else ""
    repeats = ", circular" if circular else f", the mean of {epochs} epochs" if epochs > 1 else ""
    return f"{f'{tool} results, ' if tool else ''}ids from `{of['id']}`, {scores}{gold}{repeats}"
