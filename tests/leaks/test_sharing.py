"""The files that get shared hold no patient's name and no pixels, unless the user asks for them."""

import json
import re
import shutil

import pytest

from evolve import InputError, evaluate, look_up_item, predict, run_study, write_report
from evolve.models.simulated.items import write_items

NAMES = ["Ada Eng", "Bo Fox", "Cy Gil", "Di Hay", "Ed Ito", "Flo Jay", "Gus Kim", "Hal Lee"]
CLOSELY = {"use": {"rule": "fixed", "instructions": "Look closely."}, "name": "closely"}
STUDY = {
    "data": {"path": "data/items.jsonl", "columns": {"group": "patient_name"}},
    "answerer": {"model": "simulated", "landscape": {"ability": 0.5, "wording_noise": 2}},
    "strategies": [{"use": {"rule": "pipeline", "readings": [{"examples": 1}]}}, CLOSELY],
    "seeds": [0],
    "budgets": [0],
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("sharing")
    data = write_items(home / "data", 64, images=1, group_size=8)
    rows = [json.loads(line) for line in data.read_text().splitlines()]
    for n, row in enumerate(rows):
        row |= {"patient_name": NAMES[n // 8], "read_by": f"Dr {NAMES[n % 2]}", "view": "AP"[n % 2]}
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    (home / "study.yaml").write_text(json.dumps(STUDY))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
        run_study(home / "study.yaml", home / "out")
    return home


@pytest.fixture
def home(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("EVOLVE_CACHE", str(tmp_path / "empty-cache"))
    return shutil.copytree(finished, tmp_path / "home")


def case_images(page):
    return re.findall(r'<img alt="Image \d+" src="([^"]*)"', page.read_text())


def holds_pixels(folder):
    texts = [path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file()]
    return any(re.search(r"(iVBORw0KGgo|/9j/)[\w+/]{40}", text) for text in texts)


def test_no_name_reaches_the_report_unless_it_is_asked_for(home):
    def names():
        texts = (path.read_text(errors="replace") for path in (home / "out/report").rglob("*.*"))
        return {name for text in texts for name in NAMES if name in text}

    assert (names(), (home / "out/report/tables/by-view.csv").exists()) == (set(), True)
    write_report(home / "out", by=["patient_name"])
    assert names()


def report_text(folder):
    return "".join(path.read_text(errors="replace") for path in (folder / "report").rglob("*.*"))


@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"id": f"MRN800{n // 4:02}-q{n}", "group": f"V{n // 2}", "mrn": f"MRN800{n // 4:02}"},
        lambda n: {"id": f"MRN800{n // 4:02}-q{n}"},
        lambda n: {"id": f"800{n:02}123"},
        lambda n: {"id": f"{NAMES[n % 8]} {n}"},
        lambda n: {"id": f"X{n}", "patient_id": f"x{n}"},
    ],
)
def test_a_case_has_its_line_in_place_of_an_id_that_may_name_a_patient(write_set, small_study, tmp_path, row):
    run_study(small_study(write_set(60, row)), tmp_path / "out")
    text, lines = report_text(tmp_path / "out"), (tmp_path / "out/items.jsonl").read_text().splitlines()
    shown = [json.loads(lines[int(n) - 1]) for n in re.findall(r"<span>line (\d+)</span>", text)]
    assert {item["part"] for item in shown} == {"test"}
    assert not [item["id"] for item in shown if re.search(rf"\b{item['id']}\b", text)]


def test_ids_that_count_and_kinds_are_shown_but_no_column_of_people(write_set, small_study, tmp_path):
    people = {
        "reader_source": ["Dr Alice Smith", "Dr Bo Fox"],
        "source": ["asmith", "bfox"],
        "review_tag": ["Alice Smith", "none"],
        "site": ["Dr. Smith's clinic", "ward"],
        "tag": ["MRN80001", "MRN80002"],
    }
    kinds = {"category": ["Art History", "Basic Science"], "lesion_type": ["cystic", "solid"]}
    data = write_set(60, lambda n: {key: values[n % 2] for key, values in (people | kinds).items()})
    run_study(small_study(data), tmp_path / "out")
    text = report_text(tmp_path / "out")
    assert not re.search("(?i)smith|MRN8", text)
    assert "Art History" in text and "cystic" in text and re.search(r"<span>q\d+</span>", text)


def test_the_page_links_to_its_images_and_embeds_them_on_request(home):
    page = home / "out/report/index.html"
    assert case_images(page)
    assert not holds_pixels(page.parent)
    assert all((page.parent / address).is_file() for address in case_images(page))
    assert case_images(write_report(home / "out", out=home / "elsewhere").path) == []
    write_report(home / "out", images=True)
    assert all(address.startswith("data:") for address in case_images(page))
    assert holds_pixels(page.parent / "selected")


@pytest.mark.parametrize("way", ["flag", "study file"])
def test_turning_images_off_holds(home, way):
    if way == "flag":
        write_report(home / "out", images=False)
        run_study(home / "study.yaml", home / "out")
    else:
        (home / "study.yaml").write_text(json.dumps(STUDY | {"report": {"images": False}}))
        write_report(home / "out")
    assert case_images(home / "out/report/index.html") == []
    assert not (home / "out/case-images").exists()


def test_turning_images_off_reaches_a_dropped_cell(home):
    keys = STUDY | {"strategies": ["fixed", CLOSELY]}
    splits = [{"name": "kept", "seed": 0}, {"name": "dropped", "seed": 1}]
    for changes in {"split": splits}, {"split": splits[:1], "report": {"images": False}}:
        assert len(list(home.glob("grid/cells/**/case-images"))) == 2 * ("report" in changes)
        (home / "grid.yaml").write_text(json.dumps(keys | changes))
        run_study(home / "grid.yaml", home / "grid")
    assert [case_images(page) for page in home.glob("grid/report/cells/**/index.html")] == [[], []]
    assert not list(home.glob("grid/cells/**/case-images"))


def test_a_copy_without_its_data_keeps_its_images_or_says_that_it_has_none(home):
    shutil.rmtree(home / "data")
    before = case_images(home / "out/report/index.html")
    report = write_report(home / "out")
    assert case_images(report.path) == before != []
    assert not any("Images are left out" in warning for warning in report.warnings)
    shutil.rmtree(home / "out/case-images")
    assert any("the data cannot be read" in warning for warning in write_report(home / "out").warnings)


def test_a_winner_finds_its_examples_images_through_its_study(home, tmp_path, monkeypatch):
    [winner], new = (
        home.glob("out/report/selected/pipeline-*"),
        write_items(tmp_path / "new", 4, images=1, seed=1),
    )
    copy = shutil.copy(winner, tmp_path / "copy.yaml")
    with pytest.raises(InputError, match="--images"):
        predict(copy, new, tmp_path / "a", "simulated")
    assert predict(winner, new, tmp_path / "a", "simulated").unanswered == 0
    assert predict(copy, new, tmp_path / "a", "simulated").new_calls == 0
    write_report(home / "out", images=True)
    shutil.copy(winner, copy)
    monkeypatch.setenv("EVOLVE_CACHE", str(tmp_path / "another-machine"))
    evaluate(copy, new, tmp_path / "b", "simulated")
    assert not holds_pixels(tmp_path / "b")
    assert look_up_item(tmp_path / "b", "s1-0").calls
