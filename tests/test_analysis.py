"""The scripts that measure the product keep up with it."""

import runpy
from pathlib import Path

import pytest

from evolve.concurrency import run_blocking

ANALYSIS = Path(__file__).parents[1] / "analysis"
OPTIONAL = ("gepa", "torch", "transformers", "pydicom", "vllm")


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ANALYSIS)
    return lambda name: runpy.run_path(str(ANALYSIS / name))


@pytest.mark.parametrize("name", sorted(path.name for path in ANALYSIS.glob("*.py")))
def test_every_script_imports_and_says_what_it_is_for(load, name):
    try:
        assert load(name)["__doc__"]
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL:
            raise
        pytest.skip(f"{error.name} is not installed")


def test_the_check_for_false_claims_does_report_a_large_gain(load):
    script = load("pipeline_honesty.py")
    left, claimed, gain = run_blocking(script["null_study"](script["planted"](0, 45)[1], fresh=True))
    assert left and claimed and gain > 35
