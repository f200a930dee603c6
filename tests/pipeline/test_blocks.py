"""Reading a pipeline from YAML, and the errors for a bad one."""

import pytest

from evolve.config.yaml import dump_yaml, parse_yaml
from evolve.errors import InputError
from evolve.rules.pipeline.fitted import Fitted
from evolve.rules.registry import parse_block
from evolve.study.settings import load_study
from tests.pipeline.helpers import pipeline


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        ({"score": "logits"}, "score: Input should be 'letters', 'option_text', .* or 'verify'"),
        ({"score": "reasoned"}, "think: `score: reasoned` needs it"),
        ({"score": "presence", "frames": "each"}, "frames: it has no effect with `score: presence`"),
        ({"frames": "described", "numbered": True}, "numbered: it has no effect with `frames: described`"),
        ({"frame": "each"}, "unknown key 'frame'; did you mean 'frames'"),
        ({"views": 9}, "views: Input should be less than or equal to 8"),
        ({"score": "verify", "views": 2}, "views: it has no effect with `score: verify`"),
        ({"length": "per_token"}, "length: it has no effect with `score: letters`"),
        ({"pool": "max"}, "pool: it has no effect with `frames: all`"),
        ({"frames": "none", "zoom": "centre"}, "zoom: it has no effect with `frames: none`"),
        ({"think": {"samples": 0}}, "think.samples: Input should be greater"),
        ({"think": {"token": 9}}, "think: unknown key 'token'"),
        ({"think": 400}, "think: expected `key: value` lines"),
        ({"examples": 5}, "examples: Input should be less than or equal to 4"),
        (["letters"], "expected `key: value` lines"),
        (None, "expected `key: value` lines"),
    ],
)
def test_an_error_names_the_reading_and_the_key(reading, message):
    with pytest.raises(InputError, match=f"^test: readings: reading 2: {message}"):
        pipeline("letters", reading)


@pytest.mark.parametrize("count", [0, 9])
def test_a_pipeline_has_one_to_eight_readings(count):
    with pytest.raises(InputError, match="readings: give a list of 1 to 8"):
        pipeline(*["letters"] * count)


def test_a_pipeline_survives_yaml_with_its_hash():
    readings = [
        {"prefix": "", "system": "no", "think": True},
        {"score": "option_text", "instructions": "Say: what?\n- briefly", "numbered": True, "model": "large"},
        {"think": {"samples": 2, "instructions": "null"}, "max_side": 64},
    ]
    block = pipeline(*readings, combine="fitted", stop_at=0.9)
    again = parse_block(parse_yaml(dump_yaml(block.plain()), "test"), "test")
    assert (again, again.hash()) == (block, block.hash())
    assert len({pipeline(r).hash() for r in ({}, {"think": True}, {"prefix": ""}, {"frames": "none"})}) == 4


@pytest.mark.parametrize(
    ("edit", "weights", "message"),
    [
        ({"instructions": "Guess."}, [[1, 1]], "fitted: the strategy was edited after it was fitted"),
        ({"readings": ["verify", "letters"]}, [[1, 1]], "fitted: the strategy was edited"),
        ({}, [[1]], "fitted.weights: they do not match the readings"),
        ({}, [], "fitted.weights: they do not match the readings"),
    ],
)
def test_stale_fitted_state_is_refused(edit, weights, message):
    block = pipeline("letters", "verify", combine="fitted")
    fitted = Fitted(structure=block.hash(), weights=[[1, 1]]).model_dump(mode="json")
    assert (block.needs_fit, parse_block(block.plain() | {"fitted": fitted}, "test").needs_fit) == (1, 0)
    with pytest.raises(InputError, match=f"{message}.* Delete the `fitted` section"):
        parse_block(block.plain() | edit | {"fitted": fitted | {"weights": weights}}, "test")


@pytest.mark.parametrize(
    ("keys", "weights", "reading"), [({}, [[1, 1]], 3), ({"stop_at": 0.9}, [[1], [1, 1]], 1)]
)
def test_a_weight_for_a_trait_needs_its_reading_and_no_early_stop(keys, weights, reading):
    block = pipeline("letters", "verify", combine="fitted", **keys)
    extra = {"reading": reading, "when": "names a frame", "weight": 1}
    fitted = {"structure": block.hash(), "weights": weights, "by_question": [extra]}
    with pytest.raises(InputError, match=r"fitted\.by_question: they do not match the readings"):
        parse_block(block.plain() | {"fitted": fitted}, "test")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": {"readings": [{}, {"model": "big"}]}}, "reading 2: model: there is no model called 'big'"),
        ({"start": {"readings": [{"max_side": 800}]}}, "reading 1: max_side: 800 is above the 768 pixels"),
        ({"start": {"readings": [{}, {"prefix": "Answer:"}]}}, "reading 2: it repeats reading 1"),
        ({"search": {"space": {"scores": ["logits"]}}}, "search.space.scores: .*'logits'"),
        ({"search": {"space": {"models": ["big"]}}}, "search.space.models: 'big' is neither"),
    ],
)
def test_a_study_file_is_checked_against_its_models_and_images(studies, changes, message):
    with pytest.raises(InputError, match=message):
        load_study(studies.write(**changes))


@pytest.mark.parametrize(("word", "meaning"), [("True", {}), ("yes", {}), ("on", {}), ("off", None)])
def test_thinking_is_switched_like_any_other_boolean(word, meaning):
    assert pipeline({"think": word}) == pipeline({"think": meaning})
