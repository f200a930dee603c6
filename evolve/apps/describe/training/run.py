"""`train_on_dialogues`, which fine-tunes a model and writes it to a folder."""

import os
import shutil
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

import orjson

from evolve import __version__
from evolve.apps.describe.training.dialogues import read_dialogues
from evolve.apps.describe.training.settings import TrainingRecord, TrainingSettings, read_training
from evolve.data.images.prepare import ImagePrep, ImageStore
from evolve.errors import InputError
from evolve.messages import counted
from evolve.models.settings import SIMULATED, ModelSettings, model_settings
from evolve.models.tuned import TRAINING_RECORD
from evolve.progress import Progress, Rate, Task, Watcher
from evolve.records.folder import write_record
from evolve.records.lease import leased

_LIBRARIES = ("torch", "transformers", "peft", "accelerate")
_WRITTEN = ("config.json", "*.safetensors", "adapter/*", "partial/*", "checkpoints/*")


@dataclass(frozen=True)
class TunedModel:
    """The outcome of `train_on_dialogues`. `out` is the tuned model's folder."""

    out: Path
    dialogues: int
    images: int
    steps: int
    # The mean loss of the first tenth of the steps, and of the last tenth.
    first_loss: float
    last_loss: float

    def __str__(self) -> str:
        return (
            f"Trained for {counted(self.steps, 'step')} on {counted(self.dialogues, 'dialogue')} "
            f"with {counted(self.images, 'image')}. "
            f"The loss went from {self.first_loss:.3g} to {self.last_loss:.3g}.\nModel: {self.out}"
        )


def train_on_dialogues(
    dialogues: str | Path,
    out: str | Path,
    model: str | Mapping[str, Any] | ModelSettings,
    *,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    rank: int | None = None,
    seed: int | None = None,
    keep_order: bool = False,
    max_side: int | None = None,
    lossless: bool = False,
    progress: Watcher | None = None,
) -> TunedModel:
    """Fine-tune `model` with LoRA on a file of `{messages, images}` rows, and write the result to `out`.

    The defaults are five epochs, batches of 8, a learning rate of 1e-4 and rank 8. The loss is on the
    assistant's turns. The rows are shuffled unless `keep_order` is set.
    Repeating the call resumes an interrupted training. It needs the extra `train`.
    """
    given = {"epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate, "rank": rank}
    given |= {"seed": seed, "keep_order": keep_order}
    settings = TrainingSettings.parse({k: v for k, v in given.items() if v is not None}, "training")
    size = {} if max_side is None else {"max_side": max_side}
    store = ImageStore(ImagePrep.parse(size | {"format": "png" if lossless else "jpeg"}, "images"))
    base, folder = model_settings(model, "the model"), Path(out).expanduser()
    processes, first = process_count(), is_first_process()
    _check(base, settings, processes)
    rows, digests = read_dialogues(Path(dialogues).expanduser(), store)
    content = orjson.dumps([[row.turns, [digests[ref] for ref in row.images]] for row in rows])
    inputs = settings.model_dump() | {
        "model": base.identity(),
        "dialogues": sha256(content).hexdigest(),
        "images": store.prep.model_dump(),
        "processes": processes,
    }
    earlier = read_training(Path(base.model).expanduser())
    images = sorted({*digests.values(), *(earlier.images if earlier else ())})
    versions = {"vqa-evolve": __version__} | {name: version(name) for name in _LIBRARIES}
    record = _stored(folder, inputs) or TrainingRecord(inputs, images, versions, [])
    # The model's files may have been deleted since, to free space.
    if not (record.losses and (folder / "config.json").exists() and any(folder.glob("*.safetensors"))):
        from evolve.apps.describe.training.trainer import CHECKPOINTS, LoraTraining

        report = _Reporter(progress if first else None)
        training = LoraTraining(base.located(Path()), settings, folder, processes)
        training.add(rows, store, report)
        with leased(folder) if first else nullcontext():
            if first:
                write_record(folder / TRAINING_RECORD, "training", asdict(_stored(folder, inputs) or record))
            record = replace(record, losses=training.run(report))
            if first:
                write_record(folder / TRAINING_RECORD, "training", asdict(record))
                shutil.rmtree(folder / CHECKPOINTS)
    losses, tenth = record.losses, max(1, len(record.losses) // 10)
    distinct = len(set(digests.values()))
    return TunedModel(folder, len(rows), distinct, len(losses), fmean(losses[:tenth]), fmean(losses[-tenth:]))


def process_count() -> int:
    """Return the number of processes that torchrun started, or 1 without it."""
    return int(os.environ.get("WORLD_SIZE", 1))


def is_first_process() -> bool:
    """Whether this is the process that writes the model and reports on it."""
    return int(os.environ.get("RANK", 0)) == 0


def _check(model: ModelSettings, settings: TrainingSettings, processes: int) -> None:
    if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
        raise InputError(
            f'Training needs {", ".join(missing)}. In your clone of vqa-evolve, run `pip install ".[train]"`.'
        )
    if model.url or model.serve or model.model == SIMULATED:
        raise InputError("Training needs the model's weights. Give a hub id or a folder, and no server.")
    if model.device not in ("auto", "cpu"):
        raise InputError(
            f"For training, `device` is auto or cpu, not {model.device!r}. "
            "Choose GPUs with CUDA_VISIBLE_DEVICES."
        )
    if settings.batch_size % processes:
        raise InputError(
            f"A batch of {settings.batch_size} cannot be shared among {processes} processes. "
            f"Give a --batch-size that is a multiple of {processes}."
        )


def _stored(folder: Path, inputs: dict[str, Any]) -> TrainingRecord | None:
    """Return the folder's record, or None if it is new. A folder with other contents is refused."""
    record = read_training(folder)
    if record is None:
        if found := next((path for pattern in _WRITTEN for path in folder.glob(pattern)), None):
            raise InputError(
                f"{folder} holds {found.name}, which training could overwrite. Give another --out."
            )
    elif changed := [key for key, value in inputs.items() if record.inputs.get(key) != value]:
        differences = "; ".join(
            "other dialogues" if key == "dialogues" else f"{key} {record.inputs.get(key)}, not {inputs[key]}"
            for key in changed
        )
        raise InputError(
            f"{folder} holds a training with {differences}. Repeat its command, or give another --out."
        )
    return record


class _Reporter:
    """Passes a task on to a progress callback, with an estimate of the time left."""

    def __init__(self, watcher: Watcher | None) -> None:
        self._watcher = watcher
        # Each task's rate, and its count when it was first seen, which after a resume is not zero.
        self._rates: dict[str, tuple[Rate, int]] = {}

    def __call__(self, task: Task) -> None:
        if self._watcher:
            rate, start = self._rates.setdefault(task.name, (Rate(), task.done))
            speed = rate.update(task.done - start)
            self._watcher(Progress((task,), 0, 0, (task.total - task.done) / speed if speed else None))
