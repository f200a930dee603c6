"""A server with vLLM's own scheduler and cache manager, set up as for Qwen3.5-35B-A3B, and with no model.

    PYTHON_WITH_VLLM analysis/scheduler_server.py

`prompt_tokens.py` starts it. It needs vLLM 0.36, whose internal classes it uses, and no GPU. The template is
laid out like Qwen3.5's, and the tokenizer is SmolVLM's. An image has a token for each 32 x 32 pixels. Replies
are arbitrary, and each step of the engine takes a time that grows with its tokens.
"""

import asyncio
import base64
import io
import os
import random
import socket
from collections import Counter
from hashlib import sha256
from itertools import count, pairwise

os.environ |= {"VLLM_TARGET_DEVICE": "cpu", "VLLM_LOGGING_LEVEL": "ERROR"}

import numpy as np
import torch
from aiohttp import web
from PIL import Image
from transformers import AutoTokenizer
from vllm.engine.arg_utils import EngineArgs
from vllm.multimodal.inputs import MultiModalFeatureSpec, PlaceholderRange
from vllm.platforms.cpu import CpuPlatform
from vllm.sampling_params import SamplingParams
from vllm.utils.hashing import get_hash_fn_by_name
from vllm.v1.core import kv_cache_utils
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager, MambaManager
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheGroup, MambaSpec
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

STAND_IN = "HuggingFaceTB/SmolVLM-256M-Instruct"
# A block of attention is as large as one recurrent state, and takes 21 MiB.
BLOCK, CONTEXT, STEP_SECONDS = 1088, 32768, 0.008
# By a card's GB: about as many blocks as the 4-bit weights leave room for, the tokens that vLLM computes in a
# step, and a guess at the seconds for each.
CARDS = {40: (600, 2048, 1 / 15000), 80: (2400, 8192, 1 / 40000)}
IMAGE = "<|image_pad|>"

tokenizer = AutoTokenizer.from_pretrained(STAND_IN)
tokenizer.add_tokens(["<think>", "</think>", "<|vision_start|>", "<|vision_end|>", IMAGE])
WORDS = tokenizer.encode(
    " the left right small large dark pale round edge mass lobe line", add_special_tokens=False
)


def encode(text):
    return tokenizer.encode(text, add_special_tokens=False)


def engine_config():
    # No model is run, so nothing is adjusted to the CPU.
    CpuPlatform.check_and_update_config = classmethod(lambda cls, config: None)
    config = EngineArgs(
        STAND_IN,
        hf_overrides={"text_config": {"max_position_embeddings": CONTEXT}},
        max_model_len=CONTEXT,
        max_num_seqs=32,
        mm_processor_kwargs={"do_image_splitting": False},
        async_scheduling=False,
        enforce_eager=True,
    ).create_engine_config()
    cache = config.cache_config
    cache.block_size = cache.mamba_block_size = BLOCK
    cache.enable_prefix_caching = True
    cache.enable_mamba_shared_prefix_checkpoint = True
    return config


