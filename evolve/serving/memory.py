"""Whether a model fits its GPUs, estimated from its metadata.

The estimate has not been compared with a GPU, so it only warns.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from evolve.serving.checks import GIB, Check, gib
from evolve.serving.gpus import Gpu
from evolve.serving.model_files import ModelFiles
from evolve.serving.placement import Placement

# The requests that a hybrid model runs at once. vLLM's default of 256 or 1,024 needs as many Mamba blocks.
HYBRID_SEQUENCES = 32
# Beyond weights and cache, a server needs memory for activations and CUDA graphs. With less than the
# first amount it probably does not start, and with less than the second it is called tight.
_LEAST_WORKING, _AMPLE_WORKING = 1 * GIB, 4 * GIB
_WITHOUT_CACHE = "and room to work; the size of its cache is unknown, and is not counted"
# With any of these, the files' sizes no longer say how much memory a GPU needs.
_UNKNOWN_FLAGS = (
    "--config",
    "--cpu-offload-gb",
    "--offload-group-size",
    "--kv-cache-dtype",
    "--language-model-only",
    "--load-format",
    "--hf-overrides",
    "--pipeline-parallel-size",
    "-pp",
)


@dataclass(frozen=True)
class MemoryNeed:
    """The bytes that each of a server's GPUs must hold."""

    weights: float
    cache: float

    @property
    def least(self) -> float:
        return self.weights + self.cache + _LEAST_WORKING

    @property
    def ample(self) -> float:
        return self.weights + self.cache + _AMPLE_WORKING


def memory_need(placement: Placement, files: ModelFiles, *, shard_experts: bool) -> MemoryNeed:
    """Return what one GPU holds. With `shard_experts`, the weights are spread over all the server's GPUs."""
    serving = placement.serving
    sequences = serving.flags.get("--max-num-seqs", "")
    # `args` comes last on the command line, so its flags win.
    context = serving.flags.get("--max-model-len", "")
    cache = _cache_bytes(
        files,
        int(context) if context.isdecimal() else serving.context,
        int(sequences) if sequences.isdecimal() else HYBRID_SEQUENCES,
    )
    weights = weight_bytes(files, serving.flags.get("--dtype", placement.model.dtype))
    shards = serving.size if shard_experts else serving.tensor_parallel
    return MemoryNeed(weights / shards, cache / serving.tensor_parallel)


def weight_bytes(files: ModelFiles, dtype: str) -> float:
    """Return the size of the weights once loaded. Unless asked for float32, vLLM halves such files."""
    if "quantization_config" in files.text:
        return files.size
    stored = 4 if "float32" in (files.text.get("dtype"), files.text.get("torch_dtype")) else 2
    return files.size * (4 if dtype == "float32" else 2) / stored


