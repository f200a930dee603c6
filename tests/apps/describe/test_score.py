import json
from statistics import stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import t

from evolve import InputError, RunError, score_descriptions
from evolve.apps.describe.judgments import ImageJudgment
from evolve.apps.describe.metrics import compare_systems, score_system


def categories(**images):
    return {
        f"{image}.jpg": [{"question": f"Q{n}?", "categories": c.split()} for n, c in enumerate(sets, start=1)]
        for image, sets in images.items()
    }


def test_qaas_with_overlap_not_stated_empty_references_and_a_missing_image(write, evolve_cli):
    truth = categories(
        a=["red pink", "n/a", "yes"], b=["red", "", "no"], c=["red", "n/a", "no"], d=["", "", "no"]
    )
    answers = categories(
        a=["PINK blue", "N/A", ""], b=["n/a", "top", "no"], d=["red", "top", "yes"], z=["red"]
    )
    status, scores, notes = evolve_cli(
        "describe", "score", write("mine.json", answers), "--references", write("truth.json", truth)
    )
    # a has 2 of 3, b 1 of 2, c is missing with 0 of 3, and d has 0 of 1. The mean over images would be 7/24.
    assert (status, scores["qaas"], scores["rsim"]) == (0, pytest.approx(3 / 9), None)
    assert (scores["answers"], scores["empty_references"], scores["calls"]) == (9, 3, 0)
    mine, floor = scores["systems"]
    assert [q["value"] for q in mine["questions"].values()] == pytest.approx([1 / 3, 1 / 2, 1 / 4])
    assert (mine["missing"], floor["qaas"]) == (1, pytest.approx(8 / 9))
    assert scores["commonest"] == {"Q1?": "red", "Q2?": "n/a", "Q3?": "no"}
    assert "z.jpg" in notes


SETS = st.frozensets(st.sampled_from(["red", "pink", "n/a"]))
KEYS = st.tuples(st.sampled_from("abcd"), st.sampled_from("xyz"))


@given(st.dictionaries(KEYS, SETS.filter(bool), min_size=1), st.dictionaries(KEYS, SETS))
def test_qaas_is_the_share_of_references_that_are_met(truth, answers):
    by_image = {
        image: ImageJudgment({q: s for (i, q), s in answers.items() if i == image}) for image, _ in answers
    }
    right = [any(name in answers.get(key, ()) for name in names) for key, names in truth.items()]
    [system], _ = compare_systems([score_system("s", by_image, truth, (), {})], "xyz")
    assert system.qaas == pytest.approx(sum(right) / len(right))


def test_a_difference_is_paired_and_its_interval_is_over_images(write):
    gains = [1, 1, 0, 1, -1, 1, 0, 1, 1, 0, -1, 1] * 3

    def file(name, right):
        return write(
            name, categories(**{f"i{n}": ["y" if right(g) else "n"] * 4 for n, g in enumerate(gains)})
        )

    files = [file("a.json", lambda gain: gain >= 0), file("b.json", lambda gain: gain <= 0)]
    first = score_descriptions(files, file("truth.json", lambda gain: True)).differences[0]
    mean, margin = 5 / 12, t.ppf(0.975, 35) * stdev(gains) / 6
    assert (first.a, first.b, first.qaas.count) == ("a", "b", 144)
    assert first.qaas.ci == pytest.approx((mean - margin, mean + margin))
    assert first.questions["Q2?"].delta == pytest.approx(mean)


def test_the_floor_takes_its_answers_from_the_training_set(write):
    truth = write("truth.json", categories(a=["red"], b=["red"], c=["blue"]))
    train = write("train.json", categories(x=["blue"], y=["red blue"]))
    scores = score_descriptions(truth, truth, train=train)
    assert (scores.systems[-1].qaas, scores.commonest_from) == (pytest.approx(1 / 3), "train")


def test_short_answers_that_spell_a_category_need_no_judge(write):
    def answers(*words):
        asked = ["What color is this anatomical landmark? ", "How many polyps do you count?", "bleeding"]
        return {"a.jpg": [{"question": q, "answer": a} for q, a in zip(asked, words, strict=True)]}

    scores = score_descriptions(
        write("a.json", answers("Pink.", "N/A", False)), write("t.json", answers("pink", "Zero", "No"))
    )
    assert {q: figure.value for q, figure in scores.systems[0].questions.items()} == {
        "landmark_colour": 1,
        "polyps": 0,
        "bleeding": 1,
    }


