import json
import os
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from evolve.errors import InputError, RunError
from evolve.records.folder import open_study
from evolve.study.results import rows_of
from evolve.study.run import run_study, search_study
from evolve.study.serve import serve_study
from evolve.study.settings import load_study
from evolve.study.status import study_status


def starts(home):
    file = home / "starts.jsonl"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def flag(start, name):
    return start["argv"][start["argv"].index(name) + 1]


def all_gone(home):
    pids = ",".join(str(pid) for start in starts(home) for pid in start["pids"])
    assert pids
    states = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True).stdout.split()
    return all(state.startswith("Z") for state in states)


def status(url, key=None):
    connection = HTTPConnection("127.0.0.1", urlsplit(url).port)
    connection.request("GET", "/v1/models", headers={"Authorization": f"Bearer {key}"} if key else {})
    try:
        return connection.getresponse().status
    finally:
        connection.close()


def test_two_models_get_their_flags_and_the_gpus_that_slurm_gave(
    home, write_study, fake_vllm, monkeypatch, until
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-e,GPU-f,GPU-g")
    answerer = fake_vllm(tensor_parallel=2, context=4096, args="--seed 3 -cc '{\"a\": 1}'") | {
        "revision": "v2"
    }
    with serve_study(write_study(answerer=answerer, proposer=fake_vllm(name="llm"))) as served:
        assert [status(url) for url in served.urls.values()] == [200, 200]
        assert served.key_file is None
    first, second = starts(home)
    assert first["argv"] == [
        *("serve", "vlm", "--served-model-name", "vlm", "--revision", "v2", "--host", "127.0.0.1"),
        *("--port", str(urlsplit(served.urls["answerer"]).port), "--max-model-len", "4096"),
        *("--limit-mm-per-prompt", '{"image": 3, "video": 0}'),
        *("--tensor-parallel-size", "2", "--data-parallel-size", "1"),
        *("--enable-prompt-tokens-details", "--disable-uvicorn-access-log", "--interleave-mm-strings"),
        *("--seed", "3", "-cc", '{"a": 1}'),
    ]
    assert json.loads(flag(second, "--limit-mm-per-prompt"))["image"] == 0
    assert (first["CUDA_VISIBLE_DEVICES"], second["CUDA_VISIBLE_DEVICES"]) == ("GPU-e,GPU-f", "GPU-g")
    until(lambda: all_gone(home))


def test_a_pipeline_gets_more_images_and_free_memory_on_every_answering_model(home, write_study, fake_vllm):
    study = load_study(
        write_study(answerer=fake_vllm(), models={"large": fake_vllm(name="big")}, strategies=["pipeline"])
    )
    with serve_study(study) as served:
        assert served.study.models["large"].url == (served.urls["large"],)
        assert served.urls["large"] != served.urls["answerer"]
    # Three frames, and five pictures of each.
    assert [json.loads(flag(start, "--limit-mm-per-prompt"))["image"] for start in starts(home)] == [15, 15]
    assert [flag(start, "--gpu-memory-utilization") for start in starts(home)] == ["0.8", "0.8"]


def test_a_healthy_servers_warnings_of_slow_kernels_are_repeated(write_study, fake_vllm, caplog):
    with serve_study(write_study(answerer=fake_vllm("slow kernels"))):
        assert [message.partition("says: ")[2] for message in caplog.messages if "says: " in message] == [
            "FlashInfer kernels are disabled: no nvcc.",
            "FlashInfer's precompiled kernels are missing",
        ]


def test_a_server_that_dies_is_restarted_and_the_result_is_the_same(home, write_study, fake_vllm, caplog):
    study = write_study(answerer=fake_vllm("dies", host="0.0.0.0"))
    for out in ("hurt", "well", "well"):
        search_study(study, home / out)
    # Two for the first, one for the second, and none where there was no work.
    assert len(starts(home)) == 3
    assert "illegal memory access" in caplog.text
    assert rows_of(open_study(home / "hurt")) == rows_of(open_study(home / "well")) != []
    key = starts(home)[0]["VLLM_API_KEY"].encode()
    assert not any(key in file.read_bytes() for file in (home / "hurt").rglob("*") if file.is_file())


def test_a_server_that_stays_dead_stops_the_study_and_is_named(home, write_study, fake_vllm, until):
    with pytest.raises(RunError, match=r"(?s)answerer's server died.*illegal memory access.*resumes"):
        run_study(write_study(answerer=fake_vllm("dies", restarts=0)), home / "out")
    (run,) = study_status(home / "out").runs
    assert run.state == "failed"
    assert "illegal memory access" in run.error
    until(lambda: all_gone(home))


def test_a_failed_start_shows_the_root_cause(home, write_study, fake_vllm, until):
    with pytest.raises(RunError) as error, serve_study(write_study(answerer=fake_vllm("fails"))):
        pass
    assert str(error.value).splitlines()[1:4] == [
        "  torch.OutOfMemoryError: CUDA out of memory.",
        "  RuntimeError: Engine core initialization failed. See root cause above.",
        "  The server exited with status 1.",
    ]
    assert "Lower `serve.context`" in str(error.value)
    until(lambda: all_gone(home))


def test_a_server_that_never_gets_healthy_is_given_up(write_study, fake_vllm):
    study = write_study(answerer=fake_vllm("hangs", startup=0.2))
    with pytest.raises(RunError, match=r"not healthy after 0\.2 s"), serve_study(study):
        pass


def test_beyond_loopback_a_key_is_made_and_kept_private(home, write_study, fake_vllm):
    before = dict(os.environ)
    with serve_study(write_study(answerer=fake_vllm(host="0.0.0.0"))) as served:
        key, url = served.key_file.read_text(), served.urls["answerer"]
        assert urlsplit(url).hostname == socket.gethostname().lower()
        assert (status(url), status(url, key)) == (401, 200)
        assert served.key_file.stat().st_mode & 0o077 == 0
    assert len(key) > 40
    assert key not in " ".join(starts(home)[0]["argv"]) + repr(served)
    assert not served.key_file.exists()
    assert dict(os.environ) == before


def test_a_container_that_drops_the_key_is_stopped(home, write_study, fake_vllm, until):
    study = write_study(answerer=fake_vllm("keyless", host="0.0.0.0"))
    with pytest.raises(RunError, match="answers without its key"), serve_study(study):
        pass
    until(lambda: all_gone(home))


@pytest.mark.parametrize(("number", "exit_status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 0)])
def test_no_process_outlives_the_command(home, write_study, fake_vllm, until, number, exit_status):
    command = [sys.executable, "-m", "evolve", "serve", write_study(answerer=fake_vllm()), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert status(json.loads(process.stdout.readline())["urls"]["answerer"]) == 200
            assert not all_gone(home)
        finally:
            process.send_signal(number)
        assert (process.stdout.read(), process.wait()) == (b"", exit_status)
    until(lambda: all_gone(home))


def test_a_taken_port_is_refused(write_study, fake_vllm):
    with socket.create_server(("127.0.0.1", 0)) as other:
        study = write_study(answerer=fake_vllm(port=other.getsockname()[1]))
        with pytest.raises(InputError, match="leave `port` out"), serve_study(study):
            pass


def test_a_missing_vllm_is_found_out_before_any_server_starts(home, write_study, fake_vllm):
    study = write_study(answerer=fake_vllm(), proposer=fake_vllm(name="llm", command="no-such-vllm"))
    with pytest.raises(InputError, match=r"proposer.serve.*pip install '.\[vllm\]'"):
        run_study(study, home / "out")
    assert starts(home) == []
