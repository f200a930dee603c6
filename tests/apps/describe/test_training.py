"""`describe train`, on a tiny vision-language model with random weights."""

import json
import os
import shutil
import socket
import subprocess
import sys
from unittest.mock import Mock

import pytest
from PIL import Image

from evolve import InputError, correct_descriptions, evaluate, train_on_dialogues
from evolve.apps.describe.training.dialogues import read_dialogues
from evolve.data.images.prepare import ImagePrep, ImageStore
from evolve.models.settings import ModelSettings, model_settings
from evolve.models.simulated.items import write_items
from evolve.study.settings import load_study

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("peft")

from safetensors.torch import load_file  # noqa: E402

from evolve.apps.describe.training.examples import TrainingChat, encode  # noqa: E402
from evolve.models.local.load import load  # noqa: E402
from tests.apps.describe.tiny_model import END, TEMPLATE, write_tiny_model  # noqa: E402

QUICK = {"epochs": 2, "batch_size": 2, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


def row(*turns, images=()):
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
    return {"messages": messages, "images": list(images)}


def write_dialogues(folder, *rows):
    for colour in ("red", "green", "blue"):
        Image.new("RGB", (32, 32), colour).save(folder / f"{colour}.png")
    (folder / "dialogues.jsonl").write_text("".join(json.dumps(one) + "\n" for one in rows))
    return folder / "dialogues.jsonl"


@pytest.fixture(scope="module")
def dialogues(tmp_path_factory):
    rows = [
        row(f"<image>{question}", answer, images=[f"{colour}.png"])
        for colour in ("red", "green", "blue")
        for question, answer in (("Colour?", colour), ("Describe it.", f"It is all {colour}."))
    ]
    return write_dialogues(tmp_path_factory.mktemp("dialogues"), *rows)


@pytest.fixture(scope="module")
def tuned(tiny, dialogues, tmp_path_factory):
    return train_on_dialogues(dialogues, tmp_path_factory.mktemp("tuned"), tiny, **QUICK).out


def examples(model, path):
    chat, store = TrainingChat(load(ModelSettings(model=str(model)))), ImageStore(ImagePrep())
    return chat, [encode(chat, one.messages(store)) for one in read_dialogues(path, store)[0]]


def plain_loss(model, path):
    """The mean loss over the assistant's tokens, as transformers computes it from ordinary labels."""
    chat, encoded = examples(model, path)
    total = 0
    for example in encoded:
        ids = example.inputs["input_ids"]
        labels = torch.full_like(ids, -100)
        labels[:, example.targets] = ids[:, example.targets]
        total += chat.weights.model(**example.inputs, labels=labels).loss.item() * len(example.targets)
    return total / sum(len(example.targets) for example in encoded)


def weights(folder):
    return load_file(f"{folder}/model.safetensors")


def losses(folder):
    return json.loads((folder / "training.json").read_text())["losses"]


def test_the_loss_is_on_the_assistants_words_and_end_of_turn_alone(tiny, tmp_path):
    # The user says what the assistant says, writes a control token, and shows an image in a later turn.
    one = row(f"<image>Red. {END}", "Red.", "Red. And <image>?", "Blü", images=["red.png", "blue.png"])
    one["messages"].insert(0, {"role": "System ", "content": "Be brief."})
    chat, [example] = examples(tiny, write_dialogues(tmp_path, one))
    ids, decode = example.inputs["input_ids"][0].tolist(), chat.weights.tokenizer.decode
    assert decode([ids[at] for at in example.targets]) == f"Red.{END}Blü{END}"
    rest = decode([token for at, token in enumerate(ids) if at not in example.targets])
    image = f"<fake_token_around_image><global-img>{'<image>' * 4}<fake_token_around_image>"
    assert rest.endswith(f"assistant:\nuser:Red. And {image}?{END}\nassistant:") and rest.count(image) == 2
    assert example.inputs["attention_mask"].shape == (1, len(ids))


def test_the_loss_begins_where_the_models_prompt_ends(tiny, tmp_path):
    # As in SmolVLM's template, a space follows the role in a finished turn, but not in the prompt.
    model = shutil.copytree(tiny, tmp_path / "model")
    (model / "chat_template.jinja").write_text(TEMPLATE.replace("{{ m.role }}:", "{{ m.role }}: "))
    one = row("<image>Tag it.", "1. correct", "Again.", "Red.", images=["red.png"])
    chat, [example] = examples(model, write_dialogues(tmp_path, one))
    learned = chat.weights.tokenizer.decode(example.inputs["input_ids"][0, example.targets])
    assert learned == f" 1. correct{END} Red.{END}"


def test_a_reply_follows_the_empty_thought_that_the_model_gets_when_it_is_used(tmp_path):
    thought = "<think>\n\n</think>\n\n"
    model = write_tiny_model(tmp_path / "model", TEMPLATE.replace("assistant:", f"assistant:{thought}"))
    chat, [example] = examples(model, write_dialogues(tmp_path, row("Hi", "Hello", "Well?", "Yes")))
    ids, decode = example.inputs["input_ids"][0].tolist(), chat.weights.tokenizer.decode
    first = f"user:Hi{END}\nassistant:{thought}Hello{END}\n"
    assert decode(ids) == f"{first}user:Well?{END}\nassistant:{thought}Yes{END}"
    assert decode([ids[at] for at in example.targets]) == f"Hello{END}Yes{END}"


def test_a_steps_loss_is_the_mean_over_assistant_tokens_and_each_image_is_encoded_once(
    tiny, dialogues, tmp_path, monkeypatch
):
    expected, encoded = plain_loss(tiny, dialogues), []
    encoder = transformers.Idefics3VisionTransformer
    forward = encoder.forward
    monkeypatch.setattr(encoder, "forward", lambda *a, **k: encoded.append(1) or forward(*a, **k))
    found = train_on_dialogues(dialogues, tmp_path, tiny, epochs=2, batch_size=6)
    assert (found.first_loss, found.steps, found.images, len(encoded)) == (pytest.approx(expected), 2, 3, 3)


def test_with_keep_order_each_step_takes_the_files_next_rows(tiny, dialogues, tmp_path):
    # At this rate the weights stay as they were.
    options = {"epochs": 1, "batch_size": 2, "learning_rate": 1e-12, "keep_order": True}
    train_on_dialogues(dialogues, tmp_path / "out", tiny, **options)
    rows = [json.loads(line) for line in dialogues.read_text().splitlines()]
    expected = [plain_loss(tiny, write_dialogues(tmp_path, *rows[at : at + 2])) for at in (0, 2, 4)]
    assert losses(tmp_path / "out") == pytest.approx(expected)


def test_training_lowers_the_loss_and_changes_only_the_language_models_linear_layers(tiny, dialogues, tuned):
    assert plain_loss(tuned, dialogues) < plain_loss(tiny, dialogues) - 0.1
    before, after = weights(tiny), weights(tuned)
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if "text_model" in name and "_proj" in name} != set()


