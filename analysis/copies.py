"""Which cropped or inverted copies of a picture are joined to it, and whether different pictures are.

python analysis/copies.py IMAGES

IMAGES is a folder of pictures that all differ, such as those of VQA-RAD.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageOps

from evolve.data.images.duplicates import _detail, picture_clusters, thumbnail
from evolve.data.reader import read_items

CROPS = {
    "central square": lambda image: ImageOps.fit(image, (224, 224)),
    "white margins": lambda image: ImageOps.expand(image, (image.width // 8, image.height // 12), "white"),
    "black margins": lambda image: ImageOps.expand(image, (image.width // 8, image.height // 12), "black"),
    "inverted": ImageOps.invert,
    "inverted and mirrored": lambda image: ImageOps.mirror(ImageOps.invert(image)),
    "5% off two sides": lambda image: image.crop((image.width // 20, image.height // 20, *image.size)),
}


def with_copies(paths, crop, folder):
    """Return an item for each picture, and then one for each copy."""
    copies = [folder / f"{number}.jpg" for number in range(len(paths))]
    for path, copy in zip(paths, copies, strict=True):
        crop(Image.open(path).convert("RGB")).save(copy, quality=85)
    asked = {"question": "?", "options": ["yes", "no"], "answer": "A"}
    rows = ({"id": f"q{n}", "images": [str(path)], **asked} for n, path in enumerate([*paths, *copies]))
    (folder / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return read_items(folder / "items.jsonl")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    paths = sorted(parser.parse_args().images.resolve().iterdir())
    for name, crop in CROPS.items():
        with TemporaryDirectory() as folder:
            items = with_copies(paths, crop, Path(folder))
            clusters, refs = picture_clusters(items), [item.images[0] for item in items]
            details = np.array([_detail(thumbnail(ref)[1][0]) for ref in refs])
        own, copies = np.split(np.array([clusters[ref] for ref in refs]), 2)
        print(f"{name}: {(own == copies).sum()} of {len(own)} joined; {len(set(own))} pictures stay apart")
    first, second = np.split(details, 2)
    others = (first @ first.T)[np.triu_indices(len(first), 1)]
    closer = (others > np.median((first * second).sum(axis=1))).sum()
    print(f"{closer:,} of {len(others):,} pairs of different pictures are closer than the last crop's median")


if __name__ == "__main__":
    main()
