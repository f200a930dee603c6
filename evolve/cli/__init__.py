"""The command line: parse, call, print. Commands import their work lazily, to keep `--help` quick."""

from evolve.cli import cluster, data, evaluation, report, split, study
from evolve.cli.app import app

__all__ = ["cluster", "data", "evaluation", "main", "report", "split", "study"]


def main() -> None:
    app(prog_name="evolve")