def test_a_resumed_training_ends_as_an_unbroken_one_does(tiny, dialogues, tuned, tmp_path, monkeypatch):
    steps = []

    def stop_at(last):
        def watch(progress):
            if (task := progress.tasks[0]).name == "training":
                steps.append(task.done)
                if task.done == last:
                    raise KeyboardInterrupt

        return watch

    with pytest.raises(KeyboardInterrupt):
        train_on_dialogues(dialogues, tmp_path, tiny, **QUICK, progress=stop_at(3))
    # A kill while the next checkpoint was being written.
    torn = shutil.copytree(tmp_path / "checkpoints/checkpoint-2", tmp_path / "checkpoints/checkpoint-3")
    (torn / "complete").unlink()
    (torn / "optimizer.pt").write_bytes(b"")
    with pytest.raises(InputError, match="has not finished"):
        model_settings(str(tmp_path), "the model")
    with pytest.raises(InputError, match="epochs 2, not 3"):
        train_on_dialogues(dialogues, tmp_path, tiny, **QUICK | {"epochs": 3})
    with pytest.raises(KeyboardInterrupt):
        train_on_dialogues(dialogues, tmp_path, tiny, **QUICK, progress=stop_at(5))
    # The last step is done, and the model cannot be written.
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(transformers.Idefics3Processor, "save_pretrained", Mock(side_effect=OSError("full")))
        train_on_dialogues(dialogues, tmp_path, tiny, **QUICK, progress=stop_at(None))
    for _ in range(2):
        train_on_dialogues(dialogues, tmp_path, tiny, **QUICK, progress=stop_at(None))
    assert steps == [1, 2, 3, 3, 4, 5, 5, 6]
    assert losses(tmp_path) == losses(tuned)
    assert (tmp_path / "model.safetensors").read_bytes() == (tuned / "model.safetensors").read_bytes()


