"""Stands in for `vllm serve`: the simulated server, on loopback whatever --host says."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

FAILURE = """\
INFO 01-01 00:00:00 [model.py:1] Resolved architecture
(EngineCore pid=7) ERROR 01-01 00:00:01 [core.py:9] Traceback (most recent call last):
(EngineCore pid=7) ERROR 01-01 00:00:01 [core.py:9] torch.OutOfMemoryError: CUDA out of memory.
{frames}(APIServer pid=6) RuntimeError: Engine core initialization failed. See root cause above.
""".format(frames='(APIServer pid=6)   File "api_server.py", line 1, in run\n' * 60)


def flag(name):
    return sys.argv[sys.argv.index(name) + 1]


async def serve(mode, starts):
    from evolve.data.reader import read_items
    from evolve.models.simulated.model import Simulator
    from evolve.models.simulated.server import SimServer

    answer = Simulator(read_items("items.jsonl")).answer
    key = None if mode == "keyless" else os.environ.get("VLLM_API_KEY")
    server = SimServer(answer, flag("--served-model-name"), int(flag("--port")), key=key)

    def fragile(call):
        if server.stats.requests > 20:
            print("RuntimeError: CUDA error: an illegal memory access", flush=True)
            os._exit(1)
        return answer(call)

    if mode == "dies" and starts == 1:
        server.answer = fragile
    async with server:
        await asyncio.Event().wait()


def main():
    mode = os.environ.get("FAKE_MODE")
    # Like an engine's worker that outlives its parent and ignores a polite request.
    worker = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 120"])
    seen = {name: os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "VLLM_API_KEY")}
    with Path("starts.jsonl").open("a") as file:
        print(json.dumps({"argv": sys.argv[1:], "pids": [os.getpid(), worker.pid], **seen}), file=file)
    if mode == "fails":
        sys.exit(FAILURE)
    if mode == "slow kernels":
        for warning in (
            "FlashInfer kernels are disabled: no nvcc.",
            "FlashInfer's precompiled kernels are missing",
        ):
            print(f"(EngineCore pid=7) WARNING 01-01 00:00:01 [flashinfer.py:9] {warning}\n" * 2, flush=True)
    if mode == "hangs":
        time.sleep(120)
    asyncio.run(serve(mode, len(Path("starts.jsonl").read_text().splitlines())))


if __name__ == "__main__":
    main()
