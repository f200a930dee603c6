"""The study file's `primary`: checking it, and recording it before the test part is scored."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic import NonNegativeInt, model_validator

from evolve.config.schema import Settings
from evolve.errors import InputError
from evolve.messages import abbreviate
from evolve.records.folder import now
from evolve.records.plan import SINGLE, GridCell
from evolve.records.primary import (
    Declaration,
    DeclaredSide,
    holds_test_scores,
    read_declarations,
    write_declarations,
)

log = logging.getLogger(__name__)


class SideSettings(Settings):
    """The other side of the primary comparison. A key that is left out is the same as on the first side."""

    strategy: str | None = None
    """One of the study's strategies, by its name."""
    budget: NonNegativeInt | None = None
    """One of the study's budgets, or 0 for the start."""
    cell: str | None = None
    """In a grid: a cell with the same data and split."""

    @model_validator(mode="wrap")
    @classmethod
    def _bare(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        return validate({"strategy": given} if isinstance(given, str) else given)


class PrimarySettings(Settings):
    """The comparison that leads the report. A strategy's name alone stands for `{strategy: ...}`."""

    strategy: str
    """The strategy, by its name, whose selections are the first side."""
    budget: NonNegativeInt | None = None
    """One of the study's budgets, or 0 for the start. Left out: the largest when it is first recorded."""
    cell: str | None = None
    """In a grid: the cell, as DATA/ANSWERER/SPLIT, or as few of these names as tell it from the others."""
    against: SideSettings | None = None
    """The second side: another strategy's name, or the keys that differ. Left out, or `start`: its start."""

    @model_validator(mode="wrap")
    @classmethod
    def _bare(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        return validate({"strategy": given} if isinstance(given, str) else given)


@dataclass(frozen=True)
class Choices:
    """What a study's primary comparison may name."""

    strategies: Collection[str]
    budgets: Collection[int]
    cells: Sequence[GridCell]

    def sides(self, given: PrimarySettings, budget: int | None = None) -> tuple[DeclaredSide, DeclaredSide]:
        """Return both sides in full, or raise an InputError. `budget` is for a `primary` that gives none."""
        budget = next(each for each in (given.budget, budget, max(self.budgets)) if each is not None)
        cell = self._cell(given.cell, "primary.cell")
        first = self._checked(DeclaredSide(given.strategy, budget, cell.name if cell else None), "primary")
        against = given.against or SideSettings(budget=0)
        if against.strategy == "start" and "start" not in self.strategies:
            against = SideSettings(budget=against.budget or 0, cell=against.cell)
        other = cell if against.cell is None else self._cell(against.cell, "primary.against.cell", cell)
        if cell and other and (cell.data, cell.split) != (other.data, other.split):
            raise InputError(
                f"primary: {cell.name} and {other.name} have different test items, so they cannot be paired. "
                "Choose cells with the same data and split."
            )
        second = replace(first, **against.model_dump(exclude_none=True, exclude={"cell"}))
        second = self._checked(replace(second, cell=other.name if other else None), "primary.against")
        if first == second:
            raise InputError(
                f"primary: both sides are {first.strategy} at budget {first.budget}. Give `against` another "
                "strategy or budget, or choose a `budget` above 0."
            )
        return first, second

    def _checked(self, side: DeclaredSide, key: str) -> DeclaredSide:
        if side.strategy not in self.strategies:
            names = abbreviate(self.strategies, 20)
            raise InputError(f"{key}: the study has no strategy {side.strategy!r}. Choose one of {names}.")
        if side.budget not in (0, *self.budgets):
            raise InputError(
                f"{key}: the study has no budget {side.budget}. Choose one of "
                f"{abbreviate(self.budgets, 20)}, or 0 for the start."
            )
        return side

    def _cell(self, names: str | None, key: str, near: GridCell | None = None) -> GridCell | None:
        """Return the cell that has these names. Of several, it is the one with `near`'s data and split."""
        cells = list(dict.fromkeys(cell.whole for cell in self.cells))
        if cells == [SINGLE]:
            if names is not None:
                raise InputError(f"{key}: the study is not a grid, so it has no cells. Delete the key.")
            return None
        found = [cell for cell in cells if cell.matches(names or "")]
        found = [c for c in found if near and (c.data, c.split) == (near.data, near.split)] or found
        if len(found) != 1:
            cause = "it is missing" if names is None else f"{names!r} fits {len(found)} of the searched cells"
            raise InputError(
                f"{key}: {cause}. Choose one of {abbreviate((c.name for c in found or cells), 20)}."
            )
        return found[0]


def declare_primary(
    folder: Path, given: PrimarySettings | None, choices: Choices, seeds: tuple[int, ...]
) -> None:
    """Record the primary comparison. Once there are test scores, a change is added to the earlier ones."""
    stored = read_declarations(folder)
    if given is None and not stored:
        return
    if not (any(each.late for each in stored) or holds_test_scores(folder)):
        if not given:
            write_declarations(folder, ())
        elif not stored or (stored[0].sides, stored[0].seeds) != (choices.sides(given), seeds):
            write_declarations(folder, (Declaration(now(), choices.sides(given), seeds, late=False),))
        return
    last = stored[-1] if stored else Declaration("", None, seeds, late=True)
    # Extending a study must not move its primary comparison to the new budget.
    kept = last.sides[0].budget if last.sides and last.sides[0].budget in choices.budgets else None
    sides = choices.sides(given, kept) if given else None
    if sides != last.sides:
        log.warning(
            "The primary comparison is %s after test results exist, and the report will say so.",
            "withdrawn" if not sides else "changed" if last.sides else "declared",
        )
    if sides != last.sides or (sides and seeds != last.seeds):
        write_declarations(folder, (*stored, Declaration(now(), sides, seeds, late=True)))