class Engine:
    """A scheduler with empty caches, and the counts of what it has computed."""

    def __init__(self, config, unit=16, encoder_cache=0, card=40):
        blocks, step_tokens, self.token_seconds = CARDS[card]
        limits = config.scheduler_config
        limits.max_num_batched_tokens = limits.max_num_encoder_input_tokens = step_tokens
        limits.max_num_scheduled_tokens, limits.encoder_cache_size = None, encoder_cache or step_tokens
        config.cache_config.prefix_match_unit, config.cache_config.num_gpu_blocks = unit, blocks
        attention = FullAttentionManager.layer_config(
            AttentionSpec(BLOCK, num_kv_heads=2, head_size=256, dtype=torch.bfloat16)
        )
        recurrent = MambaManager.layer_config(
            MambaSpec(block_size=BLOCK, shapes=((32, 128, 128),), dtypes=(torch.float32,)),
            enable_prefix_caching=True,
            num_prefill_checkpoint_blocks=1,
            prefill_checkpoint_alignment=64,
        )
        layers = [recurrent] * 3 + [attention]
        groups = [KVCacheGroup.from_layers({str(n): layer}) for n, layer in enumerate(layers)]
        cache = KVCacheConfig(blocks, [], groups, config.cache_config.prefix_cache_retention_interval)
        sizes = kv_cache_utils.resolve_kv_cache_block_sizes(cache, config)
        cache.hash_block_size = sizes[1]
        cache.cache_hit_alignment_tokens = kv_cache_utils.resolve_cache_hit_alignment_tokens(
            cache, config, *sizes
        )
        self.scheduler = Scheduler(config, cache, StructuredOutputManager(config), *sizes)
        hashing = get_hash_fn_by_name("sha256")
        kv_cache_utils.init_none_hash(hashing)
        self.hasher = kv_cache_utils.get_request_block_hasher(
            sizes[1], hashing, config.num_hash_lookahead_tokens
        )
        self.counts, self.ids, self.finished, self.cached = Counter(), count(), {}, {}
        self.images, self.prompts, self.work = {}, set(), asyncio.Event()

    def expand(self, tokens, parts):
        """Return a prompt with its images expanded, the same with tokens that name them, and the images."""
        expanded, named, features, parts = [], [], [], iter(parts)
        (placeholder,) = encode(IMAGE)
        for token in tokens:
            if token != placeholder:
                expanded.append(token)
                named.append(token)
                continue
            url, uuid = next(parts)
            name = uuid or sha256(url.encode()).hexdigest()
            if url:
                width, height = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).size
                self.images[name] = max(64, round(width / 32) * round(height / 32))
            elif name not in self.images:
                raise web.HTTPBadRequest(text="Cache miss for an image, and its data is not provided")
            place = PlaceholderRange(len(expanded), self.images[name])
            features.append(MultiModalFeatureSpec(None, "image", name, place))
            expanded += [token] * place.length
            named += [hash(name)] * place.length
        return expanded, named, features

    async def run(self, tokens, parts, needed, **sampling):
        """Schedule a request, and return its prompt's tokens and its `usage`."""
        tokens, named, features = self.expand(tokens, parts)
        if len(tokens) + sampling["max_tokens"] > CONTEXT:
            raise web.HTTPBadRequest(text="This is over the model's maximum context length")
        if needed:
            self.prompts.add(np.array(named).tobytes())
        name, params = str(next(self.ids)), SamplingParams(ignore_eos=True, **sampling)
        self.finished[name] = asyncio.get_running_loop().create_future()
        self.scheduler.add_request(
            Request(name, tokens, params, None, mm_features=features, block_hasher=self.hasher)
        )
        self.counts["requests"] += 1
        self.work.set()
        await self.finished[name]
        details = {"cached_tokens": self.cached.pop(name)}
        usage = {
            "prompt_tokens": len(tokens),
            "completion_tokens": params.max_tokens,
            "prompt_tokens_details": details,
        }
        return tokens, usage

    async def steps(self):
        while await self.work.wait():
            plan = self.scheduler.schedule()
            seconds = STEP_SECONDS + self.token_seconds * plan.total_num_scheduled_tokens
            await asyncio.sleep(seconds)
            self.counts["seconds"] += seconds
            sampled = []
            for name, scheduled in plan.num_scheduled_tokens.items():
                request = self.scheduler.requests[name]
                end = request.num_computed_tokens
                self.counts["tokens"] += max(0, min(end, request.num_prompt_tokens) - (end - scheduled))
                sampled.append([WORDS[0]] if end >= request.num_tokens else [])
            self.counts["encodings"] += sum(map(len, plan.scheduled_encoder_inputs.values()))
            result = ModelRunnerOutput(list(plan.num_scheduled_tokens), sampled)
            for outputs in self.scheduler.update_from_output(plan, result).values():
                for output in outputs.outputs:
                    if output.prefill_stats:
                        self.cached[output.request_id] = output.prefill_stats.num_cached_tokens
                    if output.finished:
                        self.finished.pop(output.request_id).set_result(None)
            if not self.finished:
                self.work.clear()

    def totals(self):
        """Return the counts, and their minima: each distinct beginning of a prompt, and each image, once."""
        least = 0
        for before, prompt in pairwise(np.frombuffer(p, int) for p in [b"", *sorted(self.prompts)]):
            shorter = min(len(before), len(prompt))
            least += len(prompt) - np.argmin(np.append(before[:shorter] == prompt[:shorter], False))
        return dict(self.counts) | {"least tokens": int(least), "least encodings": len(self.images)}


