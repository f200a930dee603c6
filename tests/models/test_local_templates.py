"""In process: chat templates and tokenizers that change what a prompt or a token means, and NaN logits."""

from types import SimpleNamespace

import pytest

from evolve.errors import InputError
from evolve.models.types import Call, Message

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from tokenizers import Tokenizer, decoders, models, pre_tokenizers  # noqa: E402

from evolve.models.local.chat import Chat, Ending  # noqa: E402
from evolve.models.local.load import Weights  # noqa: E402
from evolve.models.local.replies import Logits, scored_reply  # noqa: E402

PIECES = ["?", "\u2581", "\n", "A", "B", "N", "o", "\u2581A", "\u2581B", "\u2581N"]
TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]CONTENT.{% endfor %}"
    "{% if add_generation_prompt %}[assistant]NEW{% endif %}"
)
CALL = Call((Message("user", ("Which?",)),), "(", letters=2)


def chat(new_turn="", content="{{ m.content }}", dtype=torch.float32):
    """Returns a Chat with a SentencePiece-style tokenizer. Its model has no weights."""
    merges = [("\u2581", letter) for letter in "ABN"]
    core = Tokenizer(models.BPE({piece: i for i, piece in enumerate(PIECES)}, merges, unk_token="?"))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    template = TEMPLATE.replace("CONTENT", content).replace("NEW", new_turn)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template)
    config, generation = transformers.PretrainedConfig(), transformers.GenerationConfig()
    model = SimpleNamespace(config=config, generation_config=generation, dtype=dtype)
    processor = tokenizer if "image" in content else None
    return Chat(Weights(name="m", model=model, tokenizer=tokenizer, processor=processor, revision=""))


def test_a_letter_or_word_is_scored_with_and_without_the_space_that_sentencepiece_adds():
    assert [PIECES[token] for token in chat().spellings("A")] == ["A", "\u2581A"]
    assert [PIECES[token] for token in chat().first_tokens("No")] == ["N", "\u2581N"]


@pytest.mark.parametrize(("new_turn", "kept"), [("<|channel>thought\n<channel|>", True), ("<think>", False)])
def test_a_prefix_follows_the_empty_thought_that_opens_a_new_turn(new_turn, kept):
    assert chat(new_turn).render(CALL) == f"[user]Which?.[assistant]{new_turn * kept}("


IN_ORDER = "{% for p in m.content %}{{ '<image>' if p.type == 'image' else p.text }}{% endfor %}"


@pytest.mark.parametrize(
    ("content", "moved"),
    [
        (IN_ORDER, False),
        (IN_ORDER.replace("m.content", "m.content | sort(attribute='type')"), True),
        ("{{ m.content }}", None),
    ],
)
def test_a_template_that_puts_images_before_the_text_is_recognised(content, moved):
    assert chat(content=content).moves_images() is moved


@pytest.mark.parametrize(("dtype", "fix"), [(torch.float16, "dtype: bfloat16"), (torch.bfloat16, "damaged")])
@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_one_logit_that_is_not_a_number_gives_no_reply(dtype, fix, value):
    logits = torch.zeros(1, len(PIECES))
    logits[0, 6] = value
    with pytest.raises(InputError, match=f"NaN.*{fix}"):
        scored_reply(chat(dtype=dtype), CALL, Logits([Ending()], [logits], 1, 0))
