"""Checks for signs that an accuracy is misleading.

These are pure functions. `evaluation` logs what they find and `report` prints it on the page, so both warn
at the same thresholds.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev

from evolve.records.events import Outcome, accuracy

# Unanswered items count as wrong, so above this share they can cost a point of accuracy. That is about the
# size of the differences by which strategies are compared.
MAX_UNANSWERED = 0.01
# A model that is stuck on one letter still gives another now and then, so the limit is below 100%.
ONE_LETTER_SHARE = 0.95
# Fewer answers than this often agree by chance: three picks among four letters do so one time in 16.
MIN_ANSWERS = 4
# Below this, the model was more likely to write something other than an option's letter.
MIN_LETTER_MASS = 0.5
# How far the mean position of the gold answers may lie from the middle, on a scale from 0 (first option) to
# 1 (last). A smaller lean gives a tie-break too little to matter, even where a large sample shows it.
MAX_GOLD_LEAN = 0.05
# About the SD of that position when gold is spread evenly: 0.37 for four options, and 0.41 for three.
GOLD_POSITION_SD = 0.4
# With fewer ties than either of these, the direction of a tie-break is unclear and its effect is small.
MIN_TIES, MIN_TIE_SHARE = 5, 0.02
# A neutral tie-break gives about half of its ties to each end, and a positional one nearly all to one end.
POSITIONAL_SHARE = 0.8
# The standard errors by which images must help, and accuracy exceed chance: a one-sided test at 5%. So a
# model that cannot see is warned of over 9 times in 10.
SIGHT_SE = 1.645
# Where margins do not show that, accuracy still can. It is a second chance, so it is a test at 2.5%.
SIGHT_SE_SECOND = 1.96


@dataclass(frozen=True)
class GoldSkew:
    """The most common gold letter of a skewed set of items, and the share of the items that have it."""

    letter: str
    share: float

    def __str__(self) -> str:
        return f"{self.share:.0%} of the gold answers are {self.letter}"


def answer_warnings(name: str, outcomes: Sequence[Outcome], *, labelled: bool = True) -> list[str]:
    """Return a warning, starting with `name`, for each sign that the model did not really answer."""
    # A refused item has no reply to judge, and a warning of its own.
    outcomes = [outcome for outcome in outcomes if not outcome.refused]
    problems = _unanswered(outcomes, labelled), _one_letter(outcomes, labelled), _low_letter_mass(outcomes)
    return [f"{name}: {problem}" for problem in problems if problem]


def _unanswered(outcomes: Sequence[Outcome], labelled: bool) -> str | None:
    count = sum(outcome.prediction is None for outcome in outcomes)
    if count <= MAX_UNANSWERED * len(outcomes):
        return None
    return (
        f"no answer could be read for {count:,} of {len(outcomes):,} items ({count / len(outcomes):.0%}). "
        f"{'They count as wrong. ' if labelled else ''}Read the replies with `evolve item`: a different "
        "`prefix` or `instructions` may make the model start with the letter."
    )


def _one_letter(outcomes: Sequence[Outcome], labelled: bool) -> str | None:
    predictions = [outcome.prediction for outcome in outcomes if outcome.prediction]
    if len(predictions) < MIN_ANSWERS:
        return None
    # Reordering the options hides a stuck model in its predictions, but not in the letters as shown.
    tallies = [Counter("".join(outcome.shown for outcome in outcomes).replace("-", ""))]
    # Predictions that are nearly all right share a letter only because the gold answers do.
    if accuracy(list(outcomes)) < ONE_LETTER_SHARE:
        tallies.append(Counter(predictions))
    for letters in filter(None, tallies):
        letter, count = letters.most_common(1)[0]
        if count >= ONE_LETTER_SHARE * letters.total():
            same = f"{count / letters.total():.0%} of the answers are the same letter, {letter}"
            if not labelled:
                return f"{same}. Check the model and the prompt on labelled items with `evolve audit`."
            return (
                f"{same}, so the accuracy says little about the images. "
                "Check the model and the prompt with `evolve audit`."
            )
    return None


def _low_letter_mass(outcomes: Sequence[Outcome]) -> str | None:
    masses = [outcome.mass for outcome in outcomes if outcome.mass is not None]
    if not masses or fmean(masses) >= MIN_LETTER_MASS:
        return None
    return (
        f"the model put only {fmean(masses):.0%} of its probability on the options' letters, so it was about "
        "to write something else. Try a different `prefix` or `instructions`, and check the chat template."
    )


def sight_warnings(
    name: str,
    outcomes: Sequence[Outcome],
    blind: Sequence[Outcome],
    options: Sequence[int],
    weights: Sequence[float] = (),
) -> list[str]:
    """Return a warning if the images do not clearly help, or if the accuracy is at chance.

    `blind` has the outcomes on the same items without images, and is empty if that was not scored.
    `options` has each item's number of options. With `weights`, each class counts equally.
    """
    kept = [n for n in range(len(blind)) if not (outcomes[n].refused or blind[n].refused)]
    if not kept:
        return []
    outcomes, blind, options = (
        [outcomes[n] for n in kept],
        [blind[n] for n in kept],
        [options[n] for n in kept],
    )
    own = [weights[n] if weights else 1.0 for n in kept]
    seeing, without = (fmean([outcome.correct for outcome in side], own) for side in (outcomes, blind))
    chance, size = fmean([1 / n for n in options], own), sum(own) ** 2 / sum(weight**2 for weight in own)
    if seeing <= without or not _clearly_ahead(outcomes, blind, own):
        finding = f"the images do not clearly help ({seeing:.0%} right with them and {without:.0%} without"
    elif seeing - chance <= SIGHT_SE * sqrt(chance * (1 - chance) / size):
        finding = f"it is not clearly better than chance ({seeing:.0%} right against {chance:.0%}"
    else:
        return []
    finding += ", as a mean over classes" * bool(weights)
    return [
        f"{name}: {finding}, on {len(outcomes):,} items of the mini), so the model may not see them. "
        "The likely causes are too low a resolution (`images.max_side`, or the model's `processor`), a model "
        "that is too weak for these images or for this way of asking, or the wrong image column "
        "(see `evolve check`)."
    ]


def _clearly_ahead(outcomes: Sequence[Outcome], others: Sequence[Outcome], weights: Sequence[float]) -> bool:
    """Whether outcomes lead others on the same items by `SIGHT_SE` standard errors.

    Margins are compared where every answer has one, because on a small mini accuracy is too noisy to clear
    a model that sees well. Each side is scaled by its own size, so mere confidence gains nothing. But a model
    that sees can be very sure of its mistakes, so a clear lead in accuracy is enough too.
    """
    right = [w * (a.correct - b.correct) for a, b, w in zip(outcomes, others, weights, strict=True)]
    lead, error = sum(right), sqrt(sum(each**2 for each in right))
    sides = [[o.margin for o in side if o.margin is not None] for side in (outcomes, others)]
    if len(outcomes) > 1 and all(len(margins) == len(outcomes) and any(margins) for margins in sides):
        own, other = (fmean(map(abs, margins)) for margins in sides)
        leads = [w * (a / own - b / other) for a, b, w in zip(*sides, weights, strict=True)]
        return fmean(leads) > SIGHT_SE * stdev(leads) / sqrt(len(leads)) or lead > SIGHT_SE_SECOND * error
    return lead > SIGHT_SE * error


def gold_skew(golds: Sequence[tuple[str, str]]) -> GoldSkew | None:
    """Return the skew of the gold answers if they lean towards the first or the last option, else None.

    Each pair is an item's gold letter and all of its letters, in the order shown. A tie-break by position
    gains from any lean towards its end. The lean must exceed `MAX_GOLD_LEAN` and two standard errors.
    """
    lean = fmean(letters.index(gold) / (len(letters) - 1) for gold, letters in golds) - 0.5
    if abs(lean) <= max(MAX_GOLD_LEAN, 2 * GOLD_POSITION_SD / sqrt(len(golds))):
        return None
    letter, count = Counter(gold for gold, _ in golds).most_common(1)[0]
    return GoldSkew(letter, count / len(golds))


def positional_tie_share(outcomes: Sequence[Outcome]) -> float:
    """Return the share of items that a tie-break by position decided, or 0 if ties show no such pattern.

    It uses only the outcomes, so it also works for an evolved setting and for a user's own rule.
    """
    ties = [outcome for outcome in outcomes if len(outcome.tied) > 1]
    if len(ties) < max(MIN_TIES, MIN_TIE_SHARE * len(outcomes)):
        return 0.0
    at_one_end = max(sum(tie.prediction == end(tie.tied) for tie in ties) for end in (min, max))
    return len(ties) / len(outcomes) if at_one_end >= POSITIONAL_SHARE * len(ties) else 0.0
