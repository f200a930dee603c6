"""Seeded fuzzing: whatever a parser is given, it returns a usable value or raises one of our own errors.

Each test mutates valid inputs, so that it gets past the first check. `-m slow` runs many more rounds.
The reader of a server's responses is fuzzed beside its other tests.
"""

import asyncio
import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from random import Random

import pytest

import evolve
from evolve.apps.convert import distractors, replies
from evolve.apps.describe import dialogue, sentences
from evolve.apps.describe.checklist import load_checklist
from evolve.apps.describe.entries import read_entries
from evolve.apps.probe.task import load_task
from evolve.config.yaml import dump_yaml, parse_yaml
from evolve.data.images.picture import Picture
from evolve.data.reader import read_items
from evolve.data.split.manifest import read_split, write_split
from evolve.data.v1 import replies as answers_v1
from evolve.errors import EvolveError
from evolve.models.calllog import CallLog, read_reply
from evolve.models.parsing import answers
from evolve.models.parsing.json import Malformed, ask_json
from evolve.models.types import Call, Message, Reply
from evolve.proposers.patches import apply_patch, block_text, closed_part, kind_of, lacks_opening
from evolve.records.folder import open_study
from evolve.records.jsonl import encode_line
from evolve.records.lease import read_heartbeat
from evolve.rules.base import Question
from evolve.rules.registry import RULES, load_strategy, parse_block
from evolve.slurm import commands
from evolve.study.settings import load_study
from evolve.study.status import study_status

STORED = Path(__file__).parent / "stored/v1"
PIECES = [
    *" \t\n\r\0\x1b\x85\xa0\u2028\ufeff\"'`#:-,.[]{}<>=&*!|%@\\é²٣İ😀",
    *("\n  ", "\n- ", ": ", "\n---\n", "\r\n", "```", "=======\n", "<<<<<<< SEARCH\n", ">>>>>>> REPLACE\n"),
    *("<think>", "</think>", "{n}", "{total}", "{0.__class__}", "&a ", "*a", "<<: ", "!!int ", "? "),
    *("null", "NaN", "-1", "1e999", "\\ud800", "9" * 5000, " " * 4000, "[" * 2000, "." * 4000),
]
VALUES = [
    None,
    True,
    0,
    -1,
    0.5,
    2**63,
    10**30,
    1e308,
    "",
    " ",
    "x",
    "\0",
    "../x",
    "~x",
    "\ud800",
    "x" * 5000,
]
VALUES += [[], {}, [[]], [None], [0], ["x"], [{}], {"x": None}]


@pytest.fixture(params=[60, pytest.param(1000, marks=pytest.mark.slow)])
def fuzz(request):
    def run(parse, samples, errors=EvolveError):
        """Gives `parse` each sample, and then mutations of their characters or JSON values."""
        rng, results = Random(0), Counter()
        for sample in samples:
            parse(sample if isinstance(sample, str) else json.dumps(sample))
        for _ in range(request.param):
            sample = rng.choice(samples)
            if isinstance(sample, str) or rng.random() < 0.3:
                text = changed_text(sample if isinstance(sample, str) else json.dumps(sample), rng)
            else:
                text = json.dumps(changed_value(sample, rng))
            try:
                parse(text)
                results["read"] += 1
            except errors as error:
                results["refused"] += 1
                assert str(error)
            except Exception as error:
                error.add_note(f"The input was {text!r:.3000}")
                raise
        return results

    return run


