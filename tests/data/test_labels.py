import pytest

from evolve.errors import InputError

GAP = ["A. liver", "B. spleen", "D. kidney", "E. heart"]
SPECIES = ["A. baumannii", "B. anthracis", "C. albicans"]
PLAIN = {"question": "Where?", "options": ["lung", "bone"], "answer": "A"}
LABELLED = PLAIN | {"options": ["A. lung", "B. rib"]}


def row(options, answer):
    return {"question": "Which?", "options": options, "answer": answer}


def gold(item):
    return item.answer, item.options[item.gold]


@pytest.mark.parametrize("answer", ["D", "d", "kidney", "D. kidney"])
@pytest.mark.parametrize(
    "options",
    [
        GAP,
        [text.lower() for text in GAP],
        ["(A) liver", "(B) spleen", "(D) kidney"],
        "\n".join(GAP),
        " ".join(GAP),
    ],
)
def test_gold_follows_its_label_past_a_skipped_letter(items_of, options, answer):
    assert gold(items_of(row(options, answer), PLAIN, PLAIN)[0]) == ("D", "kidney")


@pytest.mark.parametrize("separator", ["\n", " "])
def test_a_list_in_the_question_may_skip_a_letter(items_of, separator):
    (item,) = items_of({"question": separator.join(["Which?", *GAP]), "answer": "D"})
    assert (item.question, item.letters, gold(item)) == ("Which?", "ABDE", ("D", "kidney"))


def test_a_gold_number_counts_places_and_not_labels(items_of):
    assert gold(items_of(row(GAP, 2), answer_base=0)[0]) == ("D", "kidney")


def test_a_gold_that_could_be_a_label_or_a_place_names_the_setting_that_settles_it(items_of):
    people = row(["B. Hale", "C. Ward"], "B"), PLAIN, PLAIN
    for rows in [(row(GAP, "C"),), people]:
        with pytest.raises(InputError, match=r"line 1: .*a label or a place.*--option-labels"):
            items_of(*rows)
    assert gold(items_of(*people, option_labels="strip")[0]) == ("B", "Hale")
    assert gold(items_of(row(GAP, "C"), option_labels="keep")[0]) == ("C", "D. kidney")
    with pytest.raises(InputError, match="its own label"):
        items_of(row(["a. liver", "b. spleen", "b. kidney"], "b"))


@pytest.mark.parametrize(
    "options",
    [
        "A. liver; B. spleen; D. kidney",
        "a) liver|d) kidney",
        ["C. liver", "D. kidney", "E. rib"],
        ["a. liver", "d. kidney", "h. rib"],
    ],
)
def test_gold_follows_its_label_past_wider_gaps(items_of, options):
    assert gold(items_of(row(options, "D"))[0]) == ("D", "kidney")


def test_a_gold_number_follows_numbered_labels_that_skip_one(items_of):
    options = ["1. liver", "2. spleen", "4. kidney", "5. rib"]
    assert gold(items_of(row(options, 4))[0]) == ("C", "4. kidney")
    with pytest.raises(InputError, match="--answer-base"):
        items_of(row(options, 3))
    assert gold(items_of(row(options, 3), answer_base=0)[0]) == ("D", "5. rib")


def test_a_missing_label_is_refused_only_if_it_makes_the_gold_ambiguous(items_of):
    options = ["a. liver", "b. spleen", "d. kidney", "rib"]
    with pytest.raises(InputError, match=r"only some options have labels.*--option-labels keep"):
        items_of(row(options, "d"))
    assert gold(items_of(row(options, "d"), option_labels="keep")[0]) == ("D", "rib")
    assert gold(items_of(row(options, "b"))[0]) == ("B", "b. spleen")


def test_initials_of_people_in_a_set_without_labels_are_warned_of(items_of, caplog):
    items_of(row(["A. Hale", "B. Ward"], "B. Ward"), PLAIN, PLAIN)
    assert "--option-labels" in caplog.text


def test_initials_stay_if_the_gold_is_written_with_its_initial(items_of, caplog):
    assert items_of(row(SPECIES, "B. anthracis"), PLAIN)[0].options == tuple(SPECIES)
    assert items_of(row(SPECIES, "B"))[0].options[0] == "baumannii"
    assert caplog.text.count("--option-labels") == 2


