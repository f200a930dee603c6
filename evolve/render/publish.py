"""Writes a report's files into a folder that may also hold the user's own files."""

from collections.abc import Mapping
from dataclasses import dataclass
from glob import escape
from pathlib import Path

from evolve.errors import InputError
from evolve.files.atomic import write_atomic
from evolve.records.folder import read_record, write_record

_FILE_LIST = "report-files.json"


@dataclass(frozen=True)
class _FileList:
    files: tuple[str, ...]


def publish(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Write the files, and remove those of an earlier report that are not among them.

    `report-files.json` lists the files that belong to the report. Any other existing file is left alone.
    """
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give `--out` a folder.")
    list_path = folder / _FILE_LIST
    earlier = set(read_record(list_path, "report-files", _FileList).files) if list_path.exists() else set()
    for name in files:
        if name not in earlier and (folder / name).exists():
            raise InputError(
                f"{folder / name} is not from an earlier report, so it will not be replaced. "
                "Move it, or give another `--out`."
            )
    # The files are listed before they are written, so that an interrupted report can be overwritten.
    write_record(list_path, "report-files", {"files": sorted(earlier | set(files))})
    # A process that is killed while writing a page leaves a temporary file, which may contain images.
    for page in (name for name in files if name.endswith(".html")):
        for temporary in folder.glob(f".{escape(page)}.????????"):
            temporary.unlink(missing_ok=True)
    for name, content in files.items():
        write_atomic(folder / name, content)
    for name in earlier - set(files):
        if (folder / name).resolve().is_relative_to(folder.resolve()):
            (folder / name).unlink(missing_ok=True)
    write_record(list_path, "report-files", {"files": sorted(files)})
