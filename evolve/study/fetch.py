"""Downloading a study's weights and data into the hub's cache, for nodes that have no network."""

import errno
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evolve.data.reader import fetch_data
from evolve.errors import InputError, RunError
from evolve.serving.placement import setting_path
from evolve.study.pins import add_pins, hub_models, lock_file, pin_name, read_pins
from evolve.study.plan import PlanSource, load_plan
from evolve.study.settings import StudyFile

log = logging.getLogger(__name__)
# Repositories often hold the same weights again, for other runtimes.
_OTHER_FORMATS = ["*.onnx", "*.onnx_data", "onnx/*", "*.gguf", "*.h5", "*.msgpack", "*.pth", "original/*"]


@dataclass(frozen=True)
class Download:
    """One repository that was fetched, and the commit that it was fetched at."""

    # `data`, `answerer`, `proposer`, or a name under the study's `models`.
    role: str
    name: str
    commit: str


@dataclass(frozen=True)
class Fetched:
    """What `fetch_study` downloaded, and the lock file that pins it."""

    downloads: list[Download]
    # None if the study uses nothing from the hub.
    lock: Path | None


def fetch_study(study: PlanSource) -> Fetched:
    """Download a study's hub data and weights, and pin their commits in `evolve.lock` beside it.

    What the lock file already pins is fetched at that commit. Delete the file to move to newer ones.
    """
    studies = list(load_plan(study).every.values())
    downloads = [
        found
        for each in {s.data.model_dump_json(): s for s in studies}.values()
        for found in _fetch_data(each)
    ]
    fetched: set[str] = set()
    downloads += [found for each in studies for found in _fetch_models(each, fetched)]
    return Fetched(downloads, lock_file(studies[0]) if downloads else None)


def _fetch_data(study: StudyFile) -> Iterator[Download]:
    pins, data = read_pins(study), study.data
    if study.settings.data.on_hub(study.base):
        name = pin_name("data", data.path, data.revision)
        log.info("Fetching %s.", data.path)
        if commit := fetch_data(data.model_copy(update={"revision": pins.get(name, data.revision)})):
            add_pins(study, {name: commit})
            yield Download("data", data.path, commit)
        else:
            log.warning(
                "%s was fetched, but its commit is unknown. Set `data.revision` to pin it.", data.path
            )


def _fetch_models(study: StudyFile, fetched: set[str]) -> Iterator[Download]:
    """Download a study's weights, except those that `fetched` names, and add the others to it."""
    for role, model in hub_models(study).items():
        name = pin_name("model", model.model, model.revision)
        if f"{role} {name}" in fetched:
            continue
        fetched.add(f"{role} {name}")
        log.info("Fetching %s.", model.model)
        commit = _download_weights(
            setting_path(role), model.model, read_pins(study).get(name, model.revision)
        )
        add_pins(study, {name: commit})
        yield Download(role, model.model, commit)


def _download_weights(where: str, model: str, revision: str | None) -> str:
    """Download a model's files and return their commit. `where` is the model's key in the study file."""
    from huggingface_hub import errors, snapshot_download

    try:
        folder = Path(snapshot_download(model, revision=revision, ignore_patterns=[*_OTHER_FORMATS, "*.bin"]))
        if not any(folder.glob("*.safetensors")):
            snapshot_download(model, revision=folder.name, ignore_patterns=_OTHER_FORMATS)
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"{where}: {model!r} is not a folder, and was not found on the hub ({_one_line(error)}). "
            "Check `model` and `revision`; for a gated model, export HF_TOKEN."
        ) from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
            raise
        raise RunError(
            f"{where}: {model} could not be downloaded ({_one_line(error)}). "
            "Run `evolve fetch` where the hub can be reached; it resumes."
        ) from None
    if not any(path.suffix in (".safetensors", ".bin") for path in folder.iterdir()):
        raise InputError(f"{where}: {model} has no weights in safetensors or PyTorch files. Check `model`.")
    return folder.name


def _one_line(error: Exception) -> str:
    return f"{' '.join(str(error).split()):.300}"
