"""A language model as proposer."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from evolve.data.yamlfile import dump_yaml
from evolve.errors import ContextOverflow
from evolve.models.logged import Ask
from evolve.proposers.brief import Brief
from evolve.proposers.mutator import evolvable
from evolve.proposers.patches import closed_part, lacks_opening
from evolve.records.calls import Call, Message
from evolve.records.facts import accuracy
from evolve.search.streams import stream

_SYSTEM = (
    "You improve a strategy: a YAML block that tells a vision-language model how to answer "
    "multiple-choice questions about images. Write general advice, never the answer to one question."
)
_ASK = {
    "diff": (
        "Change the strategy so that it gets more questions right. Reply with an edit in this form:\n"
        "<<<<<<< SEARCH\n(a line of the current strategy)\n"
        "=======\n(the line that replaces it)\n>>>>>>> REPLACE"
    ),
    "full": (
        "Rewrite the strategy so that it gets more questions right. "
        "Reply with the whole block, every key included, between ```yaml and ```."
    ),
}
# Starting the reply for it keeps a small model to the form.
_OPENING = {"diff": "<<<<<<< SEARCH", "full": "```yaml"}


class LanguageModel:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def propose(self, brief: Brief) -> str:
        try:
            return await self._write(brief, roomy=True)
        except ContextOverflow:
            return await self._write(brief, roomy=False)

    async def _write(self, brief: Brief, *, roomy: bool) -> str:
        request, block = brief.request, dump_yaml(brief.parent.plain())
        rng = stream(request.seed, request.wave, request.island, f"sampling {len(brief.failures)}")
        opening = _OPENING[request.kind]
        call = Call(
            (Message("system", (_SYSTEM,)), Message("user", (_prompt(brief, roomy),))),
            prefix=opening,
            # Room to write the block twice over, at some three characters a token.
            max_tokens=128 + 2 * len(block) // 3,
            temperature=request.temperature,
            seed=rng.getrandbits(31),
        )
        reply = await self._ask(call)
        if reply.truncated and not closed_part(reply.text):
            # Room is short at first because small models loop. One that had more to say gets it.
            with suppress(ContextOverflow):
                reply = await self._ask(replace(call, max_tokens=4 * call.max_tokens))
        text = (reply.truncated and closed_part(reply.text)) or reply.text
        # A server that cannot continue a prefix starts its reply afresh, in either form.
        continued = request.kind == "diff" and lacks_opening(text)
        return f"{opening}\n{text.lstrip()}" if continued else text


def _prompt(brief: Brief, roomy: bool) -> str:
    rule = type(brief.parent)
    keys = "\n".join(
        f"- {key}{_allowed(s)}: {s.get('description', '')}" for key, s in evolvable(rule).items()
    )
    sections = [f"The rule is fixed: {rule.__doc__}\nThe keys you may change:\n{keys}"]
    if roomy:
        parent = brief.parent.plain()
        for other in brief.request.inspirations:
            changes = {key: value for key, value in (other.block or {}).items() if value != parent.get(key)}
            sections.append(
                f"Another strategy got {accuracy(other.outcomes):.1%} right with:\n{dump_yaml(changes)}"
            )
        sections.append(brief.feedback)
    sections.append(f"The current strategy:\n```yaml\n{dump_yaml(brief.parent.plain())}```")
    if brief.failures:
        last = brief.failures[-1]
        sections.append(f"Your last reply could not be used: {last.error}")
    return "\n\n".join(section.strip() for section in [*sections, _ASK[brief.request.kind]])


def _allowed(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return f" ({' or '.join(map(str, schema['enum']))})"
    return f" ({schema['minimum']} to {schema['maximum']})" if {"minimum", "maximum"} <= schema.keys() else ""
