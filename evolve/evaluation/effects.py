"""Computes an audit's paired differences, and describes each as far as its interval allows."""

from collections.abc import Mapping, Sequence

from evolve.data.items import Item
from evolve.evaluation.outcomes import Outcomes
from evolve.rules.base import Block
from evolve.rules.order_vote import Voting
from evolve.stats.constant import best_constant
from evolve.stats.contrast import contrast
from evolve.stats.estimate import Effect
from evolve.stats.scores import ScoreTable

# For each effect, the sentence for an interval that lies above zero, includes zero, or lies below zero.
_WORDING = {
    "over_majority": (
        "It beats always giving that letter",
        "It is not shown to beat always giving that letter",
        "It does worse than always giving that letter",
    ),
    "over_constant": (
        "It beats the best constant answer",
        "It is not shown to beat the best constant answer",
        "It does worse than the best constant answer",
    ),
    "apparent_gain": (
        "On published positions it gains over its own first view",
        "On published positions it shows no gain over its own first view",
        "On published positions it loses to its own first view",
    ),
    "tie_break": (
        "The tie-break does better there than a neutral one",
        "The tie-break is not shown to matter there",
        "The tie-break does worse there than a neutral one",
    ),
    "real_gain": (
        "On balanced positions it has a real gain over a single view",
        "On balanced positions it shows no real gain over a single view",
        "On balanced positions it does worse than a single view",
    ),
    "positions": (
        "Part of the published score comes from the positions of the gold answers",
        "The positions of the gold answers are not shown to matter",
        "The published positions work against it",
    ),
    "images": ("The images help", "The images are not shown to help", "It does better without the images"),
    "text_alone": (
        "With no images it still beats chance, so the text gives some answers away",
        "With no images it is not shown to beat chance",
        "With no images it falls below chance",
    ),
    "frame_order": (
        "It uses the order of the frames",
        "The order of the frames is not shown to matter",
        "It does better with the frames shuffled",
    ),
    "later_frames": (
        "It uses more than the first frame",
        "The frames after the first are not shown to help",
        "It does better with the first frame alone",
    ),
}


def neutral_scores(scores: ScoreTable, outcomes: Outcomes) -> ScoreTable:
    """Return each item's expected score if ties were broken at random."""
    rows = zip(scores.gold, scores.credit[0], outcomes, strict=True)
    return scores.with_credit([(gold in o.tied) / len(o.tied) if o.tied else own for gold, own, o in rows])


def effects_of(
    block: Block, items: Sequence[Item], outcomes: Mapping[str, Outcomes], scores: Mapping[str, ScoreTable]
) -> dict[str, Effect]:
    """Return, by name, each paired difference that applies. `outcomes` and `scores` are by condition."""
    published, balanced = scores["published"], scores["balanced"]
    sides = {"over_majority": (published, published.always(published.commonest_gold))}
    if published.answers:
        sides["over_constant"] = published, best_constant(published).scores(published)
    if any(outcome.calls > 1 and outcome.votes for outcome in outcomes["published"]):
        sides["apparent_gain"] = published, _one_view(published, outcomes["published"], first=True)
        if any(outcome.tied for outcome in outcomes["published"]):
            sides["tie_break"] = published, neutral_scores(published, outcomes["published"])
        # On balanced positions, a positional tie-break and the choice of the first view only add noise.
        # Both are averaged out, except in rules whose first view decides whether others are shown.
        full_rule = (
            neutral_scores(balanced, outcomes["balanced"]) if block.breaks_ties_by_position else balanced
        )
        single = _one_view(balanced, outcomes["balanced"], first=not isinstance(block, Voting))
        sides["real_gain"] = full_rule, single
    sides["positions"] = published, balanced
    # A question with no image is meant to be answered from its text, so it is not counted as a leak.
    if with_images := [item for item in items if item.images]:
        blind = scores["blind"].of(item.id for item in with_images)
        sides["images"] = balanced.of(blind.ids), blind
        sides["text_alone"] = blind, best_constant(blind, balanced=True).scores(blind)
    if "shuffled" in scores:
        all_frames = balanced.of(scores["shuffled"].ids)
        sides["frame_order"] = all_frames, scores["shuffled"]
        sides["later_frames"] = all_frames, scores["single"]
    # An expected score under random choices has no classes, so it is compared by accuracy.
    contrasts = {
        name: contrast(a, b) if a.by_class == b.by_class else contrast(a.as_accuracy, b.as_accuracy)
        for name, (a, b) in sides.items()
    }
    return {name: Effect(c.estimate.value, c.estimate.ci, c.p) for name, c in contrasts.items()}


def _one_view(scores: ScoreTable, outcomes: Outcomes, *, first: bool) -> ScoreTable:
    """Return each item's score from its first view, or its expected score from a random view."""
    votes = zip(scores.gold, (o.votes[:1] if first else o.votes for o in outcomes), strict=True)
    return scores.with_credit([picks.count(gold) / max(1, len(picks)) for gold, picks in votes])


def sentences(effects: Mapping[str, Effect]) -> list[str]:
    """Return a sentence for each effect, and one on the source of an apparent gain."""
    lines = []
    for name, effect in effects.items():
        lines.append(f"{_WORDING[name][1 - effect.sign]} ({effect}).")
        if name == "real_gain" and (verdict := _verdict(effects)):
            lines.append(verdict)
    return lines


def _verdict(effects: Mapping[str, Effect]) -> str | None:
    """Say how much of an apparent gain the tie-break explains, if both are significant."""
    apparent, tie, real = (effects.get(name) for name in ("apparent_gain", "tie_break", "real_gain"))
    if not (apparent and tie and real and apparent.sign == tie.sign == 1):
        return None
    if real.sign == 1:
        return (
            "So part of the apparent gain is real, and part comes from the tie-break on skewed gold letters."
        )
    # A real gain may exist without being significant, so the tie-break is not credited with all of it.
    if real.delta > tie.delta / 3:
        return "So the tie-break gives part of the apparent gain, and the rest may or may not be real."
    return "So the apparent gain comes from the tie-break acting on skewed gold letters, not from the vote."
