"""Warning that a strategy is scored on items that its search has already met."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from evolve.evaluation.diagnostics import warn
from evolve.evaluation.task import EvalTask
from evolve.files.text import read_text
from evolve.messages import abbreviate
from evolve.records.folder import Folder, ItemRecord, open_study
from evolve.records.overlap import Overlap, SearchedImages, searched_overlap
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
        return [
            study
            for study in studies
            if self.images
            in (None, SearchedImages.of(study.items().values(), study.record().searched_before))
        ]


def warn_of_overlap(strategy: str | Path | Block, task: EvalTask) -> tuple[dict[str, Overlap], list[str]]:
    """Return what each item shares with the strategy's search, by id, and log and return the warnings."""
    origin, scored, studies = Origin.of(strategy), records_of(task), studies_behind(strategy, task)
    carried = origin.images
    if studies:
        found = searched_overlap((item for study in studies for item in study.items().values()), scored)
    else:
        found = carried.overlap(scored) if carried else {}
    messages = [_counts(found, len(scored))] if found else []
    if not studies and origin.is_from_study:
        checked = (
            "was checked only for image files that its search has met, not for shared groups or questions"
            if carried
            else "cannot be checked for overlap with the items that it was searched on"
        )
        messages.append(
            f"{Path(str(strategy)).name} is from a study, and this copy {checked}. "
            "For the whole check, give the unedited file in the study's own folder."
        )
    return found, warn(*messages)


def studies_behind(strategy: str | Path | Block, task: EvalTask) -> list[Folder]:
    """Return those of the task's source studies whose search produced the strategy."""
    origin = Origin.of(strategy)
    return [
        study for study in origin.among(task.sources) if _searched_for(study, task.block, origin.exported)
    ]


def records_of(task: EvalTask) -> list[ItemRecord]:
    """Return a task's items in the form in which a study stores its own."""
    return [
        ItemRecord(i.id, i.group, "test", i.question, i.options, i.letters, i.answer, task.digests[i.id], {})
        for i in task.items
    ]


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
        f"({kinds}): {abbreviate(map(repr, found))}. Results on them may be too good. Their rows in "
        "predictions.jsonl have `searched`. For a fair figure leave them out, or use the study's test part."
    )
