"""What a command may do in a folder whose search is of another revision than this release's."""

import shlex
from itertools import count
from pathlib import Path

from evolve.errors import InputError, RunError
from evolve.records.folder import StudyRecord
from evolve.records.plan import study_folders
from evolve.records.upgrade import REVISION
from evolve.study.prepare_plan import PreparedPlan
from evolve.study.workload import stored_runs


def other_revision(prepared: PreparedPlan) -> StudyRecord | None:
    """Return the record of a cell whose work is of another revision, if the folder has one."""
    folders = (cell.folder(prepared.path) for cell in prepared.record.cells)
    records = (folder.record() for folder in folders if folder.committed)
    return next((record for record in records if record.revision != REVISION), None)


def is_closed(prepared: PreparedPlan, command: str) -> bool:
    """Whether the folder holds a finished study of another revision, to which nothing can be added.

    If such a study has work left, it raises an InputError with the `command` that continues it.
    """
    if not (other := other_revision(prepared)):
        return False
    if _is_finished(prepared):
        return True
    kept = (
        "and its logged replies, so no call is paid for twice"
        if other.version > 1
        else "but not its replies, because that release prepared images differently"
    )
    old, new, file = str(prepared.path), str(_new_folder(prepared.path)), prepared.plan.file
    how = (
        shlex.join(["evolve", command, str(file), "--out", new, "--reuse", old])
        if file
        else f"evolve.{command}_study(study, {new!r}, reuse={old!r})"
    )
    raise InputError(
        f"The study in {old} began with revision {other.revision} of the search, and this release has "
        f"revision {REVISION}, so it cannot be resumed or extended there. This continues it in a new folder, "
        f"with its split {kept}:\n  {how}"
    )


def _is_finished(prepared: PreparedPlan) -> bool:
    if not all(run.finished for study in prepared.studies.values() for run in stored_runs(study)):
        return False
    try:
        return not prepared.transfer_targets(retry=False)
    except RunError:
        # A damaged journal.
        return False


def _new_folder(old: Path) -> Path:
    """Return a name beside `old` that is free, or that already holds a study that reuses another."""
    stem = old if old.name not in ("", "..") else old.resolve()
    names = (stem.with_name(f"{stem.name}-continued{f'-{n}' * (n > 1)}") for n in count(1))
    return next(name for name in names if not name.exists() or _reuses(name))


def _reuses(path: Path) -> bool:
    folders = study_folders(path).values()
    return any(folder.record_file.is_file() and folder.record().reused for folder in folders)
