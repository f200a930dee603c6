"""Getting the chosen option from a model: from its probabilities, its text, or one more call."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, log
from string import ascii_uppercase as LETTERS

from evolve.models.types import Ask, Call, Message, Reply

# With less probability than this on all the letters together, the model was saying something else,
# and the likeliest letter would be a guess.
LEAST_MASS = 1e-3
# The follow-up's wording is part of its key in the call log, so stored studies depend on it.
_WHICH, _LETTER_ONLY = "Which one of these options is your answer?", "Reply with its letter and nothing else."
_PREFIX, _NOTHING = "Answer:", "(no answer)"


@dataclass(frozen=True, slots=True)
class Choice:
    """The option that a reply chose, counted in the order shown."""

    # None where no answer could be read.
    place: int | None
    # Normalised over the letters. None where the answer was read from the text.
    logprobs: tuple[float, ...] | None
    # The raw probability of all the letters together, where the backend gave probabilities.
    mass: float | None


def read_choice(reply: Reply, options: Sequence[str]) -> Choice:
    """Return the likeliest letter, or the option that the text names if probabilities are of no use."""
    mass = sum(map(exp, reply.logprobs)) if reply.logprobs else None
    if reply.logprobs and mass and mass >= LEAST_MASS:
        total = log(mass)
        logprobs = tuple([logprob - total for logprob in reply.logprobs])
        return Choice(reply.logprobs.index(max(reply.logprobs)), logprobs, mass)
    return Choice(reply.reader.read_answer(reply.text, options, truncated=reply.truncated), None, mass)


async def ask_choice(ask: Ask, call: Call, options: Sequence[str]) -> Choice:
    """Send a call and return the option chosen. If the reply is not clear, ask once more for the letter.

    The follow-up only settles what the reply chose. Its probabilities are not those of the question, and
    are left out, so that a search gains no margin from unclear replies.
    """
    reply = await ask(call)
    choice = read_choice(reply, options)
    if choice.place is not None or not reply.reader.follows_up:
        return choice
    return Choice(read_choice(await ask(_follow_up(call, reply, options)), options).place, None, choice.mass)


def _follow_up(call: Call, reply: Reply, options: Sequence[str]) -> Call:
    """Return the same chat with the model's reply in it, and then a request for the letter alone."""
    # An earlier turn is the one place for a reply that every server accepts, and some refuse an empty one.
    said = f"{call.thought}\n{f'{call.prefix} {reply.spoken}'.strip()}".strip() or _NOTHING
    listed = [f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False)]
    turns = Message("assistant", (said,)), Message("user", ("\n".join([_WHICH, *listed, _LETTER_ONLY]),))
    return Call((*call.messages, *turns), _PREFIX, len(options), model=call.model)


def is_follow_up(call: Call) -> bool:
    """Whether a call asks for the letter after a reply that was not clear."""
    if len(call.messages) < 3 or not call.messages[-1].parts:
        return False
    text = call.messages[-1].parts[0]
    return isinstance(text, str) and text.startswith(_WHICH)
