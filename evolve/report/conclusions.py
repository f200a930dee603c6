"""A study's conclusions. They claim only what is significant after the page's correction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from evolve.render.tables import show
from evolve.render.text import listing, one_line
from evolve.report.contrasts import StudyContrast, pairing_obstacle
from evolve.report.results import Results
from evolve.report.sides import main_sides
from evolve.report.sight import BlindCheck, blind_check
from evolve.stats.contrast import ALPHA, Contrast
from evolve.stats.estimate import Estimate
from evolve.stats.objective import ACCURACY, Objective

NOT_ABOVE = "not shown to beat a constant answer"
_MAX_UNPAIRED = 3
_THRESHOLD = " Only the selections have the operating point's threshold, which may lower their score."
_IMAGE_SENTENCES = {
    "all": (
        "But the search may have found a shortcut in the text, which may explain all of {}: it is still "
        "there without the images, and none of it is shown to need them."
    ),
    "part": (
        "But the search may have found a shortcut in the text, for part of {}: some of it is still there "
        "without the images, and some seems to need them."
    ),
    "unclear": "No text shortcut was found, but the test part cannot tell whether {} needs the images.",
    "none": "No text shortcut was found: {} seems to come from the images, as it should.",
}


@dataclass(frozen=True)
class Conclusion:
    """The answer to one of the report's questions, with the evidence for it."""

    question: str
    headline: str
    # Sorted by p-value, smallest first.
    evidence: tuple[str, ...] = ()
    # Whether the headline asserts a difference.
    claim: bool = False
    # What became of each claimed gain without the images.
    checks: tuple[str, ...] = ()
    # Whether a claimed gain is still there without them.
    shortcut: bool = False
    # False if the study had nothing to compare. The page then leaves it out.
    tested: bool = True

    @property
    def text(self) -> str:
        """The headline and the strongest evidence and checks, on one line for the terminal."""
        return one_line(" ".join([self.headline, *self.evidence[:1], *self.checks[:1]]))


def conclude(study: Results, contrasts: Sequence[StudyContrast]) -> list[Conclusion]:
    """Return the study's conclusions on rules, on evolution and on budget."""
    if not study.all:
        return [Conclusion("What did the study find?", "Nothing yet: no run has reached a budget.")]

    def about(question: str) -> list[StudyContrast]:
        return [c for c in contrasts if c.question == question and c.a.study is study]

    def with_threshold(conclusion: Conclusion) -> Conclusion:
        caveat = _THRESHOLD * (conclusion.tested and study.threshold_moves_score)
        return replace(conclusion, headline=conclusion.headline + caveat)

    return [
        with_threshold(with_shortcuts(_rule(study, about("rule")), about("rule"))),
        with_threshold(_with_image_checks(_evolution(about("evolution")), about("evolution"))),
        with_shortcuts(_budget(about("budget")), about("budget")),
    ]


def in_points(estimate: Estimate, objective: Objective = ACCURACY) -> str:
    """Return a difference and its interval, for a sentence. Any objective but accuracy is named."""
    low, high = estimate.ci
    unit = "points" if objective.name == "accuracy" else f"points of {objective.label}"
    return f"{100 * estimate.value:+z.1f} {unit} (95% interval {100 * low:+z.1f} to {100 * high:+z.1f})"


def p_phrase(p: float, name: str = "Holm p") -> str:
    return f"{name} {'' if p < 0.001 else '= '}{show(p, 'p')}"


def verdict_phrase(contrast: Contrast) -> str:
    """Return what the page's correction makes of a difference, to follow its figures in a sentence."""
    if contrast.holm >= ALPHA:
        return ": suggestive, but it fails Holm's correction" if contrast.p < ALPHA else ""
    if contrast.withheld:
        return f", {p_phrase(contrast.holm)}: suggestive, but {contrast.withheld}"
    return f", {p_phrase(contrast.holm)}" + f", but it is {NOT_ABOVE}" * contrast.trivial


def constant_caveat(leaders: Iterable[str]) -> str:
    """Return a sentence on the leads that are no gains, because a constant answer may do as well."""
    names = listing([*dict.fromkeys(leaders)])
    return f" A lead for {names} does not count, because it is {NOT_ABOVE}." if names else ""


def tested_sentence(label: str, contrast: Contrast) -> str:
    """Return a difference with its verdict, without a full stop."""
    return f"{label}, {in_points(contrast.estimate, contrast.objective)}{verdict_phrase(contrast)}"


