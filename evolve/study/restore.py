"""Making again the records that a study's folder has lost, from its other files and its study file."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

from evolve.data.items import Item
from evolve.data.split.manifest import PARTS, Split, item_fingerprints, split_ids, write_split
from evolve.errors import InputError
from evolve.files.atomic import write_atomic
from evolve.records.damage import COPIED, Damaged, copy_of, is_torn
from evolve.records.folder import Folder, ItemRecord, StudyRecord, items_digest
from evolve.records.jsonl import encode_line, read_lines
from evolve.records.plan import GridCell, GridRecord, write_grid
from evolve.study.plan import Plan

log = logging.getLogger(__name__)


def restore_records(plan: Plan, path: Path) -> None:
    """Put back each record that has a spare copy, and a grid's list of its cells."""
    for name in (f"{kind}.json" for kind in COPIED):
        spare = copy_of(Path(name)).name
        for copy in (*path.glob(spare), *path.glob(f"cells/**/{spare}")):
            if is_torn(record := copy.with_name(name)) and not is_torn(copy):
                write_atomic(record, copy.read_bytes())
                _say(record, "its copy")
    searched, test_only = (_cells(path, name) for name in ("study.json", "data.json"))
    if searched and is_torn(path / "grid.json") and not Folder(path).record_file.exists():
        order = list(plan.every)
        cells, others = (
            tuple(sorted(found, key=lambda cell: order.index(cell) if cell in order else len(order)))
            for found in (searched, test_only)
        )
        # Only some of the folds may have been written, and the study file then knows better.
        last = max(cell.fold or 0 for cell in cells)
        folds = None if cells[0].fold is None else max(last + 1, plan.first.settings.folds or 0)
        write_grid(path, GridRecord(plan.first.name, folds, plan.first.settings.transfer, cells, others))
        _say(path / "grid.json", "the cells' folders")


def _cells(path: Path, record: str) -> list[GridCell]:
    cells = []
    for file in sorted((*path.glob(f"cells/*/*/*/{record}"), *path.glob(f"cells/*/*/*/fold-*/{record}"))):
        data, answerer, split, *fold = file.parent.relative_to(path / "cells").parts
        cells.append(GridCell(data, answerer, split, int(fold[0].removeprefix("fold-")) if fold else None))
    return cells


def restore_split(
    folder: Folder, record: StudyRecord, items: Mapping[str, Item], make: Callable[[], Split]
) -> None:
    """Write `split.json` again if it is lost. `make` gives the split that a new study would have."""
    if split_ids(folder.split_file) is not None:
        return
    try:
        stored = folder.items()
    except Damaged:
        if not record.items_digest:
            raise InputError(
                f"{folder.split_file} and items.jsonl are both damaged or missing, and each is rebuilt from "
                "the other. Restore one of them from a copy."
            ) from None
        # The items' digest will show whether this is the split that the study had.
        write_split(folder.split_file, make())
        return _say(folder.split_file, "the study file")
    pool, holdout, test = (tuple(i for i in sorted(stored) if stored[i].part == part) for part in PARTS)
    split = Split(pool, holdout, test, item_fingerprints(items.values()))
    try:
        # A split that is made again also has the settings and the figures.
        split = made if (made := make()) == split else split
    except InputError:
        log.debug("The split cannot be made again, so only its parts are restored.")
    write_split(folder.split_file, split)
    return _say(folder.split_file, "items.jsonl")


def stored_or_rebuilt(
    folder: Folder, records: Mapping[str, ItemRecord], digest: str = ""
) -> Mapping[str, ItemRecord]:
    """Return the folder's items. If their file is damaged, it is written again from these records.

    They must have the stored `digest` or, where there is none, agree with every line that is left.
    """
    try:
        return folder.items()
    except Damaged:
        path, lines = folder.path / "items.jsonl", set(map(encode_line, records.values()))
        left = (line for _, line in read_lines(path, "items") if line)
        if not (digest == items_digest(records.values()) if digest else lines.issuperset(left)):
            raise InputError(
                f"{path} is damaged, and the data or the split has changed since, so it cannot be rebuilt. "
                "Change them back and repeat the command, or restore the file from a copy."
            ) from None
        folder.write_items(records.values())
        _say(path, "the data")
        return records


def _say(path: Path, source: str) -> None:
    log.warning("%s was damaged or missing, and is rebuilt from %s.", path, source)
