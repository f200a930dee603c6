import ast
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.data.v1 import replies as answers_v1
from evolve.models.parsing import answers
from evolve.models.parsing.answers import read_answer

OPTIONS = ("effusion", "A large cyst", "mass", "E. coli", "gas", "none", "B", "fracture", "stone")


def letter(text, options=OPTIONS, **how):
    """Return the letter that is read. These cases hold for the readers of both format versions."""
    (index,) = {reader.read_answer(text, options, **how) for reader in (answers, answers_v1)}
    return None if index is None else "ABCDEFGHIJ"[index]


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        (" B", "B"),
        (" C. mass", "C"),
        ("c", "C"),
        ("(a)", "A"),
        ("I.", "I"),
        ("C, a mass", "C"),
        ("C mass", "C"),
        ("G. B", "G"),
        ("Option B", "B"),
        ("A is correct.", "A"),
        ("Based on frame 2, the answer is (C).", "C"),
        ("The correct answer is **B**. A would show gas.", "B"),
        ("I must pick A, B, C or D.\nANSWER: C", "C"),
        ("ANSWER: A. No, wait. ANSWER: B", "B"),
        ("Answer: B. If the answer is A, gas would show.", "B"),
        ("Answer: B. The wrong answer is A.", "B"),
        ("Answer: B\nThis answer is based on frame 2.", "B"),
        ("The answer is A because of the fluid.", "A"),
        ("The best option is:\n\n**E. gas**", "E"),
        ("**Final answer:** $F$", "F"),
        (r"Answer: \( A \).", "A"),
        (r"so \boxed{\text{Answer: } H}", "H"),
        (r"so \boxed{D}", "D"),
        ('{"reason": "A is too small", "answer": "C"}', "C"),
        ("<answer>B</answer>", "B"),
        ("<think>Answer: A</think>Answer: C", "C"),
        ("Answer: A, I think.</think>\nC", "C"),
        ("mass", "C"),
        (" Mass.", "C"),
        ("The answer is a mass.", "C"),
        ("Answer: A large cyst", "B"),
        ("E. coli", "D"),
        ("A. effusion: no\nB. cyst: no\nThat leaves:\nC. mass", "C"),
        ("It would be:\nC. mass\nThe frames are blurred.", "C"),
        ("The lesion is solid, so option (C) is correct.", "C"),
        ("The lesion is solid, which matches option C.", "C"),
    ],
)
def test_a_reply_that_chooses_one_option_is_read(text, chosen):
    assert letter(text) == chosen


@pytest.mark.parametrize(
    "text",
    [
        "",
        "<think>Answer: A",
        "<think>Answer: A</think>",
        "Cannot determine",
        "ANSWER: Don't know",
        "Answer: I don't know",
        "Answer: A\nAnswer: unsure",
        "Answer: A. No, wait.",
        "ANSWER: AB",
        "Answer: A, E",
        "Answer: (A) or (B)",
        "Answer: a or b",
        "Answer: A/B",
        "Answer: Z",
        "The answer is not A.",
        "The answer is a little unclear.",
        "Answer: A lesion is visible",
        "I cannot see the image.",
        "A 45-year-old has a mass or gas.",
        "B cells are raised.",
        "C-reactive protein is high.",
        "e.g. a mass",
        "A is incorrect.",
        "There is no mass.",
        "A. effusion\nB. A large cyst\nC. mass",
        "Option A: no fluid.\nOption B: no cyst.",
        "The arrow is in panel (B).",
        "It is not option B.",
        "It could be option A or option B.",
    ],
)
def test_a_reply_that_does_not_choose_one_option_is_unanswered(text):
    assert letter(text) is None


def test_text_that_two_options_share_chooses_neither():
    assert letter("mass", ("mass", "Mass", "gas")) is None


@pytest.mark.parametrize(
    ("text", "whole", "cut_off"),
    [
        ("The answer is A", "A", None),
        ("That leaves option B", "B", None),
        ("Answer: C. The lesion is solid and", "C", "C"),
        (" C. mass, since the", "C", "C"),
        (" C", "C", "C"),
    ],
)
def test_the_last_words_of_a_cut_off_reply_are_no_answer(text, whole, cut_off):
    assert (letter(text), letter(text, truncated=True)) == (whole, cut_off)


@pytest.mark.parametrize("unit", ["answer ", "Answer is ", "<think>", "(", " ", "A. x\n", "option A "])
def test_an_answer_is_found_after_a_long_loop(unit):
    assert letter(unit * 2_000 + "</think>" * (unit == "<think>") + "\nAnswer: C") == "C"


@given(
    st.lists(
        st.sampled_from(["Answer:", "A", "(Z)", "b", " ", "\n", ". ", "option ", "\u0131", "is"]) | st.text()
    ),
    st.lists(st.text(max_size=5), max_size=26),
)
def test_any_text_gives_a_shown_option_or_nothing(pieces, options):
    assert read_answer("".join(pieces), options) in (None, *range(len(options)))


def test_real_replies_that_start_with_a_label_and_its_text_are_read_as_that_label(real_data):
    checked = 0
    for line in (real_data / "raw-replies/gpt-4o_standard10_direct.jsonl").read_bytes().splitlines():
        row = json.loads(line)
        options = [str(option) for option in ast.literal_eval(row["options"])]
        labelled = [f"{label}. {option}" for label, option in zip("ABCDEFGHIJKL", options, strict=False)]
        if row["response"] in labelled:
            checked += 1
            assert read_answer(row["response"], options) == labelled.index(row["response"]), row["id"]
    assert checked > 500


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("Answer: C\nIf there were gas, the answer would be A.", "C"),
        ("I don't think the answer is A.", None),
        ("Answer: A. Actually, it's C.", "C"),
        ("Answer: A. Correction: the answer is C", "C"),
        ("Answer: B (or C)", None),
        ('{"answer": ["A","C"]}', None),
        ("Answer: A. effusion or E. gas", None),
        ("A. effusion, C. mass", None),
        ("Answer: (A) effusion and (C) mass", None),
        ("Answer: A. mass", None),
        ("[THINK]Answer: A", None),
        ("[THINK]Answer: A[/THINK]Answer: C", "C"),
        ("<|begin_of_box|>C<|end_of_box|>", "C"),
        ("\u7b54\u6848\u662fC", "C"),
        ("Ans: C", "C"),
        ("Answer - C", "C"),
    ],
)
def test_suppositions_second_answers_and_other_models_marks(text, chosen):
    assert letter(text) == chosen


def test_a_minus_sign_belongs_to_the_options_text():
    assert letter("B. -2.5", ("2.5", "-2.5")) == "B"