def _sentence(contrast: StudyContrast) -> str:
    if contrast.unchanged:
        return f"{contrast.label}, no difference: the same strategy in every seed."
    sentence = tested_sentence(contrast.label, contrast)
    if contrast.primary:
        figures = in_points(contrast.estimate, contrast.objective)
        sentence = f"{contrast.label}, {figures}, {p_phrase(contrast.p, 'p')}"
    if contrast.holm < ALPHA and contrast.a.study.record.positions == "published":
        sentence += f"; on balanced positions, {in_points(contrast.recompute(positions='balanced'))}"
    return sentence + "."


def _evidence(contrasts: Sequence[StudyContrast]) -> tuple[str, ...]:
    return tuple(map(_sentence, sorted(contrasts, key=lambda c: (c.unchanged, c.p))))


def position_caveat(claimed: Sequence[StudyContrast]) -> str:
    """Return a caveat if a claim holds only on published positions, where skewed gold may explain it."""
    for contrast in claimed:
        if contrast.a.study.record.positions == "published":
            low, high = contrast.recompute(positions="balanced").ci
            if not (low > 0 if contrast.verdict == "gain" else high < 0):
                return " This holds on published positions; balanced positions do not confirm all of it."
    return ""


def _caveats(contrasts: Sequence[StudyContrast]) -> str:
    claimed = [contrast for contrast in contrasts if contrast.claimed]
    return constant_caveat(c.a.strategy for c in contrasts if c.trivial) + position_caveat(claimed)


def _check_sentence(check: BlindCheck) -> str:
    return (
        f"{check.contrast.label}, without the images, {in_points(check.without_images)}; "
        f"the part of the gain that needs them is {in_points(check.due_to_images)}."
    )


def _with_image_checks(conclusion: Conclusion, contrasts: Sequence[StudyContrast]) -> Conclusion:
    """Add to the conclusion on evolution whether each claimed gain needs the images."""
    gains = [(c, blind_check(c)) for c in contrasts if c.verdict == "gain"]
    checks = [check for _, check in gains if check]
    sentences = [conclusion.headline]
    evidence: list[str] = []
    for verdict, sentence in _IMAGE_SENTENCES.items():
        if matching := [check for check in checks if check.verdict == verdict]:
            names = listing([check.contrast.a.strategy for check in matching])
            sentences.append(sentence.format(f"the gain of {names}" if len(contrasts) > 1 else "the gain"))
            evidence += map(_check_sentence, matching)
    # A study that makes these checks lacks one only where a call without images overflowed the context.
    if names := listing([c.a.strategy for c, check in gains if not check and c.a.results[0].run.blind]):
        sentences.append(f"The gain of {names} could not be checked without the images.")
    shortcut = any(check.verdict in ("all", "part") for check in checks)
    return replace(conclusion, headline=" ".join(sentences), checks=tuple(evidence), shortcut=shortcut)


def with_shortcuts(conclusion: Conclusion, contrasts: Sequence[StudyContrast]) -> Conclusion:
    """Add a caveat to a conclusion on rules or budgets, if a claimed lead is still there without images."""
    checks = [blind_check(contrast) for contrast in contrasts if contrast.verdict == "gain"]
    shortcuts = [check for check in checks if check and check.verdict in ("all", "part")]
    if not shortcuts:
        return conclusion
    names = listing(list(dict.fromkeys(check.contrast.a.strategy for check in shortcuts)))
    caveat = (
        f" But a lead for {names} is still there without the images, which suggests a shortcut in the text."
    )
    evidence = tuple(map(_check_sentence, shortcuts))
    return replace(conclusion, headline=conclusion.headline + caveat, checks=evidence, shortcut=True)


def _rule(study: Results, contrasts: Sequence[StudyContrast]) -> Conclusion:
    question = "Which rule won?"
    if not study.searched:
        return Conclusion(question, "Only baselines have results so far.")
    if len(study.strategies) == 1:
        score = main_sides(study)[0].scores().value
        headline = f"Only {study.strategies[0]} has results, so no rules are compared."
        evidence = f"Its {study.objective.label} on the test part is {score:.1%}."
        return Conclusion(question, headline, (evidence,), tested=False)
    if not contrasts:
        return Conclusion(question, "The rules have no finished seed in common, so they are not compared.")
    if len(study.searched) == 1:
        return _baselines(study.searched[0], contrasts)
    claimed = [c for c in contrasts if c.verdict == "gain"]
    beaten = {name: [c.b.strategy for c in claimed if c.a.strategy == name] for name in study.strategies}
    leader = max(beaten, key=lambda name: len(beaten[name]))
    if len(beaten[leader]) == len(study.record.strategies) - 1:
        headline = f"{leader} won: it beat {listing(beaten[leader])}."
    elif claimed:
        wins = [f"{name} beat {listing(others)}" for name, others in beaten.items() if others]
        headline = f"No rule is shown to beat all the others, but {'; '.join(wins)}."
    else:
        headline = "No rule is shown to be better than another."
    # Only the three strongest comparisons are quoted. The table has the others.
    return Conclusion(question, headline + _caveats(contrasts), _evidence(contrasts)[:3], bool(claimed))


