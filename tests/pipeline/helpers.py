"""Small questions and scripted models for the tests of the rule `pipeline`."""

import asyncio
import json
from dataclasses import replace
from math import exp, log

import pytest

from evolve.data.images.picture import Picture
from evolve.models.types import Message, Reply
from evolve.rules.base import Question
from evolve.rules.registry import complete_block

FRAMES = ONE, TWO, THREE = tuple(Picture(name, b"") for name in ("one", "two", "three"))
QUESTION = Question("Which colour?", ("red", "green", "deep blue"), (ONE, TWO), {}, (0, 1, 2))
SYSTEM = Message("system", ("You answer multiple-choice questions about images.",))
SHOWN = ("Image 1:", ONE, "Image 2:", TWO)
LISTED = "Question: Which colour?\nA. red\nB. green\nC. deep blue"
LETTER = "Reply with the letter of the best option."
THINK = "Describe what each image shows, and reason step by step."


def pipeline(*readings, **keys):
    return complete_block({"rule": "pipeline", "readings": list(readings), **keys}, "test")


def question(**changes):
    return replace(QUESTION, **changes)


def logs(*probabilities):
    return tuple(map(log, probabilities))


def chat(text, frames=SHOWN):
    return SYSTEM, Message("user", (*frames, text))


def shares(*weights):
    return pytest.approx([weight / sum(weights) for weight in weights], abs=1e-4)


def indifferent(call):
    """Writes a thought that names its seed, and finds everything else equally likely."""
    if call.think:
        return Reply(f" thought {call.seed} ", None, 10, 5)
    count = call.letters or len(call.words or call.continuations)
    return Reply("", logs(*[1 / count] * count), 10, 1, lengths=(1,) * len(call.continuations))


def decide(block, answer=indifferent, asked=QUESTION):
    """Returns the decision and the calls behind it."""
    calls = []

    async def ask(call):
        calls.append(call)
        return answer(call)

    return asyncio.run(block.decide(asked, ask)), calls


def probabilities(block, answer, asked=QUESTION):
    return [exp(value) for value in decide(block, answer, asked)[0].logprobs]


def last_text(call):
    return call.messages[-1].parts[-1]


def readings_tried(study):
    """Returns every reading that the study's first run proposed, as it is stored."""
    return [r for c in study.runs[0].candidates[1:] if c.block for r in c.block["readings"]]


def winner(study):
    """Returns the strategy that the study's first run selects at its last budget, as it is stored."""
    run = study.runs[0]
    return run.selected(run.selections[max(run.selections)]).block


def predictions(path):
    return {row["id"]: row["prediction"] for row in map(json.loads, path.read_text().splitlines())}
