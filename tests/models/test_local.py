"""The in-process backend. Small random models exercise the architectures; a real one confirms the results."""

import asyncio
import io
import logging
import math
import time
from dataclasses import replace
from functools import cache
from random import Random

import pytest
from PIL import Image, ImageDraw

from evolve.data.images.picture import Picture
from evolve.errors import ContextOverflow, InputError, RunError
from evolve.models.local.model import LocalModel
from evolve.models.settings import ModelSettings
from evolve.models.types import Call, Message

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from tokenizers import Tokenizer, decoders, models, pre_tokenizers  # noqa: E402

from evolve.models.local import packed as local_packed  # noqa: E402
from evolve.models.local.chat import Chat  # noqa: E402
from evolve.models.local.load import Weights  # noqa: E402
from evolve.models.local.memory import Caches, TensorCache, free_memory  # noqa: E402
from evolve.models.local.replies import Generation, scored_reply  # noqa: E402
from evolve.models.local.sequential import FeatureCached, PrefixShared, Sequential  # noqa: E402

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SMALL = {
    "do_image_splitting": False,
    "size": {"longest_edge": 128},
    "max_image_size": {"longest_edge": 128},
}
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}@@{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)
TINY = {
    "vocab_size": 260,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 256,
    "initializer_range": 0.2,
    "eos_token_id": 257,
}


def tiny_tokenizer():
    vocabulary = {c: i for i, c in enumerate([*sorted(pre_tokenizers.ByteLevel.alphabet()), "\u0120A"])}
    core = Tokenizer(models.BPE(vocabulary, [("\u0120", "A")]))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="@@", chat_template=TEMPLATE)


def save(folder, config):
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save(tmp_path_factory.mktemp("tiny"), transformers.LlamaConfig(**TINY))


def started(name, **settings):
    model = LocalModel(ModelSettings(model=name, **{"device": "cpu", **settings}))
    asyncio.run(model.start())
    return model


def ask(model, *calls):
    async def everything():
        return await asyncio.gather(*map(model.complete, calls), return_exceptions=True)

    return asyncio.run(everything())


def answers(path, calls):
    """The replies of one path, without the engine around it."""
    with torch.inference_mode():
        if not (calls[0].letters or calls[0].words or calls[0].continuations):
            return path.generate(calls)
        logits = dict(path.logits(calls))
        return [scored_reply(path.chat, call, logits[i]) for i, call in enumerate(calls)]


def all_paths(chat):
    cached = FeatureCached, PrefixShared, local_packed.Packed
    return [Sequential(chat), *(path(chat, Caches(2**28)) for path in cached)]


def question(*parts, letters=2, **options):
    return Call((Message("user", parts),), "Answer:", letters, **options)


def disc(colour, size=(128, 128)):
    image, file = Image.new("RGB", size, "white"), io.BytesIO()
    ImageDraw.Draw(image).ellipse((10, 10, 100, 100), fill=colour)
    image.save(file, "PNG")
    return Picture(colour, file.getvalue(), "image/png")


@cache
def by_hand(folder, text):
    """log P(A) and log P(B) after `text`, with none of the backend's code."""
    tokenizer = tiny_tokenizer()
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    with torch.no_grad():
        prompt = tokenizer(f"user: {text}@@assistant: Answer:", return_tensors="pt")
        p = model(input_ids=prompt["input_ids"]).logits[0, -1].softmax(-1)
    a, spaced, b = tokenizer.convert_tokens_to_ids(["A", "\u0120A", "B"])
    return pytest.approx((math.log(p[a] + p[spaced]), math.log(p[b])), abs=1e-4)


TEXTS = ["a long shared beginning, then one", "a long shared beginning, then another one", "apart", "apart"]
ARCHITECTURES = {
    "full attention": (lambda: transformers.LlamaConfig(**TINY), "packed"),
    "sliding window": (
        lambda: transformers.MistralConfig(**TINY, sliding_window=8),
        "shared prefix, batches",
    ),
}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_batched_probabilities_are_those_of_a_plain_forward_pass(architecture, tmp_path):
    config, shortcut = ARCHITECTURES[architecture]
    folder = save(tmp_path, config())
    model = started(folder)
    assert shortcut in model.describe()["shortcuts"]
    for _ in range(2):
        replies = ask(model, *map(question, TEXTS))
        assert [reply.logprobs for reply in replies] == [by_hand(folder, text) for text in TEXTS]
        assert max(reply.cached_tokens for reply in replies[:2]) >= len("user: ")


def test_a_text_model_says_that_it_takes_no_pictures(tiny):
    assert not asyncio.run(started(tiny).takes_pictures())


