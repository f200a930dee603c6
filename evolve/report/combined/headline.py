"""One headline for several studies: their mean gain over the start, counting what they share once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from evolve.messages import counted
from evolve.records.events import Positions
from evolve.records.overlap import content_of
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import listing
from evolve.report.conclusions import NOT_ABOVE, Conclusion, in_points, tested_sentence
from evolve.report.contrasts import OTHER_POSITIONS
from evolve.report.objective import measure, mixed_note
from evolve.report.results import Results
from evolve.report.sides import Side, searched_sides
from evolve.stats.contrast import NO_CHANGE, Contrast, Family
from evolve.stats.estimate import Estimate
from evolve.stats.objective import ACCURACY
from evolve.stats.pooled import PooledTerm, pooled
from evolve.stats.scores import ScoreTable

_BOTH: tuple[Positions, ...] = "published", "balanced"


@dataclass(frozen=True)
class PooledGain:
    """The mean over studies of the gain of their selections. A study's gain is the mean over its starts."""

    studies: Sequence[Results]
    # Why each of the page's other studies is not among them.
    left_out: Sequence[str]
    # The positions of the claim: the studies' own if they agree, and else balanced ones.
    positions: Positions
    # The gain on those positions. Its items are the distinct ones.
    contrast: Contrast
    # The mean gain, and each study's own.
    mean: dict[Positions, Estimate]
    own: list[dict[Positions, Estimate]]
    # On each study's own positions. None unless every run was scored without images.
    blind: Estimate | None

    @property
    def items(self) -> int:
        return sum(len(study.items("test")) for study in self.studies)

    @property
    def simulated(self) -> bool:
        return self.studies[0].record.simulated

    def corrected(self, family: Family) -> "PooledGain":
        return replace(self, contrast=family.corrected(self.contrast))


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

    def gain(of: Sequence[Results], scores: Callable[[Side], ScoreTable]) -> Contrast:
        sides = [side for study in of for side in searched_sides(study)]
        items = len({key for study in of for key in _distinct(study)})
        seeds = len({result.run.seed for side in sides for result in side.results})
        if all(side.kept_start for side in sides):
            return Contrast(NO_CHANGE, 1.0, items, seeds, unchanged=True)
        effect = pooled([_term(side, scores, groups[side.study]) for side in sides])
        return Contrast(effect.estimate, effect.p, items, seeds)

    def on(positions: Positions, of: Sequence[Results]) -> Contrast:
        return gain(of, lambda side: side.scores("test", positions))

    runs = [result for study in studies for side in searched_sides(study) for result in side.results]
    has_blind = all(result.blind and result.unsearched.blind for result in runs)
    claimed: Positions = (
        "published" if all(s.record.positions == "published" for s in studies) else "balanced"
    )
    mean = {positions: on(positions, studies) for positions in _BOTH}
    above = _above_constant([side for study in studies for side in searched_sides(study)], groups, claimed)
    objective = ACCURACY if mixed_note(studies) else studies[0].objective
    return PooledGain(
        studies,
        left_out,
        claimed,
        replace(mean[claimed], above_constant=above, objective=objective),
        {positions: each.estimate for positions, each in mean.items()},
        [{positions: on(positions, [study]).estimate for positions in _BOTH} for study in studies],
        gain(studies, Side.blind_scores).estimate if has_blind else None,
    )


def _term(side: Side, scores: Callable[[Side], ScoreTable], groups: Sequence[int]) -> PooledTerm:
    seeds, term = [result.run.seed for result in side.results], scores(side).term(scores(side.start))
    # A strategy cannot disagree with itself on new items.
    unseen = 0 if side.kept_start else term.unseen
    return replace(term, groups=groups, seeds=seeds, weight=1 / len(side.study.searched), unseen=unseen)


def _above_constant(sides: Sequence[Side], groups: Mapping[Results, Sequence[int]], on: Positions) -> bool:
    """Whether a mean gain is still shown without the leads of sides that do not beat a constant answer."""
    terms = [_term(side, lambda each: each.scores("test", on), groups[side.study]) for side in sides]
    counting = [
        replace(t, differences=0 * t.differences)
        if t.differences.mean() > 0 and not s.above_constant(on)
        else t
        for s, t in zip(sides, terms, strict=True)
    ]
    return pooled(counting).sign > 0


