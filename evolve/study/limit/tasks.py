"""Dividing a limit among Slurm tasks. They run at once, so their parts are fixed when they are queued."""

from collections.abc import Collection
from pathlib import Path

import orjson

from evolve.files.atomic import write_atomic
from evolve.records.jsonl import read_json
from evolve.study.limit.account import Account, CellRun, open_account
from evolve.study.prepare_plan import PreparedPlan


def store_parts(prepared: PreparedPlan) -> None:
    if account := open_account(prepared):
        (path := _file(prepared)).parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, orjson.dumps({_name(run): part for run, part in account.parts().items()}))


def task_account(prepared: PreparedPlan, runs: Collection[CellRun]) -> Account | None:
    """Return the account of one task's runs, or None if the study has no limit."""
    if (account := open_account(prepared)) is None:
        return None
    parts = read_json(_file(prepared))
    return account.only(runs, sum(parts[_name(run)] for run in runs))


def _file(prepared: PreparedPlan) -> Path:
    return prepared.path / "spending" / "tasks" / "parts.json"


def _name(run: CellRun) -> str:
    cell, strategy, seed = run
    return cell.label(f"{strategy}/seed-{seed}")
