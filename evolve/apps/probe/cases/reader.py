"""Reads cases from a table with a column per concept and region, or from a folder of images and masks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evolve.apps.probe.cases.case import ProbeCase, truth_of
from evolve.apps.probe.cases.folder import folder_cases
from evolve.apps.probe.cases.rows import table_rows
from evolve.apps.probe.game import Game
from evolve.apps.probe.task import WHOLE
from evolve.data.column_names import names_patient
from evolve.data.formats.rows import BadCell, Row, as_text, column_key, is_blank
from evolve.data.groups import plain_id
from evolve.data.images.refs import EmbeddedImage, find_image
from evolve.data.items import ImageRef
from evolve.data.mapping.columns import named, reveals_answer
from evolve.errors import InputError
from evolve.messages import abbreviate

_YES, _NO = ("yes", "y", "true", "1", "1.0"), ("no", "n", "false", "0", "0.0")


def read_cases(cases: str | Path, game: Game) -> list[ProbeCase]:
    """Return the cases of a table or of a folder."""
    path = Path(cases).expanduser()
    return folder_cases(path, game) if path.is_dir() else _table_cases(path, game)


def column(concept: str, region: str) -> str:
    """Return the name of the table column for this concept and region."""
    return column_key(f"{concept}_{region}")


def _table_cases(path: Path, game: Game) -> list[ProbeCase]:
    needed = [column(*question) for question in game.questions if question[1] != WHOLE]
    rows = table_rows(path, ["id", "image", *needed])
    columns = dict.fromkeys(key for row in rows for key in row.cells)
    if missing := [name for name in needed if name not in columns]:
        raise InputError(
            f"{path}: there is no column {abbreviate(missing)}. Each concept needs one for each region. "
            f"It has: {abbreviate(columns, 20)}."
        )
    filled = [key for key in columns if not all(is_blank(row.cells.get(key)) for row in rows)]
    images, groups = (next(iter(named(role, filled)), role) for role in ("images", "group"))
    groups = groups if groups == "group" and groups in filled else next(filter(names_patient, filled), groups)
    images = "image" if "image" in filled else images
    cases: dict[str, ProbeCase] = {}
    spellings: dict[str, str] = {}
    for number, row in enumerate(rows, start=1):
        try:
            case = _case(row, number, path.absolute().parent, game, images, groups)
        except BadCell as error:
            raise InputError(f"{row.place}: {error}") from None
        if case.id in cases:
            raise InputError(f"{row.place}: an earlier row is also {case.id!r}. Give each case its own `id`.")
        cases[case.id] = replace(case, group=spellings.setdefault(plain_id(case.group), case.group))
    return list(cases.values())


def _case(row: Row, number: int, folder: Path, game: Game, images: str, groups: str) -> ProbeCase:
    """Return one row's case. `images` and `groups` are the names of those columns."""
    locations = {concept: _regions(row, concept, list(game.task.regions)) for concept in game.task.concepts}
    cell, written = row.cells.get(images), ""
    image: ImageRef | None = cell if isinstance(cell, EmbeddedImage) else None
    if image is None and (written := as_text(cell, "the image")):
        image = find_image(written, [folder, folder / "images"])
    name = as_text(row.cells.get("id"), "the id") or written or str(number)
    own = {"id", images, "group", "grade", *(column(*question) for question in game.questions)}
    metadata = {
        key: value.strip()
        for key, value in row.cells.items()
        if key not in own and isinstance(value, str) and not reveals_answer(key)
    }
    group = as_text(row.cells.get(groups), "the group") or name
    return ProbeCase(name, group, truth_of(game, locations, row.place), image, metadata)


def _regions(row: Row, concept: str, regions: Sequence[str]) -> list[str]:
    present = [region for region in regions if _is_yes(row, column(concept, region))]
    whole = column(concept, WHOLE)
    if as_text(row.cells.get(whole), whole) and _is_yes(row, whole) != bool(present):
        conflict = (
            f"no, but {column(concept, present[0])} is yes" if present else "yes, but every region is no"
        )
        raise BadCell(f"{whole} is {conflict}. Correct one of them.")
    return present


def _is_yes(row: Row, name: str) -> bool:
    text = as_text(row.cells.get(name), name)
    if text.lower() not in (*_YES, *_NO):
        raise BadCell(f"{name} is {f'{text!r:.40}' if text else 'empty'}. Write yes or no (or 1 or 0).")
    return text.lower() in _YES
