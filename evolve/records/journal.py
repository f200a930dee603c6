"""A run's journal: reading its events, and appending new ones."""

import logging
import shutil
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Annotated

from pydantic import Field, TypeAdapter

from evolve.errors import RunError
from evolve.files.atomic import write_atomic
from evolve.records.events import (
    Ablation,
    Candidate,
    Charge,
    Combination,
    Event,
    Limit,
    Outcome,
    Part,
    Positions,
    Scoring,
    Selection,
    Usage,
    Wave,
)
from evolve.records.jsonl import Appender, encode_line, header, parse_line, read_lines

log = logging.getLogger(__name__)
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="fact")])


@dataclass
class Run:
    """The events of one search so far, finished or not."""

    strategy: str
    seed: int
    waves: list[Wave] = field(default_factory=list)
    scorings: dict[tuple[str, Part, Positions], Scoring] = field(default_factory=dict)
    selections: dict[int, Selection] = field(default_factory=dict)
    # By the strategy's hash: its scoring on the test part without images, and the value of its readings.
    blind: dict[str, Scoring] = field(default_factory=dict)
    ablations: dict[str, Ablation] = field(default_factory=dict)
    # By wave and hash.
    combinations: dict[tuple[int, str], Combination] = field(default_factory=dict)
    # Whether the journal has further events, which must be computed again because items were refused.
    outdated: bool = False
    charges: list[Charge] = field(default_factory=list, compare=False)
    # The usage of each event since the last charge.
    _uncharged: tuple[Usage, ...] = field(default=(), compare=False, repr=False)

    def add(self, event: Event) -> None:
        if isinstance(event, Charge):
            self.charges.append(event)
            self._uncharged = ()
            return
        if isinstance(event, Scoring | Ablation):
            self._uncharged += (event.usage,)
        if isinstance(event, Wave):
            self.waves.append(event)
            self._uncharged += event.answerer, event.proposer
        elif isinstance(event, Combination):
            self.combinations[event.wave, event.candidate.hash or ""] = event
        elif isinstance(event, Ablation):
            self.ablations[event.hash] = event
        elif isinstance(event, Scoring) and event.blind:
            self.blind[event.hash] = event
        elif isinstance(event, Scoring):
            self.scorings[event.hash, event.part, event.positions] = event
        else:
            # They stay in the order in which they were written.
            self.selections.pop(event.budget, None)
            self.selections[event.budget] = event

    @property
    def name(self) -> str:
        return f"{self.strategy}/seed-{self.seed}"

    @property
    def wave(self) -> int:
        """How many waves of proposals are committed. Wave 0, the start, is not counted."""
        return max(0, len(self.waves) - 1)

    @property
    def candidates(self) -> list[Candidate]:
        """Every candidate, indexed by its generation."""
        return [candidate for wave in self.waves for candidate in wave.candidates]

    @property
    def by_hash(self) -> dict[str, Candidate]:
        """Every strategy that may have a scoring. Of several with one hash, it has the earliest."""
        every = [*self.candidates, *(each.candidate for each in self.combinations.values())]
        every += [wave.combined for wave in self.waves if wave.combined]
        return {candidate.hash: candidate for candidate in reversed(every) if candidate.hash}

    def at(self, budget: int, limit: Limit | None) -> Selection | None:
        """Return the selection that stands for a budget: its own, or an earlier one that `limit` ended at."""
        stopped = [n for n, each in self.selections.items() if limit and each.limited == limit and n < budget]
        return self.selections.get(budget) or (self.selections[max(stopped)] if stopped else None)

    def finished(self, budgets: Iterable[int], limit: Limit | None) -> bool:
        """Whether the run has reached all the budgets, or has stopped at this limit."""
        return all(self.at(budget, limit) for budget in budgets)

    def selected(self, selection: Selection) -> Candidate:
        """Return the strategy that a selection scored on the test part."""
        made = self.combinations.get((selection.wave, selection.hash))
        return made.candidate if made else self.candidates[selection.generation]

    def finalists(self, selection: Selection) -> list[Candidate]:
        """Return the strategies, other than the start, that a selection scored on the holdout."""
        made = [
            c.candidate
            for (wave, _), c in self.combinations.items()
            if wave == selection.wave and not c.finalist
        ]
        return [*(self.candidates[generation] for generation in selection.finalists), *made]

    def on_holdout(self, selection: Selection) -> str:
        """Return the hash of the strategy whose holdout scoring stands for the selected one."""
        made = self.combinations.get((selection.wave, selection.hash))
        return made.finalist if made and made.finalist else selection.hash

    @property
    def leader(self) -> Candidate:
        return self.leader_after(self.wave)

    def leader_after(self, wave: int) -> Candidate:
        """Return a pipeline's combination then, and otherwise the earliest of the fittest candidates."""
        scored = (c for each in self.waves[: wave + 1] for c in each.candidates if c.status == "scored")
        return self.waves[wave].combined or max(scored, key=lambda candidate: candidate.fitness or 0)

    @property
    def calls(self) -> int:
        """The answerer calls of every event so far. A call that several events needed counts in each."""
        usages = [wave.answerer for wave in self.waves] + [event.usage for event in self.ablations.values()]
        usages += [scoring.usage for scoring in (*self.scorings.values(), *self.blind.values())]
        return sum(usage.calls for usage in usages)

    @property
    def spent(self) -> Usage:
        """What counts towards a limit. Events that no charge covers count in full, whatever they shared."""
        return sum(self._uncharged, self.charges[-1].usage if self.charges else Usage())

    @property
    def paid(self) -> list[str]:
        """The keys of the calls that `spent` is known to cover."""
        return [
            key for keys in (*(w.keys for w in self.waves), *(c.keys for c in self.charges)) for key in keys
        ]

    def usage(self, last_wave: int) -> tuple[Usage, Usage]:
        """Return the answerer's and the proposer's usage up to the end of a wave."""
        waves = self.waves[: last_wave + 1]
        return sum((w.answerer for w in waves), Usage()), sum((w.proposer for w in waves), Usage())


