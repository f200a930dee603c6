"""Finding the files of a question set, and reading each with the reader for its format."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from zipfile import is_zipfile

from evolve.data.formats.csv import delimited_rows
from evolve.data.formats.hub import hub_files
from evolve.data.formats.json import json_rows
from evolve.data.formats.numbers import NumberFormatter, formatted
from evolve.data.formats.rows import Row, column_names, is_blank
from evolve.data.formats.sizes import LIMITS, SizeLimits
from evolve.data.images.refs import Spool
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.files.text import read_text, require_file, text_file
from evolve.messages import abbreviate

_TEXT_FILES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx")
_SHARD = re.compile(r"(?:-\d+-of-\d+.*|[-_]?\d+)$")


def data_files(source: DataSource) -> list[Path]:
    """Return the files that hold the source's rows, whether it is a file, a folder or a hub id."""
    if source.on_hub():
        return hub_files(source)
    path = Path(source.path).expanduser()
    if path.is_dir():
        return _folder_files(path, source)
    require_file(path)
    return [path]


def read_rows(
    files: list[Path], source: DataSource, limits: SizeLimits = LIMITS, formatter: NumberFormatter = formatted
) -> list[Row]:
    """Return the non-empty rows of `files` that belong to the source's split.

    `formatter` shows the numbers of a workbook. The first row that cannot be read raises InputError.
    """
    rows = rows_and_faults(files, source, limits, formatter)
    if fault := next((row.fault for row in rows if row.fault), ""):
        raise InputError(fault)
    return rows


def rows_and_faults(
    files: list[Path], source: DataSource, limits: SizeLimits = LIMITS, formatter: NumberFormatter = formatted
) -> list[Row]:
    """Return the rows like `read_rows`, but with those that cannot be read, unless no row can."""
    spool = Spool()
    rows = [row for path in files for row in _file_rows(path, source, spool, limits, formatter)]
    rows = [row for row in rows if row.fault or not all(map(is_blank, row.cells.values()))]
    if rows and all(row.fault for row in rows):
        raise InputError(rows[0].fault)
    if not rows:
        raise InputError(f"{source.path}: holds no questions. Give a file with a row for each.")
    limits.require_few_columns(source.path, len(column_names(rows)))
    # In a folder, Parquet and Arrow files have been chosen by their split's name already.
    whole = files == [Path(source.path).expanduser()] or files[0].suffix.lower() in _TEXT_FILES
    return _of_split(rows, source) if whole and not source.on_hub() else rows


def unused_settings(rows: list[Row], source: DataSource) -> str:
    """Return a warning if settings that choose a part of the data have no effect on a single file, or ""."""
    path = Path(source.path).expanduser()
    if not path.is_file():
        return ""
    # A split can also choose a list in a JSON object, or rows of the answers file.
    has_splits = path.suffix.lower() == ".json" or source.answers or "split" in column_names(rows)
    unused = {
        "--data-split (it has no column named split)": source.split and not has_splits,
        "--data-subset (it is not a workbook)": source.subset and not is_zipfile(path),
        "--data-revision (it is not on the hub)": source.revision,
    }
    flags = [flag for flag, ignored in unused.items() if ignored]
    return f"the whole file is read, in spite of {' and '.join(flags)}." if flags else ""


def _of_split(rows: list[Row], source: DataSource) -> list[Row]:
    """Keep the rows of the chosen split, if the file has a `split` column."""
    names = [str(row.cells.get("split") or "").strip().casefold() for row in rows]
    if source.split is None or not any(names):
        return rows
    if source.split.casefold() not in names:
        contents = abbreviate(filter(None, dict.fromkeys(names)), 40)
        raise InputError(f"{source.path}: its splits are {contents}. Choose one with --data-split.")
    empty = "the split is empty. Give the row one, or remove the row."
    return [
        row if name or row.fault else replace(row, fault=f"{row.place}: {empty}")
        for row, name in zip(rows, names, strict=True)
        if name in (source.split.casefold(), "")
    ]


def _file_rows(
    path: Path, source: DataSource, spool: Spool, limits: SizeLimits, formatter: NumberFormatter
) -> list[Row]:
    """Read one file. Its format is detected from its content, because files are often misnamed."""
    with path.open("rb") as file:
        head = file.read(8)
    if head.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")):
        from evolve.data.formats.arrow import arrow_rows

        return arrow_rows(path, spool, limits)
    if head.startswith(b"PK\x03\x04"):
        from evolve.data.formats.xlsx import workbook_rows

        return workbook_rows(path, source, limits, formatter)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path}: an old or password-protected workbook. Save it as plain .xlsx or CSV.")
    if head.startswith((b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):
        raise InputError(f"{path}: this file is compressed. Unpack it first.")
    text = text_file(path, source.encoding)
    with text.open() as stream:
        start = stream.read(4096).lstrip()
    if start.startswith("version https://git-lfs"):
        raise InputError(f"{path}: a Git LFS pointer, not the data. Run `git lfs pull` in its repository.")
    if start.startswith("```"):
        raise InputError(f"{path}: it opens with a Markdown fence. Remove the ``` lines around the data.")
    is_json = bool(re.match(r"\{|\[\s*[{\]]", start)) or path.suffix.lower() in _TEXT_FILES[:3]
    limits.require_short_lines(text, json=is_json)
    return json_rows(text, source.split, limits) if is_json else delimited_rows(text, source.columns, limits)


def _folder_files(folder: Path, source: DataSource) -> list[Path]:
    """Return the data files of a folder saved by `datasets`, of Parquet files, or with one data file."""
    if (folder / "dataset_dict.json").is_file():
        splits = [path for path in sorted(folder.iterdir()) if (path / "state.json").is_file()]
        folder = _select(
            splits, lambda path: path.name, source.split, f"{folder}: its splits", "--data-split"
        )[0]
    if (folder / "state.json").is_file():
        try:
            return [
                folder / entry["filename"]
                for entry in json.loads(read_text(folder / "state.json"))["_data_files"]
            ]
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{folder / 'state.json'}: the file is damaged. Save the set again with save_to_disk."
            ) from None
    files = _visible(folder, "**/*.parquet")
    if not files:
        files = [path for path in _visible(folder, "*") if path.suffix.lower() in _TEXT_FILES]
        if len(files) != 1:
            contents = (
                f"several data files ({abbreviate(path.name for path in files)})" if files else "no data file"
            )
            raise InputError(f"{folder}: this folder holds {contents}. Give the path of the one to read.")
        return files
    files = _select(
        files, lambda path: path.parent.name, source.subset, f"{folder}: its subsets", "--data-subset"
    )
    return _select(
        files, lambda path: _SHARD.sub("", path.stem), source.split, f"{folder}: its splits", "--data-split"
    )


def _visible(folder: Path, pattern: str) -> list[Path]:
    paths = sorted(folder.glob(pattern))
    return [path for path in paths if not any(part[0] in ".~" for part in path.relative_to(folder).parts)]


def _select(
    paths: list[Path], name: Callable[[Path], str], wanted: str | None, what: str, flag: str
) -> list[Path]:
    """Return the paths whose `name` is `wanted`. With None, all the paths must have the same name."""
    names = list(dict.fromkeys(map(name, paths)))
    if wanted in names or (wanted is None and len(names) == 1):
        return [path for path in paths if wanted in (None, name(path))]
    raise InputError(f"{what} are {abbreviate(names, 40)}. Choose one with {flag}.")
