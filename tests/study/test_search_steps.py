"""Fitness, novelty and the proposer's overflows, as whole studies meet them."""

from dataclasses import replace

import pytest

from evolve import replay_study
from evolve.errors import ContextOverflow
from evolve.models.simulated.model import Simulator
from evolve.models.types import Reply
from evolve.records.events import accuracy

# A simulated proposer with settings of its own, so that it is not the answerer.
PROPOSER = {"model": "simulated", "revision": "writer"}


def edit(line):
    return Reply(f"<<<<<<< SEARCH\n{line.split()[0]} old\n=======\n{line}\n>>>>>>> REPLACE")


@pytest.fixture
def script(monkeypatch):
    """Has the simulator's calls for text answered by `propose`, and its other replies changed by `change`."""

    def install(propose, change=lambda prompt, reply: reply):
        answer = Simulator.answer

        def scripted(self, call):
            prompt = call.messages[-1].parts[-1]
            return change(prompt, answer(self, call)) if call.letters else propose(call, prompt)

        monkeypatch.setattr(Simulator, "answer", scripted)

    return install


@pytest.mark.parametrize(("start_in_text", "share_of_accuracy"), [(False, 0.1), (True, 1)])
def test_the_start_decides_the_scale_for_the_whole_run(search, script, start_in_text, share_of_accuracy):
    def change(prompt, reply):
        # The proposals have probabilities exactly when the start has none.
        return replace(reply, logprobs=None) if ("Idea" in prompt) != start_in_text else reply

    script(lambda call, prompt: edit(f"instructions: Idea {call.seed}."), change)
    keys = {"proposer": PROPOSER, "search": {"islands": 3, "mini": 24, "race": []}}
    search(budgets=[3], **keys)
    study = search(budgets=[3, 6], **keys)
    children = study.runs[0].candidates[1:]
    assert {outcome.margin is None for child in children for outcome in child.outcomes} == {not start_in_text}
    assert [c.fitness for c in children] == pytest.approx(
        [share_of_accuracy * accuracy(c.outcomes) for c in children]
    )
    assert replay_study(study.folder.path).waves == 2


def prompt_kind(prompt):
    return (
        "reword"
        if "better instruction" in prompt
        else "detailed"
        if "questions right," in prompt
        else "short"
    )


@pytest.mark.parametrize(
    ("too_long", "errors"),
    [
        ({"detailed"}, [None]),
        ({"detailed", "short"}, ["too long", "too long", None]),
        ({"detailed", "short", "reword"}, ["too long"] * 3),
    ],
)
def test_an_overflow_in_the_proposer_is_a_failed_attempt_and_replays(search, script, too_long, errors):
    overflowed = set()

    def propose(call, prompt):
        kind = prompt_kind(prompt)
        # The first wave fits, because a run with no valid proposal at all gives up.
        if len(written) >= 3 and kind in too_long:
            overflowed.add(kind)
            raise ContextOverflow("4,097 tokens")
        written.append(call.seed)
        return Reply(f'Idea {call.seed}."') if kind == "reword" else edit(f"instructions: Idea {call.seed}.")

    written = []
    script(propose)
    study = search(proposer=PROPOSER)
    assert overflowed == too_long
    for child in study.runs[0].waves[2].candidates:
        expected = [error and "the proposer's prompt is too long: 4,097 tokens" for error in errors]
        assert [attempt.error for attempt in child.attempts] == expected
        assert (child.status == "invalid") == all(errors)
    assert replay_study(study.folder.path).waves == 2


def test_a_prior_that_is_inherited_but_unused_does_not_make_a_strategy_new(search, script):
    def propose(call, prompt):
        # Wave 1 turns the removal on, which learns the prior. Its child turns it off again.
        if "could not be used" in prompt:
            return edit(f"instructions: Idea {call.seed}.")
        return edit(f"prior_removal: {int('letter_prior: []' in prompt.partition('current strategy:')[2])}")

    script(propose)
    study = search(
        answerer={"model": "simulated", "landscape": {"position_bias": [3]}},
        proposer=PROPOSER,
        strategies=[{"use": {"rule": "prob_vote", "views": 1, "prior_removal": 0}}],
        search={"islands": 1, "mini": 48, "archive": 1},
        budgets=[2],
    )
    _, child, grandchild = study.runs[0].candidates
    assert (len(child.block["letter_prior"]), grandchild.parent) == (4, 1)
    assert "tried already" in grandchild.attempts[0].error
    assert grandchild.block["prior_removal"] == 1
