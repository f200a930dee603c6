"""Drawing the practice questions: coloured shapes, spread over two or three images."""

import json
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw

from evolve.data.files import write_whole
from evolve.data.items import LETTERS
from evolve.errors import InputError

SIDE = 256
COLOURS = {
    "red": "#e01818",
    "green": "#18a030",
    "blue": "#1840e0",
    "yellow": "#f5dc00",
    "purple": "#8820b8",
    "orange": "#ff8800",
    "black": "#000000",
    "pink": "#ff90c8",
}
SHAPES = ("circle", "square", "triangle")

# The colour and the shape in each image.
Scene = list[tuple[str, str]]
# The kind, the question, the right option and three wrong ones.
Question = tuple[str, str, str, list[str]]


def write_shapes(folder: Path, count: int = 96, seed: int = 0) -> Path:
    """Write `count` questions and their images into `folder`, and return the path of items.jsonl.

    Every four questions share a scene, which is their group, and have each letter right once.
    """
    if count < 1:
        raise InputError(f"cannot draw {count} questions; ask for 1 or more")
    rows: list[dict[str, object]] = []
    while len(rows) < count:
        number = len(rows) // 4
        random, group = Random(f"{seed}/{number}"), f"scene-{number + 1:02}"
        size = 3 if number % 4 == 3 else 2
        scene = list(zip(random.sample(list(COLOURS), size), random.sample(SHAPES, size), strict=True))
        images = [f"images/{group}-{i + 1}.png" for i in range(size)]
        for path, (colour, shape) in zip(images, scene, strict=True):
            write_whole(folder / path, _draw(colour, shape, random))
        golds = random.sample(range(4), 4)
        for (kind, question, right, wrong), gold in zip(_questions(scene, random), golds, strict=True):
            options = [*wrong[:gold], right, *wrong[gold:]]
            asked = {"question": question, "options": options, "answer": LETTERS[gold], "images": images}
            rows.append({"id": f"{group}-{kind}", **asked, "group": group, "kind": kind})
    write_whole(folder / "items.jsonl", "".join(json.dumps(row) + "\n" for row in rows[:count]))
    return folder / "items.jsonl"


def _questions(scene: Scene, random: Random) -> Iterator[Question]:
    """The options of a question are alike in every way but truth, so the text alone gives nothing away."""
    shown = [colour for colour, _ in scene]
    absent = [colour for colour in COLOURS if colour not in shown]

    def others(colour: str) -> list[str]:
        wrong = [other for other in shown if other != colour]
        return random.sample(wrong + random.sample(absent, 3 - len(wrong)), 3)

    present = random.sample(shown, 2)
    (a, b), (c, d) = present, random.sample(absent, 2)
    pairs = random.sample([f"{a} and {d}", f"{c} and {b}", f"{c} and {d}"], 3)
    yield "pair", "Which two colours appear in the images?", f"{a} and {b}", pairs
    yield "present", "Which colour appears in one of the images?", a, random.sample(absent, 3)
    colour, shape = random.choice(scene)
    yield "shape", f"What colour is the {shape}?", colour, others(colour)
    place = random.choice([i for i, (other, _) in enumerate(scene) if other != colour])
    yield "place", f"What colour is the shape in image {place + 1}?", shown[place], others(shown[place])


def _draw(colour: str, shape: str, random: Random) -> bytes:
    width = random.randint(130, 200)
    left, top = (random.randint(10, SIDE - width - 10) for _ in range(2))
    right, bottom = left + width, top + width
    image = Image.new("RGB", (SIDE, SIDE), "white")
    pen = ImageDraw.Draw(image)
    if shape == "triangle":
        pen.polygon([(left, bottom), (right, bottom), (left + width // 2, top)], fill=COLOURS[colour])
    else:
        (pen.ellipse if shape == "circle" else pen.rectangle)(
            (left, top, right, bottom), fill=COLOURS[colour]
        )
    file = BytesIO()
    image.save(file, "PNG")
    return file.getvalue()
