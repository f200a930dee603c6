import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from evolve.errors import InputError, RunError
from evolve.records.folder import open_study
from evolve.slurm.jobs import run_report, run_task
from evolve.slurm.launch import launch_study
from evolve.slurm.snapshot import snapshot_file
from evolve.study.checks.machine import require_machine
from evolve.study.plan import load_plan
from evolve.study.results import rows_of
from evolve.study.run import search_study


@pytest.fixture
def queue(tmp_path, program, monkeypatch):
    """A fake Slurm, which keeps each job's script and every call in a folder."""
    folder = tmp_path / "queue"
    folder.mkdir()
    (folder / "waiting").touch()
    monkeypatch.setenv("QUEUE", str(folder))
    note = 'cd "$QUEUE"; echo "${0##*/} $*" >>calls'
    program(
        "sbatch",
        f"{note}; id=$((100 + $(grep -c ^sbatch calls))); cat >$id.sh\n"
        "if grep -q nowhere $id.sh; then echo 'sbatch: error: invalid partition' >&2; exit 1; fi\n"
        'echo $id >>waiting; echo "$id;cluster"',
    )
    program("squeue", 'cat "$QUEUE/waiting"')
    program("scancel", note)
    program("scontrol", note)
    return folder


def calls(queue):
    return (queue / "calls").read_text().splitlines() if (queue / "calls").exists() else []


def environment(**more):
    return os.environ | {"SLURM_ARRAY_JOB_ID": "101", "SLURM_ARRAY_TASK_ID": "0"} | more


def test_a_dry_run_gives_the_scripts_and_writes_nothing(home, write_study, queue):
    slurm = {"partition": "gpu", "gpu_type": "a100", "time": "1-12", "at_once": 2, "options": "--comment=a b"}
    study = write_study(
        answerer={"model": "lab/vlm", "serve": {"tensor_parallel": 2}},
        proposer={"model": "lab/llm", "serve": True},
        strategies=["fixed", "order_vote", "prob_vote"],
        seeds=[0, 1, 2, 3, 4],
        slurm=slurm,
    )
    before = set(home.rglob("*"))
    launch = launch_study(study, home / "out", dry_run=True)
    assert (set(home.rglob("*")), calls(queue)) == (before, [])
    assert launch.tasks[1] == [f"order_vote/seed-{seed}" for seed in range(5)]
    for option in (
        "array=0-2%2",
        "gres=gpu:a100:3",
        "partition=gpu",
        "time=1-12",
        'comment="a b"',
        "requeue",
    ):
        assert f"#SBATCH --{option}\n" in launch.task_script
    assert "HF_HUB_OFFLINE=1" in launch.task_script
    assert "--gres" not in launch.report_script


def test_queued_jobs_ignore_later_edits_and_equal_a_local_run(home, write_study, queue, tmp_path):
    (home / "mine.yaml").write_text(
        "rule: order_vote\ninstructions: 'Say which: #1, or null?'\ncaption: ''\n"
    )
    ids = [f"s0-{n}" for n in range(24)]
    split = {"pool": ids[:12], "holdout": ids[12:18], "test": ids[18:]}
    (home / "parts.json").write_text(json.dumps({"splits": split}))
    study = write_study(
        strategies=["fixed", {"use": "mine.yaml", "mini": 6, "metadata": ["modality"]}],
        split="parts.json",
        protocol="paper",
        slurm={"runs_per_task": 1, "setup": ["export HF_TOKEN=hush", "pwd >where"]},
    )
    out = home / "out"
    search_study(study, home / "local")
    launch = launch_study(study, out)
    assert (launch.array_job, launch.report_job) == ("101", "102")
    logs = f"--output={home.parent}/it's a $(study) 5%%a/out/slurm/logs"
    tasks, report = (
        " ".join(line.split()[1] for line in script.splitlines() if line.startswith("#SBATCH"))
        for script in (launch.task_script, launch.report_script)
    )
    assert "--array=0-1" in tasks
    assert calls(queue) == [
        f"sbatch --parsable {tasks} {logs}/task-%A-%a.log",
        f"sbatch --parsable {report} {logs}/report-%j.log --dependency=afterany:101",
    ]
    for name in ("study.yaml", "mine.yaml", "parts.json"):
        (home / name).write_text("spoilt")

    subprocess.run(["bash", queue / "101.sh"], env=environment(), check=True)
    assert (home / "where").read_text() == f"{home}\n"
    run_task(out, 1, 2)
    assert run_report(out).runs == rows_of(open_study(home / "local"))

    moved = shutil.move(out, tmp_path / "moved")
    assert len(rows_of(open_study(moved))) == 2
    for file in filter(lambda path: path.is_file(), moved.rglob("*")):
        assert b"hush" not in file.read_bytes()
        assert bytes(tmp_path) not in file.read_bytes()


