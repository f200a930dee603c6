"""Writes a converted set to disk: the item file, the questions set aside, and embedded images."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import Image

from evolve.apps.convert.stages import ConvertedQuestion
from evolve.data.images.dicom import is_dicom
from evolve.data.images.refs import FileImage
from evolve.data.items import LETTERS, ImageRef, Item
from evolve.errors import InputError
from evolve.evaluation.cases import present
from evolve.files.atomic import write_atomic
from evolve.records.outputs import LIST, Outputs, json_lines

# The metadata key and value that mark a question whose wrong options were generated.
ORIGIN_KEY, MODEL_WRITTEN = "distractors", "model-written"
# These two columns name the wrong options, and so reveal the right one. The reader never offers a column
# to a prompt if its name contains `answer` or `reason`.
DETAILS, _REASON = "answer_details", "reason"
_OWN_KEYS = ("id", "question", "options", "answer", "images", "group", ORIGIN_KEY)
_LIKE_A_LABEL = re.compile(r"\W?[A-Za-z]\W")
_SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "JPEG2000": "jp2"}


@dataclass(frozen=True)
class OutputPaths:
    """The paths that a conversion writes, all derived from the path of the item file."""

    items: Path

    @property
    def set_aside(self) -> Path:
        return self.items.with_suffix(".set-aside.jsonl")

    @property
    def images(self) -> Path:
        return self.items.with_suffix(".images")

    @property
    def work(self) -> Path:
        return self.items.with_suffix(".work")

    def check(self, data: Path) -> None:
        """Refuse to overwrite the input data, or a file that no conversion wrote."""
        if self.items.suffix.lower() != ".jsonl" or self.items.is_dir():
            raise InputError(f"{self.items}: the output is a JSON Lines file. Give a name ending in .jsonl.")
        for path in filter(Path.exists, (self.items, self.set_aside)):
            if data.exists() and path.samefile(data):
                raise InputError(f"{path} is the data, and would be overwritten. Give another --out.")
        self.files().require_free([self.items.name, self.set_aside.name], self.work.name)

    def files(self) -> Outputs:
        work = self.work.name
        return Outputs(self.items.parent, "convert", f"{work}/convert.json", f"{work}/{LIST}")


def write_outputs(
    outputs: OutputPaths,
    items: Sequence[Item],
    results: Mapping[str, ConvertedQuestion],
    provenance: Mapping[str, Any],
    seed: int,
) -> None:
    """Write each item to the item file or to the file of questions set aside.

    `results` has an entry for each open question, and `provenance` names the model and method.
    """
    refs = dict.fromkeys(ref for item in items for ref in item.images)
    paths = {ref: _image_path(ref, outputs) for ref in refs}
    failed = {name for name, result in results.items() if result.failure}
    with_options = [_with_options(item, results.get(item.id)) for item in items if item.id not in failed]
    kept = [_row(item, paths, results.get(item.id), provenance) for item in _shuffled(with_options, seed)]
    aside = [_row(item, paths, results[item.id], provenance) for item in items if item.id in failed]
    outputs.files().write({outputs.set_aside.name: json_lines(aside), outputs.items.name: json_lines(kept)})


def _with_options(item: Item, result: ConvertedQuestion | None) -> Item:
    if result is None:
        return item
    options = (item.answer, *(one.text for one in result.distractors))
    return replace(item, options=options, letters=LETTERS[: len(options)], answer="A")


def _shuffled(items: Sequence[Item], seed: int) -> list[Item]:
    """Shuffle the options, spreading gold evenly among questions with the same number of options."""
    # Balanced positions depend only on the ids, so the seed is added to each id.
    cases = present([replace(item, id=f"{seed}/{item.id}") for item in items], "balanced")
    return [
        replace(
            item,
            options=tuple(item.options[option] for option in case.order),
            answer=item.letters[case.gold],
        )
        for item, case in zip(items, cases, strict=True)
    ]


def _row(
    item: Item, paths: Mapping[ImageRef, str], result: ConvertedQuestion | None, provenance: Mapping[str, Any]
) -> dict[str, Any]:
    letters = dict(zip(item.options, item.letters, strict=True))
    # The reader refuses a list that looks labelled out of order, as `B. cereus`, `A. niger` does.
    listable = LETTERS.startswith(item.letters) and not all(map(_LIKE_A_LABEL.match, item.options or [""]))
    row: dict[str, Any] = {
        "id": item.id,
        "question": item.question,
        "options": item.options if listable else dict(zip(item.letters, item.options, strict=True)),
        "answer": item.answer,
        "images": [paths[ref] for ref in item.images],
        "group": item.group,
        "metadata": _metadata(item, generated=result is not None),
    }
    if result is None:
        return row
    if result.failure:
        row[_REASON] = result.failure
    else:
        row["metadata"][ORIGIN_KEY] = MODEL_WRITTEN
    written = [
        {"letter": letters.get(one.text), "model_written": True} | asdict(one) for one in result.distractors
    ]
    score = result.scores[-1] if result.scores else None
    row[DETAILS] = {**provenance, "score": score, **asdict(result), "distractors": written}
    del row[DETAILS]["failure"]
    return row


def _metadata(item: Item, generated: bool) -> dict[str, str]:
    """Return the item's metadata, renaming any column that would clash with a key of the item file."""
    kept = {}
    for key, value in item.metadata.items():
        if (key, value) != ("group", item.group):
            clashes = key in _OWN_KEYS and (generated or (key, value) != (ORIGIN_KEY, MODEL_WRITTEN))
            kept[f"source_{key}" if clashes else key] = value
    return kept


def _image_path(ref: ImageRef, outputs: OutputPaths) -> str:
    """Return the image's path relative to the item file. An embedded image is first written out unchanged."""
    if isinstance(ref, FileImage):
        path = Path(ref.name)
    else:
        data = ref.read()
        path = outputs.images / f"{sha256(data).hexdigest()[:20]}.{_suffix(data)}"
        if not path.is_file() or path.read_bytes() != data:
            write_atomic(path, data)
    return Path(os.path.relpath(path.parent.resolve() / path.name, outputs.items.parent.resolve())).as_posix()


def _suffix(data: bytes) -> str:
    if is_dicom(data):
        return "dcm"
    kind = str(Image.open(BytesIO(data)).format)
    return _SUFFIXES.get(kind, kind.lower())
