"""One headline for several studies: their mean gain over the start, counting what they share once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from evolve.messages import counted
from evolve.records.events import Positions
from evolve.records.folder import ItemRecord
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import listing
from evolve.report.conclusions import Conclusion, in_points, tested_sentence
from evolve.report.contrasts import ALPHA, NO_CHANGE, OTHER_POSITIONS, SeedScores, Side
from evolve.report.results import Results
from evolve.stats.estimate import Effect, Estimate
from evolve.stats.pooled import Term, pooled

_BOTH: tuple[Positions, ...] = "published", "balanced"


@dataclass(frozen=True)
class PooledGain:
    """The mean over studies of the gain of their selections. A study's gain is the mean over its starts."""

    studies: Sequence[Results]
    # Why each of the page's other studies is not among them.
    left_out: Sequence[str]
    # The positions of the claim: the studies' own if they agree, and else balanced ones.
    positions: Positions
    gains: dict[Positions, Effect]
    # Each study's own gain.
    own: list[dict[Positions, Estimate]]
    # On each study's own positions. None unless every run was scored without images.
    blind: Estimate | None
    distinct_items: int
    # Whether every run kept its start.
    unchanged: bool

    @property
    def p(self) -> float:
        return self.gains[self.positions].p

    @property
    def items(self) -> int:
        return sum(len(study.items("test")) for study in self.studies)

    @property
    def simulated(self) -> bool:
        return self.studies[0].record.simulated

    def estimate(self, positions: Positions) -> Estimate:
        return NO_CHANGE if self.unchanged else self.gains[positions].estimate


def pool_gains(every: Sequence[Results]) -> PooledGain | None:
    """Return the pooled gain, or None unless two studies have one. Simulated ones never join real ones."""
    searched = [study for study in every if study.all and study.budget]
    real = [study for study in searched if not study.record.simulated]
    studies = real if len(real) > 1 else [study for study in searched if study.record.simulated]
    if len(studies) < 2:
        return None
    kind = "is simulated" if studies is real else "is not simulated"
    left_out = [
        f"{study.name} is left out, because it {kind if study in searched else 'has no finished search'}."
        for study in every
        if study not in studies
    ]
    groups = dict(zip(studies, shared_groups(studies), strict=True))

    def gain(of: Sequence[Results], scores: Callable[[Side], SeedScores]) -> Effect:
        return pooled([_term(side, scores, groups[study]) for study in of for side in _sides(study)])

    def both(of: Sequence[Results]) -> dict[Positions, Effect]:
        return {"published": gain(of, _published), "balanced": gain(of, _balanced)}

    runs = [result for study in studies for side in _sides(study) for result in side.results]
    has_blind = all(result.blind() and result.blind(start=True) for result in runs)
    own = [
        {key: effect.estimate if _changed(study) else NO_CHANGE for key, effect in both([study]).items()}
        for study in studies
    ]
    return PooledGain(
        studies,
        left_out,
        "published" if all(study.record.positions == "published" for study in studies) else "balanced",
        both(studies),
        own,
        gain(studies, Side.blind_scores).estimate if has_blind else None,
        len({key for study in studies for key in _distinct(study)}),
        not any(map(_changed, studies)),
    )


def _published(side: Side) -> SeedScores:
    return side.scores("published")


def _balanced(side: Side) -> SeedScores:
    return side.scores("balanced")


def _sides(study: Results) -> list[Side]:
    return [Side(study, study.at(strategy)) for strategy in study.strategies]


def _changed(study: Results) -> bool:
    return any(r.hashes() != r.hashes(start=True) for side in _sides(study) for r in side.results)


def _term(side: Side, scores: Callable[[Side], SeedScores], groups: Sequence[int]) -> Term:
    gains = scores(side) - scores(Side(side.study, side.results, start=True))
    return Term(gains, groups, [result.run.seed for result in side.results], 1 / len(side.study.strategies))


def _content(item: ItemRecord) -> Hashable:
    return item.question, frozenset(item.options), item.images


def _distinct(study: Results) -> list[Hashable]:
    """Return a key for each test item that is the same in another study. Copies within one stay apart."""
    copies: dict[Hashable, int] = defaultdict(int)
    keys: list[Hashable] = []
    for content in map(_content, study.items("test")):
        copies[content] += 1
        keys.append((content, copies[content]))
    return keys


