"""Whether a folder's report may show images. A choice against them holds for every later command."""

import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from evolve.config.yaml import read_yaml
from evolve.errors import InputError
from evolve.records.folder import Study, read_record, write_record
from evolve.records.plan import is_grid, read_plan

_KIND = "report-settings"


@dataclass(frozen=True)
class _ImageChoice:
    # False after `evolve report --no-images`.
    images: bool = True
    # The study file that was last run, relative to the folder.
    study_file: str | None = None


def note_report_settings(folder: Path, *, images: bool | None = None, study_file: Path | None = None) -> None:
    """Store those that are given."""
    new = stored = _read(folder)
    if images is not None:
        new = replace(new, images=images)
    if study_file:
        new = replace(new, study_file=os.path.relpath(study_file.resolve(), folder.resolve()))
    if new != stored:
        write_record(folder / f"{_KIND}.json", _KIND, asdict(new))


def images_allowed(study: Study) -> bool:
    """Whether nothing has turned them off: a flag, the study file when it was run, or that file now."""
    folder, records = study.folder.top, [study.record]
    if is_grid(folder):
        # A cell that the study file no longer lists still has the settings of an earlier one.
        plan = read_plan(folder)
        records = [cell.folder(folder).record() for cell in plan.cells if cell not in plan.dropped][:1]
    stored = _read(folder)
    if not (stored.images and all(record.report_images for record in records)):
        return False
    # The study file may have moved, or be half edited.
    with suppress(InputError, OSError, ValidationError):
        if stored.study_file and (folder / stored.study_file).is_file():
            report = _key(read_yaml(folder / stored.study_file), "report")
            return TypeAdapter(bool | None).validate_python(_key(report, "images")) is not False
    return True


def _key(keys: Any, name: str) -> Any:
    given = keys.items() if isinstance(keys, dict) else ()
    return next((value for key, value in given if str(key).strip().lower() == name), None)


def _read(folder: Path) -> _ImageChoice:
    path = folder / f"{_KIND}.json"
    return read_record(path, _KIND, _ImageChoice) if path.exists() else _ImageChoice()
