"""Whether this machine can run a study's models. These checks take seconds and download no weights."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from evolve.errors import InputError, RunError
from evolve.models.settings import SIMULATED, ModelSettings
from evolve.serving import software
from evolve.serving.checks import GIB, Check, gib
from evolve.serving.gpus import Gpu
from evolve.serving.installation import Installation, measures_memory, own_installation, vllm_installation
from evolve.serving.memory import check_memory, weight_bytes
from evolve.serving.model_files import ModelFiles, read_model_files
from evolve.serving.placement import (
    SCORING_MEMORY,
    Placement,
    assign_gpus,
    crowded,
    required_servers,
    setting_path,
    with_scoring_headroom,
)
from evolve.study.checks.hardware import Hardware, gpus_of, own_hardware, requested_hardware
from evolve.study.plan import Plan
from evolve.study.settings import StudyFile

log = logging.getLogger(__name__)
# The checks whose failure stops `run`, `serve` and `launch`. Other failures are not certain to be fatal.
_FATAL = ("gpus", "program", "driver", "disk")


def require_machine(plan: Plan, *, every: bool = False, queued: bool = False) -> None:
    """Raise an InputError if a study's models cannot run, and log any doubts.

    `every` and `queued` are as in `machine_checks`. Models with `serve.check: false` are not checked.
    """
    placements = {
        for_answerer(placement.name, label): placement
        for label, study in by_answerer(plan).items()
        for placement in required_servers(study.models, every=every)
    }
    exempt = {name for name, placement in placements.items() if not placement.serving.check}
    fatal = set(_FATAL)
    if queued:
        # Compute nodes may have programs that this one lacks, and jobs that are online download there.
        offline = plan.first.settings.slurm.offline
        fatal -= {"program"} if offline else {"program", "disk"}
    failures = []
    for check in machine_checks(plan, every=every, queued=queued):
        kind, _, subject = check.name.partition(": ")
        if subject in exempt or (exempt and kind == "disk"):
            continue
        if not check.ok and kind in fatal:
            failures.append(f"{check.name}: {check.message}")
        elif check.status in ("failed", "warning"):
            log.warning("%s: %s", check.name, check.message)
    if failures:
        override = " To try regardless, set `serve.check: false`." if placements else ""
        raise InputError("\n".join([*failures, f"`evolve doctor` shows every check.{override}"]))


def machine_checks(plan: Plan, *, every: bool = False, queued: bool = False) -> list[Check]:
    """Check the software, the GPUs and the disk for the models that a study starts or loads.

    With `every`, the models are those that `evolve serve` starts. With `queued`, they will run on another
    node, whose GPUs are known only from the `slurm` settings.
    """
    # A grid's answerers take turns on the GPUs, and their downloads add up.
    downloads: dict[str, int | None] = {}
    own = cache(own_hardware)
    checks = [
        replace(check, name=for_answerer(check.name, label))
        for label, study in by_answerer(plan).items()
        for check in _model_checks(study, downloads, every, None if queued else own)
    ]
    to_install = any(check.name.startswith("program") and not check.ok for check in checks)
    python = software.check_python(to_install=to_install)
    if not checks:
        return [python]
    return [
        python,
        software.check_glibc(to_install=to_install),
        *dict.fromkeys(checks),
        _check_disk(downloads),
    ]


def by_answerer(plan: Plan) -> dict[str, StudyFile]:
    """Return a study for each answerer, by its name. A plan's only answerer has the name ""."""
    if len(plan.answerers) == 1:
        return {"": plan.first}
    return {cell.answerer: study for cell, study in plan.studies.items()}


def for_answerer(name: str, label: str) -> str:
    """Return the name of a check or a server, with the name of the grid's answerer if it is about one."""
    return f"{name} ({label})" if label and "answerer" in name.split() else name


