"""Which readings of a pipeline ran on one item, with what weight, and what each found."""

from collections.abc import Mapping
from itertools import zip_longest

from evolve.evaluation.cases import Case
from evolve.models.types import Call, Reply
from evolve.report.readings import reading_label, why_silent
from evolve.rules.base import Block, Decision
from evolve.rules.pipeline.block import Pipeline, PipelineDecision
from evolve.study.details import reading_votes
from evolve.study.lookup.transcript import ReadingUse


def reading_uses(
    block: Block, case: Case, decision: Decision, replies: Mapping[Call, Reply]
) -> list[ReadingUse]:
    """Return what each reading did for a decision. Another rule has no readings."""
    if not (isinstance(block, Pipeline) and isinstance(decision, PipelineDecision)):
        return []
    uses, letters = [], case.item.letters
    for reading, score, vote in zip_longest(block.readings, decision.scores, reading_votes(case, decision)):
        label = reading_label(reading.model_dump(mode="json"))
        if vote is None or not vote.ran:
            uses.append(ReadingUse(label, vote.weight if vote else None, why_silent(vote), (), ()))
            continue
        calls = tuple(number for number, call in enumerate(replies, start=1) if hash(call) in score.tokens)
        values = score.logprobs or ()
        highest = sorted(letters[case.order[n]] for n, own in enumerate(values) if own == max(values))
        shares = dict(zip(letters, vote.probabilities, strict=False))
        uses.append(ReadingUse(label, vote.weight, "", calls, tuple(highest), shares))
    return uses
