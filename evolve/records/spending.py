"""What each command has spent of a study's limit."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from evolve.errors import InputError
from evolve.records.folder import read_record, write_record


@dataclass(frozen=True)
class Spent:
    """One command's costs, in each unit that a limit can have."""

    logged: dict[str, float]
    # The checks of the models, and the requests that were in flight when it stopped.
    unlogged: dict[str, float]

    def total(self, unit: str) -> float:
        return self.logged[unit] + self.unlogged[unit]


def read_spending(study: Path) -> list[Spent]:
    found = []
    for path in sorted(study.glob("spending/*.json")):
        with suppress(InputError):
            found.append(read_record(path, "spending", Spent))
    return found


def write_spending(study: Path, command: str, spent: Spent) -> None:
    write_record(study / "spending" / f"{command}.json", "spending", asdict(spent))