def shared_groups(studies: Sequence[Results]) -> list[list[int]]:
    """Return a group for each study's test items, joining groups with the same name, item or image.

    Joining groups that are in truth independent leaves the interval valid, so a name alone is enough.
    """
    names = {group: None for study in studies for group in study.groups("test")}
    number = {group: index for index, group in enumerate(names)}
    owners = []
    for study in studies:
        holders: dict[Hashable, set[int]] = defaultdict(set)
        for item in study.items("test"):
            for key in (_content(item), *item.images):
                holders[key].add(number[item.group])
        # What several groups of one study have, such as a placeholder image, identifies no group.
        owners.append({key: held.pop() for key, held in holders.items() if len(held) == 1})
    links = [(a[key], b[key]) for a, b in combinations(owners, 2) for key in a.keys() & b]
    ends = np.array(links, dtype=int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(len(number), len(number)))
    labels = connected_components(graph, directed=False)[1].tolist()
    return [[labels[number[group]] for group in study.groups("test")] for study in studies]


def conclude_pooled(gain: PooledGain, holm: float, noun: str = "studies") -> Conclusion:
    """Return the headline. `holm` is its p-value after the page's correction."""
    question, across = "Did evolution help overall?", f"Across the {len(gain.studies)} {noun}"
    if gain.unchanged:
        return Conclusion(question, f"{across}, every run kept its start.", tuple(gain.left_out))
    estimate, other = gain.estimate(gain.positions), OTHER_POSITIONS[gain.positions]
    claim, size = holm < ALPHA, f"{100 * abs(estimate.value):.1f} points on average"
    effect = f"{'helped' if estimate.value > 0 else 'hurt'}, by {size}"
    headline = f"{across}, evolution {effect if claim else 'is not shown to help or to hurt on average'}."
    if claim and other == "balanced" and gain.estimate(other).sign != estimate.sign:
        headline += " This holds on published positions; balanced positions do not confirm it."
    opposite = [
        study.name
        for study, own in zip(gain.studies, gain.own, strict=True)
        if own[gain.positions].sign == -estimate.sign
    ]
    if claim and opposite:
        headline += f" But it did the opposite in {listing(opposite)}."
    blind = gain.blind if claim and estimate.value > 0 else None
    if shortcut := bool(blind and blind.sign > 0):
        headline += " But a gain is still there without the images, which is a shortcut in the text."
    values = [100 * own[gain.positions].value for own in gain.own]
    evidence = (
        tested_sentence(f"Selected vs start on {gain.positions} positions", estimate, gain.p, holm)
        + f"; on {other} positions, {in_points(gain.estimate(other))}.",
        f"Their own gains run from {min(values):+z.1f} to {max(values):+z.1f} points. {_sharing(gain)} The "
        f"interval is for these {noun}, and says nothing of other models or data.",
        *gain.left_out,
    )
    checks = (f"Without the images, the mean gain is {in_points(blind)}.",) if blind else ()
    return Conclusion(question, headline, evidence, claim, checks, shortcut)


def _sharing(gain: PooledGain) -> str:
    if gain.distinct_items == gain.items:
        return f"They have {counted(gain.items, 'test item')} in all, none of them shared."
    return (
        f"They share test items: {gain.distinct_items:,} of the {gain.items:,} are distinct, and what is "
        "shared counts once in the interval."
    )


def pooled_table(gain: PooledGain, noun: str = "Study") -> Table:
    columns = [Column(noun), Column("Budget", "id"), Column("Starts", "count"), Column("Test items", "count")]
    columns += [Column(f"Gain on {positions} positions", "points", "interval") for positions in _BOTH]
    rows: list[list[Cell]] = [
        [study.name, study.budget, len(study.strategies), len(study.items("test")), *map(own.get, _BOTH)]
        for study, own in zip(gain.studies, gain.own, strict=True)
    ]
    rows.append(["Mean", "", "", gain.distinct_items, *map(gain.estimate, _BOTH)])
    note = (
        "Test accuracy of the selected strategies minus that of their starts, averaged over starts and "
        "seeds. Every row weighs the same in the mean, whose items are the distinct ones. Its 95% interval "
        "leaves each group and each seed out of all the rows at once, so shared items are not new evidence."
    )
    return Table("pooled", "The mean gain", note, columns, rows, gain.simulated)
