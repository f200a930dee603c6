"""The commits that `evolve fetch` resolved, kept in a lock file beside the study."""

from dataclasses import dataclass, replace
from pathlib import Path

from evolve.errors import InputError
from evolve.models.settings import ROLES, SIMULATED, ModelSettings
from evolve.records.folder import Folder, read_record, write_record
from evolve.study.settings import StudyFile


@dataclass(frozen=True)
class _Lock:
    # Commit hashes, keyed by `pin_name`.
    commits: dict[str, str]


def lock_file(study: StudyFile) -> Path:
    """Return the path of the study's lock file, which may not exist."""
    return study.base / "evolve.lock"


def pin_name(kind: str, name: str, revision: str | None) -> str:
    """Return the lock file's key for a model or a data set at a requested revision."""
    return f"{kind} {name}@{revision or 'main'}"


def read_pins(study: StudyFile) -> dict[str, str]:
    """Return the commits in the lock file, or none if there is no such file."""
    path = lock_file(study)
    try:
        return read_record(path, "lock", _Lock).commits if path.exists() else {}
    except InputError as error:
        raise InputError(f"{error} Or delete it, and run `evolve fetch` again.") from None


def add_pins(study: StudyFile, commits: dict[str, str]) -> None:
    """Add commits to the lock file, which is written only if that changes it."""
    known = read_pins(study)
    if known | commits != known:
        write_record(lock_file(study), "lock", {"commits": dict(sorted((known | commits).items()))})


def hub_models(study: StudyFile) -> dict[str, ModelSettings]:
    """Return, by role, the models whose weights this study loads from the hub."""
    return {
        role: model
        for role, model in study.models.items()
        if (model.serve or not model.url)
        and model.model != SIMULATED
        and not (study.base / Path(model.model).expanduser()).is_dir()
    }


def pinned(study: StudyFile, out: str | Path | None = None) -> StudyFile:
    """Return the study with its revisions set to the fetched commits.

    A model whose runs in `out` began without a pin stays unpinned, so that they can be resumed.
    """
    pins, data = read_pins(study), study.settings.data
    for role, model in hub_models(study).items():
        commit = pins.get(pin_name("model", model.model, model.revision))
        if commit and not (out and _began_with(Folder(Path(out)), role, model)):
            study = study.with_model(role, model.model_copy(update={"revision": commit}))
    if data.on_hub(study.base) and (commit := pins.get(pin_name("data", data.path, data.revision))):
        data = data.model_copy(update={"revision": commit})
        study = replace(study, settings=study.settings.model_copy(update={"data": data}))
    return study


def _began_with(folder: Folder, role: str, model: ModelSettings) -> bool:
    """Whether work in the folder was begun or queued with exactly this model in this role."""
    if not folder.record_file.exists():
        return False
    settings = folder.record().settings
    stored = settings[role] if role in ROLES else settings["models"].get(role)
    return stored == model.identity() and folder.committed
