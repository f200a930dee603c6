import json
import subprocess

import pytest

from evolve.errors import InputError, RunError
from evolve.models.simulated.items import write_items
from evolve.records.plan import open_plan
from evolve.slurm.jobs import run_report, run_task, run_transfers
from evolve.slurm.launch import launch_study
from evolve.slurm.queue import has_jobs
from evolve.study.plan import load_plan
from evolve.study.results import results_of
from evolve.study.run import search_study
from tests.slurm.test_launch import calls, environment, queue  # noqa: F401
from tests.study.test_rule_files import SOURCE, START

pytestmark = pytest.mark.usefixtures("queue")
ANSWERERS = [{"model": "simulated"}, {"model": "simulated", "landscape": {"seed": 1}, "name": "other"}]


@pytest.fixture(autouse=True)
def _results_for_a_report(monkeypatch):
    monkeypatch.setattr("evolve.slurm.jobs.finish_study", lambda out: _Finished(out))


class _Finished:
    report = "The report"

    def __init__(self, out):
        self.results = results_of(open_plan(out))


@pytest.mark.parametrize("folds", [None, 2])
def test_a_queued_grid_ignores_later_edits_and_equals_a_local_run(home, write_study, tmp_path, folds):
    write_items(home / "outside", 8, seed=1)
    ids = [f"s0-{n}" for n in range(24)]
    (home / "parts.json").write_text(
        json.dumps({"splits": {"pool": ids[:12], "holdout": ids[12:18], "test": ids[18:]}})
    )
    keys = {
        "data": ["items.jsonl", {"path": "outside/items.jsonl", "test_only": True}],
        "answerer": ANSWERERS,
        "split": None if folds else ["parts.json", {"random": True}],
        "folds": folds,
        "slurm": {"runs_per_task": 2},
    }
    study, out, jobs = write_study(**keys), home / "out", tmp_path / "queue"
    search_study(load_plan(study), home / "local")
    launch = launch_study(study, out)
    assert [{run.split("/")[1] for run in runs} for runs in launch.tasks.values()] == [
        {"simulated"},
        {"other"},
    ]
    assert [call.rpartition(" ")[2] for call in calls(jobs)[1:]] == [
        f"--dependency=afterany:{n}" for n in (101, 102)
    ]
    original = (home / "parts.json").read_text()
    for name in ("study.yaml", "parts.json"):
        (home / name).write_text("spoilt")

    run_task(out, 0, 2)
    run_task(out, 1, 2)
    run_transfers(out, 1)
    with pytest.raises(RunError, match=r"(?s)4 of 4 runs.*Transfers left to score"):
        run_report(out)
    subprocess.run(["bash", jobs / "102.sh"], env=environment(), check=True)
    assert run_report(out).results == _Finished(home / "local").results

    (jobs / "waiting").write_text("")
    (home / "parts.json").write_text(original)
    again = launch_study(write_study(**keys), out, dry_run=True)
    assert (again.task_script, again.transfer_script) == (None, None)


def test_each_task_starts_one_served_answerer_and_gets_the_gpus_of_the_largest(home, write_study):
    answerers = [
        {"model": "lab/small", "serve": True},
        {"model": "lab/large", "serve": {"tensor_parallel": 2}},
    ]
    launch = launch_study(write_study(answerer=answerers, folds=3, seeds=[0, 1]), home / "out", dry_run=True)
    assert [(len(runs), runs[0].split("/")[1]) for runs in launch.tasks.values()] == [(3, "small")] * 2 + [
        (3, "large")
    ] * 2
    assert "--array=0-3\n#SBATCH --gres=gpu:2\n" in launch.task_script
    assert "--array=0-1\n#SBATCH --gres=gpu:2\n" in launch.transfer_script
    assert not (home / "out").exists()


def test_a_refused_job_cancels_the_others_and_leaves_the_grid_editable(home, write_study, tmp_path):
    slurm = {"report_options": ["--partition=nowhere"]}
    with pytest.raises(InputError, match="nothing is queued"):
        launch_study(write_study(answerer=ANSWERERS, slurm=slurm), home / "out")
    assert calls(tmp_path / "queue")[-2:] == ["scancel 102", "scancel 101"]
    (tmp_path / "queue/waiting").write_text("")
    assert launch_study(write_study(answerer=ANSWERERS, protocol="paper"), home / "out").transfer_job
    (tmp_path / "queue/waiting").write_text("")
    with pytest.raises(InputError, match="protocol was 'paper'"):
        launch_study(write_study(answerer=ANSWERERS), home / "out")


def test_queued_folds_run_a_rule_as_it_was_at_launch_and_keep_default_seeds(home, write_study, tmp_path):
    (home / "rule.py").write_text(SOURCE.format(witness=str(tmp_path / "ran")))
    study = write_study(rules="rule.py", strategies=[{"use": START}], folds=2, budgets=[0], seeds=None)
    out = home / "out"
    assert len(launch_study(study, out).tasks) == 2
    assert has_jobs(out)
    (home / "rule.py").write_text("raise SystemExit")
    run_task(out, 0, 2)
    with pytest.raises(RunError, match="3 of 6 runs"):
        run_report(out)
    run_task(out, 1, 2)
    (tmp_path / "queue/waiting").write_text("")
    assert not has_jobs(out)
    assert len(run_report(out).results["runs"]) == 6


def test_lower_budgets_finish_a_launched_grid_that_was_too_long(home, write_study, tmp_path):
    out = home / "out"
    launch_study(write_study(answerer=ANSWERERS, budgets=[2, 400], max_calls=40), out)
    with pytest.raises(RunError, match="cap"):
        run_task(out, 0, 2)
    (tmp_path / "queue/waiting").write_text("")
    launch = launch_study(write_study(answerer=ANSWERERS, budgets=[2]), out)
    for task in launch.tasks:
        run_task(out, task, 2)
    for answerer in (0, 1):
        run_transfers(out, answerer)
    results = run_report(out).results
    assert [row["budget"] for row in results["runs"] + results["transfers"]] == [2] * 4
