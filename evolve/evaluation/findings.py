"""An audit's paired differences, and each in words that its interval supports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evolve.data.items import Item
from evolve.evaluation.scoring import Outcomes
from evolve.stats.paired import paired


@dataclass(frozen=True)
class Effect:
    delta: float
    ci: tuple[float, float]
    p: float

    @property
    def sign(self) -> int:
        """0 unless the interval excludes zero."""
        return (self.ci[0] > 0) - (self.ci[1] < 0)

    def __str__(self) -> str:
        return (
            f"{100 * self.delta:+.1f} points, 95% interval {100 * self.ci[0]:+.1f} to {100 * self.ci[1]:+.1f}"
        )


# For each effect: what to say if it is above zero, not shown, and below zero.
_WORDS = {
    "over_majority": (
        "It beats always giving that letter",
        "It is not shown to beat always giving that letter",
        "It does worse than always giving that letter",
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
        "On balanced positions the further calls bring a real gain",
        "On balanced positions the further calls show no real gain",
        "On balanced positions the further calls do harm",
    ),
    "positions": (
        "Part of the published score comes from where the gold answers stand",
        "Where the gold answers stand is not shown to matter",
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


def neutral_scores(items: Sequence[Item], outcomes: Outcomes) -> list[float]:
    """Each item's expected score if a coin broke the ties."""
    return [
        (item.answer in outcome.tied) / len(outcome.tied) if outcome.tied else outcome.correct
        for item, outcome in zip(items, outcomes, strict=True)
    ]


def effects_of(items: Sequence[Item], passes: Mapping[str, Outcomes], commonest: str) -> dict[str, Effect]:
    def effect(a: Mapping[str, float], b: Mapping[str, float]) -> Effect:
        on = [item for item in items if item.id in b]
        found = paired([a[i.id] for i in on], [b[i.id] for i in on], [i.group for i in on])
        return Effect(found.delta, found.ci, found.p)

    def first_view(name: str) -> dict[str, float]:
        return {i.id: o.votes[:1] == i.answer for i, o in zip(items, passes[name], strict=True)}

    right = {name: {o.id: float(o.correct) for o in outcomes} for name, outcomes in passes.items()}
    published, balanced = right["published"], right["balanced"]
    effects = {"over_majority": effect(published, {i.id: i.answer == commonest for i in items})}
    if any(outcome.calls > 1 and outcome.votes for outcome in passes["published"]):
        neutral = dict(zip(published, neutral_scores(items, passes["published"]), strict=True))
        effects["apparent_gain"] = effect(published, first_view("published"))
        if any(outcome.tied for outcome in passes["published"]):
            effects["tie_break"] = effect(published, neutral)
        effects["real_gain"] = effect(balanced, first_view("balanced"))
    effects["positions"] = effect(published, balanced)
    if any(item.images for item in items):
        effects["images"] = effect(balanced, right["blind"])
        effects["text_alone"] = effect(right["blind"], {i.id: 1 / len(i.options) for i in items})
    if "shuffled" in right:
        effects["frame_order"] = effect(balanced, right["shuffled"])
        effects["later_frames"] = effect(balanced, right["single"])
    return effects


def sentences(effects: Mapping[str, Effect]) -> list[str]:
    said = []
    for name, effect in effects.items():
        said.append(f"{_WORDS[name][1 - effect.sign]} ({effect}).")
        if name == "real_gain" and (verdict := _verdict(effects)):
            said.append(verdict)
    return said


def _verdict(effects: Mapping[str, Effect]) -> str | None:
    apparent, tie, real = (effects.get(name) for name in ("apparent_gain", "tie_break", "real_gain"))
    if apparent and tie and real and apparent.sign == tie.sign == 1 and real.sign < 1:
        return "So the apparent gain comes from the tie-break meeting skewed gold letters, not from the vote."
    return None
