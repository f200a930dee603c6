"""The first screen of a study: four answers, two figures, and what changes or limits the conclusion."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from evolve.messages import counted, duration
from evolve.render.plots import Drawing
from evolve.render.text import listing, one_line, shorten
from evolve.report.blocks import evolved_keys, readings_of
from evolve.report.classes import winner_at_point
from evolve.report.conclusions import NOT_ABOVE, Conclusion, position_caveat
from evolve.report.curve import budget_curve, curve_figure
from evolve.report.diagnostics import study_alerts
from evolve.report.primary import Primary
from evolve.report.readings import reading_action
from evolve.report.results import RunResult
from evolve.report.sight import blind_check
from evolve.report.standing import Standing, score_bars
from evolve.stats.contrast import ALPHA, Contrast
from evolve.stats.objective import OperatingPoint

QUESTIONS = "What should I use?", "How much better?", "What does it cost?", "Would more budget help?"
LACK_THRESHOLD = "earlier generations were scored without the operating point"
_PAPER_RULES = {"fixed", "reasoning", "order_vote", "order_rerank", "order_vote_plus"}
_MOST_NAMED = 3
# A curve counts as level unless its last stretch gains more than this, and more than one item's worth.
_LEAST_RISE = 0.01


@dataclass(frozen=True)
class Opening:
    """What a page shows before anything is unfolded."""

    # One for each of `QUESTIONS`. File names are between backticks.
    answers: tuple[str, str, str, str]
    # A few words on each warning that changes the conclusion.
    alerts: Sequence[str]
    untested: str
    scores: Drawing
    curve: Drawing | None

    @property
    def questions(self) -> list[tuple[str, str]]:
        return list(zip(QUESTIONS, self.answers, strict=True))

    @property
    def drawings(self) -> list[Drawing]:
        return [self.scores, self.curve] if self.curve else [self.scores]

    @property
    def lines(self) -> list[str]:
        """The same as text, for the terminal."""
        answers = (f"{question} {answer}" for question, answer in self.questions)
        return [one_line(line) for line in (*self.alerts, *answers, self.untested)]


def study_opening(
    standing: Standing, conclusions: Sequence[Conclusion], primary: Primary | None, file: str
) -> Opening:
    """Return the first screen of a study, or of a grid with one cell. `file` holds its winner."""
    study = standing.study
    better = " ".join([*primary_sentences(primary, conclusions, [standing]), *_better(standing)])
    names = dict.fromkeys([standing.side.strategy, *study.searched])
    curves = {name: curve for name in names if (curve := budget_curve(study, name))}
    return Opening(
        (_use(standing, file), better, _cost(standing), _budget(standing)),
        alerts_of([standing], conclusions),
        untested([standing], "other data or models"),
        score_bars(standing),
        curve_figure(curves, study.objective.label, study.record.simulated) if curves else None,
    )


def primary_sentences(
    primary: Primary | None, conclusions: Sequence[Conclusion], standings: Sequence[Standing]
) -> list[str]:
    """Return the primary comparison's headline, which leads `conclusions`, unless the answer gives it."""
    if not primary or not primary.sides:
        return []
    gain = standings[0].about("evolution")
    given = len(standings) == 1 and gain and gain.primary and len(primary.timing) == 1
    return [] if given else [f"Primary comparison: {conclusions[0].headline}"]


def alerts_of(standings: Sequence[Standing], conclusions: Iterable[Conclusion]) -> list[str]:
    alerts = [alert for each in standings for alert in study_alerts(each.side)]
    if any(conclusion.shortcut for conclusion in conclusions):
        alerts.append("A gain remains without the images, so it may be a shortcut in the text.")
    if position_caveat([c for each in standings for c in each.contrasts if c.claimed]):
        alerts.append("Balanced option positions do not confirm every difference.")
    return list(dict.fromkeys(alerts))


def untested(standings: Sequence[Standing], *always: str) -> str:
    """Return the line on what none of the studies has tested."""
    gains = [gain for each in standings if (gain := each.about("evolution"))]
    rules = {s.study.record.strategies[other.strategy]["rule"] for s in standings for other in s.others}
    with_images = any(item.images for each in standings for item in each.study.items("test"))
    tested = {
        "a search": gains,
        "the paper's rules": rules & _PAPER_RULES,
        "a larger budget": not gains or any(s.about("budget") or s.study.left_out for s in standings),
        "text shortcuts": not (gains and with_images) or any(r.blind for c in gains for r in c.a.results),
    }
    return f"Not tested: {'; '.join([*(name for name, done in tested.items() if not done), *always])}."