def test_a_second_launch_waits_for_the_first_and_then_takes_only_what_is_left(home, write_study, queue):
    study, out = write_study(seeds=[0, 1, 2], slurm={"runs_per_task": 1}), home / "out"
    launch_study(study, out)
    frozen = snapshot_file(out).read_text()
    with pytest.raises(RunError, match=r"already queued.*scancel 101 102"):
        launch_study(write_study(seeds=[0, 1, 2, 3], slurm={"runs_per_task": 1}), out)
    assert (len(calls(queue)), snapshot_file(out).read_text()) == (2, frozen)
    with pytest.raises(RunError, match=r"(?s)fixed/seed-2 +waiting.*0 of 3.*nothing to report"):
        run_report(out)

    run_task(out, 1, 3)
    with pytest.raises(RunError, match=r"(?s)1 of 3.*covers what is finished"):
        run_report(out)
    assert [row["seed"] for row in json.loads((out / "results.json").read_text())["runs"]] == [1]
    (queue / "waiting").write_text("")
    assert "#SBATCH --array=0,2-3\n" in launch_study(study, out).task_script


def test_a_refused_report_job_cancels_the_array_and_leaves_the_study_editable(home, write_study, queue):
    with pytest.raises(InputError, match=r"invalid partition.*nothing is queued"):
        launch_study(write_study(slurm={"report_options": "--partition=nowhere"}), home / "out")
    assert calls(queue)[-1] == "scancel 101"
    (queue / "waiting").write_text("")
    assert launch_study(write_study(search={"islands": 3}), home / "out").array_job == "103"


@pytest.mark.parametrize(
    ("task", "number", "restarts", "status", "requeued"),
    [
        ("exit 0", None, 0, 0, False),
        ("exit 1", None, 0, 1, False),
        ("kill -KILL $$", None, 1, 137, True),
        ("kill -KILL $$", None, 2, 137, False),
        ("", signal.SIGUSR1, 0, 1, True),
        ("", signal.SIGUSR1, 2, 1, False),
        ("", signal.SIGTERM, 0, 1, False),
    ],
)
def test_a_task_requeues_itself_only_when_killed_or_out_of_time(
    home, write_study, queue, program, monkeypatch, until, task, number, restarts, status, requeued
):
    working = "trap 'sleep 0.05; exit 1' TERM; touch working; while :; do sleep 0.02; done"
    monkeypatch.setattr("sys.executable", str(program("python", task or working)))
    script = launch_study(write_study(slurm={"requeues": 2}), home / "out", dry_run=True).task_script
    with subprocess.Popen(["bash", "-c", script], env=environment(SLURM_RESTART_COUNT=str(restarts))) as job:
        if number:
            until((home / "working").exists)
            job.send_signal(number)
    assert (job.returncode, calls(queue)) == (status, ["scontrol requeue 101_0"] * requeued)


def test_a_failing_set_up_line_ends_the_job(home, write_study):
    launch = launch_study(write_study(slurm={"setup": ["(exit 7)", "touch on"]}), home / "out", dry_run=True)
    assert subprocess.run(["bash", "-c", launch.task_script], env=environment()).returncode == 7
    assert not (home / "on").exists()


