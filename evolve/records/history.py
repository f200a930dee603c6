"""Which items a study has met, counting the searches behind the earlier winners that it starts from."""

from collections.abc import Collection, Mapping

from evolve.records.folder import ItemRecord, StudyRecord
from evolve.records.overlap import Overlap, SearchedImages, met_in_study, placeholders, without_images


def met_behind(
    record: StudyRecord,
    own: Collection[ItemRecord],
    items: Collection[ItemRecord],
    copies: Mapping[str, str],
    ignored: Collection[str] = (),
) -> dict[str, Overlap]:
    """Return what each item shares with the search of a study, or with those behind its starts.

    `own` are the study's items. The other arguments are those of `met_in_study`.
    """
    idle = {*ignored, *placeholders(own), *placeholders(items)} if record.searched_before else ()
    before = met_by_hash(SearchedImages.find(record.searched_before), items, idle, with_groups=True)
    return before | met_in_study(own, record.joined, items, copies, ignored)


def met_by_hash(
    hashes: SearchedImages | None,
    items: Collection[ItemRecord],
    ignored: Collection[str],
    *,
    with_groups: bool,
) -> dict[str, Overlap]:
    """Return the items that have one of the hashes and, `with_groups`, the others of their groups."""
    found = hashes.overlap(without_images(items, ignored)) if hashes else {}
    groups = {item.group for item in items if with_groups and item.id in found}
    return {i.id: found.get(i.id, "group") for i in items if i.id in found or i.group in groups}