def actions(winner: RunResult) -> Counter[str]:
    """Return what a winner does in a few words, and how many of its readings do each thing."""
    if readings := readings_of(winner.selected):
        return Counter(map(reading_action, readings))
    start, own = evolved_keys(winner.start), evolved_keys(winner.selected)
    changed = _few([key for key, value in own.items() if start.get(key) != value], "other key")
    return Counter([f"is the rule {own['rule']}" + f" with new {changed}" * bool(changed)])


def _few(names: Sequence[str], noun: str) -> str:
    if len(names) <= _MOST_NAMED:
        return listing(names)
    return listing([*names[: _MOST_NAMED - 1], counted(len(names) - _MOST_NAMED + 1, noun)])


def what_it_does(winner: RunResult) -> str:
    counts = actions(winner)
    does = [action + f" (in {count} ways)" * (count > 1) for action, count in counts.items()]
    if counts.total() == 1:
        return f"It {does[0]}."
    some = does if len(does) <= _MOST_NAMED else [*list(counts)[: _MOST_NAMED - 1], "more"]
    return f"It combines {counts.total()} ways of asking: it {listing(some)}."


def set_for(point: OperatingPoint) -> str:
    return f"set for {100 * point.target:g}% {point.measure}"


def _use(standing: Standing, file: str) -> str:
    winner, gain, rival = standing.winner, standing.about("evolution"), standing.rival
    text = what_it_does(winner)
    # The start and the rivals have no threshold, so their scores are no reason to prefer them.
    if point := standing.study.record.operating_point:
        return f"`{file}`, {set_for(point)}. {text}"
    if rival and rival.verdict == "loss":
        return f"`{file}` did best on the holdout, but {rival.b.strategy} did better on the test. {text}"
    if winner.kept_start:
        return f"Your start, which is in `{file}`. {text}"
    doubt = "" if gain and gain.verdict == "gain" else ", though the start may do as well"
    if gain and gain.verdict == "loss":
        doubt = " did best on the holdout, but the start did better on the test"
    return f"`{file}`{doubt}. {text}"


def versus(name: str, contrast: Contrast, *, interval: bool = False) -> str:
    """Return a sentence on one comparison, which claims a difference only if the page's correction does."""
    value, (low, high) = contrast.estimate.value, contrast.estimate.ci
    size = f"{100 * abs(value):.1f} points"
    figures = f" (95% interval {100 * low:+z.1f} to {100 * high:+z.1f})" * interval
    doubt = "is suggestive but not proven" if contrast.p < ALPHA else "may be chance"
    side = "above" if value >= 0 else "below"
    return {
        "gain": f"It beats {name} by {size}{figures}.",
        "loss": f"It loses to {name} by {size}{figures}.",
        "not above constant": f"It is {size} above {name}{figures}, which does not count.",
        "unresolved": f"It is {size} {side} {name}{figures}, which {doubt}.",
        "unchanged": "Every run kept its start.",
    }[contrast.verdict]


def _better(standing: Standing) -> list[str]:
    side, study, gain = standing.side, standing.study, standing.about("evolution")
    subject = "The search" if side.budget else "The start"
    if folded := len(side.results[0].by_fold) > 1:
        subject = "Over the folds, the search"
    items = counted(len(study.items("test")), "test item")
    sentences = [f"{subject} scored {side.scores().value:.1%} {study.objective.label} on {items}."]
    if study.threshold_moves_score:
        sentences[0] = f"{sentences[0][:-1]}, which its threshold may lower."
    sentences += [versus("the start", gain, interval=True)] if gain else []
    if rival := standing.rival:
        name = shorten(rival.b.strategy, 40)
        published = all(
            other.is_baseline and study.record.strategies[other.strategy]["rule"] in _PAPER_RULES
            for other in standing.others
        )
        if len(standing.others) > 1:
            name = f"the best {'paper' if published else 'other'} rule ({name})"
        sentences.append(versus(name, rival))
    constant = f"{side.constant_scores().value:.1%}"
    sentences.append(
        f"A constant answer scores {constant}."
        if side.above_constant()
        else f"It is {NOT_ABOVE} ({constant})."
    )
    if gain and gain.verdict == "gain" and (check := blind_check(gain)) and check.verdict == "none":
        sentences.append("No text shortcut was found.")
    if point := study.record.operating_point:
        sensitivity, specificity = winner_at_point(study, standing.winner, point)
        owner = "The folds' selections have" if folded else "The winner has"
        sentences.insert(0, f"{owner} {sensitivity:.0%} sensitivity and {specificity:.0%} specificity.")
    return sentences


