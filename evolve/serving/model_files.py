"""A model's size and architecture, read from its metadata. No weights are downloaded."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evolve.errors import InputError, RunError
from evolve.models.settings import ModelSettings

_CONFIG, _PROCESSOR, _IMAGE_PROCESSOR = "config.json", "processor_config.json", "preprocessor_config.json"
_HUB_SECONDS = 10


@dataclass(frozen=True)
class ModelFiles:
    """The bytes of a model's weights, how many of them are still to be downloaded, and its settings."""

    size: int
    to_download: int
    config: dict[str, Any]
    processor: dict[str, Any]

    @property
    def text(self) -> dict[str, Any]:
        """The settings of the language model, which a vision-language model holds one level down."""
        return self.config | (self.config.get("text_config") or self.config.get("llm_config") or {})

    @property
    def linear_attention(self) -> bool:
        """Whether it mixes gated linear attention with full attention, as Qwen3.5 and Qwen3-Next do."""
        return "linear_num_value_heads" in self.text

    @property
    def hybrid(self) -> bool:
        """Whether some layers keep a state for each sequence, which vLLM calls a Mamba cache."""
        kinds = " ".join(map(str, self.text.get("layer_types") or ()))
        return self.linear_attention or any(
            word in " ".join([kinds, *self.text]) for word in ("mamba", "linear_attention", "conv_L_cache")
        )

    @property
    def has_experts(self) -> bool:
        return any(self.text.get(key) for key in ("num_experts", "num_local_experts", "n_routed_experts"))

    def max_pixels(self, side: int) -> int | None:
        """Return the lowest `max_pixels` that shrinks no image of this side, or None if no cap applies.

        Only Qwen's processors have this setting. A model's own limit is never raised.
        """
        processor = self.processor
        if not str(processor.get("image_processor_type")).startswith("Qwen2VLImageProcessor"):
            return None
        size = processor.get("size") or {}
        least = processor.get("min_pixels") or size.get("shortest_edge") or 0
        most = processor.get("max_pixels") or size.get("longest_edge") or 0
        unit: int = processor.get("patch_size", 14) * processor.get("merge_size", 2)
        # Sides are rounded to whole units, and a small image is enlarged to a little over `least`.
        pixels: int = max((-(-side // unit) * unit) ** 2, 2 * least)
        return pixels if pixels < most else None


def read_model_files(model: ModelSettings, base: Path) -> ModelFiles:
    """Describe a model from its folder, the hub's cache, or the hub's listing of its files.

    Raises InputError if the model cannot be had, and RunError if the hub gives no answer.
    """
    from huggingface_hub import constants, errors, try_to_load_from_cache

    if (folder := base / Path(model.model).expanduser()).is_dir():
        if not (sizes := _sizes_in(folder)):
            raise InputError(f"{folder} has no weights in safetensors or PyTorch files. Check `model`.")
        return _described(folder, sum(sizes.values()), 0)
    try:
        config = try_to_load_from_cache(model.model, _CONFIG, revision=model.revision)
    except errors.HFValidationError:
        raise InputError(f"{model.model!r} is neither a folder nor a hub id. Check `model`.") from None
    cached = Path(config).parent if isinstance(config, str) else None
    if cached and _is_complete(cached):
        return _described(cached, sum(_sizes_in(cached).values()), 0)
    if constants.HF_HUB_OFFLINE:
        raise InputError(
            f"{model.model} is not in {constants.HF_HUB_CACHE}, and HF_HUB_OFFLINE is set. "
            "Run `evolve fetch` on a node with a network and the same HF_HOME."
        )
    listed = _on_hub(model.model, model.revision)
    present = sum(_sizes_in(cached).values()) if cached else 0
    return ModelFiles(listed.size, max(0, listed.size - present), listed.config, listed.processor)


def known_model_files(model: ModelSettings, base: Path) -> ModelFiles | None:
    """Return a model's description, or None if it cannot be read."""
    try:
        return read_model_files(model, base)
    except (InputError, RunError):
        return None


@lru_cache
def _on_hub(name: str, revision: str | None) -> ModelFiles:
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        info = hub.model_info(name, revision=revision, files_metadata=True, timeout=_HUB_SECONDS)
        sizes = {file.rfilename: file.size for file in info.siblings or ()}

        def size(file: str) -> int:
            # Mirrors of the hub may leave sizes out of the listing.
            url = hub.hf_hub_url(name, file, revision=info.sha)
            return sizes[file] or hub.get_hf_file_metadata(url, timeout=_HUB_SECONDS).size or 0

        total = sum(map(size, _weight_files(sizes)))
        # Not into the hub's cache, where the files would make the model look fetched.
        with TemporaryDirectory() as folder:
            for file in sizes.keys() & {_CONFIG, _PROCESSOR, _IMAGE_PROCESSOR}:
                hub.hf_hub_download(name, file, revision=info.sha, local_dir=folder)
            files = _described(Path(folder), total, total)
    except errors.GatedRepoError:
        raise InputError(f"{name} is gated. Accept its terms on the hub, and export HF_TOKEN.") from None
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        raise InputError(
            f"{name!r} is not a folder, and was not found on the hub. "
            "Check `model` and `revision`; for a private model, export HF_TOKEN."
        ) from None
    # Each release of huggingface_hub lets the errors of another HTTP library through.
    except Exception as error:  # noqa: BLE001
        raise RunError(f"the hub did not describe {name} ({' '.join(str(error).split()):.200})") from None
    if not total:
        raise InputError(f"{name} has no weights in safetensors or PyTorch files. Check `model`.")
    return files


def _weight_files(names: Iterable[str]) -> list[str]:
    """Return one copy of the weights. A repository may hold them again in other formats or folders."""
    top = [Path(name) for name in names if "/" not in name]
    for pattern in ("model*.safetensors", "*.safetensors", "pytorch_model*.bin"):
        if found := [path.name for path in top if path.match(pattern)]:
            return found
    return []


def _sizes_in(folder: Path) -> dict[str, int]:
    names = _weight_files(path.name for path in folder.iterdir() if path.is_file())
    return {name: (folder / name).stat().st_size for name in names}


def _is_complete(folder: Path) -> bool:
    """Whether a cached snapshot has all its weights. Shards are named like model-00001-of-00005."""
    names = [Path(name).stem for name in _sizes_in(folder)]
    counts = [name.rpartition("-of-")[2] for name in names]
    return bool(names) and all(int(count) <= len(names) for count in counts if count.isdecimal())


def _described(folder: Path, size: int, to_download: int) -> ModelFiles:
    # Transformers saves the first, and prefers it to the second, which older releases saved.
    images = _settings(folder / _PROCESSOR).get("image_processor") or _settings(folder / _IMAGE_PROCESSOR)
    return ModelFiles(size, to_download, _settings(folder / _CONFIG), images)


def _settings(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes())) if file.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is not a JSON object ({error}). Download the model again.") from None
