"""A study's folder: its records, and opening them all."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from itertools import product
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any, Self, TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

from evolve.data.source import DataSource
from evolve.data.split.manifest import split_ids
from evolve.errors import InputError
from evolve.files.atomic import write_atomic
from evolve.records.damage import COPIED, copy_of, damaged
from evolve.records.events import Limit, Part, Positions, Scoring
from evolve.records.journal import Run, read_run
from evolve.records.jsonl import (
    check_header,
    encode_line,
    header,
    newest_version,
    parse_line,
    read_json,
    read_lines,
    stored_header,
)
from evolve.records.upgrade import REVISION, upgrade
from evolve.stats.objective import ACCURACY, Objective, OperatingPoint

if TYPE_CHECKING:
    from evolve.data.images.prepare import ImagePrep

T = TypeVar("T")


@dataclass(frozen=True)
class StudyRecord:
    """What a study is about, as stored in `study.json`."""

    name: str
    # Whether the answerer is the simulator. Everything made from such a study must say so.
    simulated: bool
    protocol: str
    # The order of options that the search and the selection use.
    positions: Positions
    # Each strategy's name and starting block.
    strategies: dict[str, dict[str, Any]]
    seeds: tuple[int, ...]
    budgets: tuple[int, ...]
    # The study file with every default filled in. Paths are relative to the folder; no address is kept.
    settings: dict[str, Any]
    # Software versions, and each backend's description of itself.
    versions: dict[str, str]
    # The fixed settings that the user chose, as `search.islands`. The rest were that release's defaults.
    chosen: tuple[str, ...] | None = None
    # The format version that the study began with. Its data and logged replies are read as they were then.
    version: int = newest_version("study")
    # The revision of the search that made its runs.
    revision: int = REVISION
    # If it began with the replies of another study: the starts of that one, whose calls can be repeated.
    reused: tuple[dict[str, Any], ...] = ()
    # The number of the data's rows that gave no item, by the kind of their warning.
    left_out: dict[str, int] = field(default_factory=dict)
    # The study's name for each of the data's groups that a patient, a picture or a copy joins to another.
    joined: dict[str, str] = field(default_factory=dict)
    # The items of the given split that are not used, because they are joined to items of a later part.
    leaking: tuple[str, ...] = ()
    # The hashes of the images that the searches behind its starts have met, as an exported strategy has them.
    searched_before: str = ""
    # Shows whether an `items.jsonl` that is rebuilt from the data is the one that was lost.
    items_digest: str = ""

    @property
    def answerer_model(self) -> str:
        """The name of the model that answered the questions."""
        return str(self.settings["answerer"]["model"])

    @property
    def proposer_model(self) -> str | None:
        """The name of the model that proposed strategies, or None for the built-in mutator."""
        proposer = self.settings.get("proposer")
        return str(proposer["model"]) if proposer else None

    @property
    def fold(self) -> int | None:
        """Which fold of a cross-validation the study is, counted from 0. None for any other study."""
        return self.settings.get("fold")

    @property
    def baselines(self) -> tuple[str, ...]:
        """The strategies that are scored as they start, and are neither searched nor transferred."""
        return tuple(self.settings.get("baselines", ()))

    @property
    def limit(self) -> Limit | None:
        """The most that the study may spend. In a grid or a cross-validation, it is for all the cells."""
        return next((Limit(*entry) for entry in self.settings.get("limit", {}).items()), None)

    @property
    def objective(self) -> Objective:
        """What the runs optimise. A study from before there was a choice has accuracy and no classes."""
        stored = self.settings.get("objective")
        return Objective(**stored | {"classes": tuple(stored["classes"])}) if stored else ACCURACY

    @property
    def operating_point(self) -> OperatingPoint | None:
        stored = self.settings.get("operating_point")
        return OperatingPoint(**stored) if stored else None

    @property
    def report_images(self) -> bool:
        """Whether the study file allows images in the report's cases."""
        return bool(self.settings.get("report", {}).get("images", True))

    @property
    def data_source(self) -> DataSource:
        """The study's question set. A relative path in it is relative to the study's folder."""
        return DataSource.parse(self.settings.get("data"), "the study's data").at_version(self.version)

    @property
    def image_prep(self) -> "ImagePrep":
        """How images were prepared for the answerer."""
        # Imported here so that reading a record does not load the image libraries.
        from evolve.data.images.prepare import ImagePrep

        return ImagePrep.parse(self.settings.get("images") or {}, "the stored image settings")


