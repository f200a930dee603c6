import json

import pytest

from evolve.data.reader import read_items
from evolve.data.source import DataSource


@pytest.fixture
def source_of(tmp_path):
    """Writes rows as JSON Lines, and gives their source."""

    def write(*rows, version=3, **settings):
        (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return DataSource(path=tmp_path / "d.jsonl", **settings).at_version(version)

    return write


@pytest.fixture
def items_of(source_of):
    """Reads rows as a question set."""
    return lambda *rows, need="choices", **settings: read_items(source_of(*rows, **settings), need=need)
