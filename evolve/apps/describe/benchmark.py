"""The steps that `score` and `correct` share: judging systems and scoring them on one reference set."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from evolve import __version__
from evolve.apps.describe.checklist import Checklist
from evolve.apps.describe.entries import Entries, Entry, Failed
from evolve.apps.describe.judge import STYLES
from evolve.apps.describe.judgments import (
    ImageJudgment,
    Judgments,
    as_given,
    judge_entry,
    judgment_lines,
    needs_judge,
)
from evolve.apps.describe.matching import refuse_overwrite
from evolve.apps.describe.metrics import (
    Figure,
    ImageGroups,
    ReferenceCategories,
    System,
    SystemDifference,
    commonest,
    compare_systems,
    figure,
    reference_categories,
    score_system,
)
from evolve.apps.describe.scores import Scores
from evolve.concurrency import gather
from evolve.errors import InputError, RunError, naming
from evolve.evaluation.diagnostics import warn
from evolve.messages import abbreviate
from evolve.models.client import ModelClient
from evolve.models.open import Models
from evolve.models.settings import ModelSettings
from evolve.models.types import Ask
from evolve.progress import TaskCounter, Watcher, with_progress
from evolve.records.folder import write_record
from evolve.records.jsonl import refuse_newer
from evolve.records.outputs import Outputs
from evolve.render.text import file_names

FLOOR, REFERENCES, TRAIN, CHECK = RESERVED = ("floor", "references", "train", "judge_check")
# Warn if the judge agrees with a smaller share of the reference answers than this, or if it gives
# the same verdict on at least this many texts.
_MIN_AGREEMENT, _MANY_TEXTS = 0.9, 10
ModelArgument = str | Mapping[str, Any] | ModelSettings
SystemJudgments = dict[str, Judgments]


@dataclass(frozen=True)
class Benchmark:
    """The references and the systems to score against them.

    In every file, images have the names that the references use, and questions have those in `questions`.
    """

    references: Entries
    systems: Mapping[str, Entries]
    # The source of the floor's answers. If it is empty, the references are used.
    train: Entries
    questions: tuple[str, ...]
    groups: ImageGroups = field(default_factory=dict)

    def files(self) -> dict[str, Entries]:
        """Return every file's entries by name, without the images that have neither text nor answers."""
        every = {REFERENCES: self.references, **({TRAIN: self.train} if self.train else {}), **self.systems}
        return {name: {i: e for i, e in file.items() if e.text or e.answers} for name, file in every.items()}

    def judge_check(self) -> dict[str, Entries]:
        """Return the reference descriptions whose answers are known, as a test of the judge.

        The result is empty if no system has a description for the judge to read.
        """
        reads = any(e.text and not e.answers for file in self.systems.values() for e in file.values())
        both = {i: Entry(e.place, e.text) for i, e in self.references.items() if e.text and e.answers}
        return {CHECK: both} if reads and both else {}

    def reference_text(self, name: str, image: str) -> str:
        """Return the text to rate this file's description against. Only systems are rated."""
        return self.references[image].text if name in self.systems else ""

    def first_to_judge(self) -> Entry | None:
        """Return the first entry that needs a judge, or None if all are already categories."""
        return next((e for file in self.files().values() for e in file.values() if needs_judge(e)), None)

    def as_given(self) -> SystemJudgments:
        """Return the categories that the files themselves hold, without calling a judge."""
        return {name: {i: as_given(e) for i, e in file.items()} for name, file in self.files().items()}


def check_style(style: str) -> None:
    """Refuse an unknown judge style."""
    if style not in STYLES:
        raise InputError(f"There is no judge style {style!r}. Choose {' or '.join(STYLES)}.")


async def judge_all(
    benchmark: Benchmark, checklist: Checklist, style: str, ask: Ask, models: Models, progress: Watcher | None
) -> SystemJudgments:
    """Convert every entry of every file into categories, and rate each system's descriptions."""
    judge, files = STYLES[style](ask, checklist), benchmark.files() | benchmark.judge_check()
    keys = [(name, image) for name, file in files.items() for image in file]
    counter = TaskCounter("judging", "text", len(keys))

    async def judge_one(name: str, image: str) -> ImageJudgment:
        reference = benchmark.reference_text(name, image)
        with naming(f"Image {image!r} in {name}"):
            judgment = await judge_entry(files[name][image], judge, checklist, reference)
        counter.advance()
        return judgment

    work = gather(judge_one(name, image) for name, image in keys)
    results = dict(zip(keys, await with_progress(work, counter.tasks, models, progress), strict=True))
    return {name: {image: results[name, image] for image in file} for name, file in files.items()}


