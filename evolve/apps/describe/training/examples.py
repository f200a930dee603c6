"""Turns a dialogue into a model's inputs, and finds the tokens on which the loss is computed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from evolve.errors import InputError
from evolve.models.local.chat import Chat
from evolve.models.local.load import Weights
from evolve.models.templates import missing_thought
from evolve.models.types import Call, Message

# Stands in for a reply, to find where the chat template puts it. It is in a private-use area of Unicode.
_STAND_IN = "\ue000\ue001"
# Stands in for an empty thought, which a template would remove from an earlier turn.
_THOUGHT = "\ue000\ue002"


class TrainingChat(Chat):
    """A Chat in which every reply follows the prompt that the model gets when it has to write that reply.

    Templates such as Qwen3's and Gemma 4's switch thinking off with an empty thought at the start of a new
    turn, and leave it out of finished turns.
    """

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        question = Message("user", ("Which?",))
        finished = super().render(Call((question, Message("assistant", (_STAND_IN,)), question)))
        opened = finished.partition(_STAND_IN)[0] + _STAND_IN
        self._thought = missing_thought(super().render(Call((question,))), opened, _STAND_IN)

    def render(self, call: Call) -> str:
        """Return the prompt as text, with the template's empty thought, if any, before each reply."""
        if not self._thought:
            return super().render(call)
        messages = tuple(
            Message(m.role, (f"{_THOUGHT}{str(m.parts[0]).lstrip()}",)) if m.role == "assistant" else m
            for m in call.messages
        )
        return super().render(replace(call, messages=messages)).replace(_THOUGHT, self._thought)


@dataclass(frozen=True)
class TrainingExample:
    """A dialogue as a model's inputs."""

    inputs: dict[str, Any]
    # The positions of the assistant's tokens in `input_ids`, including the token that ends each turn.
    targets: list[int]


def encode(chat: TrainingChat, messages: tuple[Message, ...]) -> TrainingExample:
    """Return a dialogue's inputs, which are built by the code that builds prompts when the model is used."""
    # A further user turn makes the template close the last reply. It is cut off again below.
    call = Call((*messages, Message("user", (".",))))
    inputs = chat.inputs(call)
    ids = inputs["input_ids"]
    ends = [at for at, token in enumerate(ids[0].tolist()) if token in chat.end_tokens]
    targets = [at for end, length in _replies(chat, call) for at in range(ends[end] - length, ends[end] + 1)]
    # Masks and token types have one value for each token.
    cut = {
        k: v[:, : targets[-1] + 1] if getattr(v, "shape", None) == ids.shape else v for k, v in inputs.items()
    }
    return TrainingExample(cut, targets)


def _replies(chat: Chat, call: Call) -> Iterator[tuple[int, int]]:
    """Yield, for each reply, how many end-of-turn tokens precede it and how many tokens it has.

    Unlike positions, these numbers stay the same when the processor expands the image placeholders.
    """
    text = chat.render(call)
    encoded = chat.weights.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    stops = [stop for _, stop in encoded["offset_mapping"]]
    ends = [at for at, token in enumerate(encoded["input_ids"]) if token in chat.end_tokens]
    # Some tokenizers begin every text with the token that also ends turns.
    added = sum(token in chat.end_tokens for token in chat.tokens(text)) - len(ends)
    for turn, message in enumerate(call.messages):
        if message.role != "assistant":
            continue
        others = (*call.messages[:turn], Message("assistant", (_STAND_IN,)), *call.messages[turn + 1 :])
        before, found, after = chat.render(replace(call, messages=others)).rpartition(_STAND_IN)
        # The model must also write what the template puts between its prompt and a reply. SmolVLM's space is
        # a token of its own before a digit.
        prompt = chat.render(Call(call.messages[:turn]))
        first = sum(stop <= len(prompt if before.startswith(prompt) else before) for stop in stops)
        end = sum(at < first for at in ends)
        closed = end < len(ends) and not text[len(text) - len(after) : stops[ends[end] - 1]].strip()
        if not (found and closed and text.startswith(before) and text.endswith(after)):
            raise InputError(
                f"the chat template of {chat.weights.name} does not write turn {turn + 1} in one piece "
                "followed by an end-of-turn token, so its tokens cannot be found"
            )
        yield added + end, ends[end] - first
