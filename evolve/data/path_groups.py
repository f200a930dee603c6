"""Finding the patient in an image's path or in an item's id, where no column names one."""

import re
from collections.abc import Iterator, Sequence
from posixpath import splitext

from evolve.data.classes import class_of
from evolve.data.images.refs import FileImage
from evolve.data.items import Item

# As in `patient00001/study1/view1.jpg`, `sub-01_T1w.png` and `p10000032/s50414267/1.jpg`.
_NAMED = re.compile(
    r"(?<![a-z\d])(patient|participant|subject|subj|sub|case|mrn|pat|pt|p(?=\d{3}))(?:[-_ ]?(?:id|no|nr))?"
    r"[-_ ]?([a-z]{0,2}\d+(?:-\d{3,})*)(?![a-z\d])"
)
# A code has two digits at least, and is not a date.
_CODE = re.compile(r"(?!\d{4}[-_.]\d\d[-_.]\d\d$)\D*\d\D*\d.*")
# Codes stand for cases if there are this many, and each joins at most this many groups on average.
_MANY, _FEW = 8, 20

_Links = dict[str, list[Item]]


def linked_by_paths(items: Sequence[Item], *, grouped: bool) -> list[set[str]]:
    """Return the sets of groups whose paths or ids have one patient.

    Unless the data is `grouped` by a column, a folder or the start of a file's name counts too, if it is one
    of many codes that each recur a few times.
    """
    kinds: dict[str, _Links] = {}
    for item in items:
        paths = [_written(ref) for ref in item.images if isinstance(ref, FileImage)]
        named = (found for text in (item.id.casefold(), *paths) for found in _NAMED.findall(text))
        keys = {(word, code.lstrip("0")) for word, code in named}
        for kind, value in keys if grouped else keys.union(*map(_codes, paths)):
            kinds.setdefault(kind, {}).setdefault(value, []).append(item)
    links = [
        {item.group for item in same}
        for kind, values in kinds.items()
        if (len(values) >= 3 if kind.isalpha() else _are_cases(values))
        for same in values.values()
    ]
    return sorted((groups for groups in links if len(groups) > 1), key=sorted)


def _written(image: FileImage) -> str:
    return (image.written or image.name).casefold().replace("\\", "/")


def _codes(path: str) -> Iterator[tuple[str, str]]:
    """Yield each place in a path that holds a code, with the path up to there."""
    *folders, name = splitext(path)[0].split("/")
    for depth, folder in enumerate(folders):
        if _CODE.fullmatch(folder):
            yield f"folder {depth}", "/".join(folders[: depth + 1])
    if _CODE.fullmatch(start := re.sub(r"[-_ ][^-_ ]*$|^[^-_ ]*$", "", name)):
        yield "start of the name", "/".join([*folders, start])


def _are_cases(values: _Links) -> bool:
    spans = [len({item.group for item in same}) for same in values.values()]
    groups = {item.group for same in values.values() for item in same}
    golds = [{_gold_text(item) for item in same} for same in values.values()]
    # Some sets have a folder for each class.
    classes = all(len(own) == 1 for own in golds) and len(set().union(*golds)) > 0.8 * len(values)
    return len(values) >= _MANY and sum(spans) <= min(1.1 * len(groups), _FEW * len(values)) and not classes


def _gold_text(item: Item) -> str:
    return class_of(dict(zip(item.letters, item.options, strict=False)).get(item.answer, item.id))
