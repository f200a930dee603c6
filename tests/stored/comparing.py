"""Comparing what this release gives with what an earlier one stored.

A later release may add keys, columns and files, and may reword its sentences. It may not change a number, a
selection, a call or a data file.
"""

import csv
import json
import re

import pytest
import yaml

from tests.stored.release import HOME

NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?")
# Keys whose values say when, or by which code, a result was made, or give advice.
UNCOMPARED = {"warnings", "cautions", "versions", "version", "time", "new_calls"}
# Breakdowns by group, and figures that only drew a table again. Those tables are still compared.
NO_LONGER_WRITTEN = re.compile(
    r"/by-group\.|figures/(calls-and-positions|comparisons|costs|generalisation|lineage|pipeline)\."
)


def differences(old, new, path="", *, reworded=True):
    """Lists where `new` lacks or changes something in `old`. Of a reworded sentence, only numbers count."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old if key not in UNCOMPARED or key not in new]
        pairs = [(key, old[key], new.get(key, "<missing>")) for key in keys]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = list(zip(range(len(old)), old, new, strict=True))
    else:
        if isinstance(old, float):
            same = new == pytest.approx(old, rel=1e-6, abs=1e-9)
        elif reworded and isinstance(old, str) and isinstance(new, str) and len(old.split()) > 3:
            same = NUMBER.findall(old) == NUMBER.findall(new)
        else:
            same = old == new
        return [] if same else [f"{path}: {old!r} became {new!r}"]
    return [found for key, a, b in pairs for found in differences(a, b, f"{path}/{key}", reworded=reworded)]


def parsed(path, home):
    text = path.read_text().replace(str(home), HOME)
    if path.suffix == ".csv":
        table = csv.DictReader(text.splitlines())
        return [
            {key: float(c) if re.fullmatch(r"-?\d+\.\d+(e-\d+)?", c) else c for key, c in r.items()}
            for r in table
        ]
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in text.splitlines()]
    return yaml.safe_load(text) if path.suffix == ".yaml" else json.loads(text)


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def changed_files(release, home, folder):
    """Compares each stored file of a folder with its copy. JSON Lines files hold data, so text counts too."""
    found = []
    # Earlier releases broke accuracy down by group unasked, which put patients' names in the report.
    for stored in (path for path in files(release / folder) if path.stem != "by-group"):
        name = stored.relative_to(release)
        old, new = parsed(stored, home), parsed(home / name, home)
        if stored.name == "report-files.json":
            gone = set(old["files"]) - set(new["files"])
            found += [f"{name}: {file} is gone" for file in gone if not NO_LONGER_WRITTEN.search(file)]
        else:
            found += differences(old, new, str(name), reworded=stored.suffix != ".jsonl")
    return found


def logs(folder):
    names = ("journal.jsonl", "calls.jsonl")
    return {path: path.read_bytes() for path in folder.rglob("*.jsonl") if path.name in names}


def stored_scorings(folder):
    return sum(path.read_text().count('"fact":"scoring"') for path in folder.rglob("journal.jsonl"))