def grade(benchmark: Benchmark, judgments: SystemJudgments) -> Scores:
    """Compute each system's scores, the floor and the pairwise differences, and log any warnings."""
    truth = reference_categories(judgments[REFERENCES])
    _require_something_judged(benchmark, judgments, truth)
    images = list(dict.fromkeys(image for image, _ in truth))
    questions = [question for question in benchmark.questions if any((i, question) in truth for i in images)]
    floor_answers = commonest(reference_categories(judgments[TRAIN]) if benchmark.train else truth)
    guess = ImageJudgment({question: frozenset([name]) for question, name in floor_answers.items()})
    groups = benchmark.groups
    scored = [
        score_system(name, judgments[name], truth, _to_rate(benchmark, judgments[name]), groups)
        for name in benchmark.systems
    ]
    systems, differences = compare_systems(
        [*scored, score_system(FLOOR, dict.fromkeys(images, guess), truth, (), groups)], questions
    )
    first, unjudged = systems[0], len(_failures(judgments[REFERENCES]))
    reference_count = sum(len(one.categories) for one in judgments[REFERENCES].values())
    checked = judgments.get(CHECK, {})
    known = {key: names for key, names in truth.items() if key[0] in checked}
    check = figure(score_system(CHECK, checked, known, (), groups).correct) if known else None
    blank = len(benchmark.references) - len(judgments[REFERENCES])
    return Scores(
        qaas=first.qaas,
        ci=first.ci,
        rsim=first.rsim.value if first.rsim else None,
        images=len(images),
        answers=len(truth),
        empty_references=reference_count - len(truth) - unjudged + blank * len(questions),
        unjudged_references=unjudged,
        systems=systems,
        differences=differences,
        commonest={question: floor_answers[question] for question in questions if question in floor_answers},
        commonest_from=TRAIN if benchmark.train else REFERENCES,
        groups=len({groups[image] for image in images}) if groups else None,
        judge_agreement=check,
        warnings=tuple(
            warn(
                *_judge_warnings(benchmark, judgments, check),
                *_coverage_warnings(benchmark, judgments, systems, floor_answers),
                *_unjudged_warnings(differences),
            )
        ),
    )


def with_cost(scores: Scores, models: Models, clients: Iterable[ModelClient]) -> Scores:
    """Return the scores with the calls and tokens that the clients used."""
    usages = [client.usage for client in clients]
    return replace(
        scores,
        calls=sum(usage.calls for usage in usages),
        new_calls=models.answered,
        tokens=sum(usage.tokens for usage in usages),
        simulated=models.simulated,
    )


def judgment_files(out: Path, systems: Iterable[str]) -> dict[str, Path]:
    """Return the path of each file's judgments in the output folder."""
    names = [REFERENCES, TRAIN, CHECK, *systems]
    return {n: out / "categories" / f"{file}.jsonl" for n, file in zip(names, file_names(names), strict=True)}


def outputs_of(out: Path, command: str) -> Outputs:
    """Return the files of `describe score` or `describe correct` in a folder."""
    # Both write scores.json, and only `correct` writes the other file.
    same = (command == "correct") == (out / "no_draft.jsonl").exists()
    return Outputs(out, f"describe {command}", "scores.json" if same else "")


