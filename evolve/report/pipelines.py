"""Describes a pipeline in plain words, and tabulates what each of its readings costs and contributes."""

from dataclasses import dataclass

from evolve.messages import counted
from evolve.records.events import Candidate, ReadingValue
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import listing
from evolve.report.blocks import StoredKeys, fitted_state, readings_of, role_of
from evolve.report.results import Results, RunResult

_SCORES = {
    "letters": "It lists the options, and scores each by the probability of its letter",
    "option_text": "It scores each option by how likely its text is as the reply",
    "verify": "It asks a yes/no question about each option",
}
_FRAMES = {
    "all": "It shows all the images",
    "each": "It shows each image in a call of its own",
    "named": "It shows the images that the question names, or all if it names none",
    "reversed": "It shows the images in reverse order",
    "montage": "It shows the images as one montage",
    "none": "It shows no image",
}
_SHORT_FRAMES = {
    "each": "each image alone",
    "named": "named images",
    "reversed": "images reversed",
    "montage": "montage",
    "none": "no images",
}
_ZOOMS = {"centre": "an enlarged crop of its centre", "quadrants": "its four quadrants, enlarged"}
_WORDING = "system", "caption", "instructions", "prefix"


@dataclass(frozen=True)
class PipelineDescription:
    """A pipeline in sentences: a paragraph for each reading, and one on how they give an answer."""

    readings: list[str]
    decision: str


def describe_pipeline(study: Results, candidate: Candidate) -> PipelineDescription:
    readings = [_describe_reading(study, reading) for reading in readings_of(candidate)]
    return PipelineDescription(readings, " ".join([*_combination(candidate), *_stopping(candidate)]))


def _describe_reading(study: Results, reading: StoredKeys) -> str:
    score = _SCORES[reading["score"]]
    if "views" in reading:
        score += f", averaged over up to {reading['views']} rotations of the options"
    if reading.get("length") == "per_token":
        score += ", per token"
    sentences = [score, *_image_sentences(reading)]
    if think := reading.get("think"):
        chains = f", in {think['samples']} sampled chains that are averaged" if "samples" in think else ""
        sentences.append(f"The model first writes up to {think['tokens']:,} tokens of reasoning{chains}")
    if examples := reading.get("examples"):
        sentences.append(f"The question follows {counted(examples, 'solved example')} from the pool")
    if own := _own_wording(reading):
        sentences.append(f"It has its own wording for {listing(own)}")
    if len(study.models) > 1:
        role = role_of(reading)
        name = f"the model {role}" if "model" in reading else "the answerer"
        sentences.append(f"It asks {name} ({study.models[role]['model']})")
    return ". ".join(sentences) + "."


def _own_wording(reading: StoredKeys) -> list[str]:
    """Return the keys whose wording a reading does not inherit."""
    thinking = ["think.instructions"] if "instructions" in (reading.get("think") or {}) else []
    return [key for key in _WORDING if key in reading] + thinking


def _image_sentences(reading: StoredKeys) -> list[str]:
    shown = _FRAMES[reading.get("frames", "all")]
    if reading.get("frames") == "each":
        shown += f", and takes each option's {'highest' if reading.get('pool') == 'max' else 'mean'} score"
    changes = [f"is scaled down to {reading['max_side']} pixels"] if "max_side" in reading else []
    changes += ["has its number drawn on it"] if reading.get("numbered") else []
    changes += [f"is followed by {_ZOOMS[reading['zoom']]}"] if "zoom" in reading else []
    return [shown, f"Each image {listing(changes)}"] if changes else [shown]


def final_weights(candidate: Candidate) -> list[float]:
    """Return the weights with which all the readings are combined, or none if they are not fitted."""
    return list((fitted_state(candidate).get("weights") or [[]])[-1])


def _weights_text(weights: list[float]) -> str:
    return listing([f"{weight:z.4g}" for weight in weights])


