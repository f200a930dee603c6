"""Tunes SmolVLM-256M to write and to correct descriptions of drawn pictures, and compares the results.

    python analysis/describe.py DIR [STEP...]

The steps are data, train, dev, compare, judge, novel and swap. The default is all of these, and each resumes.
A further step, served, needs `vllm serve DIR/corrector --served-model-name corrector-served` at
$EVOLVE_VLLM_URL. analysis/apps.md has the method and the figures.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from random import Random
from typing import Any

from PIL import Image, ImageColor, ImageDraw, ImageFont

from evolve import export_dialogues
from evolve.config.yaml import dump_yaml
from evolve.study.demo_data import COLOURS

MODEL, JUDGE = "HuggingFaceTB/SmolVLM-256M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"
SIDE = 256
SIZE = {"longest_edge": SIDE}
SETTINGS = json.dumps({"processor": {"do_image_splitting": False, "size": SIZE, "max_image_size": SIZE}})
IMAGES = {"train": 80, "dev": 12, "test": 80}
# The share of false sentences in the drafts that are scored.
FALSE_SHARE = 0.4
# The corrector's two trainings, as stages: the batches, the sentences in a draft, and the turns kept.
# Tagging is slow to learn and starts sooner on single sentences, and dialogues that stop after the tags cost
# less. After the first training the model tags, but its rewrites still copy the draft.
STAGES = {"tagger": ((80, 1, 2), (30, 3, 2), (40, 3, 4)), "corrector": ((100, 3, 4),)}
# Each topic's question, its categories, and the sentence that states one.
TOPICS = {
    "shape": ("What is the shape?", ["circle", "square", "triangle"], "{} is the shape."),
    "colour": ("What colour is the shape?", ["red", "green", "blue", "purple", "black"], "{} is the colour."),
    "word": ("Which word is written?", ["cat", "dog", "sun", "fish", "tree"], "{} is the word."),
}
SYSTEMS = ("corrected", "draft", "no_draft", "untuned", "writer", "writer_with_draft")
SCORING = ("--checklist", "shapes.yaml", "--train", "train/answers.json")
Facts = dict[str, str]


def draw(facts: Facts, random: Random) -> Image.Image:
    """Return a picture of the facts, with a random background, shade, size and position."""
    image = Image.new("RGB", (SIDE, SIDE), tuple(random.randint(236, 255) for _ in range(3)))
    pen, radius = ImageDraw.Draw(image), random.randint(96, 116)
    x, y = (SIDE // 2 + random.randint(-10, 10) for _ in range(2))
    fill = tuple(
        max(0, part + random.randint(-15, 15)) for part in ImageColor.getrgb(COLOURS[facts["colour"]])
    )
    left, top, right, bottom = x - radius, y - radius, x + radius, y + radius
    if facts["shape"] == "triangle":
        pen.polygon([(left, bottom), (x, top), (right, bottom)], fill=fill)
        y += radius // 2
    else:
        (pen.ellipse if facts["shape"] == "circle" else pen.rectangle)((left, top, right, bottom), fill=fill)
    font = ImageFont.load_default(random.randint(46, 56))
    pen.text((x, y), facts["word"], fill="white", font=font, anchor="mm", stroke_width=1)
    return image


def sentences(facts: Facts) -> list[str]:
    return [TOPICS[topic][2].format(value.title()) for topic, value in facts.items()]


def draft(facts: Facts, random: Random) -> Facts:
    """Return the facts with each, independently, replaced by another of its categories or kept.

    True and false values are both uniform, so a draft's text says nothing about which sentences are false.
    """
    return {
        topic: random.choice([other for other in TOPICS[topic][1] if other != value])
        if random.random() < FALSE_SHARE
        else value
        for topic, value in facts.items()
    }


def annotation(facts: Facts, drafted: Facts) -> dict[str, object]:
    true, stated = sentences(facts), sentences(drafted)
    spans = [{"text": text, "type": "correct" if text in true else "incorrect"} for text in stated]
    return {"original_text": " ".join(stated), "corrections": " ".join(true), "annotations": spans}


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=1))


def write_part(folder: Path, part: str) -> dict[str, Facts]:
    """Draw one part's pictures, write their true answers and one draft for each, and return the facts."""
    random, place = Random(part), folder / part
    (place / "images").mkdir(parents=True, exist_ok=True)
    known = {
        f"{part}-{number:03}.png": {topic: random.choice(TOPICS[topic][1]) for topic in TOPICS}
        for number in range(IMAGES[part])
    }
    for name, facts in known.items():
        draw(facts, random).save(place / "images" / name)
    write_json(place / "answers.json", {name: {"answers": facts} for name, facts in known.items()})
    drafted = {name: draft(facts, random) for name, facts in known.items()}
    write_json(place / "drafts.json", {name: annotation(known[name], drafted[name]) for name in known})
    write_json(place / "stated.json", {name: {"answers": facts} for name, facts in drafted.items()})
    return known


