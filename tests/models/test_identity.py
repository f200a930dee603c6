import asyncio
from hashlib import sha256
from io import BytesIO
from random import Random

import pytest
from PIL import Image

from evolve.models.identity import TOLERANCE, fingerprint_replies, repeat, take_fingerprint
from evolve.models.types import Reply


def sampler(weights, rng):
    async def ask(call):
        return Reply(rng.choices("ABCD", weights)[0])

    return ask


def alarms(before, after, trials):
    async def trial(rng):
        known = fingerprint_replies(await take_fingerprint(sampler(before, rng), "", pictured=False))
        return (await repeat(known, sampler(after, rng), TOLERANCE)).drift > TOLERANCE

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
