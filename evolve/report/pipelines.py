"""Describes a pipeline in plain words, and tabulates what each of its readings costs and contributes."""

from dataclasses import dataclass

from evolve.records.events import Candidate, ReadingValue
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import listing
from evolve.report.blocks import StoredKeys, fitted_state, readings_of, role_of
from evolve.report.readings import describe_reading, reading_label
from evolve.report.results import Results, RunResult


@dataclass(frozen=True)
class PipelineDescription:
    """A pipeline in sentences: a paragraph for each reading, and one on how they give an answer."""

    readings: list[str]
    decision: str
    # A sentence for each trait of a question that changes the weights.
    by_question: list[str]


def describe_pipeline(study: Results, result: RunResult) -> PipelineDescription:
    selected = result.selected
    readings = [describe_reading(reading) + _model(study, reading) for reading in readings_of(selected)]
    decision = " ".join([*_combination(result), *_stopping(selected)])
    return PipelineDescription(readings, decision, _by_question(selected))


def _model(study: Results, reading: StoredKeys) -> str:
    if len(study.models) == 1:
        return ""
    role = role_of(reading)
    name = f"the model {role}" if "model" in reading else "the answerer"
    return f" It asks {name} ({study.models[role]['model']})."


def final_weights(candidate: Candidate) -> list[float]:
    """Return the weights with which all the readings are combined, or none if they are not fitted."""
    return list((fitted_state(candidate).get("weights") or [[]])[-1])


def trait_weights(candidate: Candidate) -> list[StoredKeys]:
    """Return what is added to a reading's weight for some questions: `reading`, `when` and `weight`."""
    return list(fitted_state(candidate).get("by_question", ()))


def _weights_text(weights: list[float]) -> str:
    return listing([f"{weight:z.4g}" for weight in weights])


def _combination(result: RunResult) -> list[str]:
    candidate, weights = result.selected, final_weights(result.selected)
    if len(readings_of(candidate)) == 1 and not weights:
        return ["The answer is the option that this reading scores highest."]
    if not weights:
        return {
            "mean": ["The readings' probabilities are averaged, and the most likely option is the answer."],
            "majority": ["Each reading votes for one option, and their mean probability breaks a tie."],
        }[(candidate.block or {})["combine"]]
    sentences = [
        "The readings' log-probabilities are added with weights that were fitted on the pool"
        f"{' and the holdout' * result.refitted}: {_weights_text(weights)}. The option with the highest sum "
        "is the answer."
    ]
    if negative := [str(number) for number, weight in enumerate(weights, start=1) if weight < 0]:
        which = f"reading{'s' if len(negative) > 1 else ''} {listing(negative)}"
        sentences.append(f"A negative weight subtracts: a high score in {which} counts against an option.")
    if by_class := fitted_state(candidate).get("by_class"):
        added = listing([f"{each['weight']:+z.4g} for {each['option']!r}" for each in by_class])
        sentences.append(
            f"A weight for the option's class is added too, and sets how often it is given: {added}."
        )
    if trait_weights(candidate):
        sentences.append(
            "A reading with weight 0 is not run. Some questions change the weights, and the changes add up:"
        )
    return sentences


def _stopping(candidate: Candidate) -> list[str]:
    stop_at = (candidate.block or {}).get("stop_at")
    if len(readings_of(candidate)) == 1 or stop_at is None:
        return []
    sentences = [
        "The readings are run in order, and the rest are skipped once the leading option's probability "
        f"reaches {100 * stop_at:g}%."
    ]
    if earlier := fitted_state(candidate).get("weights", [])[:-1]:
        stages = [f"{_weights_text(row)} after reading {len(row)}" for row in earlier]
        sentences.append(f"Each earlier stop has its own weights: {'; '.join(stages)}.")
    return sentences


def _by_question(candidate: Candidate) -> list[str]:
    weights, changes = final_weights(candidate), dict[str, list[str]]()
    for extra in trait_weights(candidate):
        number, before = extra["reading"], weights[extra["reading"] - 1]
        after = before + extra["weight"]
        weight = f"weight {after:z.4g}"
        change = f"has {weight} instead of {before:z.4g}" if before else f"is run, with {weight}"
        against = ", and so counts against the option that it finds" if after < 0 else ""
        changes.setdefault(extra["when"], []).append(f"reading {number} {change}{against}")
    return [f"For a question that {trait}, {'; '.join(own)}." for trait, own in changes.items()]


def reading_table(study: Results, result: RunResult) -> Table:
    """Return the table of what each reading of a selected pipeline costs and contributes on the holdout."""
    readings, weights = readings_of(result.selected), final_weights(result.selected)
    ablation, whole = result.run.ablations.get(result.selection.hash), result.scores("holdout").value
    whole = ablation.together if ablation and ablation.together is not None else whole
    values = ablation.readings if ablation else [ReadingValue(None, None, None)] * len(readings)
    rows: list[list[Cell]] = []
    for index, (reading, value) in enumerate(zip(readings, values, strict=True)):
        priced = None if value.tokens is None else value.tokens * study.prices.of(role_of(reading))
        fall = None if value.without is None else whole - value.without
        row: list[Cell] = [index + 1, reading_label(reading), weights[index] if weights else None]
        rows.append([*row, value.tokens, priced, value.alone, value.without, fall])
    weight = "Base weight" if trait_weights(result.selected) else "Weight"
    columns = [Column("Reading", "id"), Column("Asks by"), Column(weight, "id")]
    columns += [Column("Tokens per item", "count"), Column("Priced tokens", "count")]
    columns += [Column("Holdout alone", "percent"), Column("Holdout without it", "percent")]
    columns.append(Column("Fall without it", "points"))
    holdout = result.scores("holdout")
    largest = max(holdout.class_weights, default=1)
    worth = "up to about " * holdout.by_class + f"{100 * largest / holdout.items:.1f}"
    note = (
        f"{'Fitted on the pool, the' if result.refitted else 'The'} whole pipeline scored {whole:.2%} on "
        f"the holdout, where one item is worth {worth} points. Alone, a "
        "reading is wrong where it does not apply. Without it, the others are fitted again on pool items; a "
        "negative fall means that they did better. Tokens are those of running a reading on every item, so "
        "the pipeline can cost less than their sum. Priced tokens are weighted by the model's price."
    )
    return Table("readings", "What each reading is worth", note, columns, rows, study.record.simulated)
