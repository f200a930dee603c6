"""Writing the record of a study's inputs, and checking later commands against it."""

import logging
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from evolve import __version__
from evolve.data.items import Item
from evolve.data.split.joins import without
from evolve.data.split.manifest import Split, read_split, write_split
from evolve.errors import InputError, RunError
from evolve.evaluation.cases import check_metadata
from evolve.messages import abbreviate
from evolve.models.open import Models
from evolve.models.prices import TokenPrices, new_price
from evolve.models.settings import SIMULATED
from evolve.records.events import Part
from evolve.records.folder import Folder, ItemRecord, StudyRecord, delete_record, items_digest
from evolve.records.jsonl import NewerFormat, read_lines, refuse_newer
from evolve.records.lease import live_owners, read_heartbeat, study_lock
from evolve.records.objective import choose_objective
from evolve.study.cases import SplitCases
from evolve.study.compatibility import chosen_keys, differences
from evolve.study.inputs import QuestionSet, QuestionSets
from evolve.study.leaks import separated, with_start_history
from evolve.study.objective import objective_changes, require_classes, require_enough_for, with_objective
from evolve.study.restore import restore_split, stored_or_rebuilt
from evolve.study.rule_files import store_rule_files
from evolve.study.settings import StudyFile

log = logging.getLogger(__name__)
_PARTS: tuple[Part, ...] = ("pool", "holdout", "test")
_LIBRARIES = ("numpy", "scipy", "pillow", "pydantic")
_OURS = ("items.jsonl", "split.json", "results.json", "slurm/study.yaml")


@dataclass(frozen=True)
class Prepared:
    """A study whose inputs have all been read and checked against its folder. Nothing is written yet."""

    study: StudyFile
    folder: Folder
    record: StudyRecord
    split: Split
    items: dict[str, Item]
    records: dict[str, ItemRecord]
    # Whether earlier work binds the folder to these settings.
    bound: bool

    @cached_property
    def cases(self) -> SplitCases:
        return SplitCases(self.items, self.records, self.record.positions, self.record.objective.classes)


def prepare(
    study: StudyFile, out: str | Path, sets: QuestionSets | None = None, old: Folder | None = None
) -> Prepared:
    """Read a study's data and split, and check them and its settings against what the folder holds.

    A new study takes the split of `old`, the study that it reuses.
    """
    folder = Folder(Path(out))
    record, stored = _record(study, folder), _binding_record(study, folder)
    if stored:
        moved, record = differences(stored, record)[1], _extended(stored, record, folder)
        refuse_newer(folder.path / "results.json", "results")
        if moved:
            log.warning(
                "This release has other defaults, and the study keeps those that it began with: %s.",
                abbreviate(moved, separator="; "),
            )
    elif old:
        record = _reusing(record, old)
    questions = (sets or QuestionSets()).read(study.data.at_version(record.version))
    for block in study.starts.values():
        check_metadata(block.metadata, questions.items)
    if stored and not (_is_given_split(study, folder) and folder.split_file.exists()):
        restore_split(
            folder, stored, questions.by_id, lambda: without(_split(study, questions, None), stored.leaking)
        )
    split = _split(study, questions, folder if stored else old)
    if old:
        earlier = read_split(old.split_file, questions.items, source=study.data)
        gone = old.record().leaking
        _require_same_split(without(split, gone), without(earlier, gone), old)
    if not stored:
        record = separated(record, study, questions, split)
    split, items = without(split, record.leaking), questions.joined(record.joined)
    records = item_records(questions, split, record.joined)
    known = stored or (old and old.record())
    record = with_start_history(
        record, study, known.strategies if known else (), records.values(), items.values()
    )
    name, point = study.settings.objective, study.operating_point
    if stored:
        _check_items(folder, records, items)
        if changes := objective_changes(stored, name, point):
            raise changed_inputs(folder, changes)
    else:
        # The folds are reported together, so they all take the objective of the first one's pool.
        pool = (_split(replace(study, fold=0), questions, None) if study.fold else split).pool
        record = with_objective(record, choose_objective([questions.by_id[id_] for id_ in pool], name), point)
        require_classes(record.objective, [] if study.settings.folds else records.values())
        if point:
            require_enough_for(point, record.objective, records.values())
        record = replace(record, left_out=questions.left_out, items_digest=items_digest(records.values()))
    return Prepared(study, folder, record, split, items, records, stored is not None)


def freeze(prepared: Prepared) -> None:
    """Write the study's record. Several jobs may do so at once, each adding its own runs."""
    folder, record = prepared.folder, prepared.record
    with study_lock(folder):
        if stored := _binding_record(prepared.study, folder):
            record = _extended(stored, _record(prepared.study, folder), folder)
            record = replace(record, searched_before=prepared.record.searched_before)
            if not prepared.bound:
                # Another command has begun the study since this one looked.
                _check_items(folder, prepared.records, prepared.items)
        else:
            # The record is deleted first and written last, so it never describes other items.
            delete_record(folder.record_file)
            folder.write_items(prepared.records.values())
            if not _is_given_split(prepared.study, folder):
                write_split(folder.split_file, prepared.split)
        store_rule_files(folder, prepared.study.rule_files.values())
        folder.write_record(record)


