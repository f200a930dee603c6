"""The GPUs that a study's models will run on: this machine's, or those that it asks Slurm for."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from evolve.errors import InputError
from evolve.serving.checks import GIB
from evolve.serving.gpus import Gpu, library_cuda, read_gpus, usable_gpus, visible_names
from evolve.serving.placement import Placement, required_servers
from evolve.study.settings import StudyFile


@dataclass(frozen=True)
class Hardware:
    """The GPUs of the node that will run the models."""

    # All that nvidia-smi lists, and those that CUDA will use, in its order. Empty where unknown.
    listed: Sequence[Gpu] = ()
    usable: Sequence[Gpu] = ()
    count: int | None = None
    # Why no GPU can be used, if that is known.
    problem: str | None = None
    # Why the GPUs are unknown on a machine that has a driver.
    unlisted: str | None = None


def gpus_of(placement: Placement, usable: Sequence[Gpu]) -> list[Gpu]:
    """Return a placed server's GPUs, or none if they are unknown."""
    return [usable[index] for index in placement.gpus] if usable else []


def own_gpus() -> Sequence[Gpu]:
    """Return the GPUs that CUDA will use, or none if they are unknown."""
    return own_hardware().usable


def on_login_node() -> bool:
    """Whether this machine can submit jobs, is not running one, and has no GPU."""
    return bool(shutil.which("sbatch")) and "SLURM_JOB_ID" not in os.environ and not own_hardware().listed


def own_hardware() -> Hardware:
    """Return this machine's GPUs."""
    names = visible_names()
    count = None if names is None else len(names)
    try:
        listed = read_gpus()
    except InputError as error:
        return Hardware(count=count, problem=str(error))
    except subprocess.TimeoutExpired as error:
        return Hardware(count=count, unlisted=f"nvidia-smi gave no answer in {error.timeout:g} s.")
    if listed is None and library_cuda():
        return Hardware(count=count, unlisted="there is no nvidia-smi.")
    if not listed:
        cause = "There is no nvidia-smi" if listed is None else "nvidia-smi lists no GPU"
        fix = "Run on a GPU node, use `evolve launch`, or give the `url` of a server."
        return Hardware(count=count, problem=f"{cause}, so this machine has no NVIDIA GPU to use. {fix}")
    return Hardware(listed, usable_gpus(listed) or (), len(listed) if count is None else count)


def requested_hardware(study: StudyFile) -> Hardware:
    """Return the GPUs that a Slurm task of the study will get."""
    slurm = study.settings.slurm
    if slurm.gpu_memory is None:
        return Hardware(count=slurm.gpus or None)
    gpu = Gpu(f"GPU of {slurm.gpu_memory:g} GiB (`slurm.gpu_memory`)", int(slurm.gpu_memory * GIB), None)
    # Without `slurm.gpus`, a task gets enough GPUs that no model has to share one.
    servers = required_servers(study.models)
    listed = [index + 1 for placement in servers for index in placement.gpus]
    count = slurm.gpus or max(1, sum(placement.serving.size for placement in servers), *listed)
    return Hardware(usable=[gpu] * count, count=count)
