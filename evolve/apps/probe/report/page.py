"""Writes the page of a probe's report."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from evolve.apps.probe.cases.case import ProbeCase
from evolve.apps.probe.evaluator import ModelFinding
from evolve.apps.probe.policies.types import AtRandom
from evolve.apps.probe.report.comparison import ModelComparison
from evolve.apps.probe.report.figures import beta_curves, policy_tree
from evolve.apps.probe.report.tables import concepts_table, grades_table, label, models_table, policies_table
from evolve.data.images.prepare import ImagePrep, ImageStore
from evolve.messages import counted
from evolve.render.page import write_page
from evolve.render.plots import house_style
from evolve.report.thumbnails import CASE_IMAGES, linked, remove_case_images

_MAX_CARDS, _SIDE = 12, 320


@dataclass(frozen=True)
class _ModelSummary:
    """The fields that the shared `answer` template macro reads."""

    question: str
    headline: str
    evidence: list[str]
    claim: bool = False


@dataclass(frozen=True)
class _CaseCard:
    """One example case on the page."""

    # The case's place among the cases.
    at: int
    case: ProbeCase
    # The address of its image, which lies beside the report's folder.
    picture: str | None


def headline(comparison: ModelComparison, finding: ModelFinding) -> str:
    """Return a sentence that gives a model's grade accuracy."""
    cases = counted(len(comparison.evaluator.cases), "case")
    return (
        f"{finding.grade_accuracy:.1%} of {cases} graded correctly "
        f"(95% interval {finding.grade_ci[0]:.1%} to {finding.grade_ci[1]:.1%})."
    )


def evidence(comparison: ModelComparison, finding: ModelFinding) -> list[str]:
    """Return the sentences that support a model's headline."""
    floor = max(comparison.baselines, key=lambda baseline: baseline.grade_accuracy)
    lines = [
        f"Right on {finding.accuracy_mattered:.1%} of the questions that mattered "
        f"and {finding.accuracy_all:.1%} of all: {100 * finding.gap:+z.1f} points "
        f"(95% interval {100 * finding.gap_ci[0]:+z.1f} to {100 * finding.gap_ci[1]:+z.1f}).",
        f"{finding.questions:.1f} questions per case, "
        f"where true answers need {comparison.policies[0].questions:.1f}; "
        f"{counted(finding.inconclusive, 'case')} inconclusive; Beta{finding.beta}.",
    ]
    if finding.grade_ci[0] <= floor.grade_accuracy:
        lines.append(f'Not shown to beat "{floor.name}", which grades {floor.grade_accuracy:.1%} correctly.')
    return lines


def write_probe_page(folder: Path, comparison: ModelComparison, show_images: bool) -> Path:
    """Write the page with its tables and figures, and return its path."""
    evaluator = comparison.evaluator
    tables = {
        t.name: t
        for t in (build(comparison) for build in (models_table, grades_table, concepts_table, policies_table))
    }
    with house_style():
        drawings = {"betas": beta_curves(comparison)}
        if not isinstance(evaluator.policy, AtRandom):
            drawings["policy"] = policy_tree(evaluator.game, comparison.policies[0].name, evaluator.ideal)
    findings = [model.finding for model in comparison.models]
    values = {
        "comparison": comparison,
        "game": evaluator.game,
        "answers": [
            _ModelSummary(label(finding), headline(comparison, finding), evidence(comparison, finding))
            for finding in findings
        ],
        "tables": tables,
        "drawings": drawings,
        "cards": _cards(comparison, folder, show_images),
    }
    return write_page(
        folder / "index.html",
        "evolve.apps.probe",
        "probe.html",
        values,
        tables=tables.values(),
        drawings=drawings.values(),
        command="probe run",
    )


def _cards(comparison: ModelComparison, folder: Path, show_images: bool) -> list[_CaseCard]:
    """Return the example cases: the first of each true grade in turn, regardless of any model's answers."""
    game, cases, seen, ranks = (
        comparison.evaluator.game,
        comparison.evaluator.cases,
        Counter[str | None](),
        [],
    )
    for grade in (game.true_grade(case.truth) for case in cases):
        seen[grade] += 1
        ranks.append((seen[grade], grade))
    store, kept, cards = ImageStore(ImagePrep(max_side=_SIDE)), folder.parent / CASE_IMAGES, []
    if not show_images:
        remove_case_images(kept)
    for at in sorted(range(len(cases)), key=ranks.__getitem__)[:_MAX_CARDS]:
        picture = store.picture(image) if (image := cases[at].image) and show_images else None
        cards.append(
            _CaseCard(at, cases[at], linked(picture.data, picture.digest, kept, folder) if picture else None)
        )
    return cards
