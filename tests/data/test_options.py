import pytest

from evolve.data.options import movable


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["x", "y", "None of the above"], (0, 1)),
        (["x", "y", "z", "All of the above are true", "w", "v"], (0, 1, 2)),
        (["All of the below", "x", "y"], (1, 2)),
        (["x", "y", "None of the choices provided"], (0, 1)),
        (["xx", "yy", "zz", "ww", "Both A and B"], (2, 3)),
        (["xx", "yy", "zz", "ww", "(a) & (c) only"], (1, 3)),
        (["xx", "yy", "zz", "Same as option B, but larger"], (0, 2)),
        (["xx", "yy", "Options 1 and 2"], ()),
    ],
)
def test_options_that_lean_on_others_stay_put(options, expected):
    assert movable(options) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Vitamin A and D",
        "Hepatitis B and C",
        "Figure A",
        "A mass above the diaphragm",
        "Both above and below the knee",
        "None",
        "T1 and T2",
        "I and II only",
        "A",
    ],
)
def test_ordinary_options_all_move(text):
    assert movable(["xx", "yy", "zz", "ww", text]) == (0, 1, 2, 3, 4)


def test_letters_that_label_the_picture_move():
    assert movable(["A", "B", "C", "A and B"]) == (0, 1, 2, 3)
    assert movable(["B, A, C", "A, B, C", "C, A, B"]) == (0, 1, 2)
    assert movable(["1", "2", "3", "A and B"]) == (2,)
