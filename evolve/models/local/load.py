"""Loads a model and its processor with transformers, and explains the failures."""

import logging
from dataclasses import dataclass
from difflib import get_close_matches
from inspect import signature
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import errors as hub
from huggingface_hub import try_to_load_from_cache

from evolve.errors import InputError
from evolve.models.settings import ModelSettings

log = logging.getLogger(__name__)
# The architectures that cut an image into square tiles of `max_image_size`.
TILED_MODELS = ("idefics3", "smolvlm")


@dataclass(frozen=True)
class Weights:
    """A loaded model with its tokenizer and processor."""

    name: str
    model: Any
    tokenizer: Any
    # None for a model that reads text only.
    processor: Any
    revision: str = "unknown"

    @property
    def cache_argument(self) -> str:
        """The name of the model's cache argument, which changed between releases of transformers 5."""
        return "cache" if "cache" in signature(self.model.forward).parameters else "past_key_values"

    def forward(self, **inputs: Any) -> tuple[torch.Tensor, Any]:
        """Run the model, and return the logits at `logits_to_keep` and the attention cache."""
        if "cache" in inputs:
            inputs[self.cache_argument] = inputs.pop("cache")
        output = self.model(**inputs)
        return output.logits, output.get(self.cache_argument)


def load(settings: ModelSettings) -> Weights:
    """Load a model onto its device. Raises InputError, with the cause and the fix, if that fails."""
    device = _device(settings.device)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    download = "" if Path(settings.model).expanduser().is_dir() else "; the first use downloads it"
    log.info("Loading %s on %s%s.", settings.model, device, download)
    try:
        return _load(settings, device)
    except torch.OutOfMemoryError:
        raise InputError(
            f"{settings.model} does not fit in the memory of {device}; choose a smaller model or `dtype`, "
            "or serve it with vLLM over several GPUs"
        ) from None
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"cannot load the model {settings.model!r}: {_cause(error, settings)}") from error


def _load(settings: ModelSettings, device: torch.device) -> Weights:
    source = {"revision": settings.revision, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(settings.model, **source)
    if config.is_encoder_decoder:
        raise ValueError("it is an encoder-decoder; choose a chat model")
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        processor = _processor(settings, config, source)
        tokenizer, auto_class = processor.tokenizer, transformers.AutoModelForImageTextToText
    elif settings.processor:
        raise ValueError("it reads text only; remove `processor`")
    else:
        processor, auto_class = None, transformers.AutoModelForCausalLM
        tokenizer = transformers.AutoTokenizer.from_pretrained(settings.model, **source)
    if not (processor or tokenizer).chat_template:
        raise ValueError("it has no chat template; choose an instruction-tuned model")
    dtype = "float32" if settings.dtype == "auto" and device.type == "cpu" else settings.dtype
    model, loading_info = auto_class.from_pretrained(
        settings.model, dtype=dtype, output_loading_info=True, **source
    )
    if missing := loading_info["missing_keys"]:
        raise ValueError(f"its files lack weights such as {min(missing)}; fetch it again")
    return Weights(settings.model, model.to(device).eval(), tokenizer, processor, _revision(settings))


def _processor(settings: ModelSettings, config: Any, source: dict[str, Any]) -> Any:
    processor = transformers.AutoProcessor.from_pretrained(settings.model, **source)
    if not settings.processor:
        return processor
    _check_keys(settings, processor)
    processor = transformers.AutoProcessor.from_pretrained(settings.model, **source, **settings.processor)
    if "image_seq_len" not in settings.processor and config.model_type in TILED_MODELS:
        # These processors do not adjust an image's number of tokens to its size themselves.
        try:
            patches = (
                processor.image_processor.max_image_size["longest_edge"] // config.vision_config.patch_size
            )
        except (KeyError, TypeError):
            raise ValueError("write `max_image_size` in `processor` like {longest_edge: 256}") from None
        processor.image_seq_len = (patches // config.scale_factor) ** 2
    return processor


def _revision(settings: ModelSettings) -> str:
    """Return the commit that was loaded, which is the name of its folder in the hub's cache."""
    if Path(settings.model).is_dir():
        return "unknown"
    config = try_to_load_from_cache(settings.model, "config.json", revision=settings.revision)
    return Path(config).parent.name if isinstance(config, str) else "unknown"


def use_onednn(model: Any) -> bool:
    """Send float32 linear layers on an x86 CPU to oneDNN: torch's default runs at half speed on AMD's."""
    if model.device.type != "cpu" or not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    inputs, weight = torch.arange(6.0).view(1, 2, 3), torch.arange(12.0).view(4, 3)
    try:
        linear = torch.ops.mkldnn._linear_pointwise
        works = torch.equal(linear(inputs, weight, None, "none", [], ""), inputs @ weight.T)
    except (AttributeError, RuntimeError):
        return False
    if not works or model.dtype != torch.float32:
        return False
    for layer in model.modules():
        if type(layer) is torch.nn.Linear:
            layer.forward = lambda x, it=layer: linear(x, it.weight, it.bias, "none", [], "")
    return True


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"device: {name!r} is not a device; write auto, cpu, cuda or cuda:1") from None
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    count = torch.accelerator.device_count() if accelerator and accelerator.type == device.type else 0
    if device.type != "cpu" and (device.index or 0) >= count:
        raise InputError(
            f"device: {name!r} is not available: torch {torch.__version__} finds {count} of that type; "
            "write `device: auto`, or run on a machine that has it"
        )
    return device


def _check_keys(settings: ModelSettings, processor: Any) -> None:
    """Refuse unknown processor settings. transformers ignores them, so the images would silently differ."""
    images = processor.image_processor
    known = {*vars(images), *getattr(getattr(images, "valid_kwargs", None), "__annotations__", ())}
    known |= set(signature(type(processor).__init__).parameters) - {"self", "kwargs"}
    for key in sorted(settings.processor.keys() - known):
        closest = get_close_matches(key, known, n=1)
        keys = ", ".join(sorted(name for name in known if not name.startswith("_")))
        fix = f"did you mean {closest[0]!r}?" if closest else f"the keys are {keys}"
        raise InputError(f"processor: {settings.model} has no setting {key!r}; {fix}")


def _cause(error: BaseException, settings: ModelSettings) -> str:
    """Return why loading failed and how to fix it, judging by the chain of exceptions."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)

    def caused_by(*kinds: type) -> bool:
        return any(isinstance(link, kinds) for link in chain)

    message = " ".join(str(error).split())[:300]
    if isinstance(error, ImportError):
        return f"it needs a package that is not installed ({message}); install that, or serve it with vLLM"
    if Path(settings.model).is_dir() and not (Path(settings.model) / "config.json").exists():
        return "that folder has no config.json; give the folder that holds the model's files"
    if caused_by(hub.RevisionNotFoundError):
        return f"it has no revision {settings.revision!r}; correct or remove `revision`"
    if caused_by(hub.GatedRepoError):
        return "it is gated; accept its terms on the hub, then run `hf auth login`"
    if caused_by(hub.RepositoryNotFoundError, hub.HFValidationError):
        return "there is no such folder or hub id; check the name, and run `hf auth login` if it is private"
    if caused_by(hub.LocalEntryNotFoundError, hub.OfflineModeIsEnabled, hub.HfHubHTTPError):
        revision = f" at revision {settings.revision!r}" if settings.revision else ""
        return (
            f"it is not in the local cache{revision}, and the hub cannot be reached or did not serve it; "
            "check the name, and on a machine without internet download it first with `evolve fetch`"
        )
    return message
