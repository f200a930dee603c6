from pathlib import Path

import pytest

from evolve.serving.placement import assign_gpus, required_servers
from evolve.slurm.snapshot import snapshot
from evolve.study.plan import load_plan
from evolve.study.settings import load_study

ROOT = Path(__file__).parents[2]


def test_the_paper_study_has_the_published_settings():
    study = load_study(ROOT / "runs" / "paper.yaml")
    shown = ("system", "organ", "keyword", "modality")
    assert study.minis == {"fixed": 256, "order_vote": 256, "order_rerank": 128}
    assert [block.metadata for block in study.starts.values()] == [(), shown, shown]
    assert (len(study.runs), study.settings.budgets) == (15, (50, 100))
    assert (study.settings.images.max_side, study.settings.images.quality) == (384, 60)
    assert (study.search.positions, study.search.fitness, study.search.race) == ("published", "accuracy", ())


def test_the_recommended_study_uses_our_split_and_protocol():
    study = load_study(ROOT / "runs" / "medframeqa.yaml")
    assert (study.base / study.settings.split).samefile(ROOT / "splits" / "medframeqa.json")
    assert study.search.positions == "balanced"
    assert not any(block.metadata for block in study.starts.values())


@pytest.mark.parametrize(("name", "gpus"), [("paper", [0, 0, 0, 1]), ("medframeqa", [0, 0])])
def test_a_gpu_study_is_placed_on_one_gpu_or_two_and_survives_the_queue(name, gpus, tmp_path):
    study = load_study(ROOT / "runs" / f"{name}.yaml")
    placed = [p for count in (1, 2) for p in assign_gpus(required_servers(study.models), count)]
    assert [gpu for placement in placed for gpu in placement.gpus] == gpus
    (tmp_path / "copy.yaml").write_text(snapshot(load_plan(study), tmp_path))
    copy = load_study(tmp_path / "copy.yaml")
    assert (copy.name, copy.starts, copy.search, copy.data) == (name, study.starts, study.search, study.data)
    assert required_servers(copy.models) == required_servers(study.models)
