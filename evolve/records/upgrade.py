"""Bringing an older record up to the newest format, in memory. This is the only place that does so."""

from typing import Any

# Raised whenever the same replies would give another search: other proposals, races, selections or events.
# A study resumes, and `replay` repeats its search, only at the revision that it began with.
REVISION = 5


def upgrade(kind: str, record: dict[str, Any]) -> dict[str, Any]:
    """Return a stored record of this kind with the keys that its format version lacked.

    A key that has a default in the record's class needs nothing here.
    """
    if kind == "study" and record["version"] < 3 and isinstance(record.get("settings"), dict):
        settings = {"models": {}, "prices": {}} | record["settings"]
        return record | {"revision": record["version"], "settings": settings}
    return record