def _distinct(study: Results) -> list[Hashable]:
    """Return a key for each test item that is the same in another study. Copies within one stay apart."""
    copies: dict[Hashable, int] = defaultdict(int)
    keys: list[Hashable] = []
    for content in map(content_of, study.items("test")):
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
            for key in (content_of(item), *item.images):
                holders[key].add(number[item.group])
        # What several groups of one study have, such as a placeholder image, identifies no group.
        owners.append({key: held.pop() for key, held in holders.items() if len(held) == 1})
    links = [(a[key], b[key]) for a, b in combinations(owners, 2) for key in a.keys() & b]
    ends = np.array(links, dtype=int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(len(number), len(number)))
    labels = connected_components(graph, directed=False)[1].tolist()
    return [[labels[number[group]] for group in study.groups("test")] for study in studies]


def conclude_pooled(gain: PooledGain, noun: str = "studies") -> Conclusion:
    """Return the headline on a gain that has been corrected."""
    question, across = "Did evolution help overall?", f"Across the {len(gain.studies)} {noun}"
    if gain.contrast.unchanged:
        return Conclusion(question, f"{across}, every run kept its start.", tuple(gain.left_out))
    estimate, other = gain.contrast.estimate, OTHER_POSITIONS[gain.positions]
    claim, size = gain.contrast.claimed, f"{100 * abs(estimate.value):.1f} points on average"
    effect = f"{'helped' if estimate.value > 0 else 'hurt'}, by {size}"
    headline = f"{across}, evolution {effect if claim else 'is not shown to help or to hurt on average'}."
    if gain.contrast.trivial:
        headline += f" Its mean lead rests on strategies that are {NOT_ABOVE}."
    if claim and other == "balanced" and gain.mean[other].sign != estimate.sign:
        headline += " This holds on published positions; balanced positions do not confirm it."
    opposite = [
        study.name
        for study, own in zip(gain.studies, gain.own, strict=True)
        if own[gain.positions].sign == -estimate.sign
    ]
    if claim and opposite:
        headline += f" But it may have done the opposite in {listing(opposite)}."
    blind = gain.blind if claim and estimate.value > 0 else None
    if shortcut := bool(blind and blind.sign > 0):
        headline += " But a gain is still there without the images, which suggests a shortcut in the text."
    values = [100 * own[gain.positions].value for own in gain.own]
    evidence = (
        tested_sentence(f"Selected vs start on {gain.positions} positions", gain.contrast)
        + f"; on {other} positions, {in_points(gain.mean[other])}.",
        f"Their own gains run from {min(values):+z.1f} to {max(values):+z.1f} points. {_sharing(gain)} The "
        f"interval is for the selections of these {noun}, and says nothing of other searches, models or data."
        + mixed_note(gain.studies),
        *gain.left_out,
    )
    checks = (f"Without the images, the mean gain is {in_points(blind)}.",) if blind else ()
    return Conclusion(question, headline, evidence, claim, checks, shortcut)


def _sharing(gain: PooledGain) -> str:
    if gain.contrast.items == gain.items:
        return f"They have {counted(gain.items, 'test item')} in all, none of them shared."
    return (
        f"They share test items: {gain.contrast.items:,} of the {gain.items:,} are distinct, and what is "
        "shared counts once in the interval."
    )


def pooled_table(gain: PooledGain, noun: str = "Study") -> Table:
    columns = [Column(noun), Column("Budget", "id"), Column("Starts", "count"), Column("Test items", "count")]
    columns += [Column(f"Gain on {positions} positions", "points", "interval") for positions in _BOTH]
    rows: list[list[Cell]] = [
        [study.name, study.budget, len(study.searched), len(study.items("test")), *map(own.get, _BOTH)]
        for study, own in zip(gain.studies, gain.own, strict=True)
    ]
    rows.append(["Mean", "", "", gain.contrast.items, *map(gain.mean.get, _BOTH)])
    note = (
        f"Test {measure(gain.studies)} of the selected strategies minus that of their starts, averaged over "
        f"starts and seeds.{mixed_note(gain.studies)} "
        "Every row weighs the same in the mean, whose items are the distinct ones. Its 95% interval "
        "leaves each group and each seed out of all the rows at once, so shared items are not new evidence."
    )
    return Table("pooled", "The mean gain", note, columns, rows, gain.simulated)