@dataclass(frozen=True, slots=True)
class ItemRecord:
    """An item without its pixels: enough to report on a study and to replay it."""

    id: str
    group: str
    part: Part
    question: str
    options: tuple[str, ...]
    letters: str
    answer: str
    # The SHA-256 of each image's file.
    images: tuple[str, ...]
    metadata: dict[str, str]


@dataclass(frozen=True)
class TestUse:
    """One time that the test part was scored."""

    __test__ = False

    time: str
    # A run's name, or the command.
    by: str
    model: str
    hash: str
    positions: Positions
    items: int
    accuracy: float
    simulated: bool = False

    def counts_in(self, study: StudyRecord) -> bool:
        """Whether it could inform a choice in a study. A simulator's scores say nothing of a real model."""
        return study.simulated or not (self.simulated or self.model == "simulated")

    @classmethod
    def of(cls, scoring: Scoring, by: str, model: str) -> Self:
        items = len(scoring.outcomes)
        return cls(scoring.time, by, model, scoring.hash, scoring.positions, items, scoring.accuracy)


@dataclass(frozen=True)
class RefusedItem:
    """An item that the server refused, and what it said."""

    id: str
    reason: str


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def write_record(path: Path, kind: str, content: dict[str, Any]) -> None:
    text = orjson.dumps(header(kind) | content, option=orjson.OPT_INDENT_2) + b"\n"
    for file in (path, copy_of(path)) if kind in COPIED else (path,):
        write_atomic(file, text)


def delete_record(path: Path) -> None:
    for file in copy_of(path), path:
        file.unlink(missing_ok=True)


def items_digest(items: Iterable[ItemRecord]) -> str:
    return sha256(b"".join(map(encode_line, items))).hexdigest()[:16]


def read_record(path: Path, kind: str, shape: type[T]) -> T:
    try:
        found = read_json(path)
        check_header(found, kind, path)
        return TypeAdapter(shape).validate_python(upgrade(kind, found))
    except (orjson.JSONDecodeError, ValidationError):
        raise damaged(path, kind) from None


