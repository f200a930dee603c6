"""The methods paragraph of a study, a grid, an evaluation or a comparison of several."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from evolve.messages import abbreviate, counted
from evolve.records.evaluation import StoredEvaluation
from evolve.records.folder import outside_uses
from evolve.records.plan import GridCell
from evolve.render.text import listing, one_line
from evolve.report.blocks import ANSWERER
from evolve.report.combined.headline import PooledGain
from evolve.report.grid.results import GridResults
from evolve.report.objective import measure
from evolve.report.paper.materials import (
    data_name,
    data_sentence,
    image_sentences,
    left_out_sentences,
    model_phrase,
    role_phrase,
    software_sentence,
    split_sentence,
)
from evolve.report.paper.procedure import ORDERS, procedure_sentences
from evolve.report.primary import Primary
from evolve.report.results import Results
from evolve.stats.contrast import Contrast
from evolve.stats.objective import Objective, measure_of

_SIMULATED = "These results are simulated, and say nothing about any real model."
_PAIRED = (
    "Differences in {} were paired by item. Their 95% confidence intervals and two-sided p-values come from "
    "a leave-one-group-out jackknife with Student's t"
)
_DEFINITIONS = {
    "balanced_accuracy": "the mean of the classes' recalls",
    "macro_f1": "the mean of the classes' F1 scores",
    "auc": "the area under the ROC curve of each class against the others, averaged over classes",
}
_SCOPE = (
    "The intervals are for the strategies that these searches selected, and not for other searches. A lead "
    "counted as a gain only if the strategy also beat the best constant answer, by the same test."
)


def study_methods(study: Results, primary: Primary | None, tests: int) -> str:
    """Return a study's paragraph, or "" if it has no results. `tests` is the size of Holm's family."""
    if not study.all:
        return ""
    sentences = [*_data(study), f"The answering model was {_answerers(study)}."]
    return _paragraph([study], [*sentences, *_procedure([study])], primary, tests)


def grid_methods(results: GridResults) -> str:
    """Return the paragraph of a grid or a cross-validation, or "" if it has no results."""
    cells = {cell: study for cell, study in results.cells.items() if study.all}
    if not cells:
        return ""
    sentences = [*_grid_data(cells)]
    for cell in {cell.data: cell for cell in results.record.test_only}.values():
        source = results.grid.data_source(cell).model_dump()
        sentences.append(data_sentence(source, results.grid.test_items(cell), "For testing only, we used"))
        sentences += left_out_sentences(results.grid.transfer_folder(cell).left_out())
    answerers = {cell.answerer: _answerers(study) for cell, study in cells.items()}
    if len(answerers) > 1:
        named = [
            phrase if name in phrase else f"{phrase}, called {name}" for name, phrase in answerers.items()
        ]
        sentences.append(f"The answering models were {'; '.join(named[:-1])}; and {named[-1]}.")
    else:
        sentences.append(f"The answering model was {listing([*answerers.values()])}.")
    if len(cells) > 1:
        sentences.append(
            f"The following was done in each of {len(cells)} cells (a data set, split and model)."
        )
    sentences += _procedure([*cells.values()])
    if any(transfer.gain for transfer in results.transfers):
        places = ["in the other cells"] * bool(results.transfers_to(test_only=False))
        places += ["on the test-only data"] * bool(results.transfers_to(test_only=True))
        sentences.append(
            f"The selections and their starts were also scored {listing(places)} with nothing fitted again, "
            "leaving out items that shared a group, an image or their content with the pool or the holdout."
        )
    return _paragraph([*results.cells.values()], sentences, results.primary, results.tests, results.pooled)


def evaluation_methods(evaluation: StoredEvaluation) -> str:
    record = evaluation.record
    further = [f"{model_phrase(model, {})} as {role}" for role, model in record.models.items()]
    source = f" from {data_name(record.data.model_dump())}" if record.data else ""
    sentences = [
        *[_SIMULATED] * record.simulated,
        f"We scored a strategy of the rule {evaluation.rule} (content hash {record.strategy}) on "
        f"{counted(evaluation.scores.items, 'multiple-choice question')}{source} in "
        f"{counted(len(set(evaluation.scores.groups)), 'group')}, "
        f"with the options {ORDERS[record.positions]}.",
        *left_out_sentences(record.left_out),
        f"The answering model was {model_phrase(record.model, record.versions)}"
        + (f", with {listing(further)}." if further else "."),
        *image_sentences(record.images),
        f"An item with no readable answer counted as wrong ({evaluation.scores.unanswered:,} of them).",
        *_searched(evaluation),
        *_objectives([evaluation.scores.objective]),
        f"The 95% confidence interval of the {evaluation.scores.objective.label} is Wilson's, at the "
        "effective sample size given by a leave-one-group-out jackknife.",
        *_imagined([evaluation.scores.objective]),
        software_sentence([record.versions]),
    ]
    return one_line(" ".join(sentences))


def _objectives(objectives: Iterable[Objective]) -> Iterator[str]:
    """Yield a sentence on each objective that is a mean over classes."""
    for each in dict.fromkeys(each for each in objectives if each.name in _DEFINITIONS):
        classes = abbreviate(map(repr, each.classes), 10)
        chosen = f" It was chosen by a fixed rule, because {each.reason}." if each.automatic else ""
        yield (
            f"The objective was {each.label}, {_DEFINITIONS[each.name]}, as computed by scikit-learn for "
            f"the classes {classes}.{chosen}"
        )


def _imagined(objectives: Iterable[Objective]) -> Iterator[str]:
    if any(each.name in _DEFINITIONS for each in objectives):
        yield (
            "For a mean over classes, the jackknife used the items' influence values, and the variance of "
            "one further disagreement was added for the class in which it counted most."
        )


def _searched(evaluation: StoredEvaluation) -> Iterator[str]:
    if met := len(evaluation.searched):
        yield (
            f"The search that produced the strategy had met {met:,} of these items, themselves or through a "
            "group or an image, so the accuracy may be too high."
        )


def comparison_methods(
    pooled: PooledGain | None, paired: Sequence[Contrast], tests: int, simulated: bool
) -> str:
    """Return the paragraph on how several folders were compared, or "" if they were not."""
    if not ((pairs := len(paired)) or pooled):
        return ""
    objectives = [c.objective for c in paired] + [s.objective for s in (pooled.studies if pooled else ())]
    test = f"{_PAIRED.format(measure_of(objectives))}, and include the variance between any seeds."
    sentences = [*[_SIMULATED] * simulated, test, *_imagined(objectives), _SCOPE]
    if pairs:
        sentences.append(f"We made {counted(pairs, 'comparison')} between results on the same test items.")
    return one_line(" ".join([*sentences, *_pooling(pooled, "studies"), *_correction(tests, None)]))


def _data(study: Results) -> list[str]:
    used = data_sentence(study.record.settings["data"], [*study.study.items.values()])
    return [" ".join([*left_out_sentences(study.record.left_out), used]), split_sentence(study)]


def _grid_data(cells: Mapping[GridCell, Results]) -> Iterator[str]:
    for data in dict.fromkeys(cell.data for cell in cells):
        splits = {cell.split: study for cell, study in cells.items() if cell.data == data}
        described = ""
        for name, study in splits.items():
            items, split = _data(study)
            yield from [items] if items != described else []
            described = items
            yield split.replace("They", f"In the split {name}, they", 1) if len(splits) > 1 else split


def _answerers(study: Results) -> str:
    phrases = {role: role_phrase(study, role, model) for role, model in study.models.items()}
    further = [f"{phrase} as {role}" for role, phrase in phrases.items() if role != ANSWERER]
    return phrases[ANSWERER] + (f", and pipelines could also ask {listing(further)}" if further else "")


def _procedure(cells: Sequence[Results]) -> Iterator[str]:
    if any(item.images for cell in cells for item in cell.study.items.values()):
        yield from image_sentences(cells[0].record.settings.get("images") or {})
    yield from _objectives(cell.objective for cell in cells)
    yield from procedure_sentences(cells)
    if point := cells[0].record.operating_point:
        yield (
            f"A pipeline's threshold was set, without the test items, for a {point.measure} of "
            f"{100 * point.target:g}% with {point.positive!r} as the positive class."
        )


def _paragraph(
    cells: Sequence[Results],
    sentences: Iterable[str],
    primary: Primary | None,
    tests: int,
    pooled: PooledGain | None = None,
) -> str:
    """Return the sentences, followed by those on the statistics, the caveats and the software."""
    seeds = any(len(cell.at(strategy)) > 1 for cell in cells for strategy in cell.strategies)
    text = [*[_SIMULATED] * any(cell.record.simulated for cell in cells), *sentences]
    text.append(
        _PAIRED.format(measure(cells)) + (", and include the variance between seeds." if seeds else ".")
    )
    text += [*_imagined(cell.objective for cell in cells), _SCOPE]
    text += _pooling(pooled, "cells")
    if primary and primary.sides:
        text.append(f"The primary comparison was between {' and '.join(primary.names(primary.sides))}.")
    text += primary.timing if primary else ()
    text += [*_correction(tests, primary), *_caveats(cells)]
    text.append(software_sentence([study.record.versions for cell in cells for study in cell.studies]))
    return one_line(" ".join(text))


def _pooling(pooled: PooledGain | None, noun: str) -> Iterator[str]:
    if pooled:
        yield (
            f"The mean gain weighs the {len(pooled.studies)} {noun} equally, on {pooled.positions} "
            "positions. Its jackknife leaves each group and each seed out of all of them at once, so that "
            f"their {pooled.contrast.items:,} distinct test items count once."
        )


def _correction(tests: int, primary: Primary | None) -> Iterator[str]:
    other = "other " if primary and primary.in_time else ""
    if tests > 1:
        yield f"Holm's correction was applied over the {other}{tests:,} comparisons, at a level of 0.05."
    elif tests:
        yield f"The one {other}comparison of differing strategies was tested at a level of 0.05."


def _caveats(cells: Sequence[Results]) -> Iterator[str]:
    if missing := sum(len(cell.missing) for cell in cells):
        yield f"{counted(missing, 'run')} had not reached every budget when this was written."
    studies = [study for cell in cells for study in cell.studies]
    searches = (run for study in studies for run in study.runs if run.strategy not in study.record.baselines)
    reached = {budget for run in searches for budget in run.selections}
    main = {budget for cell in cells for budget in (cell.listed_budget, *cell.limited)}
    if others := [str(budget) for budget in sorted(reached - main)]:
        yield f"Selections were also made and tested at budget{'s' * bool(others[1:])} {listing(others)}."
    if refused := {id_ for study in studies for id_ in study.folder.refused()}:
        yield f"The server refused {counted(len(refused), 'item')}, which always counted as wrong."
    if outside := outside_uses(studies):
        yield f"The test items were also scored {counted(outside, 'time')} outside these runs."
