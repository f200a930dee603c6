import csv
import json
import re
from urllib.parse import unquote

import pytest

from evolve import run_study
from evolve.models.simulated.items import write_items

TRUTH = {"ability": 0.6, "effects": {"the images": 0.9, "option": 0.6}}


@pytest.fixture
def run(tmp_path):
    keys = {
        "data": write_items(tmp_path / "ct", 24, images=1, group_size=2),
        "answerer": {"model": "simulated", "landscape": TRUTH},
        "split": {"random": True},
        "strategies": ["fixed"],
        "seeds": [0],
        "budgets": [4],
        "search": {"islands": 2, "alpha": None},
        "report": {"images": False},
    }
    return lambda **changes: run_study(keys | changes, tmp_path / "out")


def rows(result, table):
    return list(csv.DictReader((result.report.parent / f"tables/{table}.csv").read_text().splitlines()))


def first_screen(page):
    text = re.sub(r"<[^>]*>", " ", re.search(r"<header.*?</header>", page, re.DOTALL)[0])
    assert len(text.split()) < 150
    return text


def test_the_report_on_folds_says_whose_gain_it_is_and_names_a_strategy(run, tmp_path):
    outside = {"path": write_items(tmp_path / "outside", 8, seed=1), "test_only": True}
    result = run(data=[tmp_path / "ct/items.jsonl", outside], folds=2, name="<b>CT</b>")
    page = result.report.read_text()
    assert "the mean gain of the strategies that the folds selected, not of one strategy" in page
    assert "the mean of the strategies that these folds selected" in result.answers[-1]
    assert any("On test-only data, " in answer for answer in result.answers)
    assert "Another search may gain more or less." in result.answers[-1]
    assert "<b>CT</b>" not in page
    assert "Over the folds, the search scored" in first_screen(page)
    assert page.count('<details class="case ') == 24
    assert "rule: fixed" in (result.report.parent / "winner.yaml").read_text()
    assert [row["Test items"] for row in rows(result, "folds")] == ["12", "12"]
    assert [(row["Scored in"], row["Items"]) for row in rows(result, "external")] == [("outside", "8")]


def test_a_grids_rows_name_their_cell_and_its_page_links_to_each(run, tmp_path):
    result = run(
        answerer=[{"model": "simulated", "landscape": {"seed": seed}} for seed in (0, 1)], budgets=[2]
    )
    stored = json.loads((tmp_path / "out/results.json").read_text())["runs"]
    names = [("ct", "simulated", "random-0"), ("ct", "simulated-2", "random-0")]
    assert [(row["data"], row["answerer"], row["split"]) for row in stored] == names
    assert [(row["Data"], row["Answerer"], row["Split"]) for row in rows(result, "main")] == names
    assert "of 2 cells" in first_screen(result.report.read_text())
    assert "no rules are compared" not in result.report.read_text()
    links = re.findall(r'href="(cells/[^"]*)"', result.report.read_text())
    assert [(result.report.parent / unquote(link)).is_file() for link in links] == [True, True]
