"""A proposer that needs no model: settings from the rule's schema, wording from a phrase bank."""

import re
from collections.abc import Container
from functools import cache
from math import floor, log10
from pathlib import Path
from random import Random
from typing import Any

from pydantic import ValidationError

from evolve.config.yaml import read_yaml
from evolve.proposers.base import Patch, ProposalContext
from evolve.proposers.patches import block_text
from evolve.rules.base import Block
from evolve.search.streams import stream

# Instructions follow the images and options, so a change there keeps the server's cached prefix.
_WEIGHTS = {"instructions": 5.0, "caption": 0.5, "prefix": 0.5, "fallback": 0.2}
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_TRIES = 50


@cache
def phrase_bank() -> dict[str, dict[str, list[str]]]:
    bank: dict[str, dict[str, list[str]]] = read_yaml(Path(__file__).with_name("phrases.yaml"))
    return bank


@cache
def evolvable(rule: type[Block]) -> dict[str, dict[str, Any]]:
    """Return the JSON Schema of each key that a proposer may change."""
    keys = rule.model_json_schema()["properties"]
    return {key: schema for key, schema in keys.items() if key not in rule.frozen_keys}


class Mutator:
    """The proposer that needs no model. It changes one key of the parent at random."""

    async def propose(self, context: ProposalContext) -> Patch:
        request = context.request
        rng = stream(request.seed, request.wave, request.island, f"mutation {len(context.failures)}")
        return Patch(block_text(new_mutant(context.parent, rng, context.tried)))


def new_mutant(parent: Block, rng: Random, tried: Container[Block]) -> Block:
    """Return a mutant that has not been tried, or else a repeat, which the caller refuses."""
    child = parent
    for _ in range(_TRIES):
        child = mutate(parent, rng)
        if child not in tried:
            break
    return child


def mutate(block: Block, rng: Random) -> Block:
    """Return the block with one key changed."""
    schemas, values = evolvable(type(block)), block.plain()
    for _ in range(_TRIES):
        [key] = rng.choices(list(schemas), [_WEIGHTS.get(key, 1.0) for key in schemas])
        value = _another(key, values[key], schemas[key], rng)
        try:
            if value != values[key]:
                return block.model_validate(values | {key: value})
        except ValidationError:
            continue
    return block


def _another(key: str, value: Any, schema: dict[str, Any], rng: Random) -> Any:
    kind = schema.get("type")
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if kind == "boolean":
        return not value
    if kind == "string":
        return reword(key, value, rng)
    if kind not in ("integer", "number"):
        return value
    low, high = schema.get("minimum", value - abs(value) - 2), schema.get("maximum", value + abs(value) + 2)
    step = rng.choice((-2, -1, -1, 1, 1, 2)) if kind == "integer" else rng.gauss(0, (high - low) / 4)
    # Two decimals keep strategies readable, unless the whole range lies within one such step.
    digits = 2 - floor(log10(high - low)) if 0 < high - low < 0.01 else 2
    return round(min(high, max(low, value + step)), digits)


def unchangeable_keys(rule: type[Block]) -> list[str]:
    """Return the keys of a rule that may evolve, but whose type the mutator cannot change."""
    scalars = ("boolean", "string", "integer", "number")
    return [
        key
        for key, schema in evolvable(rule).items()
        if "enum" not in schema and schema.get("type") not in scalars
    ]


def reword(key: str, text: str, rng: Random) -> str:
    """Return the text with a sentence added, replaced or dropped, drawing on the phrases for `key`."""
    bank = phrase_bank()
    if key in bank["whole"]:
        return rng.choice(bank["whole"][key])
    sentences = _SENTENCE_END.split(text) if text else []
    fresh = [
        phrase
        for phrase in bank["sentences"].get(key, bank["sentences"]["instructions"])
        if phrase not in text
    ]
    [move] = rng.choices(("add", "replace", "drop"), (6, 2, 2))
    # The last sentence is kept: it is usually the one that asks for a letter.
    place = rng.randrange(max(1, len(sentences) - 1))
    if move != "add" and len(sentences) > 1:
        del sentences[place]
    if move != "drop" and fresh:
        sentences.insert(place, rng.choice(fresh))
    return " ".join(sentences)