@dataclass(frozen=True)
class Folder:
    """The paths of a study's files, and reading and writing them."""

    path: Path

    @property
    def record_file(self) -> Path:
        return self.path / "study.json"

    @property
    def split_file(self) -> Path:
        return self.path / "split.json"

    @property
    def top(self) -> Path:
        """The folder of the grid that this study is a cell of, or else its own."""
        above = (parent.parent for parent in self.path.resolve().parents if parent.name == "cells")
        return next((grid for grid in above if (grid / "grid.json").is_file()), self.path)

    @property
    def begun(self) -> bool:
        """Whether any run has committed work, damaged or not."""
        return any(any(read_lines(p, "journal")) for p in self.path.glob("runs/*/seed-*/journal.jsonl"))

    @property
    def committed(self) -> bool:
        """Whether it holds scores, queued jobs or another study's replies, so its inputs cannot change."""
        if self.begun or (self.path / "slurm").exists():
            return True
        record = self.record() if self.record_file.is_file() else None
        older = record and record.revision != REVISION and any(self.path.glob("runs/*/*/calls.jsonl"))
        return bool(older or (record and record.reused))

    def run_dir(self, strategy: str, seed: int) -> Path:
        return self.path / "runs" / strategy / f"seed-{seed}"

    def call_logs(self) -> dict[tuple[str, int], Path]:
        """Return the path of each recorded run's call log, by its strategy and seed."""
        record = self.record()
        runs = product(record.strategies, record.seeds)
        return {run: self.run_dir(*run) / "calls.jsonl" for run in runs}

    def record(self) -> StudyRecord:
        if (self.path / "grid.json").is_file():
            example = min(self.path.glob("cells/**/study.json"), default=self.path / "cells" / "study.json")
            raise InputError(
                f"{self.path} holds a grid or folds, and one study is needed here. Give the folder of one "
                f"of its studies, such as {example.parent}."
            )
        if not self.record_file.is_file():
            self.explain_lost_record()
            raise InputError(f"{self.path} holds no study. Give the folder that was `--out` of `evolve run`.")
        return read_record(self.record_file, "study", StudyRecord)

    def explain_lost_record(self) -> None:
        """Raise an InputError if a folder with no record of a study or a grid holds the work of one."""
        if any(self.path.glob("cells/*/*/*/**/study.json")):
            raise damaged(self.path / "grid.json", "grid", "is missing")
        if self.begun or copy_of(self.record_file).exists():
            raise damaged(self.record_file, "study", "is missing")

    def write_record(self, record: StudyRecord) -> None:
        write_record(self.record_file, "study", asdict(record))

    def items(self, scored: Iterable[str] = ()) -> dict[str, ItemRecord]:
        """Return the items by id. For a folder without a split, `scored` has the ids that it must hold."""
        path, shape, items = self.path / "items.jsonl", TypeAdapter(ItemRecord), {}
        for number, line in read_lines(path, "items"):
            if line is None:
                raise damaged(path, "items", f"is damaged in line {number}")
            item = parse_line(shape, line, path, number)
            items[item.id] = item
        if not items:
            raise damaged(path, "items", "is missing or empty")
        # Earlier releases did not store the count.
        count = stored_header(path).get("count") or len(split_ids(self.split_file) or {*scored})
        if len(items) < count:
            raise damaged(path, "items", f"is cut short: it has {len(items):,} of its {count:,} items")
        return items

    def write_items(self, items: Iterable[ItemRecord]) -> None:
        lines = list(map(encode_line, items))
        first = encode_line(header("items") | {"count": len(lines)})
        write_atomic(self.path / "items.jsonl", b"".join([first, *lines]))

    def run(self, strategy: str, seed: int) -> Run:
        return read_run(self.run_dir(strategy, seed) / "journal.jsonl", strategy, seed, self.refused())

    def refused(self) -> dict[str, str]:
        """Return the reason for each item that counts as unanswered in all the runs, sorted by id."""
        items = (read_record(path, "refused", RefusedItem) for path in self.path.glob("refused/*.json"))
        return dict(sorted((item.id, item.reason) for item in items))

    def discard_results(self) -> None:
        """Delete results that no longer follow from the journals: the study's, and those of its grid."""
        for folder in self.path, self.top:
            (folder / "results.json").unlink(missing_ok=True)

    def add_refused(self, reasons: Mapping[str, str]) -> None:
        self.discard_results()
        # A file each, since jobs on several nodes may find some at once.
        for id_ in reasons.keys() - self.refused():
            path = self.path / "refused" / f"{sha256(id_.encode()).hexdigest()[:16]}.json"
            write_record(path, "refused", asdict(RefusedItem(id_, reasons[id_])))

    def note_test_use(self, use: TestUse) -> None:
        # A file each, since commands on several nodes may score at once.
        write_record(self.path / "test-uses" / f"{token_hex(6)}.json", "test-use", asdict(use))

    def noted_test_uses(self) -> list[TestUse]:
        """Return the scorings of the test part that are in no journal of this folder."""
        return [read_record(path, "test-use", TestUse) for path in self.path.glob("test-uses/*.json")]


@dataclass(frozen=True)
class Study:
    """A stored study, finished or not. Opening one runs no search code."""

    folder: Folder
    record: StudyRecord
    items: dict[str, ItemRecord]
    runs: list[Run]

    @property
    def test_uses(self) -> list[TestUse]:
        """Every scoring of the test part, by the runs and by other commands, oldest first."""
        model = self.record.answerer_model
        uses = [
            TestUse.of(s, run.name, model)
            for run in self.runs
            for s in run.scorings.values()
            if s.part == "test"
        ]
        uses += self.folder.noted_test_uses()
        return sorted(uses, key=lambda use: (use.time, use.by, use.hash, use.positions))


def outside_uses(studies: Iterable[Study]) -> int:
    """Return how often commands other than the studies' own runs have scored their test items."""
    # One command leaves the same note in each cell or fold whose items it scored.
    uses: Counter[tuple[str, ...]] = Counter()
    for study in studies:
        own = {run.name for run in study.runs}
        others = (use for use in study.test_uses if use.by not in own and use.counts_in(study.record))
        uses |= Counter((use.time, use.by, use.hash) for use in others)
    return uses.total()


def open_study(path: str | Path) -> Study:
    folder = Folder(Path(path))
    record = folder.record()
    runs = [folder.run(strategy, seed) for strategy in record.strategies for seed in record.seeds]
    return Study(folder, record, folder.items(), runs)
