"""The folder that `describe train` writes, also when the disk is full or files have been deleted."""

import json
import resource
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from PIL import Image

from evolve import train_on_dialogues
from evolve.models.settings import ModelSettings

pytest.importorskip("peft")

from evolve.models.local.load import load
from tests.apps.describe.tiny_model import write_tiny_model

ROW = {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]}


@pytest.fixture
def train(tmp_path, write):
    """Trains for one step, and gives the folder."""
    model, dialogues = write_tiny_model(tmp_path / "tiny"), write("dialogues.jsonl", ROW)
    return lambda name="out": train_on_dialogues(dialogues, tmp_path / name, model, epochs=1).out


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        # An import would leave its bytecode cut short.
        with patch("sys.dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_training_of_one_step_changes_the_weights(train, tmp_path):
    assert weights(train()) != weights(tmp_path / "tiny")


def test_the_tuned_model_keeps_its_attention_cache_and_is_as_readable_as_its_config(train):
    folder = train()
    assert json.loads((folder / "config.json").read_text())["use_cache"] is True
    files = ("config.json", "model.safetensors", "adapter/adapter_model.safetensors")
    assert len({(folder / name).stat().st_mode for name in files}) == 1


@pytest.mark.parametrize("side", [16, 64])
def test_the_config_has_the_processors_tile_size_and_the_model_sees_what_it_saw(side, tmp_path, write):
    # vLLM stops at a tile whose size is not the config's.
    size = {"longest_edge": side}
    base = ModelSettings(
        model=write_tiny_model(tmp_path / "tiny"), processor={"size": size, "max_image_size": size}
    )
    out = train_on_dialogues(write("dialogues.jsonl", ROW), tmp_path / "out", base, learning_rate=1e-12).out
    assert json.loads((out / "config.json").read_text())["vision_config"]["image_size"] == side

    def logits(settings):
        loaded, image = load(settings), Image.linear_gradient("L").convert("RGB")
        inputs = loaded.processor(text="<image>Hi", images=[image], return_tensors="pt")
        return loaded.model(**inputs).logits[0, -1].tolist()

    assert logits(ModelSettings(model=str(out))) == pytest.approx(logits(base), abs=1e-5)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_model_whose_files_were_deleted_is_trained_again(train, name):
    folder = train()
    before = weights(folder)
    (folder / name).unlink()
    assert weights(train()) == before and (folder / name).exists()


# These stop the writing of a checkpoint's adapter, of its optimizer, and of the merged model.
@pytest.mark.parametrize("kilobytes", [8, 20, 60])
def test_a_failed_write_is_explained_and_the_same_command_resumes(train, evolve_cli, tmp_path, kilobytes):
    expected = weights(train("unbroken"))
    options = ["--model", tmp_path / "tiny", "--out", tmp_path / "out", "--epochs", "1"]
    with files_of_at_most(kilobytes * 1024):
        status, result, _ = evolve_cli("describe", "train", tmp_path / "dialogues.jsonl", *options)
    assert status == 1 and "Free some space" in result["error"]
    assert weights(train()) == expected
