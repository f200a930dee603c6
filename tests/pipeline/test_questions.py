"""The form of a question's options, and the traits on which weights may depend."""

import pytest

from evolve.rules.pipeline.options import Options, options_of
from evolve.rules.pipeline.traits import common_traits, count_forms, traits_of
from tests.pipeline.helpers import ONE, question


def form(options, frames=3, text="What is it?"):
    return options_of(question(text=text, options=tuple(options.split("|")), pictures=(ONE,) * frames))


@pytest.mark.parametrize(
    ("options", "yes"),
    [
        ("No|Yes", (False, True)),
        ("TRUE.|false!", (True, False)),
        ("The same|Different", (True, False)),
        ("Yes, on the left|No|Yes : on the right", (True, False, True)),
        ("Yes they do|No they do not|Cannot tell", (1, 0, 0.5)),
        ("They are different|They are the same kind", (0, 1)),
    ],
)
@pytest.mark.parametrize("frames", [0, 3])
def test_options_that_say_yes_and_no(options, yes, frames):
    assert form(options, frames) == Options("yes and no", yes=yes)


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ("None|One|Two", (0, 1, 2)),
        ("3|0|12", (3, 0, 12)),
        ("In exactly two of the images|Only 1 frame|All of them.|Neither", (2, 1, 3, 0)),
        ("Both|None of the above", (2, 0)),
        ("No images|One photograph|All three|Two or more", (0, 1, 3, 2)),
    ],
)
def test_options_that_count_frames(options, numbers):
    assert form(options) == Options("numbers", numbers=numbers)


@pytest.mark.parametrize(
    ("options", "total", "frames"),
    [
        ("Image 3|Image 1|<image 2>", 3, [{3}, {1}, {2}]),
        ("The first|the 2nd one|In the last photograph", 4, [{1}, {2}, {4}]),
        ("Images 1 and 3|Slices 2-3|None of them|All", 3, [{1, 3}, {2, 3}, set(), {1, 2, 3}]),
        ("Photograph 1|Image B|The last|Cannot tell", 3, [{1}, {2}, {3}, set()]),
        ("Only the first|The middle one|None of the choices", 3, [{1}, {2}, set()]),
        ("First|Second|Both|Neither", 2, [{1}, {2}, {1, 2}, set()]),
    ],
)
def test_options_that_name_frames(options, total, frames):
    assert form(options, total) == Options("frames", frames=tuple(map(frozenset, frames)))


def test_the_question_tells_whether_bare_numbers_are_frames():
    named = Options("frames", frames=tuple(map(frozenset, ({1}, {2}, {1, 2}, ()))))
    assert form("1|2|Both|Neither", 2, "Which picture shows a plum?") == named
    assert form("A|B|Both|Neither", 2, "In which of the two photos is it?") == named
    assert form("1|2|3", 3, "How many show it, and which image is best?").form == "numbers"
    assert form("1|2|3", 3, "Count the plums.").form == "numbers"


@pytest.mark.parametrize(
    "options",
    [
        "red|green",
        "Yes|No|A cyst",
        "True lumen|False lumen",
        "Left|Right|Both|Neither",
        "A|B|C",
        "Yes, left|Yes, right",
        "No fracture|Yesterday",
        "10|20|30",
        "1.5|2.5",
        "2 cm|3 cm",
        "One|Many",
        "1000|2",
        "²|³",
        "Image 1|Image 4",
        "Image 0|Image 1",
        "First|Second|Both",
        "A mass in image 1|A cyst in image 1",
        "|.",
        "是|否",
    ],
)
def test_any_other_options_are_texts(options):
    assert form(options) == Options("texts")


@pytest.mark.parametrize("options", ["None|One", "Image 1|Neither"])
def test_with_one_frame_there_is_none_to_count_or_choose(options):
    assert form(options, 1) == Options("texts")


def test_a_question_has_the_traits_of_its_form_its_shown_columns_and_its_words():
    asked = question(text="Is image 2 NOT blue, not 3x?", options=("Yes", "No"), metadata={"modality": "CT"})
    assert traits_of(asked) == [
        "has yes and no as options",
        "names a frame",
        "has 2 frames",
        "has the modality CT",
        *(f'has the word "{word}"' for word in ("image", "blue", "not", "is", "x")),
    ]


def test_a_trait_needs_four_groups_on_each_side_and_is_kept_once_with_its_form_first():
    texts = ["Count them"] * 4 + ["Pick something absent"] * 5 + ["Pick rare"] * 3
    asked = [question(text=t, **({"options": ("One", "Two")} if "Count" in t else {})) for t in texts]
    assert common_traits(asked, list("abcdefghijkl")) == {
        "has numbers as options": [0, 1, 2, 3],
        "has texts as options": [4, 5, 6, 7, 8, 9, 10, 11],
        'has the word "something"': [4, 5, 6, 7, 8],
    }
    assert list(common_traits(asked, list("aabcdefghijk"))) == ['has the word "something"']


def test_a_form_of_question_counts_if_one_in_twenty_has_it():
    plain, named, polar = question(), question(text="In image 1?"), question(options=("Yes", "No"))
    assert count_forms([plain] * 37 + [named] * 2 + [polar]) == 2