TRUTH = {"a.jpg": "It is red. No spots.", "b.jpg": "It is blue, with spots.", "c.jpg": "It is pink."}


def test_descriptions_are_judged_rated_resumed_and_can_be_scored_again_with_no_model(
    write, checklist, serve, reader, tmp_path
):
    answers = [
        {"query": "?", "response": "It is rosy. No spots.", "image_path": "/elsewhere/a.jpg"},
        {"query": "?", "response": "It is blue, with spots.", "images": ["C:\\data\\b.jpg"]},
    ]
    files, out = (write("mine.json", answers), write("truth.json", TRUTH)), tmp_path / "out"
    options = {"judge": serve(reader), "checklist": checklist, "out": out}
    scores = score_descriptions(*files, **options)
    # Ratings of 2, 5, and 1 for the missing one. Four distinct texts, one odd word, and two ratings.
    assert (scores.qaas, scores.rsim, scores.calls) == (pytest.approx(4 / 6), pytest.approx(8 / 3), 7)
    assert score_descriptions(*files, **options).new_calls == 0
    assert json.loads((out / "scores.json").read_text())["qaas"] == scores.qaas
    again = score_descriptions(out / "categories/mine.jsonl", out / "categories/references.jsonl")
    assert (again.qaas, again.ci) == (scores.qaas, scores.ci)


def test_a_failed_judge_call_is_left_out_and_shown(write, checklist, serve, reader, tmp_path):
    answers = TRUTH | {"b.jpg": "It is garbled.", "c.jpg": "It is plaid."}
    files, out = (write("mine.json", answers), write("truth.json", TRUTH)), tmp_path / "out"
    scores = score_descriptions(*files, judge=serve(reader), checklist=checklist, out=out)
    mine = scores.systems[0]
    # Plaid is in no category, which is a judgement and wrong.
    assert (mine.qaas, mine.unjudged, mine.bounds) == (3 / 4, 2, pytest.approx((3 / 6, 5 / 6)))
    assert (scores.rsim, mine.unrated, scores.differences[0].qaas.count) == (3.5, 1, 4)
    assert "failed on 2 answers" in scores.warnings[0]
    assert (
        score_descriptions(out / "categories/mine.jsonl", out / "categories/references.jsonl").qaas == 3 / 4
    )


def answer_file(write, name, pattern):
    """An image for each letter: y and n are its one category, and at ? the judge failed."""
    answers = [{"failed": "no reply"} if letter == "?" else {"categories": [letter]} for letter in pattern]
    return write(f"{name}.json", {f"{n}.jpg": [{"question": "q"} | one] for n, one in enumerate(answers)})


def test_systems_stand_side_by_side_on_the_same_answers(write):
    files = [answer_file(write, "a", "yyn???"), answer_file(write, "b", "yyynn?")]
    scores = score_descriptions(files, answer_file(write, "truth", "yyyyyn"))
    a, b, floor = scores.systems
    # On its own answers a would lead, though it is never right where b is wrong.
    assert (a.alone, b.alone, floor.alone) == pytest.approx((2 / 3, 3 / 5, 5 / 6))
    assert (scores.qaas, b.qaas, floor.qaas, b.questions["q"].value) == pytest.approx((2 / 3, 1, 1, 1))
    assert [one.qaas.delta for one in scores.differences] == pytest.approx([-1 / 3, -1 / 3, 0])
    assert scores.differences[0].bounds == pytest.approx((2 / 6 - 4 / 6, 5 / 6 - 3 / 6))
    assert "on the 3 answers judged for all" in str(scores)
    assert "-33.3 to +33.3" in str(scores)


@pytest.mark.parametrize(("unjudged", "warned"), [(11, False), (12, True)])
def test_a_clear_difference_that_unjudged_answers_could_undo_is_warned_of(write, unjudged, warned):
    files = [
        answer_file(write, "a", "y" * 12 + "?" * unjudged),
        answer_file(write, "b", "n" * 12 + "y" * unjudged),
    ]
    scores = score_descriptions(files, answer_file(write, "truth", "y" * (12 + unjudged)))
    assert any("could undo a - b" in warning for warning in scores.warnings) == warned


def test_systems_with_no_judged_answer_in_common_get_no_figure(write):
    scores = score_descriptions(
        [answer_file(write, "a", "y?"), answer_file(write, "b", "?y")], answer_file(write, "t", "yy")
    )
    assert (scores.qaas, scores.systems[0].bounds) == (None, (0.5, 1))
    assert "one at a time" in scores.warnings[-1]
    assert "on the 0 answers" in str(scores)


