"""Whether the `openai` client and an Inspect task get from `evolve endpoint` the answers that `predict` gave.

    python analysis/endpoint_clients.py URL ITEMS.jsonl PREDICTIONS.jsonl

It needs the packages `openai` and `inspect-ai`, and not this one. The items are in the item format.
"""

import json
import os
import sys
import tempfile
from base64 import b64encode
from pathlib import Path
from string import ascii_uppercase

KEY = os.environ.get("EVOLVE_ENDPOINT_KEY", "none")


def with_openai(url, items, stream):
    from openai import OpenAI

    client = OpenAI(base_url=url, api_key=KEY, max_retries=0)
    [model] = client.models.list()
    for item in items:
        urls = [f"data:image/jpeg;base64,{b64encode(path.read_bytes()).decode()}" for path in item["images"]]
        options = map("{}. {}".format, ascii_uppercase, item["options"])
        parts = [{"type": "image_url", "image_url": {"url": each}} for each in urls]
        parts.append(
            {"type": "text", "text": "\n".join([item["question"], *options, "Reply with a letter."])}
        )
        reply = client.chat.completions.create(
            model=model.id, messages=[{"role": "user", "content": parts}], stream=stream
        )
        messages = [chunk.choices[0].delta for chunk in reply] if stream else [reply.choices[0].message]
        yield item["id"], "".join(message.content or "" for message in messages)


def with_inspect(url, items, cot):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
    from inspect_ai.scorer import choice
    from inspect_ai.solver import multiple_choice

    def sample(item):
        content = [
            *(ContentImage(image=str(path)) for path in item["images"]),
            ContentText(text=item["question"]),
        ]
        return Sample([ChatMessageUser(content=content)], item["options"], item["answer"], item["id"])

    os.environ |= {"EVOLVE_BASE_URL": url, "EVOLVE_API_KEY": KEY}
    task = inspect_ai.Task(list(map(sample, items)), solver=multiple_choice(cot=cot), scorer=choice())
    with tempfile.TemporaryDirectory() as logs:
        [log] = inspect_ai.eval(task, "openai-api/evolve/winner", log_dir=logs, display="none", max_retries=0)
        if log.error:
            sys.exit(log.error.message)
        print(f"Inspect's accuracy: {log.results.scores[0].metrics['accuracy'].value:.1%}")
        return [(each.id, each.scores["choice"].answer) for each in log.samples]


def main(url, data, predictions):
    expected = {row["id"]: row["prediction"] for row in map(json.loads, predictions.read_text().splitlines())}
    rows = (row for row in map(json.loads, data.read_text().splitlines()) if row["id"] in expected)
    items = [row | {"images": [data.parent / path for path in row["images"]]} for row in rows]
    for name, ask, variant in (
        ("openai", with_openai, False),
        ("openai, streaming", with_openai, True),
        ("Inspect", with_inspect, False),
        ("Inspect, chain of thought", with_inspect, True),
    ):
        same = sum(expected[id_] == letter for id_, letter in ask(url, items, variant))
        print(f"{name}: {same} of {len(expected)} letters agree with predict's")


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
