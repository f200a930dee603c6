import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def fake_vllm():
    """Returns the settings of a model whose `serve` starts the stand-in for vLLM."""

    def model(mode="", name="vlm", **serve):
        command = [sys.executable, str(Path(__file__).with_name("fake_vllm.py"))]
        return {"model": name, "serve": {"command": command, "env": {"FAKE_MODE": mode or "well"}, **serve}}

    return model


# No GPU was at hand, so these are not recordings. Each is written in the format of
# `nvidia-smi --query-gpu=... --format=csv,noheader,nounits`, with the name and the total memory that
# published outputs of that command show for the card. The UUIDs and the free memory are made up.
CARDS = {
    24: ("NVIDIA GeForce RTX 4090", 24564, "8.9"),
    40: ("NVIDIA A100-SXM4-40GB", 40960, "8.0"),
    48: ("NVIDIA L40S", 46068, "8.9"),
    80: ("NVIDIA H100 80GB HBM3", 81559, "9.0"),
    "unified": ("NVIDIA GB10", "[N/A]", "12.1"),
    "volta": ("Tesla V100-SXM2-32GB", 32768, "7.0"),
}
# The architectures are the defaults of Qwen3_5MoeTextConfig and Qwen3NextConfig in transformers.
_HYBRID = {
    "hidden_size": 2048,
    "num_attention_heads": 16,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "full_attention_interval": 4,
    "linear_num_value_heads": 32,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
}
_QUANTIZED = {"quantization_config": {"quant_method": "compressed-tensors"}}
QWEN_PROCESSOR = {
    "image_processor_type": "Qwen2VLImageProcessorFast",
    "size": {"shortest_edge": 65536, "longest_edge": 16777216},
    "patch_size": 16,
    "merge_size": 2,
}
# Bytes, config and processor. The first size is a published total of that repository's files, and the
# second is an estimate from the number of parameters.
MODELS = {
    "cyankiwi/Qwen3.5-35B-A3B-AWQ-4bit": (
        24_488_298_779,
        {
            "model_type": "qwen3_5_moe",
            "vision_config": {},
            "text_config": _HYBRID
            | {"num_hidden_layers": 40, "num_experts": 256, "mamba_ssm_dtype": "float32"},
            **_QUANTIZED,
        },
        QWEN_PROCESSOR,
    ),
    "cyankiwi/Qwen3-Coder-Next-AWQ-4bit": (
        44 * 10**9,
        _HYBRID | _QUANTIZED | {"num_hidden_layers": 48, "num_experts": 512},
        {},
    ),
    "dense": (
        16 * 2**30,
        {"num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8},
        {},
    ),
}
MODELS["mixture"] = MODELS["cyankiwi/Qwen3.5-35B-A3B-AWQ-4bit"]


@pytest.fixture
def node(program, monkeypatch):
    """Puts an nvidia-smi on the PATH that describes cards of these kinds."""
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)
    for module in ("study.checks.hardware", "serving.software"):
        monkeypatch.setattr(f"evolve.{module}.library_cuda", lambda: None)

    def describe(*cards, driver="580.95.05", used=600):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        rows, listing = [], []
        for index, (name, total, capability) in enumerate(map(CARDS.get, cards)):
            uuid = f"GPU-{index:08x}-46ba-76cb-dc78-955b5578e999"
            free = total - used if isinstance(total, int) else total
            rows.append((f"{index}, {uuid}, {name}, {driver}, {total}, {free}", capability))
            listing.append(f"GPU {index}: {name} (UUID: {uuid})")
        full = "echo '{}'".format("\n".join(", ".join(row) for row in rows))
        if int(driver.split(".")[0]) < 510:
            full = """echo 'Field "compute_cap" is not a valid field to query.'; exit 2"""
        lines, short = "\n".join(listing), "\n".join(row for row, _ in rows)
        program(
            "nvidia-smi", f"case $1 in -L) echo '{lines}';; *compute_cap) {full};; *) echo '{short}';; esac"
        )

    return describe


@pytest.fixture
def weights():
    """Writes a model's metadata into a folder, with a sparse file as large as its weights."""

    def write(folder, name):
        size, config, processor = MODELS[name]
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "config.json").write_text(json.dumps(config))
        (folder / name / "preprocessor_config.json").write_text(json.dumps(processor))
        with (folder / name / "model.safetensors").open("wb") as file:
            file.truncate(size)
        return name

    return write


@pytest.fixture
def installed_vllm(program, tmp_path, monkeypatch):
    """Makes an environment with the metadata of vLLM and torch, and a `vllm` that starts the stand-in."""

    def install(vllm="0.35.0", cuda="13.0", transformers="5.25.0", flags=(), packages=None):
        env = tmp_path / "environment"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", "--clear", env], check=True)
        (site,) = env.glob("lib/*/site-packages")
        requires = "Requires-Dist: transformers<5.26.0,>=5.16.1\nRequires-Dist: torch==2.14.0\n"
        files = {
            f"vllm-{vllm}.dist-info/METADATA": f"Name: vllm\nVersion: {vllm}\n{requires}",
            "torch-2.14.0.dist-info/METADATA": "Name: torch\nVersion: 2.14.0+local\n",
            f"transformers-{transformers}.dist-info/METADATA": f"Version: {transformers}\n",
            "torch/version.py": f"cuda: Optional[str] = {cuda!r}\n",
            "vllm/engine/arg_utils.py": json.dumps([flag for flag in flags if flag[0] == "-"]),
            "vllm/entrypoints/common/cli_args.py": "".join(f"\n    {field}: bool" for field in flags),
            **{f"{name}.dist-info/METADATA": f"Version: {v}\n" for name, v in (packages or {}).items()},
        }
        for name, text in files.items():
            (site / name).parent.mkdir(parents=True, exist_ok=True)
            (site / name).write_text(text)
        stand_in = [sys.executable, str(Path(__file__).with_name("fake_vllm.py"))]
        script = f"import os, sys\nos.execv({sys.executable!r}, {stand_in!r} + sys.argv[1:])\n"
        program("vllm", "").write_text(f"#!{env / 'bin' / 'python'}\n{script}")

    return install