def _cache_bytes(files: ModelFiles, context: int, sequences: int) -> int:
    """Return the smallest cache with which vLLM starts, or 0 if the architecture is not understood.

    It holds one request of the full context. A hybrid also needs one block for each sequence.
    """
    text = files.text
    try:
        layers = text["num_hidden_layers"]
        head = text.get("head_dim") or text["hidden_size"] // text["num_attention_heads"]
        width = 2 * head * (text.get("num_key_value_heads") or text["num_attention_heads"])
        if text.get("kv_lora_rank"):
            width = text["kv_lora_rank"] + text.get("qk_rope_head_dim", 0)
        window = min(
            context, (text.get("use_sliding_window", True) and text.get("sliding_window")) or context
        )
        if kinds := text.get("layer_types"):
            tokens = context * kinds.count("full_attention") + window * kinds.count("sliding_attention")
        elif files.linear_attention:
            tokens = context * (layers // text.get("full_attention_interval", 4))
        else:
            tokens = 0 if files.hybrid else window * layers
        blocks = 0
        if files.linear_attention:
            # A block has a page for each layer of full attention, and a page holds one layer's state.
            page = (
                text["linear_num_value_heads"] * text["linear_key_head_dim"] * text["linear_value_head_dim"]
            )
            page *= 4 if text.get("mamba_ssm_dtype") == "float32" else 2
            blocks = sequences * page * (tokens // context)
        return int(max(2 * width * tokens, blocks))
    except (KeyError, TypeError):
        return 0


def _budget(placement: Placement, gpus: Sequence[Gpu]) -> float | None:
    """Return the bytes that a server may take on the smallest of its GPUs."""
    totals = [gpu.total or 0 for gpu in gpus]
    return placement.fraction * min(totals) if totals and all(totals) else None


def runs_as_replicas(placement: Placement, files: ModelFiles | None, gpus: Sequence[Gpu]) -> bool:
    """Whether `data_parallel` is better served by separate servers, to which calls are routed by image.

    vLLM's own data parallelism spreads a mixture's experts over the GPUs, so it is kept for a mixture
    that may not fit otherwise, and where the settings ask for one address or for that parallelism.
    """
    serving = placement.serving
    own = any(word.startswith(("--data-parallel", "--enable-expert", "-ep", "-dp")) for word in serving.flags)
    if serving.data_parallel == 1 or serving.port or own or files is None:
        return False
    if not files.has_experts:
        return True
    budget = _budget(placement, gpus)
    return budget is not None and memory_need(placement, files, shard_experts=False).ample <= budget


def check_memory(placement: Placement, files: ModelFiles | None, gpus: Sequence[Gpu]) -> Check:
    """Warn if a server may not fit its GPUs. `gpus` is empty if they are unknown."""
    name, serving = f"memory: {placement.name}", placement.serving
    if files is None:
        return Check.skipped(
            name, f"the size of {placement.model.model} is unknown. Give it as `{placement.setting}.weights`."
        )
    flags = [flag for flag in _UNKNOWN_FLAGS if flag in serving.flags]
    if "quantization_config" not in files.text:
        flags += [flag for flag in ("--quantization", "-q") if flag in serving.flags]
    if flags:
        return Check.skipped(name, f"with {flags[0]}, the size of the files does not give the memory needed.")
    sharded = files.has_experts and not runs_as_replicas(placement, files, gpus)
    need, fraction = memory_need(placement, files, shard_experts=sharded), placement.fraction
    cache = f"{gib(need.cache)} of cache, and room to work" if need.cache else _WITHOUT_CACHE
    needs = (
        f"{placement.model.model} needs at least {gib(need.least)} on each GPU "
        f"({gib(need.weights)} of weights, {cache})"
    )
    if (budget := _budget(placement, gpus)) is None:
        return Check.skipped(
            name,
            f"the GPUs' memory is unknown. {needs}, so a GPU of {gib(need.ample / fraction)} should do. "
            "Run `evolve doctor` on a GPU node, or for `evolve launch` set `slurm.gpu_memory`.",
        )
    smallest = min(gpus, key=lambda gpu: gpu.total or 0)
    facts = f"{needs}, and may take {gib(budget)}: {fraction:.0%} of the {smallest.name}."
    if need.least > budget:
        return Check.warning(name, f"{facts} It probably does not fit. {_advice(placement, need, budget)}")
    free = min((gpu.free for gpu in gpus if gpu.free is not None), default=budget)
    # A vLLM that measures makes do with what is free. Older ones demand their whole fraction.
    if free < (min(need.ample, budget) if placement.measures else budget):
        fix = "Stop what else uses the GPU, or choose another with `serve.gpus`."
        return Check.warning(name, f"{facts} Only {gib(free)} are free, so vLLM may refuse to start. {fix}")
    if need.ample > budget:
        return Check.warning(name, f"{facts} That is tight. {_advice(placement, need, budget)}")
    return Check.passed(name, facts)


def _advice(placement: Placement, need: MemoryNeed, budget: float) -> str:
    serving, setting = placement.serving, placement.setting
    parallel, room = serving.tensor_parallel, budget - _AMPLE_WORKING
    fixes = []
    if serving.share and placement.memory == serving.share:
        fixes.append("give each model a GPU of its own")
    if room > 0:
        enough = (n for n in (2, 4, 8) if n > parallel and (need.weights + need.cache) * parallel / n <= room)
        if count := next(enough, None):
            fixes.append(f"spread it over {count} GPUs with `{setting}.tensor_parallel: {count}`")
    if need.weights < room:
        fixes.append(f"lower `{setting}.context` or --max-num-seqs")
    if placement.roles == ("proposer",):
        fixes.append("remove `proposer`, so that the built-in mutator writes the strategies")
    return f"To make room, {', or '.join([*fixes, 'choose a larger GPU or a smaller model'])}."
