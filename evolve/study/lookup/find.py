"""Finding one item in a folder, with the strategy and the replies that answered it."""

import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from evolve.data.groups import regrouped
from evolve.data.images.picture import Picture
from evolve.data.images.prepare import ImagePrep, ImageStore, file_digests
from evolve.data.items import Item
from evolve.data.reader import read_set
from evolve.data.source import DataSource, as_source
from evolve.data.v1.pictures import logged_digest
from evolve.errors import InputError
from evolve.evaluation.cases import Case, present
from evolve.evaluation.example_images import with_pixels
from evolve.evaluation.examples import Pictures
from evolve.evaluation.results.folders import open_studies
from evolve.evaluation.results.source import ResultSource
from evolve.messages import abbreviate
from evolve.models.calllog import log_version
from evolve.models.settings import ModelSettings
from evolve.records.evaluation import read_predicted
from evolve.records.events import Candidate, Outcome, Part
from evolve.records.folder import Study
from evolve.records.journal import Run
from evolve.records.jsonl import newest_version
from evolve.report.results import RunResult, best_on_holdout
from evolve.rules.base import Block
from evolve.rules.files import read_rule_file
from evolve.rules.registry import RulePaths, add_rules, parse_block, paths_of
from evolve.study.cases import SplitCases
from evolve.study.rule_files import use_stored_rules
from evolve.study.run_config import StoredSettings
from evolve.study.stored_items import block_of, stored_items, stored_pictures

DataGiven = DataSource | str | Path | None


@dataclass(frozen=True)
class FoundItem:
    """Everything that is needed to put one item's calls together again."""

    case: Case
    positions: str
    # None outside a study.
    part: Part | None
    block: Block
    # Which of the folder's strategies the block is.
    origin: str
    models: Mapping[str, ModelSettings]
    log: Path
    pictures: Pictures
    # The items that a pipeline may show as examples.
    items: Mapping[str, Item]
    simulated: bool
    # What to tell the user if the log lacks a call.
    advice: str
    # For a study's strategy other than the start: the start's outcome, if it was scored on the item.
    start: Outcome | None = None


def find_in_predictions(path: Path, id_: str, data: DataGiven, rules: RulePaths) -> FoundItem:
    """Return an item of a folder from `eval` or `predict`. Its question is read from the data."""
    record, rows = read_predicted(path)
    ids = [row.id for row in rows]
    _require_id(id_, ids, path)
    if record.data is None and data is None:
        raise InputError(f"{path} is from a release that did not record where the data is. Give --data.")
    if record.rule_file:
        _use_rule_file(record.rule_file, rules)
    source = _moved(record.data.resolved(path.resolve()) if record.data else None, data)
    version = log_version(path / "calls.jsonl") or newest_version("calls")
    items = {i.id: i for i in regrouped(_read(source.at_version(version)).values(), record.joined)}
    if lacking := [name for name in ids if name not in items]:
        raise InputError(f"{source.path} lacks the item {lacking[0]!r} of {path}. Give --data the original.")
    [case] = (c for c in present([items[name] for name in ids], record.positions) if c.item.id == id_)
    models = {"answerer": record.model, **record.models}
    return FoundItem(
        case,
        record.positions,
        None,
        with_pixels(parse_block(record.block, f"the strategy of {path}"), record.embedded),
        f"{record.block['rule']} {record.strategy}",
        {role: ModelSettings.parse(model, f"the model of {path}") for role, model in models.items()},
        path / "calls.jsonl",
        _prepared(ImagePrep.parse(record.images, f"the image settings of {path}"), version),
        items,
        record.simulated,
        f"The server refused the item, or it has changed in {source.path}. If so, give --data the original.",
    )


def find_in_study(
    chosen: ResultSource, id_: str, generation: int | None, data: DataGiven, rules: RulePaths, *, pixels: bool
) -> FoundItem:
    """Return an item of a study. Of several folds, the one that tests it. Only `pixels` need the data."""
    folds = open_studies(chosen)
    study = next((s for s in folds if id_ in s.items and s.items[id_].part == "test"), folds[0])
    _require_id(id_, study.items, Path(chosen.path))
    record, part = study.record, study.items[id_].part
    run, candidate, origin = _strategy(study, chosen, generation, part)
    if rules or (candidate.block or {})["rule"] in record.settings.get("rules", {}):
        use_stored_rules([study], rules)
    items, positions = (
        stored_items(study.items.values(), record.data_source),
        chosen.positions or record.positions,
    )
    if part != "test" and positions != record.positions:
        raise InputError(
            f"The item is in the {part} part, which has only {record.positions} positions. "
            "Leave out --positions."
        )
    [case] = (c for c in SplitCases(items, study.items, positions).part(part) if c.item.id == id_)
    asked = {
        "pool": "A search asks about only some of the pool, and about less of it for a weak proposal.",
        "holdout": "Only starts and finalists are scored on the holdout.",
        "test": "Only starts and selected strategies are scored on the test part.",
    }
    start = run.candidates[0]
    scoring = run.scorings.get((start.hash or "", part, positions))
    before = () if candidate.hash == start.hash else scoring.outcomes if scoring else start.outcomes
    refusal = study.folder.refused().get(id_)
    return FoundItem(
        case,
        positions,
        part,
        block_of(candidate),
        origin if record.fold is None else f"{origin}, in fold {record.fold}",
        StoredSettings.of(record).by_role,
        study.folder.run_dir(run.strategy, run.seed) / "calls.jsonl",
        _real_pictures(study, data) if pixels else stored_pictures(record),
        items,
        record.simulated,
        f"The server refused the item: {refusal}"
        if refusal
        else f"The item is in the {part} part. {asked[part]}",
        next((outcome for outcome in before if outcome.id == id_), None),
    )


