"""The validation report as a page, in the style of a study's report."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from evolve import __version__
from evolve.convert.figures import Validation
from evolve.data.files import write_whole


def write_page(result: Validation) -> None:
    loader = ChoiceLoader([PackageLoader("evolve.convert"), PackageLoader("evolve.report")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    # Other macros of the shared template name these filters, and would not compile without them.
    environment.filters.update(base64=str, counted=str)
    page = environment.get_template("validation.html").render(result=result, version=__version__)
    write_whole(result.report, page)
