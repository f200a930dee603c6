import asyncio

import pytest

from evolve.models.prices import Ratios
from evolve.models.timing import measure_ratios
from evolve.models.types import Reply


def measured(new, cached, generated, prompt=500, most=1000, **limits):
    """Returns the ratios and the number of calls, for a model whose tokens take these seconds."""
    now, seen = [0.0], []

    async def ask(call):
        written = min(most, call.max_tokens)
        now[0] += 500 * (cached if call.messages in seen else new) + written * generated
        seen.append(call.messages)
        return Reply("5,", None, prompt, written)

    return asyncio.run(measure_ratios(ask, (64, 48), lambda: now[0], **limits)), len(seen)


@pytest.mark.parametrize(
    ("seconds", "ratios", "calls"),
    [
        # A CPU is timed on two prompts, and a GPU on a full batch.
        ((0.01, 0.0005, 0.03), (1 / 16, 4), 7),
        ((0.011, 0.0007, 0.025), (1 / 16, 4), 7),
        ((5e-5, 1e-5, 7e-4), (1 / 4, 16), 107),
        ((0.01, 0.012, 0.001), (1, 1), 7),
    ],
)
def test_ratios_follow_the_timings_coarsely(seconds, ratios, calls):
    assert measured(*seconds) == (ratios, calls)


def test_timings_that_say_nothing_keep_the_defaults():
    assert measured(1e-6, 1e-6, 1e-4)[0] == measured(0.01, 0.01, 1, prompt=0)[0] == Ratios()
    assert measured(0.01, 0.01, 1, most=3)[0] == Ratios(cached=1)


@pytest.mark.parametrize(("allowed", "calls"), [(3_000, 1), (4_000, 7), (20_000, 27), (60_000, 107)])
def test_timings_keep_to_the_tokens_that_they_are_allowed(allowed, calls):
    assert measured(3e-4, 6e-5, 7e-4, allowed=allowed)[1] == calls
