"""`validate_conversion`, which tests a converted set's difficulty, text cues and ranking of models."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

from evolve import __version__
from evolve.apps.convert.agreement import correlation, small_sample_warning
from evolve.apps.convert.answers import ModelAnswers, ValidationSet, collect_answers
from evolve.apps.convert.conversion import writing_model
from evolve.apps.convert.figures import ModelFigures, Validation, chance, giveaway_warnings, longest_option
from evolve.apps.convert.itemfile import DETAILS, MODEL_WRITTEN, ORIGIN_KEY
from evolve.apps.convert.judging import bleu, judge_answer
from evolve.concurrency import gather, run_blocking
from evolve.data.formats.table import data_files, read_rows
from evolve.data.images.prepare import ImageStore, file_digests
from evolve.data.items import Item
from evolve.data.reader import read_items
from evolve.data.source import as_source
from evolve.errors import InputError, naming
from evolve.evaluation.cases import check_metadata
from evolve.evaluation.example_images import cache_example_images, without_pixels
from evolve.evaluation.task import Given, standalone_image_settings
from evolve.messages import abbreviate
from evolve.models.open import open_logged_models, require_resumable
from evolve.models.settings import ModelSettings, model_settings
from evolve.progress import TaskCounter, Watcher, with_progress
from evolve.records.folder import write_record
from evolve.records.outputs import Outputs
from evolve.render.page import write_page
from evolve.rules.base import Block
from evolve.rules.registry import load_strategy
from evolve.stats.holm import holm
from evolve.stats.paired import mean_interval, paired

# For each model, the judge's score of each open answer.
Grades = list[list[float | None]]


def validate_conversion(
    converted: str | Path,
    out: str | Path,
    models: Sequence[str | Given | ModelSettings],
    *,
    naive: str | Path | None = None,
    judge: str | Given | ModelSettings | None = None,
    strategy: str | Path | Block = "fixed",
    open_tokens: int = 64,
    images: Given | None = None,
    max_calls: int | None = None,
    progress: Watcher | None = None,
) -> Validation:
    """Evaluate several models on a converted set, and write the report `out/index.html`.

    `naive` is the same data converted by the naive method. `judge` grades the models' open-ended answers, and
    `open_tokens` limits their length. `max_calls` limits the new calls to each model. Repeating the call
    resumes an interrupted run.
    """
    if open_tokens < 1:
        raise InputError(f"The limit on an open answer's tokens is {open_tokens}. Give 1 or more.")
    folder, named_models = Path(out), _named_models(models)
    require_resumable(folder)
    Outputs(folder, "convert-report", "validation.json").require_free(["validation.json"])
    judge_settings = None if judge is None else writing_model(judge, "the judge")
    block = load_strategy(strategy)
    cache_example_images(strategy, block)
    prep = standalone_image_settings(block, images, "a validation")
    dataset, warnings = _load_dataset(converted, naive, block, ImageStore(prep), open_tokens)
    answers = [
        replace(run_blocking(collect_answers(model, dataset, folder, max_calls, progress)), model=name)
        for name, model in named_models.items()
    ]
    grades: Grades = []
    simulated = any(one.simulated for one in answers)
    if judge_settings:
        grades, by_simulator = run_blocking(
            _grade(judge_settings, dataset.items, answers, folder, max_calls, progress)
        )
        simulated |= by_simulator
    result = _validation(
        dataset, answers, grades, judge_settings.model if judge_settings else None, folder / "index.html"
    )
    result = replace(result, cautions=(*warnings, *_warnings(result)), simulated=simulated)
    details = {
        "report": result.report.name,
        "grades": dict(zip(named_models, grades, strict=False)),
        "ids": [item.id for item in dataset.items],
        "block": without_pixels(dataset.block)[0].plain(),
        "identities": {name: model.identity() for name, model in named_models.items()},
        "images": dataset.store.prep.model_dump(),
        "versions": {"vqa-evolve": __version__, "sacrebleu": version("sacrebleu")},
    }
    write_record(folder / "validation.json", "convert-validation", asdict(result) | details)
    write_page(
        result.report,
        "evolve.apps.convert",
        "validation.html",
        {"result": result},
        tables=result.tables,
        command="convert-report",
    )
    return result


def _named_models(models: Sequence[str | Given | ModelSettings]) -> dict[str, ModelSettings]:
    """Return the models' settings by their names in the report, refusing duplicates."""
    if isinstance(models, str) or not models:
        raise InputError("The report needs a list of models. Give --model once for each.")
    named: dict[str, ModelSettings] = {}
    for number, spec in enumerate(models, start=1):
        model = model_settings(spec, f"model {number}")
        if any(model.identity() == other.identity() for other in named.values()):
            raise InputError(
                f"The model {model.model!r} is given twice. Keep one, or tell them apart by `revision`."
            )
        named[f"{model.model} ({number})" if model.model in named else model.model] = model
    return named


def _generated(path: str | Path) -> dict[str, Item]:
    """Return the file's items that have model-written distractors, by id."""
    items = {item.id: item for item in read_items(path) if item.metadata.get(ORIGIN_KEY) == MODEL_WRITTEN}
    if not items:
        raise InputError(f"{path} has no model-written options. Give a file that `evolve convert` wrote.")
    return items


def _methods(path: str | Path) -> set[str]:
    source = as_source(path)
    details = (row.cells.get(DETAILS) for row in read_rows(data_files(source), source))
    return {str(one.get("method")) for one in details if isinstance(one, dict)}


