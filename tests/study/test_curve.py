"""A study scores earlier leaders for its budget curve, and nothing else depends on that."""

from evolve import replay_study
from evolve.errors import Refusal
from evolve.models.simulated.model import Simulator
from evolve.study import curve
from evolve.study.results import rows_of

SIMULATED = {"model": "simulated", "landscape": {"wording_noise": 1.5}}
KEYS = {"answerer": SIMULATED, "strategies": ["fixed"], "seeds": [0], "budgets": [12]}
KEYS["search"] = {"islands": 3, "mini": 16, "race": []}


def extra(study):
    """Returns the strategies that only the curve has scored on the test part."""
    [run] = study.runs
    selected = {run.candidates[0].hash, *(selection.hash for selection in run.selections.values())}
    return {hash_ for hash_, part, _ in run.scorings if part == "test"} - selected


def test_earlier_leaders_are_scored_and_replayed_and_change_no_result(search, tmp_path, monkeypatch):
    study = search(**KEYS)
    [run] = study.runs
    assert {run.leader_after(wave).hash for wave in (1, 2)} >= extra(study) != set()
    assert replay_study(tmp_path / "out").scorings == len(run.scorings) + len(run.blind)
    monkeypatch.setattr(curve, "CURVE_SHARE", 0)
    without = search("without", **KEYS)
    assert extra(without) == set()
    assert (rows_of(without), without.runs[0].waves) == (rows_of(study), run.waves)


def test_under_a_limit_the_curve_makes_no_call(search):
    assert extra(search(**KEYS, limit={"tokens": 10**9})) == set()


def test_a_call_that_only_the_curve_needs_may_be_refused_without_harm(search, monkeypatch):
    whole, refused, score = search(**KEYS), [], curve._score

    def refuse(*_):
        refused.append(True)
        raise Refusal("filtered")

    async def score_while_refusing(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(Simulator, "answer", refuse)
            await score(*arguments)

    monkeypatch.setattr(curve, "_score", score_while_refusing)
    study = search("refused", **KEYS)
    assert refused
    assert (extra(study), study.folder.refused(), rows_of(study)) == (set(), {}, rows_of(whole))
