"""Beginning a study with another's split, replies and record of test uses. The other folder is only read."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from evolve.errors import InputError
from evolve.messages import abbreviate
from evolve.models.calllog import CallLog, is_reply
from evolve.records.folder import Folder, TestUse
from evolve.records.journal import intact_scorings
from evolve.records.jsonl import newest_version
from evolve.records.plan import SINGLE, GridCell, TransferFolder, read_plan, study_folders
from evolve.records.primary import read_declarations, write_declarations
from evolve.study.plan import Plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reuse:
    """What a plan's new cells take from the study in `path`."""

    path: Path
    # By new cell: an old one with the same data, split and fold, and the one with the same answerer too.
    splits: dict[GridCell, Folder]
    replies: dict[GridCell, Folder]

    def copy_to(self, plan: Plan, out: Path) -> None:
        """Copy the replies, the test uses and the primary comparison into the new folder."""
        copied = 0
        for cell, old in self.replies.items():
            copied += _copy_replies(
                old, cell.folder(out), plan.studies[cell].runs if cell in plan.studies else []
            )
        for cell, old in self.splits.items():
            new = cell.folder(out)
            # A command that was interrupted here has copied some already.
            for use in (Counter(_test_uses(old)) - Counter(new.noted_test_uses())).elements():
                new.note_test_use(use)
        if not read_declarations(out):
            write_declarations(out, read_declarations(self.path))
        log.info("%s replies are reused from %s.", f"{copied:,}", self.path)


def open_reuse(path: Path, plan: Plan, out: Path) -> Reuse | None:
    """Match a plan's cells with those of the study in `path`. None if `out` has already taken them over."""
    if out.resolve().is_relative_to(path.resolve()):
        raise InputError(f"--out must be a new folder outside {path}, which --reuse only reads.")
    record = read_plan(path)
    for cell in record.cells:
        cell.folder(path).record()
    old = {
        _renamed(cell, plan, record.cells): cell.folder(path) for cell in (*record.cells, *record.test_only)
    }
    if record.folds != plan.first.settings.folds:
        raise InputError(
            f"--reuse keeps the split of {path}, which has `folds: {record.folds or 'null'}`. "
            "Give `folds` as that study had it, or leave out --reuse."
        )
    by_split = {replace(cell, answerer=""): folder for cell, folder in old.items()}
    splits = {
        c: found for c in plan.studies if (found := old.get(c) or by_split.get(replace(c, answerer="")))
    }
    if not splits:
        names = abbreviate(cell.name or "a single study" for cell in record.cells)
        raise InputError(
            f"{path} holds {names}, and no cell of this study has the same data and split. "
            "Give the entries the names that they had, or leave out --reuse."
        )
    if not (begun := [folder for folder in study_folders(out).values() if folder.committed]):
        return Reuse(path, splits, {cell: old[cell] for cell in plan.every if cell in old})
    if not any(folder.record().reused for folder in begun):
        raise InputError(f"{out} already holds a study that began without --reuse. Use a new --out folder.")
    return None


def _renamed(cell: GridCell, plan: Plan, old: Collection[GridCell]) -> GridCell:
    """Return an old cell's name in the plan. A single study has none, so it stands for the other's first."""
    first = next(iter(plan.studies))
    alike = len({replace(each, answerer="") for each in (old if first == SINGLE else plan.studies)}) == 1
    return first if SINGLE in (cell, first) and alike and cell == next(iter(old)) else cell


def _copy_replies(old: Folder, new: Folder, runs: list[tuple[str, int]]) -> int:
    """Begin each new call log with the old one of the same run, and return the number of replies.

    A run reads its own log first, so it meets the very replies that it had. Those of runs that the new study
    lacks go to its first run, from which the others take them.
    """
    sources = {TransferFolder(new).calls: [TransferFolder(old).calls]}
    for run, path in old.call_logs().items() if runs else ():
        sources.setdefault(new.run_dir(*(run if run in runs else runs[0])) / "calls.jsonl", []).append(path)
    return len({key for target, paths in sources.items() for key in _merge(paths, target)})


def _merge(paths: Iterable[Path], target: Path) -> list[str]:
    """Add the replies of some call logs to another, and return their keys."""
    lines: dict[str, bytes] = {}
    for path in paths:
        calls = CallLog(path)
        if calls.version == newest_version("calls"):
            lines = {key: line for key, line in calls.lines.items() if is_reply(line)} | lines
        elif calls.lines:
            log.warning("%s is not reused: its release prepared images and read replies differently.", path)
    if lines:
        calls = CallLog(target)
        calls.lines |= lines
        calls.rewrite()
    return list(lines)


def _test_uses(old: Folder) -> list[TestUse]:
    """Return every scoring of an old study's test part, even if its journals are damaged."""
    model = old.record().answerer_model
    return old.noted_test_uses() + [
        TestUse.of(scoring, f"{strategy}/seed-{seed}, in the reused study", model)
        for (strategy, seed), calls in old.call_logs().items()
        for scoring in intact_scorings(calls.with_name("journal.jsonl"))
        if scoring.part == "test" and not scoring.blind
    ]
