"""Formatting counts and lists of names for messages and warnings."""

import re
from collections.abc import Iterable
from unicodedata import normalize

SIMULATED = "[simulated]"


def simulated_prefix(simulated: bool) -> str:
    """Return the label that starts any text about a simulated result, or "" for a real result."""
    return f"{SIMULATED} " if simulated else ""


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 item" or "1,200 items"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def abbreviate(names: Iterable[object], most: int = 5, separator: str = ", ") -> str:
    """Join the first `most` names, and say how many more there are."""
    listed = [str(name) for name in names]
    rest = f"{separator}and {len(listed) - most:,} more" if len(listed) > most else ""
    return separator.join(listed[:most]) + rest


def spelled_alike(names: Iterable[str]) -> list[str]:
    """Return a phrase for each set of names that differ only in case, spacing or a final `.` or `.0`."""
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        plain = "".join(normalize("NFKC", name).casefold().split())
        spellings.setdefault(re.sub(r"\.0?$", "", plain), []).append(name)
    return [" and ".join(map(repr, alike)) for alike in spellings.values() if len(alike) > 1]


def follow_up_lines(follow_ups: int, calls: int) -> list[str]:
    """Return a line that says how many replies were not clear, or none. `calls` includes the follow-ups."""
    if not follow_ups:
        return []
    replies = calls - follow_ups
    return [
        f"A follow-up asked for the letter after {follow_ups:,} of {replies:,} replies "
        f"({follow_ups / replies:.1%}), which were not clear."
    ]
