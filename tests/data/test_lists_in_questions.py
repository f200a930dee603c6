"""A list of the options leaves the question, whatever its style, and a sentence stays whole."""

import pytest

from evolve.errors import InputError

OPTIONS = ["rib", "left hip", "jaw"]
ASKED = "Which bone is broken?"


def question(items_of, text, options=OPTIONS, **settings):
    return items_of({"question": text, "options": options, "answer": "B"}, **settings)[0].question


LABELS = [
    *("ABC", "abc", "123", "012", "①②③", "ⓐⓑⓒ", "❶❷❸", "⑴⑵⑶", "㉠㉡㉢", "١٢٣"),
    *("\uff21\uff22\uff23", "アイウ", "甲乙丙", "가나다", "\u0430\u0431\u0432", "\u03b1\u03b2\u03b3", "कखग"),
    *("XYZ", ["I", "II", "III"], ["01", "02", "03"], ["A1", "A2", "A3"], ["1st", "2nd", "3rd"]),
]
STYLES = ["{}. {}", "({}) {}", "[{}] {}", "{}={}", "{} -> {}", "**{}**: {}", "<b>{})</b> {}", "Opción {}: {}"]
SEPARATORS = ["\n", " ", ", ", "; ", " / ", " | ", "\t", "<br>", "<br />\n", "\\n", "\n\n- "]


@pytest.mark.parametrize("labels", LABELS, ids=range(len(LABELS)))
def test_a_list_is_found_by_its_options_whatever_its_labels_and_separators(items_of, labels):
    lists = [
        separator + separator.join(map(style.format, labels, OPTIONS))
        for style in STYLES
        for separator in SEPARATORS
    ]
    rows = ({"question": ASKED + text, "options": OPTIONS, "answer": "B"} for text in lists)
    assert [text for text, item in zip(lists, items_of(*rows), strict=True) if item.question != ASKED] == []


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("\nA rib\nB left hip\nC jaw", ""),
        (" 1 rib 2 left hip 3 jaw", ""),
        (" ①rib②left hip③jaw", ""),
        ("<ol><li>rib</li><li>left hip</li><li>jaw</li></ol>", ""),
        ("\n| A | rib |\n| B | left hip |\n| C | jaw |", ""),
        (' {"A": "rib", "B": "left hip", "C": "jaw"}', ""),
        (" (rib/left hip/jaw)", ""),
        ("\nrib - A\nleft hip - B\njaw - C", ""),
        (" rib = A, left hip = B, jaw = C", ""),
        ("\nA. <i>rib</i>\nB. <u>left hip</u>\nC. _jaw_", ""),
        (" A. rib <sep> B. left hip <sep> C. jaw", ""),
        ("_x000D_\nA. rib_x000D_\nB. left hip_x000D_\nC. jaw", ""),
        ("\nE) rib\nF) left hip\nG) jaw", ""),
        ("\nSeçenek A: rib\nSeçenek B: left hip\nSeçenek C: jaw", ""),
        ("\nPhương án 1: rib\nPhương án 2: left hip\nPhương án 3: jaw", ""),
        ("\nrib (A)\nleft hip (B)\njaw (C)", ""),
        (" <A>rib</A><B>left&nbsp;hip</B><C>jaw</C>", ""),
        (" \\item[A] rib \\item[B] left hip \\item[C] jaw", ""),
        ("\nAnswer choice 1: rib\nAnswer choice 2: left hip\nAnswer choice 3: jaw", ""),
        ("\nOpciones de respuesta\n#A rib #B left hip #C jaw", "\nOpciones de respuesta"),
        ("\n▪ rib\n▪ left hip\n▪ jaw", ""),
        ("\nAntworten: a) rib, b) left hip oder c) jaw.", ""),
        ("\n**Options:**\n(i) Rib\n(ii) Left hip\n(iii) Jaw\n\nGive one letter.", "\nGive one letter."),
        (" A=rib, B=left hip, C=jaw. Give one letter.", "\nGive one letter."),
        ("\nA. rib\nB. left hip\nC. jaw\n<image>", "\n<image>"),
        (" Pick one of these options:\nA. rib\nB. left hip\nC. jaw", " Pick one of these options:"),
    ],
)
def test_only_the_list_and_its_heading_are_removed(items_of, text, left):
    assert question(items_of, ASKED + text) == ASKED + left


@pytest.mark.parametrize(
    ("text", "options", "left"),
    [
        ("How many?\nA. 1\nB. 2\nC. 12", ["1", "2", "12"], "How many?"),
        ("How many?\n1. 2\n2. 1\n3. 3", ["2", "1", "3"], "How many?"),
        ("Which arrow? (A) A (B) B (C) C", ["A", "B", "C"], "Which arrow?"),
        ("Which? A. \uff34\uff11 B. T2", ["T1", "T2"], "Which?"),
        ("Then x =\nA. -2\nB. 2", ["-2", "2"], "Then x ="),
        ("The cause is (A) gout (B) a fall", ["gout", "a fall"], "The cause is"),
        ("It is the\nA. rib\nB. hip\none letter only", ["rib", "hip"], "It is the\none letter only"),
        ("A. rib\nB. hip\nWhich?", ["rib", "hip"], "Which?"),
        ("哪个器官\uff1fA、肝B、心", ["肝", "心"], "哪个器官\uff1f"),
        ("骨折はどれか。ア.肋骨 イ.下顎", ["肋骨", "下顎"], "骨折はどれか。"),
    ],
)
def test_options_that_look_like_labels_are_told_from_them(items_of, text, options, left):
    assert question(items_of, text, options) == left