def render(body):
    """Return the text of a chat's prompt, and each image's URL and uuid."""
    turns, images = [], []
    for message in body["messages"]:
        text = content = message["content"]
        if not isinstance(content, str):
            text = "".join(part.get("text", f"<|vision_start|>{IMAGE}<|vision_end|>") for part in content)
            images += [((p["image_url"] or {}).get("url"), p.get("uuid")) for p in content if "text" not in p]
        if message["role"] == "assistant" and message is body["messages"][-1]:
            text = f"<think>\n{message.get('reasoning', '')}\n</think>\n\n{text}"
        turns.append(f"<|im_start|>{message['role']}\n{text}")
    if not body.get("continue_final_message"):
        thinks = body.get("chat_template_kwargs", {}).get("enable_thinking", True)
        turns.append("<|im_start|>assistant\n<think>\n" + ("" if thinks else "\n</think>\n\n"))
    return "<|im_end|>\n".join(turns), images


def scored(tokens, first):
    """Return `prompt_logprobs` from a position on. Only the last tokens are decoded."""
    rng, tail = random.Random(hash(tuple(tokens))), max(first, len(tokens) - 64)
    entries = [
        {t: {"logprob": -3 * rng.random(), "decoded_token": tokenizer.decode(t)}} for t in tokens[tail:]
    ]
    return [None] * first + [{0: {"logprob": -1.0, "decoded_token": "?"}}] * (tail - first) + entries


async def chat(engine, body):
    text, images = render(body)
    # A primer is not needed for any answer, so it adds nothing to the minimum.
    primer = body.get("return_prompt_text") or (
        body.get("continue_final_message") and body["messages"][-1]["role"] == "user"
    )
    sampling = {"max_tokens": body["max_tokens"], "prompt_logprobs": body.get("prompt_logprobs")}
    tokens, usage = await engine.run(encode(text), images, not primer, **sampling)
    rng = random.Random(
        hash((tuple(tokens), tuple(sum(map(ord, uuid or "")) for _, uuid in images), body.get("seed")))
    )
    words = tokenizer.decode(rng.choices(WORDS, k=body["max_tokens"]))
    choice = {
        "message": {"content": words + "\nAnswer: A" * (body["max_tokens"] > 32)},
        "finish_reason": "stop",
    }
    if ids := body.get("logprob_token_ids"):
        names = [
            f"token_id:{t}" if body.get("return_tokens_as_token_ids") else tokenizer.decode(t) for t in ids
        ]
        listed = [{"token": name, "logprob": -np.log(len(ids)) - rng.random()} for name in names]
        choice["logprobs"] = {"content": [listed[0] | {"top_logprobs": listed}]}
    positions = scored(tokens, 1) if "prompt_logprobs" in body else None
    return {"choices": [choice], "usage": usage, "prompt_logprobs": positions, "prompt_text": text}


async def generate(engine, body):
    sampling, images = (
        body["sampling_params"],
        [(p["url"], p.get("uuid")) for p in body.get("content_parts", [])],
    )
    tokens, usage = await engine.run(body["token_ids"], images, True, **sampling)
    return {"usage": usage, "prompt_logprobs": scored(tokens, sampling["prompt_logprob_start"] + 1)}


async def main():
    config = engine_config()
    engine = None

    async def handle(request):
        nonlocal engine
        body = await request.json() if request.can_read_body else {}
        match request.path:
            case "/v1/models":
                reply = {"data": [{"id": "qwen", "owned_by": "vllm", "max_model_len": CONTEXT}]}
            case "/tokenize":
                reply = {"tokens": encode(body["prompt"] if "prompt" in body else render(body)[0])}
            case "/detokenize":
                reply = {"prompt": tokenizer.decode(body["tokens"])}
            case "/v1/chat/completions":
                reply = await chat(engine, body)
            case "/inference/v1/generate":
                reply = await generate(engine, body)
            case "/restart":
                reply, engine = {}, Engine(config, **body)
                tasks.create_task(engine.steps())
            case "/totals":
                reply = engine.totals()
            case _:
                raise web.HTTPNotFound
        return web.json_response({"model": "qwen", **reply})

    app = web.Application(client_max_size=1 << 28)
    app.router.add_route("*", "/{path:.*}", handle)
    await (runner := web.AppRunner(app)).setup()
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    await web.SockSite(runner, listener, backlog=1024).start()
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    async with asyncio.TaskGroup() as tasks:
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