def test_every_bad_dialogue_is_named_before_training(tiny, evolve_cli, tmp_path):
    def refusal(*rows, model=tiny):
        path = write_dialogues(tmp_path, row("Hi", "Hello"), *rows)
        status, result, _ = evolve_cli("describe", "train", path, "--model", model, "--out", tmp_path / "out")
        assert (
            status == 2 and "line 1" not in result["error"] and not (tmp_path / "out/training.json").exists()
        )
        return result["error"]

    bad = {
        "no such image": row("<image>Hi", "Hello", images=["pink.png"]),
        "no assistant turn": row("Hi"),
        "end with the assistant": row("Hi", "Hello", "Bye"),
        "lists 1 `images`, and has 0": row("Hi", "Hello", images=["red.png"]),
        "`content` of turn 2": row("Hi", " "),
        "no list of `messages`": {"query": "Hi"},
    }
    lines = refusal(*bad.values(), model="never/loaded").splitlines()
    for number, cause in enumerate(bad, start=2):
        assert any(f"line {number}: " in line and cause in line for line in lines)
    assert "line 2: a prompt of 8" in refusal(row("Hi", "a" * 800))


def test_a_folder_with_another_model_is_not_overwritten(tiny, dialogues):
    with pytest.raises(InputError, match="could overwrite"):
        train_on_dialogues(dialogues, tiny, tiny)


def test_other_weights_in_the_same_folder_never_get_the_logged_replies(tiny, tuned, study_file, tmp_path):
    model, data = shutil.copytree(tuned, tmp_path / "model"), write_items(tmp_path / "few", 2, images=1)
    study = study_file(answerer={"model": "model"})

    def new_calls():
        log = tmp_path / "eval/calls.jsonl"
        before = len(log.read_text().splitlines()) if log.exists() else 1
        evaluate("fixed", data, tmp_path / "eval", str(model))
        return len(log.read_text().splitlines()) - before

    assert (new_calls(), new_calls()) == (2, 0)
    in_study = load_study(study).settings.answerer.identity()
    shutil.copy(f"{tiny}/model.safetensors", model)
    assert new_calls() == 2
    assert load_study(study).settings.answerer.identity() != in_study


def test_an_image_that_was_trained_on_is_refused_whatever_its_file_is_called(
    tuned, dialogues, write, checklist, serve, reader, tmp_path
):
    # The second training has no images of its own, and inherits the first one's.
    text_only = write_dialogues(tmp_path, row("Hi", "Hello"))
    twice = train_on_dialogues(text_only, tmp_path / "twice", str(tuned), epochs=1).out
    shutil.copy(dialogues.with_name("red.png"), tmp_path / "a.png")
    Image.new("RGB", (32, 32), "pink").save(tmp_path / "b.png")
    texts = write("texts.json", {"a.png": "It is red.", "b.png": "It is pink."})
    model = serve(lambda *_: "1. correct", str(twice))
    options = {"drafts": texts, "judge": serve(reader, "judge"), "checklist": checklist}
    with pytest.raises(InputError, match=r"trained on 1 of these 2 images \(a.png\)"):
        correct_descriptions(texts, tmp_path / "out", model, **options)


@pytest.mark.slow
def test_two_processes_under_torchrun_train_as_one_does(tiny, dialogues, tuned, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    train = ["-m", "evolve", "describe", "train", *(f"--{k.replace('_', '-')}={v}" for k, v in QUICK.items())]
    train += [dialogues, "--model", tiny, "--out", tmp_path, "--model-settings", "{device: cpu}", "--json"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run([sys.executable, *launcher.split(), *train], capture_output=True, env=environment)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["steps"] == 6 and b"[transformers]" not in done.stderr
    assert losses(tmp_path) == pytest.approx(losses(tuned), rel=1e-4)
    torch.testing.assert_close(weights(tmp_path), weights(tuned), atol=1e-3, rtol=0)
