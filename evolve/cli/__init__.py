"""The command line. A command parses its options, calls the library and prints the result.

Commands import the library only when they run, which keeps `--help` fast.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typer import Typer

# In the order of `--help`.
_COMMANDS = (
    "data",
    "split",
    "evaluation",
    "endpoint",
    "compare",
    "study",
    "report",
    "outcomes",
    "cluster",
    "convert",
    "probe",
    "describe",
)


def application() -> "Typer":
    """Return the Typer application with every command registered."""
    from evolve.cli.app import app

    for module in _COMMANDS:
        import_module(f"evolve.cli.{module}")
    return app


def main() -> None:
    """Run the `evolve` command."""
    try:
        application()(prog_name="evolve")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