def test_the_status_after_a_failed_job_names_its_logs(home, write_study, queue):
    def printed(*words):
        command = [sys.executable, "-m", "evolve", *map(str, words)]
        return subprocess.run(command, cwd=home, capture_output=True, text=True, check=True).stdout

    assert printed("launch", write_study(), "--out", "out").startswith("Job 101: 1 run in 1 task. Job 102")
    assert printed("status", "out").endswith("0 of 1 runs are done.\n")
    (home / "out/slurm/logs/task-101-0.log").write_text("module: command not found")
    (queue / "waiting").write_text("")
    hint = "The output of the Slurm jobs is in out/slurm/logs.\n"
    assert printed("status", "out").endswith(f"runs are done.\n{hint}")
    assert printed("status", "out", "--watch").endswith(f"Nothing is running.\n{hint}")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slurm": {"time": "12:00"}}, "write it as 04:00:00"),
        ({"slurm": {"partition": "gpu\ntouch x"}}, "no spaces or quotes"),
        ({"slurm": {"options": "--comment=a\ntouch x"}}, "on one line"),
        ({"slurm": {"options": "--array=0-9"}}, "set by evolve"),
        ({"slurm": {"gpus": 1}, "answerer": {"model": "m", "serve": {"data_parallel": 2}}}, "needs 2 GPUs"),
        ({"answerer": {"model": "m", "url": "http://me:hush@127.0.0.1:1"}}, "holds a password"),
        ({"data": "missing.jsonl"}, "missing.jsonl"),
    ],
)
def test_bad_input_is_found_before_anything_is_queued(home, write_study, queue, settings, message):
    with pytest.raises(InputError, match=message):
        launch_study(write_study(**settings), home / "out")
    assert (calls(queue), (home / "out").exists()) == ([], False)


def test_without_slurm_the_error_suggests_evolve_run(home, write_study, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    with pytest.raises(InputError, match="use `evolve run`"):
        launch_study(write_study(), home / "out")


def test_a_damaged_journal_is_launched_again(home, write_study, queue):
    study = write_study(strategies=["fixed"], seeds=[0, 1], budgets=[0], slurm={"runs_per_task": 1})
    search_study(study, home / "out")
    journal = home / "out/runs/fixed/seed-1/journal.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b'"number":0', b'"number":7'))
    assert launch_study(study, home / "out").tasks == {1: ["fixed/seed-1"]}


def test_the_report_job_does_not_wait_for_seeds_that_were_dropped(home, write_study, queue, monkeypatch):
    monkeypatch.setattr("evolve.slurm.jobs.finish_study", lambda out: rows_of(open_study(out)))
    launch_study(write_study(strategies=["fixed"], seeds=[0, 1], budgets=[0]), home / "out")
    (queue / "waiting").write_text("")
    launch_study(write_study(strategies=["fixed"], seeds=[0], budgets=[0]), home / "out")
    run_task(home / "out", 0, 1)
    assert [row.seed for row in run_report(home / "out")] == [0]


def test_a_model_that_may_not_fit_the_gpus_asked_for_is_warned_of(home, write_study, queue, program, caplog):
    program("vllm", "")
    (home / "big").mkdir()
    with (home / "big" / "model.safetensors").open("wb") as file:
        file.truncate(30 * 2**30)
    answerer = {"model": "big", "serve": True}
    assert launch_study(write_study(answerer=answerer, slurm={"gpu_memory": 24}), home / "out").array_job
    assert re.search(r"31\.0 GiB.*may take 22\.1 GiB.*tensor_parallel: 2", caplog.text)


def test_a_login_node_needs_no_gpu_and_a_program_that_it_lacks_is_warned_of(
    home, write_study, queue, program, caplog
):
    program("nvidia-smi", "echo 'No devices were found'; exit 6")
    answerer = {"model": "m", "serve": {"command": "no-such-vllm"}}
    slurm = {"offline": False, "setup": ["module load vllm"]}
    require_machine(load_plan(write_study(answerer=answerer, slurm=slurm)), queued=True)
    assert "no-such-vllm" not in caplog.text
    assert launch_study(write_study(answerer=answerer, slurm={"offline": False}), home / "out").array_job
    assert "no program 'no-such-vllm'" in caplog.text
