import re
import runpy
from pathlib import Path

import pytest

from evolve.config.yaml import parse_yaml
from evolve.rules.registry import complete_block
from evolve.study.keys import StudySettings
from evolve.study.plan import load_plan

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("analysis/*.md")),
]


def test_the_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs/reference.py"))["page"]()
    assert page == (ROOT / "docs/reference.md").read_text(), "run `make reference`"


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_examples_of_a_study_and_a_strategy_are_valid():
    def example(name):
        return parse_yaml(re.search(r"```yaml\n(.*?)```", (ROOT / name).read_text(), re.DOTALL)[1], name)

    assert StudySettings.parse(example("docs/studies.md"), "docs").budgets == (50, 100)
    assert complete_block(example("docs/strategies.md"), "docs").views == 4


def test_the_example_of_a_grid_has_the_cells_that_its_page_describes():
    text = re.search(r"## Grids.*?```yaml\n(.*?)```", (ROOT / "docs/studies.md").read_text(), re.DOTALL)[1]
    plan = load_plan(parse_yaml(text, "docs"))
    searched = {("ct", "split-1"), ("ct", "official"), ("brain", "split-1")}
    assert ({(cell.data, cell.split) for cell in plan.studies}, plan.answerers) == (
        searched,
        ["small", "large"],
    )
    assert {cell.data for cell in plan.test_only} == {"other-hospital"}