def data(folder: Path) -> None:
    """Write the pictures, the checklist and the training dialogues."""
    known = {part: write_part(folder, part) for part in IMAGES}
    questions = [{"id": key, "question": topic[0], "categories": topic[1]} for key, topic in TOPICS.items()]
    prompt, checklist = "Describe the shape, its colour, and the word on it.", folder / "shapes.yaml"
    checklist.write_text(dump_yaml({"prompt": prompt, "max_tokens": 48, "questions": questions}))
    random, path = Random("drafts"), folder / "train/batch.json"
    for name, stages in STAGES.items():
        dialogues = []
        for length, turns in (stage for batches, *stage in stages for _ in range(batches)):
            # An annotations file holds one draft for each image, so several are exported and joined.
            for annotations in balanced_batch(known["train"], length, random):
                write_json(path, annotations)
                exported = export_dialogues(path, folder / "dialogues", checklist=checklist)
                dialogues += [
                    r | {"messages": r["messages"][:turns]} for r in rows(exported.tag_then_correct_file)
                ]
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in dialogues))
    export_dialogues(folder / "train/drafts.json", folder / "dialogues", checklist=checklist)


def balanced_batch(known: dict[str, Facts], length: int, random: Random) -> Iterator[dict[str, object]]:
    """Yield four annotation sets, each with a draft for two pictures that differ in every fact.

    A false sentence states the other picture's fact. Within the eight dialogues, neither a picture, nor a
    sentence, nor another sentence's tag predicts a tag. Only comparing sentence and picture lowers the loss.
    """
    pairs = [(a, b) for a, b in combinations(known, 2) if all(known[a][t] != known[b][t] for t in TOPICS)]
    drafts: list[tuple[tuple[str, str], dict[str, bool]]]
    if length == 1:
        chosen = zip(random.sample(pairs, 2), random.sample(list(TOPICS), 2), strict=True)
        drafts = [(pair, {topic: false}) for pair, topic in chosen for false in (False, True)]
    else:
        pair, flips = random.choice(pairs), [random.randrange(2) for _ in TOPICS]
        drafts = [
            (pair, {topic: bit != flip for topic, bit, flip in zip(TOPICS, pattern, flips, strict=True)})
            for pattern in ((0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0))
        ]
    for pair, is_false in drafts:
        yield {
            own: annotation(known[own], {t: known[other if is_false[t] else own][t] for t in is_false})
            for own, other in (pair, pair[::-1])
        }


def evolve(folder: Path, *words: str) -> None:
    subprocess.run([sys.executable, "-m", "evolve", "describe", *words], cwd=folder, check=True)


def train(folder: Path) -> None:
    base = ["--model", MODEL, "--model-settings", SETTINGS]
    ordered = ["--epochs", "1", "--batch-size", "8", "--learning-rate", "4e-4", "--keep-order"]
    evolve(folder, "train", "tagger.jsonl", *base, *ordered, "--out", "tagger")
    evolve(folder, "train", "corrector.jsonl", "--model", "tagger", *ordered, "--out", "corrector")
    writer = ["--epochs", "2", "--batch-size", "4", "--learning-rate", "4e-4"]
    evolve(folder, "train", "dialogues/plain.jsonl", *base, *writer, "--out", "writer")


