"""What a replay confirms in a grid beyond its studies: the transfers, the test-only data and the results."""

import logging
from pathlib import Path

import orjson

from evolve.concurrency import run_blocking
from evolve.data.source import DataSource, as_source
from evolve.errors import InputError, RunError
from evolve.evaluation.refusals import RefusedItems
from evolve.models.cache import MissingReply
from evolve.models.calllog import CallLog
from evolve.models.open import open_models
from evolve.records.jsonl import read_json, refuse_newer
from evolve.records.plan import GridCell, GridRecord, StoredPlan
from evolve.study.grid.transfer import score_transfers
from evolve.study.inputs import QuestionSets
from evolve.study.prepare import item_changes, item_records
from evolve.study.results import results_of
from evolve.study.run_config import StoredSettings
from evolve.study.stored_items import stored_items, stored_pictures

log = logging.getLogger(__name__)
# The keys that identify a row in each list of `results.json`.
_ROW_KEYS = {
    "runs": ("data", "answerer", "split", "fold", "strategy", "seed", "budget"),
    "gains": ("data", "answerer", "split", "strategy", "budget", "seeds"),
    "transfers": ("source", "target", "strategy", "budget", "seeds"),
}
# These depend on what else had finished when the file was written.
_LATER = ("holm", "verdict", "own_test", "obstacle")


def moved_data(record: GridRecord, data: DataSource | str | Path | None) -> dict[str, DataSource]:
    """Return where data sets are now, by name. Where a grid has several, `data` is `NAME=PATH,NAME=PATH`."""
    if data is None:
        return {}
    names = list(dict.fromkeys(cell.data for cell in (*record.cells, *record.test_only)))
    pairs = [pair.partition("=") for pair in data.split(",")] if isinstance(data, str) else []
    if pairs and all(name.strip() in names and path for name, _, path in pairs):
        return {name.strip(): as_source(path.strip()) for name, _, path in pairs}
    if len(names) > 1:
        raise InputError(
            f"The grid has the data sets {', '.join(names)}. Say which have moved, as in "
            f"--data {names[0]}=PATH,{names[1]}=PATH."
        )
    return {names[0]: as_source(data)}


def replay_grid(grid: StoredPlan, moved: dict[str, DataSource], sets: QuestionSets) -> bool:
    """Raise at the first difference outside the studies. Return whether all test-only data was at hand."""
    checked = [_check_test_only(grid, cell, moved.get(cell.data), sets) for cell in grid.record.test_only]
    for target in (*grid.record.cells, *grid.record.test_only):
        if grid.transfer_folder(target).begun:
            run_blocking(_replay_transfers(grid, target))
            log.info("The transfers to %s are confirmed.", target.name)
    _check_results(grid)
    return all(checked)


def _check_test_only(grid: StoredPlan, cell: GridCell, given: DataSource | None, sets: QuestionSets) -> bool:
    folder = cell.folder(grid.path)
    source = grid.data_source(cell).resolved(folder.path.resolve())
    if given:
        source = source.model_copy(update={key: getattr(given, key) for key in given.model_fields_set})
    elif not Path(source.path).exists():
        log.warning("The data (%s) is not on this disk, so the stored items are used instead.", source.path)
        return False
    questions = sets.read(source)
    if changes := item_changes(folder.items(), item_records(questions, None), questions.by_id):
        raise InputError(
            f"{source.path} is not what the study ran on: {'; '.join(changes)}. Give --data the original."
        )
    return True


async def _replay_transfers(grid: StoredPlan, target: GridCell) -> None:
    folder, record = grid.transfer_folder(target), grid.answering_study(target).record
    stored, where = folder.scorings(), f"The transfers to {target.name} diverge"
    known = {transfer.key: transfer for transfer in grid.possible_transfers(target)}
    test = list(stored_items(grid.test_items(target), grid.data_source(target)).values())
    # A search that began again after a refusal may have left scorings of its first winner, which are unused.
    restarted = any(study.folder.refused() for study in grid.studies.values())
    if (unknown := [key for key in stored if key not in known]) and not restarted:
        raise RunError(f"{where}: no cell started from or selected the strategy {unknown[0][0]}.")
    transfers, calls = [known[key] for key in stored if key in known], CallLog(folder.calls)
    async with open_models(StoredSettings.of(record).by_role, offline=True) as models:
        scorings = score_transfers(
            transfers,
            test,
            lambda cell: stored_items(grid.studies[cell].items.values(), grid.data_source(cell)),
            stored_pictures(record),
            models,
            calls,
            RefusedItems(known=folder.cell.refused()),
        )
        try:
            async for transfer, scoring in scorings:
                if scoring != stored[transfer.key]:
                    at = f"{where} at the scoring of {transfer.key[0]} from {transfer.source.name}."
                    raise RunError(calls.unrepaired or at)
        except MissingReply as error:
            raise RunError(
                f"{where}: {error}. The call log {calls.loss or 'may have been cut short'}. Restore it from "
                "a copy, or repeat the `evolve run` command, which asks the model again."
            ) from None


def _check_results(grid: StoredPlan) -> None:
    path = grid.path / "results.json"
    if not path.exists():
        return
    refuse_newer(path, "results")
    replayed = results_of(grid)
    try:
        stored = read_json(path)
        for name, keys in _ROW_KEYS.items():
            again = {orjson.dumps([row[key] for key in keys]): row for row in replayed[name]}
            for row in stored[name]:
                # The file may be older than the journals, and so pool fewer seeds.
                other = again.get(orjson.dumps([row[key] for key in keys]), {} if name == "runs" else row)
                if wrong := [k for k in row if k not in _LATER and not _same(row[k], other.get(k))]:
                    which = ", ".join(f"{key} {row[key]}" for key in keys)
                    raise RunError(
                        f"{path} diverges in `{name}` at {which}, in {wrong[0]}: "
                        f"stored {row[wrong[0]]!r:.200}, replayed {other.get(wrong[0])!r:.200}."
                    )
    except (ValueError, KeyError, TypeError):
        raise RunError(f"{path} is damaged. `evolve run` writes it again.") from None


def _same(a: object, b: object) -> bool:
    """Whether two values agree. An interval's last digits may depend on the version of a library."""
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_same, a, b))
    return abs(a - b) < 1e-9 if isinstance(a, float) and isinstance(b, float) else a == b
