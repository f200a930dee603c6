"""Formats names and numbers for sentences, labels and file names."""

import re
from collections.abc import Iterable, Sequence

from evolve.messages import counted


def one_line(text: str) -> str:
    """Replace line breaks and control characters, which a terminal, LaTeX or YAML would act on."""
    return "".join(char if char.isprintable() else " " for char in text)


def shorten(text: str, length: int) -> str:
    """Return the text on one line, cut to at most `length` characters."""
    return one_line(text if len(text) <= length else text[: length - 1] + "…")


def capitalised(text: str) -> str:
    """Return text with a capital first letter, and the others as they are."""
    return text[:1].upper() + text[1:]


def listing(names: Sequence[str]) -> str:
    """Join names as in "a, b and c"."""
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def span(numbers: Iterable[int], noun: str) -> str:
    """Return a count or a range with its noun, as in "2 to 5 images"."""
    low, *_, high = sorted([*numbers] * 2)
    return f"{low:,} to " * (low < high) + counted(high, noun)


def file_names(texts: Iterable[str]) -> list[str]:
    """Return a safe file name for each text. They are distinct even on a case-insensitive disk."""
    names: list[str] = []
    for text in texts:
        stem = re.sub(r"[^a-z0-9_]+", "-", text.lower())[:60].strip("-") or "unnamed"
        name, copy = stem, 1
        while name in names:
            copy += 1
            name = f"{stem}-{copy}"
        names.append(name)
    return names