def test_a_shared_prefix_is_cached_for_later_calls(tiny):
    model = started(tiny)
    ask(model, *map(question, TEXTS[:2]))
    [reply] = ask(model, question("a long shared beginning, then a third"))
    assert reply.cached_tokens == len("user: a long shared beginning, then ") // 8 * 8
    assert reply.logprobs == by_hand(tiny, "a long shared beginning, then a third")


def test_a_shortcut_that_changes_the_answers_is_dropped_with_a_note(tiny, monkeypatch, caplog):
    run_trees = local_packed.run_trees
    monkeypatch.setattr(local_packed, "run_trees", lambda *args: [2 * rows for rows in run_trees(*args)])
    with caplog.at_level(logging.WARNING):
        model = started(tiny)
    assert "runs more slowly" in caplog.text
    assert ask(model, *map(question, TEXTS))[1].logprobs == by_hand(tiny, TEXTS[1])


class GridProcessor:
    """Stands in for Qwen's processor, which needs torchvision: a picture is 4 by 4 patches, so 4 tokens."""

    def __init__(self, tokenizer):
        self.tokenizer = tokenizer

    def apply_chat_template(self, messages, **_):
        return "".join(part.get("text", "#") for message in messages for part in message["content"])

    def __call__(self, text, images, **_):
        ids = torch.tensor([self.tokenizer(text[0].replace("#", "(####)"))["input_ids"]])
        pixels = [
            torch.tensor(list(image.resize((8, 8)).tobytes())).view(16, 12) / 255 for image in images[0]
        ]
        inputs = {
            "input_ids": ids,
            "attention_mask": torch.ones_like(ids),
            "mm_token_type_ids": (ids == self.tokenizer.convert_tokens_to_ids("#")).int(),
            "pixel_values": torch.cat(pixels),
            "image_grid_thw": torch.tensor([[1, 4, 4]] * len(pixels)),
        }
        return transformers.BatchFeature(inputs)


def test_forking_holds_for_recurrent_layers_and_positions_that_depend_on_images():
    tokenizer = tiny_tokenizer()
    rope = {
        "rope_type": "default",
        "rope_theta": 100.0,
        "partial_rotary_factor": 1.0,
        "mrope_section": [4, 2, 2],
    }
    layers = {"layer_types": ["linear_attention", "full_attention"], "head_dim": 16, "rope_parameters": rope}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    config = transformers.Qwen3_5Config(
        text_config={**TINY, **layers, "linear_key_head_dim": 8, "linear_value_head_dim": 8},
        vision_config={**vision, "patch_size": 2, "temporal_patch_size": 1, "initializer_range": 0.2},
        image_token_id=tokenizer.convert_tokens_to_ids("#"),
        vision_start_token_id=tokenizer.convert_tokens_to_ids("("),
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config).eval()
    chat = Chat(Weights("hybrid", model, tokenizer, GridProcessor(tokenizer)))
    scenes = [(disc("red"), disc("blue")), (disc("blue"), disc("red")), (), (disc("red"), disc("blue"))]
    calls = [question(*scene, text) for scene in scenes for text in TEXTS[:2]]
    calls += [question(*scenes[0], TEXTS[2], letters=0, continuations=("red", "a blue one"))]
    samples = [replace(calls[0], letters=0, max_tokens=3 + i, temperature=1.0, seed=i) for i in range(3)]
    forking, plain = PrefixShared(chat, Caches(2**23)), Sequential(chat)
    replies, expected = answers(forking, calls), answers(plain, calls)
    assert [reply.text for reply in answers(forking, samples)] == [r.text for r in answers(plain, samples)]
    assert not local_packed.can_pack(chat)
    assert expected[0].logprobs != pytest.approx(expected[2].logprobs, abs=1e-2)
    assert [r.logprobs for r in replies] == [pytest.approx(r.logprobs, abs=1e-4) for r in expected]
    assert all(reply.cached_tokens > 0 for reply in replies[1::2])


def test_sampled_text_depends_on_its_seed_alone(tiny):
    model = started(tiny)
    calls = [question(TEXTS[i % 2], letters=0, temperature=1.0, seed=i, max_tokens=6 + i) for i in range(4)]
    together = [reply.text for reply in ask(model, *calls)]
    torch.manual_seed(123)
    assert [ask(model, call)[0].text for call in calls] == together
    assert not together[2].startswith(together[0])
    for path in all_paths(model._engine.chat):
        assert [reply.text for reply in answers(path, calls)] == together


