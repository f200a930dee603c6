"""Where a study's Slurm jobs write their output."""

from pathlib import Path


def logs_folder(out: Path) -> Path:
    """Return the folder that holds the output of a study's jobs."""
    return out / "slurm" / "logs"


def log_hint(out: Path) -> list[str]:
    """Return a line that names the jobs' logs, or none if no job has written one.

    A job that fails before `evolve` starts, as in a set-up line, leaves no other trace in the study's folder.
    """
    folder = logs_folder(out)
    return [f"The output of the Slurm jobs is in {folder}."] if any(folder.glob("*.log")) else []
