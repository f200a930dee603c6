"""`score_descriptions`, which computes QAAS and R-Sim for one system or several."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evolve.apps.describe.benchmark import (
    RESERVED,
    Benchmark,
    ModelArgument,
    check_style,
    claim_outputs,
    grade,
    judge_all,
    judgment_files,
    with_cost,
    write_all_judgments,
    write_scores,
)
from evolve.apps.describe.checklist import Checklist, load_checklist, plain
from evolve.apps.describe.entries import Entries, read_entries, read_groups
from evolve.apps.describe.judgments import by_checklist, by_wording, needs_judge, questions_of
from evolve.apps.describe.matching import InputFiles, aligned, paths_of, read_references
from evolve.apps.describe.scores import Scores
from evolve.concurrency import run_blocking
from evolve.errors import InputError
from evolve.messages import abbreviate
from evolve.models.open import open_logged_models, require_resumable
from evolve.models.settings import model_settings
from evolve.progress import Watcher
from evolve.records.lease import leased

log = logging.getLogger(__name__)
_OUT = "describe-scores"


def score_descriptions(
    answers: InputFiles,
    references: InputFiles,
    *,
    judge: ModelArgument | None = None,
    judge_style: str = "json",
    checklist: str | Path | None = None,
    train: str | Path | None = None,
    group: str | None = None,
    out: str | Path | None = None,
    max_calls: int | None = None,
    progress: Watcher | None = None,
) -> Scores:
    """Score each file of `answers` against the `references`, beside a floor that gives the commonest answers.

    Files of categories need no `judge`. A judge's calls are logged in `out` (by default `describe-scores`),
    and repeating the call resumes. `train` holds the references that the floor's answers come from.
    `group` is the key of each image's group in the first file of references. Intervals are then over groups.
    """
    check_style(judge_style)
    folder = Path(out or _OUT).expanduser()
    if out or judge:
        require_resumable(folder)
    paths, topics = paths_of(answers), load_checklist(checklist)
    benchmark = _load_benchmark(paths, references, train, topics, checklist_given=checklist is not None)
    benchmark = replace(benchmark, groups=read_groups(paths_of(references)[0], group))
    inputs = [*paths, *paths_of(references), *(paths_of(train) if train else [])]
    if out or judge:
        claim_outputs(folder, "score", judgment_files(folder, benchmark.systems).values(), inputs)
    if judge is None:
        return _without_judge(benchmark, folder if out else None)
    settings = model_settings(judge, "the judge")
    texts = any(entry.text for file in benchmark.systems.values() for entry in file.values())
    if not texts and benchmark.first_to_judge() is None:
        log.info("The answers are already categories, so the judge is not asked.")
        return _without_judge(benchmark, folder if out else None)

    async def work() -> Scores:
        async with open_logged_models(folder, {"judge": settings}, max_calls=max_calls) as (models, call_log):
            client = models.client("judge", call_log)
            judgments = await judge_all(benchmark, topics, judge_style, client.ask, models, progress)
            write_all_judgments(folder, "score", benchmark, judgments)
            record = {
                "judge": settings.identity(),
                "judge_style": judge_style,
                "checklist": topics.model_dump(),
            }
            return write_scores(folder, with_cost(grade(benchmark, judgments), models, [client]), record)

    return run_blocking(work())


def _without_judge(benchmark: Benchmark, out: Path | None) -> Scores:
    if entry := benchmark.first_to_judge():
        raise InputError(
            f"{entry.place}: this is free text, which needs a judge to put it in categories. "
            "Give one with --model, or give answers as `categories`."
        )
    judgments = benchmark.as_given()
    scores = grade(benchmark, judgments)
    if out is None:
        return scores
    with leased(out):
        write_all_judgments(out, "score", benchmark, judgments)
        return write_scores(out, scores, {})


def _load_benchmark(
    paths: Sequence[Path],
    files: InputFiles,
    train: str | Path | None,
    checklist: Checklist,
    checklist_given: bool,
) -> Benchmark:
    references = read_references(files)
    systems = {name: aligned(read_entries(path), references, path) for name, path in _named(paths).items()}
    training = read_references(train) if train else {}
    if checklist_given or not _need_no_checklist(references, [*systems.values(), training], checklist):
        return Benchmark(
            by_checklist(references, checklist),
            {name: by_checklist(file, checklist) for name, file in systems.items()},
            by_checklist(training, checklist),
            tuple(topic.id for topic in checklist.questions),
        )
    references = by_wording(references, references)
    systems = {name: by_wording(file, references) for name, file in systems.items()}
    return Benchmark(references, systems, by_wording(training, references), tuple(questions_of(references)))


def _need_no_checklist(references: Entries, others: Sequence[Entries], checklist: Checklist) -> bool:
    """Return whether all the files hold only categories, under the same wording of the questions."""
    if any(needs_judge(entry) for file in [references, *others] for entry in file.values()):
        return False
    asked = questions_of(references)
    for file in others:
        if (own := questions_of(file)) and set(map(plain, asked)).isdisjoint(map(plain, own)):
            if all(map(checklist.find, asked)):
                return False
            raise InputError(
                f"{next(iter(file.values())).place}: none of the questions ({abbreviate(map(repr, own), 2)}) "
                f"is one of the references' ({abbreviate(map(repr, asked), 2)}). "
                "Word them alike, or give --checklist."
            )
    return True


def _named(paths: Sequence[Path]) -> Mapping[str, Path]:
    """Name each system by the shortest ending of its path that tells the files apart."""
    for names in ([p.stem for p in paths], [f"{p.absolute().parent.name}/{p.name}" for p in paths]):
        if len({*names} - {*RESERVED}) == len(paths):
            return dict(zip(names, paths, strict=True))
    return {f"{number}: {path}": path for number, path in enumerate(paths, start=1)}