def _combination(candidate: Candidate) -> list[str]:
    weights = final_weights(candidate)
    if len(readings_of(candidate)) == 1 and not weights:
        return ["The answer is the option that this reading scores highest."]
    if not weights:
        return {
            "mean": ["The readings' probabilities are averaged, and the most likely option is the answer."],
            "majority": ["Each reading votes for one option, and their mean probability breaks a tie."],
        }[(candidate.block or {})["combine"]]
    sentences = [
        "The readings' log-probabilities are added with weights that were fitted on the pool: "
        f"{_weights_text(weights)}. The option with the highest sum is the answer."
    ]
    if negative := [str(number) for number, weight in enumerate(weights, start=1) if weight < 0]:
        which = f"reading{'s' if len(negative) > 1 else ''} {listing(negative)}"
        sentences.append(f"A negative weight subtracts: a high score in {which} counts against an option.")
    return sentences


def _stopping(candidate: Candidate) -> list[str]:
    stop_at = (candidate.block or {}).get("stop_at")
    if len(readings_of(candidate)) == 1:
        return []
    if stop_at is None:
        return ["Every reading is run on every item."]
    sentences = [
        "The readings are run in order, and the rest are skipped once the leading option's probability "
        f"reaches {100 * stop_at:g}%."
    ]
    if earlier := fitted_state(candidate).get("weights", [])[:-1]:
        stages = [f"{_weights_text(row)} after reading {len(row)}" for row in earlier]
        sentences.append(f"Each earlier stop has its own weights: {'; '.join(stages)}.")
    return sentences


def reading_label(reading: StoredKeys) -> str:
    """Return a few words that tell a reading from the others, as in "option text, each image alone"."""
    think = reading.get("think") or {}
    parts = [
        {"letters": "letters", "option_text": "option text", "verify": "yes/no"}[reading["score"]],
        reading.get("length") == "per_token" and "per token",
        "views" in reading and f"{reading['views']} rotations",
        _SHORT_FRAMES.get(reading.get("frames", "all")),
        reading.get("pool") == "max" and "pooled by maximum",
        "max_side" in reading and f"{reading['max_side']} px",
        "zoom" in reading and f"zoom on {reading['zoom']}",
        reading.get("numbered") and "numbered",
        think and f"thinks for {think['tokens']} tokens",
        "samples" in think and f"{think['samples']} chains",
        "examples" in reading and counted(reading["examples"], "example"),
        _own_wording(reading) and "own wording",
        "model" in reading and f"model {reading['model']}",
    ]
    return ", ".join(str(part) for part in parts if part)


def reading_table(study: Results, result: RunResult) -> Table:
    """Return the table of what each reading of a selected pipeline costs and contributes on the holdout."""
    readings, weights = readings_of(result.selected), final_weights(result.selected)
    ablation, whole = result.run.ablations.get(result.selection.hash), result.scores("holdout").accuracy
    values = ablation.readings if ablation else [ReadingValue(None, None, None)] * len(readings)
    rows: list[list[Cell]] = []
    for index, (reading, value) in enumerate(zip(readings, values, strict=True)):
        priced = None if value.tokens is None else value.tokens * study.prices.of(role_of(reading))
        fall = None if value.without is None else whole - value.without
        row: list[Cell] = [index + 1, reading_label(reading), weights[index] if weights else None]
        rows.append([*row, value.tokens, priced, value.alone, value.without, fall])
    columns = [Column("Reading", "id"), Column("Asks by"), Column("Weight", "id")]
    columns += [Column("Tokens per item", "count"), Column("Priced tokens", "count")]
    columns += [Column("Holdout alone", "percent"), Column("Holdout without it", "percent")]
    columns.append(Column("Fall without it", "points"))
    note = (
        f"The whole pipeline scores {whole:.2%} on the holdout, where one item is worth "
        f"{100 / len(study.items('holdout')):.1f} points. Without a reading, the others are fitted again on "
        "the mini; a negative fall means that they did better. Tokens are those of running a reading on "
        "every item, so early stopping and shared calls can make the pipeline cheaper than their sum. "
        "Priced tokens are weighted by the model's price."
    )
    return Table("readings", "What each reading is worth", note, columns, rows, study.record.simulated)
