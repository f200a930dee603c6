"""Asking one reading's calls about a question, and turning the replies into a score for each option."""

from dataclasses import dataclass

from evolve.models.prices import Tokens, counted_tokens, tokens_alone
from evolve.models.types import Ask
from evolve.rules.base import Question, View
from evolve.rules.pipeline.kinds.base import QuestionReader, normalised
from evolve.rules.pipeline.reading import Reading


@dataclass(frozen=True, slots=True)
class ReadingScore:
    """What one reading says about one question."""

    # By option, and normalised. None where no reply could be read, or the reading does not apply.
    logprobs: tuple[float, ...] | None
    # False where the scores stand in for replies in text, or there are none.
    measured: bool
    views: tuple[View, ...]
    # The tokens of each distinct call, by the call's hash. Readings that share a call pay for it once.
    tokens: dict[int, int]
    # All of them by their price, as if no other reading had been run.
    alone: Tokens


NOT_READ = ReadingScore(None, False, (), {}, Tokens())


async def read(reading: Reading, question: Question, ask: Ask) -> ReadingScore:
    """Return a reading's score for each option. The reading must have its wording filled in."""
    kind = reading.kind
    if kind.applies and not kind.applies(question):
        return NOT_READ
    reader = QuestionReader(kind, reading, question, ask)
    raw, views = await kind.score(reader)
    logprobs = tuple([round(value, 5) for value in normalised(raw)]) if raw else None
    measured = not views or any(view.logprobs for view in views)
    tokens = {key: sum(counted_tokens(*asked)) for key, asked in reader.asked.items()}
    alone = tokens_alone(reader.asked.values())
    return ReadingScore(logprobs, measured and bool(logprobs), tuple(views), tokens, alone)
