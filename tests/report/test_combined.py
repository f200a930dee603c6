import random
from dataclasses import replace

import pytest

from evolve.report.combined.headline import conclude_pooled, pool_gains, shared_groups
from evolve.report.combined.overview import build_overview, compare_inputs
from evolve.report.inputs import ReportInputs
from evolve.report.positions import position_gain_table
from evolve.report.results import Results

pytestmark = pytest.mark.usefixtures("undrawn")


def gaining(gain, salt="", only=None):
    """Selections are right on `gain` more of the items than their start, on the positions `only`."""

    def right(strategy, seed, generation, part, positions, index):
        lead = gain if generation and only in (None, positions) else 0
        return random.Random(f"{salt} {part} {index}").random() < 0.5 + lead

    return right


@pytest.fixture
def study(build, tmp_path):
    def make(name, right=gaining(0.1), **keys):  # noqa: B008
        return Results(build(tmp_path, right, **{"strategies": ("fixed",), "budgets": (5,)} | keys), name)

    return make


def renamed(item):
    return replace(item, id=f"x{item.id}", group=f"x{item.group}")


def other_data(item):
    return replace(renamed(item), question=f"Another {item.question}")


def test_a_study_that_is_repeated_on_the_same_items_adds_no_evidence(study):
    first = study("a")
    [own] = compare_inputs(ReportInputs([first])).contrasts
    for second in study("b"), study("b", edit=renamed):
        gain = pool_gains([first, second])
        assert (gain.contrast.p, *gain.mean["balanced"].ci) == pytest.approx((own.p, *own.estimate.ci))
        assert "120 of the 240 are distinct" in conclude_pooled(gain).evidence[1]
    apart = pool_gains([first, study("b", edit=other_data)])
    assert apart.contrast.p < own.p / 10
    assert "none of them shared" in conclude_pooled(apart).evidence[1]


def test_groups_are_joined_by_an_image_that_identifies_them(study):
    def pictured(item):
        return replace(item, images=("logo", item.group))

    a, b = study("a", edit=pictured), study("b", edit=lambda item: other_data(pictured(item)))
    first, second = shared_groups([a, b])
    assert (first, len(set(first))) == (second, 40)


def test_the_headline_is_corrected_with_the_page_and_names_a_study_that_disagrees(study):
    studies = [study("a", gaining(0.45)), study("b", gaining(0.45)), study("c", gaining(-0.2))]
    inputs = ReportInputs(studies)
    tested = compare_inputs(inputs)
    mean = sum(c.estimate.value for c in tested.contrasts if c.question == "evolution") / 3
    assert tested.pooled.contrast.holm > tested.pooled.contrast.p
    assert build_overview(inputs, tested).headline.headline == (
        f"Across the 3 studies, evolution helped, by {100 * mean:.1f} points on average. "
        "But it may have done the opposite in c."
    )


def test_simulated_and_unsearched_studies_are_left_out_of_the_headline(study):
    real, simulated = study("a"), study("s", simulated=True)
    assert pool_gains([real, simulated]) is None
    assert pool_gains([real, simulated, study("b"), study("z", budgets=(0,))]).left_out == [
        "s is left out, because it is simulated.",
        "z is left out, because it has no finished search.",
    ]


def test_a_gain_from_published_positions_alone_is_shown_as_such(study):
    skewed = [study(name, gaining(0.3, only="published"), positions="published") for name in "ab"]
    [[*_, published, balanced, difference]] = position_gain_table(skewed[:1]).rows
    expected = sum(0.5 <= random.Random(f" test {index}").random() < 0.8 for index in range(120)) / 120
    assert (published.value, balanced.value, difference.value) == pytest.approx((expected, 0, expected))
    assert (published.sign, balanced.sign, difference.sign) == (1, 0, 1)
    headline = conclude_pooled(compare_inputs(ReportInputs(skewed)).pooled).headline
    assert "balanced positions do not confirm it" in headline
    mixed = pool_gains([skewed[0], study("c", gaining(0.3, only="published"))])
    assert (mixed.positions, mixed.contrast.p) == ("balanced", pytest.approx(1))


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({}, None),
        ({"settings": {"answerer": {"model": "big"}}}, "the model: a has a-model, and b has big"),
        ({"settings": {"proposer": {"model": "p"}}}, "the proposer: a has the built-in mutator, and b has p"),
        ({"positions": "published"}, "the positions: a has balanced, and b has published"),
        ({"budgets": (10,)}, "the budget: a has 5, and b has 10"),
        ({"tests": 90}, "their split: a has 120 items and b has 90. Only the 90 that both have"),
        ({"edit": lambda i: replace(i, part={"pool": "holdout"}.get(i.part, i.part))}, "their split: they"),
        ({"edit": other_data}, "their data: they have no item in common"),
        ({"edit": lambda item: replace(item, question="?")}, "their data: the text or images of"),
    ],
)
def test_studies_that_differ_get_one_warning(study, change, warning):
    inputs = ReportInputs([study("a"), study("b", **change)])
    found = build_overview(inputs, compare_inputs(inputs)).warnings
    assert [text.startswith(f"The studies differ in {warning}") for text in found] == [True] * bool(warning)
