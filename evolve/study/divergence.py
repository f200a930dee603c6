"""The errors of a replay, and saying where a stored value differs from the one computed again."""

from dataclasses import fields, is_dataclass
from typing import Any

from evolve.errors import RunError


class Divergence(RunError):
    """Running a study again gave an event that differs from the stored one."""

    def __init__(self, message: str, where: str = "") -> None:
        super().__init__(message)
        self.where = where


class LostReply(Divergence):
    """Running a study again needed a reply that its call log lacks."""


def difference(stored: Any, replayed: Any, path: str = "") -> str:
    """Return a phrase that says where two unequal values first differ."""
    pairs = []
    if is_dataclass(stored) and type(stored) is type(replayed):
        names = [field.name for field in fields(stored) if field.compare]
        pairs = [(getattr(stored, name), getattr(replayed, name), f"{path}.{name}") for name in names]
    elif isinstance(stored, dict) and isinstance(replayed, dict):
        pairs = [(stored.get(key), replayed.get(key), f"{path}.{key}") for key in {**stored, **replayed}]
    elif isinstance(stored, tuple | list) and isinstance(replayed, tuple | list):
        both = enumerate(zip(stored, replayed, strict=False))
        pairs = [(a, b, f"{path}[{getattr(a, 'id', index)}]") for index, (a, b) in both]
    for old, new, deeper in pairs:
        if old != new:
            return difference(old, new, deeper)
    return f", in {path.lstrip('.') or 'all of it'}: stored {stored!r:.200}, replayed {replayed!r:.200}"
