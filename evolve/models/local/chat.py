"""Turns a call into the model's own prompt, through its chat template and tokenizer."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any

import torch
from jinja2 import TemplateError
from PIL import Image

from evolve.data.images.picture import Picture
from evolve.errors import ContextOverflow, InputError
from evolve.models.local.load import Weights
from evolve.models.parsing.special_tokens import escape_special_tokens
from evolve.models.templates import missing_thought, moves_images, order_calls
from evolve.models.types import Call, Message

# The marks that open and close a model's reasoning: Qwen and DeepSeek, Mistral, Kimi.
THINKING_MARKS = (
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),
)
# How a vocabulary may spell the start of a word. The last two are a space in BPE and SentencePiece.
WORD_STARTS = ("", " ", "\u0120", "\u2581")


@dataclass(frozen=True)
class Ending:
    """A change to the end of a prompt, and the positions at which logits are wanted.

    The default leaves the prompt as it is and asks for the next token. Everything is counted from the end,
    because the processor expands each image placeholder into many tokens.
    """

    # How many of the prompt's last tokens are replaced, since a token can span the prompt and what follows.
    dropped: int = 0
    added: tuple[int, ...] = ()
    # The tokens to score. All but the last are also the end of `added`.
    targets: tuple[int, ...] = ()

    @property
    def positions(self) -> int:
        """The number of final positions whose logits are wanted."""
        return len(self.targets) or 1

    def applied_to(self, tokens: list[int]) -> list[int]:
        """Return the prompt's tokens with this ending."""
        return [*tokens[: len(tokens) - self.dropped], *self.added]