def claim_outputs(out: Path, command: str, files: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise an InputError if these files, or the scores, would replace an input or a file of the user's."""
    paths = [*files, out / "scores.json"]
    refuse_overwrite(paths, inputs)
    outputs_of(out, command).require_free(path.relative_to(out).as_posix() for path in paths)


def write_all_judgments(out: Path, command: str, benchmark: Benchmark, judgments: SystemJudgments) -> None:
    """Write the judgments, and delete any earlier scores.

    This comes before scoring, which can fail. Old scores must not remain beside new judgments.
    """
    refuse_newer(out / "scores.json", "describe")
    files = {name: path.as_posix() for name, path in judgment_files(Path(), benchmark.systems).items()}
    contents = {files[name]: judgment_lines(by_image) for name, by_image in judgments.items()}
    outputs_of(out, command).write(contents, outdated="scores.json")


def write_scores(out: Path, scores: Scores, settings: Mapping[str, Any]) -> Scores:
    """Write `scores.json`, and return the scores with their output folder."""
    record = asdict(scores) | {"out": ".", **settings, "versions": {"vqa-evolve": __version__}}
    write_record(out / "scores.json", "describe", record)
    return replace(scores, out=out)


def _to_rate(benchmark: Benchmark, by_image: Judgments) -> list[str]:
    """Return the images that R-Sim covers. There are none for a system that gives only short answers."""
    rated = any(one.rating is not None for one in by_image.values())
    return [image for image, entry in benchmark.references.items() if entry.text and rated]


def _failures(by_image: Judgments) -> list[Failed]:
    return [
        found for one in by_image.values() for found in one.categories.values() if isinstance(found, Failed)
    ]


def _require_something_judged(
    benchmark: Benchmark, judgments: SystemJudgments, truth: ReferenceCategories
) -> None:
    """Raise if the judge failed on a whole file, whose score would then reflect only its missing images."""
    for name in [REFERENCES, *benchmark.systems]:
        failures = _failures(judgments[name])
        total = sum(len(one.categories) for one in judgments[name].values())
        if failures and (len(failures) == total or not truth):
            raise RunError(
                f"The judge gave no usable reply for {name} ({failures[0].cause:.200}): there is no score. "
                "Use a stronger judge, or --judge-style letters."
            )
    if not truth:
        place = next(iter(benchmark.references.values())).place
        raise InputError(f"{place}: this reference is empty, like all the others. Give some with answers.")


def _judge_warnings(benchmark: Benchmark, judgments: SystemJudgments, check: Figure | None) -> Iterator[str]:
    if check and check.value < _MIN_AGREEMENT:
        yield (
            f"The judge finds only {check.value:.1%} of the reference answers in the references' own "
            "descriptions, so QAAS measures the judge as much as the systems. Use a stronger judge."
        )
    read = [one for i, one in judgments[REFERENCES].items() if not benchmark.references[i].answers]
    if len(read) >= _MANY_TEXTS and all(one.categories == read[0].categories for one in read):
        yield f"The judge gave all {len(read):,} references the same answers. Check that it reads them."
    ratings = [
        one.rating
        for by_image in judgments.values()
        for one in by_image.values()
        if isinstance(one.rating, int)
    ]
    if len(ratings) >= _MANY_TEXTS and len(set(ratings)) == 1:
        yield f"The judge rated all {len(ratings):,} descriptions {ratings[0]}. Check that it reads them."
    for name, by_image in judgments.items():
        if failures := _failures(by_image):
            yield (
                f"{name}: the judge failed on {len(failures):,} answers, which are LEFT OUT "
                f"(first: {failures[0].cause:.200}). Try a stronger judge, or --judge-style letters."
            )


def _coverage_warnings(
    benchmark: Benchmark,
    judgments: SystemJudgments,
    systems: Sequence[System],
    floor_answers: Mapping[str, str],
) -> Iterator[str]:
    for system in systems[:-1]:
        if system.missing:
            yield f"{system.name}: {system.missing:,} images have no description, and count as wrong."
        if system.unrated:
            yield f"{system.name}: {system.unrated:,} images could not be rated, and are LEFT OUT of R-Sim."
        asked = {question for one in judgments[system.name].values() for question in one.categories}
        if extra := sorted(asked - set(benchmark.questions)):
            listed = abbreviate(map(repr, extra), 3)
            yield f"{system.name}: the references do not ask {listed}. They are left out."
        if lacking := [question for question in system.questions if asked and question not in asked]:
            listed = abbreviate(map(repr, lacking), 3)
            yield f"{system.name}: it never answers {listed}, which counts as wrong."
    if unknown := [question for question in systems[-1].questions if question not in floor_answers]:
        yield f"The training set never answers {abbreviate(map(repr, unknown), 3)}, so the floor is too low."


def _unjudged_warnings(differences: Sequence[SystemDifference]) -> Iterator[str]:
    """Warn of differences that the unjudged answers could reverse.

    A judge seldom fails at random, and the intervals do not account for the answers that it failed on.
    """
    if not differences[0].qaas:
        yield "No answer was judged for every system, so there is no QAAS. Score them one at a time."
    doubtful = [
        f"{one.a} - {one.b}"
        for one in differences
        if one.qaas and (one.qaas.ci[0] > 0 >= one.bounds[0] or one.qaas.ci[1] < 0 <= one.bounds[1])
    ]
    if doubtful:
        yield f"The unjudged answers could undo {abbreviate(doubtful, 6)}, whatever the interval says."
