"""`eval` and `audit` of a pipeline, in and outside the study that found it."""

import json
from base64 import b64encode

import pytest

from evolve import audit, evaluate
from evolve.config.yaml import dump_yaml
from evolve.data.images.prepare import ImagePrep, ImageStore
from evolve.data.reader import read_items
from evolve.errors import InputError
from evolve.report.exports import strategy_files
from evolve.report.results import Results
from evolve.study.results import rows_of
from tests.pipeline.helpers import pipeline, predictions

CASCADE = {
    "readings": [{"examples": 1, "think": {"tokens": 8, "samples": 2}}, {"model": "large", "numbered": True}],
    "combine": "fitted",
    "stop_at": 0.7,
}


def written(studies, block):
    (path := studies.home / "strategy.yaml").write_text(block if isinstance(block, str) else dump_yaml(block))
    return path


def with_embedded_images(block, studies):
    items, images = {item.id: item for item in read_items(studies.data)}, ImageStore(ImagePrep())
    block = json.loads(json.dumps(block))
    for example in block["fitted"]["examples"]:
        for image, ref in zip(example["images"], items[example["id"]].images, strict=True):
            image["data"] = b64encode(images.picture(ref).data).decode()
    return block


@pytest.fixture
def fitted(studies):
    """A study whose start has an example and sampled chains, and that start as the study fitted it."""
    study = studies.run(start={"readings": CASCADE["readings"][:1]}, budgets=[0])
    return study, study.runs[0].candidates[0].block


def rewrite_data(studies, change):
    rows = filter(None, map(change, map(json.loads, studies.data.read_text().splitlines())))
    (path := studies.data.with_name("other.jsonl")).write_text(
        "".join(json.dumps(row) + "\n" for row in rows)
    )
    return path


@pytest.mark.parametrize(("protocol", "positions"), [("fast", "balanced"), ("paper", "published")])
def test_eval_and_audit_reproduce_the_test_score_of_the_start_and_the_winner(
    studies, evolve_cli, protocol, positions
):
    keys = {
        "models": {"large": studies.simulated(seed=1)},
        "search": {"max_cost": 1.5},
        "images": {"max_side": 24},
    }
    answerer = studies.simulated(gains={"option_text": 4})
    study = studies.run(answerer=answerer, start=CASCADE, protocol=protocol, budgets=[3], **keys)
    [row], [run], split = rows_of(study), study.runs, study.folder.split_file
    assert row.generation > 0 and row.selected != run.candidates[0].hash
    start = {"rule": "pipeline", **CASCADE}, run.candidates[0].hash
    for block, hash_ in (start, (strategy_files(Results(study), (), None)["winner.yaml"], row.selected)):
        path, out = written(studies, block), studies.home / "eval"
        words = "--data", studies.data, "--model", "simulated", "--models", "{large: simulated}", "--out", out
        status, result, _ = evolve_cli("eval", path, *words, "--split", split, "--positions", positions)
        stored = run.scorings[hash_, "test", positions]
        assert (status, result["accuracy"]) == (0, stored.accuracy)
        assert predictions(out / "predictions.jsonl") == {o.id: o.prediction for o in stored.outcomes}
        audited = audit(path, studies.data, out, "simulated", split=split, models={"large": "simulated"})
        for placed in ("published", "balanced"):
            assert getattr(audited, placed) == run.scorings[hash_, "test", placed].accuracy


def test_a_fitted_pipeline_brings_its_image_settings(studies):
    block = studies.run(images={"max_side": 24}, budgets=[0]).runs[0].candidates[0].block
    for images, side in ((None, 24), ({"max_side": 16}, 16)):
        evaluate(written(studies, block), studies.data, studies.home / "eval", "simulated", images=images)
        assert json.loads((studies.home / "eval/eval.json").read_text())["images"]["max_side"] == side


