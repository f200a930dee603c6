"""Beginning a study with another's split, replies and record of test uses. The other folder is only read."""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from evolve.errors import InputError
from evolve.messages import abbreviate
from evolve.models.calllog import CallLog, is_reply
from evolve.records.fingerprints import add_fingerprints, read_fingerprints
from evolve.records.folder import Folder, TestUse
from evolve.records.journal import intact_scorings
from evolve.records.plan import (
    SINGLE,
    GridCell,
    GridRecord,
    TransferFolder,
    holds_work,
    read_plan,
    study_folders,
)
from evolve.records.primary import Declaration, read_declarations, write_declarations
from evolve.study.compatibility import differences
from evolve.study.plan import Plan
from evolve.study.prepare import Prepared

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reuse:
    """What a plan's new cells take from the study in `path`."""

    path: Path
    # By new cell: an old one with the same data, split and fold, and the one with the same answerer too.
    splits: dict[GridCell, Folder]
    replies: dict[GridCell, Folder]

    def copy_to(self, studies: Mapping[GridCell, Prepared], out: Path) -> None:
        """Copy the replies, the test uses and the primary comparison into the new folder."""
        copied = 0
        for cell, old in self.replies.items():
            runs = studies[cell].study.runs if cell in studies else []
            add_fingerprints(cell.folder(out).path, read_fingerprints(old.path))
            copied += _copy_replies(old, cell.folder(out), runs)
        for cell, old in self.splits.items():
            new = cell.folder(out)
            # A command that was interrupted here has copied some already.
            for use in (Counter(_test_uses(old)) - Counter(new.noted_test_uses())).elements():
                new.note_test_use(use)
        if not read_declarations(out):
            write_declarations(out, self._declarations(studies))
        log.info("%s replies are copied from %s.", f"{copied:,}", self.path)

    def _declarations(self, studies: Mapping[GridCell, Prepared]) -> tuple[Declaration, ...]:
        """Return the old study's primary comparisons, if their cells have the same names and settings here.

        A search that was changed after its test results were known makes another comparison.
        """
        unchanged = {
            cell.whole.name or None
            for cell, old in self.replies.items()
            if cell in studies and not differences(old.record(), studies[cell].record)[0]
        }
        declarations = read_declarations(self.path)
        named = {side.cell for declaration in declarations for side in declaration.sides or ()}
        return declarations if named <= unchanged else ()


def open_reuse(path: Path, plan: Plan, out: Path) -> Reuse | None:
    """Match the plan's cells that have not begun with those of the study in `path`. None if all have."""
    if out.resolve().is_relative_to(path.resolve()):
        raise InputError(f"--out must be a new folder outside {path}, which --reuse only reads.")
    record = read_plan(path)
    old = _renamed(path, record, plan)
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
        fix = "Give the entries the names that they had"
        if not plan.is_grid:
            fix = f"Give the folder of one cell, such as {record.cells[0].folder(path).path}"
        raise InputError(
            f"{path} holds {abbreviate(cell.name for cell in record.cells)}, and no cell of this study has "
            f"the same data and split. {fix}, or leave out --reuse."
        )
    begun = [folder for folder in study_folders(out).values() if folder.committed]
    if begun and not any(folder.record().reused for folder in begun):
        raise InputError(f"{out} already holds a study that began without --reuse. Use a new --out folder.")
    new = [
        cell for cell in plan.every if (cell in old or cell in splits) and not holds_work(cell.folder(out))
    ]
    if not new:
        log.info("The study in %s has begun, so nothing more is copied from %s.", out, path)
        return None
    return Reuse(path, {c: splits[c] for c in new if c in splits}, {c: old[c] for c in new if c in old})


def _renamed(path: Path, record: GridRecord, plan: Plan) -> dict[GridCell, Folder]:
    """Return the old study's folders by the cells that they are in the plan.

    A single study's data and split have no names, so they stand for the first of the other study.
    """
    models = {cell.answerer: cell.folder(path).record().settings["answerer"] for cell in record.cells}
    answerers, first = _answerer_names(models, plan), next(iter(plan.studies))
    unnamed = SINGLE in (first, *record.cells) and len({(c.data, c.split) for c in record.cells}) == 1

    def renamed(cell: GridCell) -> GridCell:
        place = replace(first, fold=cell.fold) if unnamed and cell in record.cells else cell
        return replace(place, answerer=answerers.get(cell.answerer, cell.answerer))

    return {renamed(cell): cell.folder(path) for cell in (*record.cells, *record.test_only)}


def _answerer_names(old: Mapping[str, Mapping[str, object]], plan: Plan) -> dict[str, str]:
    """Return the plan's name for each old answerer: its own, or else that of a new entry with its model."""
    new = {cell.answerer: study.settings.answerer.identity() for cell, study in plan.studies.items()}
    names = {name: name for name in old if name in new}
    # Equal settings come first. The model's name is enough, because the plan's revisions are not yet pinned.
    for was, now in sorted(product(old, new), key=lambda pair: old[pair[0]] != new[pair[1]]):
        if was not in names and now not in names.values() and old[was]["model"] == new[now]["model"]:
            names[was] = now
    return names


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
    unconfirmed: list[str] = []
    for path in paths:
        calls = CallLog(path)
        if calls.version > 1:
            lines = {key: line for key, line in calls.lines.items() if is_reply(line)} | lines
            unconfirmed += calls.unconfirmed
        elif calls.lines:
            log.warning("%s is not reused: its release prepared images and read replies differently.", path)
    # A log that has them all is left alone, since another command may already be adding to it.
    if lines and lines.keys() - (calls := CallLog(target)).lines.keys():
        calls.lines |= lines
        # The replies that an interrupted study left unchecked go last, where the new one will check them.
        calls.unconfirmed = deque(dict.fromkeys(key for key in unconfirmed if key in lines))
        for key in calls.unconfirmed:
            calls.lines[key] = calls.lines.pop(key)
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