def earlier_waves(wave: int) -> list[int]:
    """Return the waves that the budget curve shows before a selection: half of them, a quarter and so on."""
    return [wave >> halvings for halvings in range(1, wave.bit_length())]


def _events(path: Path) -> Iterator[tuple[int, bytes, Event | None]]:
    """Yield each line's number, bytes and event.

    The event is None for a damaged line, and for a wave out of order, which means that a line was lost
    or that there were two writers.
    """
    waves = 0
    for number, line in read_lines(path, "journal"):
        event = parse_line(_EVENT, line, path, number) if line else None
        if isinstance(event, Wave):
            event, waves = event if event.number == waves else None, waves + 1
        yield number, line or b"", event


def _checked_events(path: Path, refused: Container[str]) -> Iterator[tuple[bytes, Event, bool]]:
    """Yield each line, its event, and whether the event still holds now that these items are refused.

    A wave rests on the earlier waves alone. Any other event may rest on everything before it.
    """
    waves_hold = all_hold = True
    for number, line, event in _events(path):
        if event is None:
            raise RunError(
                f"{path}, line {number} is damaged. Repeat the `evolve run` or `launch` command: "
                "it rebuilds the journal from the call log."
            )
        holds = all(outcome.refused == (outcome.id in refused) for outcome in _outcomes(event))
        all_hold = all_hold and holds
        if isinstance(event, Wave):
            waves_hold = waves_hold and holds
        yield line, event, waves_hold if isinstance(event, Wave) else all_hold


def _outcomes(event: Event) -> Iterable[Outcome]:
    if isinstance(event, Wave):
        scored = [*event.candidates, event.milestone, event.combined]
        return (outcome for one in scored if one for outcome in one.outcomes)
    return event.outcomes if isinstance(event, Scoring) else ()


def read_run(path: Path, strategy: str, seed: int, refused: Container[str] = ()) -> Run:
    """Return a journal's run, without the events that a change in the `refused` items has outdated."""
    run = Run(strategy, seed)
    for _, event, holds in _checked_events(path, refused):
        if holds:
            run.add(event)
        else:
            run.outdated = True
    return run


def intact_scorings(path: Path) -> list[Scoring]:
    """Return the scorings on a journal's intact lines, whatever else it has lost."""
    return [event for _, _, event in _events(path) if isinstance(event, Scoring)]


class Journal:
    """A journal that is open for writing. `run` holds its events."""

    def __init__(self, path: Path, strategy: str, seed: int, refused: Collection[str] = ()) -> None:
        try:
            self.run = read_run(path, strategy, seed, refused)
        except RunError:
            _cut_at_damage(path)
            self.run = read_run(path, strategy, seed, refused)
        self._path, self._refused = path, set(refused)
        self._file = Appender(path, "journal")
        # When each line was added, by its hash.
        self._added: dict[int, float] = {}

    def drop_outdated(self, refused: Collection[str]) -> list[Event]:
        """Remove and return the events that do not hold now that these items are refused."""
        if self._refused == set(refused) and not self.run.outdated:
            return []
        self._refused = set(refused)
        return self._keep(list(_checked_events(self._path, refused)))

    def drop_since(self, time: float) -> None:
        """Remove the events that were added at or after a time of `monotonic`."""
        late = {line for line, added in self._added.items() if added >= time}
        events = _checked_events(self._path, self._refused)
        self._keep([(line, event, holds and hash(line) not in late) for line, event, holds in events])

    def clear(self) -> None:
        self._keep([])

    def _keep(self, events: list[tuple[bytes, Event, bool]]) -> list[Event]:
        """Write the journal again with the events that hold, and return the others."""
        kept = [(line, event) for line, event, holds in events if holds]
        write_atomic(self._path, b"".join([encode_line(header("journal")), *(line for line, _ in kept)]))
        self._file.close()
        self._file = Appender(self._path, "journal")
        self.run = Run(self.run.strategy, self.run.seed)
        for _, event in kept:
            self.run.add(event)
        return [event for _, event, holds in events if not holds]

    def add(self, event: Event) -> None:
        self._file.write(line := encode_line(event))
        self._added[hash(line)] = monotonic()
        self._file.sync()
        self.run.add(event)

    def close(self) -> None:
        self._file.close()


def _cut_at_damage(path: Path) -> None:
    """Cut the journal before its first damaged line. Later events are computed again from the call log."""
    intact = [encode_line(header("journal"))]
    for number, line, event in _events(path):
        if event is None:
            kept = path.with_suffix(".damaged")
            log.warning(
                "%s, line %d is damaged. Rebuilding from there; the old file is %s.", path, number, kept
            )
            shutil.copyfile(path, kept)
            write_atomic(path, b"".join(intact))
            return
        intact.append(line)
