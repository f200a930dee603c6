"""What a run has learnt about its readings in its committed waves. Nothing else may influence a proposal."""

from collections.abc import Sequence
from dataclasses import dataclass

from evolve.records.events import Candidate
from evolve.rules.pipeline.reading import Reading


@dataclass(frozen=True)
class Measured:
    """How one reading has done alone, on the items that it was scored on and could answer."""

    items: int
    accuracy: float
    # As a multiple of the start's priced tokens.
    cost: float


@dataclass(frozen=True)
class Known:
    """A run's readings, oldest first, with their wording filled in."""

    readings: dict[Reading, Measured]
    # Those of the present combination, the most useful first.
    combined: Sequence[Reading]
    candidates: Sequence[Candidate]

    def success_weight(self, move: str) -> float:
        """Return a factor above 1 for a kind of move that has paid in this run, and below 1 if not."""
        made = [c for c in self.candidates if c.attempts and c.attempts[-1].move == move]
        return (1 + 3 * sum(c.status == "scored" for c in made)) / (1 + len(made) / 2)
