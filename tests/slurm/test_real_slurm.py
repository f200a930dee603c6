"""Opt in with `pytest -m slurm`, as root, with Slurm and munge installed. It starts a cluster of its own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from evolve.cli.watch import follow
from evolve.data.reader import read_items
from evolve.errors import RunError
from evolve.models.simulated.items import write_items
from evolve.models.simulated.model import Simulator
from evolve.models.simulated.server import SimServer
from evolve.records.lease import read_heartbeat
from evolve.slurm.launch import launch_study
from evolve.study.run import run_study
from evolve.study.status import study_status

pytestmark = pytest.mark.slurm

CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=3 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@pytest.fixture(scope="module")
def cluster(until):
    if os.geteuid() or not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"])):
        pytest.skip("needs root, munge and Slurm's daemons")
    with ExitStack() as stack:
        # Short, for the sockets' paths.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
            ports = [each.getsockname()[1] for each in (one, two)]
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(CONFIG.format(host=host, ports=ports, folder=folder))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(folder / "slurm.conf"))

        def start(*command):
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=folder)).terminate)

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        until((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        until(lambda: ask("sinfo", "-h", "-p", "main", "-o", "%T") == "idle", 60)
        yield
        ask("scancel", "--user=root")
        until(lambda: not ask("squeue", "-h"), 60)


@pytest.fixture
def server(home):
    items = read_items(write_items(home, 120, images=2))
    with SimServer(Simulator(items).answer, latency=0.01).in_thread() as running:
        yield running


def owner(out, strategy):
    pulse = read_heartbeat(out / "runs" / strategy / "seed-0")
    return pulse.pid if pulse and pulse.alive else None


def midway(out, strategy):
    return any(run.strategy == strategy and 1 <= run.wave < run.waves for run in study_status(out).runs)


def restarts(job):
    return int(ask("scontrol", "show", "job", job).partition("Restarts=")[2].split()[0])


def test_a_study_with_a_killed_and_a_pre_empted_task_equals_the_local_run(
    cluster, home, write_study, server, until
):
    study = write_study(
        answerer={"model": "simulated", "url": server.url, "concurrency": 8},
        strategies=["fixed", "order_vote", "order_rerank"],
        seeds=[0, 1, 2],
        budgets=[10, 20],
        slurm={"cpus": 1, "runs_per_task": 3, "at_once": 1, "options": "--comment=a # b"},
    )
    out = home / "queued"
    launch = launch_study(study, out)
    with pytest.raises(RunError, match="already queued"):
        launch_study(study, out)
    assert "Comment=a # b" in ask("scontrol", "show", "job", launch.array_job)

    until(lambda: midway(out, "fixed"), 90)
    os.kill(owner(out, "fixed"), signal.SIGKILL)
    until(lambda: midway(out, "order_vote"), 120)
    ask("sbatch", "--partition=urgent", "--cpus-per-task=3", "--output=/dev/null", "--wrap=true")
    until(lambda: not ask("squeue", "-h"), 300)

    assert [restarts(f"{launch.array_job}_{task}") for task in (0, 1)] == [1, 1]
    assert "Report: " in (launch.logs / f"report-{launch.report_job}.log").read_text()
    run_study(study, home / "local")
    assert (out / "results.json").read_bytes() == (home / "local" / "results.json").read_bytes()
    assert len(json.loads((out / "results.json").read_text())["runs"]) == 18


def test_variables_of_sbatch_do_not_override_the_study(cluster, home, write_study, monkeypatch, until):
    for name, value in {
        "JOB_NAME": "mine",
        "PARTITION": "urgent",
        "TIMELIMIT": "3",
        "ARRAY_INX": "5-7",
    }.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    study = write_study(slurm={"cpus": 1, "partition": "main", "options": ["--hold", "--comment=a # b"]})
    launch = launch_study(study, home / "queued")
    with pytest.raises(RunError, match="already queued"):
        launch_study(study, home / "queued")
    job = ask("squeue", "-h", f"--jobs={launch.array_job}", "--format=%P %l %K %k %j")
    ask("scancel", launch.report_job, launch.array_job)
    until(lambda: not ask("squeue", "-h"), 60)
    assert job.startswith("main 4:00:00 0 a # b evolve-")


def test_a_grid_with_folds_equals_the_local_run_and_is_watched_to_its_end(cluster, home, write_study, until):
    write_items(home / "outside", 8, seed=1)
    study = write_study(
        data=["items.jsonl", {"path": "outside/items.jsonl", "test_only": True}],
        answerer=[{"model": "simulated"}, {"model": "simulated", "landscape": {"seed": 1}, "name": "other"}],
        folds=2,
        slurm={"cpus": 1},
    )
    out = home / "queued"
    launch = launch_study(study, out)
    # Watching outlasts the waits in the queue, during which no process works on the grid.
    assert follow(out).done
    until(lambda: not ask("squeue", "-h"), 300)
    assert "Report: " in (launch.logs / f"report-{launch.report_job}.log").read_text()
    run_study(study, home / "local")
    assert (out / "results.json").read_bytes() == (home / "local" / "results.json").read_bytes()
    results = json.loads((out / "results.json").read_text())
    assert (len(results["runs"]), len(results["transfers"])) == (4, 6)


def test_a_task_near_its_time_limit_requeues_itself_and_a_cancelled_one_does_not(
    cluster, home, write_study, server, until
):
    server.latency = 0.5
    answerer = {"model": "simulated", "url": server.url, "concurrency": 1}
    out = home / "queued"
    launch = launch_study(write_study(answerer=answerer, budgets=[200], slurm={"cpus": 1, "time": 2}), out)
    first = until(lambda: owner(out, "fixed"), 60)
    until(lambda: owner(out, "fixed") not in (None, first), 200)
    ask("scancel", launch.array_job)
    until(lambda: not ask("squeue", "-h"), 90)
    assert restarts(launch.array_job) == 1
    assert "0 of 1 runs are done" in (launch.logs / f"report-{launch.report_job}.log").read_text()