def relative_cost(standing: Standing) -> float:
    """Return the winner's priced tokens for a test item, as a multiple of its start's."""
    own, start = (
        standing.study.prices.tokens_per_item(each.run, each.selected, each.scoring("test"))
        for each in (standing.winner, standing.winner.unsearched)
    )
    return own / start if start else 1.0


def rounded(tokens: float) -> str:
    return f"{float(f'{tokens:.2g}'):,.0f}"


def _cost(standing: Standing) -> str:
    scoring = standing.winner.scoring("test")
    calls = f"{fmean(outcome.calls for outcome in scoring.outcomes):.1f}".removesuffix(".0")
    text = f"{calls} call{'s' * (calls != '1')} a question"
    if not standing.winner.kept_start:
        text += f", at {relative_cost(standing):.1f} times the start's cost"
    if not standing.curve:
        return f"{text}."
    usages = [fold.usage[0] + fold.usage[1] for result in standing.side.results for fold in result.by_fold]
    spent = [f"{rounded(standing.curve[-1].tokens)} tokens"]
    if money := fmean(usage.money for usage in usages):
        spent.append(f"{money:,.2f} in money")
    elif not standing.study.record.simulated:
        spent.append(duration(fmean(usage.seconds for usage in usages)))
    return f"{text}. One search took {listing(spent)}."


def budget_trend(standing: Standing) -> tuple[bool, str]:
    """Return whether a search still gained in about its second half, and the figures. It claims nothing."""
    # A leader has no threshold, so its score cannot be set against that of a selection with one.
    unlike = standing.study.threshold_moves_score
    _, *earlier, last = (point.side for point in standing.curve if not (point.leader and unlike))
    if last.kept_start:
        return False, f"{last.generations:.0f} generations found nothing better than the start"
    if not (earlier := [side for side in earlier if side.generations < last.generations]):
        if unlike:
            return False, LACK_THRESHOLD
        newest = max(fold.selection.generation for result in last.results for fold in result.by_fold)
        found = f"the search last changed its choice in generation {newest} of {last.generations:.0f}"
        return newest > last.generations / 2, found
    before = ([side for side in earlier if side.generations <= 0.6 * last.generations] or earlier)[-1]
    then, now = before.scores().value, last.scores().value
    figures = (
        f"{before.generations:.0f} generations scored {then:.1%}, and {last.generations:.0f} scored {now:.1%}"
    )
    return round(now - then, 9) > max(_LEAST_RISE, 1 / last.scores().items), figures


def cut_short(standings: Sequence[Standing]) -> str | None:
    """Return the answer on the budget if the limit hid what a search found, or if nothing was searched."""
    if wanted := [limit for each in standings if (limit := each.study.wanted_limit)]:
        return (
            "Perhaps: the limit left too little to check all that the search had found. A limit of about "
            f"{max(wanted, key=lambda limit: limit.amount)} would do that."
        )
    if any(each.curve for each in standings):
        return None
    limited = any(each.study.limited for each in standings)
    return f"Unknown: {'the limit left too little for a search' if limited else 'nothing was searched'}."


def _budget(standing: Standing) -> str:
    if answer := cut_short([standing]):
        return answer
    rising, figures = budget_trend(standing)
    text = f"{'Perhaps' if rising else 'No clear sign'}: {figures}."
    text += " The limit stopped the search." * bool(standing.study.limited)
    if not (tested := standing.about("budget")) or tested.unchanged:
        return text
    if not tested.claimed:
        return f"{text} The budgets are not shown to differ."
    verb = "beat" if tested.verdict == "gain" else "lost to"
    return f"{text} Budget {tested.a.budget} {verb} {tested.b.budget}."