def likelihood(model, inputs, count):
    """The summed log-probability of the last `count` tokens of the inputs, with plain transformers."""
    with torch.no_grad():
        logprobs = model(**inputs).logits[0, -count - 1 : -1].log_softmax(-1)
    return float(logprobs.gather(1, inputs["input_ids"][0, -count:, None]).sum())


@pytest.mark.parametrize(
    ("options", "reply_start"),
    [
        ({"prefix": "Answer:"}, "Answer: "),
        # The template's last space and "A" are one token, which spans the prompt and the continuation.
        ({}, ""),
        ({"prefix": "So:", "thought": " I wonder.\n"}, "I wonder.\nSo: "),
    ],
)
def test_continuations_have_the_likelihood_of_a_plain_forward_pass(tiny, options, reply_start):
    tokenizer, model = tiny_tokenizer(), transformers.AutoModelForCausalLM.from_pretrained(tiny)
    turns = Message("user", ("first",)), Message("assistant", ("B",)), Message("user", ("second",))
    texts, lengths = ("A", "Ant", "Anteater", "bee", "bee"), (1, 3, 8, 4, 4)
    prompt = f"user: first@@assistant: B@@user: second@@assistant: {reply_start}"
    expected = [
        likelihood(model, {"input_ids": torch.tensor([tokenizer.encode(prompt + text)])}, length)
        for text, length in zip(texts, lengths, strict=True)
    ]
    calls = [Call(turns, continuations=texts, **options), question("apart")]
    for path in all_paths(started(tiny)._engine.chat):
        for _ in range(2):
            reply, letters = answers(path, calls)
            assert (reply.logprobs, reply.lengths) == (pytest.approx(expected, abs=1e-4), lengths)
            assert letters.logprobs == by_hand(tiny, "apart")


def test_the_prompt_of_continuations_is_computed_once(tiny):
    model, computed = started(tiny), []
    last_layer = model._engine.chat.weights.model.model.norm
    last_layer.register_forward_hook(lambda _layer, _inputs, output: computed.append(output.shape[1]))
    [reply] = ask(model, Call((Message("system", ("hi",)),), "So:", continuations=("cat", "cow")))
    prompt = len("system: hi") + 1 + len("assistant: So:")
    # The tree holds " ", "c", "a" and "o". A last token is only predicted.
    assert (computed, reply.prompt_tokens) == ([prompt + 4], prompt + 8)


def test_a_word_is_scored_by_its_first_token_in_both_spellings(tiny):
    model = started(tiny)
    assert asyncio.run(model.features()) == {"words", "continuations", "thought"}
    assert ask(model, question("apart", letters=0, words=("Aye", "Boo")))[0].logprobs == by_hand(
        tiny, "apart"
    )


def test_empty_or_overlong_texts_to_score_are_refused(tiny):
    options = {"words": ("a", " ")}, {"continuations": ("a", "")}, {"continuations": ("x" * 250,)}
    errors = ask(started(tiny), *(question("hi", letters=0, **option) for option in options))
    assert list(map(type, errors)) == [InputError, InputError, ContextOverflow]


@pytest.mark.parametrize("opened_by_template", ["", "<think>\n"])
def test_thinking_uses_the_marks_of_the_template(tiny, opened_by_template):
    weights = started(tiny)._engine.chat.weights
    weights.tokenizer.chat_template = TEMPLATE + (
        "{% if enable_thinking %}{{ '" + opened_by_template + "' }}{% else %}<think></think>{% endif %}"
    )
    chat, call = Chat(weights), Call((Message("user", ("hi",)),))
    assert chat.render(call) == "user: hi@@assistant: <think></think>"
    assert chat.render(replace(call, think=True)) == "user: hi@@assistant: <think>\n"
    assert (
        chat.render(replace(call, thought="Hm.\n", prefix="So:"))
        == "user: hi@@assistant: <think>\nHm.\n</think>\n\nSo:"
    )
    generation = Generation(chat, replace(call, think=True), [1], 0)
    generation.tokens = weights.tokenizer.encode("Hm.\n</think>B")
    assert generation.reply().text == "Hm.\nB"


def test_packing_is_exact_over_many_passes_while_the_cache_evicts(tiny, monkeypatch):
    monkeypatch.setattr(local_packed, "CPU_PASS_TOKENS", 40)
    chat, random = started(tiny)._engine.chat, Random(0)
    packed, plain = local_packed.Packed(chat, Caches(2**18)), Sequential(chat)

    def text(most):
        return "".join(random.choices(["one ", "A", "a longer part "], k=random.randint(1, most))).strip()

    for _ in range(4):
        calls = [question(text(6), letters=0, continuations=(text(2), text(3))) for _ in range(8)]
        expected = [pytest.approx(reply.logprobs, abs=1e-3) for reply in answers(plain, calls)]
        assert [reply.logprobs for reply in answers(packed, calls)] == expected
        calls = [replace(call, continuations=(), max_tokens=random.randint(1, 4)) for call in calls * 2]
        assert [r.text for r in answers(packed, calls)] == [r.text for r in answers(plain, calls)]


