"""What columns hold decides where their names would mislead."""

import pytest

from evolve.errors import InputError

CLAIMS = ["The left rib is broken.", "Both hips are sound."]
ASKED = ["Is the rib broken?", "Is the hip sound?"]


def rows(**columns):
    columns = {"answer": ["yes", "no"]} | columns
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize(
    ("misleading", "right"),
    [
        ({"query": ["chest film", "pelvis"]}, {"hypothesis": CLAIMS}),
        ({"prompt": ["A film of a chest.", "A film of a pelvis."]}, {"statement": CLAIMS}),
        ({"prompt": ["Answer yes or no."] * 2}, {"frage": ASKED}),
        (
            {"problem": ["Fracture", "Arthritis"]},
            {"text": ["肋骨は折れていますか。", "股関節は正常ですか。"]},
        ),
        ({"prompt": ["Answer yes or no."] * 2}, {"hypothesis": CLAIMS}),
        ({"query": ["old chest film", "new pelvis film"]}, {"utterance": ["a rib broke", "no hip broke"]}),
        ({"question": ["counting of ribs", "state of joints"]}, {"text": ASKED}),
        ({"question": ["Chest films, part one", "Hip films, part two"]}, {"q": ASKED}),
        ({"question": ["A boy fell from a tree.", "A woman slipped on ice."]}, {"lead_in": ASKED}),
        ({"question": ["Judge the sentence below."] * 2}, {"content": CLAIMS}),
        ({"prompt": ["What would a rib look like?", "What would a hip look like?"]}, {"mcq": ASKED}),
        ({"question": ["17", "18"]}, {"question_text": ASKED}),
        ({"question": ["Is this true?"] * 2}, {"claim": CLAIMS}),
        ({"query": ["Any films of ribs?", "Any films of hips?"]}, {"prompt": ASKED}),
    ],
)
def test_two_columns_that_could_be_the_question_are_both_named(items_of, misleading, right):
    (first,), (second,), table = misleading, right, rows(**misleading, **right)
    with pytest.raises(InputError, match=f"'{first}' .* or in '{second}' .*--column question={second}"):
        items_of(*table)
    assert items_of(*table, columns={"question": second})[0].question == right[second][0]
    assert items_of(*table, version=2)[0].question == misleading[first][0]


@pytest.mark.parametrize(
    "columns",
    [
        {"question": ASKED, "query": [f"Be brief. {text}" for text in ASKED], "caption": CLAIMS},
        {"question": ["The broken bone is a rib", "The sound one is a hip"], "question_de": ASKED},
        {"query": ASKED, "text": CLAIMS, "source": ["https://a.example/?q=1"] * 2},
        {"prompt": CLAIMS, "organ": ["rib", "hip"], "explanation": ASKED},
        {"prompt": ["The rib is broken", "The hip is sound"], "licence": ["Free for any use."] * 2},
        {"question": ["Any break?"] * 2, "history": CLAIMS},
    ],
)
def test_other_text_beside_a_clear_question_is_no_rival(items_of, columns):
    assert [item.question for item in items_of(*rows(**columns))] == next(iter(columns.values()))


@pytest.mark.parametrize(
    "name", ["Name", "sample_key", "instanceId", "Q No.", "__key__", "scan_id", "Exam Key"]
)
def test_a_column_of_distinct_names_is_the_id(items_of, name):
    table = rows(question=ASKED, **{name: ["film-9", "7"]})
    assert [item.id for item in items_of(*table)] == ["film-9", "7"]
    assert [item.id for item in items_of(*table, version=2)] == ["1", "2"]


@pytest.mark.parametrize(
    "column",
    [{"key": ["A", "b"]}, {"key": ["yes", "no"]}, {"key": ["x1", "x1"]}, {"patient_name": ["Ada", "Bo"]}],
)
def test_an_answer_key_a_repeated_name_or_a_patient_is_no_id(items_of, column):
    assert [item.id for item in items_of(*rows(question=ASKED, **column))] == ["1", "2"]


