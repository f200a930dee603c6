"""Joining groups that are one patient, and noticing a column that may be a group which nobody stated."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from unicodedata import normalize

from evolve.data.items import Item
from evolve.data.mapping.columns import Columns, named
from evolve.data.mapping.question_set import LoadedSet
from evolve.data.path_groups import linked_by_paths
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.messages import abbreviate

log = logging.getLogger(__name__)

_PATIENT = re.compile(
    r"(?:patient(?:en|in|s)?|pat|pt|participant|proband|person|paciente|paziente|患者|病人|환자)"
    r"(?:ids?|identifier|uid|no|nr|num|number|nummer|code|key|ref|name|番号|编号|번호)?"
    r"|subj(?:ect)?(?:id|no|nr|num|number|code)|mrn|(?:medicalrecord|nhs|hospital)(?:no|num|number)"
)
# The last word of a column that sorts questions into kinds.
KINDS = frozenset(
    "type kind category subcategory class task subtask topic subtopic subject field subfield discipline "  # noqa: SIM905
    "domain skill ability difficulty level format template language lang keyword tag modality organ system "
    "anatomy region part location view plane sequence phase specialty diagnosis finding disease pathology "
    "condition source dataset split sex gender site scanner".split()
)
# Further words for what is no patient. Unlike the kinds, these columns are not shown unasked.
_OTHER_KINDS = frozenset(
    "annotator rater chapter section area species country manufacturer vendor stain icd model "  # noqa: SIM905
    "color colour".split()
)
_MEASURES = frozenset(
    "age year month day date time weight height width size length count score grade stage dose bmi "  # noqa: SIM905
    "slice frame page thickness years days mm cm kg rate kvp tokens words".split()
)
_JSON_PAIR = re.compile(r'"([^"]{1,40})": ?"?([^",{}\[\]]+)')
_BIRTH = re.compile("birth|dob|geburt|naissance|nacimiento|nascita|生年|出生")
_MISSING = {"", "null", "none", "nan", "na", "n/a", "unknown", "-", "?"}
_MEASURED = re.compile(r"-?\d*[.,]\d+|\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?:t?\d\d:.*)?|\d+x\d+|[\[{].*")
# A full name, or initials.
_PERSON = re.compile(r"[^\W\d_a-z][\w.'-]*(?:[ ,^]+[^\W\d_a-z][\w.'-]*)+|(?:[A-Z]\.?){2,4}")
# A column has "many" values from here on. Words repeat "a few" times up to the first mean, and codes, which
# have less else to be, up to the second.
_MANY, _FEW_FOR_WORDS, _FEW_FOR_CODES = 8, 20, 200


def plain_id(name: str) -> str:
    """Return an id without what typing and spreadsheets change: case, spacing, leading zeros, a final .0."""
    text = "".join(filter(str.isprintable, "".join(normalize("NFKC", name).casefold().split())))
    text = re.sub(r"\.0?$", "", text)
    # `P-007` is `P7`, and a long number may be written in blocks. But `1-23` is not `12-3`.
    text = re.sub(r"^([^\W\d_]+)[-_#]?0*(?=\d+$)", r"\1", text)
    text = text.replace("-", "") if re.fullmatch(r"\d{2,4}(-\d{3,4}){2,}", text) else text
    return text.lstrip("0") or "0" if text.isdecimal() else text


def last_word(column: str) -> str:
    words = re.findall(r"[^\W\d_]+", column.casefold())
    return words[-1] if words else ""


def names_patient(column: str) -> bool:
    """Return whether a column's name, such as `MRN` or `Pat.-Nr.`, says that it tells patients apart."""
    return bool(_PATIENT.fullmatch(re.sub(r"[\W_]", "", column.casefold())))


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
    items, columns = [*map(_with_inner_patients, loaded.items)], loaded.columns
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
        key: values
        for key in others
        if (names_patient(key) or key in (*usual, *inner))
        and _tells_apart(key, values := _by_value(items, key))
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
    # A file that holds only ids under `group`, as a converted one may, states nothing.
    grouped = any(item.group != item.id for item in items)
    if grouped and any(key == "group" or names_patient(key) for key in (*columns.group, *patients)):
        return Grouping(joined, tuple(patients), {})
    return Grouping(joined, tuple(patients), dict(_doubts(items, others, columns, source.path)))


