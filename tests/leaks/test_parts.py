"""No patient, picture or item lies in two parts of a split, and no copy of an item is its example."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from evolve import DataSource, InputError, check_data, evaluate, look_up_item, make_split, run_study
from evolve.data.images.duplicates import picture_clusters
from evolve.data.reader import read_items
from evolve.records.folder import open_study
from evolve.records.plan import open_plan
from evolve.report.grid.results import GridResults
from evolve.study.export import export_outcomes
from evolve.study.run import search_study

NAMES = [
    f"{first} {last}" for first in ("Ada", "Bo", "Cy", "Di") for last in ("Eng", "Fox", "Gil", "Hay", "Ito")
]


def divided(data, key, **settings):
    """Split the data, and return how many values of `key`, which takes an item's number, are divided."""
    path = (data.path if isinstance(data, DataSource) else str(data)) + ".split.json"
    make_split(data, path, force=True, **settings)
    parts = [
        {key(int(id_[1:])) for id_ in ids} for ids in json.loads(Path(path).read_text())["splits"].values()
    ]
    return sum(map(len, parts)) - len(set().union(*parts))


def manifest(path, pool, holdout, test, **more):
    parts = {"pool": pool, "holdout": holdout, "test": test}
    path.write_text(json.dumps({"splits": {k: [f"q{n}" for n in v] for k, v in parts.items()}} | more))
    return str(path)


@pytest.mark.parametrize("name", ["items.jsonl", "table.csv"])
@pytest.mark.parametrize("column", ["patient_id", "MRN", "NHS number", "Pat.-Nr.", "PatientName", "患者ID"])
def test_a_column_that_names_the_patient_groups_the_items(write_set, name, column):
    data = write_set(60, lambda n: {column: f"{7000 + n % 20}"}, name)
    assert divided(data, lambda n: n % 20) == 0
    assert check_data(data).groups == 20


def test_a_patient_joins_the_groups_of_its_visits(write_set):
    data = write_set(80, lambda n: {"study_id": f"v{n % 40}", "MRN": f"m{n % 20}"}, "table.csv")
    assert divided(data, lambda n: n % 20) == 0


