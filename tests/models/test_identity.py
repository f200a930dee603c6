import asyncio
from hashlib import sha256
from io import BytesIO
from random import Random

import pytest
from PIL import Image

from evolve.models.identity import TOLERANCE, fingerprint_replies, most_telling, repeat, take_fingerprint
from evolve.models.types import Call, Message, Reply


def sampler(weights, rng):
    async def ask(call):
        return Reply(rng.choices("ABCD", weights)[0])

    return ask


def alarms(before, after, trials):
    async def trial(rng):
        known = fingerprint_replies(await take_fingerprint(sampler(before, rng), "", pictured=False))
        return bool((await repeat(known, sampler(after, rng), TOLERANCE)).difference)

    async def main():
        return sum([await trial(Random(seed)) for seed in range(trials)])

    return asyncio.run(main())


@pytest.mark.parametrize("likeliest", [0.5, 0.8, 0.92])
def test_a_model_that_can_only_sample_its_letters_is_almost_never_taken_for_another(likeliest):
    weights = [likeliest, 1 - likeliest, 0, 0]
    assert alarms(weights, weights, 400) <= 2


def test_another_text_only_model_is_recognised_through_a_little_noise():
    assert alarms([0.98, 0.02, 0, 0], [0, 0.02, 0.98, 0], 100) >= 98


def test_the_picture_that_stored_fingerprints_are_about_keeps_its_pixels():
    taken = asyncio.run(take_fingerprint(sampler([1, 0, 0, 0], Random(0)), "", pictured=True))
    [picture] = {picture for call in fingerprint_replies(taken) for picture in call.pictures}
    assert sha256(Image.open(BytesIO(picture.data)).tobytes()).hexdigest()[:16] == "3f406f69b8d899a0"


def repetitions(models, noise, options, trials, step=0.0):
    """Return what a check finds, and its number of calls, at an address with so many models behind it."""

    async def trial(rng):
        calls = [Call((Message("user", (str(n),)),), letters=options) for n in range(64)]
        logits = [{call: [rng.gauss(0, 2) for _ in range(options)] for call in calls} for _ in range(models)]
        asked = []

        async def ask(call):
            asked.append(call)
            values = [value + rng.gauss(0, noise) for value in rng.choice(logits)[call]]
            return Reply("", tuple(step * round(value / step) if step else value for value in values))

        known = most_telling({call: await ask(call) for call in calls}, 8)
        return await repeat(known, ask, TOLERANCE), len(asked) - len(calls)

    async def main():
        return [await trial(Random(seed)) for seed in range(trials)]

    return asyncio.run(main())


@pytest.mark.parametrize(("models", "noise"), [(2, 0), (2, 0.1), (3, 0.05)])
def test_models_that_take_turns_are_told_from_noise(models, noise):
    assert sum(found.alternates for found, _ in repetitions(models, noise, 4, 40)) >= 37


@pytest.mark.parametrize("options", [2, 4])
@pytest.mark.parametrize(("noise", "step"), [(0.3, 0), (1, 0), (3, 0), (0.15, 0.25), (0.6, 0.5)])
def test_noise_is_not_taken_for_other_models_even_if_rounding_makes_values_recur(noise, step, options):
    alarms = [found for found, _ in repetitions(1, noise, options, 60, step) if found.difference]
    assert len(alarms) <= 1 and not any(found.alternates for found in alarms)


def test_a_steady_server_is_asked_each_call_once():
    assert {calls for _, calls in repetitions(1, 0.03, 4, 40)} == {8}
