"""Writes an HTML page, with its tables and figures as files beside it."""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from evolve import __version__
from evolve.messages import counted, simulated_prefix
from evolve.render.publish import publish
from evolve.render.tables import Table, as_csv, as_latex

if TYPE_CHECKING:
    # A page without figures should not have to import matplotlib.
    from evolve.render.plots import Drawing


def write_page(
    path: Path,
    package: str,
    template: str,
    values: Mapping[str, object],
    *,
    tables: Iterable[Table] = (),
    drawings: Iterable["Drawing"] = (),
    files: Mapping[str, str | bytes] | None = None,
    command: str = "report",
) -> Path:
    """Fill in one of `package`'s templates with `values`, write it to `path`, and return `path`.

    The page's folder also gets each table as CSV and LaTeX, each drawing as PNG and PDF, and any other
    `files`, which are keyed by relative path. A file that the `command` did not write is never replaced.
    """
    page = {path.name: render(package, template, **values)}
    publish(path, {**page, **exports("", tables, drawings), **(files or {})}, command)
    return path


def render(package: str, template: str, **values: object) -> str:
    """Return one of `package`'s templates, filled in. It may include the shared templates of this package."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("evolve.render")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    environment.filters["counted"] = counted
    environment.filters["with_code"] = with_code
    environment.globals["simulated_prefix"] = simulated_prefix
    return environment.get_template(template).render(**values, version=__version__)


def with_code(message: str) -> Markup:
    """Return a message as HTML, with the parts between backticks shown as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def exports(prefix: str, tables: Iterable[Table], drawings: Iterable["Drawing"]) -> dict[str, str | bytes]:
    """Return the content of each table's and drawing's files, keyed by a path that starts with `prefix`."""
    files: dict[str, str | bytes] = {}
    for table in tables:
        files[f"{prefix}tables/{table.name}.csv"] = as_csv(table)
        files[f"{prefix}tables/{table.name}.tex"] = as_latex(table)
    for drawing in drawings:
        files[f"{prefix}figures/{drawing.name}.png"] = drawing.png
        files[f"{prefix}figures/{drawing.name}.pdf"] = drawing.pdf
    return files