def changed_text(text, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randint(0, len(text))
        end = start + rng.choice([0, 0, 1, 5, 40])
        text = text[:start] + rng.choice([rng.choice(PIECES)] * 3 + ["", text[start:end] * 2]) + text[end:]
    return text[: rng.randint(0, len(text))] if rng.random() < 0.1 else text


def changed_value(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return (
            changed_text(value, rng) if isinstance(value, str) and rng.random() < 0.4 else rng.choice(VALUES)
        )
    copy = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del copy[key]
    else:
        copy[key] = changed_value(value[key], rng)
    return copy


def written(path, text):
    path.write_bytes(text.encode())
    return path


def use(block):
    """A strategy that was accepted can be stored and read back, and its templates can be filled in."""

    async def ask(call):
        call.key("model")
        return Reply("A", (-1.0,) * (call.letters or len(call.words or call.continuations)) or None)

    encode_line(block.plain())
    assert parse_block(parse_yaml(block_text(block), "again"), "again").hash() == block.hash()
    if not block.needs_fit:
        asyncio.run(block.decide(Question("Which?", ("a", "b"), (Picture("p", b""),) * 2, {}, (0, 1)), ask))


@pytest.mark.parametrize("rule", ["order_vote", "pipeline"])
def test_patches(fuzz, rule):
    def parse(text):
        assert kind_of(text) in ("diff", "full")
        assert lacks_opening(text) in (True, False)
        assert len(closed_part(text)) <= len(text)
        try:
            use(apply_patch(parent, text))
        except EvolveError as error:
            encode_line({"error": str(error)})
            raise

    parent = load_strategy(rule)
    whole = block_text(parent)
    edits = [
        f"<<<<<<< SEARCH\n{line}\n=======\n{line}\n>>>>>>> REPLACE" for line in [whole, *whole.splitlines()]
    ]
    assert fuzz(parse, [*edits, *[f"```yaml\n{whole}```"] * 4]).keys() == {"read", "refused"}


def test_strategies(fuzz, tmp_path):
    blocks = [load_strategy(rule).plain() for rule in RULES]
    reading = {"score": "verify", "frames": "each", "views": 1, "think": {"samples": 2}}
    blocks += [load_strategy("pipeline").plain() | {"readings": [{}, reading], "stop_at": 0.9}] * 3
    samples = [*blocks, *map(dump_yaml, blocks)]
    assert len(fuzz(lambda text: use(load_strategy(written(tmp_path / "s.yaml", text))), samples)) == 2


def test_study_files(fuzz, tmp_path):
    study = {
        "data": {"path": "items.jsonl", "encoding": "utf-8"},
        "answerer": {"model": "m", "url": ["http://127.0.0.1:1/v1"], "patience": 1, "processor": {"a": 1}},
        "proposer": {"model": "p", "serve": {"gpus": 1}},
        "models": {"large": {"model": "l", "price": 2}},
        "split": {"seed": 1},
        "strategies": ["fixed", {"use": {"rule": "order_vote", "views": 3}, "name": "v", "mini": 9}],
        "seeds": [0, 1],
        "budgets": [5],
        "search": {"islands": 2, "race": [0.5], "archive": 4, "space": {"models": ["large"]}},
        "images": {"max_side": 64},
        "slurm": {"time": "1-02:00:00", "options": ["--qos=a b"], "memory": "4G"},
        "max_refused": 1,
        "folder": ".",
        "name": "n",
    }

    def parse(text):
        encode_line(load_study(written(tmp_path / "study.yaml", text)).settings.model_dump(mode="json"))

    assert len(fuzz(parse, [study, study, dump_yaml(study)])) == 2


def test_yaml_that_we_write_reads_back_unchanged(fuzz):
    def parse(text):
        assert parse_yaml(dump_yaml({"key": text}), "text") == {"key": text}

    assert fuzz(parse, ["Answer: A", "Look.\nThen pick.\n", "1", "null"], errors=())["read"]


@pytest.mark.parametrize(
    "name", ["study.json", "items.jsonl", "journal.jsonl", "calls.jsonl", "pulse.json", "call-count.json"]
)
def test_the_files_of_a_studys_folder(fuzz, tmp_path, name):
    folder = shutil.copytree(STORED / "out", tmp_path / "out")
    run = folder / "runs/order_vote/seed-0"
    path = (folder if (folder / name).exists() else run) / name
    own = {
        "pulse.json": {"state": "failed", "host": "h", "pid": 1, "time": 1.0, "error": "e"},
        "call-count.json": {"calls": 1, "log_version": 1, "unrepaired": None},
    }

    def parse(text):
        written(path, text)
        if name in ("calls.jsonl", "call-count.json"):
            log = CallLog(run / "calls.jsonl")
            assert log.version in (1, 2, 3)
            assert all(read_reply(line) for line in log.lines.values())
        else:
            read_heartbeat(run)
            study_status(open_study(folder).folder.path)

    if name in own:
        sample = {"format": f"vqa-evolve/{path.stem}", "version": 1} | own[name]
    else:
        lines = path.read_text().splitlines(keepends=True)
        # A list of items that is cut short is refused, so that one stays whole.
        text = "".join(lines if name in ("study.json", "items.jsonl") else lines[:4])
        sample = json.loads(text) if name == "study.json" else text
    assert fuzz(parse, [sample]).total()


def test_split_manifests(fuzz, tmp_path):
    items = read_items(STORED / "data/items.jsonl")
    ours = json.loads((STORED / "out/split.json").read_text())
    paper = {"splits": ours["splits"], "stats": {"holdout": {"answer_distribution": {"A": 1}}}}

    def parse(text):
        split = read_split(written(tmp_path / "split.json", text), items)
        assert not set(split.pool) & set(split.test)
        write_split(tmp_path / "again.json", split)

    assert len(fuzz(parse, [ours, paper])) == 2


def test_the_output_of_slurm(fuzz, monkeypatch, tmp_path):
    def parse(text):
        for status in (0, 1):
            done = subprocess.CompletedProcess([], status, text, text)
            monkeypatch.setattr(subprocess, "run", lambda *_, done=done, **__: done)
            try:
                assert all(job in text for job in commands.queued(["name"]))
                job = commands.submit("", tmp_path, "log")
                assert (status, job.isascii(), job.isdigit()) == (0, True, True)
            except EvolveError as error:
                assert len(str(error)) < 1000

    assert fuzz(parse, ["17\n", "sbatch: warning: 3 nodes\n17;cluster\n"])["read"]


@pytest.mark.parametrize("shape", [replies.drafts(1, 40, 40), replies.picks(2, 3), replies.findings(1, 40)])
def test_json_in_replies(fuzz, shape):
    def parse(text):
        async def ask(call):
            call.key("model")
            return Reply(text)

        encode_line(asyncio.run(ask_json(ask, Call((Message("user", ("?",)),)), shape)).model_dump())

    reply = {"distractors": [{"text": "a", "reason": "b"}], "picks": [1, 2]}
    reply["findings"] = [{"comment": "c", "verdict": "clearly wrong"}]
    reply = {key: reply[key] for key in shape.model_fields}
    assert len(fuzz(parse, [reply, f"Here:\n```json\n{json.dumps(reply)}\n```"], Malformed)) == 2


def test_the_text_of_distractors(fuzz):
    def parse(text):
        for other in distractors.unlabelled([text, "B. two"], "one"):
            distractors.rejection_reason(distractors.styled(other, "One."), "one", ["two"])
        distractors.rejection_reason(distractors.styled("two", text or "one"), text or "one", [])

    assert fuzz(parse, ["A. The left lung.", "(b) 3.5 cm", "None of the above"], errors=())["read"]


def test_descriptions_and_their_tags(fuzz):
    def parse(text):
        async def ask(call):
            return Reply(text)

        assert [*filter(str.isalpha, "".join(sentences.split(text)))] == [*filter(str.isalpha, text)]
        assert len(asyncio.run(dialogue.tag(ask, Picture("p", b""), ["One.", "Two."]))) == 2

    samples = ["1. correct\n2. hallucinated", 'A polyp, e.g. "flat".No blood!? 2. It is pink.']
    assert fuzz(parse, samples, errors=())["read"]


def test_files_of_descriptions(fuzz, tmp_path):
    span = {"text": "is red", "type": "incorrect", "start": 3}
    rows = [
        [
            {
                "image": "a.jpg",
                "description": "Red.",
                "answers": [{"question": "Colour?", "categories": ["red"]}],
            }
        ],
        {
            "a.jpg": {
                "original_text": "It is red. No polyp.",
                "annotations": {"3": span},
                "corrections": "No.",
            }
        },
        {"images": [{"path": "a.jpg"}], "question": "Colour?", "answer": "red"},
    ]

    def parse(text):
        encode_line(
            {name: entry.text for name, entry in read_entries(written(tmp_path / "d.json", text)).items()}
        )

    assert len(fuzz(parse, rows)) == 2


@pytest.mark.parametrize(
    ("load", "name"),
    [(load_checklist, "describe/endoscopy.yaml"), (load_task, "probe/tasks/macular-edema.yaml")],
)
def test_checklists_and_probe_tasks(fuzz, tmp_path, load, name):
    text = (Path(evolve.__file__).parent / "apps" / name).read_text()
    assert (
        len(fuzz(lambda text: load(written(tmp_path / "t.yaml", text)), [text, parse_yaml(text, name)])) == 2
    )


@pytest.mark.parametrize("reader", [answers, answers_v1])
def test_replies(fuzz, reader):
    def parse(text):
        for truncated in (False, True):
            assert reader.read_answer(text, ["a cyst", "3.5 cm", "both"], truncated=truncated) in (
                None,
                0,
                1,
                2,
            )

    samples = [
        "<think>A?</think>The answer is **(B)**.",
        '{"answer": "C"}',
        "A. no\nB. yes\n答案是 B",
        "a cyst",
    ]
    assert fuzz(parse, samples, errors=())["read"]


@pytest.mark.parametrize("name", ["q.jsonl", "q.csv"])
def test_question_sets(fuzz, tmp_path, name):
    listed = "Which?\nA. cyst\nB. mass\nAnswer with the letter."
    rows = [
        {
            "id": 1,
            "question": "Which?",
            "options": ["cyst", "mass"],
            "answer": "B",
            "group": "g",
            "x": {"y": 1},
        },
        {"question": "Which?", "choices": {"text": ["cyst", "mass"], "label": ["A", "B"]}, "answerKey": "A"},
        {"question": "Which?", "options": "['cyst', 'mass']", "answer": "mass"},
        {"question": listed, "answer": "B. mass"},
        {"conversations": [{"from": "human", "value": listed}, {"from": "gpt", "value": "B"}]},
    ]
    tables = [
        'id,question,A,B,answer\n1,"Which, of these?",cyst,mass,B\n',
        f'question;answer\n"{listed}";A\n',
    ]

    def parse(text):
        for item in read_items(written(tmp_path / name, text)):
            assert (item.answer in item.letters, len(item.options)) == (True, len(item.letters))
            encode_line([item.id, item.group, item.question, item.options, dict(item.metadata)])

    assert len(fuzz(parse, tables if name.endswith("csv") else rows)) == 2


@pytest.mark.parametrize("name", ["r.jsonl", "r.json", "r.csv"])
def test_result_files(fuzz, tmp_path, name):
    logged = {
        "doc_id": 0,
        "doc": {"id": "x", "choices": ["cyst", "mass"]},
        "target": "B",
        "resps": [["mass"]],
    }
    samples = {
        "r.jsonl": [
            {"id": "x", "group": "g", "gold": "A", "prediction": "B", "correct": False},
            {"doc_id": 0, "target": "1", "filtered_resps": [["-2", "False"], ["-1", "True"]], "acc": 1.0},
            {"doc_id": 0, "resps": ["B"], "set_acc": {"id": "x", "answer": "B", "parsed_pred": ["B"]}},
            logged,
        ],
        "r.json": [
            {"args": {"model": "m"}, "logs": [logged]},
            [{"id": 1, "correct": 1}, {"id": 2, "correct": 0}],
        ],
        "r.csv": ["index,A,B,answer,prediction\n1,cyst,mass,B,It is B.\n", "id,correct\n1,TRUE\n2,0\n"],
    }

    def parse(text):
        path = written(tmp_path / name, text)
        result = evolve.compare(path, path)
        assert (0 <= result.a <= 1, result.delta) == (True, 0)

    assert len(fuzz(parse, samples[name])) == 2


@pytest.mark.parametrize("unit", [" ", "\n", "!", "1. ", "<image ", "**", "not think ", "<think>"])
def test_a_long_run_of_one_piece_is_read_to_its_end(unit):
    """A reader whose time grew with the square of the length would stall the test."""
    run = unit * (45_000 // len(unit))
    for reader in (answers, answers_v1):
        assert reader.read_answer(f"x{run}x", ["a cyst", "a mass"]) in (None, 0, 1)
    assert sentences.split(f"{run}x")[-1].endswith("x")
    assert distractors.rejection_reason(f"x{run}x", "one", []) != "holds an image placeholder"
    with pytest.raises(EvolveError):
        apply_patch(load_strategy("fixed"), f"<<<<<<< SEARCH\n{run}?\n=======\n{run}\n>>>>>>> REPLACE")
