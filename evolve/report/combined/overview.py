"""The comparisons of a whole page, and the part of it that sets several folders side by side."""

from dataclasses import dataclass, replace
from itertools import combinations

from evolve.messages import counted
from evolve.records.setup import evaluation_setup, setup_differences, study_setup
from evolve.render.plots import Drawing
from evolve.render.tables import Table
from evolve.render.text import listing, one_line
from evolve.report.combined.evaluations import evaluation_contrast_table, evaluation_contrasts
from evolve.report.combined.headline import PooledGain, conclude_pooled, pool_gains, pooled_table
from evolve.report.conclusions import (
    Conclusion,
    conclude_across,
    constant_caveat,
    few_unpaired,
    tested_sentence,
)
from evolve.report.contrasts import StudyContrast, contrasts_between, contrasts_within
from evolve.report.details import contrast_table, side_by_side
from evolve.report.evaluation import evaluation_table
from evolve.report.figures import comparisons
from evolve.report.inputs import ReportInputs
from evolve.report.paper.files import Paper
from evolve.report.paper.methods import comparison_methods
from evolve.report.paper.tables import accuracy_table, comparison_table, mean_gain_table, study_tables
from evolve.report.primary import Primary, find_primary
from evolve.report.results import Results
from evolve.stats.contrast import Contrast, Family


@dataclass(frozen=True)
class PageTests:
    """Every comparison on which a page may base a claim, Holm-corrected as one family."""

    contrasts: list[StudyContrast]
    with_evaluations: list[Contrast]
    # A sentence on each pair with an evaluation that cannot be compared.
    unpaired: list[str]
    primaries: dict[Results, Primary]
    pooled: PooledGain | None
    # The size of Holm's family.
    count: int

    @property
    def between_studies(self) -> list[StudyContrast]:
        return [contrast for contrast in self.contrasts if contrast.question == "study"]


@dataclass(frozen=True)
class Overview:
    """The content that opens a page about several folders."""

    title: str
    headline: Conclusion | None
    comparison: Conclusion
    warnings: list[str]
    tables: list[Table]
    drawings: list[Drawing]
    paper: Paper

    @property
    def conclusions(self) -> list[Conclusion]:
        return [self.headline, self.comparison] if self.headline else [self.comparison]


def compare_inputs(inputs: ReportInputs) -> PageTests:
    """Make the page's comparisons. Those within a grid's cell are on the grid's own page."""
    contrasts, primaries = [], {}
    for study in inputs.studies:
        own = list(contrasts_within(study))
        if primary := find_primary(study.study.folder.path, {None: study}):
            primaries[study], own = primary, primary.joined(own)
        contrasts += own
    contrasts += [c for a, b in combinations(inputs.searched, 2) for c in contrasts_between(a, b)]
    with_evaluations, unpaired = evaluation_contrasts(inputs.evaluations, inputs.searched)
    pooled = pool_gains(inputs.searched)
    family = Family([*contrasts, *with_evaluations, *([pooled.contrast] if pooled else [])])
    return PageTests(
        [family.corrected(contrast) for contrast in contrasts],
        [family.corrected(contrast) for contrast in with_evaluations],
        few_unpaired(unpaired),
        primaries,
        pooled.corrected(family) if pooled else None,
        family.size,
    )


def build_overview(inputs: ReportInputs, tested: PageTests) -> Overview:
    tables = [pooled_table(tested.pooled)] if tested.pooled else []
    tables += [side_by_side(inputs.searched)] if inputs.searched else []
    if inputs.evaluations:
        tables.append(evaluation_table(inputs.evaluations, "evaluations", "The evaluations side by side"))
    between = tested.between_studies
    simulated = any(contrast.a.study.record.simulated for contrast in between)
    if between:
        tables.append(contrast_table(between, tested.count, simulated))
    if tested.with_evaluations:
        tables.append(evaluation_contrast_table(tested.with_evaluations, inputs.evaluations))
        simulated = simulated or tables[-1].simulated
    paired = [*between, *tested.with_evaluations]
    drawings = [comparisons(paired, simulated)] if paired else []
    narrow = [
        *study_tables(inputs.searched),
        accuracy_table(inputs.evaluations),
        comparison_table(paired, simulated),
    ]
    narrow += [mean_gain_table(tested.pooled, "Study")] if tested.pooled else []
    methods = comparison_methods(tested.pooled, paired, tested.count, bool(inputs.simulated))
    paper = Paper("combined", methods, narrow)
    noun = "studies and cells" if len(inputs.cells) > len(inputs.grids) else "studies"
    headline = conclude_pooled(tested.pooled, noun) if tested.pooled else None
    return Overview(
        _title(inputs), headline, _comparison(inputs, tested), _differences(inputs), tables, drawings, paper
    )


def _title(inputs: ReportInputs) -> str:
    studies, evaluations = inputs.count - len(inputs.evaluations), len(inputs.evaluations)
    counts = [f"{studies} {'study' if studies == 1 else 'studies'}"] * bool(studies)
    return listing(counts + [counted(evaluations, "evaluation")] * bool(evaluations))


def _comparison(inputs: ReportInputs, tested: PageTests) -> Conclusion:
    studies = conclude_across(inputs.searched, tested.contrasts)
    if not inputs.evaluations:
        return studies
    contrasts = sorted(tested.with_evaluations, key=lambda contrast: contrast.p)
    wins = "; ".join(" beat ".join(c.names) for c in contrasts if c.claimed)
    if wins or studies.claim:
        headline = " ".join([studies.headline] * studies.claim + [f"{wins}."] * bool(wins))
    elif contrasts or tested.between_studies:
        headline = "None is shown to be better than another."
    else:
        headline = "They are shown side by side, but are not compared."
    headline += constant_caveat(c.names[0] for c in contrasts if c.trivial)
    own = [tested_sentence(c.label, c) + "." for c in contrasts]
    evidence = (*studies.evidence, *own) if studies.claim else (*own, *studies.evidence)
    return Conclusion(
        "How do they compare?", headline, (*evidence, *tested.unpaired), bool(wins) or studies.claim
    )


def _differences(inputs: ReportInputs) -> list[str]:
    """Return a warning for each way in which the folders differ, other than in their strategies."""
    setups = {study.name: study_setup(study.studies, study.record.positions) for study in inputs.searched}
    for study in inputs.searched:
        setup = setups[study.name]
        setups[study.name] = replace(setup, facts={**setup.facts, "the budget": str(study.budget)})
    setups |= {e.name: evaluation_setup(e.record, e.scores.ids) for e in inputs.evaluations}
    subject = "The results" if inputs.evaluations else "The studies"
    return [one_line(warning) for warning in setup_differences(setups, subject)]