def _model_checks(
    study: StudyFile, downloads: dict[str, int | None], every: bool, own: Callable[[], Hardware] | None
) -> list[Check]:
    """Check one answerer's study. `own` reads this machine's GPUs, and is None if the study is queued."""
    servers = required_servers(study.models, every=every)
    local = _local_models(study, servers)
    if not servers and not local:
        return []
    hardware = own() if own else requested_hardware(study)
    checks: list[Check] = []
    try:
        servers = place(study, servers, hardware.count)
    except InputError as error:
        checks.append(Check.failed("gpus", str(error)))
        hardware = replace(hardware, usable=(), count=None)
    for placement in servers:
        checks += _server_checks(study, placement, hardware, downloads, queued=own is None)
    if has_pipeline(study):
        checks += map(_crowding_warning, crowded(servers))
    for role, model in local.items():
        checks += _local_checks(study, role, model, hardware, downloads)
    return checks


def _local_models(study: StudyFile, servers: Sequence[Placement]) -> dict[str, ModelSettings]:
    """Return the models that run in this process, by role."""
    served = {role for placement in servers for role in placement.roles}
    return {
        role: model
        for role, model in study.models.items()
        if role not in served and not model.url and model.model != SIMULATED
    }


def has_pipeline(study: StudyFile) -> bool:
    return any(block.rule == "pipeline" for block in study.starts.values())


def place(study: StudyFile, placements: Sequence[Placement], count: int | None) -> list[Placement]:
    """Return the servers with their GPUs, out of `count`, and their fractions of memory."""
    # A server that measures would leave nothing for a model that is loaded after it in this process.
    alone = all(model.device == "cpu" for model in _local_models(study, placements).values())
    placed = [
        replace(placement, measures=alone and measures_memory(placement, study.base))
        for placement in assign_gpus(placements, count)
    ]
    return with_scoring_headroom(placed) if has_pipeline(study) else placed


def _server_checks(
    study: StudyFile,
    placement: Placement,
    hardware: Hardware,
    downloads: dict[str, int | None],
    queued: bool,
) -> Iterator[Check]:
    name, env = placement.name, {**os.environ, **placement.serving.env}
    installation: Installation | None = None
    cuda: str | None = software.DEFAULT_CUDA
    try:
        installation = vllm_installation(placement, study.base)
    except InputError as error:
        if queued and study.settings.slurm.setup:
            yield Check.skipped(f"program: {name}", "vLLM is not here, and `slurm.setup` may provide it.")
        else:
            yield Check.failed(f"program: {name}", str(error))
        wrapped = False
    else:
        cuda, wrapped = installation.cuda if installation else None, installation is None
        yield software.check_vllm(f"packages: {name}", installation)
        if installation and cuda and installation.version("flashinfer-python"):
            yield software.check_kernels(f"kernels: {name}", installation)
    if wrapped:
        yield Check.skipped(f"driver: {name}", "it is not known which CUDA `serve.command` uses.")
    elif cuda is None:
        yield Check.passed(f"driver: {name}", "This vLLM is not built for CUDA, and needs no NVIDIA driver.")
    else:
        yield _check_driver(f"driver: {name}", cuda, hardware, env)
    files, found = _check_model(f"model: {name}", placement.model, study.base)
    # Such a server may look for its weights in places that this process does not see.
    elsewhere = wrapped or any(key.startswith("HF_") for key in placement.serving.env)
    yield Check.skipped(found.name, found.message) if elsewhere and not found.ok else found
    own_cache = elsewhere or "--download-dir" in placement.serving.flags
    downloads[placement.model.model] = files.to_download if files and not own_cache else None
    if files is None and (stated := placement.serving.weights):
        files = ModelFiles(int(stated * GIB), 0, {}, {})
    if cuda or wrapped:
        yield check_memory(placement, files, gpus_of(placement, hardware.usable))
    else:
        yield Check.skipped(f"memory: {name}", "only the memory of NVIDIA GPUs is checked.")


