import asyncio
from dataclasses import replace

import pytest

from evolve.errors import InputError
from evolve.models.types import Reply
from evolve.proposers.base import ProposalContext, Tried
from evolve.proposers.language_model import LanguageModel
from evolve.proposers.patches import apply_patch, block_text
from evolve.proposers.wave import propose_wave
from evolve.records.events import Attempt, Candidate
from evolve.rules.registry import load_strategy
from evolve.search.islands import Request

PARENT = load_strategy("order_vote")
REST = "\nviews: 2\n=======\nviews: 3\n>>>>>>> REPLACE"
EDIT = f"<<<<<<< SEARCH{REST}"


def proposed(*replies, kind="diff", failures=0):
    """The changes that these replies lead to, and each call's limit on tokens."""
    limits = []

    async def ask(call):
        limits.append(call.max_tokens)
        reply = replies[len(limits) - 1]
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def fit(block):
        return block

    class Failed(LanguageModel):
        async def propose(self, context):
            return await super().propose(replace(context, failures=(Attempt(kind, "", "no"),) * failures))

    context = ProposalContext(Request(0, 1, 0, 1, None, (), kind, 1.0), PARENT, "", Tried())
    [proposal] = asyncio.run(propose_wave(Failed(ask), [context], 1, fit))
    if proposal.block is None:
        raise InputError(proposal.attempts[0].error)
    child = proposal.block.plain()
    return {key: value for key, value in child.items() if value != PARENT.plain()[key]}, limits


@pytest.mark.parametrize(
    "text", [REST, REST.replace("=======", "===="), REST.replace("=======", "-----"), f"Sure:\n{EDIT}"]
)
def test_an_edit_is_read_whether_or_not_the_server_continued_its_opening(text):
    assert proposed(Reply(text))[0] == {"views": 3}


def test_a_reply_cut_off_before_its_edit_is_asked_for_again_with_more_tokens():
    changes, [first, second] = proposed(Reply("Let me think about", truncated=True), Reply(EDIT))
    assert (changes, second) == ({"views": 3}, 4 * first)


def test_an_edit_cut_off_after_a_whole_one_is_dropped_at_no_further_call():
    cut = f"{EDIT}\n<<<<<<< SEARCH\nsystem: as before\n=======\nsystem: You are a"
    changes, limits = proposed(Reply(cut, truncated=True))
    assert (changes, len(limits)) == ({"views": 3}, 1)


@pytest.mark.parametrize("text", ['Look: then pick." It is clearer.', 'New instruction: "Look: then pick."'])
def test_after_two_failures_only_the_instructions_are_asked_for(text):
    async def ask(call):
        assert "SEARCH" not in call.messages[0].parts[0]
        return Reply(text)

    failures = (Attempt("diff", "", "no edit"),) * 2
    context = ProposalContext(Request(0, 1, 0, 1, None, (), "diff", 1.0), PARENT, "", Tried(), failures)
    child = apply_patch(PARENT, asyncio.run(LanguageModel(ask).propose(context)).text)
    assert child == PARENT.model_copy(update={"instructions": "Look: then pick."})


def test_an_inspiration_without_outcomes_is_shown_without_an_accuracy():
    async def ask(call):
        return Reply(call.messages[-1].parts[0])

    other = Candidate(1, 0, 0, "scored", block=PARENT.plain() | {"views": 5})
    context = ProposalContext(Request(0, 1, 0, 2, None, (other,), "full", 1.0), PARENT, "", Tried())
    assert "Another strategy helped with:\nviews: 5" in asyncio.run(LanguageModel(ask).propose(context)).text


def test_a_reply_that_loops_gets_no_more_tokens():
    # A second call would run out of scripted replies.
    with pytest.raises(InputError, match="cut off"):
        proposed(Reply("\n=======" * 40, truncated=True))


DRAFT = "<<<<<<< SEARCH\ninstructions: x\n=======\ninstructions: Hmm, maybe"
BLOCK = block_text(PARENT.model_copy(update={"instructions": "Hmm, maybe"}))


@pytest.mark.parametrize(
    ("thought", "kind", "failures"),
    [
        (f"Okay, I could write:\n{DRAFT}", "diff", 0),
        (f"Okay, I could write:\n{DRAFT}\n>>>>>>> REPLACE\nNo, that is", "diff", 0),
        (DRAFT.partition("\n")[2], "diff", 0),
        (f"Let me draft it.\n```yaml\n{BLOCK}```\nWait, that is", "full", 0),
        ('Okay, the user wants more than "Answer with one', "diff", 2),
        ('My first idea is: "Guess." But the user', "diff", 2),
    ],
)
def test_a_thought_that_is_cut_off_is_a_failed_attempt(thought, kind, failures):
    replies = [Reply(thought, truncated=True)] * 2
    with pytest.raises(InputError, match="cut off"):
        proposed(*replies, kind=kind, failures=failures)


@pytest.mark.parametrize(
    ("text", "kind", "failures"),
    [
        (f"I will be brief.\n</think>\nHere:\n{DRAFT}.\n>>>>>>> REPLACE\nThis is", "diff", 0),
        (f"\n{BLOCK.replace('maybe', 'maybe.')}```\nThis is", "full", 0),
        ('Hmm, maybe." This is', "diff", 2),
        ('They wrote "Answer".\n</think>\n"Hmm, maybe." This is', "diff", 2),
    ],
)
def test_an_answer_that_was_complete_before_the_cut_is_used(text, kind, failures):
    changes, limits = proposed(Reply(text, truncated=True), kind=kind, failures=failures)
    assert (changes, len(limits)) == ({"instructions": "Hmm, maybe."}, 1)


@pytest.mark.parametrize(("rest", "used"), [(" It is clearer, because", True), (" is one idea, but", False)])
def test_a_sentence_that_a_cut_off_thought_only_mentions_is_no_new_instruction(rest, used):
    async def ask(call):
        return Reply(f'"Look hard."{rest}', truncated=True)

    failures = (Attempt("diff", "", "no edit"),) * 2
    context = ProposalContext(Request(0, 1, 0, 1, None, (), "diff", 1.0), PARENT, "", Tried(), failures)
    assert (asyncio.run(LanguageModel(ask).propose(context)).error is None) == used
