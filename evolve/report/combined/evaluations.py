"""Paired comparisons of an evaluation with another, or with a study's selections."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product

from evolve.records.evaluation import StoredEvaluation
from evolve.records.setup import evaluation_setup, study_setup
from evolve.render.tables import Cell, Column, Table
from evolve.report.results import Results
from evolve.report.sides import searched_sides
from evolve.stats.constant import best_constant
from evolve.stats.contrast import Contrast, beats, contrast
from evolve.stats.objective import measure_of
from evolve.stats.scores import ScoreTable


def evaluation_contrasts(
    evaluations: Sequence[StoredEvaluation], studies: Sequence[Results]
) -> tuple[list[Contrast], list[str]]:
    """Return the comparisons that can be made, and a sentence on each pair that cannot be compared."""
    contrasts: list[Contrast] = []
    unpaired = []
    pairs: list[tuple[StoredEvaluation, StoredEvaluation | Results]] = [*combinations(evaluations, 2)]
    for a, b in (*pairs, *product(evaluations, studies)):
        if reason := _obstacle(a, b):
            unpaired.append(f"{a.name} and {b.name} are not paired: {reason}.")
        elif isinstance(b, StoredEvaluation):
            contrasts.append(_leader_first([a, b], (a.name, a.scores), (b.name, b.scores)))
        else:
            contrasts += _with_study(a, b)
    return contrasts, unpaired


def _obstacle(a: StoredEvaluation, b: StoredEvaluation | Results) -> str | None:
    """Return why an evaluation cannot be paired with another side. It may have more items than a study."""
    own, setup = _items(a.scores), evaluation_setup(a.record, a.scores.ids)
    if isinstance(b, StoredEvaluation):
        same, other = own == _items(b.scores), evaluation_setup(b.record, b.scores.ids)
    elif not b.all:
        return "the study has no finished run"
    else:
        same = own >= {(item.id, item.group, item.answer) for item in b.items("test")}
        other = study_setup(b.studies, a.record.positions)
    if a.record.simulated != b.record.simulated:
        return "one of them is simulated"
    first, second = a.scores.objective, b.scores.objective if isinstance(b, StoredEvaluation) else b.objective
    if same and first.name != second.name:
        return f"one is judged by {first.label} and the other by {second.label}"
    changed = setup.ids == other.ids and len({setup.data_digest, other.data_digest} - {""}) > 1
    return None if same and not changed else "their items differ"


def _items(scores: ScoreTable) -> set[tuple[object, ...]]:
    return set(zip(scores.ids, scores.groups, scores.gold, strict=True))


def _with_study(evaluation: StoredEvaluation, study: Results) -> Iterator[Contrast]:
    """Yield the comparison with each strategy's selections, on the evaluation's positions."""
    for side in searched_sides(study):
        scores = side.scores("test", evaluation.record.positions)
        own = evaluation.scores.of(scores.ids)
        yield _leader_first([evaluation], (evaluation.name, own), (f"{study.name} ({side.strategy})", scores))


def _leader_first(evaluations: Sequence[StoredEvaluation], *sides: tuple[str, ScoreTable]) -> Contrast:
    (first, a), (second, b) = sorted(sides, key=lambda side: -side[1].value)
    balanced = all(each.record.positions == "balanced" for each in evaluations)
    above = beats(a, best_constant(a, balanced=balanced).scores(a))
    met = any(each.name == first and each.searched & {*a.ids} for each in evaluations)
    withheld = "the leader's search had met some of these items" * met
    return replace(contrast(a, b), names=(first, second), above_constant=above, withheld=withheld)


def evaluation_contrast_table(
    contrasts: Sequence[Contrast], evaluations: Sequence[StoredEvaluation]
) -> Table:
    columns = [Column("Comparison"), Column("Positions"), Column("Items", "count"), Column("Seeds", "count")]
    columns += [Column("Difference", "points", "interval"), Column("p", "p"), Column("Holm p", "p")]
    rows: list[list[Cell]] = []
    simulated = False
    for c in contrasts:
        first, *others = (evaluation.record for evaluation in evaluations if evaluation.name in c.names)
        positions = "different" if others and others[0].positions != first.positions else first.positions
        rows.append([c.label, positions, c.items, c.seeds, c.estimate, c.p, c.holm, c.verdict])
        simulated |= first.simulated
    note = (
        f"Test {measure_of(c.objective for c in contrasts)} of the first minus the second, paired by item. "
        "A study's side is its selections on its "
        "test part, and an evaluation is paired with each of its seeds. The 95% interval is a jackknife over "
        "groups that includes variation over seeds. Verdicts follow Holm's correction over the whole page."
    )
    title = "Paired comparisons with evaluations"
    return Table("evaluation-comparisons", title, note, [*columns, Column("Verdict")], rows, simulated)