def _local_checks(
    study: StudyFile, role: str, model: ModelSettings, hardware: Hardware, downloads: dict[str, int | None]
) -> Iterator[Check]:
    installation = own_installation()
    files, found = _check_model(f"model: {role}", model, study.base)
    downloads[model.model] = files.to_download if files else None
    yield software.check_local_packages(f"packages: {role}", installation, files)
    yield found
    name, cuda = f"device: {role}", installation.cuda
    kind, _, number = model.device.partition(":")
    index = int(number) if number.isdecimal() else 0
    if kind not in ("auto", "cuda"):
        return
    # Without a GPU that torch can use, `auto` silently means the CPU.
    problem = Check.failed if kind == "cuda" else Check.warning
    fallback = "" if kind == "cuda" else " As it is, the model runs on the CPU."
    if cuda is None:
        if hardware.listed and installation.version("torch"):
            yield problem(name, f"torch is not built for CUDA. Install a build that is.{fallback}")
    elif hardware.listed or kind == "cuda":
        driver = _check_driver(name, cuda, hardware, os.environ)
        if not driver.ok:
            yield problem(name, driver.message + fallback)
        elif files and index < len(hardware.usable):
            yield _check_local_memory(role, model, files, hardware.usable[index])
        else:
            yield driver


def _check_local_memory(role: str, model: ModelSettings, files: ModelFiles, gpu: Gpu) -> Check:
    name = f"memory: {role}"
    if gpu.total is None or gpu.free is None:
        return Check.skipped(name, f"the memory of the {gpu.name} is unknown.")
    # In process, `auto` keeps the type of the files.
    size = files.size if model.dtype == "auto" else weight_bytes(files, model.dtype)
    facts = f"{model.model} has {gib(size)} of weights, and the {gpu.name} has {gib(gpu.total)}."
    if size > gpu.total:
        fix = f"Choose a smaller model or `dtype`, or set `{setting_path(role)}.serve.tensor_parallel`."
        return Check.warning(name, f"{facts} {fix}")
    if size > gpu.free:
        return Check.warning(name, f"{facts} Only {gib(gpu.free)} are free. Stop what else uses the GPU.")
    return Check.passed(name, facts)


def _check_driver(name: str, cuda: str, hardware: Hardware, env: Mapping[str, str]) -> Check:
    if hardware.problem:
        return Check.failed(name, hardware.problem)
    if hardware.unlisted:
        return Check.skipped(name, f"{hardware.unlisted} The driver must run CUDA {cuda}.")
    if not hardware.listed:
        return Check.skipped(
            name,
            f"the jobs run on other nodes, whose driver must run CUDA {cuda}. "
            "Check one with `srun --gres=gpu:1 evolve doctor STUDY`.",
        )
    return software.check_driver(name, cuda, hardware.usable or hardware.listed, env)


def _check_model(name: str, model: ModelSettings, base: Path) -> tuple[ModelFiles | None, Check]:
    try:
        files = read_model_files(model, base)
    except InputError as error:
        return None, Check.failed(name, str(error))
    except RunError as error:
        return None, Check.skipped(name, f"{error}. On a node without a network, run `evolve fetch` first.")
    where = f"of which {gib(files.to_download)} must be downloaded" if files.to_download else "all on disk"
    return files, Check.passed(name, f"{model.model} has {gib(files.size)} of weights, {where}.")


def _crowding_warning(placement: Placement) -> Check:
    return Check.warning(
        f"headroom: {placement.name}",
        f"Servers take more than {SCORING_MEMORY:.0%} of this GPU's memory, and scoring the text of options "
        f"needs more than vLLM plans for. Lower `memory` or `share` under `{placement.setting}` to "
        f"{SCORING_MEMORY:g} in all, or leave `option_text` out of `search.space.scores`.",
    )


def _check_disk(downloads: Mapping[str, int | None]) -> Check:
    from huggingface_hub import constants

    folder, needed = Path(constants.HF_HUB_CACHE).absolute(), sum(size or 0 for size in downloads.values())
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    missing = f"{gib(needed)} of weights" if needed else "No weights"
    facts = f"{missing} must be downloaded, and {folder} has {gib(free)} free."
    if needed > free:
        return Check.failed(
            "disk", f"{facts} Free some space, or export HF_HOME as a folder on a larger disk."
        )
    if needed and not os.access(existing, os.W_OK):
        return Check.failed("disk", f"{existing} is not writable. Export HF_HOME as a folder that is.")
    if unknown := [model for model, size in downloads.items() if size is None]:
        return Check.skipped(
            "disk", f"it is not known what {unknown[0]} needs. {folder} has {gib(free)} free."
        )
    return Check.passed("disk", facts)
