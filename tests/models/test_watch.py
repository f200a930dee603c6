import asyncio
from math import log

import pytest

from evolve.errors import EvolveError
from evolve.models.calllog import reply_line
from evolve.models.identity import TOLERANCE
from evolve.models.types import Call, Message, Reply
from evolve.models.watch import ModelWatch

# As in a long queue, many texts are written before the first of them is asked about.
TEXTS = [Call((Message("user", (f"Describe image {n}.",)),)) for n in range(70)]
SCORES = [Call((Message("user", (f"Question {n}",)),), letters=2) for n in range(10)]


class OneServer:
    replica_count, outages = 1, 0

    def __init__(self, text, chance):
        self.text, self.chance, self.asked = text, chance, []

    def reply(self, call):
        return Reply("", (log(self.chance), log(1 - self.chance))) if call.letters else Reply(self.text)

    async def complete(self, call):
        self.asked.append(call)
        return self.reply(call)

    def replicas(self):
        return {"server": self.complete}


def confirm(server, calls, logged):
    """Check the server against replies that were a fixed text, or a probability of 0.7."""

    async def render(call):
        return call

    async def main():
        watch = ModelWatch("answerer", server, render, TOLERANCE)
        for number, call in enumerate(calls):
            key, reply = str(number), OneServer("a pale mass", 0.7).reply(call)
            if logged:
                watch.reused(call, key, reply_line(key, reply, 0.0))
            else:
                await watch.answered(call, key, reply)
        await watch.confirm()

    asyncio.run(main())


@pytest.mark.parametrize("logged", [False, True])
def test_texts_that_differ_in_a_smaller_batch_raise_no_alarm_if_the_probabilities_agree(logged):
    confirm(server := OneServer("a pale lesion", 0.68), TEXTS + SCORES, logged)
    assert server.asked == SCORES[:8]


@pytest.mark.parametrize("logged", [False, True])
@pytest.mark.parametrize(
    ("text", "chance", "calls"), [("a pale mass", 0.3, TEXTS + SCORES), ("a cat", 0.7, TEXTS)]
)
def test_another_model_is_known_by_its_probabilities_or_else_by_its_texts(text, chance, calls, logged):
    with pytest.raises(EvolveError, match=r"another model|not the model"):
        confirm(OneServer(text, chance), calls, logged)
