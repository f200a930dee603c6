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


def test_an_unlisted_page_is_replaced_only_on_request_and_other_files_never(tmp_path):
    for name in "page.html", "mine.txt":
        (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match=r"page\.html is not from an earlier report"):
        write(tmp_path)
    with pytest.raises(InputError, match=r"mine\.txt is not from an earlier report"):
        write(tmp_path, files={"mine.txt": "new"}, overwrite_page=True)
    assert write(tmp_path, overwrite_page=True).read_text() != "old"
    assert (tmp_path / "mine.txt").read_text() == "old"


def test_backticks_in_a_warning_become_code_and_its_markup_is_escaped():
    assert with_code("<i> Raise `<b>` or `seeds`, not `") == (
        "&lt;i&gt; Raise <code>&lt;b&gt;</code> or <code>seeds</code>, not `"
    )
