"""What the last release (commit 408be10) documented still holds, apart from the breaks listed here."""

import json

import pytest

from evolve.study.settings import load_study
from tests.released import interface

RELEASED = json.loads(interface.RELEASED.read_text())
SPACE = {
    "scores": ("letters", "option_text", "verify"),
    "frames": ("all", "each", "named", "reversed", "montage", "none"),
}
# The deliberate breaks, as the facts that no longer hold. Each has an upgrade step in CHANGELOG.md.
# No fact shows this one: `evaluate`, `audit` and `predict` score searched items only with `keep_searched`.
BREAKS = {
    "python": {
        "Block.needs_letter_prior": ["property"],
        "Block.with_letter_prior": ["requires ['self', 'prior']", "0: self", "1: prior"],
        "make_split": ["join_pictures=False"],
        "Reply": ["7: version=2"],
    },
    "commands": {"evolve split": ["--join-pictures=False"]},
    "settings": {
        "study.split": ["join_pictures=False"],
        "study.search": ["max_cost=24"],
        "study.search.space": [
            # These still hold, but the schema does not show it, so they have a test of their own.
            *(f"{key} takes {value}" for key, values in SPACE.items() for value in values),
            "think_tokens=256",
            "think_samples=3",
            "examples=4",
        ],
    },
}


def assert_kept(part, now):
    released = RELEASED[part].items()
    lost = {name: [fact for fact in facts if fact not in now.get(name, ())] for name, facts in released}
    assert {name: facts for name, facts in lost.items() if facts} == BREAKS.get(part, {})


@pytest.mark.parametrize("part", ["python", "settings", "commands"])
def test_functions_keys_and_flags_keep_their_names_defaults_and_choices(part):
    assert_kept(part, getattr(interface, part)())


def test_the_space_of_a_search_takes_every_released_kind_and_choice_of_frames(study_file):
    space = load_study(study_file(search={"space": SPACE})).settings.search.space
    assert {"scores": space.scores, "frames": space.frames} == SPACE


def test_new_folders_and_json_outputs_have_every_key(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    assert_kept("outputs", interface.outputs(tmp_path.resolve()))


@pytest.mark.slow
def test_the_policy_benchmark_prints_every_key(tmp_path):
    assert_kept("benchmark", interface.benchmark(tmp_path))
