"""Reads cases from a folder of images, segmentation masks and tables of positions."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from evolve.apps.probe.cases.case import ProbeCase, truth_of
from evolve.apps.probe.cases.layout import survey_folder
from evolve.apps.probe.cases.rows import table_rows
from evolve.apps.probe.game import Game
from evolve.data.formats.rows import Row, is_blank
from evolve.data.groups import joined_by
from evolve.data.images.decode import decode, varies
from evolve.data.images.dicom import is_dicom, open_mask
from evolve.data.images.refs import IMAGE_SUFFIXES, FileImage
from evolve.data.items import Item
from evolve.data.path_groups import linked_by_paths
from evolve.errors import InputError
from evolve.limits import MAX_IMAGE_PIXELS
from evolve.messages import abbreviate

log = logging.getLogger(__name__)
Box = tuple[float, float, float, float]
# The second spelling of each is IDRiD's.
_COLUMNS = ("image", "image_no", "file", "filename", "id"), ("x", "x_coordinate"), ("y", "y_coordinate")


@dataclass(frozen=True)
class _Position:
    x: float
    y: float
    place: str


def folder_cases(folder: Path, game: Game) -> list[ProbeCase]:
    """Return one case for each image in the folder."""
    task = game.task
    boxes = {name: region.box for name, region in task.regions.items() if region.box}
    if without_box := [name for name in task.regions if name not in boxes]:
        raise InputError(
            f"Masks need a `box` for the region {without_box[0]}. Add it to the task, or give a table."
        )
    layout = survey_folder(folder, task)
    points = {name: _positions(layout.tables[name], layout.images) for name in task.concepts}
    for name, concept in task.concepts.items():
        lacking = [
            p.name for k, p in layout.images.items() if k not in layout.masks[name] and k not in points[name]
        ]
        if lacking and concept.occurs != "sometimes":
            raise InputError(
                f"{folder}: {name} has no mask or position for {abbreviate(lacking)}. Add them "
                "under the images' "
                "exact names, or move those images out."
            )
        if lacking:
            log.info(
                "%d of %d images have no mask of %s, so it is absent there.",
                len(lacking),
                len(layout.images),
                name,
            )
    cases, groups = [], _patients(folder, layout.images.values())
    for key, path in layout.images.items():
        size, locations = _open(path).size, {}
        for name, concept in task.concepts.items():
            mask, once = layout.masks[name].get(key), concept.occurs == "once"
            regions = _mask_regions(mask, size, boxes, centre=once) if mask else []
            if not (once and regions):
                regions += _point_regions(points[name].get(key, []), size, boxes)
            locations[name] = list(dict.fromkeys(regions))
        truth = truth_of(game, locations, str(path))
        cases.append(ProbeCase(path.stem, groups[path.stem], truth, FileImage(str(path.absolute()))))
    return cases


def _patients(folder: Path, images: Iterable[Path]) -> dict[str, str]:
    """Return each image's group by its name. Images share one if their paths name one patient."""
    items = [Item(p.stem, p.stem, images=(FileImage(p.relative_to(folder).as_posix()),)) for p in images]
    joined = joined_by(items, linked_by_paths(items, grouped=False))
    return {item.id: joined.get(item.id, item.id) for item in items}


def _open(path: Path) -> Image:
    data = FileImage(str(path)).read()
    if is_dicom(data):
        return open_mask(data, str(path)).convert("RGB")
    return decode(data, str(path), max_side=MAX_IMAGE_PIXELS, background="black")


def _read_mask(path: Path, size: tuple[int, int]) -> NDArray[np.bool_]:
    mask = _open(path)
    if mask.size != size:
        raise InputError(
            f"{path}: the mask is {mask.width} x {mask.height}, and its image {size[0]} x {size[1]}. "
            "Export them at one size."
        )
    values = np.maximum.reduce([np.asarray(band) for band in mask.split()])
    # JPEG compression leaves faint artefacts around an edge.
    marked: NDArray[np.bool_] = values > (
        values.max() // 2 if path.suffix.lower() in (".jpg", ".jpeg") else 0
    )
    if not marked.any() and varies(path.read_bytes(), str(path)):
        raise InputError(
            f"{path}: its marks are black or transparent, and would be missed. Save it as white on black."
        )
    if marked.mean() > 0.5:
        log.warning("%s: most of the mask is marked. Check that its background is black.", path)
    return marked


def _mask_regions(path: Path, size: tuple[int, int], boxes: Mapping[str, Box], *, centre: bool) -> list[str]:
    rows, columns = np.nonzero(_read_mask(path, size))
    if centre and len(rows):
        return _point_regions([_Position(float(columns.mean()), float(rows.mean()), str(path))], size, boxes)
    return _regions(columns, rows, size, boxes, str(path))


def _point_regions(points: Sequence[_Position], size: tuple[int, int], boxes: Mapping[str, Box]) -> list[str]:
    regions = []
    for point in points:
        if not (0 <= point.x < size[0] and 0 <= point.y < size[1]) or max(point.x, point.y) < 1:
            raise InputError(
                f"{point.place}: ({point.x:g}, {point.y:g}) is not a pixel position in the image, "
                f"which is {size[0]} x {size[1]}. Give pixels from the top left corner."
            )
        regions += _regions(np.array([int(point.x)]), np.array([int(point.y)]), size, boxes, point.place)
    return list(dict.fromkeys(regions))


def _regions(
    columns: NDArray[np.intp],
    rows: NDArray[np.intp],
    size: tuple[int, int],
    boxes: Mapping[str, Box],
    where: str,
) -> list[str]:
    x, y = (columns + 0.5) / size[0], (rows + 0.5) / size[1]
    inside = {
        name: (left <= x) & (x < right) & (top <= y) & (y < bottom)
        for name, (left, top, right, bottom) in boxes.items()
    }
    if not np.logical_or.reduce(list(inside.values())).all():
        raise InputError(f"{where}: it marks a place that is in no region. Make the boxes cover the image.")
    return [name for name, within in inside.items() if within.any()]


def _positions(tables: Sequence[Path], images: Mapping[str, Path]) -> dict[str, list[_Position]]:
    points, unknown = defaultdict(list), []
    for row in (row for table in tables for row in table_rows(table, sum(_COLUMNS, ()))):
        image, x, y = (_cell(row, names) for names in _COLUMNS)
        if is_blank(x) and is_blank(y):
            continue
        name = PurePosixPath(image.replace("\\", "/").lower())
        key = name.stem if name.suffix in IMAGE_SUFFIXES else name.name
        if key in images:
            points[key].append(_Position(_number(x, row), _number(y, row), row.place))
        else:
            unknown.append(f"{row.place} ({image!r:.60})")
    if unknown:
        log.warning(
            "Positions for images that are not in the folder are ignored: %s.", abbreviate(unknown, 2, "; ")
        )
    return dict(points)


def _cell(row: Row, names: Sequence[str]) -> str:
    for name in names:
        if name in row.cells:
            return str(row.cells[name] or "").strip()
    raise InputError(f"{row.place}: there is no column {names[0]!r}. Positions need image, x and y.")


def _number(text: str, row: Row) -> float:
    # `1,234` is ambiguous, so a decimal comma may be followed by two digits at most.
    if not re.fullmatch(r"[-+]?\d+(\.\d*|,\d\d?)?([eE][-+]?\d\d?)?", text):
        raise InputError(
            f"{row.place}: {text!r:.40} is not a clear position. Write pixels, like 1234 or 1234.5."
        )
    return float(text.replace(",", "."))
