"""`run_study`: a study from its file to its report."""

from pathlib import Path

from evolve.evaluation.progress import Watcher
from evolve.study.runner import StudyResult, finish_study, search_study
from evolve.study.settings import StudyFile, load_study


def run_study(
    study: str | Path | StudyFile,
    out: str | Path,
    *,
    max_calls: int | None = None,
    progress: Watcher | None = None,
) -> StudyResult:
    """Run a study file into the folder `out`, or resume or extend what is there, and write its report.

    `max_calls` stops it, with a RunError, after that many new answerer calls.
    """
    search_study(load_study(study).capped(max_calls), out, progress=progress)
    return finish_study(out)
