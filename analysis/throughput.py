"""How full a simulated server is kept, what each call costs the client, and whether any is sent twice.

    python analysis/throughput.py [--baseline CHECKOUT] [--jobs NAME ...] [--repeats N] [--replicas N ...]

The servers are other processes, with 64 slots in all and by default 200 ms a call. Four items share three
images. These are JPEG files of a texture with a photograph's detail and file size: 768 x 576, which fits the
default `max_side`, or larger where the job's name says so. Every job gets a new server and an empty image
cache, except that `again` repeats `first` with its cache. In `known`, all the items share 24 images, so
nearly every call is about images that the client and the server have seen. `plain` sends one call at a time,
and encodes its images for each. A study is timed up to its last progress report, which leaves out the
writing of its report.

With --baseline, each job is also run with the package in another checkout, against the same kind of server.
The two take turns at going first. They may make different numbers of calls, so compare the other columns.
"""

import argparse
import base64
import io
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from urllib.request import Request, urlopen

import numpy as np
from PIL import Image

# The jobs use the public API alone, so that they run against any release.
import evolve

SLOTS = 64
THIS_CHECKOUT = Path(__file__).resolve().parent.parent


def write_data(folder, items, size, sets=None):
    """Write items whose images are different parts of one texture. They take turns among `sets`, if given."""
    # Not public, so it is imported only in the main process, which uses this checkout.
    from evolve.models.simulated.items import write_items

    data = write_items(folder, items)
    rows = [json.loads(line) for line in data.read_text().splitlines()]
    for index, row in enumerate(rows):
        row["images"] = [f"images/{index % sets if sets else row['group']}-{frame}.jpg" for frame in range(3)]
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    paths, (width, height) = sorted({folder / path for row in rows for path in row["images"]}), size
    whole = texture(width + len(paths) // 32 + 1, height + 32)
    for index, path in enumerate(paths):
        left, top = divmod(index, 32)
        whole.crop((left, top, left + width, top + height)).save(path, quality=90)
    return data


def texture(width, height):
    """Return noise with as much contrast at each scale as at any other, as in natural images."""
    rng, total = np.random.default_rng(0), np.full((height, width, 3), 128.0)
    for scale in 2 ** np.arange(9):
        shape = height // scale + 2, width // scale + 2
        noise = rng.normal(128, 12, (*shape, 1)) + rng.normal(0, 4, (*shape, 3))
        layer = Image.fromarray(noise.clip(0, 255).astype(np.uint8))
        total += np.asarray(layer.resize((width, height), Image.Resampling.BICUBIC)) - 128.0
    return Image.fromarray(total.clip(0, 255).astype(np.uint8))


@contextmanager
def servers(data, replicas, latency):
    command = [sys.executable, "-m", "evolve.models.simserver", data]
    command += ["--slots", str(SLOTS // replicas), "--latency", str(latency)]
    with ExitStack() as stack:
        urls = []
        for _ in range(replicas):
            server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(server.terminate)
            urls.append(server.stdout.readline().strip())
        yield urls


def one_at_a_time(data, out, urls, progress):
    for line in data.read_text().splitlines()[:25]:
        item, parts = json.loads(line), []
        for path in item["images"]:
            Image.open(data.parent / path).save(buffer := io.BytesIO(), "jpeg", quality=90)
            image = f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
            parts.append({"type": "image_url", "image_url": {"url": image}})
        options = "".join(f"\n{x}. {option}" for x, option in zip("ABCD", item["options"], strict=True))
        parts.append({"type": "text", "text": f"Question: {item['question']}{options}"})
        body = {"model": "simulated", "messages": [{"role": "user", "content": parts}], "max_tokens": 1}
        headers = {"Content-Type": "application/json"}
        urlopen(Request(f"{urls[0]}/chat/completions", json.dumps(body).encode(), headers)).close()


def evaluation(data, out, urls, progress):
    evolve.evaluate("order_vote", data, out, {"model": "simulated", "url": urls})


def profile_images(data):
    """Print the CPU time of each step in preparing an image that must be scaled down."""
    from evolve.data.images.sizes import scaled_size

    def timed(step, inputs):
        began = time.process_time()
        results = [step(each) for each in inputs]
        return results, 1000 * (time.process_time() - began) / len(inputs)

    def decoded(stored, draft=None):
        (image := Image.open(io.BytesIO(stored))).draft(None, draft)
        image.load()
        return image

    files, times = [path.read_bytes() for path in sorted(data.parent.glob("images/*"))[:30]], {}
    size = scaled_size(decoded(files[0]).size, 768)
    _, times["bare decoding"] = timed(lambda stored: decoded(stored).size, files)
    reduced, times["decoding at a reduced size"] = timed(lambda stored: decoded(stored, size), files)
    scaled, times["scaling"] = timed(lambda image: image.resize(size, Image.Resampling.BICUBIC), reduced)
    _, times["encoding"] = timed(lambda image: image.save(io.BytesIO(), "jpeg", quality=90), scaled)
    _, times["hashing twice"] = timed(sha256, 2 * files)
    times["hashing twice"] *= 2
    print(f"(CPU ms for one image: {', '.join(f'{name} {ms:.1f}' for name, ms in times.items())})")


def study(**keys):
    def work(data, out, urls, progress):
        settings = {"data": str(data), "answerer": {"model": "simulated", "url": urls}, **keys}
        (path := out.with_suffix(".yaml")).write_text(json.dumps(settings | {"split": {"random": True}}))
        evolve.run_study(path, out, progress=progress)

    return work


class Job(NamedTuple):
    title: str
    work: Callable
    size: tuple[int, int] = (768, 576)
    # The items, as a share of --items.
    share: float = 1
    # How many different sets of images there are, if not one for each four items.
    sets: int | None = None
    # Whether a baseline has to run it too.
    compared: bool = True


JOBS = {
    "plain": Job("one call at a time", one_at_a_time, compared=False),
    "first": Job("eval, first pass", evaluation),
    "again": Job("eval, images in the disk cache", evaluation),
    "known": Job("eval, known images", evaluation, sets=8),
    "720p": Job("eval, first pass, 1280 x 720", evaluation, (1280, 720), 0.5),
    "1080p": Job("eval, first pass, 1920 x 1080", evaluation, (1920, 1080), 0.25),
    "12mp": Job("eval, first pass, 4000 x 3000", evaluation, (4000, 3000), 0.125),
    "votes": Job("study, 2 rules x 2 seeds x 15", study(seeds=[0, 1], budgets=[15])),
    "vote": Job("study, order_vote x 25", study(strategies=["order_vote"], seeds=[0], budgets=[25])),
    "pipeline": Job("study, pipeline x 15", study(strategies=["pipeline"], seeds=[0], budgets=[15])),
    "pipelines": Job(
        "study, pipeline x 3 seeds x 10",
        study(strategies=["pipeline"], seeds=[0, 1, 2], budgets=[10]),
    ),
}
DEFAULT_JOBS = ["plain", "first", "known", "1080p", "pipeline", "pipelines"]


def run_job(name, checkout, data, *urls):
    """Run one job in this process, and print the CPU and wall-clock seconds that it took."""
    if Path(evolve.__file__).resolve().parent.parent != Path(checkout):
        sys.exit(f"Python imported {evolve.__file__}, which is not in the checkout {checkout}.")
    logging.getLogger("evolve").setLevel(logging.ERROR)
    # Modules that are loaded on first use are loaded now, so that imports are not timed.
    import_module("aiohttp")
    for function in ("evaluate", "run_study"):
        getattr(evolve, function)
    out, reports = Path(tempfile.mkdtemp(dir=Path(data).parent)), []

    def clocks():
        return np.array([time.process_time(), time.monotonic()])

    began = clocks()
    JOBS[name].work(Path(data), out, list(urls), lambda progress: reports.append(clocks()))
    print(*(reports[-1] if reports else clocks()) - began)


def measure(name, label, checkout, image_cache, data, replicas, latency):
    """Run one job in a new process that imports the package from `checkout`, and print its row."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "EVOLVE_CACHE": image_cache}
    with servers(data, replicas, latency) as urls:
        command = [sys.executable, __file__, "--run-job", name, checkout, data, *urls]
        cpu, wall = map(float, subprocess.check_output(command, env=environment, text=True).split())
        stats = [json.load(urlopen(url.replace("/v1", "/stats"))) for url in urls]
    calls, busy, twice = (sum(s[key] for s in stats) for key in ("answered", "busy_seconds", "duplicates"))
    uploads = sum(s["uploads"] for s in stats)
    span = max(s["last"] for s in stats) - min(s["first"] for s in stats)
    print(
        f"{JOBS[name].title:34}{label:10}{replicas:9}{calls:8,}{busy / SLOTS / span:8.1%}"
        f"{busy / SLOTS / wall:14.1%}{1000 * cpu / calls:9.2f}{twice:7}{uploads:9,}{wall:9.1f}",
        flush=True,
    )


def measure_all(names, data_for, checkouts, replicas, latency, repeat):
    """Run each job once with each checkout."""
    warm = {}
    for turn, name in enumerate(names, start=repeat):
        job = JOBS[name]
        data = data_for(job.size, job.share, job.sets)
        for label in sorted(checkouts, reverse=turn % 2 == 1) if job.compared else ["this"]:
            image_cache = warm[label] if name == "again" else tempfile.mkdtemp(dir=data.parent)
            measure(name, label, checkouts[label], image_cache, data, replicas, latency)
            if name == "first":
                warm[label] = image_cache


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT", help="another checkout to compare with")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=DEFAULT_JOBS, help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=1, help="how often to run each job")
    parser.add_argument("--items", type=int, default=1600)
    parser.add_argument("--latency", type=float, default=0.2, help="the seconds that a call takes")
    parser.add_argument("--replicas", type=int, nargs="+", default=[1], help="the numbers of servers")
    parser.add_argument("--run-job", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.run_job:
        return run_job(*args.run_job)
    checkouts = {"this": THIS_CHECKOUT}
    if args.baseline:
        if not (args.baseline / "evolve/__init__.py").is_file():
            parser.error(f"{args.baseline} is not a checkout of vqa-evolve: it has no evolve package.")
        checkouts["baseline"] = args.baseline.resolve()
    names = [name for name in JOBS if name in args.jobs or (name == "first" and "again" in args.jobs)]
    with tempfile.TemporaryDirectory() as folder:

        @cache
        def data_for(size, share, sets):
            data = write_data(Path(tempfile.mkdtemp(dir=folder)), round(args.items * share), size, sets)
            sizes = [path.stat().st_size for path in data.parent.glob("images/*")]
            print(f"({len(sizes):,} files of {size[0]} x {size[1]} and {np.mean(sizes) / 1000:,.0f} kB)")
            if max(size) > 768:
                profile_images(data)
            return data

        columns = "replicas   calls    used with start-up   CPU ms  twice  uploads  seconds"
        print(f"{'Simulated':34}{'checkout':10} {columns}")
        for repeat in range(args.repeats):
            for replicas in args.replicas:
                measure_all(names, data_for, checkouts, replicas, args.latency, repeat)


if __name__ == "__main__":
    main()