def test_embedded_examples_give_the_calls_of_the_study(studies, sent, fitted):
    study, block = fitted
    in_study = set(sent)
    path, keys = written(studies, with_embedded_images(block, studies)), {"split": study.folder.split_file}
    result = evaluate(path, studies.data, studies.home / "eval", "simulated", **keys)
    assert (result.strategy, result.new_calls) == (study.runs[0].candidates[0].hash, 14 * 4)
    assert set(sent) == in_study


def test_only_embedded_examples_run_on_data_that_lacks_them(studies, sent, fitted, monkeypatch):
    monkeypatch.setenv("EVOLVE_CACHE", str(studies.home / "another-cache"))
    study, block = fitted
    data = rewrite_data(studies, lambda row: study.items[row["id"]].part == "test" and row)
    with pytest.raises(InputError, match="as an example, and the data lacks it"):
        evaluate(written(studies, block), data, studies.home / "eval", "simulated")
    evaluate(written(studies, with_embedded_images(block, studies)), data, studies.home / "eval", "simulated")
    embedded = with_embedded_images(block, studies)["fitted"]["examples"][0]["images"]
    assert [b64encode(p.data).decode() for p in sent[-1].pictures[:2]] == [
        image["data"] for image in embedded
    ]


def test_examples_by_id_need_the_images_of_the_study(studies, fitted):
    with pytest.raises(InputError, match="are not those of the strategy's example"):
        evaluate(
            written(studies, fitted[1]), studies.data, studies.home / "e", "simulated", images={"quality": 50}
        )


@pytest.mark.parametrize(
    ("data", "message"), [("not base64!", "not valid base64"), ("AAAA", "strategy's example")]
)
def test_a_damaged_embedded_image_is_refused(studies, fitted, data, message):
    block = with_embedded_images(fitted[1], studies)
    block["fitted"]["examples"][0]["images"][0]["data"] = data
    with pytest.raises(InputError, match=message):
        evaluate(written(studies, block), studies.data, studies.home / "eval", "simulated")


def test_an_item_is_not_its_own_example_when_the_groups_are_renamed(studies, sent, fitted):
    data = rewrite_data(studies, lambda row: row | {"group": f"renamed {row['group']}"})
    sent.clear()
    evaluate(written(studies, fitted[1]), data, studies.home / "eval", "simulated")
    assert len(sent) == 48 * 4
    assert not any(set(call.pictures[:2]) & set(call.pictures[2:]) for call in sent)


@pytest.mark.parametrize(
    ("block", "keys", "message"),
    [
        (
            pipeline({}, {"model": "large"}),
            {},
            "reading 2: model: there is no model called 'large'.*--models",
        ),
        (pipeline({"max_side": 64}), {"images": {"max_side": 32}}, "reading 1: max_side: 64 is above the 32"),
        (pipeline({"examples": 1}), {}, "has something to learn from pool items.*--split"),
        (pipeline({}, "verify", combine="fitted"), {}, "has something to learn from pool items"),
    ],
)
def test_eval_refuses_a_pipeline_that_it_cannot_run(studies, sent, block, keys, message):
    with pytest.raises(InputError, match=message):
        evaluate(block, studies.data, studies.home / "eval", "simulated", **keys)
    assert not sent


def test_eval_refuses_a_reading_that_its_own_model_cannot_give(studies):
    server = studies.serve(prompt_logprobs=False)
    block, out = pipeline("option_text", {"score": "option_text", "model": "large"}), studies.home / "eval"
    with pytest.raises(InputError, match="reading 2: score: option_text: the backend of `large` cannot"):
        evaluate(block, studies.data, out, "simulated", models={"large": server.settings})
    assert server.stats.requests == 0


@pytest.mark.parametrize(("part", "warned"), [("pool", True), ("holdout", False)])
def test_eval_warns_when_it_scores_the_items_that_it_fits_on(studies, caplog, part, warned):
    block, split = pipeline({}, "option_text", combine="fitted"), studies.home / "split.json"
    evaluate(block, studies.data, studies.home / "eval", "simulated", split=split, part=part)
    assert ("its accuracy on the pool is too high" in caplog.text) == warned