@pytest.mark.parametrize(
    "text",
    [
        "Between (1) rib and (2) hip, which healed first?",
        "Is the break in the (A) rib or (B) hip?",
        "Is it the A) rib / B) hip?",
        "Two bones were imaged: (a) rib and (b) hip. Which is broken?",
        "Two bones were imaged: (a) rib, (b) hip. Which is broken?",
        "Compare (a) rib, (b) hip.\nName the broken one.",
        "(a) rib and (b) hip films are shown. Name the later one.",
        "Von den Aufnahmen a) rib und b) hip ist welche die spätere?",
        "在①rib和②hip中\uff0c哪个骨折\uff1f",
        "Of\n(a) rib and\n(b) hip,\nwhich is broken?",
        "Image A: rib\nImage B: hip\nWhich came first?",
        "Fractures:\n3 rib\n5 hip\nWhich are older?",
        "Which came first?\nFrame 1: rib\nFrame 2: hip",
        "Which is on the left?\nLeft: rib\nRight: hip",
        "Order of surgery:\n1. rib\n2. hip\nWhich came second?",
        "The films of\n(a) rib\n(b) hip\nwere taken today. Which came first?",
        "(a) Rib, (b) hip. Which is broken?",
        "Which is broken? The panels show (a) rib, (b) hip",
        "Which has more breaks?\nrib - 3\nhip - 5",
        "Rib, hip. Which came first?",
        "Which is broken, rib or hip?",
        "Which is broken? Rib or hip?",
        "Which?\nA. rib\nB. hip joint",
        "Which?\n① rib\n② hip\n③ jaw",
        "Which?\n- jaw\n- rib\n- hip",
        "Which?\nA. hip\nB. rib",
    ],
)
def test_text_that_is_no_list_of_the_options_is_never_cut(items_of, text):
    assert question(items_of, text, ["rib", "hip"]) == text


@pytest.mark.parametrize(
    "text",
    [
        "Scan A: on admission. Scan B: a week on. Where is the edema worse?",
        "Panel (A) shows the left knee and (B) the right one. Name the swollen one.",
        "Which film is later: (A) or (B)?",
        "Which film is later? Film A: supine. Film B: upright.",
        "A: on admission. B: a week on. Name the worse film.",
        "A: on admission\nB: a week later. Where is the edema worse?",
        "Say whether lesion (A) is larger than (B) is.",
        "Bild A: vorher\nBild B: nachher\nWo ist die Zyste größer?",
        "图\uff08A\uff09是术前\uff0c图\uff08B\uff09是术后。哪张更大\uff1f",
    ],
)
def test_letters_that_name_things_in_running_text_are_no_options(items_of, text):
    with pytest.raises(InputError, match=r"line 1 \(id k\): the letters .* no list of options"):
        items_of({"id": "k", "question": text, "answer": "B"})
    assert question(items_of, text, ["A", "B"]) == text


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Which? (A) rib, (B) hip, or (C) jaw", "Which?"),
        ("The broken bone is the A. rib B. hip C. jaw", "The broken bone is the"),
        (
            "Scan A: early. Scan B: late. Which broke?\nA. rib\nB. hip\nC. jaw",
            "Scan A: early. Scan B: late. Which broke?",
        ),
    ],
)
def test_a_list_beside_running_text_still_gives_the_options(items_of, text, left):
    (item,) = items_of({"question": text, "answer": "B"})
    assert (item.question, item.options) == (left, ("rib", "hip", "jaw"))


def test_options_that_a_sentence_calls_by_their_letters_are_never_moved(items_of):
    texts = "Of (a) rib and (b) hip, which?", "Of (1) rib and (2) hip, which?", "Which? A=rib, B=hip"
    rows = [{"question": text, "options": ["rib", "hip"], "answer": "A"} for text in texts]
    assert [item.movable for item in items_of(*rows)] == [(), (0, 1), (0, 1)]
    assert [item.movable for item in items_of(*rows, version=2)] == [(0, 1)] * 3


def test_placeholders_that_are_also_the_options_stay_where_they_are(items_of):
    row = {"options": ["<image 1>", "<image 2>"], "answer": "A", "images": ["a.png", "b.png"]}
    texts = "<image 1> <image 2>\nWhich is later?", "Which is later?\nA. <image 1>\nB. <image 2>"
    questions = [item.question for item in items_of(*(row | {"question": text} for text in texts))]
    assert questions == [texts[0], "Which is later?"]


def test_version_2_keeps_its_own_questions(items_of):
    assert question(items_of, "Which? ① rib ② hip", ["rib", "hip"], version=2) == "Which? ① rib ② hip"
    assert question(items_of, "Of (a) rib and (b) hip, which?", ["rib", "hip"], version=2) == "Of\n, which?"
    (item,) = items_of({"question": "Scan A: early. Scan B: late. Which?", "answer": "A"}, version=2)
    assert (item.question, item.options) == ("Scan", ("early. Scan", "late. Which?"))