def _baselines(name: str, contrasts: Sequence[StudyContrast]) -> Conclusion:
    """Return the conclusion on the only searched strategy, whose comparisons are all with baselines."""
    claimed = [c for c in contrasts if c.claimed]
    beaten = [c.b.strategy for c in claimed if c.b.is_baseline]
    sentences = [
        f"{name} beat {listing(beaten)}." if beaten else f"{name} is not shown to beat any baseline."
    ]
    if better := [c.a.strategy for c in claimed if c.a.is_baseline]:
        sentences.append(f"It lost to {listing(better)}.")
    if beaten and (
        rest := [(c.a if c.a.is_baseline else c.b).strategy for c in contrasts if not c.significant]
    ):
        sentences.append(f"It is not shown to differ from {listing(rest)}.")
    # The comparison with the best baseline is quoted. The table has the others.
    best = min(contrasts, key=lambda c: c.estimate.value * (-1 if c.a.is_baseline else 1))
    headline = " ".join(sentences) + _caveats(contrasts)
    return Conclusion("Did the search beat the baselines?", headline, (_sentence(best),), bool(claimed))


def _effect(question: str, cause: str, contrasts: Sequence[StudyContrast]) -> Conclusion:
    verbs = {"gain": "helped", "loss": "hurt"}
    named = {verb: [c.a.strategy for c in contrasts if c.verdict == key] for key, verb in verbs.items()}
    claimed = [c for c in contrasts if c.claimed]
    if claimed:
        effects = "; it ".join(f"{verb} {listing(names)}" for verb, names in named.items() if names)
        # The interval is for the strategies that were selected, and not for searches that were never run.
        headline = f"{cause} {effects} in these runs."
        if rest := [c.a.strategy for c in contrasts if not c.significant]:
            headline += f" No effect is shown for {listing(rest)}."
    else:
        headline = f"{cause} is not shown to help or to hurt."
    return Conclusion(question, headline + _caveats(contrasts), _evidence(contrasts), bool(claimed))


def _evolution(contrasts: Sequence[StudyContrast]) -> Conclusion:
    question = "Did evolution help?"
    if not contrasts:
        return Conclusion(
            question, "Evolution was not tested: these results are for budget 0, the start.", tested=False
        )
    if all(c.unchanged for c in contrasts):
        return Conclusion(question, "Evolution changed nothing: at this budget, every run kept its start.")
    return _effect(question, "Evolution", contrasts)


def _budget(contrasts: Sequence[StudyContrast]) -> Conclusion:
    question = "Did more budget help?"
    if not contrasts:
        need = "two finished budgets above 0 that end in different waves"
        return Conclusion(question, f"More budget was not tested: that needs {need}.", tested=False)
    if all(c.unchanged for c in contrasts):
        return Conclusion(question, "More budget changed nothing: no run changed its selection.")
    return _effect(question, "More budget", contrasts)


def conclude_across(studies: Sequence[Results], contrasts: Sequence[StudyContrast]) -> Conclusion:
    """Return the conclusion on how several studies compare."""
    paired = [c for c in contrasts if c.question == "study"]
    claimed = [c for c in paired if c.verdict == "gain"]
    reasons = [(a, b, pairing_obstacle(a, b)) for a, b in combinations(studies, 2)]
    unpaired = [f"{a.name} and {b.name} are not paired: {reason}." for a, b, reason in reasons if reason]
    if claimed:
        wins = [" beat ".join(c.names) for c in claimed]
        headline = "; ".join(wins) + "." + position_caveat(claimed)
    elif paired:
        headline = "No study is shown to be better than another."
    else:
        headline = "The studies are shown side by side, but are not compared."
    headline += constant_caveat(c.names[0] for c in paired if c.trivial)
    return Conclusion(
        "How do the studies compare?", headline, (*_evidence(paired), *few_unpaired(unpaired)), bool(claimed)
    )


def few_unpaired(sentences: Sequence[str]) -> list[str]:
    """Return the sentences on pairs that are not compared, or the first of many and a count of the others."""
    if len(sentences) <= _MAX_UNPAIRED:
        return list(sentences)
    return [sentences[0], f"{len(sentences) - 1} more pairs are not paired either."]