def test_text_stops_at_max_tokens_or_at_the_end_of_the_context(tiny):
    short, crowded = ask(
        started(tiny), question("hi", letters=0, max_tokens=3), question("x" * 230, letters=0)
    )
    assert (short.completion_tokens, short.truncated, short.logprobs) == (3, True, None)
    assert (crowded.prompt_tokens + crowded.completion_tokens, crowded.truncated) == (256, True)


def test_a_reply_that_should_be_a_json_object_begins_as_one(tiny):
    call = Call((Message("user", ("hi",)),), schema='{"type": "object"}', max_tokens=2)
    assert ask(started(tiny), call)[0].text.startswith("{")


def test_a_refused_call_does_not_take_its_batch_with_it(tiny):
    calls = question("apart"), question("x" * 300), question(disc("red"), "what?")
    good, long, pictured = ask(started(tiny), *calls)
    assert good.logprobs == by_hand(tiny, "apart")
    assert isinstance(long, ContextOverflow) and "256-token context" in str(long)
    assert type(pictured) is InputError and "reads text only" in str(pictured)


def test_the_tokenizers_own_control_tokens_stay_text(tiny):
    assert ask(started(tiny), question("a@@b"))[0].logprobs == by_hand(tiny, "a@\u200b@b")


def test_running_out_of_memory_halves_the_batch(tiny, monkeypatch):
    model, sizes, logits = started(tiny), [], local_packed.Packed.logits

    def cramped(self, calls):
        sizes.append(len(calls))
        if len(calls) > room:
            raise torch.OutOfMemoryError
        return logits(self, calls)

    monkeypatch.setattr(local_packed.Packed, "logits", cramped)
    room = 2
    replies = ask(model, *map(question, TEXTS * 2))
    assert [reply.logprobs for reply in replies[4:]] == [by_hand(tiny, text) for text in TEXTS]
    assert sizes == [8, 4, 2, 2, 2, 2]
    room = 0
    [error] = ask(model, question("apart"))
    assert isinstance(error, RunError) and "out of memory on a single call" in str(error)


def test_cancelled_work_stops_and_the_model_goes_on(tiny):
    model, passes = started(tiny), []
    model._engine.chat.weights.model.register_forward_pre_hook(lambda *_: passes.append(time.sleep(0.01)))

    async def scenario():
        calls = [question(f"{i}", letters=0, max_tokens=200) for i in range(100)]
        tasks = [asyncio.create_task(model.complete(call)) for call in calls]
        while not passes:
            await asyncio.sleep(0.001)
        for task in tasks:
            task.cancel()
        before = len(passes)
        reply = await model.complete(question("apart"))
        await model.close()
        return reply, len(passes) - before

    reply, later_passes = asyncio.run(scenario())
    assert reply.logprobs == by_hand(tiny, "apart")
    assert later_passes <= 2