def test_ratings_are_on_the_same_images_and_missing_ones_alone_make_no_score(
    write, checklist, serve, reader, tmp_path
):
    def say(text, call):
        return "Hmm." if text.startswith("Reference: ") and "Odd" in text else reader(text, call)

    files = [
        write("a.json", TRUTH | {"c.jpg": "Odd."}),
        write("b.json", TRUTH | {"c.jpg": "It is red."}),
        write("c.json", {"a.jpg": "Odd."}),
    ]
    options = {"judge": serve(say), "checklist": checklist, "out": tmp_path / "out"}
    a, b, c, _ = score_descriptions(files, write("truth.json", TRUTH), **options).systems
    assert (a.rsim.value, b.rsim.value, b.rsim.count, c.rsim, c.unrated) == (5, 5, 2, None, 1)


def test_choosing_a_questions_only_category_is_not_hedging(write, serve, tmp_path):
    options = {
        "checklist": write("c.yaml", "questions: [{id: q, question: 'Seen?', categories: [seen, n/a]}]"),
        "judge": serve(lambda *_: '{"categories": ["seen"]}'),
        "out": tmp_path / "out",
    }
    answers = write("a.json", {"a.jpg": {"answers": {"q": "plainly"}}})
    assert score_descriptions(answers, answers, **options).qaas == 1


@pytest.mark.parametrize("style", ["json", "letters"])
def test_a_judge_that_always_fails_gives_no_score(write, checklist, serve, tmp_path, style):
    truth = write("truth.json", {i: {"answers": {"colour": "red"}} for i in ("a.jpg", "b.jpg")})
    options = {"judge": serve(lambda *_: "Hmm."), "judge_style": style, "out": tmp_path / "out"}
    with pytest.raises(RunError, match="no usable reply for mine"):
        score_descriptions(write("mine.json", {"a.jpg": "Red."}), truth, checklist=checklist, **options)


@pytest.mark.parametrize("hedge", [["red", "pink", "blue"], ["red", "n/a"]])
def test_a_judge_that_hedges_earns_no_point(write, checklist, serve, tmp_path, hedge):
    def file(name, colour):
        return write(name, {"a.jpg": {"answers": {"colour": colour, "spots": "no"}}})

    options = {"judge": serve(lambda *_: json.dumps({"categories": hedge})), "out": tmp_path / "out"}
    scores = score_descriptions(
        file("a.json", "round"), file("t.json", "red"), checklist=checklist, **options
    )
    assert (scores.systems[0].unjudged, scores.systems[0].questions["colour"]) == (1, None)


def test_the_letter_judge_reads_categories_silence_and_ratings(write, checklist, serve, tmp_path):
    def say(text, call):
        return "D" if "Reference: " in text else "C" if "Any spots?" in text else "B"

    truth = {"a.jpg": {"description": "Pink.", "answers": {"colour": "pink", "spots": "n/a"}}}
    options = {"judge": serve(say), "judge_style": "letters", "checklist": checklist, "out": tmp_path / "out"}
    scores = score_descriptions(write("mine.json", {"a.jpg": "Rose."}), write("truth.json", truth), **options)
    assert (scores.qaas, scores.rsim, scores.calls) == (1, 4, 5)


def test_a_judge_that_does_not_read_is_caught(write, checklist, serve, tmp_path):
    texts = write("texts.json", {f"{n}.jpg": f"Text {n}." for n in range(10)})
    answers = write(
        "answers.json", {f"{n}.jpg": {"answers": {"colour": "blue" if n > 2 else "red"}} for n in range(10)}
    )
    options = {
        "judge": serve(lambda *_: "A"),
        "judge_style": "letters",
        "checklist": checklist,
        "out": tmp_path / "out",
    }
    scores = score_descriptions(texts, [answers, texts], **options)
    assert scores.judge_agreement.value == pytest.approx(0.3)
    assert ("only 30.0%" in scores.warnings[0], "rated all 10 descriptions 1" in scores.warnings[1]) == (
        True,
        True,
    )
    assert "all 10 references the same answers" in score_descriptions(texts, texts, **options).warnings[0]


