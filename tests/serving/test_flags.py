import json

import pytest

from evolve.models.settings import ModelSettings
from evolve.serving.memory import runs_as_replicas
from evolve.serving.model_files import read_model_files
from evolve.serving.placement import required_servers
from evolve.serving.vllm import Prompts, command_line, failure_cause
from evolve.study.checks.hardware import own_gpus
from evolve.study.serve import _image_limit, serving
from evolve.study.settings import load_study

PREFIX_FLAGS = ["--prefix-match-unit", "--enable-mamba-shared-prefix-checkpoint"]


@pytest.fixture
def command(home, weights):
    def line(name, prompts=None, **settings):
        model = ModelSettings(model=weights(home, name), **{"serve": True} | settings)
        (placement,) = required_servers({"answerer": model})
        return " ".join(
            command_line(placement, home, 1, prompts or Prompts(5, 768), read_model_files(model, home))
        )

    return line


def test_a_hybrid_gets_32_sequences_and_the_prefix_flags_that_its_vllm_has(command, installed_vllm):
    installed_vllm(flags=PREFIX_FLAGS)
    assert command("mixture").endswith(
        "--max-num-seqs 32 --prefix-match-unit 8 --enable-mamba-shared-prefix-checkpoint"
    )
    assert command("dense").endswith("--interleave-mm-strings")
    own = "--max_num_seqs=8 --no-enable-prefix-caching"
    assert command("mixture", serve={"args": own}).endswith(f"--interleave-mm-strings {own}")
    assert command("mixture", serve={"command": "env vllm"}).endswith("--max-num-seqs 32")
    installed_vllm(flags=PREFIX_FLAGS[:1])
    assert command("mixture").endswith("--max-num-seqs 32")


def test_a_hybrid_keeps_more_encoded_images(command, installed_vllm):
    installed_vllm(flags=[*PREFIX_FLAGS, "--encoder-cache-size"])
    assert command("mixture").endswith("--encoder-cache-size 65536")
    assert "65536" not in command("mixture", serve={"args": "--encoder-cache-size 9"}) + command("dense")


def test_batch_invariance_gets_a_unit_that_fits_its_chunks(command, installed_vllm, monkeypatch):
    installed_vllm(flags=PREFIX_FLAGS)
    assert "--prefix-match-unit 64" in command("mixture", serve={"env": {"VLLM_BATCH_INVARIANT": "1"}})
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    assert "--prefix-match-unit 64" in command("mixture")
    assert "--prefix-match-unit 8" in command("mixture", serve={"env": {"VLLM_BATCH_INVARIANT": "0"}})


def test_a_server_of_images_gets_the_route_for_tokens_if_its_vllm_has_it(command, installed_vllm):
    installed_vllm(flags=["enable_scale_out"])
    assert "--enable-scale-out" in command("dense")
    assert "--enable-scale-out" not in command("dense", Prompts(0))


def test_the_image_settings_of_a_newly_saved_model_are_read(home, weights):
    folder = home / weights(home, "mixture")
    settings = json.loads((folder / "preprocessor_config.json").read_text())
    (folder / "processor_config.json").write_text('{"processor_class": "Qwen3VLProcessor"}')
    assert read_model_files(ModelSettings(model="mixture"), home).max_pixels(768) == 768**2
    (folder / "preprocessor_config.json").unlink()
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": settings}))
    assert read_model_files(ModelSettings(model="mixture"), home).max_pixels(768) == 768**2


@pytest.mark.parametrize(
    ("side", "pixels"), [(768, 768**2), (750, 768**2), (100, 2 * 65536), (8000, None), (None, None)]
)
def test_pixels_are_capped_where_no_image_of_the_study_is_changed(command, installed_vllm, side, pixels):
    installed_vllm()
    line = command("mixture", Prompts(5, side))
    assert f'{{"max_pixels": {pixels}}}' in line if pixels else "max_pixels" not in line


