"""Trains a LoRA adapter with transformers' Trainer, and merges it into the model."""

import math
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from evolve.apps.describe.training.dialogues import Dialogue, refuse_dialogues
from evolve.apps.describe.training.examples import TrainingChat, encode
from evolve.apps.describe.training.settings import TrainingSettings
from evolve.apps.describe.training.tiles import fit_tile_size
from evolve.data.images.prepare import ImageStore
from evolve.errors import InputError, RunError
from evolve.models.local.load import load
from evolve.models.local.memory import Caches, cache_capacity
from evolve.models.local.sequential import cached_features
from evolve.models.settings import ModelSettings
from evolve.models.types import Call
from evolve.progress import Task

CHECKPOINTS = "checkpoints"
# The file that marks a checkpoint as written in full by every process.
_COMPLETE = "complete"
_MOST_STEPS_UNSAVED, _FEWEST_CHECKPOINTS = 50, 10
_NO_LOSS = -100
OnTask = Callable[[Task], None]


class LoraTraining:
    """One fine-tuning, as one of its processes sees it. Creating it loads the model."""

    def __init__(
        self, model: ModelSettings, settings: TrainingSettings, folder: Path, processes: int
    ) -> None:
        self._settings, self._folder = settings, folder
        on_cpu = model.device == "cpu" or not torch.cuda.is_available()
        self._arguments = _arguments(settings, folder / CHECKPOINTS, processes, on_cpu)
        device = "cpu" if on_cpu else str(self._arguments.device)
        self._chat = TrainingChat(load(model.model_copy(update={"device": device})))
        fit_tile_size(self._chat.weights)
        self._examples: list[tuple[Dialogue, ImageStore]] = []

    def add(self, dialogues: Sequence[Dialogue], store: ImageStore, report: OnTask) -> None:
        """Take the dialogues to train on, or raise one InputError for all that the model cannot read."""
        problems = []
        for done, dialogue in enumerate(dialogues, start=1):
            try:
                encode(self._chat, dialogue.messages(store))
            except InputError as error:
                problems.append(f"{dialogue.place}: {error}")
            report(Task("checking", "dialogue", done, len(dialogues)))
        refuse_dialogues(problems)
        self._examples += [(dialogue, store) for dialogue in dialogues]

    def run(self, report: OnTask) -> list[float]:
        """Train from the last complete checkpoint, write the model, and return each step's loss."""
        transformers.set_seed(self._settings.seed)
        model, rank = self._chat.weights.model, self._settings.rank
        config = peft.LoraConfig(r=rank, lora_alpha=4 * rank, target_modules=_language_layers(model))
        if self._settings.epochs == 1 and len(self._examples) <= self._settings.batch_size:
            # A warm-up begins with a step at a rate of zero, which would be the only step.
            self._arguments.warmup_steps = 0
        # The Trainer writes this to the model's config, which is saved with the tuned model.
        self._arguments.use_cache = getattr(model.config, "use_cache", True)
        trainer = _CachingTrainer(
            peft.get_peft_model(model, config),
            self._arguments,
            train_dataset=self._examples,
            data_collator=self._batch,
            compute_loss_func=_loss,
            callbacks=[_StepCallback(report)],
        )
        # It would print to stdout, which belongs to `--json`.
        trainer.remove_callback(transformers.PrinterCallback)
        try:
            with _write_errors(self._folder):
                trainer.train(resume_from_checkpoint=_last_checkpoint(self._folder / CHECKPOINTS))
        except torch.OutOfMemoryError:
            raise RunError(
                f"Training {self._chat.weights.name} ran out of memory on one dialogue. Use smaller images "
                "(--max-side) in a new --out, or run the same command on a GPU with more free memory."
            ) from None
        if trainer.is_world_process_zero():
            with _write_errors(self._folder):
                self._save(trainer.model)
        return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]

    def _batch(self, examples: list[tuple[Dialogue, ImageStore]]) -> dict[str, Any]:
        [(dialogue, store)] = examples
        messages = dialogue.messages(store)
        example = encode(self._chat, messages)
        ids = example.inputs["input_ids"]
        targets = ids.new_tensor(example.targets)
        return example.inputs | {
            "use_cache": False,
            # A vocabulary is large, so logits are computed only where they predict a target.
            "logits_to_keep": targets - 1,
            # The Trainer counts the labels after the first.
            "labels": torch.nn.functional.pad(ids[:, targets], (1, 0), value=_NO_LOSS),
            "call": Call(messages),
        }

    def _save(self, tuned: Any) -> None:
        """Write the adapter and the merged model. The folder cannot be loaded before it is complete."""
        weights, partial = self._chat.weights, self._folder / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        tuned.save_pretrained(self._folder / "adapter", save_embedding_layers=False)
        tuned.merge_and_unload().save_pretrained(partial)
        (weights.processor or weights.tokenizer).save_pretrained(partial)
        # safetensors makes files that only their owner can read, and a server may run as another user.
        for path in (*partial.glob("*.safetensors"), *self._folder.glob("adapter/*.safetensors")):
            with suppress(OSError):
                shutil.copymode(partial / "config.json", path)
        for path in sorted(partial.iterdir(), key=lambda path: path.name == "config.json"):
            path.replace(self._folder / path.name)
        partial.rmdir()