def _strategy(
    study: Study, chosen: ResultSource, generation: int | None, part: Part
) -> tuple[Run, Candidate, str]:
    """Return the run and the candidate that the options choose in a part, and a phrase for them."""
    runs = [run for run in study.runs if run.waves]
    if not runs:
        raise InputError(f"{chosen.path}: no run has scored its start yet. Resume the study first.")
    for option in ("strategy", "seed"):
        if (wanted := getattr(chosen, option)) is not None:
            _require(wanted, [getattr(run, option) for run in runs], option)
            runs = [run for run in runs if getattr(run, option) == wanted]
    record = study.record
    runs = [run for run in runs if run.strategy not in record.baselines] or runs
    if chosen.budget is not None and generation is not None:
        raise InputError("--budget and --generation each choose a strategy. Give one of the two.")
    if chosen.budget:
        finished = {b for run in runs for b in (*run.selections, *record.budgets) if run.at(b, record.limit)}
        _require(chosen.budget, sorted({0, *finished}), "budget")
    # As for the report's winner, a budget that was taken out of the study file does not count.
    budgets = [chosen.budget] if chosen.budget else record.budgets
    results = [RunResult(study, run, s) for run in runs for b in budgets if (s := run.at(b, record.limit))]
    best = best_on_holdout(results) if results else None
    run, selected = best.run if best else runs[0], ""
    if best and generation is None and chosen.budget != 0:
        # Outside the test part, the stored outcomes are from before any fit on the holdout.
        candidate = best.selected if part == "test" else best.finalist
        selected = f", selected at budget {best.selection.budget}"
        selected += ", before its last fit" * (candidate.hash != best.selection.hash)
    else:
        _require(generation or 0, [c.generation for c in run.candidates if c.block], "generation")
        candidate = run.candidates[generation or 0]
    return run, candidate, f"{run.name}, generation {candidate.generation} ({candidate.hash}){selected}"


def _require(wanted: object, present: Collection[Any], option: str) -> None:
    if wanted not in present:
        choices = abbreviate(dict.fromkeys(present), 20)
        raise InputError(
            f"There is no {option} {wanted} with a strategy here. Give --{option} one of {choices}."
        )


def _require_id(id_: str, ids: Collection[str], path: Path) -> None:
    if id_ not in ids:
        near = get_close_matches(id_, list(ids), n=1) if len(id_) < 1000 else []
        fix = f"Did you mean {near[0]!r}?" if near else f"Its ids are {abbreviate(map(repr, ids))}."
        raise InputError(f"{path} has no item {id_!r:.120}. {fix}")


def _use_rule_file(identity: Mapping[str, str], rules: RulePaths) -> None:
    """Run the file of an evaluation's own rule, but only if the user names it and it is unchanged."""
    files = [
        file for file in map(read_rule_file, paths_of(rules, Path())) if file.digest == identity["sha256"]
    ]
    if not files:
        raise InputError(
            "The strategy's rule is Python code, which is run only if you ask. Give the file as it was then, "
            f"as in --rules {shlex.quote(identity['file'])}."
        )
    add_rules(files)


def _moved(stored: DataSource | None, data: DataGiven) -> DataSource:
    """Return the stored source with the settings that the user gives anew."""
    if data is None:
        assert stored
        if not (stored.on_hub() or Path(stored.path).exists()):
            raise InputError(f"The data is no longer at {stored.path}. Say where it is with --data.")
        return stored
    given = as_source(data)
    return (
        stored.model_copy(update={k: getattr(given, k) for k in given.model_fields_set}) if stored else given
    )


def _read(source: DataSource) -> dict[str, Item]:
    return {item.id: item for item in read_set(source, "unlabelled").items}


def _prepared(prep: ImagePrep, version: int) -> Pictures:
    """Return the function that prepares an item's images, under the digests that the folder's calls have."""
    store = ImageStore(prep)

    async def pictures(item: Item) -> tuple[Picture, ...]:
        pairs = zip(await store.pictures(item), file_digests([item])[item.id], strict=True)
        return tuple(replace(picture, digest=logged_digest(file, prep, version)) for picture, file in pairs)

    return pictures


def _real_pictures(study: Study, data: DataGiven) -> Pictures:
    """Return the function that prepares a stored item's images from the data, if they are unchanged."""
    source = _moved(study.record.data_source.resolved(study.folder.path.resolve()), data)
    now, prepared = _read(source), _prepared(study.record.image_prep, study.record.version)

    async def pictures(stored: Item) -> tuple[Picture, ...]:
        item = now.get(stored.id) or replace(stored, images=())
        if file_digests([item])[item.id] != study.items[item.id].images:
            raise InputError(
                f"The images of {item.id!r} in {source.path} are not those that the study showed. "
                "Give --data the original, or leave out --out."
            )
        return await prepared(item)

    return pictures
