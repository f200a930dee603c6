"""The command line and environment that start vLLM, and the diagnosis of a failure from its log."""

import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from evolve.models.serve_settings import split_command
from evolve.serving.installation import Installation, find_program, vllm_installation
from evolve.serving.memory import HYBRID_SEQUENCES
from evolve.serving.model_files import ModelFiles
from evolve.serving.placement import Placement

_PREFIX = re.compile(r"^(\([^)]*pid=\d+\) )?((ERROR|CRITICAL) [\d-]+ [\d:]+ \[[^]]*\] )?")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_CAUSE = re.compile(r"[\w.]*(Error|Exception): \S|.*\berror: |\s*Value error, |The server (exited|was) ")
_ROUTINE = re.compile(r"(INFO|DEBUG)\b")
# Without these, a hybrid model reuses a prefix only in blocks of about 1,000 tokens.
_PREFIX_UNIT, _PREFIX_CHECKPOINT = "--prefix-match-unit", "--enable-mamba-shared-prefix-checkpoint"
# A saved state mostly lies just inside the last image, whose encoding is then needed again. By default vLLM
# keeps only as many tokens of encodings as it computes in one step.
_ENCODER_CACHE, _ENCODER_TOKENS = "--encoder-cache-size", 65536
# It adds the route on which the text of an option is scored without computing the prompt again.
_TOKEN_ROUTE = "--enable-scale-out"
_SLOW_KERNELS = re.compile(r"FlashInfer(?: kernels are disabled|'s precompiled kernels are missing).*")
_ADVICE = {
    "Mamba cache blocks": (
        "Lower --max-num-seqs in `serve.args` to the number of blocks, or give the model more memory."
    ),
    "Invalid prefix_match_unit|not support .*--prefix-match-unit|not fit the prefill chunk alignment": (
        "Add --no-enable-mamba-shared-prefix-checkpoint to `serve.args`, which leaves out both prefix flags."
    ),
    "driver on your system is too old|driver version is insufficient|libcudart|unsupported toolchain": (
        "This vLLM was built for a CUDA that the driver cannot run. `evolve doctor` says what to install."
    ),
    "out of memory|memory for the cache|KV cache|Free memory on device": (
        "Lower `serve.context`, raise `serve.tensor_parallel`, or change `serve.memory` or `serve.share`."
    ),
    "max_model_len .* is greater than": "Lower `serve.context`.",
    "OfflineMode|LocalEntryNotFound": "Run `evolve fetch` on a node with a network and the same HF_HOME.",
    "unrecognized arguments": "Check `serve.args` against this version of vLLM.",
    "killed by signal 9": "The node may have run out of memory.",
}


@dataclass(frozen=True)
class Prompts:
    """What a server will be sent."""

    # The most images in a prompt.
    images: int
    # The longest side of any image. None if other commands may use the server too.
    side: int | None = None


def command_line(
    placement: Placement, base: Path, port: int, prompts: Prompts, files: ModelFiles | None
) -> list[str]:
    """Return the `vllm serve` command. Relative paths start at `base`. `files` is None if unknown."""
    model, serving = placement.model, placement.serving
    processor = _processor_settings(placement, prompts, files)
    flags = {
        "--served-model-name": model.model,
        "--revision": model.revision,
        "--host": serving.host,
        "--port": port,
        "--max-model-len": serving.context,
        # vLLM sets memory aside for every kind of input that it may be sent.
        "--limit-mm-per-prompt": json.dumps({"image": prompts.images, "video": 0}),
        "--tensor-parallel-size": serving.tensor_parallel,
        "--data-parallel-size": serving.data_parallel,
        "--gpu-memory-utilization": placement.memory,
        "--dtype": None if model.dtype == "auto" else model.dtype,
        "--mm-processor-kwargs": json.dumps(processor) if processor else None,
    }
    folder, installation = base / Path(model.model).expanduser(), vllm_installation(placement, base)
    scores = prompts.images and installation and installation.has_flag(_TOKEN_ROUTE)
    return [
        find_program(placement, base),
        *split_command(serving.command)[1:],
        "serve",
        str(folder) if folder.is_dir() else model.model,
        *(word for flag, value in flags.items() if value is not None for word in (flag, str(value))),
        "--enable-prompt-tokens-details",
        "--disable-uvicorn-access-log",
        # Without it, some chat templates get all the images first, and then captions label nothing.
        *(["--interleave-mm-strings"] if prompts.images else []),
        *([_TOKEN_ROUTE] if scores else []),
        *(_hybrid_flags(placement, installation, files, prompts.images) if files and files.hybrid else []),
        *split_command(serving.args),
    ]


