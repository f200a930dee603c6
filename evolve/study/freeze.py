"""Fixing what a study's folder is about, and holding later commands to it."""

import fcntl
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evolve import __version__
from evolve.data.images import file_digests
from evolve.data.items import Item
from evolve.data.manifest import Split, read_split, write_split
from evolve.data.reader import read_items
from evolve.data.split import split_items
from evolve.data.text import some
from evolve.errors import InputError
from evolve.evaluation.cases import check_metadata
from evolve.models.settings import SIMULATED
from evolve.records.claim import read_pulse
from evolve.records.facts import Part
from evolve.records.folder import Folder, ItemRecord, StudyRecord
from evolve.records.lines import read_lines
from evolve.study.settings import StudyFile

_PARTS: tuple[Part, ...] = ("pool", "holdout", "test")
_LIBRARIES = ("numpy", "scipy", "pillow", "pydantic")
_OURS = ("items.jsonl", "split.json", "results.json")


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


def prepare(study: StudyFile, out: str | Path) -> Prepared:
    folder = Folder(Path(out))
    record, stored = _record(study, folder), _binding_record(study, folder)
    if stored:
        record = _extended(stored, record, folder)
    items = read_items(study.data)
    for block in study.starts.values():
        check_metadata(block.metadata, items)
    split = _split(study, folder, items, frozen=stored is not None)
    by_id = {item.id: item for item in items}
    records = item_records(by_id, split)
    if stored and (changes := item_changes(folder.items(), records)):
        raise _changed(folder, changes)
    return Prepared(study, folder, record, split, by_id, records, stored is not None)


def freeze(prepared: Prepared, *, simulated: bool = False, versions: Mapping[str, str] | None = None) -> None:
    """Write the study's record. Several jobs may do so at once, each adding its own runs."""
    folder, record = prepared.folder, prepared.record
    record = replace(
        record, simulated=record.simulated or simulated, versions=record.versions | dict(versions or {})
    )
    with _alone(folder):
        if stored := _binding_record(prepared.study, folder):
            folder.write_record(_extended(stored, record, folder))
            return
        folder.write_record(record)
        folder.write_items(prepared.records.values())
        if not _is_given_split(prepared.study, folder):
            write_split(folder.split_file, prepared.split)


def item_records(items: Mapping[str, Item], split: Split) -> dict[str, ItemRecord]:
    used = sorted(((items[id_], part) for part in _PARTS for id_ in split.part(part)), key=lambda x: x[0].id)
    digests = file_digests(item for item, _ in used)
    return {
        i.id: ItemRecord(
            i.id, i.group, part, i.question, i.options, i.letters, i.answer, digests[i.id], dict(i.metadata)
        )
        for i, part in used
    }


def item_changes(stored: Mapping[str, ItemRecord], given: Mapping[str, ItemRecord]) -> list[str]:
    found = {
        "the data or split lacks": sorted(stored.keys() - given),
        "the data or split adds": sorted(given.keys() - stored),
    }
    for id_ in sorted(id_ for id_ in stored.keys() & given if stored[id_] != given[id_]):
        old, new = asdict(stored[id_]), asdict(given[id_])
        for key in (key for key in old if old[key] != new[key]):
            what = "the split moves" if key == "part" else f"the data has a changed {key!r} in"
            found.setdefault(what, []).append(id_)
    return [f"{what} items {some(map(repr, ids))}" for what, ids in found.items() if ids]


def _record(study: StudyFile, folder: Folder) -> StudyRecord:
    settings = study.settings
    resolved = settings.model_dump(mode="json", include={"protocol", "images", "report", "tolerance"}) | {
        "data": study.data.relative_to(folder.path.resolve()).model_dump(mode="json"),
        "split": None if isinstance(settings.split, str) else settings.split.model_dump(mode="json"),
        "answerer": settings.answerer.identity(),
        "proposer": settings.proposer and settings.proposer.identity(),
        "search": study.search.model_dump(mode="json"),
        "minis": study.minis,
    }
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
    )


def _binding_record(study: StudyFile, folder: Folder) -> StudyRecord | None:
    """Until some work is done, queued or under way, a study file may still be corrected."""
    if not folder.study_file.exists():
        mine = {"split.json"} if _is_given_split(study, folder) else set()
        if found := [name for name in _OURS if name not in mine and (folder.path / name).exists()]:
            raise InputError(
                f"{folder.path} holds {found[0]}, which a study would overwrite. Use a new --out folder."
            )
        return None
    record = folder.record()
    for run in folder.path.glob("runs/*/seed-*"):
        pulse = read_pulse(run)
        if (pulse and pulse.alive and not pulse.mine) or any(read_lines(run / "journal.jsonl", "journal")):
            return record
    return record if (folder.path / "slurm").exists() else None


def _extended(stored: StudyRecord, given: StudyRecord, folder: Folder) -> StudyRecord:
    old, new = (_fixed(record, stored.strategies.keys() & given.strategies) for record in (stored, given))
    if stored.settings["split"] is None or given.settings["split"] is None:
        # A split file is compared by its content, with the items.
        old["split"] = new["split"] = None
    if changes := list(_differences(old, new)):
        raise _changed(folder, changes)
    settings = stored.settings | {key: given.settings[key] for key in ("data", "report", "tolerance")}
    return replace(
        stored,
        name=given.name,
        simulated=stored.simulated or given.simulated,
        strategies=stored.strategies | given.strategies,
        seeds=tuple(sorted({*stored.seeds, *given.seeds})),
        budgets=tuple(sorted({*stored.budgets, *given.budgets})),
        settings=settings | {"minis": stored.settings["minis"] | given.settings["minis"]},
        versions=stored.versions | {k: _both(stored.versions.get(k), v) for k, v in given.versions.items()},
    )


def _both(earlier: str | None, now: str) -> str:
    return now if earlier is None else earlier if now in earlier else f"{earlier}, then {now}"


def _fixed(record: StudyRecord, strategies: set[str]) -> dict[str, Any]:
    fixed = {
        key: record.settings[key] for key in ("answerer", "proposer", "protocol", "search", "images", "split")
    }
    minis = record.settings["minis"]
    return fixed | {"strategies": {s: record.strategies[s] | {"mini": minis[s]} for s in sorted(strategies)}}


def _differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif old != new:
        yield f"{key} was {_shown(old)} and is now {_shown(new)}"


def _shown(value: object) -> str:
    return "not set" if value is None else f"{value!r:.120}"


def _changed(folder: Folder, changes: list[str]) -> InputError:
    return InputError(
        f"The study in {folder.path} began with other inputs: {some(changes, separator='; ')}. "
        "Change them back to resume, or use a new --out folder."
    )


def _is_given_split(study: StudyFile, folder: Folder) -> bool:
    split = study.settings.split
    return isinstance(split, str) and (study.base / split).resolve() == folder.split_file.resolve()


def _split(study: StudyFile, folder: Folder, items: list[Item], *, frozen: bool) -> Split:
    given = study.settings.split
    if isinstance(given, str):
        split = read_split(study.base / Path(given).expanduser(), items)
    else:
        split = read_split(folder.split_file, items) if frozen else split_items(items, given)
    if empty := [part for part in _PARTS if not split.part(part)]:
        raise InputError(f"The split's {empty[0]} is empty, and a study needs items in all three parts.")
    return split


@contextmanager
def _alone(folder: Folder) -> Iterator[None]:
    folder.path.mkdir(parents=True, exist_ok=True)
    with (folder.path / ".lock").open("a") as lock:
        # Without locks the record is still replaced whole; only two different extensions at once could clash.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
