"""The command line: parse, call, print. Commands import their work lazily, to keep `--help` quick."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typer import Typer

# In the order of `--help`.
_COMMANDS = ("data", "split", "evaluation", "study", "report", "cluster", "convert", "probe", "describe")


def application() -> "Typer":
    from evolve.cli.app import app

    for module in _COMMANDS:
        import_module(f"evolve.cli.{module}")
    return app


def main() -> None:
    try:
        application()(prog_name="evolve")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
