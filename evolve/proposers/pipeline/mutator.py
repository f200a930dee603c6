"""The mutator for pipelines. It proposes new readings: a fixed portfolio first, and then random changes."""

from collections.abc import Iterator, Sequence
from random import Random

from evolve.config.yaml import dump_yaml
from evolve.proposers.base import Patch, ProposalContext
from evolve.proposers.pipeline.known import Known
from evolve.proposers.pipeline.limits import Limits
from evolve.proposers.pipeline.moves import READING_MOVES, crossed, reworded, variants
from evolve.rules.pipeline.block import Pipeline
from evolve.rules.pipeline.reading import Reading
from evolve.search.streams import stream

_DRAWS = 40

# The kind of a move, and the reading that it gives.
Move = tuple[str, Reading]


class PipelineMutator:
    """Writes one wave's proposals, in the order of the islands."""

    def __init__(self, known: Known, limits: Limits) -> None:
        self._known, self._limits = known, limits
        self._taken = set(known.readings)
        self._portfolio = iter(self._large_changes())

    async def propose(self, context: ProposalContext) -> Patch:
        request, parent = context.request, context.parent
        assert isinstance(parent, Pipeline)
        rng = stream(request.seed, request.wave, request.island, f"mutation {len(context.failures)}")
        drawn = (move for _ in range(_DRAWS) for move in self._random_change(parent, rng))
        for moves in self._portfolio, drawn:
            for move, reading in moves:
                if reading not in self._taken:
                    self._taken.add(reading)
                    return Patch(dump_yaml(parent.with_structure([reading], "mean").plain()), move)
        # Nothing new was found. The caller refuses this repeat.
        return Patch(dump_yaml(parent.plain()))

    def _large_changes(self) -> Iterator[Move]:
        """Yield the ways of asking that an expert would try first: from the start, and then from the best."""
        first, best = next(iter(self._known.readings)), self._known.combined[0]
        plain = best.changed(views=1)

        def changes(move: str, reading: Reading, most: int | None = None) -> list[Move]:
            return [(move, other) for other in variants(move, reading, self._limits)[:most]]

        kinds = [(move, other) for move, other in changes("score", first) if other.score != first.score]
        # The last kind costs most, so it waits for the cheaper changes.
        yield from [*kinds[:-1], *changes("model", first), *changes("frames", plain, 2), *kinds[-1:]]
        yield from [*changes("views", first, 1), *changes("think", first, 1)]
        yield from (
            ("cross", r) for other in self._known.combined for r in crossed(best, other, first, self._limits)
        )
        yield from (
            change for change in changes("frames", plain) if change[1].frames in ("described", "none")
        )

    def _random_change(self, parent: Pipeline, rng: Random) -> Iterator[Move]:
        weights = [prior * self._known.success_weight(move) for move, prior in READING_MOVES.items()]
        [move] = rng.choices(list(READING_MOVES), weights)
        old = self._cheap_choice([*parent.worded_readings, *self._known.combined], rng)
        options = reworded(old, rng, self._limits) if move == "wording" else variants(move, old, self._limits)
        if untried := [reading for reading in options if reading not in self._taken]:
            yield move, self._cheap_choice(untried, rng)

    def _cheap_choice(self, readings: Sequence[Reading], rng: Random) -> Reading:
        """Draw a reading, with odds that give each about the same share of the calls."""
        calls = (
            r.calls_per_item(self._limits.options, self._limits.pictures) * (1 + r.examples) for r in readings
        )
        return rng.choices(readings, [1 / max(1, count) for count in calls])[0]