def _processor_settings(
    placement: Placement, prompts: Prompts, files: ModelFiles | None
) -> dict[str, object]:
    """Return the model's `processor`, with a cap on pixels that no image of the study reaches.

    vLLM sets memory aside for the largest image that the processor allows: 16,384 tokens for Qwen.
    """
    given = placement.model.processor
    pixels = files.max_pixels(prompts.side) if files and prompts.images and prompts.side else None
    if pixels is None or given.keys() & {"size", "min_pixels", "max_pixels", "images_kwargs"}:
        return given
    return given | {"max_pixels": pixels}


def _hybrid_flags(
    placement: Placement, installation: Installation | None, files: ModelFiles, images: int
) -> list[str]:
    """Return the flags for a model with a Mamba cache, apart from those that `serve.args` decides."""
    given = placement.serving.flags
    flags = [] if "--max-num-seqs" in given else ["--max-num-seqs", str(HYBRID_SEQUENCES)]
    # vLLM refuses the finer unit for some layouts of the cache, such as those with a sliding window.
    decided = any("prefix" in flag or flag in ("--block-size", "--config") for flag in given)
    offered = installation and all(map(installation.has_flag, (_PREFIX_UNIT, _PREFIX_CHECKPOINT)))
    if files.linear_attention and offered and not decided:
        # In this mode, linear attention computes a prompt in chunks of 64 tokens.
        invariant = {**os.environ, **placement.serving.env}.get("VLLM_BATCH_INVARIANT", "0") != "0"
        flags += [_PREFIX_UNIT, "64" if invariant else "8", _PREFIX_CHECKPOINT]
        if images and installation and installation.has_flag(_ENCODER_CACHE) and _ENCODER_CACHE not in given:
            flags += [_ENCODER_CACHE, str(_ENCODER_TOKENS)]
    return flags


def environment(
    placement: Placement, program: str, visible: list[str] | None, key: str | None
) -> dict[str, str]:
    """Return the server's environment variables: this process's, with its GPUs and its API key."""
    env = {"VLLM_NO_USAGE_STATS": "1", "PYTHONUNBUFFERED": "1", **os.environ, **placement.serving.env}
    # The engine's own sockets otherwise listen on the node's external address.
    env.setdefault("VLLM_HOST_IP", "127.0.0.1")
    if sys.platform == "linux":
        env.setdefault("GLOO_SOCKET_IFNAME", "lo")
    # vLLM compiles kernels with tools from its own environment, which may not be the active one.
    env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(Path(program).parent)])
    env["CUDA_VISIBLE_DEVICES"] = ",".join(visible[gpu] if visible else str(gpu) for gpu in placement.gpus)
    return env | ({"VLLM_API_KEY": key} if key else {})


def slow_kernels(log: str) -> list[str]:
    """Return the warnings in a server's log that its fastest kernels are missing."""
    return list(dict.fromkeys(_SLOW_KERNELS.findall(_COLOUR.sub("", log))))


def failure_cause(log: str) -> str:
    """Return the error lines of a server's log, with advice if the failure is a known one.

    The earliest come first, because the last error of a failed engine only says to look further up.
    """
    lines = [_PREFIX.sub("", _COLOUR.sub("", line)).rstrip() for line in log.splitlines()]
    errors = list(dict.fromkeys(line.strip() for line in lines if _CAUSE.match(line)))
    if all(error.startswith("The server ") for error in errors):
        # A healthy server logs its "KV cache usage", which is no cause and must not choose the advice.
        errors = [line for line in lines if line and not _ROUTINE.match(line)][-8:]
    shown = errors if len(errors) <= 8 else [*errors[:4], "...", *errors[-4:]]
    text = "\n".join(f"  {line:.600}" for line in shown or ["(the log is empty)"])
    advice = next((f"\n{fix}" for pattern, fix in _ADVICE.items() if re.search(pattern, text)), "")
    return text + advice
