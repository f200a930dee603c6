"""`score: number`."""

from evolve.rules.pipeline.kinds.base import Kind, QuestionReader, Scored
from evolve.rules.pipeline.options import options_of


async def _score(reader: QuestionReader) -> Scored:
    return [float(number) for number in options_of(reader.question).numbers], []


KIND = Kind(
    "makes no call, and scores an option by the number that it names, so that its weight corrects other "
    "readings that count too many or too few frames",
    _score,
    lambda reading, options, pictures: 0,
    frozenset(),
    applies=lambda question: options_of(question).form == "numbers",
)