def test_files_of_one_name_in_different_folders_are_not_confused(write):
    def rows(*pairs):
        return tuple({"image": image, "question": "q", "categories": [name]} for image, name in pairs)

    truth = write("truth.jsonl", rows(("p1/f.png", "red"), ("p2/f.png", "blue")))
    answers = write("mine.jsonl", rows(("/x/p2/f.png", "blue"), ("/x/p3/f.png", "red")))
    mine = score_descriptions(answers, truth).systems[0]
    assert (mine.qaas, mine.missing) == (0.5, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no images"),
        ('{"a.jpg": "Red."}', "image 'a.jpg': this is free text.*--model"),
        ('{"z.jpg": []}', "none of its images"),
        ('{"image": "a.jpg", "text": "x"}\n{"image": "a.jpg", "text": "y"}', "line 2.*another description"),
        ('{"image": "a.jpg", "descripton": "x"}', "line 1: expected `description`"),
        ('[{"images": ["a.jpg", "b.jpg"], "response": "x"}]', "row 1: it lists 2 images"),
        ('{"a.jpg": [{"question": "Size?", "answer": "big"}]}', "no question 'Size.'"),
        ('{"a.jpg": [{"question": "site", "categories": "colon, cecum"}]}', "Write a list"),
        ('{"a.jpg": [{"question": "site"}]}', "its `answer` or `categories`"),
        ('{"image": "a.jpg", "description": "true", "response": "said"}', "`description` and `response`"),
        ('{"image": "a.jpg", "caption": "true", "prediction": ""}', "`caption` and `prediction`"),
        ('{"image": "a.jpg", "question": "site", "answer": "colon", "response": "x"}', "`answer` and `resp"),
        ('{"a.jpg": [{"question": "site", "answer": "colon", "pred": "cecum"}]}', "`answer` and `pred`"),
    ],
)
def test_bad_answers_name_the_place_and_the_fix(write, content, message):
    truth = write("truth.json", {"a.jpg": [{"question": "site", "categories": ["colon"]}]})
    with pytest.raises(InputError, match=f"mine.json.*{message}"):
        score_descriptions(write("mine.json", content), truth)


def test_categories_under_other_questions_are_blamed_on_the_answers(write):
    answers = write("mine.json", {"a.jpg": [{"question": "Hue?", "categories": ["red"]}]})
    with pytest.raises(InputError, match=r"mine\.json.*'Hue\?'.*'Q1\?'.*Word them alike"):
        score_descriptions(answers, write("truth.json", categories(a=["red"])))


def test_references_that_are_all_empty_give_no_score(write):
    with pytest.raises(InputError, match="reference is empty"):
        score_descriptions(write("a.json", categories(a=["red"])), write("t.json", categories(a=[""])))


def test_rows_of_answers_keep_them_beside_a_caption(write):
    truth = write("truth.json", {"a.jpg": {"answers": {"site": ["colon"], "polyps": ["zero"]}}})
    row = {"image": "a.jpg", "caption": "The cecum."}
    rows = row | {"question": "site", "answer": "colon"}, row | {"question": "polyps", "answer": "single"}
    assert score_descriptions(write("mine.jsonl", rows), truth).qaas == 0.5


def test_a_null_caption_is_not_a_second_candidate_text(write):
    truth = write("truth.json", {"a.jpg": {"answers": {"site": ["colon"]}}})
    row = {"image": "a.jpg", "description": "The colon.", "caption": None, "answers": {"site": ["colon"]}}
    assert score_descriptions(write("mine.jsonl", [row]), truth).qaas == 1


def test_copies_of_an_image_in_one_group_do_not_narrow_the_intervals(write):
    def scores(copies, **options):
        def file(name, colours):
            rows = [
                {"image": f"{n}-{copy}.png", "patient": n, "question": "Colour?", "categories": [colour]}
                for n, colour in enumerate(colours)
                for copy in range(copies)
            ]
            return write(name, tuple(rows))

        mine, true = (
            file("mine.jsonl", ["red"] * 9 + ["blue"] * 11),
            file("true.jsonl", ["red"] * 6 + ["blue"] * 14),
        )
        return score_descriptions(mine, true, **options)

    single, copied, grouped = scores(1), scores(5, group="image"), scores(5)
    assert copied.ci[0] > single.ci[0] + 0.1
    assert grouped.ci == pytest.approx(single.ci, abs=0.02)
    assert grouped.differences[0].qaas.p == pytest.approx(single.differences[0].qaas.p)
    assert "over 20 groups" in str(grouped)
    with pytest.raises(InputError, match=r"line 1: .* under 'video'"):
        scores(1, group="video")