def test_the_cache_evicts_the_least_recently_used_by_size():
    memory = TensorCache(capacity=80)
    for key in "ab":
        memory.put(key, torch.zeros(10))
    memory.get("a")
    memory.put("c", {"nested": [torch.zeros(10)]})
    memory.put("too large", torch.zeros(21))
    assert [memory.get(key) is not None for key in ("a", "b", "c", "too large")] == [True, False, True, False]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 4096 * 1024),
        ({"job/memory.max": "5000\n", "job/step/memory.max": "max\n"}, 5000),
        ({"memory/job/step/memory.limit_in_bytes": "6000\n"}, 6000),
    ],
)
def test_free_memory_respects_the_limit_of_a_job(tmp_path, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    files["proc/meminfo"] = "MemTotal: 9000 kB\nMemAvailable: 4096 kB\n"
    files["proc/self/cgroup"] = "0::/job/step\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert free_memory(tmp_path) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "./no/such/folder"}, "no such folder or hub id"),
        ({"model": "nobody/nothing"}, "not in the local cache"),
        ({"device": "gpu"}, "is not a device"),
        ({"device": "cuda:99"}, "is not available"),
        ({"processor": {"size": 3}}, "reads text only"),
    ],
)
def test_bad_settings_fail_at_start_with_the_fix(tiny, settings, message, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    model = LocalModel(ModelSettings(**{"model": tiny, **settings}))
    with pytest.raises(InputError, match=message):
        asyncio.run(model.start())
    asyncio.run(model.close())


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setattr("evolve.models.local.model.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[local\]"'):
        started("any")


@pytest.mark.model
def test_every_shortcut_matches_the_plain_path_on_the_real_model(capfd):
    model = started(SMOLVLM, processor=SMALL)
    assert "packed" in model.describe()["shortcuts"]
    red, blue = disc("red"), disc("blue", (200, 120))
    texts = ["First colour?\nA. red\nB. blue", "First colour?\nA. blue\nB. red\nLook <image> closely."]
    calls = [question("1:", a, "2:", b, text) for a, b in ((red, blue), (blue, red)) for text in texts]
    writing = [Call((Message("user", (red, "Which colour?")),), max_tokens=n) for n in (2, 5)]
    chat = model._engine.chat
    untouched = transformers.AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype="float32")
    plain, forking = (
        Sequential(Chat(replace(chat.weights, model=untouched))),
        PrefixShared(chat, Caches(2**28)),
    )

    def probabilities(replies):
        return [math.exp(logprob) for reply in replies for logprob in reply.logprobs]

    expected, forked = (probabilities(answers(path, calls)) for path in (plain, forking))
    written = [reply.text for reply in answers(plain, writing)]
    assert [reply.text for reply in answers(forking, writing)] == written
    assert abs(expected[0] - expected[4]) > 0.01, "a blind shortcut would pass"
    assert forked == pytest.approx(expected, abs=1e-4)
    assert probabilities(ask(model, *calls)) == pytest.approx(expected, abs=1e-4)
    again = ask(model, *calls)
    assert probabilities(again) == pytest.approx(expected, abs=1e-4)
    assert all(reply.cached_tokens >= 24 for reply in again)
    assert [reply.text for reply in ask(model, *writing)] == written
    assert capfd.readouterr().out == ""


@pytest.mark.model
def test_words_continuations_and_thoughts_match_plain_transformers_on_the_real_model():
    edge = {"longest_edge": 256}
    settings = {"do_image_splitting": False, "size": edge, "max_image_size": edge, "image_seq_len": 16}
    model = started(SMOLVLM, processor=settings)
    processor = transformers.AutoProcessor.from_pretrained(SMOLVLM, **settings)
    untouched = transformers.AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype="float32")
    red, blue = disc("red"), disc("blue")
    turns = (
        Message("user", (red, "Colour?")),
        Message("assistant", ("red",)),
        Message("user", (blue, "Colour?")),
    )
    prompt = (
        "<|im_start|>User:<image>Colour?<end_of_utterance>\nAssistant: red<end_of_utterance>\n"
        "User:<image>Colour?<end_of_utterance>\nAssistant:"
    )

    def inputs(reply):
        images = [Image.open(io.BytesIO(picture.data)) for picture in (red, blue)]
        return processor(text=prompt + reply, images=images, return_tensors="pt")

    thinking = Call(turns, "The shape", think=True, max_tokens=6)
    [greedy, *sampled] = ask(model, thinking, *(replace(thinking, temperature=1.5, seed=i) for i in (1, 2)))
    start = inputs(" The shape")
    tokens = untouched.generate(**start, max_new_tokens=6, do_sample=False)[0, start["input_ids"].shape[1] :]
    assert greedy.text == processor.decode(tokens, skip_special_tokens=True)
    assert sampled[0].text != sampled[1].text

    with torch.no_grad():
        p = untouched(**inputs(" It is round.\nBlue?")).logits[0, -1].softmax(-1)
    encode = processor.tokenizer.encode
    words = [math.log(p[encode(word) + encode(f" {word}")].sum()) for word in ("Yes", "No")]
    texts = [likelihood(untouched, inputs(" blue"), 1), likelihood(untouched, inputs(" 2 red discs"), 4)]
    calls = [
        Call(turns, "Blue?", words=("Yes", "No"), thought="It is round."),
        Call(turns, continuations=("blue", "2 red discs")),
    ]
    expected = [pytest.approx(words, abs=1e-3), pytest.approx(texts, abs=1e-3)]
    assert "packed" in model.describe()["shortcuts"]
    assert [reply.logprobs for reply in ask(model, *calls)] == expected
    for path in all_paths(model._engine.chat)[:3]:
        replies = answers(path, calls)
        assert ([reply.logprobs for reply in replies], replies[1].lengths) == (expected, (1, 4))


@pytest.mark.model
def test_a_mistyped_processor_setting_is_refused():
    with pytest.raises(InputError, match="did you mean 'do_image_splitting'"):
        started(SMOLVLM, processor={"do_image_spliting": False})
