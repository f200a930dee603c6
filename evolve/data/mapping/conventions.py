"""The steps of reading a question set that have changed since format version 2."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from evolve.data.formats.rows import Row
from evolve.data.mapping.columns import Columns

# Takes the rows, their columns' roles so far, the user's choice of columns, and the set's name. Returns
# columns by role, which never displace the user's, or raises InputError.
ColumnCheck = Callable[[Sequence[Row], Columns, Mapping[str, str], str], dict[str, str]]


@dataclass(frozen=True)
class Conventions:
    """The functions that do those steps. The defaults are this release's; `data/v2.py` has the others."""

    # Applied in order, each to the roles that the ones before it gave.
    column_checks: tuple[ColumnCheck, ...] = ()