@pytest.mark.parametrize("column", ["group", "patient_id"])
@pytest.mark.parametrize(
    "spell",
    [
        ("P{}", "p{}", " P {}"),
        ("{}", "00{}", "{}.0"),
        ("x{}", "\uff38{}", "x{}\u200b"),
        ("P-{:03}", "p_{}", "P{:04}"),
        ("943 476 59{:02}", "943-476-59{:02}", "94347659{:02}"),
    ],
)
def test_spellings_of_an_id_are_one_patient(write_set, tmp_path, column, spell):
    data = write_set(60, lambda n: {column: spell[n // 20].format(n % 20 + 1)})
    assert divided(data, lambda n: n % 20) == 0
    rows = evaluate("fixed", data, tmp_path / "out", "simulated").predictions.read_text().splitlines()
    assert len({json.loads(row)["group"] for row in rows}) == 20


@pytest.mark.parametrize("name", ["items.jsonl", "table.csv"])
@pytest.mark.parametrize(
    ("column", "value"),
    [("subject", "S{:02}".format), ("subject", NAMES.__getitem__), ("who", NAMES.__getitem__), ("Akte", str)],
)
def test_a_column_whose_many_values_repeat_stops_every_command_until_the_group_is_stated(
    write_set, small_study, tmp_path, name, column, value
):
    data, question = write_set(60, lambda n: {column: value(n % 20)}, name), f"{column.lower()}' the group"
    with pytest.raises(InputError, match=question):
        make_split(data, tmp_path / "split.json")
    with pytest.raises(InputError, match=question):
        run_study(small_study(data), tmp_path / "study")
    with pytest.raises(InputError, match=question):
        evaluate("fixed", data, tmp_path / "eval", "simulated")
    assert divided(DataSource(path=data, columns={"group": column}), lambda n: n % 20) == 0
    assert divided(DataSource(path=data, columns={"group": "none"}), lambda n: n % 20) > 0


@pytest.mark.parametrize(
    ("path", "joins"),
    [
        ("train/patient{p:05}/study{v}/view1.png", True),
        ("sub-{p}_ses-{v}_T1w.png", True),
        ("files/p10/p100000{p:02}/s{n}/0.png", True),
        ("LIDC-IDRI-{p:04}/{v}.png", True),
        ("{p:08}_{v:03}.png", True),
        ("images/img_{n:03}.png", False),
        ("2024-01-{p:02}/{v}.png", False),
        ("batch{v:02}/{n}.png", False),
    ],
)
def test_a_patient_who_is_named_only_in_a_path_stays_in_one_part(write_set, picture, tmp_path, path, joins):
    def image(n):
        name = path.format(p=n % 20, v=n // 20, n=n)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        return {"images": [picture(n, name, side=32)]}

    data = write_set(60, image)
    assert check_data(data).groups == (20 if joins else 60)
    assert not joins or divided(data, lambda n: n % 20) == 0


def test_a_patient_in_an_id_is_a_group_and_a_folder_for_each_class_is_none(write_set, picture, tmp_path):
    assert check_data(write_set(60, lambda n: {"id": f"P{n % 20:03}_q{n}"})).groups == 20

    def by_class(n):
        (tmp_path / f"n0{n % 10}").mkdir(exist_ok=True)
        options = {"options": [f"bird {n % 10}", "none"], "answer": "A"}
        return options | {"images": [picture(n, f"n0{n % 10}/{n}.png", side=32)]}

    assert check_data(write_set(60, by_class)).groups == 60


@pytest.mark.parametrize(
    "cell", [lambda p, n: {"info": {"slice": n, "MRN": p}}, lambda p, n: {"patient_ids": [p]}]
)
def test_a_patient_inside_an_object_or_a_list_groups_the_items(write_set, cell):
    assert check_data(write_set(60, lambda n: cell(f"m{n % 20}", n))).groups == 20


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("source", "PT-10{:02}".format),
        ("Geburtsdatum", "19{:02}-03-04".format),
        ("subject", lambda p: f"J.{chr(65 + p)}."),
    ],
)
def test_serial_numbers_birthdays_and_initials_are_asked_about(write_set, column, value):
    problems = check_data(write_set(60, lambda n: {column: value(n % 20)})).problems
    assert "unstated_group" in {problem.kind for problem in problems}


def test_questions_about_the_same_several_images_are_one_group_in_an_evaluation(write_set, picture, tmp_path):
    data = write_set(60, lambda n: {"images": [picture(n % 20), picture(20 + n % 20)]})
    for name, groups in ("default", 20), ("none", 60):
        source = DataSource(path=data, columns={"group": name} if name == "none" else {})
        rows = evaluate("fixed", source, tmp_path / name, "simulated").predictions.read_text().splitlines()
        assert len({json.loads(row)["group"] for row in rows}) == groups


def test_a_few_returning_patients_are_enough_to_ask(write_set, tmp_path):
    with pytest.raises(InputError, match="'ref' the group"):
        make_split(write_set(100, lambda n: {"ref": f"A-{1000 + n % 95}"}), tmp_path / "split.json")


@pytest.mark.parametrize(
    "column",
    [
        lambda n: {"subject": f"field_{'abcdefghijklmnopqrst'[n % 20]}_studies"},
        lambda n: {"sub-category": f"topic {n % 20}"},
        lambda n: {"patient_age": 40 + n % 20},
        lambda n: {"age_at_scan": 40 + n % 20, "num_tokens": 30 + n % 15},
        lambda n: {"qtype": f"how {n % 10}", "categories": f"set {n % 12}", "icd10": f"C{10 + n % 15}.1"},
        lambda n: {"acquired": f"2024-01-{n % 20 + 1:02}"},
        lambda n: {"patient": ["adult", "child"][n % 2]},
        lambda n: {"accession": f"A{n}00"},
    ],
)
def test_kinds_and_measurements_are_no_groups(write_set, column):
    assert divided(write_set(60, column), lambda n: n % 20) > 0


@pytest.mark.parametrize(
    "name", ["vqa-rad/questions.json", "medframeqa/metadata.jsonl", "produce/items.jsonl"]
)
def test_public_sets_need_no_statement(real_data, name):
    kinds = {problem.kind for problem in check_data(real_data / name).problems}
    assert not kinds & {"unstated_group", "shared_pictures"}


def test_a_negative_of_a_grey_picture_is_in_its_group(write_set, picture, tmp_path):
    for n in range(6):
        negative = ImageOps.invert(Image.open(tmp_path / picture(n)))
        (ImageOps.mirror(negative) if n % 2 else negative).save(tmp_path / f"{'abcdef'[n]}.jpg")
    data = write_set(12, lambda n: {"images": [picture(n) if n < 6 else f"{'abcdef'[n - 6]}.jpg"]})
    assert len(set(picture_clusters(read_items(data)).values())) == 6
    assert [divided(data, lambda n: n % 6, seed=seed, random=True) for seed in range(3)] == [0, 0, 0]


def test_shared_pictures_stay_in_one_part_and_a_placeholder_joins_nothing(write_set, picture):
    def images(n):
        own = picture(n % 20, f"copy-{n}.jpg", side=80) if n >= 40 else picture(n % 20)
        return {"images": [own, picture(99)] if n % 4 else [own]}

    data = write_set(60, images)
    assert divided(data, lambda n: n % 20) == 0
    assert divided(data, lambda n: n % 20, join_pictures=False) > 0


def test_a_study_counts_groups_that_share_a_picture_as_one(write_set, picture, small_study, tmp_path):
    keys = small_study(write_set(60, lambda n: {"images": [picture(n % 20), picture(100 + n)]}))
    for _ in "new", "resumed":
        search_study(keys, tmp_path / "out")
    items = open_study(tmp_path / "out").items.values()
    assert len({(item.images[0], item.group, item.part) for item in items}) == 20


def test_pictures_that_chain_all_groups_stop_the_split(write_set, picture, tmp_path):
    data = write_set(30, lambda n: {"images": [picture(n), picture(n + 1)]})
    with pytest.raises(InputError, match=r"joins 30 groups into 1, .*--no-join-pictures"):
        make_split(data, tmp_path / "split.json")


TWINS = {
    "the same row": lambda n, picture: {"question": f"Question {n % 6}?", "images": [picture(n % 6)]},
    "no images, and retyped": lambda n, picture: {
        "question": f"Question {n}?" if n < 6 else f" question  {n - 6}",
        "options": ["cyst", "stone", "mass"][:: 1 if n < 6 else -1],
    },
    "recompressed files": lambda n, picture: {
        "question": "Which finding is new?",
        "images": [picture(n) if n < 6 else picture(n - 6, f"again-{n}.jpg", side=80)],
    },
}


@pytest.mark.parametrize("form", TWINS)
def test_copies_of_an_item_stay_in_one_part(write_set, picture, form):
    data = write_set(12, lambda n: TWINS[form](n, picture))
    assert [divided(data, lambda n: n % 6, seed=seed, random=True) for seed in range(3)] == [0, 0, 0]


@pytest.mark.parametrize("form", TWINS)
def test_a_copy_of_an_item_is_never_its_example(write_set, picture, tmp_path, form):
    def row(n):
        return TWINS[form](n, picture) | {"note": f"case {'abcdef'[n % 6]}."}

    data = write_set(12, row)
    (tmp_path / "s.yaml").write_text("{rule: pipeline, metadata: [note], readings: [{examples: 2}]}")
    split = manifest(tmp_path / "split.json", range(3), [3, 4, 5, 9, 10, 11], range(6, 9))
    evaluate(tmp_path / "s.yaml", data, tmp_path / "out", "simulated", split=split)
    for n in range(6, 9):
        prompts = str(look_up_item(tmp_path / "out", f"q{n}").calls[0])
        assert [prompts.count(f"case {letter}.") for letter in "abc"] == [1, 1, 1]


def test_flipped_and_turned_copies_of_a_picture_are_one_group(write_set, picture, tmp_path):
    for n, change in enumerate(Image.Transpose):
        Image.open(tmp_path / picture(n)).transpose(change).save(tmp_path / picture(n, f"{'abcdefg'[n]}.jpg"))
    data = write_set(14, lambda n: {"images": [picture(n) if n < 7 else f"{'abcdefg'[n - 7]}.jpg"]})
    clusters = list(picture_clusters(read_items(data)).values())
    assert len(set(clusters)) == 7
    assert [divided(data, lambda n: n % 7, seed=seed, random=True) for seed in range(3)] == [0, 0, 0]


@pytest.mark.parametrize(
    "crop", [lambda wide: ImageOps.fit(wide, (90, 90)), lambda wide: ImageOps.expand(wide, (30, 8))]
)
def test_a_pictures_central_square_and_a_copy_with_margins_are_in_its_group(
    write_set, picture, tmp_path, crop
):
    for n in range(6):
        (wide := Image.open(tmp_path / picture(n)).resize((192, 128))).save(tmp_path / f"{'abcdef'[n]}.png")
        crop(wide).save(tmp_path / f"{'ghijkl'[n]}.jpg", quality=90)
    data = write_set(12, lambda n: {"images": [f"{'abcdefghijkl'[n]}.{'png' if n < 6 else 'jpg'}"]})
    assert len(set(picture_clusters(read_items(data)).values())) == 6
    assert [divided(data, lambda n: n % 6, seed=seed, random=True) for seed in range(3)] == [0, 0, 0]


def test_one_object_in_other_places_makes_other_pictures(write_set, picture, tmp_path):
    for n in range(4):
        scene = Image.new("RGB", (200, 200))
        scene.paste(Image.open(tmp_path / picture(0)).resize((120, 120)), (10 + 20 * n, 10))
        scene.save(tmp_path / f"{'abcd'[n]}.png")
    data = write_set(4, lambda n: {"images": [f"{'abcd'[n]}.png"]})
    assert len(set(picture_clusters(read_items(data)).values())) == 4


@pytest.fixture
def resized(write_set, picture, tmp_path):
    """A set, and another whose first 30 items show its pictures resized, with other questions and groups."""
    own = write_set(30, lambda n: {"images": [picture(n)]})
    rows = []
    for n in range(40):
        Image.open(tmp_path / picture(n)).resize((100, 100)).save(tmp_path / f"other{n}.jpg", quality=90)
        asked = {"question": f"Other {n}?", "options": ["x", "y"], "answer": "AB"[n % 2]}
        rows.append({"id": f"o{n}", "images": [f"other{n}.jpg"], "group": f"other-{n}", **asked})
    (other := tmp_path / "other.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return own, other, manifest(tmp_path / "split.json", range(14), range(14, 22), range(22, 30))


def test_resized_copies_of_searched_pictures_are_in_no_score_of_a_winner(resized, small_study, tmp_path):
    own, other, split = resized
    run_study(small_study(own, split=split), tmp_path / "out")
    winner = tmp_path / "out/report/winner.yaml"
    rows = evaluate(winner, other, tmp_path / "eval", "simulated").predictions.read_text().splitlines()
    assert {json.loads(row)["id"] for row in rows} == {f"o{n}" for n in range(22, 40)}
    with pytest.raises(InputError, match="was searched or selected on"):
        search_study(small_study(other, strategies=[str(winner)]), tmp_path / "next")


def test_resized_copies_of_searched_pictures_are_in_no_transfer(resized, small_study, tmp_path):
    own, other, split = resized
    data = [{"path": str(own), "name": "own"}, {"path": str(other), "name": "other", "test_only": True}]
    for _ in "new", "resumed":
        search_study(small_study(own, split=split) | {"data": data}, tmp_path / "out")
        [transfer] = GridResults(open_plan(tmp_path / "out")).transfers
        assert (transfer.items, transfer.left_out) == (18, {"image": 22})
    rows = (
        export_outcomes(tmp_path / "out", tmp_path / "rows.jsonl", transfers=True)
        .path.read_text()
        .splitlines()
    )
    assert {row["id"] for row in map(json.loads, rows) if row["from_data"]} == {
        f"o{n}" for n in range(22, 40)
    }


def test_a_study_leaves_out_what_a_given_split_would_leak(write_set, picture, small_study, tmp_path):
    data = write_set(40, lambda n: {"images": [picture(n % 38)], "MRN": f"m{3 if n == 37 else n}"})
    split = manifest(tmp_path / "split.json", range(20), range(20, 30), range(30, 40))
    for _ in "new", "resumed":
        search_study(small_study(data, split=split), tmp_path / "out")
    items = open_study(tmp_path / "out").items
    assert {f"q{n}" for n in range(40)} - items.keys() == {"q0", "q1", "q3"}
    assert sum(item.part == "test" for item in items.values()) == 10


def test_a_given_split_that_leaks_throughout_is_refused_unless_it_says_so(
    write_set, picture, small_study, tmp_path
):
    data, parts = (
        write_set(40, lambda n: {"images": [picture(n % 10)]}),
        (range(20), range(20, 30), range(30, 40)),
    )
    with pytest.raises(InputError, match="The split leaks: 30 items"):
        search_study(small_study(data, split=manifest(tmp_path / "a.json", *parts)), tmp_path / "out")
    allowed = manifest(tmp_path / "b.json", *parts, settings={"shared_pictures": "allowed"})
    search_study(small_study(data, split=allowed), tmp_path / "out")
    assert len(open_study(tmp_path / "out").items) == 40


def test_a_start_is_never_tested_on_what_an_earlier_search_has_met(write_set, picture, small_study, tmp_path):
    def start_from(file, data, out, **keys):
        run_study(small_study(data, strategies=[str(file)], **keys), tmp_path / out)
        return tmp_path / out / "report/winner.yaml"

    def with_pictures(first):
        return lambda n: {"question": f"{first + n}?", "images": [picture(first + n), picture(999)]}

    data = write_set(30, with_pictures(0))
    winner = start_from("fixed", data, "first")
    copy = shutil.copy(winner, tmp_path / "mine.yaml")
    for file, keys in (
        (winner, {"split": {"seed": 5}}),
        (copy, {"split": {"seed": 5}}),
        (winner, {"folds": 2}),
    ):
        with pytest.raises(InputError, match=r"searched or selected on \d+ of this study's"):
            start_from(file, data, "refused", **keys)
    search_study(
        small_study(data, strategies=[str(copy)], split=str(tmp_path / "first/split.json")), tmp_path / "b"
    )
    second = start_from(winner, write_set(30, with_pictures(100), "other.jsonl"), "second")
    with pytest.raises(InputError, match="searched or selected on"):
        start_from(second, data, "third", split={"seed": 5})
    (tmp_path / "bare.yaml").write_text(winner.read_text().partition("# searched-images")[0])
    with pytest.raises(InputError, match="cannot show which items"):
        start_from(tmp_path / "bare.yaml", data, "refused")