@pytest.mark.parametrize(
    "gold",
    [
        "<think>Not A.</think>\n<answer>\nB. hip\n</answer>",
        "<SUMMARY>A film.</SUMMARY><CONCLUSION>hip</CONCLUSION>",
        "It has a socket, so $\\boxed{\\text{B}}$.",
        "[ANSWER]b[/ANSWER]",
        "<solution>B</solution><rejected>A</rejected>",
        "[[B]]",
        *("\uff22", "\uff08B\uff09", "「B」", "__B__", "<p><b>B</b></p>"),
        "<why>Not A, since it has a socket.</why><output kind='letter'>B</output>",
        "So it is \\boxed{B}, as shown",
        '```json\n{"answer": "B"}\n```',
        "It has a socket.\n#### B",
        "<|begin_of_box|>B<|end_of_box|>",
        "The answer is **(B)**.<|im_end|>",
        '{"reason": "A socket.", "answer": "B"}',
        {"answer": "hip"},
    ],
)
def test_gold_is_taken_out_of_a_training_sets_markup(items_of, gold):
    assert items_of({"question": "Which?", "options": ["rib", "hip"], "answer": gold})[0].answer == "B"
    assert items_of({"question": "Which?\nA. rib\nB. hip", "answer": gold})[0].answer == "B"


def test_markup_that_is_an_option_stays_and_two_answers_are_refused(items_of):
    row = {"question": "Which is bold?", "options": ["rib", "<em>B</em>", "<strong>A</strong>"]}
    assert items_of(row | {"answer": "<strong>A</strong>"})[0].answer == "C"
    for gold in ("<answer>A</answer><answer>B</answer>", "\\boxed{A} or \\boxed{B}", "<think>A</think>"):
        with pytest.raises(InputError, match="the gold answer"):
            items_of(row | {"answer": gold})


@pytest.mark.parametrize(
    ("texts", "answers", "golds"),
    [
        (ASKED, ["0,00", "1.00E+00"], ["no", "yes"]),
        (CLAIMS, [1.0, 0.0], ["true", "false"]),
        (ASKED, [1, 1], ["yes"] * 2),
        (["The rib, which is old, broke.", CLAIMS[1]], [0, 1], ["false", "true"]),
    ],
)
def test_one_and_zero_are_yes_and_no(items_of, caplog, texts, answers, golds):
    assert [item.options[item.gold] for item in items_of(*rows(question=texts, answer=answers))] == golds
    assert "so 1 is read as" in caplog.text


def test_one_and_zero_in_another_language_are_yes_and_no_if_the_user_says_so(items_of):
    table = rows(question=["Ist die Rippe heil?"] * 2, answer=[0, 1])
    with pytest.raises(InputError, match="1 for yes and 0 for no, use --column options=none"):
        items_of(*table)
    assert [item.options[item.gold] for item in items_of(*table, columns={"options": "none"})] == [
        "no",
        "yes",
    ]


def test_minus_one_beside_one_alone_is_not_taken_for_a_withheld_answer(items_of):
    with pytest.raises(InputError, match="open-ended"):
        items_of(*rows(question=ASKED, answer=[1, -1]))


@pytest.mark.parametrize(
    "text",
    ["How many ribs are broken?", "Broken?\nA. yes\nB. no", "Is it left or right?", "Pick the later one."],
)
def test_one_and_zero_that_may_count_or_number_options_are_not(items_of, text):
    with pytest.raises(InputError, match="open-ended"):
        items_of(*rows(question=[text] * 2, answer=[0, 1]))


def test_a_third_number_makes_them_classes_and_other_text_is_an_open_answer(items_of):
    with pytest.raises(InputError, match="open-ended"):
        items_of(*rows(question=CLAIMS * 2, answer=[0, 1, 1, 2]))
    assert [item.answer for item in items_of(*rows(question=CLAIMS * 2, answer=[0, 1, 1, "nan"]))] == [*"BAA"]


def test_one_and_zero_beside_the_options_yes_and_no_are_positions_with_a_warning(items_of, caplog):
    table = rows(question=ASKED, options=[["Yes", "No"]] * 2, answer=[1, 0])
    assert [item.answer for item in items_of(*table, answer_base=0)] == ["B", "A"]
    assert "read as positions" not in caplog.text
    assert [item.answer for item in items_of(*table)] == ["B", "A"]
    assert "read as positions" in caplog.text
    assert [item.answer for item in items_of(*table, columns={"options": "none"})] == ["A", "B"]
