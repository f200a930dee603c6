"""How many waves a run makes, and after which it selects."""

from dataclasses import dataclass

from evolve.records.journal import Run
from evolve.search.settings import SearchSettings


@dataclass(frozen=True)
class Budget:
    """How far one run goes. No step of the search reads it, so a longer run contains every shorter one."""

    settings: SearchSettings
    # The generations after which it selects.
    generations: tuple[int, ...]
    # A baseline selects its start at every budget.
    baseline: bool = False

    def wave(self, generations: int) -> int:
        """Return the last wave within a budget of generations."""
        return 0 if self.baseline else self.settings.waves(generations)

    @property
    def waves(self) -> int:
        return self.wave(max(self.generations, default=0))

    def reached(self, run: Run) -> bool:
        return run.wave >= self.waves
