"""Writes a page's files into a folder that may also hold the user's own files."""

from collections.abc import Mapping
from glob import escape
from pathlib import Path

from evolve.records.outputs import Outputs


def publish(page: Path, files: Mapping[str, str | bytes], command: str) -> None:
    """Write the files, the page among them, and remove those of an earlier page that are not among them.

    `report-files.json` lists the files that belong to the page. Any other existing file is left alone.
    """
    outputs = Outputs(page.parent, command, page.name, "report-files.json")
    outputs.write(files, keep_edited=True)
    outputs.remove_all_but(files)
    # A process that is killed while writing a page leaves a temporary file, which may contain images.
    for temporary in page.parent.glob(f".{escape(page.name)}.????????"):
        temporary.unlink(missing_ok=True)
