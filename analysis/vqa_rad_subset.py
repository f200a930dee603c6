"""Writes the part of VQA-RAD that real-models.md studies: python analysis/vqa_rad_subset.py DATA DIR

DATA holds questions.json and the folder of images. Whole images are drawn, in the order of the SHA-256
of their names, until they have 420 yes/no questions. The subset keeps a study of it within an hour on a CPU.
"""

import json
import sys
from collections import defaultdict
from hashlib import sha256
from pathlib import Path

from evolve import read_items

QUESTIONS = 420

if __name__ == "__main__":
    source, folder = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    by_image = defaultdict(list)
    for item in read_items(source / "questions.json"):
        by_image[Path(item.images[0].name).name].append(item)
    rows = []
    for name in sorted(by_image, key=lambda name: sha256(name.encode()).digest()):
        if len(rows) >= QUESTIONS:
            break
        for item in by_image[name]:
            asked = {"question": item.question, "options": item.options, "answer": item.answer}
            rows.append(
                {"id": item.id, **asked, "images": [str(source / "images" / name)], "group": item.group}
            )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    print(f"{len(rows)} questions in {folder / 'items.jsonl'}")
