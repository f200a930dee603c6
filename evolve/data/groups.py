"""Joining groups that are one patient, and noticing a column that may be a group which nobody stated."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from unicodedata import normalize

from evolve.data.column_names import names_identifier, names_kind, names_measure, names_patient, topic_of
from evolve.data.items import Item
from evolve.data.mapping.columns import Columns, named
from evolve.data.mapping.question_set import LoadedSet
from evolve.data.path_groups import linked_by_paths
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.messages import abbreviate

log = logging.getLogger(__name__)

_JSON_PAIR = re.compile(r'"([^"]{1,40})": ?"?([^",{}\[\]]+)')
_BIRTH = re.compile("birth|dob|geburt|naissance|nacimiento|nascita|生年|出生")
_MISSING = {"", "null", "none", "nan", "na", "n/a", "unknown", "-", "?"}
_YEAR, _MONTH, _DAY = r"(?:19|20)?\d\d", r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_DATE = "|".join(map("[-/.]".join, [(_YEAR, _MONTH, _DAY), (_DAY, _MONTH, _YEAR), (_MONTH, _DAY, _YEAR)]))
_MEASURED = re.compile(rf"-?\d*[.,]\d+|(?:{_DATE})(?:t?\d?\d:.*)?|\d+x\d+|[\[{{].*")
FULL_NAME = re.compile(r"[^\W\d_a-z][\w.'-]*(?:[ ,^]+[^\W\d_a-z][\w.'-]*)+")
_PERSON = re.compile(rf"{FULL_NAME.pattern}|(?:[A-Z]\.?){{2,4}}")
# A column has "many" values from here on, and they repeat "a few" times up to this mean.
_MANY, _FEW = 8, 20


def plain_id(name: str) -> str:
    """Return an id without what typing and spreadsheets change: case, spacing, leading zeros, a final .0."""
    text = "".join(filter(str.isprintable, "".join(normalize("NFKC", name).casefold().split())))
    text = re.sub(r"\.0?$", "", text)
    # `P-007` is `P7`, and a long number may be written in blocks. But `1-23` is not `12-3`.
    text = re.sub(r"^([^\W\d_]+)[-_#]?0*(?=\d+$)", r"\1", text)
    text = text.replace("-", "") if re.fullmatch(r"\d{2,4}(-\d{3,4}){2,}", text) else text
    return text.lstrip("0") or "0" if text.isdecimal() else text


def joined_by(items: Sequence[Item], links: Iterable[Iterable[str]]) -> dict[str, str]:
    """Return the new name of each group that the links join to another: the first of their names."""
    parents = {item.group: item.group for item in items}

    def root(group: str) -> str:
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    for link in links:
        roots = set(map(root, link))
        parents |= dict.fromkeys(roots, min(roots, default=""))
    return {group: root(group) for group in sorted(parents) if root(group) != group}


def then(first: Mapping[str, str], second: Mapping[str, str]) -> dict[str, str]:
    """Return the new names of groups that are renamed twice."""
    return dict(second) | {group: second.get(name, name) for group, name in first.items()}


def regrouped(items: Iterable[Item], joined: Mapping[str, str]) -> list[Item]:
    return [replace(item, group=joined[item.group]) if item.group in joined else item for item in items]


@dataclass(frozen=True)
class Grouping:
    """What a set's columns say about which of its groups belong together."""

    # The new name of each group that is another's spelling, or whose patient a column or a path names.
    joined: dict[str, str]
    # The columns, other than the group's own, that name the patient.
    columns: tuple[str, ...]
    # For each column that may be the group: the question to the user, and the ids that share each value.
    doubts: dict[str, list[set[str]]]

    def require_stated(self, test: Iterable[str] | None = None) -> None:
        """Raise an InputError if a column may be the group, unless the `test` ids keep it whole anyway."""
        tested = None if test is None else set(test)
        for question, sets in self.doubts.items():
            if tested is None or any(ids & tested and ids - tested for ids in sets):
                raise InputError(question)


