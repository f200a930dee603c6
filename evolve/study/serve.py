"""Running vLLM servers for a study's models, for the duration of a `with` block."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from ipaddress import ip_address
from itertools import product
from pathlib import Path
from secrets import token_hex, token_urlsafe
from typing import get_args
from urllib.parse import quote, urlsplit

from evolve.data.images.cache import cache_folder
from evolve.data.images.picture import Picture
from evolve.data.reader import read_set
from evolve.errors import InputError, RunError
from evolve.records.plan import SINGLE
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.frames import with_crops
from evolve.rules.pipeline.kinds import KINDS
from evolve.rules.pipeline.reading import Reading
from evolve.serving.memory import runs_as_replicas
from evolve.serving.model_files import known_model_files
from evolve.serving.placement import Placement, replicas, required_servers, visible_gpus
from evolve.serving.server import ServerProcess
from evolve.serving.vllm import Prompts, command_line, environment
from evolve.study.checks.hardware import gpus_of, own_gpus
from evolve.study.checks.machine import place, require_machine
from evolve.study.pins import pinned
from evolve.study.plan import Plan
from evolve.study.settings import StudyFile, StudySource, load_study


@dataclass(frozen=True)
class Served:
    """The running servers of a study, with their addresses and logs."""

    # The study with their addresses, ready for `run_study` in this process.
    study: StudyFile
    # By role. The URL of a server that listens on all interfaces has this node's host name.
    urls: dict[str, str]
    logs: dict[str, Path]
    # A file that holds the API key while the servers run. Only its owner can read it.
    key_file: Path | None
    _servers: tuple[ServerProcess, ...]

    def check(self) -> None:
        """Raise a RunError if a server has died and could not be restarted."""
        for server in self._servers:
            if server.failure:
                raise server.failure


@contextmanager
def serve_study(study: StudySource) -> Iterator[Served]:
    """Start vLLM for a study's models, wait until the servers are healthy, and stop them on leaving.

    A model that has a `url` and no `serve` is not started: its server is taken to be running already.
    """
    loaded = pinned(load_study(study))
    placements = required_servers(loaded.models, every=True)
    if not placements:
        raise InputError(
            "There is nothing to serve: each model of the study has a `url` or is simulated. "
            "Add `serve: true` to the model that should be started here."
        )
    require_machine(Plan({SINGLE: loaded}), every=True)
    with serving(loaded, placements, private=False) as served:
        yield served


@contextmanager
def serving(study: StudyFile, placements: list[Placement], *, private: bool = True) -> Iterator[Served]:
    """Run the servers that `required_servers` chose for the study. With none, the study is unchanged.

    `private` servers answer only this study. So a model may have several addresses, and its server need
    not take images larger than the study's.
    """
    visible = visible_gpus() if placements else None
    placements = place(study, placements, None if visible is None else len(visible))
    key = os.environ.get("VLLM_API_KEY", "").strip() if placements else ""
    if not key and not all(ip_address(placement.serving.host).is_loopback for placement in placements):
        key = token_urlsafe(32)
    with ExitStack() as stack:
        groups = []
        for placement in placements:
            files = known_model_files(placement.model, study.base)
            side = study.settings.images.max_side if private else None
            prompts = Prompts(_image_limit(study, placement), side)
            apart = private and runs_as_replicas(placement, files, gpus_of(placement, own_gpus()))
            group = []
            for part in replicas(placement) if apart else [placement]:
                port = stack.enter_context(_reserved_port(part))
                command = command_line(part, study.base, port, prompts, files)
                group.append(_server(study, part, command, port, visible, key))
            groups.append(group)
        variable, key_file = stack.enter_context(_stored_key(key)) if key else (None, None)
        # One model at a time, because vLLM sizes its cache by how the GPU's free memory changes while it
        # starts. A model's first server downloads and compiles, and then its replicas start together.
        for batch in (batch for group in groups for batch in (group[:1], group[1:])):
            for server in batch:
                stack.callback(server.stop)
                server.start()
            for server in batch:
                server.wait()
        roles = {role: group for group in groups for role in group[0].placement.roles}
        served = Served(
            _with_addresses(study, roles, variable),
            {role: _url(_public_host(first), first.port) for role, (first, *_) in roles.items()},
            {role: first.log_file for role, (first, *_) in roles.items()},
            key_file,
            tuple(server for group in groups for server in group),
        )
        try:
            yield served
        except RunError:
            # The error in the server's log says more than a client's lost connection.
            served.check()
            raise


def _server(
    study: StudyFile, placement: Placement, command: list[str], port: int, visible: list[str] | None, key: str
) -> ServerProcess:
    address = ip_address(placement.serving.host)
    host = ("127.0.0.1" if address.version == 4 else "::1") if address.is_unspecified else str(address)
    # These logs are full of this machine's paths, so they stay out of the study's folder, which gets shared.
    logs = cache_folder().absolute() / "logs"
    logs.mkdir(parents=True, exist_ok=True, mode=0o700)
    log_file = (
        logs / f"{datetime.now():%Y%m%d-%H%M%S}-{quote(placement.roles[0], safe='')}-{token_hex(3)}.log"
    )
    env = environment(placement, command[0], visible, key)
    return ServerProcess(placement, command, env, study.base, host, port, log_file)


def _image_limit(study: StudyFile, placement: Placement) -> int:
    """Return the most images that one prompt to this server may hold."""
    if placement.serving.images is not None:
        return placement.serving.images
    if placement.roles == ("proposer",):
        return 0
    sets = (read_set(source, "choices") for source in (study.data, *study.other_data))
    frames = max([1, *(len(item.images) for found in sets for item in found.items)])
    return frames * max(_pictures_per_frame(study, role) for role in placement.roles)


def _pictures_per_frame(study: StudyFile, role: str) -> int:
    """Return the most pictures for each frame, with crops and examples, that a model may be shown."""
    pipelines = [block for block in study.starts.values() if isinstance(block, Pipeline)]
    readings = [r for block in pipelines for r in block.readings if (r.model or "answerer") == role]
    space = study.search.space
    if pipelines and role != "proposer" and role in (space.models or [role]):
        zooms = get_args(Reading.model_fields["zoom"].annotation) if "zoom" in space.transforms else ["none"]
        readings += [
            Reading().changed(score=score, zoom=zoom, examples=space.examples, think=KINDS[score].thinks)
            for score, zoom in product(space.scores or KINDS, zooms)
        ]
    return max(((1 + r.examples) * len(with_crops(r, Picture("", b""))) for r in readings), default=1)


@contextmanager
def _reserved_port(placement: Placement) -> Iterator[int]:
    """Reserve the server's port by binding it without listening, so that no other job is assigned it."""
    port = placement.serving.port or next((urlsplit(url).port for url in placement.model.url), None)
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(port))
        try:
            holder.bind(("127.0.0.1", port or 0))
        except OSError as error:
            raise InputError(
                f"{placement.setting}: port {port} cannot be used ({error.strerror}). "
                "Stop what is using it, or leave `port` out to get a free one."
            ) from None
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        port = holder.getsockname()[1]
        if sys.platform != "linux":
            # Only Linux lets the server bind a port that is reserved in this way.
            holder.close()
        yield port


