"""The validation report as a page, in the style of a study's report."""

from evolve.convert.figures import Validation
from evolve.data.files import write_whole
from evolve.report.pages import render


def write_page(result: Validation) -> None:
    write_whole(result.report, render("evolve.convert", "validation.html", result=result))
