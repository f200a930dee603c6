# ruff: noqa: RUF001

import pytest

from evolve.data.options import PositionalOptions, movable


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


ELSEWHERE = [
    "Ninguna de las anteriores",
    "TODAS LAS ANTERIORES SON CORRECTAS.",
    "Nenhuma das alternativas acima",
    "Aucune de ces reponses",
    "Toutes les réponses ci-dessus",
    "Keine der oben genannten",
    "Nessuna delle precedenti",
    "Geen van bovenstaande",
    "Żadne z powyższych",
    "Ничего из перечисленного",
    "Yukarıdakilerin hiçbiri",
    "Tất cả các đáp án trên",
    "لا شيء مما سبق",
    "इनमें से कोई नहीं",
    "上述都不是",
    "上記のいずれでもない",
    "위의 모두",
    "Ei mikään edellä mainituista",
    "Egyik sem",
    "אף אחת מהתשובות",
    "None of the aforementioned",
]


@pytest.mark.parametrize("text", ELSEWHERE)
def test_none_of_the_above_stays_last_in_other_languages_except_in_version_1(text):
    assert movable(["xx", "yy", text]) == (0, 1)
    assert movable(["xx", "yy", text], PositionalOptions(english_only=True)) == (0, 1, 2)


@pytest.mark.parametrize("text", ["A y B", "Sowohl A als auch B", "A e B estão corretas", "A和B", "A и B"])
def test_letters_are_named_in_other_languages(text):
    assert movable(["xx", "yy", "zz", "ww", text]) == (2, 3)


@pytest.mark.parametrize(
    "text", ["Cámara anterior", "Ninguna lesión", "Vitamina A y B", "Keine Fraktur", "上肢骨折", "All lobes"]
)
def test_ordinary_options_move_in_other_languages(text):
    assert movable(["xx", "yy", text]) == (0, 1, 2)


def test_users_name_further_options_in_any_spelling():
    assert movable(["xx", "yy", "Dim UN o'r rhain."], PositionalOptions(("dim un o’r rhain",))) == (0, 1)