def grouping_of(loaded: LoadedSet, source: DataSource) -> Grouping:
    """Return the grouping of a set. If the user has named the group, only its spellings are joined."""
    columns = loaded.columns
    wanted = names_patient if columns.group else _names_case
    items = [replace(item, metadata=_with_inner(item.metadata, wanted)) for item in loaded.items]
    pairs = zip(items, loaded.items, strict=True)
    inner = sorted({key for item, as_read in pairs for key in item.metadata.keys() - as_read.metadata.keys()})
    spellings: dict[str, set[str]] = {}
    for item in items:
        if item.group != item.id or any(map(item.metadata.get, columns.group)):
            spellings.setdefault(plain_id(item.group), set()).add(item.group)
    others = [] if "group" in source.columns else [k for k in columns.metadata if k not in columns.group]
    others += [] if "group" in source.columns else inner
    # The item format takes no group from these names when it is read, so that stored splits still fit.
    usual = [] if columns.group else named("group", others)[:1]
    patients = {
        key: _by_value(items, key)
        for key in others
        if (names_patient(key) or key in (*usual, *inner))
        and _tells_apart(item.metadata.get(key, "") for item in items)
    }
    links = ({item.group for item in same} for values in patients.values() for same in values.values())
    stated = "group" in source.columns or patients or any(map(names_patient, columns.group))
    by_paths = [] if stated else linked_by_paths(items, grouped=bool(columns.group))
    joined = joined_by(items, [*spellings.values(), *links, *by_paths])
    if by_paths:
        log.info(
            "Items such as those of the groups %s are joined, because their images' paths or their ids have "
            "one patient or case. To state the group yourself, give --group.",
            abbreviate(map(repr, sorted(by_paths[0])), 3),
        )
    if not columns.group and (key := next((key for key in patients if "name" not in key), None)):
        # Named after the patient, the group can be recognised in other data.
        values = {joined.get(same[0].group, same[0].group): same for same in patients[key].values()}
        names = {group: min(item.metadata[key] for item in same) for group, same in values.items()}
        joined = then(joined, names)
    items = regrouped(items, joined)
    naming = [key for key in (*patients, *columns.group) if _names_inner_patient(key)]
    known = {item.group for key in naming for same in _by_value(items, key).values() for item in same}
    # Where a patient's cell is empty, another column may still show who it is.
    if any(item.group != item.id for item in items) and all(item.group in known for item in items):
        return Grouping(joined, tuple(patients), {})
    others = [key for key in others if key not in patients]
    return Grouping(joined, tuple(patients), dict(_doubts(items, others, columns, naming, source.path)))


def patients_of(rows: Sequence[Mapping[str, str]]) -> list[set[str]]:
    """Return what each row of metadata has in the columns that name the patient, in plain spelling."""
    rows = [_with_inner(row, names_patient) for row in rows]
    keys = [key for key in {key for row in rows for key in row} if _names_inner_patient(key)]
    keys = [key for key in keys if _tells_apart(row.get(key, "") for row in rows)]
    return [{plain_id(row.get(key, "")) for key in keys} - _MISSING for row in rows]


def _names_inner_patient(column: str) -> bool:
    """Whether a column names the patient, or is such a key of an object, as `info.patient` is."""
    return names_patient(column) or names_patient(column.rpartition(".")[2])


def _names_case(key: str) -> bool:
    # Inside an object, `group` is as likely to be a trial's arm.
    return names_patient(key) or (key != "group" and bool(named("group", [key.casefold()])))


def _with_inner(metadata: Mapping[str, str], wanted: Callable[[str], bool]) -> dict[str, str]:
    """Return the metadata with a column for each wanted key in a JSON object, as in `info: {mrn: 7}`."""
    return dict(metadata) | {
        f"{column}.{key}": value
        for column, text in metadata.items()
        if text.startswith("{")
        for key, value in _JSON_PAIR.findall(text)
        if wanted(key)
    }


