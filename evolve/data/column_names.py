"""What a column's name says that it holds: a patient, another identifier, a kind or a measurement."""

import re
from itertools import pairwise

_ID = r"ids?|identifier|uid|no|nr|num|number|nummer|code|key|ref|番号|编号|번호"
_WHO = r"patient(?:en|in)?|pat|pt|participant|proband|person|paciente|paziente|患者|病人|환자"
_SUBJECT_ID = r"u?subj(?:ect)?(?:id|no|nr|num|number|code)"
# These tell patients apart wherever they stand in a name, as in `anon_patient_id`.
_PATIENT_ID = re.compile(
    rf"(?:{_WHO}|patients)(?:{_ID}|name)|(?:{_ID})(?:{_WHO})|{_SUBJECT_ID}|mrn"
    r"|(?:medicalrecord|nhs)(?:no|num|number)"
)
# These do so only as the whole name: `sex_of_patient` and `referring_hospital_no` are something else.
_PATIENT = re.compile(rf"{_WHO}|patients|hospital(?:no|num|number)")
# The last word of a column that sorts questions into kinds.
KINDS = frozenset(
    "type kind category subcategory class task subtask topic subtopic field subfield discipline "  # noqa: SIM905
    "domain skill ability difficulty level format template language lang keyword tag modality organ system "
    "anatomy region part location view plane sequence phase specialty diagnosis finding disease pathology "
    "condition dataset split sex gender site scanner".split()
)
# Further words for what is no patient. Unlike the kinds, these columns are not shown unasked.
_OTHER_KINDS = frozenset(
    "subject source annotator rater chapter section area species country manufacturer vendor stain icd "  # noqa: SIM905
    "model color colour question label".split()
)
# Once they are numbered, these may be people or recordings as well as kinds.
_AMBIGUOUS = frozenset({"subject", "source", "sequence"})
_MEASURES = frozenset(
    "age year month day date time weight height width size length count score grade stage dose bmi "  # noqa: SIM905
    "slice frame page thickness years days mm cm kg rate kvp tokens words".split()
)


def words_of(column: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", column.casefold())


def names_patient(column: str) -> bool:
    """Return whether a name, such as `MRN`, `Pat.-Nr.` or `id_patient`, says that it tells patients apart."""
    words = words_of(column)
    whole = re.sub(r"[\W_]", "", column.casefold())
    if _PATIENT.fullmatch(whole) or _PATIENT_ID.fullmatch(whole):
        return True
    found = any(map(_PATIENT_ID.fullmatch, [*words, *map("".join, pairwise(words))]))
    # `patient_id_type` says something about the id.
    return found and not (_is_kind(words[-1]) or words[-1] in _MEASURES)


def names_identifier(column: str) -> bool:
    """Return whether a name, such as `slide_id` or `histology_no`, says that its values are codes."""
    words = words_of(column)
    numbered = any(re.fullmatch(_ID, word) for word in words[:1] + words[-1:])
    # A name in camel case arrives as one word.
    joined = bool(re.fullmatch(r".{3,}(?:id|number)", "".join(words[-1:])))
    return (numbered or joined) and not (_is_kind(topic_of(column)) or names_measure(column))


def names_kind(column: str) -> bool:
    """Return whether a name, such as `organ` or `category_id`, says that it sorts items into kinds."""
    topic = topic_of(column)
    return _is_kind(topic) and not (topic in _AMBIGUOUS and words_of(column)[-1] != topic)


def names_measure(column: str) -> bool:
    """Return whether a name, such as `age`, `slice_no` or `num_objects`, is that of a quantity."""
    return topic_of(column) in _MEASURES or bool(re.match(r"age[\W_]|(?:n|num|number)_.*s$", column))


def topic_of(column: str) -> str:
    """Return the last word that says what a column is about: `category` for `image_category_id`."""
    words = [word for word in words_of(column) if not re.fullmatch(_ID, word)]
    topic = words[-1] if words else ""
    stem = re.sub(rf"(?:{_ID})$", "", topic)
    return stem if _is_kind(stem) or stem in _MEASURES else topic


def _is_kind(word: str) -> bool:
    singular = re.sub("ies$", "y", word).removesuffix("s")
    return word.endswith("type") or not {word, singular}.isdisjoint(KINDS | _OTHER_KINDS)
