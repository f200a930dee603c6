"""Calling sbatch, squeue and scancel."""

import re
import shlex
import subprocess
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from evolve.errors import InputError, RunError

_UNREACHABLE = re.compile("Unable to contact|timed out|temporarily", re.IGNORECASE)


def submit(script: str, logs: Path, log_name: str, *options: str) -> str:
    """Submit a script and return the job's id. It is sent on stdin, so its set-up lines are never stored."""
    # Slurm expands % anywhere in the path, the working directory included.
    output = f"--output={str(logs).replace('%', '%%')}/{log_name}"
    # Variables such as SBATCH_PARTITION override a script's directives, but not the command line.
    stdout = _run(["sbatch", "--parsable", *_directives(script), output, *options], script)
    if ids := re.findall(r"^([0-9]+)(?:;\S+)?$", stdout, re.MULTILINE):
        return str(ids[-1])
    raise RunError(f"sbatch gave no job id ({stdout.strip()!r:.200}). Look at `squeue` before trying again.")


def queued(names: Sequence[str]) -> list[str]:
    """Return the ids of the pending or running jobs that have one of these names."""
    stdout = _run(["squeue", "--all", "--noheader", "--format=%F", f"--name={','.join(names)}"])
    return sorted(set(stdout.split()))


def cancel(job: str) -> None:
    """Cancel a job by its id."""
    _run(["scancel", job])


def _directives(script: str) -> list[str]:
    """Return the options in the #SBATCH lines that follow a script's first line."""
    lines = takewhile(lambda line: line.startswith("#SBATCH "), script.splitlines()[1:])
    return [word for line in lines for word in shlex.split(line)[1:]]


def _run(command: list[str], stdin: str = "") -> str:
    try:
        process = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise InputError(
            f"There is no `{command[0]}` here. Launch from a Slurm login node, or use `evolve run`."
        ) from None
    if process.returncode == 0:
        return process.stdout
    message = " ".join((process.stderr or process.stdout).split())
    if command[0] != "sbatch" or _UNREACHABLE.search(message):
        raise RunError(f"{command[0]} failed: {message:.600}. Try again once Slurm answers.")
    raise InputError(f"Slurm refused the job: {message:.600}. Correct `slurm` in the study file.")
