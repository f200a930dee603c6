"""Saves and loads policies. The file is JSON that holds only numbers and names."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from evolve.apps.probe.game import Game
from evolve.apps.probe.policies.types import Policy
from evolve.errors import InputError
from evolve.files.text import require_file
from evolve.records.folder import read_record, write_record
from evolve.records.jsonl import NewerFormat

_KIND = "probe-policy"


@dataclass(frozen=True)
class _PolicyFile:
    name: str
    task: str
    criteria: str
    # What each question's number stands for.
    questions: list[tuple[str, str]]
    policy: Annotated[Policy, Field(discriminator="kind")]


def save_policy(path: Path, game: Game, name: str, policy: Policy) -> None:
    """Write a policy with the task and the criteria that it was trained on."""
    write_record(
        path, _KIND, asdict(_PolicyFile(name, game.task.name, game.criteria, game.questions, policy))
    )


def load_policy(path: Path, game: Game) -> tuple[str, Policy]:
    """Return a saved policy's name and the policy, after checking that it suits this task."""
    require_file(path)
    try:
        stored = read_record(path, _KIND, _PolicyFile)
    except NewerFormat:
        raise
    except InputError:
        raise InputError(
            f"{path} is not a policy file, or is damaged. Give a file from `evolve probe train`."
        ) from None
    if stored.questions != game.questions:
        raise InputError(
            f"{path} was trained on the task {stored.task!r}, whose concepts and regions are not these. "
            "Give that --task, or train again."
        )
    if not stored.policy.fits(game.size):
        raise InputError(f"{path} is damaged. Restore it from a copy, or train again.")
    if stored.criteria != game.criteria and not game.criteria_stated:
        raise InputError(
            f"{path} was trained under the criteria {stored.criteria}, and the default is {game.criteria}. "
            "Say which to use with --criteria."
        )
    return stored.name, stored.policy
