import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from hashlib import sha256
from html import unescape

import numpy as np
import pytest
import yaml
from PIL import Image
from typer.testing import CliRunner

from evolve.cli import application
from evolve.errors import InputError
from evolve.records.folder import open_study
from evolve.records.plan import StoredPlan
from evolve.report.inputs import open_inputs
from evolve.report.results import Results
from evolve.report.write import write_report

MARKUP = "<script>document.title='ran'</script><b id=bold>"
ODD_NAME = r"_a$\nosuch{$<i>"
FIGURES = {"scores", "budgets", "search", "confusion"}


def with_data(build, folder, **options):
    """A study whose items each have one image, with the data beside it."""
    folder.mkdir(exist_ok=True)
    Image.new("RGB", (48, 32), "teal").save(folder / "scan.png")
    digest = sha256((folder / "scan.png").read_bytes()).hexdigest()

    def edit(item):
        return replace(
            item, images=(digest,), question=MARKUP, metadata={"site": "=1+1", MARKUP: item.answer}
        )

    settings = {"data": {"path": "../data.jsonl"}} | options.pop("settings", {})
    study = build(folder / "study", edit=edit, settings=settings, tests=60, **options)
    fields = {"question": "Which?", "options": ["w", "x", "y", "z"], "images": ["scan.png"]}
    lines = [json.dumps({"id": item.id, "answer": item.answer} | fields) for item in study.items.values()]
    (folder / "data.jsonl").write_text("\n".join(lines))
    return study


