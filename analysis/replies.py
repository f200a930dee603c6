"""Compare the reply readers of all format versions with the stored verdicts on raw replies to MMMU-Pro.

    python analysis/replies.py FOLDER [--show]

FOLDER holds the JSON Lines outputs published by MMMU-Benchmark/MMMU (Apache-2.0). Their verdicts are
automatic, and are drawn at random where that parser finds no answer, so agreement is not accuracy.

To count wrong readings, it uses the replies whose answer is certain: those that end on a line with nothing
but "Answer:" and a letter, or with nothing but a letter and that option's exact text.
"""

import argparse
import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from string import ascii_uppercase as LETTERS
from time import process_time
from typing import Any

from evolve.models.parsing.answers import read_answer
from evolve.models.parsing.reader import reader_of

Reader = Callable[[str, Sequence[str]], int | None]
READERS: dict[str, Reader] = {
    **{f"version {version}": reader_of(version).read_answer for version in (1, 2, 3)},
    "version 3, without the options' texts": lambda text, options: read_answer(text, [""] * len(options)),
}
COUNTS = ("replies", "same", "other letter", "unclear", "right", "stored right", "certain", "misread")


def options_of(row: dict[str, Any]) -> list[str]:
    options = ast.literal_eval(row["options"])
    # The options of a few rows are nested in one more list.
    return options[0] if isinstance(options[0], list) else options


def certain_answer(text: str, options: Sequence[str]) -> str | None:
    last = text.replace("*", "").strip().rpartition("\n")[2].strip()
    field = re.fullmatch(r"Answer: ([A-Z])\.?", last)
    labelled = [f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False)]
    return field[1] if field else last[0] if last in labelled else None


def compare(rows: Sequence[dict[str, Any]], read: Reader, show: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in rows:
        text, options = row["response"] or "", options_of(row)
        index, certain = read(text, options), certain_answer(text, options)
        ours, stored = None if index is None else LETTERS[index], row["pred_indexs"]
        kind = "same" if ours == stored else "unclear" if ours is None else "other letter"
        counts.update(["replies", kind])
        counts["right"] += ours == row["answer"]
        counts["stored right"] += stored == row["answer"]
        counts["certain"] += certain is not None
        counts["misread"] += None not in (ours, certain) and ours != certain
        if show and kind != "same":
            print(f"{row['id']}: ours {ours}, stored {stored}, certain {certain}: {text[-170:]!r}")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--show", action="store_true", help="print each reply that version 3 reads differently"
    )
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.jsonl"))
    if not paths:
        parser.error(f"{options.folder} holds no .jsonl file")
    for path in paths:
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        for name, read in READERS.items():
            began = process_time()
            counts = compare(rows, read, options.show and name == "version 3")
            figures = ", ".join(f"{count} {counts[count]}" for count in COUNTS)
            print(
                f"{path.name}, {name}: {figures}; {(process_time() - began) / len(rows) * 1e3:.2f} ms a reply"
            )


if __name__ == "__main__":
    main()