def _with_inner_patients(item: Item) -> Item:
    """Return the item with a column for each patient's key in a JSON object, as in `info: {mrn: 7}`."""
    inner = {
        f"{column}.{key}": value
        for column, text in item.metadata.items()
        if text.startswith("{")
        for key, value in _JSON_PAIR.findall(text)
        if names_patient(key)
    }
    return replace(item, metadata={**item.metadata, **inner}) if inner else item


def _by_value(items: Iterable[Item], key: str) -> dict[str, list[Item]]:
    found: dict[str, list[Item]] = {}
    for item in items:
        if (value := plain_id(item.metadata.get(key, ""))) not in _MISSING:
            found.setdefault(value, []).append(item)
    return found


def _tells_apart(key: str, values: Mapping[str, Sequence[Item]]) -> bool:
    """Whether a column has enough values for patients. `patient` may also hold "adult" and "child"."""
    words = all(re.fullmatch("[a-z ]+", same[0].metadata[key]) for same in values.values())
    return len(values) >= (_MANY if words else 3)


def _doubts(
    items: Sequence[Item], keys: Iterable[str], columns: Columns, where: str
) -> Iterator[tuple[str, list[set[str]]]]:
    grouped = any(item.group != item.id for item in items)
    present = ",".join(columns.group or columns.images) if grouped else "none"
    for key in keys:
        if _may_be_group(items, key, values := _by_value(items, key)):
            shown = abbreviate((repr(same[0].metadata[key][:30]) for same in values.values()), 3)
            question = (
                f"{where}: is the column {key!r} the group? Its {len(values):,} values ({shown}) repeat as "
                "those of patients or cases do, and related items must not count as independent, or lie in "
                f"different parts of a split. If it is, give --group {key!r}. If not, give --group {present} "
                "(`columns: {group: ...}` under `data` in a study file)."
            )
            yield question, [{item.id for item in same} for same in values.values()]


def _may_be_group(items: Sequence[Item], key: str, values: Mapping[str, Sequence[Item]]) -> bool:
    """Whether a column has many values that each join a few groups, and is no kind or measurement."""
    word, birth = last_word(key), _BIRTH.search(key)
    if len(values) < _MANY or ((word in _MEASURES or re.match(r"age[\W_]", key)) and not birth):
        return False

    def mostly(pattern: str | re.Pattern[str], texts: Iterable[str] = values) -> bool:
        return sum(bool(re.fullmatch(pattern, text)) for text in texts) >= 0.8 * len(values)

    if mostly(_MEASURED) and not birth:
        return False
    codes = mostly(r"(?=.{3})[^/]*\d[^/]*\d[^/]*|\D{1,12}\d") and not mostly(r"\d{1,3}")
    singular = re.sub("ies$", "y", word).removesuffix("s")
    is_kind = word.endswith("type") or not {word, singular}.isdisjoint(KINDS | _OTHER_KINDS)
    # No kind is named by a long serial number.
    if is_kind and not mostly(r"\D{0,12}\d{4,}"):
        # A subject is a field of study in many benchmarks, and a person in many trials.
        written = (same[0].metadata[key] for same in values.values())
        if not (singular == "subject" and (codes or mostly(r"\d+") or mostly(_PERSON, written))):
            return False
    spans = [len({item.group for item in same}) for same in values.values()]
    groups = len({item.group for same in values.values() for item in same})
    repeated = [span for span in spans if span > 1]
    return (
        # A patient is the same throughout a group, and a property of a question is not.
        sum(spans) <= 1.1 * groups
        and sum(spans) / len(spans) <= (_FEW_FOR_CODES if codes else _FEW_FOR_WORDS)
        and len(repeated) >= 3
        and sum(repeated) >= (0.02 if codes else 0.3) * len({item.group for item in items})
    )