@pytest.fixture(scope="module")
def written(build, store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    study = with_data(build, folder, strategies=("fixed", ODD_NAME), simulated=True, name=MARKUP)
    return write_report(store(study), by=["site", MARKUP], images=True)


def test_tables_and_figures_are_written_in_both_forms(written):
    folder = written.path.parent
    assert {path.stem for path in folder.glob("figures/*.png")} == FIGURES
    assert {path.stem for path in folder.glob("figures/*.pdf") if path.read_bytes()[:4] == b"%PDF"} == FIGURES
    tables = {path.stem for path in folder.glob("tables/*.csv")}
    assert tables == {path.stem for path in folder.glob("tables/*.tex")}
    assert tables == set(re.findall(r' data-(?:table|file)="(.*?)"', written.path.read_text()))
    assert tables >= {"main", "comparisons", "budgets", "costs", "gaps", "by-image-count", "test-uses"}
    assert "'=1+1," in (folder / "tables/by-site.csv").read_text()


def test_everything_from_a_simulated_study_says_so(written):
    folder = written.path.parent
    assert written.simulated
    assert all(sentence.startswith("[simulated]") for sentence in written.answers)
    for path in [*folder.glob("tables/*"), *folder.rglob("*.yaml")]:
        assert "simulated" in path.read_text().lower(), path.name
    for path in folder.glob("figures/*.png"):
        corner = np.asarray(Image.open(path).convert("RGB"))[:50, -160:]
        assert (corner == (0xB4, 0x23, 0x18)).all(axis=2).sum() > 100, path.name


def test_the_winner_file_holds_the_block_that_the_page_shows(written):
    shown = "\n".join(re.findall(r'<span class="(?:added|kept)">. (.*?)</span>', written.path.read_text()))
    block = yaml.safe_load((written.path.parent / "winner.yaml").read_text())
    assert block == yaml.safe_load(unescape(shown))
    assert block["rule"] == "fixed"
    assert len(list(written.path.parent.glob("selected/*.yaml"))) == 2 * 2 * 2


def test_the_page_refers_to_nothing_outside_itself(written):
    targets = re.findall(r'(?:src|href)="(.{0,5})', written.path.read_text())
    assert set(targets) == {"data:"}


_PROBE = """<iframe src="index.html" width="375" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
  const shown = query => all(query).filter(node => node.checkVisibility());
  const folded = shown("table, .case").length;
  all("details").forEach(node => { node.open = true; });
  const filtered = (...choices) => {
    all(".filters select").forEach((select, n) => {
      select.value = [...select.options].find(option => option.text.startsWith(choices[n] || "all")).value;
    });
    return shown(".case").map(node => node.querySelector("span:nth-child(2)").innerText).sort();
  };
  const filters = {
    fixed: filtered("fixed"),
    broken: filtered("broken"),
    wrong_of_class: filtered("still wrong", "two"),
    of_kind: filtered("", "", "", "C"),
    all: filtered(),
  };
  document.querySelector("pre").textContent = JSON.stringify({
    folded,
    filters,
    title: page.title,
    injected: all("script, #bold").length,
    headlines: all(".headline").map(node => node.innerText),
    figures: all("figure img").map(image => image.naturalWidth),
    frames: all(".case img").map(image => image.naturalWidth),
    questions: all(".case .question").map(node => node.innerText),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"""


def test_the_page_fits_a_phone_and_filters_its_cases_in_chromium(written, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("chromium is not on PATH")
    # The page is copied alone, as it would be sent. It runs no scripts, so a page around it measures it.
    shutil.copy(written.path, tmp_path)
    (tmp_path / "probe.html").write_text(_PROBE)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    address = (tmp_path / "probe.html").as_uri()
    done = subprocess.run([browser, *flags, address], capture_output=True, text=True, timeout=120, check=True)
    seen = json.loads(unescape(re.search(r"<pre>(.*?)</pre>", done.stdout, re.DOTALL)[1]))
    assert seen["title"] == f"[simulated] {MARKUP}: vqa-evolve report"
    assert (seen["injected"], seen["folded"], seen["overflow"]) == (0, 0, 0)
    assert all(line in sentence for line, sentence in zip(seen["headlines"], written.answers, strict=True))
    assert seen["figures"] == [1440] * len(FIGURES)
    assert set(seen["frames"]) == {48}
    assert seen["questions"] == [MARKUP] * 60
    results = Results(open_study(written.path.parent.parent))
    before, after = (
        {o.id for o in each.scoring("test").outcomes if o.correct}
        for each in (results.winner.unsearched, results.winner)
    )
    gold = {item.id: item.answer for item in results.items("test")}
    ids = {f"line {number}": id_ for number, id_ in enumerate(results.study.items, start=2)}
    assert {name: sorted(map(ids.get, labels)) for name, labels in seen["filters"].items()} == {
        "fixed": sorted(after - before),
        "broken": sorted(before - after),
        "wrong_of_class": [id_ for id_ in gold if id_ not in before | after and gold[id_] == "B"],
        "of_kind": [id_ for id_ in gold if gold[id_] == "C"],
        "all": list(gold),
    }
    assert all(seen["filters"].values())


def case_images(report):
    return report.path.read_text().count('<img alt="Image ')


def test_turning_images_off_leaves_none_behind(build, tmp_path, undrawn):
    study = with_data(build, tmp_path, budgets=(0,), settings={"report": {"images": False}})
    report = write_report(StoredPlan.of(study), images=True)
    assert case_images(report) == 12
    shutil.copy(report.path, report.path.with_name(".index.html.0a1b2c3d"))
    assert "left out on request" in write_report(StoredPlan.of(study)).path.read_text()
    assert not any(
        b"image/jpeg" in path.read_bytes() for path in report.path.parent.rglob("*") if path.is_file()
    )


def test_images_that_changed_or_are_gone_are_left_out_with_the_reason(build, tmp_path, undrawn):
    study = with_data(build, tmp_path, budgets=(0,))
    Image.new("RGB", (48, 32), "red").save(tmp_path / "scan.png")
    report = write_report(StoredPlan.of(study))
    assert case_images(report) == 0
    assert "missing or have changed" in report.path.read_text()
    (tmp_path / "data.jsonl").unlink()
    page = write_report(StoredPlan.of(study)).path.read_text()
    assert "the data cannot be read" in page
    assert page.count('<details class="case ') == 60


def test_a_new_report_removes_its_old_files_and_no_others(build, tmp_path, undrawn):
    study = build(tmp_path, budgets=(0,))
    tables = write_report(StoredPlan.of(study), by=["group"]).path.parent / "tables"
    (tables / "mine.csv").write_text("kept")
    write_report(StoredPlan.of(study))
    assert not (tables / "by-group.csv").exists()
    assert (tables / "mine.csv").read_text() == "kept"


def test_someone_elses_page_is_not_overwritten(build, tmp_path, undrawn):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="not from an earlier report"):
        write_report(StoredPlan.of(build(tmp_path, budgets=(0,))), out=tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


def test_a_study_that_has_only_begun_is_reported_as_such(build, tmp_path, undrawn):
    study = build(tmp_path)
    for run in study.runs:
        run.selections.clear()
    study.runs[0].waves.clear()
    report = write_report(StoredPlan.of(study))
    assert report.answers == ("Nothing yet: no run has reached a budget.",)
    assert "not finished" in report.warnings[0]
    assert not (report.path.parent / "winner.yaml").exists()


def test_the_smallest_study_is_reported(build, tmp_path, undrawn):
    options = {"strategies": ("fixed",), "seeds": (0,), "budgets": (5,), "tests": 2}
    report = write_report(
        StoredPlan.of(build(tmp_path, edit=lambda item: replace(item, images=()), **options))
    )
    assert not report.simulated
    assert "imulated" not in report.path.read_text().split("</style>")[1]
    assert "is not shown to help" in report.answers[1]


def test_the_command_puts_several_studies_side_by_side(build, store, tmp_path, undrawn):
    folders = [str(store(build(tmp_path / name, budgets=(0,), simulated=name == "b"))) for name in "ab"]
    done = CliRunner().invoke(
        application(), ["report", *folders, "--no-images", "--by", "modality", "--json"]
    )
    result = json.loads(done.stdout)
    assert result["path"] == str(tmp_path / "a/report-combined/index.html")
    assert "a and b are not paired: one of them is simulated" in result["answers"][0]
    assert (tmp_path / "a/report-combined/studies/b/tables/by-modality.csv").exists()


def test_a_folder_without_a_study_is_bad_input(tmp_path):
    done = CliRunner().invoke(application(), ["report", str(tmp_path)])
    assert done.exit_code == 2
    assert "holds no study" in done.stderr


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        (["x/small", "x/large"], ["small", "large"]),
        (["small/out", "large/out"], ["small/out", "large/out"]),
        (["a/x/out", "b/x/out"], ["out 1", "out 2"]),
    ],
)
def test_studies_with_one_name_go_by_their_folders(build, store, tmp_path, folders, names):
    paths = [store(build(tmp_path / folder, tests=12)) for folder in folders]
    assert [study.name for study in open_inputs(paths, None).studies] == names