def _reusing(record: StudyRecord, old: Folder) -> StudyRecord:
    """Return a new study's record with the split's settings of the study that it reuses, and its starts."""
    earlier = old.record()
    if changes := [change for change in differences(earlier, record)[0] if change.startswith("split.")]:
        raise _other_split(old, abbreviate(changes, separator="; "))
    settings = record.settings | {"split": earlier.settings["split"]}
    if "ratios" in earlier.settings and all(
        settings[k] == earlier.settings[k] for k in ("answerer", "models")
    ):
        # With other ratios between its prices, the search would make other calls.
        settings["ratios"] = earlier.settings["ratios"]
    return replace(record, settings=settings, reused=(*earlier.strategies.values(), *earlier.reused))


def _require_same_split(split: Split, earlier: Split, old: Folder) -> None:
    if other := [part for part in _PARTS if set(split.part(part)) != set(earlier.part(part))]:
        raise _other_split(old, f"this study has another {other[0]} part")


def _other_split(old: Folder, difference: str) -> InputError:
    return InputError(
        f"--reuse keeps the split of {old.path}, but {difference}. Give `split` as that study had it, "
        "or leave out --reuse."
    )


def note_models(folder: Folder, models: Models) -> None:
    """Add to a study's record what its started models say about themselves."""
    versions = {
        f"{role} {key}": value for role, model in models.items() for key, value in model.describe().items()
    }
    with study_lock(folder):
        stored = folder.record()
        folder.write_record(
            replace(
                stored, simulated=stored.simulated or models.simulated, versions=_joined(stored, versions)
            )
        )


def _check_items(folder: Folder, records: Mapping[str, ItemRecord], items: Mapping[str, Item]) -> None:
    if changes := item_changes(
        stored_or_rebuilt(folder, records, folder.record().items_digest), records, items
    ):
        raise changed_inputs(folder, changes)


def item_records(
    questions: QuestionSet, split: Split | None, joined: Mapping[str, str]
) -> dict[str, ItemRecord]:
    """Return the records of the items in a split. Without one, every item is a test item."""
    items, split = questions.joined(joined), split or Split((), (), tuple(questions.by_id))
    used = sorted(((items[id_], part) for part in _PARTS for id_ in split.part(part)), key=lambda x: x[0].id)
    digests = questions.digests(item for item, _ in used)
    return {
        i.id: ItemRecord(
            i.id, i.group, part, i.question, i.options, i.letters, i.answer, digests[i.id], dict(i.metadata)
        )
        for i, part in used
    }


def item_changes(
    stored: Mapping[str, ItemRecord], given: Mapping[str, ItemRecord], items: Mapping[str, Item]
) -> list[str]:
    """Return a phrase for each way in which the given records, those of `items`, differ from the stored."""
    found = {
        "the data or split lacks": sorted(stored.keys() - given),
        "the data or split adds": sorted(given.keys() - stored),
    }
    files: dict[str, None] = {}
    for id_ in sorted(id_ for id_ in stored.keys() & given if stored[id_] != given[id_]):
        old, new = asdict(stored[id_]), asdict(given[id_])
        for key in (key for key in old if old[key] != new[key]):
            what = "the split moves" if key == "part" else f"the data has a changed {key!r} in"
            found.setdefault(what, []).append(id_)
        images = zip(items[id_].images, stored[id_].images, given[id_].images, strict=False)
        files |= {image.name: None for image, before, now in images if before != now}
    changes = [f"{what} items {abbreviate(map(repr, ids))}" for what, ids in found.items() if ids]
    return [f"these images have other content: {abbreviate(files)}", *changes] if files else changes


def _record(study: StudyFile, folder: Folder) -> StudyRecord:
    settings, prices = study.settings, {role: model.price for role, model in study.models.items()}
    resolved = settings.model_dump(mode="json", include={"protocol", "images", "report", "tolerance"}) | {
        "data": study.data.relative_to(folder.path.resolve()).model_dump(mode="json"),
        "split": None if isinstance(settings.split, str) else settings.split.model_dump(mode="json"),
        "answerer": settings.answerer.identity(),
        "proposer": settings.proposer and settings.proposer.identity(),
        "search": study.search.model_dump(mode="json"),
        "minis": study.minis,
        "models": {name: model.identity() for name, model in settings.models.items()},
        "prices": {role: new_price(price) for role, price in prices.items() if new_price(price) != 1},
        "baselines": list(study.baselines),
    }
    if in_money := {role: p.model_dump() for role, p in prices.items() if isinstance(p, TokenPrices)}:
        resolved["token_prices"] = in_money
    if settings.limit:
        resolved["limit"] = settings.limit.model_dump(exclude_none=True)
    if study.fold is not None:
        resolved["fold"] = study.fold
    if study.rule_files:
        resolved["rules"] = {name: file.identity for name, file in study.rule_files.items()}
    versions = {"vqa-evolve": __version__, "python": platform.python_version()}
    return StudyRecord(
        name=study.name,
        simulated=settings.answerer.model == SIMULATED,
        protocol=settings.protocol,
        positions=study.search.positions,
        strategies={name: block.plain() for name, block in study.starts.items()},
        seeds=settings.seeds,
        budgets=settings.budgets,
        settings=resolved,
        versions=versions | {name: version(name) for name in _LIBRARIES},
        chosen=chosen_keys(study),
    )