def correct(folder: Path, out: str, *options: str, part: str = "test") -> None:
    files = ["--references", f"{part}/answers.json", "--drafts", f"{part}/drafts.json"]
    models = ["--model", "corrector", "--judge", JUDGE]
    evolve(folder, "correct", *files, *SCORING, *models, *options, "--out", out)


def dev(folder: Path) -> None:
    """Try the corrector on the development pictures. Change the training by these results alone."""
    correct(folder, "tried", part="dev")


def compare(folder: Path) -> None:
    correct(folder, "compared", "--writer", "writer", "--untuned", MODEL, "--untuned-settings", SETTINGS)


def rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def judge(folder: Path) -> None:
    """Measure the judge on the drafts, whose content is known, and score every system without a judge."""
    known = ["--references", "test/stated.json", "--checklist", "shapes.yaml"]
    evolve(folder, "score", "compared/categories/draft.jsonl", *known)
    true = ["--references", "test/answers.json", *SCORING]
    # Scored alone, these two keep the answers on which the judge failed only for another system.
    evolve(folder, "score", *(f"compared/categories/{name}.jsonl" for name in ("corrected", "draft")), *true)
    (folder / "keywords").mkdir(exist_ok=True)
    for name in SYSTEMS:
        texts = {row["image"]: row["description"] for row in rows(folder / f"compared/{name}.jsonl")}
        write_json(folder / f"keywords/{name}.json", {image: keywords(text) for image, text in texts.items()})
    evolve(folder, "score", *(f"keywords/{name}.json" for name in SYSTEMS), *true)


def keywords(text: str) -> list[dict[str, object]]:
    """Return, for each topic, the first of its categories that the text has as a word."""
    words = re.findall(r"[a-z]+", text.lower())
    return [
        {"question": topic, "categories": [word for word in words if word in TOPICS[topic][1]][:1]}
        for topic in TOPICS
    ]


def novel(folder: Path) -> None:
    """Score the corrector on the test pictures whose three facts no training picture has together."""
    seen, test, drafts = (
        json.loads((folder / f"{name}.json").read_text())
        for name in ("train/answers", "test/answers", "test/drafts")
    )
    names = [name for name, facts in test.items() if facts not in seen.values()]
    (folder / "novel").mkdir(exist_ok=True)
    write_json(folder / "novel/answers.json", {name: test[name] for name in names})
    write_json(folder / "novel/drafts.json", {name: drafts[name] for name in names})
    start_from_log(folder, "novel/out")
    correct(folder, "novel/out", "--images", "test/images", part="novel")


def swap(folder: Path) -> None:
    """Correct the same drafts, each with the next one's picture."""
    pictures = sorted((folder / "test/images").iterdir())
    (folder / "test/swapped").mkdir(exist_ok=True)
    for picture, following in zip(pictures, [*pictures[1:], pictures[0]], strict=True):
        shutil.copy(following, folder / "test/swapped" / picture.name)
    start_from_log(folder, "swapped")
    correct(folder, "swapped", "--images", "test/swapped")


def start_from_log(folder: Path, out: str) -> None:
    """Give a new output folder the comparison's call log, so that the judge's replies are reused."""
    if not (folder / out).exists():
        (folder / out).mkdir()
        shutil.copy(folder / "compared/calls.jsonl", folder / out)


def served(folder: Path) -> None:
    """Compare the texts and tags of `corrector` on the server at $EVOLVE_VLLM_URL with those in process."""
    start_from_log(folder, "served")
    # Under the folder's name, the replies would come from the log.
    correct(folder, "served", "--model", "corrector-served", "--url", os.environ["EVOLVE_VLLM_URL"])
    for name in ("draft", "corrected", "no_draft"):
        own, other = (rows(folder / out / f"{name}.jsonl") for out in ("compared", "served"))
        print(f"{name}: {sum(a == b for a, b in zip(own, other, strict=True))} of {len(own)} rows are equal")


STEPS = {step.__name__: step for step in (data, train, dev, compare, judge, novel, swap, served)}

if __name__ == "__main__":
    for name in sys.argv[2:] or list(STEPS)[:-1]:
        STEPS[name](Path(sys.argv[1]))
