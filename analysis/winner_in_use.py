"""`Predictor` and `evolve endpoint` beside `predict`.

    python analysis/winner_in_use.py throughput [--items 1280] [--latency 0.5] [--strategy fixed]
    python analysis/winner_in_use.py memory [--items 100000]
    python analysis/winner_in_use.py agreement STUDY_FOLDER

The first two use the simulated server. The last asks the study's own model, in process, about the test part.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from base64 import b64encode
from contextlib import contextmanager
from math import exp
from pathlib import Path
from random import Random
from urllib.request import urlopen

import aiohttp
from throughput import servers, write_data

import evolve
from evolve.models.simulated.items import write_items
from evolve.records.folder import open_study

CLIENTS = 64


@contextmanager
def endpoint(strategy, model):
    """Yield the URL of `evolve endpoint`, in a process of its own."""
    words = [sys.executable, "-m", "evolve", "endpoint", strategy, "--port", "0", "--model", model["model"]]
    words += ["--model-settings", json.dumps(model)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+/v1", next(line for line in process.stderr if "Serving" in line))[0]
        finally:
            process.terminate()


def request(item):
    """Return an item as VLMEvalKit words it."""
    urls = [f"data:image/jpeg;base64,{b64encode(image.read()).decode()}" for image in item.images]
    options = "".join(f"{letter}. {text}\n" for letter, text in zip(item.letters, item.options, strict=True))
    text = f"Question: {item.question}\nOptions:\n{options}"
    text += "Please select the correct answer from the options above."
    parts = [
        *({"type": "image_url", "image_url": {"url": url}} for url in urls),
        {"type": "text", "text": text},
    ]
    body = {"messages": [{"role": "user", "content": parts}], "logprobs": True, "top_logprobs": 20}
    return json.dumps(body).encode()


async def in_clients(work, values, clients=CLIENTS):
    """Do `work` on each value, with each client taking the next as soon as it is free."""

    async def client():
        for value in left:
            await work(value)

    left = iter(values)
    await asyncio.gather(*(client() for _ in range(clients)))


async def ask_endpoint(url, requests, clients=CLIENTS):
    """Return the letter and the probabilities that the endpoint gives for each request, by id."""

    async def post(id_):
        async with session.post(f"{url}/chat/completions", data=requests[id_]) as response:
            [choice] = (await response.json())["choices"]
        top = choice["logprobs"]["content"][0]["top_logprobs"]
        answers[id_] = choice["message"]["content"], {each["token"]: exp(each["logprob"]) for each in top}

    answers, headers = {}, {"Content-Type": "application/json"}
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
        await in_clients(post, requests, clients)
    return answers


def predicted(result):
    rows = map(json.loads, result.predictions.read_text().splitlines())
    return {row["id"]: (row["prediction"], row["probabilities"]) for row in rows}


def compared(answers, expected):
    same = sum(answers[id_][0] == letter for id_, (letter, _) in expected.items())
    gap = max(abs(answers[id_][1][x] - p) for id_, (_, own) in expected.items() for x, p in own.items())
    return f"{same} of {len(expected)} letters agree with predict's, and probabilities within {gap:.5f}"


def throughput(options, folder):
    count = options.items or 1280
    data = write_data(folder / "data", count, (768, 576))
    requests = {item.id: request(item) for item in evolve.read_items(data)}

    def rate(url):
        stats = json.load(urlopen(url.replace("/v1", "/stats")))
        return count / (stats["last"] - stats["first"]), stats["answered"]

    with servers(data, 1, options.latency) as [url]:
        model = {"model": "simulated", "url": url}
        expected = predicted(evolve.predict(options.strategy, data, folder / "out", model))
        baseline, calls = rate(url)
    print(f"predict: {baseline:.1f} items/s, {calls} calls")
    with servers(data, 1, options.latency) as [url], endpoint(options.strategy, model | {"url": url}) as own:
        answers = asyncio.run(ask_endpoint(own, requests))
        ours, calls = rate(url)
    print(
        f"endpoint: {ours:.1f} items/s ({ours / baseline:.1%}), {calls} calls; {compared(answers, expected)}"
    )


def memory(options, folder):
    """Ask questions whose text, options and image are all new, and print the resident memory as it goes."""

    async def one(number):
        image = b"P5 32 32 255\n" + Random(number).randbytes(32 * 32)
        await ask.acall(
            f"Which is number {number}?", [f"{word} {number}" for word in ("this", "that")], [image]
        )
        if (number + 1) % (count // 10) == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            print(
                f"{number + 1:,} questions: {pages * os.sysconf('SC_PAGESIZE') / 2**20:.0f} MiB", flush=True
            )

    count, began = options.items or 100_000, time.process_time()
    with (
        servers(write_items(folder / "data", 1), 1, 0) as [url],
        evolve.Predictor(options.strategy, {"model": "simulated", "url": url}) as ask,
    ):
        asyncio.run(in_clients(one, range(count)))
    print(f"{1000 * (time.process_time() - began) / count:.2f} ms of CPU a question")
    print("Files written:", len(list((folder / "cache").rglob("*"))))


def agreement(options, folder):
    study = open_study(options.study)
    source, model = study.record.data_source.resolved(options.study), study.record.settings["answerer"]
    # Copies, so that the study does not record this as a use of its test part.
    for name in "report/winner.yaml", "split.json":
        (folder / Path(name).name).write_bytes((options.study / name).read_bytes())
    winner = folder / "winner.yaml"
    result = evolve.predict(winner, source, folder / "out", model, split=folder / "split.json")
    expected = predicted(result)
    test = [item for item in evolve.read_items(source) if item.id in expected]
    print(f"predict: {result.calls} calls")
    with evolve.Predictor(winner, model) as ask:
        given = {i.id: ask(i.question, i.options, [image.read() for image in i.images]) for i in test}
    print(
        "Predictor:", compared({id_: (a.prediction, a.probabilities) for id_, a in given.items()}, expected)
    )
    with endpoint(str(winner), model) as url:
        answers = asyncio.run(ask_endpoint(url, {item.id: request(item) for item in test}, clients=4))
    print("endpoint:", compared(answers, expected))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    jobs = {job.__name__: job for job in (throughput, memory, agreement)}
    parser.add_argument("job", choices=jobs)
    parser.add_argument("study", type=Path, nargs="?")
    parser.add_argument("--items", type=int)
    parser.add_argument("--latency", type=float, default=0.5)
    parser.add_argument("--strategy", default="fixed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EVOLVE_CACHE"] = str(Path(scratch) / "cache")
        jobs[arguments.job](arguments, Path(scratch))
