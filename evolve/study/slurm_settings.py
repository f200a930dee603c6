"""The settings under a study's `slurm` key."""

import re

from pydantic import Field, ValidationInfo, field_validator

from evolve.config.schema import Settings

# Slurm reads 12:00 as twelve minutes, which is seldom what was meant, so that form is left out.
_TIMES = (
    r"(?P<m>\d+)",
    r"(?P<h>\d+):(?P<m>\d\d):(?P<s>\d\d)",
    r"(?P<d>\d+)-(?P<h>\d+)(:(?P<m>\d\d)(:(?P<s>\d\d))?)?",
)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_RESERVED_OPTIONS = (
    "array",
    "job-name",
    "output",
    "error",
    "chdir",
    "dependency",
    "signal",
    "no-requeue",
    "wrap",
)


class SlurmSettings(Settings):
    """How `evolve launch` spreads a study over a Slurm cluster."""

    partition: str | None = None
    """The partition to submit to. Left out: the cluster's default."""
    account: str | None = None
    """The account to charge."""
    gpus: int | None = Field(None, ge=0)
    """GPUs for each task. Left out: as many as its models need without sharing."""
    gpu_type: str | None = None
    """The GPUs' type, as the cluster names it: `a100`."""
    gpu_memory: float | None = Field(None, gt=0, le=100_000)
    """Each GPU's memory in GiB. With it, `launch` warns if the models may not fit."""
    cpus: int = Field(8, ge=1)
    """Cores for each task."""
    memory: str | None = None
    """Memory for each task: `64G`. Left out: the cluster's default."""
    time: str = "04:00:00"
    """Each task's time limit: `HH:MM:SS`, `D-HH:MM:SS` or minutes. A task that needs more is requeued."""
    runs_per_task: int = Field(5, ge=1)
    """The most searches in one array task. The runs of a task share its servers."""
    at_once: int | None = Field(None, ge=1)
    """The most tasks that may run at a time."""
    requeues: int = Field(10, ge=0)
    """How many times a task may be restarted before it no longer requeues itself."""
    setup: tuple[str, ...] = ()
    """Shell lines that every job runs first, such as `module load cuda`. One that fails ends the job."""
    options: tuple[str, ...] = ()
    """More sbatch options for the tasks, each as `--name=value`."""
    report_options: tuple[str, ...] = ()
    """More sbatch options for the report job, which needs no GPU: `--partition=cpu`."""
    offline: bool = True
    """Download weights and data before submitting, and run the jobs with the hub switched off."""

    @field_validator("partition", "account", "gpu_type", "memory")
    @classmethod
    def _check_name(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"[\w.,@+:/-]+", value):
            raise ValueError(f"{value!r} is not a valid Slurm name; write it with no spaces or quotes")
        return value

    @field_validator("time")
    @classmethod
    def _check_time(cls, value: str) -> str:
        if _seconds(value) < 120:
            raise ValueError(
                f"{value!r} is not a time of 2 minutes or more; write it as 04:00:00 or 2-00:00:00"
            )
        return value

    @field_validator("options", "report_options")
    @classmethod
    def _check_options(cls, options: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        for option in options:
            match = re.fullmatch(r"""--([a-z][a-z-]*)(=[^"'\\]+)?""", option)
            if not match or not option.isprintable():
                raise ValueError(f"write {option!r} as --name=value, on one line and with no quotes")
            if match[1] in _RESERVED_OPTIONS:
                raise ValueError(f"--{match[1]} is set by evolve; remove it")
            if (match[1], info.field_name) == ("time", "options"):
                raise ValueError("give the time limit as `time`")
        return options

    @property
    def seconds(self) -> int:
        """The time limit in seconds."""
        return _seconds(self.time)


def _seconds(time: str) -> int:
    """Return a Slurm time in seconds, or 0 if it has none of the accepted forms."""
    for form in _TIMES:
        if match := re.fullmatch(form, time, re.ASCII):
            return sum(_SECONDS[unit] * int(count or 0) for unit, count in match.groupdict().items())
    return 0
