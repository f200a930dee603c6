"""`audit`: scores a strategy under control conditions, to show where its accuracy comes from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from random import Random
from statistics import fmean

from evolve.data.images.picture import Picture
from evolve.data.items import LETTERS, Item
from evolve.data.source import DataSource
from evolve.evaluation.cases import Case, present
from evolve.evaluation.diagnostics import warn_of_answers
from evolve.evaluation.effects import effects_of, neutral_scores, sentences
from evolve.evaluation.objective import task_objective
from evolve.evaluation.output import note_test_use, predicted_rows, settings_of
from evolve.evaluation.overlap import keeps_searched, without_searched
from evolve.evaluation.refusals import refusal_notes
from evolve.evaluation.task import Condition, EvalResult, Given, load_task, run_task, source_for
from evolve.messages import counted, follow_up_lines, simulated_prefix
from evolve.models.settings import ModelSettings
from evolve.progress import Watcher
from evolve.records.folder import write_record
from evolve.records.outputs import Outputs, json_lines
from evolve.records.scores import outcome_scores
from evolve.rules.base import Block
from evolve.rules.registry import RulePaths
from evolve.stats.calibration import calibration_error, confidence_bins
from evolve.stats.estimate import Effect
from evolve.stats.objective import Objective, ObjectiveName

_CONDITIONS = {
    "published": "as published",
    "balanced": "on balanced positions",
    "blind": "with no images",
    "shuffled": "with frames shuffled",
    "single": "with the first frame alone",
}


@dataclass(frozen=True)
class Audit:
    """The result of `audit`.

    Figures are accuracies unless a comment says otherwise. A figure is None where it does not apply to the
    data or the model.
    """

    published: float
    balanced: float
    # With no images, on balanced positions.
    blind: float
    # The accuracy of always giving the most common gold letter, which is `commonest_letter`.
    majority_letter: float
    commonest_letter: str
    chance: float
    # On published positions: the share of items decided by the tie-break, and the expected accuracy if
    # ties were broken at random.
    tie_share: float
    neutral: float
    # On the items with several images, at balanced positions: all frames, shuffled, and the first alone.
    all_frames: float | None
    shuffled_frames: float | None
    single_frame: float | None
    # The share of the views' picks under each letter, and of gold answers, at balanced positions.
    letter_shares: dict[str, float]
    gold_shares: dict[str, float]
    # The share of items shown in several orders on which all the views agree.
    agreement: float | None
    # Expected calibration error over ten bins, and each bin's items, mean confidence and accuracy.
    calibration_error: float | None
    calibration: list[dict[str, float]]
    # Paired differences, with 95% intervals over groups.
    effects: dict[str, Effect]
    items: int
    calls: int
    unanswered: int
    simulated: bool
    sentences: tuple[str, ...] = ()
    # Those of the calls that asked again for the letter, after a reply that was not clear.
    follow_ups: int = 0
    # The objective, and its value under each condition. It is the measure of the effects that do not
    # concern letters or tie-breaks.
    objective: ObjectiveName = "accuracy"
    scores: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        figures = {
            "Published positions": self.published,
            "  with a neutral tie-break": self.neutral,
            "Balanced positions": self.balanced,
            "  with no images": self.blind,
            "  items with several images": self.all_frames,
            "    frames shuffled": self.shuffled_frames,
            "    first frame alone": self.single_frame,
            f"Always {self.commonest_letter}": self.majority_letter,
            "Chance": self.chance,
            "Decided by the tie-break": self.tie_share,
            "All views agree": self.agreement,
            "Calibration error": self.calibration_error,
        }
        lines = [f"{name:30}{value:7.1%}" for name, value in figures.items() if value is not None]
        picks = (f"{x} {self.letter_shares[x]:.0%} ({share:.0%})" for x, share in self.gold_shares.items())
        title = (
            f"{simulated_prefix(self.simulated)}{counted(self.items, 'item')}, {counted(self.calls, 'call')}"
        )
        lines = [*follow_up_lines(self.follow_ups, self.calls), *lines]
        return "\n".join([title, *lines, f"Picks (gold), balanced: {', '.join(picks)}", "", *self.sentences])


def audit(
    strategy: str | Path | Block,
    data: DataSource | str | Path,
    out: str | Path,
    model: str | Given | ModelSettings,
    *,
    split: str | Path | None = None,
    part: str | None = None,
    images: Given | None = None,
    models: Mapping[str, str | Given | ModelSettings] | None = None,
    rules: RulePaths = (),
    max_calls: int | None = None,
    max_refused: int = 0,
    progress: Watcher | None = None,
    keep_searched: bool = False,
) -> Audit:
    """Score a strategy under control conditions, and say where its accuracy comes from.

    The arguments are those of `evaluate`.
    """
    folder = Path(out)
    source = source_for(data, folder)
    task = load_task(strategy, source, model, split, part, images, models, rules)
    task, searched = without_searched(strategy, task, keep=keeps_searched(keep_searched, part, source))
    balanced, objective = present(task.items, "balanced"), task_objective(task)
    task = replace(task, needs_probabilities=objective.name == "auc")
    several = [case for case in balanced if len(case.item.images) > 1]
    conditions = {
        "published": Condition(present(task.items, "published")),
        "balanced": Condition(balanced),
        "blind": Condition(balanced, lambda item, pictures: ()),
    }
    if several:
        conditions |= {
            "shuffled": Condition(several, _shuffled),
            "single": Condition(several, lambda item, pictures: pictures[:1]),
        }
    files = {name: f"predictions-{name}.jsonl" for name in conditions}
    Outputs(folder, "audit", "audit.json").require_free([*files.values(), "audit.json"])
    scored = run_task(task, conditions, "balanced", folder, max_calls, progress, max_refused)
    rows = {
        name: predicted_rows(task.items, scored.outcomes[name], scored.simulated, searched.items)
        for name in files
    }
    Outputs(folder, "audit", "audit.json").write(
        {file: json_lines(row.stored() for row in rows[name]) for name, file in files.items()}
    )
    note_test_use(task, "evolve audit", scored, "published", "published")
    note_test_use(task, "evolve audit", scored, "balanced", "balanced")
    warn_of_answers(task.block.rule, scored.outcomes["balanced"])
    result = _figures(balanced, scored, objective)
    refusals = refusal_notes([outcome.id for outcome in scored.outcomes["published"] if outcome.refused])
    findings = (
        _summary(result),
        *_by_objective(result, objective),
        *searched.warnings,
        *refusals,
        *_unanswered(scored),
        *sentences(result.effects),
        *_letter_bias(result),
    )
    result = replace(result, sentences=findings)
    write_record(folder / "audit.json", "audit", asdict(result) | settings_of(task, scored))
    return result


def _shuffled(item: Item, pictures: tuple[Picture, ...]) -> tuple[Picture, ...]:
    """Return the pictures in a different order, which depends only on the item's id."""
    order, rng = list(range(len(pictures))), Random(item.id)
    while order == sorted(order):
        rng.shuffle(order)
    return tuple(pictures[index] for index in order)


