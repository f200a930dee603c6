"""Scoring the text of options on vLLM's route for tokens, against its route for chat.

    python analysis/option_routes.py URL MODEL [--items 3]

The server needs --enable-scale-out, from vLLM 0.34. An item has two new images and six options. They are
encoded first under another system message, so both routes find their encodings and neither finds a prompt.
"""

import argparse
import asyncio
import io
import secrets
import time

from PIL import Image

from evolve.concurrency import gather
from evolve.data.images.picture import Picture
from evolve.models.open import make_backend, started
from evolve.models.settings import ModelSettings
from evolve.models.types import Call, Message

QUESTION = "Question: What do these two pictures show?\nReply with a short answer in words."
OPTIONS = (
    "coloured patches",
    "a chest X-ray",
    "3 red squares",
    "a café at night",
    "nothing",
    "blurred light, no object",
)


def new_picture():
    Image.frombytes("RGB", (4, 4), secrets.token_bytes(48)).resize((512, 512)).save(
        file := io.BytesIO(), "JPEG"
    )
    return Picture(secrets.token_hex(), file.getvalue(), "image/jpeg")


async def timed(name, settings, calls):
    async with started(make_backend(settings)) as model:
        await model.features()
        began = time.monotonic()
        replies = await gather(map(model.complete, calls))
        seconds = time.monotonic() - began
    print(f"{name:20}{seconds:7.1f} s", flush=True)
    return replies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("--items", type=int, default=3)
    args = parser.parse_args()
    settings = ModelSettings(model=args.model, url=args.url)
    openings = [{}, {"prefix": "Answer:"}, {"prefix": "Answer:", "thought": "The colours blend."}]
    calls = [
        Call(
            (Message("user", (new_picture(), new_picture(), QUESTION)),),
            continuations=OPTIONS,
            **openings[n % 3],
        )
        for n in range(args.items)
    ]
    encoding = [Call((Message("system", ("Look.",)), *call.messages), max_tokens=1) for call in calls]
    asyncio.run(timed("encoding the images", settings, encoding))
    ours = asyncio.run(timed("route for tokens", settings, calls))
    # A field of the user's own, even with its default value, keeps the calls on the route for chat.
    plain = asyncio.run(
        timed("route for chat", settings.model_copy(update={"extra_body": {"priority": 0}}), calls)
    )
    pairs = [
        pair for a, b in zip(ours, plain, strict=True) for pair in zip(a.logprobs, b.logprobs, strict=True)
    ]
    same = [reply.lengths for reply in ours] == [reply.lengths for reply in plain]
    most, tokens = max(abs(a - b) for a, b in pairs), "the same" if same else "other"
    print(f"{len(pairs)} scores from {min(pairs)[0]:.1f} to {max(pairs)[0]:.1f}", end=" ")
    print(f"differ by at most {most:.6f}, and have {tokens} tokens.")


if __name__ == "__main__":
    main()
