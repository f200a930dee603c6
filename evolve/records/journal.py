"""A run's journal: the facts in it, and adding to them."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from evolve.data.files import write_whole
from evolve.errors import RunError
from evolve.records.facts import Candidate, Fact, Part, Positions, Scoring, Selection, Usage, Wave
from evolve.records.lines import Appender, header, read_lines, seal

log = logging.getLogger(__name__)
_FACT: TypeAdapter[Fact] = TypeAdapter(Annotated[Fact, Field(discriminator="fact")])


@dataclass
class Run:
    """Everything known of one search, finished or not."""

    strategy: str
    seed: int
    waves: list[Wave] = field(default_factory=list)
    scorings: dict[tuple[str, Part, Positions], Scoring] = field(default_factory=dict)
    selections: dict[int, Selection] = field(default_factory=dict)

    def add(self, fact: Fact) -> None:
        if isinstance(fact, Wave):
            self.waves.append(fact)
        elif isinstance(fact, Scoring):
            self.scorings[fact.hash, fact.part, fact.positions] = fact
        else:
            self.selections[fact.budget] = fact

    @property
    def name(self) -> str:
        return f"{self.strategy}/seed-{self.seed}"

    @property
    def candidates(self) -> list[Candidate]:
        """Indexed by generation."""
        return [candidate for wave in self.waves for candidate in wave.candidates]

    def usage(self, last_wave: int) -> tuple[Usage, Usage]:
        """What the search had cost by the end of a wave: the answerer's part, then the proposer's."""
        waves = self.waves[: last_wave + 1]
        return sum((w.answerer for w in waves), Usage()), sum((w.proposer for w in waves), Usage())


def read_run(path: Path, strategy: str, seed: int) -> Run:
    run = Run(strategy, seed)
    for number, line in read_lines(path, "journal"):
        if line is None:
            raise RunError(
                f"{path}, line {number} is damaged. Repeat the `evolve run` command: "
                "it rebuilds the journal from the call log."
            )
        run.add(_FACT.validate_json(line))
    return run


class Journal:
    """The owner's handle on a journal."""

    def __init__(self, path: Path, strategy: str, seed: int) -> None:
        _cut_at_damage(path)
        self.run = read_run(path, strategy, seed)
        self._file = Appender(path, "journal")

    def add(self, fact: Fact) -> None:
        self._file.write(seal(fact))
        self._file.sync()
        self.run.add(fact)

    def close(self) -> None:
        self._file.close()


def _cut_at_damage(path: Path) -> None:
    """Later facts rest on the damaged one, so they are worked out again, from logged replies."""
    sound = [seal(header("journal"))]
    for number, line in read_lines(path, "journal"):
        if line is None:
            kept = path.with_suffix(".damaged")
            log.warning(
                "%s, line %d is damaged. Rebuilding from there; the old file is %s.", path, number, kept
            )
            write_whole(kept, path.read_bytes())
            write_whole(path, b"".join(sound))
            return
        sound.append(line)