@contextmanager
def _stored_key(key: str) -> Iterator[tuple[str, Path]]:
    """Store the API key in a new environment variable and a file, and yield the name and the path.

    A variable of its own keeps the key from being sent to any other server. The file is for other nodes.
    """
    name = token_hex(6)
    variable, path = f"EVOLVE_KEY_{name}", cache_folder().absolute() / "keys" / name
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    os.environ[variable] = key
    try:
        path.touch(mode=0o600, exist_ok=False)
        path.write_text(key)
        yield variable, path
    finally:
        del os.environ[variable]
        path.unlink(missing_ok=True)


def _with_addresses(
    study: StudyFile, servers: dict[str, list[ServerProcess]], variable: str | None
) -> StudyFile:
    """Return the study with each served model pointing at its servers."""
    models = study.models
    for role, group in servers.items():
        update = {
            "url": tuple(_url(server.host, server.port) for server in group),
            "api_key_env": variable or models[role].api_key_env,
            # Calls must keep retrying for as long as a restart takes.
            "patience": models[role].patience + 2 * group[0].startup_seconds,
        }
        study = study.with_model(role, models[role].model_copy(update=update))
    return study


def _public_host(server: ServerProcess) -> str:
    return socket.gethostname() if ip_address(server.placement.serving.host).is_unspecified else server.host


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"
