"""The prompt tokens and image encodings that vLLM's scheduler computes for our calls, as on Qwen3.5.

    python analysis/prompt_tokens.py PYTHON_WITH_VLLM [--baseline CHECKOUT] [--jobs NAME ...]

The figures are computed, and not measured on a GPU. Each job runs `evaluate` or `run_study` over HTTP against
`scheduler_server.py`, which starts with empty caches. So the requests, their order and what each waits for
are the package's own, with its probes. An item has four images of 768 x 576, a question, and six options.
"""

import argparse
import json
import logging
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import urlopen

from PIL import Image

# The jobs use the public API alone, so that they run against any release.
import evolve

HERE = Path(__file__).resolve().parent
_WORDS = "left right upper lower small large dense pale round mass lobe vessel margin lesion fluid wall"
WORDS = _WORDS.split()
# What `evolve run` passes as --prefix-match-unit and --encoder-cache-size, and what commit 408be10 passed.
FLAGS, BASELINE_FLAGS = {"unit": 8, "encoder_cache": 65536}, {"unit": 16}
THINK = {"tokens": 256}
# Each job's reading, its number of items, and whether the options name frames.
JOBS = {
    "letters": ({}, 128, False),
    "two orders": ({"views": 2}, 128, False),
    "six orders": ({"views": 6}, 128, False),
    "option_text": ({"score": "option_text"}, 128, False),
    "verify": ({"score": "verify"}, 128, False),
    "presence": ({"score": "presence"}, 128, False),
    "content": ({"score": "content"}, 128, False),
    "agreement": ({"score": "agreement"}, 128, True),
    "reasoned": ({"score": "reasoned", "think": THINK | {"samples": 4}}, 128, False),
    "thinking, long queue": ({"think": THINK}, 192, False),
    "study": (None, 32, False),
}


def write_data(folder, items, name_frames):
    rng, rows = random.Random(0), []
    for number in range(items):
        images = [f"{number}-{frame}.jpg" for frame in range(4)]
        for frame, name in enumerate(images):
            cells = random.Random(4 * number + frame).randbytes(3 * 12 * 9)
            Image.frombytes("RGB", (12, 9), cells).resize((768, 576), Image.Resampling.NEAREST).save(
                folder / name
            )
        options = [" ".join(rng.sample(WORDS, rng.randint(3, 7))) for _ in range(6)]
        question = f"Which finding best explains the {' '.join(rng.choices(WORDS, k=20))}?"
        if name_frames:
            question, options = "Which image differs from the others?", [f"Image {n}" for n in (1, 2, 3, 4)]
        answer = rng.choice("ABCD")
        rows.append(
            {"id": str(number), "question": question, "options": options, "answer": answer, "images": images}
        )
    (data := folder / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return data


def run_job(name, checkout, data, url):
    if Path(evolve.__file__).resolve().parent.parent != Path(checkout):
        sys.exit(f"Python imported {evolve.__file__}, which is not in the checkout {checkout}.")
    logging.getLogger("evolve").setLevel(logging.ERROR)
    model, out = {"model": "qwen", "url": f"{url}/v1"}, Path(tempfile.mkdtemp(dir=Path(data).parent))
    file = out.with_suffix(".yaml")
    if (reading := JOBS[name][0]) is None:
        keys = {"strategies": ["pipeline"], "seeds": [0], "budgets": [5], "split": {"random": True}}
        file.write_text(json.dumps({"data": data, "answerer": model, **keys}))
        evolve.run_study(file, out)
        return
    file.write_text(json.dumps({"rule": "pipeline", "readings": [reading]}))
    try:
        evolve.evaluate(file, data, out, model)
    except evolve.InputError as error:
        # An earlier release may lack this kind of reading.
        if Path(checkout) == HERE.parent or "score" not in str(error):
            raise


def measure(name, checkout, data, url, card):
    """Run a job with the package in `checkout`, and return its columns."""
    flags = FLAGS if checkout == HERE.parent else BASELINE_FLAGS
    urlopen(f"{url}/restart", json.dumps(flags | {"card": card}).encode()).close()
    environment = os.environ | {"PYTHONPATH": str(checkout), "EVOLVE_CACHE": str(data.parent / "cache")}
    subprocess.run(
        [sys.executable, __file__, "--run-job", name, checkout, data, url], env=environment, check=True
    )
    totals, items = json.load(urlopen(f"{url}/totals")), JOBS[name][1]
    if "requests" not in totals:
        return f"{'no such reading':>44}"
    tokens, least = totals["tokens"] / items, totals["least tokens"] / items
    encodings = totals["encodings"] / totals["least encodings"]
    requests, milliseconds = totals["requests"] / items, 1000 * totals["seconds"] / items
    counts = f"{requests:9.1f}{least:9,.0f}{tokens:9,.0f}"
    return f"{counts}{tokens / least:7.2f}{encodings:10.2f}{milliseconds:10,.0f}"


def main():
    if sys.argv[1:2] == ["--run-job"]:
        return run_job(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("python", help="a Python that can import vLLM 0.36")
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT", help="another checkout to compare with")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--card", type=int, choices=(40, 80), default=40, help="the GB of the GPU")
    args = parser.parse_args()
    checkouts = {"this": HERE.parent} | ({"baseline": args.baseline.resolve()} if args.baseline else {})
    with subprocess.Popen(
        [args.python, HERE / "scheduler_server.py"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(line for line in server.stdout if line.startswith("http")).strip()
            print("Computed, not measured on a GPU. Encodings are for one image, and the rest for one item.")
            print(f"{'':22}{'checkout':9} requests  minimum   tokens  ratio encodings engine ms")
            for name in args.jobs:
                with tempfile.TemporaryDirectory() as folder:
                    data = write_data(Path(folder), *JOBS[name][1:])
                    for label, checkout in checkouts.items():
                        print(
                            f"{name:22}{label:9}{measure(name, checkout, data, url, args.card)}", flush=True
                        )
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