def test_the_other_rows_or_the_setting_settle_initials_without_a_warning(items_of, caplog):
    assert items_of(row(SPECIES, "B"), option_labels="keep")[0].options == tuple(SPECIES)
    assert items_of(row(["A. edema", "B. pneumonia"], "A. edema"), LABELLED)[0].options[0] == "edema"
    assert items_of(row(["A. liver", "B. heart"], "B. heart"))[0].options == ("liver", "heart")
    scattered = ["B. fragilis", "C. tetani", "E. coli", "S. aureus"]
    assert gold(items_of(row(scattered, "B"), LABELLED)[0]) == ("B", "C. tetani")
    assert "--option-labels" not in caplog.text


@pytest.mark.parametrize("style", ["Option {}: ", "**{}.** ", "- {}. ", "({0}) {0}. "])
def test_a_decorated_label_is_stripped(items_of, style):
    options = [style.format("A") + "liver", style.format("B") + "heart"]
    assert items_of(row(options, "B"))[0].options == ("liver", "heart")


STEPS = "Order these: a. scout b. inject c. wait d. scan e. review"


@pytest.mark.parametrize(
    ("stem", "listing", "options"),
    [
        (STEPS, "\nOptions: (A) scout first (B) scan first", ("scout first", "scan first")),
        (STEPS, " (A) abcde (B) b-a-c-d-e", ("abcde", "b-a-c-d-e")),
        (STEPS, "\nA. scout first\nB. scan first", ("scout first", "scan first")),
        ("First?\na. scout\nb. scan\nc. wait", "\nA. the scout\nB. the scan", ("the scout", "the scan")),
        ("Which?", " (A) A. liver (B) B. heart (C) C. rib", ("liver", "heart", "rib")),
        ("Which?", "\nA. A. liver\nB. B. heart", ("liver", "heart")),
        ("Which?", "\n- A. liver\n- B. heart", ("liver", "heart")),
        ("Cause?", "\nA. gout\nB. sepsis with C. tetani", ("gout", "sepsis with C. tetani")),
        ("Shown are (a) CT, (b) MRI and (c) PET. Best?", "\nA. CT\nB. MRI", ("CT", "MRI")),
        ("哪个\uff1f", "\uff08A\uff09肝\uff08B\uff09心", ("肝", "心")),
        ("哪个\uff1f", "A. 肝 B. 心", ("肝", "心")),
        ("Lack?", " A. vitamin B. B. iron", ("vitamin B.", "iron")),
        ("Which?", " (A) the rib . (B) the lung !", ("the rib .", "the lung !")),
    ],
)
def test_the_right_list_becomes_the_options_and_leaves_the_question(items_of, stem, listing, options):
    (item,) = items_of({"question": stem + listing, "answer": "B"})
    assert (item.question, item.options) == (stem, options)


def test_two_lists_with_nothing_to_choose_between_them_are_warned_of(items_of, caplog):
    items_of({"question": "Views (a) PA (b) AP. Pick 1 of A) rib B) lung C) hip", "answer": "B"})
    assert "several lettered lists" in caplog.text


@pytest.mark.parametrize("listing", ["(A) rib , left . (B) 'lung'", "(A) A. rib, left (B) B. lung"])
def test_a_copy_of_the_options_is_removed_despite_its_punctuation(items_of, listing):
    assert (
        items_of(row(["rib, left", "lung"], "A") | {"question": f"Which? {listing}"})[0].question == "Which?"
    )


def test_a_list_with_a_very_long_option_is_removed(items_of):
    (item,) = items_of({"question": f"Which? (A) rib (B) hip (C) {'long ' * 2001}", "answer": "A"})
    assert item.question == "Which?"


def test_a_list_holds_options_only_if_the_answer_is_among_them(items_of):
    question = "Which? (a) rib (b) lung"
    rows = [{"question": question, "answer": answer} for answer in ("lung", "liver", "spleen")]
    assert [(item.id, gold(item)) for item in items_of(*rows)] == [("1", ("B", "lung"))]


@pytest.mark.parametrize("answer", ["ac", "AC", "a, c", "A and C", ["A", "C"], "1,3", "liver; rib"])
def test_rows_with_several_answers_are_left_out_only_on_request(items_of, caplog, answer):
    rows = PLAIN, row(["liver", "heart", "rib"], answer)
    with pytest.raises(InputError, match=r"(?s)line 2.*--skip-multiple"):
        items_of(*rows)
    assert [item.id for item in items_of(*rows, skip_multiple=True)] == ["1"]
    assert "1 of its 2 rows have several gold answers and are LEFT OUT: 2." in caplog.text


@pytest.mark.parametrize("answer", ["cab", "CT", "liver; kidney"])
def test_a_wrong_answer_is_not_left_out_as_several(items_of, answer):
    with pytest.raises(InputError, match="none of the options"):
        items_of(PLAIN, row(["liver", "heart", "rib"], answer), skip_multiple=True)