def _check_methods(converted: str | Path, naive: str | Path) -> None:
    """Refuse swapped files, which would reverse the sign of every difference."""
    if "agentic" in _methods(naive):
        raise InputError(f"{naive} holds agentic questions. Give --naive a file from --method naive.")
    if _methods(converted) == {"naive"}:
        raise InputError(f"{converted} is naive, like its baseline. Give the agentic file, or drop --naive.")


def _load_dataset(
    converted: str | Path, naive: str | Path | None, block: Block, store: ImageStore, open_tokens: int
) -> tuple[ValidationSet, list[str]]:
    """Return the questions that both files share, and warnings about those that are left out."""
    sets = {"converted": _generated(converted)} | ({"naive": _generated(naive)} if naive else {})
    if naive:
        _check_methods(converted, naive)
    shared = [name for name in sets["converted"] if all(name in items for items in sets.values())]
    chosen = {name: [items[id_] for id_ in shared] for name, items in sets.items()}
    digests = {name: file_digests(items) for name, items in chosen.items()}

    def content(name: str, id_: str) -> object:
        item = sets[name][id_]
        return item.question, item.options[item.gold], digests[name][id_]

    fix = "Convert the same data by both methods."
    if not shared:
        raise InputError(f"{converted} and {naive} have no converted question in common. {fix}")
    if differing := [
        id_ for id_ in shared if any(content(name, id_) != content("converted", id_) for name in sets)
    ]:
        raise InputError(
            f"{converted} and {naive} differ in the question, answer or images of "
            f"{abbreviate(differing)}. {fix}"
        )
    check_metadata(block.metadata, chosen["converted"])
    warnings = [
        f"{len(items) - len(shared):,} of the {name} set's {len(items):,} questions are not in the other "
        "set, and are left out."
        for name, items in sets.items()
        if len(items) > len(shared)
    ]
    for name, items in chosen.items():
        store.reader.expect(items, digests[name])
    return ValidationSet(chosen, digests["converted"], block, store, open_tokens), warnings


async def _grade(
    judge: ModelSettings,
    items: Sequence[Item],
    answers: Sequence[ModelAnswers],
    folder: Path,
    max_calls: int | None,
    progress: Watcher | None,
) -> tuple[Grades, bool]:
    """Return the judge's grades of every model's open answers, and whether the judge is simulated."""
    counter = TaskCounter("judge", "item", len(items) * len(answers))
    async with open_logged_models(folder, {"judge": judge}, max_calls=max_calls) as (models, call_log):
        client = models.client("judge", call_log)

        async def grade(item: Item, answer: str) -> float | None:
            with naming(f"Item {item.id!r}"):
                score = await judge_answer(client.ask, item, answer)
            counter.advance()
            return score

        work = gather(gather(map(grade, items, one.open)) for one in answers)
        return await with_progress(work, counter.tasks, models, progress), models.simulated


def _validation(
    dataset: ValidationSet, answers: Sequence[ModelAnswers], grades: Grades, judge: str | None, report: Path
) -> Validation:
    items, groups = dataset.items, [item.group for item in dataset.items]
    # Models are compared on the same questions, so one failed grade removes that question for all.
    graded = [place for place, column in enumerate(zip(*grades, strict=True)) if None not in column]
    places = graded or range(len(items))
    references = [items[place].options[items[place].gold] for place in places]
    differences = [
        paired(a.correct["converted"], a.correct["naive"], groups) for a in answers if "naive" in a.correct
    ]
    adjusted = holm(difference.p for difference in differences)
    judge_scores = [fmean(s for place in graded if (s := row[place]) is not None) for row in grades if graded]
    accuracies = [fmean(one.correct["converted"][place] for place in places) for one in answers]
    bleus = [bleu([one.open[place] for place in places], references) for one in answers]
    models = [
        ModelFigures(
            model=one.model,
            accuracy={name: mean_interval(one.correct[name], groups) for name in dataset.sets},
            blind={name: mean_interval(one.correct[f"{name} blind"], groups) for name in dataset.sets},
            difference=differences[index] if differences else None,
            holm_p=adjusted[index] if differences else None,
            unanswered=one.unanswered,
            cut_off=one.cut_off,
            judge=judge_scores[index] if graded else None,
            bleu=bleus[index],
            judged_accuracy=accuracies[index] if graded else None,
        )
        for index, one in enumerate(answers)
    ]
    correlations = {
        "multiple_choice": correlation(judge_scores, accuracies),
        "bleu": correlation(judge_scores, bleus),
    }
    longest = {name: longest_option(questions) for name, questions in dataset.sets.items()}
    return Validation(
        len(items), chance(items), longest, models, judge, len(graded), correlations, (), False, report
    )


def _warnings(result: Validation) -> list[str]:
    warnings = giveaway_warnings(result.longest, result.models, result.chance)
    warnings += [
        f"{one.model}: no answer could be read from {one.unanswered:,} replies. They count as wrong."
        for one in result.models
        if one.unanswered
    ]
    warnings += [
        f"{one.model}: {one.cut_off:,} of {result.items:,} open answers were cut off, which may lower its "
        "judge and BLEU scores and distort the correlations. Raise --open-tokens."
        for one in result.models
        if one.cut_off
    ]
    if "naive" not in result.longest:
        warnings.append(
            "There is no baseline. Convert the data with --method naive, and give that as --naive."
        )
    if result.judge is None:
        return [*warnings, "There are no correlations, since no --judge was given."]
    if result.judged < result.items:
        warnings.append(
            f"The judge gave no usable grade on {result.items - result.judged:,} of {result.items:,} "
            "questions. They are left out of every model's judged scores and of the correlations."
        )
    if result.judged and len(result.models) > 1 and None in result.correlations.values():
        warnings.append("A correlation is undefined where all the models have the same score.")
    return [*warnings, *filter(None, [small_sample_warning(len(result.models))])]
