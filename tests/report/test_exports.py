"""Exported strategies, from one small simulated study whose pipeline has examples and a second model."""

import json
import shlex
import shutil
from base64 import b64decode
from dataclasses import replace
from io import BytesIO

import pytest
import yaml
from PIL import Image

from evolve.config.yaml import parse_yaml, read_yaml
from evolve.errors import InputError
from evolve.limits import MAX_STRATEGY_CHARS
from evolve.models.simulated.items import write_items
from evolve.records.folder import Folder, open_study
from evolve.records.plan import StoredPlan
from evolve.report import exports
from evolve.report.write import write_report
from evolve.rules.registry import load_strategy
from evolve.study.run import search_study

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    home = tmp_path_factory.mktemp("exports")
    write_items(home / "data", 80, images=2)
    readings = [{"score": "letters", "examples": 2}, {"score": "letters", "model": "large"}]
    settings = {
        "data": "data/items.jsonl",
        "images": {"max_side": 30, "format": "png"},
        "answerer": {"model": "simulated", "landscape": {"seed": 3}},
        "models": {"large": {"model": "simulated", "landscape": {"seed": 1}, "price": 2}},
        "strategies": [{"use": {"rule": "pipeline", "readings": readings, "combine": "fitted"}}],
        "seeds": [0],
        "budgets": [0],
    }
    (home / "study.yaml").write_text(json.dumps(settings))
    search_study(home / "study.yaml", home / "out")
    return open_study(home / "out")


def exported(study, folder, images=True):
    return (
        write_report(StoredPlan.of(study), out=folder, images=images).path.parent / "winner.yaml"
    ).read_text()


def images_in(text):
    return [image for example in yaml.safe_load(text)["fitted"]["examples"] for image in example["images"]]


def run_its_command(evolve_cli, text, data, folder):
    """Runs the command in the file's header, and returns the status, the predictions and the messages."""
    (folder / "winner.yaml").write_text(text)
    [command] = [line.lstrip("# ") for line in text.splitlines() if line.startswith("#   evolve eval")]
    places = {"winner.yaml": folder / "winner.yaml", "DATA": data, "DIR": folder / "eval"}
    status, _, messages = evolve_cli(*(places.get(word, word) for word in shlex.split(command)[1:]))
    lines = [] if status else (folder / "eval/predictions.jsonl").read_text().splitlines()
    return status, {row["id"]: row["prediction"] for row in map(json.loads, lines)}, messages


@pytest.fixture
def only_test_items(study, tmp_path):
    source, target = study.folder.path.parent / "data", tmp_path / "only-test"
    rows = [json.loads(line) for line in (source / "items.jsonl").read_text().splitlines()]
    rows = [row for row in rows if study.items[row["id"]].part == "test"]
    for name in (name for row in rows for name in row["images"]):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / name, target / name)
    (target / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return target / "items.jsonl"


def predictions_of(study):
    run = study.runs[0]
    return {o.id: o.prediction for o in run.scorings[run.selections[0].hash, "test", "balanced"].outcomes}


def test_the_winner_gives_the_studys_predictions_from_the_test_items_alone(
    study, only_test_items, evolve_cli, tmp_path
):
    text = exported(study, tmp_path / "report")
    assert run_its_command(evolve_cli, text, only_test_items, tmp_path)[:2] == (0, predictions_of(study))
    assert load_strategy(tmp_path / "winner.yaml").hash() == study.runs[0].selections[0].hash
    pictures = [Image.open(BytesIO(b64decode(image["data"]))) for image in images_in(text)]
    assert [(picture.format, max(picture.size)) for picture in pictures] == [("PNG", 30)] * 6
    for path in (tmp_path / "report").rglob("*.yaml"):
        assert images_in(path.read_text()) == images_in(text)


def test_by_default_no_image_is_copied_and_the_data_supplies_them(
    study, only_test_items, evolve_cli, tmp_path, monkeypatch
):
    data = images_in(exported(study, tmp_path / "report"))[0]["data"].encode()
    text = exported(study, tmp_path / "report", images=None)
    monkeypatch.setenv("EVOLVE_CACHE", str(tmp_path / "another-cache"))
    assert "images are given by digest" in text
    assert [list(image) for image in images_in(text)] == [["digest"]] * 6
    assert not any(data in path.read_bytes() for path in (tmp_path / "report").rglob("*") if path.is_file())
    status, _, messages = run_its_command(evolve_cli, text, only_test_items, tmp_path)
    assert status == 2 and "as an example, and the data lacks it" in messages
    whole = study.folder.path.parent / "data/items.jsonl"
    assert run_its_command(evolve_cli, text, whole, tmp_path)[0] == 0


@pytest.mark.parametrize("images", [True, False])
def test_no_file_names_an_examples_id_or_group_and_eval_finds_them_again(study, evolve_cli, tmp_path, images):
    text = exported(study, tmp_path / "report", images=images)
    stored = study.runs[0].candidates[0].block["fitted"]["examples"]
    for path in (tmp_path / "report").rglob("*.yaml"):
        examples = yaml.safe_load(path.read_text())["fitted"]["examples"]
        assert [sorted(example) for example in examples] == [
            ["answer", "images", "metadata", "options", "question"]
        ] * len(stored)
    assert run_its_command(evolve_cli, text, study.folder.path.parent / "data/items.jsonl", tmp_path)[0] == 0
    used = json.loads((tmp_path / "eval/eval.json").read_text())["block"]["fitted"]["examples"]
    assert [(e["id"], e["group"]) for e in used] == [(e["id"], e["group"]) for e in stored]


@pytest.mark.parametrize("change", ["edited", "image gone", "data gone"])
def test_images_that_are_not_the_studys_are_never_embedded(study, tmp_path, change):
    data = shutil.copytree(study.folder.path.parent / "data", tmp_path / "data")
    example = study.runs[0].candidates[0].block["fitted"]["examples"][-1]["id"]
    rows = map(json.loads, (data / "items.jsonl").read_text().splitlines())
    image = data / next(row for row in rows if row["id"] == example)["images"][0]
    if change == "edited":
        Image.new("RGB", (32, 32), "red").save(image)
    else:
        (image if change == "image gone" else data / "items.jsonl").unlink()
    text = exported(replace(study, folder=Folder(tmp_path / "out")), tmp_path / "report")
    assert "because the study's data is missing or has changed" in text
    assert not any("data" in image for image in images_in(text))


def test_a_file_that_could_not_be_read_back_is_written_without_images(study, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "MAX_STRATEGY_CHARS", 100_500)
    text = exported(study, tmp_path)
    assert "would pass the limit of 100,500 characters" in text
    assert not any("data" in image for image in images_in(text))


def test_only_strategy_files_have_the_larger_size_limit(study, tmp_path):
    text, path = exported(study, tmp_path / "report"), tmp_path / "large.yaml"
    path.write_text(large := text.replace(images_in(text)[0]["data"], "A" * 1_100_000))
    assert load_strategy(path).hash() == study.runs[0].selections[0].hash
    for read in (lambda: read_yaml(path), lambda: parse_yaml(large, "a patch")):
        with pytest.raises(InputError, match="over the limit of 1,000,000 characters of YAML"):
            read()
    with path.open("ab") as file:
        file.truncate(4 * MAX_STRATEGY_CHARS + 1)
    with pytest.raises(InputError, match="over the limit of 100,000,000 characters of YAML"):
        load_strategy(path)