def test_a_users_own_image_settings_and_other_processors_get_no_cap(command, installed_vllm):
    installed_vllm()
    assert '{"max_pixels": 1000}' in command("mixture", processor={"max_pixels": 1000})
    assert "max_pixels" not in command("dense")


def test_images_are_interleaved_except_for_text_models(command, installed_vllm):
    installed_vllm()
    assert "--interleave" not in command("dense", Prompts(0))


@pytest.mark.parametrize(
    ("space", "reading", "answerer", "large"),
    [
        ({}, {}, 15, 15),
        ({"examples": 4}, {}, 75, 75),
        ({"examples": 1, "transforms": ["max_side"], "models": ["answerer"]}, {}, 6, 3),
        # A start may lie outside the space.
        ({"examples": 0, "transforms": []}, {"zoom": "centre", "examples": 2}, 18, 3),
    ],
)
def test_the_limit_on_images_is_what_the_search_can_ask_for(write_study, space, reading, answerer, large):
    study = write_study(
        answerer={"model": "a", "serve": True},
        models={"large": {"model": "b", "serve": True}},
        strategies=[{"use": {"rule": "pipeline", "readings": [reading]}}],
        search={"space": space},
    )
    study = load_study(study)
    assert [_image_limit(study, p) for p in required_servers(study.models)] == [answerer, large]


@pytest.mark.parametrize(
    ("name", "card", "more", "apart"),
    [
        ("dense", 24, {}, True),
        ("mixture", 40, {}, True),
        ("mixture", 24, {}, False),
        ("mixture", "unified", {}, False),
        ("mixture", 40, {"args": "--enable-expert-parallel"}, False),
        ("dense", 40, {"port": 8001}, False),
    ],
)
def test_data_parallel_means_separate_servers_where_the_model_fits(
    home, weights, node, name, card, more, apart
):
    node(card, card)
    model = ModelSettings(model=weights(home, name), serve={"data_parallel": 2, **more})
    (placement,) = required_servers({"answerer": model})
    assert runs_as_replicas(placement, read_model_files(model, home), own_gpus()) == apart


def test_each_replica_has_its_own_gpus_and_address(home, write_study, weights, node, installed_vllm):
    installed_vllm()
    node(40, 40, 40, 40)
    answerer = {"model": weights(home, "mixture"), "serve": {"data_parallel": 2, "tensor_parallel": 2}}
    study = load_study(write_study(answerer=answerer))
    with serving(study, required_servers(study.models)) as served:
        assert len(set(served.study.models["answerer"].url)) == 2
    starts = [json.loads(line) for line in (home / "starts.jsonl").read_text().splitlines()]
    assert [start["CUDA_VISIBLE_DEVICES"] for start in starts] == ["0,1", "2,3"]
    for start in starts:
        line = " ".join(start["argv"])
        assert "--tensor-parallel-size 2 --data-parallel-size 1" in line
        assert '{"max_pixels": 589824}' in line


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("ValueError: max_num_seqs (256) exceeds available Mamba cache blocks (91).", "Lower --max-num-seqs"),
        ("RuntimeError: The NVIDIA driver on your system is too old (found version 12020).", "evolve doctor"),
        ("ImportError: libcudart.so.13: cannot open shared object file", "evolve doctor"),
        ("ValueError: Invalid prefix_match_unit=16; prefix-cacheable KV cache group", "--no-enable-mamba"),
        (
            "ValueError: Prefix caching every 16 tokens does not fit the prefill chunk alignment",
            "--no-enable",
        ),
    ],
)
def test_known_failures_get_advice(line, advice):
    assert advice in failure_cause(f"(EngineCore pid=7) {line}").splitlines()[-1]


def test_a_killed_server_is_not_diagnosed_from_its_routine_lines():
    routine = "(APIServer pid=7) INFO 01-02 03:04:05 [loggers.py:335] Engine 000: GPU KV cache usage: 3.3%"
    assert failure_cause(f"{routine}\nThe server was killed by signal 9.").splitlines() == [
        "  The server was killed by signal 9.",
        "The node may have run out of memory.",
    ]
