import asyncio
import json
import subprocess
import sys
from urllib.request import urlopen

import aiohttp
from typer.testing import CliRunner

from evolve.models import simserver
from evolve.models.simulated.server import SimServer
from evolve.models.types import Reply


def post(server, texts):
    async def one(session, text):
        body = {"model": "simulated", "messages": [{"role": "user", "content": text}]}
        async with session.post(f"{server.url}/chat/completions", json=body) as response:
            return response.status

    async def main():
        async with server, aiohttp.ClientSession() as session:
            return await asyncio.gather(*(one(session, text) for text in texts))

    return asyncio.run(main())


def test_it_counts_duplicates_and_queues_beyond_its_slots():
    server = SimServer(lambda call: Reply("A"), slots=2, latency=0.0625)
    assert post(server, "abca") == [200] * 4
    stats = server.stats
    assert (stats.requests, stats.answered, stats.duplicates, stats.busy_seconds) == (4, 4, 1, 0.25)
    assert 0 < stats.utilisation(2) <= 1.01


def test_the_seed_decides_which_requests_fail_whatever_their_order():
    def statuses(texts, seed):
        return post(SimServer(lambda call: Reply("A"), error_rate=0.3, seed=seed), texts)

    texts = [str(number) for number in range(60)]
    first = statuses(texts, 1)
    assert first == statuses(texts[::-1], 1)[::-1] != statuses(texts, 2)
    assert 8 <= first.count(500) <= 28


def test_the_command_prints_its_url_and_stops_cleanly(tmp_path):
    item = {"id": "q", "question": "Which?", "options": ["x", "y"], "answer": "B", "images": []}
    (data := tmp_path / "items.jsonl").write_text(json.dumps(item))
    (landscape := tmp_path / "landscape.yaml").write_text("ability: 9")
    command = [
        sys.executable,
        "-m",
        "evolve.models.simserver",
        data,
        "--slots",
        "3",
        "--landscape",
        landscape,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            turn = {"role": "user", "content": "Question: Which?\nA. x\nB. y"}
            body = json.dumps({"model": "simulated", "messages": [turn]}).encode()
            with urlopen(f"{url}/chat/completions", body) as response:
                assert json.load(response)["choices"][0]["message"]["content"] == " B"
            with urlopen(url.removesuffix("/v1") + "/stats") as response:
                stats = json.load(response)
        finally:
            process.terminate()
    assert (stats["answered"], stats["slots"], process.returncode) == (1, 3, 0)


def test_the_command_takes_several_faults_and_refuses_an_unknown_one(tmp_path, monkeypatch):
    async def serve(server):
        served.append(server.faults)

    item = {"id": "q", "question": "Which?", "options": ["x", "y"], "answer": "B", "images": []}
    (data := tmp_path / "items.jsonl").write_text(json.dumps(item))
    served = []
    monkeypatch.setattr(simserver, "_serve", serve)
    for flags in ("", "--faults 429", "--faults 429 drop --slots 2"):
        assert CliRunner().invoke(simserver.app, [str(data), *flags.split()]).exit_code == 0
    assert served == [("500",), ("429",), ("429", "drop")]
    refused = CliRunner().invoke(simserver.app, [str(data), "--faults", "429", "slow"])
    assert (refused.exit_code, "no fault 'slow'" in refused.output) == (2, True)
