"""Lists of options inside a question, as format version 1 found and removed them."""

import re

from evolve.data.items import LETTERS
from evolve.data.mapping.listed import HEADING, INLINE_LABEL


def listed_options(text: str) -> dict[str, str]:
    """Return the options of the longest list in the text, and of equally long ones the last, or {}."""
    firsts = list(re.finditer(INLINE_LABEL.format("[Aa]"), text))[-8:]
    return max((_list_from(text, first) for first in reversed(firsts)), key=len, default={})


def _list_from(text: str, first: re.Match[str]) -> dict[str, str]:
    start = next(character for character in reversed(first[0]) if character.isalpha())
    labels = [first]
    for letter in (LETTERS if start == "A" else LETTERS.lower())[1:]:
        label = re.compile(r"(?<![^\s,;|])" + re.escape(first[0].replace(start, letter)))
        if not (found := label.search(text, labels[-1].end())):
            break
        labels.append(found)
    ends = [*(label.start() for label in labels[1:]), len(text)]
    texts = [
        text[label.end() : end].strip().rstrip(",;|").strip() for label, end in zip(labels, ends, strict=True)
    ]
    texts[-1] = texts[-1].partition("\n")[0].strip()
    return dict(zip(LETTERS, texts, strict=False)) if len(texts) > 1 and all(texts) else {}


def without_options(question: str, options: dict[str, str]) -> str:
    """Remove each list of exactly these options from the question."""
    squeezed = "".join(question.lower().split())
    if not options or not all(
        "".join(text.lower().split()).rstrip(".") in squeezed for text in options.values()
    ):
        return question
    following = re.compile(INLINE_LABEL.format(re.escape(chr(ord(max(options)) + 1))))
    for match in reversed(list(re.finditer(_listing(options), question, re.I))):
        before, after = HEADING.sub("", question[: match.start()]), question[match.end() :]
        if not following.match(after.lstrip(" \n,;|")):
            question = f"{before.rstrip()}\n{after.lstrip()}".strip()
    return question


def _listing(options: dict[str, str]) -> str:
    """Return a pattern for the options as a labelled list, one to a line, or after `Options:`."""
    words = {
        letter: r"\s*".join(map(re.escape, text.rstrip(".").split())) + r"\.*"
        for letter, text in options.items()
    }
    labelled = r"[\s,;|]*(?:(?:or|and)\s+)?(?:[-*]\s*)?".join(
        INLINE_LABEL.format(f"(?:{letter}|{number})") + rf"\s*{text}"
        for number, (letter, text) in enumerate(words.items(), 1)
    )
    line_end = r"(?=\s*$|\s*\n)"
    lines = r"\s*\n".join(rf"[-*• \t]*{text}" for text in words.values())
    quoted = r"\s*[,;|]\s*(?:or\s+)?".join(rf"['\"]?{text}['\"]?" for text in words.values())
    return (
        rf"(?:(?<=\n)[-*]\s*)?{labelled}(?!\w)\??|(?<=\n){lines}{line_end}"
        rf"|\b(?:answer )?(?:choices|options):\s*\[?{quoted}\]?\.?{line_end}"
    )
