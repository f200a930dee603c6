from pathlib import Path
from random import Random

import pytest
import yaml

from evolve.models.parsing.answers import read_answer

OPTIONS = ("effusion", "fracture", "nodule", "pneumonia")
REPLIES = yaml.safe_load(Path(__file__).with_name("replies.yaml").read_bytes())
CASES = [(text, None if key == "unclear" else "ABCD".index(key)) for key in REPLIES for text in REPLIES[key]]


@pytest.mark.parametrize(("text", "chosen"), CASES)
def test_a_clear_reply_is_read_in_any_language_and_no_other_is(text, chosen):
    assert read_answer(text, OPTIONS) == chosen
    assert read_answer(text.replace("\n", "\r\n"), OPTIONS) == chosen


def test_without_the_options_texts_a_reply_is_never_read_as_another_option():
    read = [(read_answer(text, [""] * 4), chosen, text) for text, chosen in CASES]
    assert [text for found, chosen, text in read if found not in (None, chosen)] == []
    assert sum(found is not None for found, _, _ in read) > 0.85 * sum(c is not None for _, c in CASES)


@pytest.mark.parametrize(
    "text",
    ["B. no", "(B) no", "The answer is **B. No abnormality**.", "B. None of these", "B. 6 A", "B. D, A, C"],
)
def test_an_unknown_options_text_is_no_denial(text):
    assert read_answer(text, [""] * 4) == 1


@pytest.mark.parametrize(
    ("text", "options", "chosen"),
    [
        ("No, the lungs are clear.", ("yes", "no"), 1),
        ("Yes. There is no doubt.", ("yes", "no"), 0),
        ("The answer is no.", ("yes", "no"), 1),
        ("Yes and no.", ("yes", "no"), None),
        ("No image was given.", ("yes", "no"), None),
        ("Sí, hay un derrame.", ("no", "sí"), 1),
        ("The answer is (A) C. albicans. It buds.", ("C. albicans", "B. cereus", "A. niger"), 0),
        ("The answer is B. cereus.", ("B. cereus", "C. albicans", "A. niger"), 0),
        ("The answer is 2.5", ("2", "2.5", "25"), 1),
        ("A: değildir", OPTIONS, None),
        ("B. Falsch.", OPTIONS, None),
        ("B. No", ("present", "absent"), 1),
        ("最も可能性が高いのはBです。", OPTIONS, 1),
        ("線が見えるので、Bです。", OPTIONS, 1),
        ("C. A and B", ("fever", "cough", "A and B"), 2),
    ],
)
def test_an_options_own_words_are_not_the_replys(text, options, chosen):
    assert read_answer(text, options) == chosen


def test_a_reply_that_is_cut_off_anywhere_is_never_read_as_another_option():
    wrong = [
        text[:end]
        for text, chosen in CASES
        if chosen is not None and "channel|>" not in text[10:] and "unused" not in text
        for end in range(2, len(text), 2)
        if read_answer(text[:end], OPTIONS, truncated=True) not in (None, chosen)
    ]
    assert wrong == []


def test_a_thought_never_changes_the_answer():
    rng = Random(0)
    marks = [("<think>", "</think>"), ("<|channel>thought\n", "<channel|>"), ("<unused94>", "<unused95>")]
    plain = [case for case in CASES if "<" not in case[0] and not case[0].startswith(("thought", "analysis"))]
    for _ in range(200):
        (thought, _), (text, chosen), (opening, closing) = *rng.sample(plain, 2), rng.choice(marks)
        assert read_answer(opening + thought + closing + text, OPTIONS) == chosen
        assert read_answer(opening + thought, OPTIONS) is None


def test_shuffled_scraps_of_replies_give_a_shown_option_or_nothing():
    rng, pool = Random(0), "\n".join(text for text, _ in CASES)

    def scraps(count):
        return "".join(pool[at : at + rng.randint(1, 12)] for at in rng.sample(range(len(pool)), count))

    for _ in range(1000):
        options = [scraps(rng.randint(0, 1)) for _ in range(rng.randint(1, 6))]
        found = read_answer(scraps(rng.randint(0, 12)), options, truncated=rng.random() < 0.3)
        assert found in (None, *range(len(options)))


@pytest.mark.parametrize(
    "text",
    [
        "Answer: B\n\nQuestion: Which lobe?\nA. upper\nB. lower\nAnswer: A",
        "B<|im_end|>\n<|im_start|>user\nAnd this one?<|im_end|>\n<|im_start|>assistant\nAnswer: A",
        "analysisThe answer is A. Hm, a step.assistantfinal**B**",
        '```json\n{"reasoning": "At a glance the answer is A. The step changes that.", "choice": "B"}\n```',
        "Answer: A\nThe step speaks for more.\nFinal answer: B",
    ],
)
def test_an_invented_next_turn_or_earlier_reasoning_is_not_the_answer(text):
    assert read_answer(text, OPTIONS) == 1
