"""Keeping a new study's test part apart from all that its search, or that of its starts, has met."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from evolve.data.groups import regrouped
from evolve.data.items import Item
from evolve.data.split.joins import SHARING_ALLOWED, leaking
from evolve.data.split.manifest import Split
from evolve.errors import InputError
from evolve.evaluation.overlap import Origin
from evolve.messages import abbreviate, counted
from evolve.records.folder import ItemRecord, StudyRecord
from evolve.records.overlap import SearchedImages, placeholders
from evolve.records.plan import enclosing_studies
from evolve.rules.registry import RULES
from evolve.study.inputs import QuestionSet
from evolve.study.settings import StudyFile

log = logging.getLogger(__name__)


def separated(record: StudyRecord, study: StudyFile, questions: QuestionSet, split: Split) -> StudyRecord:
    """Return a new study's record with its joined groups, and the items that its split would let leak.

    Only a split that was made elsewhere has any. Its test part stays as it is.
    """
    given = study.settings.split
    questions.grouping.require_stated(split.test)
    allowed = SHARING_ALLOWED.items() <= split.settings.items()
    joined = questions.joins.groups(pictures=not allowed and (isinstance(given, str) or given.join_pictures))
    left_out = leaking(split, regrouped(questions.items, joined))
    shown = ", ".join(map(repr, left_out[:3]))
    what = (
        f"{counted(len(left_out), 'item')} of the pool and the holdout, such as {shown}, are joined "
        "by a patient, a picture or a copy to items of a later part"
    )
    if any(2 * len(set(part).intersection(left_out)) > len(part) for part in (split.pool, split.holdout)):
        raise InputError(
            f"The split leaks: {what}, and too few are left without them. Make a new split with `evolve "
            "split`. If pictures are reused on purpose, give it --no-join-pictures, or add "
            '"shared_pictures": "allowed" to the "settings" of this one.'
        )
    if left_out:
        log.warning("%s, so the study leaves them out. The test part is unchanged.", what)
    return replace(record, joined=joined, leaking=tuple(left_out))


def with_start_history(
    record: StudyRecord,
    study: StudyFile,
    known: Collection[str],
    items: Iterable[ItemRecord],
    shown: Collection[Item],
) -> StudyRecord:
    """Return the record with the images that the searches behind its starts have met.

    It raises an InputError if one of them has met a test item. The `known` starts are not looked at.
    """
    every, met = list(items), SearchedImages.find(record.searched_before) or SearchedImages(frozenset())
    for entry, name in zip(study.settings.entries, study.starts, strict=False):
        if name not in known and isinstance(entry.use, str) and entry.use.lower() not in RULES:
            path = study.base / Path(entry.use).expanduser()
            if (origin := Origin.of(path)).is_from_study:
                _require_unseen(path, origin, every, shown)
                met |= origin.images or met
    return replace(record, searched_before=met.line) if met.fingerprints else record


def _require_unseen(path: Path, origin: Origin, items: Sequence[ItemRecord], shown: Iterable[Item]) -> None:
    studies, tested = origin.among(enclosing_studies(path)), [i for i in items if i.part == "test"]
    if not (studies or origin.images):
        raise InputError(
            f"{path} is from a study, and this copy cannot show which items that study searched on. Give the "
            "file in the study's own folder. If you know that it met none of this study's test items, delete "
            "the comments at its top instead."
        )
    found = origin.met(studies, tested, placeholders(items), shown)
    if found:
        split = f" (`split: {studies[0].split_file}`)" if len(studies) == 1 else ""
        raise InputError(
            f"The start {path} was searched or selected on {len(found):,} of this study's {len(tested):,} "
            f"test items, or on their images or groups: {abbreviate(map(repr, sorted(found)))}. Its test "
            f"score would be too high. Use the split of the study that it is from{split}, or test on other "
            "items."
        )
