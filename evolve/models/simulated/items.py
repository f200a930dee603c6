"""Made-up items for the simulator, which needs to know the gold answer and nothing else."""

import json
from collections.abc import Sequence
from pathlib import Path
from random import Random

from PIL import Image

from evolve.data.items import LETTERS, Item

_MODALITIES = ("CT", "MRI", "X-ray")


def make_items(
    count: int,
    *,
    options: int = 4,
    group_size: int = 4,
    skew: Sequence[float] = (),
    seed: int = 0,
    classes: Sequence[str] = (),
) -> list[Item]:
    """`skew` weighs the gold letters; left out, they are even. With `classes`, all have these options."""
    options = len(classes) or options
    rng, letters = Random(seed), LETTERS[:options]
    return [
        Item(
            id=f"s{seed}-{n}",
            group=f"g{seed}-{n // group_size}",
            question=f"Which finding belongs to simulated case {seed}-{n}?",
            options=tuple(classes) or tuple(f"finding {n}{letter.lower()}" for letter in letters),
            letters=letters,
            answer=rng.choices(letters, skew)[0] if skew else letters[n % options],
            metadata={"modality": _MODALITIES[n // group_size % len(_MODALITIES)]},
        )
        for n in range(count)
    ]


def write_items(
    folder: Path,
    count: int,
    *,
    images: int = 0,
    options: int = 4,
    group_size: int = 4,
    skew: Sequence[float] = (),
    seed: int = 0,
    classes: Sequence[str] = (),
) -> Path:
    """Write `folder/items.jsonl`. The items of a group share `images` pictures of noise."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    rows = []
    for item in make_items(
        count, options=options, group_size=group_size, skew=skew, seed=seed, classes=classes
    ):
        paths = [f"images/{item.group}-{frame}.png" for frame in range(images)]
        for path in paths:
            if not (folder / path).exists():
                Image.frombytes("L", (32, 32), Random(path).randbytes(32 * 32)).save(folder / path)
        fields = {key: getattr(item, key) for key in ("id", "question", "options", "answer", "group")}
        rows.append(json.dumps({**fields, "images": paths, **item.metadata}) + "\n")
    (folder / "items.jsonl").write_text("".join(rows))
    return folder / "items.jsonl"