def _by_value(items: Iterable[Item], key: str) -> dict[str, list[Item]]:
    found: dict[str, list[Item]] = {}
    for item in items:
        if (value := plain_id(item.metadata.get(key, ""))) not in _MISSING:
            found.setdefault(value, []).append(item)
    return found


def _tells_apart(cells: Iterable[str]) -> bool:
    """Whether a column has enough values for patients. `patient` may also hold "adult" and "child"."""
    values = {plain: cell for cell in cells if (plain := plain_id(cell)) not in _MISSING}
    words = all(re.fullmatch("[a-z ]+", cell) for cell in values.values())
    return len(values) >= (_MANY if words else 3)


def _doubts(
    items: Sequence[Item], keys: Iterable[str], columns: Columns, patients: Sequence[str], where: str
) -> Iterator[tuple[str, list[set[str]]]]:
    grouped = any(item.group != item.id for item in items)
    present = ",".join(patients[:1] or columns.group or columns.images) if grouped else "none"
    # A file that holds only ids under `group`, as a converted one may, states nothing.
    stated = grouped and (bool(patients) or "group" in columns.group)
    for key in keys:
        if _may_be_group(items, key, values := _by_value(items, key), stated=stated):
            shown = abbreviate((repr(same[0].metadata[key][:30]) for same in values.values()), 3)
            question = (
                f"{where}: is the column {key!r} the group? Its {len(values):,} values ({shown}) repeat as "
                "those of patients or cases do, and related items must not count as independent, or lie in "
                f"different parts of a split. If it is, give --group {key!r}. If not, give --group {present} "
                "(`columns: {group: ...}` under `data` in a study file)."
            )
            yield question, [{item.id for item in same} for same in values.values()]


def _may_be_group(
    items: Sequence[Item], key: str, values: Mapping[str, Sequence[Item]], *, stated: bool
) -> bool:
    """Whether a column has many values that each join some groups, and is no kind or measurement.

    Beside a `stated` group, which may be only the visit, it takes codes, names or birthdays.
    """

    def mostly(pattern: str | re.Pattern[str], texts: Iterable[str] = values) -> bool:
        return sum(bool(re.fullmatch(pattern, text)) for text in texts) >= 0.8 * len(values)

    birth, identifier = bool(_BIRTH.search(key)), names_identifier(key) and mostly(r"\D*\d.*")
    measured = names_measure(key) or (not identifier and mostly(_MEASURED))
    if len(values) < _MANY or (measured and not birth):
        return False
    numbers, people = mostly(r"\d+"), mostly(_PERSON, (same[0].metadata[key] for same in values.values()))
    codes = identifier or (mostly(r"(?=.{3})[^/]*\d[^/]*\d[^/]*|\D{1,12}\d") and not mostly(r"\d{1,3}"))
    if topic_of(key).removesuffix("s") == "subject" and (codes or numbers or people):
        # A subject is a field of study in many benchmarks, and a person in many trials.
        codes = codes or numbers
    elif names_kind(key) and not mostly(r"\D{0,12}\d{4,}"):
        # No kind is named by a long serial number.
        return False
    spans = [len({item.group for item in same}) for same in values.values()]
    groups = len({item.group for same in values.values() for item in same})
    repeated = [span for span in spans if span > 1]
    # A patient is the same throughout a group, and a property of a question is not.
    if sum(spans) > 1.1 * groups or len(repeated) < 3:
        return False
    share = sum(repeated) / len({item.group for item in items})
    if codes:
        # A code has little else to be, whether a few patients return or each has a thousand tiles.
        return share >= 0.02
    few = max(_FEW, len(values)) if numbers or people else _FEW
    return share >= 0.3 and sum(spans) / len(spans) <= few and (people or birth or not stated)
