"""Keeping the items that a strategy's search has already met out of its scores."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from evolve.data.items import Item
from evolve.data.reader import read_set
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.evaluation.diagnostics import warn
from evolve.evaluation.task import EvalTask
from evolve.files.text import read_text
from evolve.messages import abbreviate
from evolve.records.folder import Folder, ItemRecord, open_study
from evolve.records.history import met_behind, met_by_hash
from evolve.records.overlap import Overlap, SearchedImages, placeholders
from evolve.rules.base import Block
from evolve.rules.registry import RULES

# How the first line of an exported strategy starts, in every release.
_EXPORTED = re.compile(r"^# (Selected on the holdout by|The best on the holdout for) ", re.MULTILINE)
_KINDS: dict[Overlap, str] = {
    "item": "with the same question and images",
    "image": "through a shared image file",
    "group": "through a shared group name",
}


@dataclass(frozen=True)
class Origin:
    """What the comments in a strategy's file say about the study that it is from."""

    exported: bool
    images: SearchedImages | None

    @classmethod
    def of(cls, strategy: str | Path | Block) -> Self:
        is_file = not isinstance(strategy, Block) and str(strategy).lower() not in RULES
        text = read_text(Path(str(strategy)).expanduser()) if is_file else ""
        return cls(bool(_EXPORTED.search(text)), SearchedImages.find(text))

    @property
    def is_from_study(self) -> bool:
        return self.exported or self.images is not None

    def among(self, studies: Iterable[Folder]) -> list[Folder]:
        """Return the studies that the file may be from. A grid's cells may all have selected one strategy."""
        return [study for study in studies if self.images is None or self.images in _hashes_of(study)]

    def met(
        self,
        studies: Sequence[Folder],
        items: Sequence[ItemRecord],
        ignored: Collection[str],
        shown: Iterable[Item],
    ) -> dict[str, Overlap]:
        """Return, by id, what each item shares with the search. The `ignored` images link nothing.

        The pictures of those in `shown` are also compared with the studies' own, to find near copies.
        """
        # The file names no group, but these items show which groups the met ones are in.
        found = met_by_hash(self.images, items, ignored, with_groups=not studies)
        digests = {item.id: item.images for item in items}
        copies = _near_copies(studies, [(item, digests[item.id]) for item in shown if item.id in digests])
        for study in studies:
            own = met_behind(study.record(), study.items().values(), items, copies, ignored)
            found = own | found | {id_: kind for id_, kind in own.items() if kind == "item"}
        return {item.id: found[item.id] for item in items if item.id in found}


def _near_copies(studies: Sequence[Folder], items: Sequence[tuple[Item, Sequence[str]]]) -> dict[str, str]:
    """Return `first_copies` of the studies' images and of those that are new to them."""
    known = {digest for study in studies for item in study.items().values() for digest in item.images}
    if not known or not (every := [(item, own) for item, own in items if not known.issuperset(own)]):
        return {}
    from evolve.data.images.duplicates import first_copies

    for study in studies:
        records = study.items()
        # If the study's data is gone, its images are known only by their files' digests.
        with suppress(InputError):
            data = read_set(study.record().data_source.resolved(study.path), "choices").items
            every += [(item, records[item.id].images) for item in data if item.id in records]
    return first_copies(every)


@dataclass(frozen=True)
class Searched:
    """The items of a task that its strategy's search has met, and what the user is told of them."""

    # What each shares with the search, by id.
    items: dict[str, Overlap]
    left_out: bool
    warnings: tuple[str, ...]


def without_searched(
    strategy: str | Path | Block, task: EvalTask, *, keep: bool
) -> tuple[EvalTask, Searched]:
    """Return the task without the items that the strategy's search has met, unless they are to be kept.

    A task whose purpose is the answers keeps them, and must leave them out of its figures.
    """
    origin, scored, studies = Origin.of(strategy), records_of(task), studies_behind(strategy, task)
    carried, messages = origin.images, []
    seen = [item for study in studies for item in study.items().values()]
    # An item without a gold answer is in no score, so its pictures need not be read.
    found = origin.met(studies, scored, placeholders(seen or scored), (i for i in task.items if i.answer))
    if found and keep:
        messages.append(f"{_counts(found, len(scored))} Results on them may be too good.")
    elif found:
        advice = "To count them all the same, give --keep-searched."
        if task.measuring and len(found) == len(scored):
            raise InputError(
                f"{_counts(found, len(scored))} Its score on them would be too high. Give other items, such "
                f"as the study's test part. {advice}"
            )
        messages.append(f"{_counts(found, len(scored))} They are left out of every score. {advice}")
        if task.measuring:
            task = replace(task, items=[item for item in task.items if item.id not in found])
    if not studies and origin.is_from_study:
        if not carried and task.measuring and not keep:
            raise InputError(
                f"{Path(str(strategy)).name} is from a study, and this copy cannot show which items that "
                "study searched on. Give the file in the study's own folder. If you know that it met none "
                "of these items, give --keep-searched."
            )
        checked = (
            "names no group, so a group that its search has met is found only by a met item among these"
            if carried
            else "cannot be checked for overlap with the items that it was searched on"
        )
        messages.append(
            f"{Path(str(strategy)).name} is from a study, and this copy {checked}. "
            "For the whole check, give the unedited file in the study's own folder."
        )
    return task, Searched(found, bool(found) and not keep, tuple(warn(*messages)))


def keeps_searched(asked: bool, part: str | None, source: DataSource) -> bool:
    """Whether searched items count: on request, in a pool or a holdout, and in an older folder."""
    return asked or part in ("pool", "holdout") or source.version is not None


def studies_behind(strategy: str | Path | Block, task: EvalTask) -> list[Folder]:
    """Return those of the task's source studies whose search produced the strategy."""
    origin = Origin.of(strategy)
    return [
        study for study in origin.among(task.sources) if _searched_for(study, task.block, origin.exported)
    ]


def records_of(task: EvalTask) -> list[ItemRecord]:
    """Return a task's items in the form in which a study stores its own."""
    return [
        ItemRecord(
            i.id,
            i.group,
            "test",
            i.question,
            i.options,
            i.letters,
            i.answer,
            task.digests[i.id],
            dict(i.metadata),
        )
        for i in task.items
    ]


def _hashes_of(study: Folder) -> list[SearchedImages]:
    """Return the hashes that a study's strategies may carry. Those exported earlier have only the images'."""
    items, before = study.items().values(), study.record().searched_before
    return [SearchedImages.of(some, before) for some in (items, [item for item in items if item.images])]


def _searched_for(study: Folder, block: Block, exported: bool) -> bool:
    """Return whether a study's search produced the strategy. A start counts only if it was exported."""
    runs, wanted = open_study(study.path).runs, block.hash()
    is_start = any(run.waves[0].candidates[0].hash == wanted for run in runs if run.waves)
    return exported if is_start else any(wanted in run.by_hash for run in runs)


def _counts(found: dict[str, Overlap], items: int) -> str:
    counts = Counter(found.values())
    kinds = "; ".join(f"{counts[kind]:,} {phrase}" for kind, phrase in _KINDS.items() if counts[kind])
    return (
        f"The strategy's search has met {len(found):,} of these {items:,} items in its pool or holdout "
        f"({kinds}): {abbreviate(map(repr, found))}."
    )
