import json
from pathlib import Path

import pytest

from evolve import replay_study
from evolve.errors import InputError
from evolve.records.folder import open_study
from evolve.study.prepare import freeze, prepare
from evolve.study.run import search_study
from evolve.study.settings import load_study


def as_written_by_an_earlier_release(folder, change):
    record = json.loads((folder / "study.json").read_text())
    change(record)
    (folder / "study.json").write_text(json.dumps(record))


def test_keys_that_a_later_release_added_do_not_stop_a_resume(search):
    def drop(record):
        settings = record["settings"]
        del settings["search"]["pressure"], settings["images"]["background"], settings["split"]["random"]
        del record["strategies"]["order_vote"]["metadata"]

    as_written_by_an_earlier_release(search(budgets=[3]).folder.path, drop)
    with pytest.raises(InputError, match=r"search\.pressure was not set and is now 3"):
        search(search={"islands": 3, "mini": 24, "pressure": 3})
    resumed, whole = search(budgets=[3, 6]).runs[0], search("whole", budgets=[3, 6]).runs[0]
    assert resumed.waves == whole.waves


def test_a_study_keeps_the_defaults_that_it_began_with(search, caplog):
    old = {
        "search": {"islands": 3, "mini": 24, "race": [0.5]},
        "images": {"quality": 70},
        "strategies": [{"use": {"rule": "order_vote", "system": "Earlier wording."}}],
    }
    folder = search(budgets=[3], **old).folder.path
    with pytest.raises(InputError, match=r"search\.race was \[0\.5\]"):
        search()
    as_written_by_an_earlier_release(folder, lambda r: r.update(chosen=["search.islands", "search.mini"]))
    assert search(budgets=[3, 6]).runs[0].waves == search("whole", budgets=[3, 6], **old).runs[0].waves
    assert "keeps those that it began with: search.race was [0.5]" in caplog.text
    assert replay_study(folder).results == 2


def test_each_version_is_listed_once(search, monkeypatch):
    first = search(budgets=[0]).record.versions["vqa-evolve"]
    monkeypatch.setattr("evolve.study.prepare.__version__", first[:-2])
    search(budgets=[3])
    assert search().record.versions["vqa-evolve"] == f"{first}, then {first[:-2]}"


@pytest.mark.parametrize("name", ["items.jsonl", "split.json", "study.json"])
def test_a_freeze_cut_short_leaves_no_record_without_its_items(
    search, study_file, tmp_path, monkeypatch, name
):
    out, rename = tmp_path / "out", Path.replace
    freeze(prepare(load_study(study_file(split={"seed": 9})), out))

    def killed(draft, target):
        if target == out / name:
            raise KeyboardInterrupt
        return rename(draft, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", killed)
        search(budgets=[0])
    assert not (out / "study.json").exists()
    assert replay_study(search(budgets=[0]).folder.path).data_checked


def test_of_two_commands_that_start_at_once_the_later_is_held_to_the_first(study_file, tmp_path):
    out, text = tmp_path / "out", study_file.data.read_text()
    same = prepare(load_study(study_file(seeds=[1], budgets=[0])), out)
    study_file.data.write_text(text.replace("finding 9a", "finding nine"))
    other = prepare(load_study(study_file(seeds=[2], budgets=[0])), out)
    study_file.data.write_text(text)
    search_study(study_file(budgets=[0]), out)
    freeze(same)
    with pytest.raises(InputError, match="changed 'options' in items 's0-9'"):
        freeze(other)
    assert open_study(out).record.seeds == (0, 1)


def test_runs_whose_record_is_lost_are_not_adopted(search):
    folder = search(budgets=[0]).folder.path
    (folder / "study.json").unlink()
    (folder / "results.json").unlink()
    with pytest.raises(InputError, match="began with other inputs"):
        search(protocol="paper")
    for name in "study.json", "study.copy.json":
        (folder / name).unlink()
    with pytest.raises(InputError, match=r"study\.json is missing.*from the logged replies"):
        search(protocol="paper")
