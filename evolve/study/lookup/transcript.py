"""One item's calls and replies as plain values, and as text for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import exp
from pathlib import Path
from typing import Any, Self

from evolve.data.images.picture import Picture
from evolve.data.items import LETTERS
from evolve.messages import simulated_prefix
from evolve.models.types import Call, Reply
from evolve.render.text import listing


@dataclass(frozen=True)
class SentImage:
    """An image in a prompt."""

    # Which of the item's images it is, or how it was made from them.
    image: str
    digest: str
    # Its name in the folder `out`, if one was given.
    file: str | None


@dataclass(frozen=True)
class SentMessage:
    """One turn of a prompt."""

    role: str
    parts: tuple[str | SentImage, ...]


@dataclass(frozen=True)
class CallAndReply:
    """One call, and the reply that the log has for it."""

    model: str
    messages: tuple[SentMessage, ...]
    # An earlier chain of thought and the first words of the reply, both of which the model was given.
    thought: str
    prefix: str
    # The sampling settings of a call for text.
    settings: dict[str, Any]
    reply: str
    truncated: bool
    # The raw log-probability of each letter as shown, each word or each continuation that was asked for.
    logprobs: list[tuple[str, float]] | None

    @classmethod
    def of(cls, call: Call, reply: Reply, model: str, images: Mapping[Picture, SentImage]) -> Self:
        messages = tuple(
            SentMessage(m.role, tuple(p if isinstance(p, str) else images[p] for p in m.parts))
            for m in call.messages
        )
        targets = call.continuations or call.words or tuple(LETTERS[: call.letters])
        logprobs = list(zip(targets, reply.logprobs, strict=True)) if reply.logprobs else None
        names = () if logprobs else ("max_tokens", "temperature", "seed", "think", "schema")
        settings = {name: value for name in names if (value := getattr(call, name)) not in (None, False)}
        return cls(
            model, messages, call.thought, call.prefix, settings, reply.text, reply.truncated, logprobs
        )

    @property
    def turns(self) -> list[SentMessage]:
        """The whole prompt, with the part of the assistant's turn that the model was given."""
        given = tuple(filter(None, (self.thought, self.prefix)))
        return [*self.messages, *([SentMessage("assistant, to be continued", given)] if given else [])]

    @property
    def details(self) -> str:
        """The probabilities of the reply, or the settings with which its text was written."""
        if self.logprobs:
            return "raw probabilities: " + ", ".join(f"{text} {exp(p):.3g}" for text, p in self.logprobs)
        settings = [f"{name} {value}" for name, value in self.settings.items()]
        return ", ".join([*settings, *["cut off"] * self.truncated])


@dataclass(frozen=True)
class ReadingUse:
    """What one reading of a pipeline did on the item."""

    label: str
    # Its weight for this question. None unless the weights are fitted, or after an early stop.
    weight: float | None
    # Why it was not run, or "" if it was.
    skipped: str
    # The numbers of its calls, counted from 1, and the data's letters of the options that it scored highest.
    calls: tuple[int, ...]
    highest: tuple[str, ...]
    # By the data's letters.
    probabilities: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        if self.skipped:
            return f"{self.label}: not run, because {self.skipped}."
        facts = [] if self.weight is None else [f"weight {self.weight:z.4g}"]
        facts.append(f"scores {listing(self.highest)} highest" if self.highest else "no reply could be read")
        if self.probabilities:
            facts.append(", ".join(f"{letter} {share:.0%}" for letter, share in self.probabilities.items()))
        if self.calls:
            facts.append(f"call{'s' * (len(self.calls) > 1)} {', '.join(map(str, self.calls))}")
        return f"{self.label}: {'; '.join(facts)}."


@dataclass(frozen=True)
class Transcript:
    """The result of `look_up_item`: what one strategy asked about one item, and what came of it."""

    id: str
    group: str
    # None outside a study.
    part: str | None
    question: str
    # By the data's letters, as are `gold`, `prediction` and `probabilities`. A call shows its own letters.
    options: dict[str, str]
    gold: str | None
    strategy: str
    positions: str
    prediction: str | None
    probabilities: dict[str, float] | None
    calls: Sequence[CallAndReply]
    simulated: bool
    # The page with the images, if `out` was given.
    page: Path | None = None
    # Each reading of a pipeline, in its order.
    readings: Sequence[ReadingUse] = ()
    # What a pipeline adds to the score of each option for its class, if anything.
    class_weights: dict[str, float] | None = None
    # Beside the start's stored answer: "fixed", "broken", "still wrong" or "still right".
    change: str | None = None

    @property
    def summary(self) -> str:
        """The prediction, the gold answer, the probabilities, and the change from the start."""
        gold = f"; gold {self.gold}" if self.gold else ""
        shares = ", ".join(f"{letter} {p:.1%}" for letter, p in (self.probabilities or {}).items())
        answer = f"Prediction {self.prediction}" if self.prediction else "No answer could be read"
        added = ", ".join(f"{letter} {weight:+z.2f}" for letter, weight in (self.class_weights or {}).items())
        facts = {"Probabilities": shares, "Added for each class": added, "Against the start": self.change}
        return f"{answer}{gold}." + "".join(f" {name}: {text}." for name, text in facts.items() if text)

    def __str__(self) -> str:
        # A terminal would act on the control characters in a model's or a data set's text.
        text = "\n".join(self._lines())
        return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)

    def _lines(self) -> Iterator[str]:
        part = f", in the {self.part} part" if self.part else ""
        yield f"{simulated_prefix(self.simulated)}Item {self.id} (group {self.group}{part})"
        yield f"Strategy: {self.strategy}, on {self.positions} positions"
        for number, call in enumerate(self.calls, start=1):
            yield f"\nCall {number} of {len(self.calls)}, to {call.model}"
            for turn in call.turns:
                yield f"  {turn.role}:"
                yield from (_indented(p if isinstance(p, str) else f"[{p.image}]") for p in turn.parts)
            yield f"  reply ({call.details}):"
            yield _indented(call.reply)
        yield "\nIn the data's letters:"
        yield from (_indented(f"{letter}. {text}") for letter, text in self.options.items())
        yield from (f"Reading {number}, {use}" for number, use in enumerate(self.readings, start=1))
        yield self.summary
        if self.page:
            yield f"With the images: {self.page}"


def _indented(text: str) -> str:
    return "    " + text.replace("\n", "\n    ")