def _arguments(settings: TrainingSettings, folder: Path, processes: int, on_cpu: bool) -> Any:
    arguments = transformers.TrainingArguments(
        output_dir=str(folder),
        num_train_epochs=settings.epochs,
        # One dialogue at a time needs no padding, which every architecture does differently for images.
        per_device_train_batch_size=1,
        gradient_accumulation_steps=settings.batch_size // processes,
        learning_rate=settings.learning_rate,
        lr_scheduler_type="cosine",
        warmup_steps=0.05,
        seed=settings.seed,
        train_sampling_strategy="sequential" if settings.keep_order else "random",
        use_cpu=on_cpu,
        # A GPU is short of memory, and a CPU of time.
        activation_checkpointing=not on_cpu,
        ddp_find_unused_parameters=False,
        save_strategy="steps",
        save_steps=_MOST_STEPS_UNSAVED,
        save_total_limit=2,
        logging_steps=1,
        logging_nan_inf_filter=False,
        # By default the further processes log warnings, of which a processor gives one for each dialogue.
        log_level_replica="error",
        disable_tqdm=True,
        report_to="none",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
    )
    # Without torchrun, the Trainer would split each dialogue's tensors over all the GPUs that it sees.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


@contextmanager
def _write_errors(folder: Path) -> Iterator[None]:
    """Turn the libraries' own errors for a failed write, as on a full disk, into the usual ones."""
    try:
        yield
    # tokenizers raises a plain Exception.
    except Exception as error:
        if found := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1])), str(folder)) from error
        if re.search("PytorchStreamWriter|inline_container.*unexpected pos", str(error)):
            raise RunError(
                f"{folder}: a checkpoint could not be written. Free some space or fix the disk; "
                "the same command resumes."
            ) from error
        raise


def _language_layers(model: Any) -> list[str]:
    """Return the names of the language model's linear layers, without the output layer."""
    inside = set(model.get_decoder().modules()) - {model.get_output_embeddings()}
    return [
        name
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear) and layer in inside
    ]


def _loss(outputs: Any, labels: torch.Tensor, num_items_in_batch: torch.Tensor) -> torch.Tensor:
    """Return one dialogue's share of the mean loss over a step's assistant tokens."""
    total = torch.nn.functional.cross_entropy(outputs.logits[0].float(), labels[0, 1:], reduction="sum")
    return total / num_items_in_batch


def _last_checkpoint(folder: Path) -> str | None:
    complete = [str(path.parent) for path in folder.glob(f"checkpoint-*/{_COMPLETE}")]
    return max(complete, key=lambda name: int(name.rpartition("-")[2]), default=None)


class _CachingTrainer(transformers.Trainer):  # type: ignore[misc]
    """A Trainer that encodes each image once. The image encoder is frozen, so its output never changes."""

    def __init__(self, model: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(model, *args, **kwargs)
        self._caches = Caches(cache_capacity(model.device))

    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        with cached_features(self.model.get_base_model(), self._caches, inputs.pop("call")):
            return super().compute_loss(model, inputs, *args, **kwargs)


class _StepCallback(transformers.TrainerCallback):  # type: ignore[misc]
    """Reports each step, stops a training that has diverged, and asks for and marks checkpoints."""

    def __init__(self, report: OnTask) -> None:
        self._report = report

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step % math.ceil(state.max_steps / _FEWEST_CHECKPOINTS) == 0:
            control.should_save = True

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" not in logs:
            return
        if not math.isfinite(logs["loss"] + logs["grad_norm"]):
            raise InputError(
                f"The loss or its gradient is not finite at step {state.global_step}. Train in a new --out "
                "with a lower --learning-rate, or with `dtype: bfloat16` or `float32` in --model-settings."
            )
        self._report(Task("training", "step", state.global_step, state.max_steps, f"loss {logs['loss']:.3g}"))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if torch.distributed.is_initialized():
            torch.distributed.barrier()
        if state.is_world_process_zero:
            Path(args.output_dir, f"checkpoint-{state.global_step}", _COMPLETE).touch()
