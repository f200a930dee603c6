from dataclasses import replace

import pytest

from evolve.cli.watch import screen
from evolve.errors import RunError
from evolve.models.simulated.items import write_items
from evolve.progress import Rate
from evolve.records.events import accuracy
from evolve.records.lease import leased
from evolve.records.plan import GridCell
from evolve.study.plan import load_plan
from evolve.study.run import search_study
from evolve.study.status import RunStatus, Status, study_status
from evolve.study.watch import Watched, watch_study

SPEED = 10


@pytest.fixture(autouse=True)
def _no_clock(monkeypatch):
    """Nothing sleeps, and the replies arrive at a fixed speed once there are new ones."""
    monkeypatch.setattr("evolve.study.watch.sleep", lambda seconds: None)
    monkeypatch.setattr(Rate, "update", lambda self, count: SPEED if count else 0)


def replies(out):
    return sum(len(log.read_bytes().splitlines()) - 1 for log in out.rglob("calls.jsonl"))


def test_a_grid_is_watched_to_its_end_and_the_time_left_covers_every_cell(study_file, tmp_path):
    out, outside = (
        tmp_path / "out",
        {"path": str(write_items(tmp_path / "more", 60, seed=1)), "test_only": True},
    )
    answerers = [
        {"model": "simulated", "name": name, "landscape": {"seed": n}} for n, name in enumerate("ab")
    ]
    plan = load_plan(study_file(data=["data/items.jsonl", outside], answerer=answerers, strategies=["fixed"]))

    def stop_after(calls):
        with pytest.raises(RunError, match="cap"):
            search_study(plan.capped(calls), out)

    stop_after(40)
    watched = watch_study(out, queued=lambda: True)
    first = next(watched)
    assert (first.replies, first.seconds_left, first.queued) == (replies(out), None, True)
    stop_after(100)
    second = next(watched)
    assert second.replies == replies(out) > first.replies
    search_study(plan, out)
    assert second.seconds_left == pytest.approx((replies(out) - second.replies) / SPEED, rel=0.4)
    [last] = watched
    assert (last.status.done, last.seconds_left) == (True, None)


def test_no_time_left_is_given_once_nothing_works_on_the_study(study_file, tmp_path):
    out, plan = tmp_path / "out", load_plan(study_file(data=["data/items.jsonl"], strategies=["fixed"]))
    watched = watch_study(out, queued=iter([True, False]).__next__)
    for calls in 20, 30:
        with pytest.raises(RunError, match="cap"):
            search_study(plan.capped(calls), out)
        now = next(watched)
    assert (now.status.done, now.replies_per_second, now.seconds_left) == (False, SPEED, None)


def test_watching_goes_on_while_a_grid_loads_a_model_and_ends_when_nothing_runs(study_file, tmp_path):
    with pytest.raises(RunError, match="cap"):
        search_study(load_plan(study_file(folds=2, max_calls=5)), tmp_path / "out")
    watched = watch_study(tmp_path / "out")
    with leased(tmp_path / "out"):
        assert all(next(watched).status.hosts for _ in range(2))
    [last] = watched
    assert (last.status.done, last.status.hosts) == (False, ())


def test_the_command_names_the_best_strategy_and_prints_one_object(search, evolve_cli, tmp_path):
    [run] = search(strategies=["fixed"], budgets=[9]).runs
    best = max((c for c in run.candidates if c.status == "scored"), key=lambda c: c.fitness)
    changed = [key for key, value in best.block.items() if run.candidates[0].block.get(key) != value]
    code, result, shown = evolve_cli("status", tmp_path / "out", "--watch")
    assert (code, result["done"], result["runs"][0]["generation"]) == (0, True, best.generation)
    assert changed
    assert all(f"{key}: {best.block[key]!r:.30}" in result["runs"][0]["changes"] for key in changed)
    scores = f"leader {accuracy(best.outcomes):.1%} (start {accuracy(run.candidates[0].outcomes):.1%})"
    assert f"fixed/seed-0  done     wave 3/3  {scores}  generation {best.generation}, " in shown
    assert f"generation {best.generation}, " in str(study_status(tmp_path / "out"))
    assert evolve_cli("status", tmp_path / "data", "--watch")[0] == 2


@pytest.mark.parametrize("height", [4, 6, 12, 30, 60])
def test_the_screen_fits_the_terminal_and_keeps_the_runs_that_matter(height):
    done = RunStatus("fixed", 0, "done", 3, 3, (6,), 0.6, 90, 0, None, None, None, 0.5, 4, "system\x1b[2J")
    done = replace(done, best_score=0.6, start_score=0.5)
    runs = [replace(done, seed=n, cell=GridCell("ct", f"model-{n // 5}", "split-0")) for n in range(20)]
    runs[17] = replace(runs[17], state="running")
    text = screen(Watched(Status(runs, False, False, hosts=("gpu7",)), False, 1800, 4.0, 600), height)
    assert len(text.splitlines()) <= height
    assert text.endswith(
        "19 of 20 runs are done. Running on gpu7.\n1,800 calls, 4.0 calls/s, about 10 min left"
    )
    assert ("seed-17  running" in text, " more\n" in text) == (height > 4, height < 30)
    assert "\x1b" not in text


def test_a_grids_own_time_left_counts_the_answerers_that_wait(study_file, tmp_path):
    def seconds_after_the_first_cell(names):
        answerers, seen = [{"model": "simulated", "name": name} for name in names], []
        plan = load_plan(study_file(answerer=answerers, strategies=["fixed"], budgets=[0], transfer=False))
        search_study(plan, tmp_path / names, progress=seen.append)
        return [now.seconds_left for now in seen if "/a/" in now.tasks[0].name][-1]

    assert seconds_after_the_first_cell("a") == 0
    # The second answerer has the same work as the first.
    assert seconds_after_the_first_cell("ab") == pytest.approx(replies(tmp_path / "a") / SPEED, rel=0.5)