def _figures(cases: list[Case], scored: EvalResult, objective: Objective) -> Audit:
    items = [case.item for case in cases]
    by_id = {item.id: item for item in items}
    scores = {name: outcome_scores(outcomes, by_id, objective) for name, outcomes in scored.outcomes.items()}
    accuracies = {name: table.accuracy for name, table in scores.items()}
    published, balanced = scored.outcomes["published"], scored.outcomes["balanced"]
    letter = scores["published"].commonest_gold
    letters = LETTERS[: max(len(item.options) for item in items)]
    picks = Counter("".join(outcome.shown for outcome in balanced).replace("-", ""))
    golds = Counter(LETTERS[case.gold] for case in cases)
    agreed = [len(set(o.votes)) == 1 and "-" not in o.votes for o in balanced if len(o.votes) > 1]
    several = [item.id for item in items if len(item.images) > 1]
    return Audit(
        published=accuracies["published"],
        balanced=accuracies["balanced"],
        blind=accuracies["blind"],
        majority_letter=scores["published"].always(letter).accuracy,
        commonest_letter=letter,
        chance=fmean(1 / len(item.options) for item in items),
        tie_share=fmean(bool(outcome.tied) for outcome in published),
        neutral=neutral_scores(scores["published"], published).accuracy,
        all_frames=scores["balanced"].of(several).accuracy if several else None,
        shuffled_frames=accuracies.get("shuffled"),
        single_frame=accuracies.get("single"),
        letter_shares={x: picks[x] / max(1, picks.total()) for x in letters},
        gold_shares={x: golds[x] / len(cases) for x in letters},
        agreement=fmean(agreed) if agreed else None,
        calibration_error=calibration_error(scores["balanced"]),
        calibration=[asdict(each) for each in confidence_bins(scores["balanced"])],
        effects=effects_of(scored.block, items, scored.outcomes, scores),
        items=len(items),
        calls=scored.usage.calls,
        follow_ups=scored.usage.follow_ups,
        unanswered=scores["published"].unanswered,
        simulated=scored.simulated,
        objective=objective.name,
        scores={name: table.value for name, table in scores.items()},
    )


def _summary(result: Audit) -> str:
    return (
        f"The strategy scores {result.published:.1%} as published and {result.balanced:.1%} with gold spread "
        f"evenly over the letters. Always answering {result.commonest_letter} would score "
        f"{result.majority_letter:.1%}."
    )


def _by_objective(result: Audit, objective: Objective) -> list[str]:
    """Return a sentence on the objective's values, unless it is accuracy."""
    values = "; ".join(f"{value:.1%} {_CONDITIONS[name]}" for name, value in result.scores.items())
    uses = "The differences below are in its points, apart from those on letters, views and tie-breaks."
    return [f"{objective.sentence} It is {values}. {uses}"] * (objective.name != "accuracy")


def _unanswered(scored: EvalResult) -> list[str]:
    """Return a sentence on the unanswered items of each condition, if there are any.

    Models often decline a question whose images are withheld, which would look like using the images.
    """
    counts = [
        f"{missing:,} of {len(outcomes):,} {_CONDITIONS[name]}"
        for name, outcomes in scored.outcomes.items()
        if (missing := sum(o.prediction is None and not o.refused for o in outcomes))
    ]
    if not counts:
        return []
    return [
        f"Some items got no readable answer: {'; '.join(counts)}. They count as wrong, "
        "so a difference below may only reflect where the model declined to answer."
    ]


def _letter_bias(result: Audit) -> list[str]:
    """Return a sentence on the letter that the model picks too often, if there is one."""
    excess, letter = max((share - result.gold_shares[x], x) for x, share in result.letter_shares.items())
    gold = result.gold_shares[letter]
    # The limit is three standard errors, because this is the most favoured of several letters.
    if excess <= max(0.03, 3 * (gold * (1 - gold) / result.items) ** 0.5):
        return []
    return [
        f"The model favours the letter {letter}: {gold + excess:.0%} of its picks, "
        f"against {gold:.0%} of gold answers."
    ]
