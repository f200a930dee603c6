import pytest

from evolve.errors import InputError
from evolve.render.page import with_code, write_page
from evolve.render.tables import Column, Table

TABLE = Table("scores", "Scores", "", [Column("Accuracy", "percent")], [[0.5]], simulated=False)


def write(folder, **options):
    return write_page(folder / "page.html", "evolve.render", "base.html", {}, **options)


def test_a_page_is_written_with_its_tables_and_other_files(tmp_path):
    page = write(tmp_path, tables=[TABLE], files={"notes/a.txt": "text"})
    assert page.read_text().startswith("<!doctype html>")
    assert (tmp_path / "tables/scores.csv").read_text().split() == ["Accuracy", "0.5"]
    assert "50.00" in (tmp_path / "tables/scores.tex").read_text()
    assert (tmp_path / "notes/a.txt").read_text() == "text"


@pytest.mark.parametrize("name", ["page.html", "mine.txt"])
def test_a_file_that_no_report_wrote_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match=f"{name} is not from an earlier report"):
        write(tmp_path, files={"mine.txt": "new"})
    assert (tmp_path / name).read_text() == "old"


def test_backticks_in_a_warning_become_code_and_its_markup_is_escaped():
    assert with_code("<i> Raise `<b>` or `seeds`, not `") == (
        "&lt;i&gt; Raise <code>&lt;b&gt;</code> or <code>seeds</code>, not `"
    )