class Chat:
    """A model with its chat template and tokenizer."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        tokenizer, model = weights.tokenizer, weights.model
        self.context: int = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 2**31
        ends = model.generation_config.eos_token_id
        self.end_tokens = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None}
        template = str(getattr(weights.processor or tokenizer, "chat_template", ""))
        self.thinking_marks = next((marks for marks in THINKING_MARKS if marks[1] in template), ())
        self._vocabulary = tokenizer.get_vocab()
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        # Control tokens whose shape `escape_special_tokens` does not recognise.
        self._unusual_controls = [
            token for token in special if len(token) > 1 and escape_special_tokens(token) == token
        ]
        # The check renders prompts, which reads this attribute.
        self._empty_thought = False
        self._empty_thought = self._lacks_empty_thought()

    def moves_images(self) -> bool | None:
        """Whether the template puts a turn's images apart from its text. None for a model of text only."""
        if self.weights.processor is None:
            return None
        return moves_images([self.render(call) for call in order_calls(Picture("", b""))])

    def render(self, call: Call) -> str:
        """Return the prompt as text, with one placeholder for each picture."""
        if call.pictures and self.weights.processor is None:
            raise InputError(
                f"{self.weights.name} reads text only and was given images; choose a vision-language model"
            )
        prefix, thought = call.prefix + json_opening(call), call.thought.strip()
        if self.thinking_marks and (thought or call.think):
            # Written out here, because templates differ in how they parse reasoning out of a given turn.
            opening, closing = self.thinking_marks
            text = self._apply_template(call, "", thinking=True)
            if not text.rstrip().endswith(opening):
                text += f"{opening}\n"
            if thought:
                text += f"{self._escape(thought)}\n{closing}\n\n"
            return text + self._escape(prefix)
        if thought:
            return f"{self._apply_template(call, thought, thinking=False)}\n{self._escape(prefix)}"
        return self._apply_template(call, prefix, thinking=call.think)

    def tokens(self, text: str) -> list[int]:
        """Tokenize a rendered prompt, leaving its image placeholders unexpanded."""
        return list(self.weights.tokenizer(text, add_special_tokens=self._needs_bos(text))["input_ids"])

    def inputs(self, call: Call) -> dict[str, Any]:
        """Return the model's inputs for one call, on the model's device."""
        text, model = self.render(call), self.weights.model
        if call.pictures:
            images = [[open_picture(picture) for picture in call.pictures]]
            options = {"add_special_tokens": self._needs_bos(text), "return_tensors": "pt"}
            inputs = dict(
                self.weights.processor(text=[text], images=images, **options).to(model.device, model.dtype)
            )
        else:
            ids = torch.tensor([self.tokens(text)], device=model.device)
            inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        self.check_length(inputs["input_ids"].shape[1])
        return inputs

    def endings(self, call: Call) -> list[Ending]:
        """Return one ending for each continuation, or the default ending for a call that has none."""
        if not call.continuations:
            return [Ending()]
        prompt = self.tokens(self.render(call))
        return [self._ending(call, prompt, text) for text in call.continuations]

    def spellings(self, word: str) -> list[int]:
        """Return the tokens that are the whole word, with or without a leading space."""
        return [self._vocabulary[start + word] for start in WORD_STARTS if start + word in self._vocabulary]

    def first_tokens(self, word: str) -> list[int]:
        """Return the tokens that can begin the word, with or without a leading space."""
        tokenizer, tokens = self.weights.tokenizer, set(self.spellings(word))
        texts = ["\n", f"\n{word}", word, f" {word}"]
        line, within, *alone = tokenizer(list(map(self._escape, texts)), add_special_tokens=False)[
            "input_ids"
        ]
        # SentencePiece puts a space before whatever it is given, so only other text can keep it away.
        if within[: len(line)] == line:
            alone.append(within[len(line) :])
        for ids in alone:
            # A space that is a token of its own says nothing about which word follows.
            tokens.update([token for token in ids if tokenizer.decode([token]).strip()][:1])
        return sorted(tokens)

    def check_length(self, tokens: int) -> None:
        """Raise ContextOverflow if a prompt of this many tokens leaves no room for a reply."""
        if tokens >= self.context:
            raise ContextOverflow(
                f"a prompt of {tokens} tokens leaves no room in the {self.context}-token context of "
                f"{self.weights.name}; shorten the text, or use fewer or smaller images"
            )

    def _ending(self, call: Call, prompt: list[int], continuation: str) -> Ending:
        if not continuation.strip():
            raise InputError("an empty text cannot be scored as a reply; give every option some text")
        reply = f"{call.prefix} {continuation}" if call.prefix else continuation
        text = self.render(replace(call, prefix=reply))
        # The space before the continuation is scored with it, whether or not it is a token of its own.
        before = text.rstrip().removesuffix(self._escape(continuation).strip()).rstrip(" ")
        tokens = self.tokens(text)
        targets = tokens[common_length(self.tokens(before), tokens) :]
        if not targets:
            raise InputError(
                f"the chat template of {self.weights.name} rewrites the reply {continuation!r}, "
                "so its likelihood cannot be computed"
            )
        kept = common_length(prompt, tokens[:-1])
        return Ending(len(prompt) - kept, tuple(tokens[kept:-1]), tuple(targets))

    def _lacks_empty_thought(self) -> bool:
        call, start = Call((Message("user", ("Which?",)),)), "Answer:"
        new_turn, continued = (self._apply_template(call, text, thinking=False) for text in ("", start))
        return bool(missing_thought(new_turn, continued, start))

    def _apply_template(self, call: Call, reply_start: str, *, thinking: bool) -> str:
        if reply_start and self._empty_thought and not thinking:
            return self._apply_template(call, "", thinking=False) + self._escape(reply_start).strip()
        turns = [(message.role, message.parts) for message in call.messages]
        if reply_start:
            turns.append(("assistant", (reply_start,)))
        try:
            text: str = (self.weights.processor or self.weights.tokenizer).apply_chat_template(
                [{"role": role, "content": self._content(parts)} for role, parts in turns],
                tokenize=False,
                add_generation_prompt=not reply_start,
                continue_final_message=bool(reply_start),
                enable_thinking=thinking,
            )
        except TemplateError as error:
            raise InputError(
                f"the chat template of {self.weights.name} refuses the prompt: {error}"
            ) from None
        return text

    def _needs_bos(self, text: str) -> bool:
        bos = self.weights.tokenizer.bos_token
        return self.weights.processor is not None and not (bos and text.startswith(bos))

    def _content(self, parts: tuple[str | Picture, ...]) -> Any:
        if self.weights.processor is None:
            return "\n".join(self._escape(part) for part in parts if isinstance(part, str))
        return [
            {"type": "text", "text": self._escape(part)} if isinstance(part, str) else {"type": "image"}
            for part in parts
        ]

    def _escape(self, text: str) -> str:
        """Break up control tokens in the text, so that the tokenizer reads them as characters."""
        for token in self._unusual_controls:
            text = text.replace(token, f"{token[0]}\u200b{token[1:]}")
        return escape_special_tokens(text)


def json_opening(call: Call) -> str:
    """Return "{" if the reply should be a JSON object. The schema is not enforced beyond this."""
    if call.schema is None or call.prefix or call.think or call.letters or call.words or call.continuations:
        return ""
    return "{" if json.loads(call.schema).get("type") == "object" else ""


def open_picture(picture: Picture) -> Image.Image:
    """Decode a picture to RGB."""
    try:
        return Image.open(BytesIO(picture.data)).convert("RGB")
    except OSError:
        raise InputError(
            f"the image {picture.digest} cannot be decoded; run `evolve check` to find its file"
        ) from None


def common_length(a: Sequence[int], b: Sequence[int]) -> int:
    """Return the length of the longest common prefix of two token sequences."""
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
