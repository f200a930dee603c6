"""A vision-language model with random weights, small enough to train in a test."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

END = "<end_of_utterance>"
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:{% for p in m.content %}{{ p.text or '<image>' }}{% endfor %}"
    + END
    + "\n{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)


def write_tiny_model(folder, template=TEMPLATE):
    """Write a model with SmolVLM's architecture, in which each byte is a token and each image is four."""
    core = Tokenizer(
        models.BPE({c: i for i, c in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, [])
    )
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token=END, pad_token="<pad>")
    tokenizer.add_tokens(["<image>", "<fake_token_around_image>", "<global-img>"], special_tokens=True)
    size = {"longest_edge": 32}
    images = transformers.Idefics3ImageProcessorPil(do_image_splitting=False, size=size, max_image_size=size)
    processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=template)
    layers = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    layers["initializer_range"] = 0.2
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": 768, "eos_token_id": 256}
    config = transformers.Idefics3Config(
        vision_config=layers | {"image_size": 32, "patch_size": 8},
        text_config=layers | text | {"model_type": "llama"},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.pad_token_id,
    )
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)
