"""Patterns for the small words of many languages that `words.yaml` lists."""

import re
import unicodedata
from collections import defaultdict
from functools import cache
from pathlib import Path

from evolve.config.yaml import read_yaml

# A character that continues a word, in the scripts from Latin to Sinhala. Thai, Chinese, Japanese and Korean
# are left out, because there a letter may touch the next word.
IN_WORD = r"[0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u0dff\u1e00-\u1fff]"


def folded(text: str) -> str:
    """Return a text in lower case, with each character in its place."""
    return text.replace("\u0130", "i").lower()


@cache
def _lists() -> dict[str, list[str]]:
    lists = read_yaml(Path(__file__).with_name("words.yaml"))
    return {kind: folded(unicodedata.normalize("NFKC", words)).split() for kind, words in lists.items()}


def _any_of(kinds: str) -> str:
    whole, anywhere = [], []
    for word in sorted({w for kind in kinds.split() for w in _lists()[kind]}, key=lambda w: (-len(w), w)):
        pattern = re.escape(word.strip("*").replace("_", " "))
        if word[0] == "*" or not re.match(IN_WORD, word):
            anywhere.append(pattern)
        else:
            whole.append(pattern + r"\w{0,12}" * (word[-1] == "*"))
    # The hyphen keeps "non-contrast" from being a negation.
    bounded = rf"(?<!{IN_WORD}){_either(whole)}(?!{IN_WORD}|-\w)"
    return f"{bounded}|{_either(anywhere)}" if anywhere else bounded


def _either(patterns: list[str]) -> str:
    """Return a pattern for any of several, grouped by their first character, which is much faster to try."""
    rests = defaultdict(list)
    for pattern in patterns:
        rests[pattern[0]].append(pattern[1:])
    branches = "|".join(f"{first}(?:{'|'.join(rest)})" for first, rest in rests.items())
    return f"(?=[{''.join(rests)}])(?:{branches})"


@cache
def words(template: str) -> re.Pattern[str]:
    """Return a pattern for folded text, in which `<answer chosen>` stands for any word of those kinds."""
    return re.compile(re.sub(r"<([a-z ]+)>", lambda kinds: f"(?:{_any_of(kinds[1])})", template))


def has(template: str, text: str) -> bool:
    """Return whether a folded text holds a match for a template of `words`."""
    return bool(words(template).search(text))
