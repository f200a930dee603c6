"""A language model as proposer."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evolve.config.yaml import dump_yaml
from evolve.errors import ContextOverflow
from evolve.models.parsing.thinking import without_thinking
from evolve.models.types import Ask, Call, Message, Reply
from evolve.proposers.base import Patch, ProposalContext
from evolve.proposers.mutator import evolvable
from evolve.proposers.patches import begins_as_patch, block_text, closed_part, lacks_opening
from evolve.records.events import accuracy
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.reading import Reading
from evolve.search.streams import stream

_SYSTEM = (
    "You improve a strategy: a YAML block that tells a vision-language model how to answer "
    "multiple-choice questions about images. Write general advice, never the answer to one question."
)
_ASK = {
    "diff": (
        "Change the strategy so that it gets more questions right. Reply with one or more edits. "
        "An edit is the line `<<<<<<< SEARCH`, lines copied from the current strategy, the line `=======`, "
        "the lines that replace them, and the line `>>>>>>> REPLACE`."
    ),
    "full": (
        "Rewrite the strategy so that it gets more questions right. "
        "Reply with the whole block, every key included, between ```yaml and ```."
    ),
}
# A small model keeps to the format better when its reply is started for it.
_OPENING = {"diff": "<<<<<<< SEARCH", "full": "```yaml"}
_REWORDED_TOKENS = 96
_QUOTED = re.compile(r'(?:[^"\n]{0,40}: "|")?([^"\n]+)"')
# In a reply that was cut off: a whole sentence at the very start, and then its closing quote. If the
# text goes on in lower case, it only mentions that sentence, as a thought does.
_QUOTED_SENTENCE = re.compile(r'(?:New instruction: "|")?([^"\n]+[.!?])"(?!\S| [a-z])')
_CUT_OFF = "the reply was cut off before it was complete; think less, and begin with what was asked for."


class LanguageModel:
    """The proposer that asks a language model for a patch.

    A chat template may open the model's thinking itself, so a thought that is cut off has no mark at all.
    So a reply that is cut off is used only if it cannot be such a thought.
    """

    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def propose(self, context: ProposalContext) -> Patch:
        if len(context.failures) >= 2:
            return await self._reword(context)
        try:
            return await self._write(context, detailed=True)
        except ContextOverflow:
            return await self._write(context, detailed=False)

    async def _write(self, context: ProposalContext, *, detailed: bool) -> Patch:
        request, block = context.request, block_text(context.parent)
        rng = stream(request.seed, request.wave, request.island, f"sampling {len(context.failures)}")
        opening = _OPENING[request.kind]
        call = Call(
            (Message("system", (_SYSTEM,)), Message("user", (_prompt(context, detailed),))),
            prefix=opening,
            # Room to write the block twice over, at some three characters a token.
            max_tokens=128 + 2 * len(block) // 3,
            temperature=request.temperature,
            seed=rng.getrandbits(31),
        )
        reply = await self._ask(call)
        if reply.truncated and not self._complete_part(reply, request.kind) and not _loops(reply.text):
            # The first limit is low because small models loop. A reply that does not loop gets more tokens.
            with suppress(ContextOverflow):
                reply = await self._ask(replace(call, max_tokens=4 * call.max_tokens))
        text = self._complete_part(reply, request.kind)
        if reply.truncated and not text:
            return Patch(reply.text, error=_CUT_OFF)
        # A server that cannot continue a prefix starts its reply afresh, in either form.
        continued = request.kind == "diff" and lacks_opening(text)
        return Patch(f"{opening}\n{text.lstrip()}" if continued else text)

    def _complete_part(self, reply: Reply, kind: str) -> str:
        """Return a reply without an end that was cut off, or "" if no edit or block is left."""
        if not reply.truncated:
            return reply.text
        text = closed_part(reply.text)
        marked = without_thinking(reply.text, keep_tags=True) != reply.text
        # A thought in place of an edit's first lines does no harm, because it matches nothing.
        is_answer = marked or begins_as_patch(text) or (kind == "diff" and lacks_opening(text))
        return text if is_answer else ""

    async def _reword(self, context: ProposalContext) -> Patch:
        """Return a patch of the instructions alone, for a model that twice failed to write a valid one."""
        request, parent = context.request, context.parent
        reading = _instructed_reading(parent)
        old, wanted = reading.instructions, reading.kind.reply
        rng = stream(request.seed, request.wave, request.island, f"rewording {len(context.failures)}")
        task = (
            f"A model is asked multiple-choice questions about images, with this instruction:\n{old}\n\n"
            "Write a better instruction, in one or two sentences. It must differ from that one, "
            f"tell the model how to study the images, and ask for {wanted}. "
            "Reply with the instruction alone, in quotes. "
            f"Your last reply could not be used: {context.failures[-1].error:.80}"
        )
        messages = (Message("user", (task,)),)
        reply = await self._ask(
            Call(messages, 'New instruction: "', 0, _REWORDED_TOKENS, 0.8, rng.getrandbits(31))
        )
        text = without_thinking(reply.text, keep_tags=True)
        found = (_QUOTED_SENTENCE if reply.truncated else _QUOTED).match(text.strip())
        if not found:
            # A whole reply with no closing quote is something else: it is checked as it stands.
            return Patch(reply.text, error=_CUT_OFF if reply.truncated else None)
        if isinstance(parent, Pipeline):
            reworded = reading.model_copy(update={"instructions": found[1]})
            return Patch(block_text(parent.with_structure([reworded], "mean")))
        lines = (dump_yaml({"instructions": wording}) for wording in (old, found[1]))
        return Patch("<<<<<<< SEARCH\n{}=======\n{}>>>>>>> REPLACE".format(*lines))


def _instructed_reading(block: Block) -> Reading:
    """Return a strategy's first reading that asks anything, or else one that asks for a letter."""
    readings = block.worded_readings if isinstance(block, Pipeline) else []
    return next((r for r in readings if r.kind.reply), Reading(instructions=block.instructions))


def _loops(text: str) -> bool:
    words = text.split()
    return len(set(words)) < len(words) / 4


def _prompt(context: ProposalContext, detailed: bool) -> str:
    rule = type(context.parent)
    keys = "\n".join(
        f"- {key}{_allowed(s)}: {s.get('description', '')}" for key, s in evolvable(rule).items()
    )
    sections = [f"The rule is fixed: {rule.__doc__}\nThe keys you may change:\n{keys}"]
    if context.guide:
        sections.append(context.guide)
    if detailed:
        parent = context.parent.plain()
        for other in context.request.inspirations:
            block = {
                key: value for key, value in (other.block or {}).items() if key != "fitted" or key in parent
            }
            changes = {key: value for key, value in block.items() if value != parent.get(key)}
            # A pipeline's proposal has no outcomes of its own.
            result = f"got {accuracy(other.outcomes):.1%} right" if other.outcomes else "helped"
            sections.append(f"Another strategy {result} with:\n{dump_yaml(changes)}")
        sections.append(context.feedback)
    sections.append(f"The current strategy:\n```yaml\n{block_text(context.parent)}```")
    if context.failures:
        last = context.failures[-1]
        sections.append(f"Your last reply could not be used: {last.error}")
    return "\n\n".join(section.strip() for section in [*sections, _ASK[context.request.kind]])


def _allowed(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return f" ({' or '.join(map(str, schema['enum']))})"
    return f" ({schema['minimum']} to {schema['maximum']})" if {"minimum", "maximum"} <= schema.keys() else ""
