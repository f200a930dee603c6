"""Makes `tests/stored/v2-folders` again. With commit 408be10 in RELEASE, less its `tests`:

    PYTHONPATH=RELEASE:. python -P -m tests.stored.make_version_2

The folders stand for those that users of that release have, so no other code may write them. `expected/`
holds what that release printed for them, and what it exported from the folders of every earlier release. The
questions are made up, and every model is simulated or scripted.
"""

import json
import shutil
from contextlib import suppress

from tests.stored import release
from tests.stored.make_release import store, write_rows
from tests.stored.release import evolve, rows
from tests.stored.version_2 import (
    COMMANDS,
    COMPARISONS,
    STORED,
    STUDIES,
    UNFINISHED_CALLS,
    exported,
    write_study,
)


def write_data(data):
    """Copies the first release's data, and adds a test-only set that shares some of its images."""
    shutil.copytree(release.STORED / "data", data)
    others = [
        item | {"id": f"x{n}", "group": f"h{n // 2}", "question": f"{item['question']} Look again."}
        for n, item in enumerate(rows(data / "items.jsonl")[::3])
    ]
    write_rows(data / "external.jsonl", others)


def older_exports(home):
    """Returns what the release exports from the other stored folders, by their path in `tests/stored`."""
    for name in ("0.1.0", "v1", "v2"):
        shutil.copytree(STORED.parent / name, home / name)
    folders = [*release.STUDIES, *(name for name in release.COMMANDS if name.startswith("eval"))]
    return {path: exported(home, path) for path in ["v1/out", "v2/out", *(f"0.1.0/{n}" for n in folders)]}


def make(home, url):
    write_data(home / "data")
    finished = [name for name in STUDIES if name != "unfinished"]
    for name in finished:
        evolve(home, write_study(home, name, url))
    with suppress(AssertionError):
        evolve(home, f"{write_study(home, 'unfinished', url)} --max-calls {UNFINISHED_CALLS}")
    for command in COMMANDS.values():
        evolve(home, command, url)
    # Only now, since `eval` records its use of a study's test part, and the report lists it.
    expected = {name: {"run": evolve(home, write_study(home, name, url))} for name in finished}
    for name in STUDIES:
        verbs = {verb: evolve(home, f"{verb} {name}") for verb in ("status", "replay", "report")}
        expected[name] = expected.get(name, {}) | verbs
        (home / f"{name}.yaml").unlink()
    copy = shutil.copytree(home, home.with_name("copy"))
    expected |= {name: evolve(copy, command, url) for name, command in COMMANDS.items()}
    copy = shutil.copytree(home, home.with_name("another"))
    expected["compare"] = {command: evolve(copy, command) for command in COMPARISONS}
    folders = [*STUDIES, *(name for name in COMMANDS if name.startswith(("eval", "predict")))]
    expected["export"] = {f"{STORED.name}/{name}": exported(copy, name) for name in folders}
    expected["export"] |= older_exports(copy)
    (home / "expected").mkdir()
    for name, content in expected.items():
        (home / f"expected/{name}.json").write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    store("408be10", make, STORED)
