"""Which servers a set of models needs, and which GPUs and how much memory each server gets."""

import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

from evolve.errors import InputError
from evolve.models.serve_settings import Serving
from evolve.models.settings import SIMULATED, ModelSettings
from evolve.serving.gpus import visible_names

# The fraction of a GPU that servers may take if they will be asked for `prompt_logprobs`. Such a request
# holds a row of logits for each prompt token in a step, which older releases of vLLM do not plan for.
SCORING_MEMORY = 0.8
# The fraction that those releases take when they are given none.
_DEFAULT_MEMORY = 0.92
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Placement:
    """One server: the roles that it serves, its model, and its part of the node's GPUs."""

    roles: tuple[str, ...]
    model: ModelSettings
    serving: Serving
    # Indices into the visible GPUs. Empty until `assign_gpus` has run, unless the settings list them.
    gpus: tuple[int, ...]
    # The fraction of each GPU's memory. None is vLLM's default.
    memory: float | None
    # Whether its vLLM measures the memory that it needs, and by default takes all that is free.
    measures: bool = False

    @property
    def fraction(self) -> float:
        """The most of each GPU's memory that the server takes."""
        return self.memory or (1.0 if self.measures else _DEFAULT_MEMORY)

    @property
    def name(self) -> str:
        """The server's name in messages, such as "answerer and proposer"."""
        return " and ".join(self.roles)

    @property
    def setting(self) -> str:
        """The path of the server's settings in the study file, for messages."""
        return f"{setting_path(self.roles[0])}.serve"


def setting_path(role: str) -> str:
    """Return where a study file holds the settings of a role's model."""
    return role if role in ("answerer", "proposer") else f"models.{role}"


def required_servers(models: Mapping[str, ModelSettings], *, every: bool = False) -> list[Placement]:
    """Return the servers to start for models given by role: those with `serve` and no `url`.

    With `every`, the only models left out are simulated ones and those with a `url` and no `serve`.
    A model joins an earlier server with the same weights, unless it has other `serve` settings of its own.
    """
    placements: list[Placement] = []
    for role, model in models.items():
        if model.url and not (every and model.serve):
            continue
        for index, earlier in enumerate(placements):
            if earlier.model.weights() == model.weights() and model.serve in (
                None,
                Serving(),
                earlier.serving,
            ):
                placements[index] = replace(earlier, roles=(*earlier.roles, role))
                break
        else:
            if model.serve or (every and model.model != SIMULATED):
                serving = model.serve or Serving()
                placements.append(Placement((role,), model, serving, serving.gpus, serving.memory))
    return placements


def assign_gpus(placements: Sequence[Placement], available: int | None) -> list[Placement]:
    """Give each server GPUs of its own while there are enough, and after that the least used ones.

    `available` is the number of GPUs, or None if it is unknown.
    """
    users = Counter(gpu for placement in placements for gpu in placement.gpus)
    assigned = []
    for placement in placements:
        _require_enough(placement, available)
        if not placement.gpus:
            gpus = _least_used(users, placement.serving.size, available)
            users.update(gpus)
            placement = replace(placement, gpus=gpus)
        assigned.append(placement)
    for gpu, servers in users.items():
        if servers > 1:
            _require_shares([placement for placement in assigned if gpu in placement.gpus])
    return [
        replace(placement, memory=_share(placement))
        if any(users[gpu] > 1 for gpu in placement.gpus)
        else placement
        for placement in assigned
    ]


def with_scoring_headroom(placements: Sequence[Placement]) -> list[Placement]:
    """Leave GPU memory free for `prompt_logprobs` on the answering servers that do not plan for it.

    A fraction that the user set is kept, since the weights may need it.
    """
    return [
        replace(placement, memory=SCORING_MEMORY)
        if placement.memory is None and _needs_headroom(placement)
        else placement
        for placement in placements
    ]


def crowded(placements: Sequence[Placement]) -> list[Placement]:
    """Return the servers that answer questions on a GPU with too little memory left for `prompt_logprobs`."""

    def taken(gpu: int) -> float:
        return sum(placement.memory or 0 for placement in placements if gpu in placement.gpus)

    return [
        placement
        for placement in placements
        if _needs_headroom(placement)
        and any(taken(gpu) > SCORING_MEMORY + _ROUNDING for gpu in placement.gpus)
    ]


def replicas(placement: Placement) -> list[Placement]:
    """Return a placed server as one server for each unit of its `data_parallel`."""
    serving, step = (
        placement.serving.model_copy(update={"data_parallel": 1}),
        placement.serving.tensor_parallel,
    )
    return [
        replace(placement, serving=serving, gpus=placement.gpus[first : first + step])
        for first in range(0, len(placement.gpus), step)
    ]


def visible_gpus() -> list[str] | None:
    """Return CUDA's names for the usable GPUs (numbers or UUIDs), or None if they are unknown."""
    if (names := visible_names()) is not None:
        return names
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return [str(n) for n in range(sum(line.startswith("GPU ") for line in listing.stdout.splitlines()))]


def _needs_headroom(placement: Placement) -> bool:
    return placement.roles != ("proposer",) and not placement.measures


def _least_used(users: Counter[int], size: int, available: int | None) -> tuple[int, ...]:
    free = tuple(islice((gpu for gpu in count() if not users[gpu]), size))
    if available is None or max(free) < available:
        return free
    # Ties go to the last GPUs, which spares the answerer's the longest.
    return tuple(sorted(sorted(range(available), key=lambda gpu: (users[gpu], -gpu))[:size]))


def _require_enough(placement: Placement, available: int | None) -> None:
    needed = max(placement.gpus) + 1 if placement.gpus else placement.serving.size
    if available is not None and needed > available:
        need = f"GPU {needed - 1}, counting from 0" if placement.gpus else f"{needed} GPUs"
        raise InputError(
            f"{placement.setting} needs {need}, and {available} can be used. Make more GPUs available "
            "(CUDA_VISIBLE_DEVICES, slurm.gpus), or change its `gpus` or its parallelism."
        )


def _share(placement: Placement) -> float:
    return placement.serving.share or placement.serving.memory or 1


def _require_shares(sharing: list[Placement]) -> None:
    if sum(map(_share, sharing)) > 1 + _ROUNDING:
        names = " and the ".join(placement.roles[0] for placement in sharing)
        raise InputError(
            f"The {names} have to share a GPU. Give each a `serve.share` of its memory, "
            "adding up to less than 1 (such as 0.5 and 0.4), or give them a GPU each."
        )
