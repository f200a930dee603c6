"""The prompts of evaluation tools give the question and the options, and none of their instructions."""

import pytest

from evolve import InputError
from evolve.evaluation.endpoint.prompts import Asked, read_prompt, reply_prefix

QUESTION, OPTIONS = "Which side is it on?", {"A": "the left", "B": "the right"}
LINES = "A. the left\nB. the right"
FORMAT = "your response should be of the following format: 'ANSWER: $LETTER' (without quotes) where LETTER is"
INSPECT = f"Answer the following multiple choice question. The entire content of {FORMAT} one of A,B.\n\n"


@pytest.mark.parametrize(
    "prompt",
    [
        f"Question: {QUESTION}\nOptions:\n{LINES}\nPlease select the correct answer from the above. \n",
        f"{QUESTION}\n{LINES}\nAnswer with the option's letter from the given choices directly.",
        f"{QUESTION}\n{LINES}Answer with the option letter only.",
        f"{QUESTION}\n{LINES}\n\nOnly give the best option.\nBest option: (",
        f"{QUESTION} There are several options:\n{LINES}\nRespond with only one letter: A, B, C, or D.",
        f"Context: N/A\nQuestion: {QUESTION}\nOptions: {LINES}\nAnswer:",
        f"Note: You only need to respond with A, B only.\n{QUESTION}\nSelect from the following choices.\n"
        "(A) the left\n(B) the right\n",
        f"{QUESTION}\nOptions: A: the left, B: the right\nAnswer with the letter.",
        f"{QUESTION} (A) the left (B) the right",
        f"{LINES}\n{QUESTION}",
        f"{INSPECT}{QUESTION}\n\nA) the left\nB) the right",
        f"Answer the following multiple choice question. The last line of {FORMAT} one of A,B. Think step by "
        f"step before answering.\r\n\r\n{QUESTION}\r\n\r\nA) the left\r\nB) the right",
    ],
)
def test_the_tools_instructions_are_left_out(prompt):
    assert read_prompt(prompt) == Asked(QUESTION, OPTIONS)


@pytest.mark.parametrize(
    ("question", "options"),
    [
        ("Select the letter that is red.", {"A": "A", "B": "B", "C": "None of the options"}),
        ("Which hold?\nA. it is round\nB. it is dark\nC. it is new", {"A": "A and B", "B": "only C"}),
        ("Which is lacking?", {"A": "vitamin A. Nothing else", "B": "vitamin B.", "C": "E. coli,"}),
        ("Which code?", {"A": "x = 1", "B": "x = 2\nprint(answer)"}),
        ("Which reply?", {"A": "Wait", "B": "Answer the letter at once"}),
    ],
)
def test_the_question_and_the_options_arrive_whole(question, options):
    listed = "\n".join(f"{letter}) {text}" for letter, text in options.items())
    assert read_prompt(f"{INSPECT}{question}\n\n{listed}") == Asked(question, options)


def test_a_hint_and_skipped_letters_are_read_as_in_a_question_set():
    prompt = (
        "Hint: Look twice.\nQuestion: Which?\nOptions:\nA. x\nB. y\nD. z\nPlease select the correct answer."
    )
    assert read_prompt(prompt) == Asked("Look twice.\nWhich?", {"A": "x", "B": "y", "D": "z"})


@pytest.mark.parametrize("prompt", ["hello", "", "Which?\nA. only one", "Which?\nA.\nB. y", "A. x\n" * 200])
def test_a_prompt_without_a_list_of_options_is_refused(prompt):
    with pytest.raises(InputError, match=r"no options|no text"):
        read_prompt(prompt)


def test_only_a_prompt_that_names_a_format_gets_more_than_the_letter():
    assert [reply_prefix(text) for text in (INSPECT, f"{QUESTION}\n{LINES}\nAnswer:")] == ["ANSWER: ", ""]
    with pytest.raises(InputError, match="several correct"):
        reply_prefix(INSPECT.replace("$LETTER", "$LETTERS"))