def _binding_record(study: StudyFile, folder: Folder) -> StudyRecord | None:
    """Return the stored record if later commands must match it.

    Until some work is done, queued or under way, the study file may still be corrected.
    """
    if not folder.record_file.exists():
        if folder.begun:
            folder.explain_lost_record()
        mine = {"split.json"} if _is_given_split(study, folder) else set()
        found = [name for name in _OURS if name not in mine and (folder.path / name).exists()]
        if found and not _half_frozen(folder):
            raise InputError(
                f"{folder.path} holds {found[0]}, which a study would overwrite. Use a new --out folder."
            )
        return None
    record = folder.record()
    others = (
        run for run in folder.path.glob("runs/*/seed-*") if (beat := read_heartbeat(run)) and not beat.mine
    )
    return record if folder.committed or live_owners(others) else None


def _half_frozen(folder: Folder) -> bool:
    """Whether `items.jsonl` is a study's own, written by a `freeze` that is under way or was cut short."""
    try:
        first = next(read_lines(folder.path / "items.jsonl", "items"), None)
    except NewerFormat:
        raise
    except InputError:
        return False
    return first is not None and first[1] is not None


def _extended(stored: StudyRecord, given: StudyRecord, folder: Folder) -> StudyRecord:
    """Return the stored record with any new strategies, seeds and budgets. Other changes are refused."""
    if changes := differences(stored, given)[0]:
        raise changed_inputs(folder, changes)
    settings = {key: value for key, value in stored.settings.items() if key != "limit"}
    settings |= {k: v for k, v in given.settings.items() if k in ("data", "report", "tolerance", "limit")}
    if baselines := list(dict.fromkeys([*stored.baselines, *given.baselines])):
        settings["baselines"] = baselines
    if "rules" in given.settings:
        settings["rules"] = given.settings["rules"] | stored.settings.get("rules", {})
    added = {name: block for name, block in given.strategies.items() if name not in stored.strategies}
    theirs = [key for key in given.chosen or () if key.rpartition(".")[0].partition(".")[2] in added]
    return replace(
        stored,
        name=given.name,
        simulated=stored.simulated or given.simulated,
        strategies=stored.strategies | added,
        seeds=tuple(sorted({*stored.seeds, *given.seeds})),
        budgets=_budgets(stored, given, folder),
        settings=settings | {"minis": given.settings["minis"] | stored.settings["minis"]},
        versions=_joined(stored, given.versions),
        chosen=None if stored.chosen is None else (*stored.chosen, *theirs),
    )


def _budgets(stored: StudyRecord, given: StudyRecord, folder: Folder) -> tuple[int, ...]:
    """Return the given budgets, and any smaller stored one that a run has reached.

    The journals keep the waves and selections of every other budget, so listing it again costs nothing.
    """
    earlier = {budget for budget in stored.budgets if budget < max(given.budgets)} - set(given.budgets)
    if earlier:
        # A damaged journal is repaired later, and may hold any of them.
        with suppress(RunError):
            runs = [folder.run(strategy, seed) for strategy in stored.strategies for seed in stored.seeds]
            earlier &= {budget for run in runs for budget in run.selections}
    return tuple(sorted({*earlier, *given.budgets}))


def _joined(stored: StudyRecord, versions: Mapping[str, str]) -> dict[str, str]:
    """Return the stored versions, with any new one appended."""
    joined = dict(stored.versions)
    for name, now in versions.items():
        earlier = joined[name].split(", then ") if name in joined else []
        joined[name] = ", then ".join(dict.fromkeys([*earlier, now]))
    return joined


def changed_inputs(folder: Folder, changes: list[str]) -> InputError:
    """Return the error for a study file that no longer agrees with its folder."""
    return InputError(
        f"The study in {folder.path} began with other inputs: {abbreviate(changes, separator='; ')}. "
        "Change them back to resume, or use a new --out folder."
    )


def _is_given_split(study: StudyFile, folder: Folder) -> bool:
    split = study.settings.split
    return isinstance(split, str) and (study.base / split).resolve() == folder.split_file.resolve()


def _split(study: StudyFile, questions: QuestionSet, frozen_in: Folder | None) -> Split:
    given, items = study.settings.split, questions.items
    if isinstance(given, str):
        split = read_split(study.base / Path(given).expanduser(), items, source=study.data)
    elif frozen_in:
        split = read_split(frozen_in.split_file, items, source=study.data)
    else:
        split = questions.splits(given, study.settings.folds)[study.fold or 0]
    if empty := [part for part in _PARTS if not split.part(part)]:
        raise InputError(f"The split's {empty[0]} is empty, and a study needs items in all three parts.")
    return split
