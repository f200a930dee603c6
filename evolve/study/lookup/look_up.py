"""`look_up_item`. A call log holds replies under hashes, so the strategy is run again to get its prompts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evolve.concurrency import run_blocking
from evolve.data.images.picture import Picture
from evolve.data.images.transforms import rendered
from evolve.errors import InputError
from evolve.evaluation.evaluator import Evaluator, question_of
from evolve.evaluation.examples import load_examples
from evolve.evaluation.outcomes import Prediction, probabilities, score_in_full
from evolve.evaluation.results.source import ResultSource
from evolve.models.cache import MissingReply
from evolve.models.calllog import CallLog
from evolve.models.types import Call, Reply
from evolve.records.evaluation import holds_predictions, require_results
from evolve.records.events import Positions
from evolve.render.page import write_page
from evolve.report.blocks import class_weights
from evolve.report.readings import change_of
from evolve.rules.base import Decision
from evolve.rules.pipeline.fitted import with_examples
from evolve.rules.registry import RulePaths
from evolve.study.lookup.find import DataGiven, FoundItem, find_in_predictions, find_in_study
from evolve.study.lookup.readings import reading_uses
from evolve.study.lookup.transcript import CallAndReply, SentImage, Transcript
from evolve.study.verify import offline_models


def look_up_item(
    folder: str | Path,
    id: str,
    *,
    strategy: str | None = None,
    seed: int | None = None,
    budget: int | None = None,
    generation: int | None = None,
    positions: Positions | None = None,
    cell: str | None = None,
    data: DataGiven = None,
    rules: RulePaths = (),
    out: str | Path | None = None,
) -> Transcript:
    """Return the prompts and replies for one item of a study, an evaluation or a prediction, with no model.

    In a study, the default is the selection that did best on the holdout. `strategy`, `seed` and `budget` (0
    for the start) narrow that choice, `generation` takes any candidate of the run, and `cell` names a grid's
    cell. `out` is a folder for a page and the images as they were sent. `data` says where the question set is
    now, if it has moved. `rules` names the Python file of a rule of your own.
    """
    path, id_ = Path(folder), str(id)
    choices = {"strategy": strategy, "seed": seed, "budget": budget, "positions": positions, "cell": cell}
    require_results(path)
    if holds_predictions(path):
        if given := [
            name for name, value in {**choices, "generation": generation}.items() if value is not None
        ]:
            raise InputError(f"{path} holds one strategy's predictions, so leave out --{given[0]}.")
        found = find_in_predictions(path, id_, data, rules)
    else:
        chosen = ResultSource.parse({"path": path, **choices}, "the options")
        found = find_in_study(chosen, id_, generation, data, rules, pixels=out is not None)
    decision, replies, own = run_blocking(_decide_again(found))
    outcome = score_in_full(found.case, Prediction(decision, len(replies)))
    pictures = dict.fromkeys(picture for call in replies for picture in call.pictures)
    images = {p: SentImage(_describe(p, own), p.digest, _file_name(p) if out else None) for p in pictures}
    item = found.case.item
    calls = [
        CallAndReply.of(c, r, found.models[c.model or "answerer"].model, images) for c, r in replies.items()
    ]
    weights = class_weights(found.block.plain(), item.options)
    transcript = Transcript(
        item.id,
        item.group,
        found.part,
        item.question,
        dict(zip(item.letters, item.options, strict=True)),
        item.answer or None,
        found.origin,
        found.positions,
        outcome.prediction,
        probabilities(outcome, item.letters),
        calls,
        found.simulated,
        readings=reading_uses(found.block, found.case, decision, replies),
        class_weights=dict(zip(item.letters, weights, strict=True)) if any(weights) else None,
        change=change_of(found.start, outcome) if found.start else None,
    )
    if out is None:
        return transcript
    files = {_file_name(picture): rendered(picture).data for picture in pictures}
    values = {"t": transcript, "files": files, "mimes": {_file_name(p): p.mime for p in pictures}}
    page = write_page(
        Path(out) / "item.html", "evolve.report", "item.html", values, files=files, command="item"
    )
    return replace(transcript, page=page)


async def _decide_again(found: FoundItem) -> tuple[Decision, dict[Call, Reply], tuple[Picture, ...]]:
    """Return the decision, the distinct calls in order with their replies, and the item's own pictures."""
    replies: dict[Call, Reply] = {}
    ask = offline_models(found.models).client("answerer", CallLog(found.log)).ask
    own = await found.pictures(found.case.item)

    async def recorded(call: Call) -> Reply:
        return replies.setdefault(call, await ask(call))

    examples = await load_examples(found.block, found.items, found.pictures)
    question = with_examples(question_of(found.block, found.case, own), found.case.item.group, examples)
    try:
        prediction = await Evaluator(found.pictures).predict(found.block, question, recorded)
    except MissingReply:
        raise InputError(
            f"The call log has no replies on {found.case.item.id!r} for {found.origin}, on {found.positions} "
            f"positions. {found.advice}"
        ) from None
    return prediction.decision, replies, own


def _describe(picture: Picture, own: Sequence[Picture]) -> str:
    if picture.transform is None:
        return f"image {own.index(picture) + 1}" if picture in own else "an example's image"
    kind, arguments = picture.transform.kind, picture.transform.arguments
    sources = "; ".join(_describe(source, own) for source in picture.sources)
    if kind == "montage":
        return f"a montage of ({sources})"
    if kind == "crop":
        return f"{sources}, cropped to {arguments} in quarters"
    return f"{sources}, " + (
        f"at most {arguments[0]} pixels" if kind == "resize" else f"marked {arguments[0]}"
    )


def _file_name(picture: Picture) -> str:
    return f"images/{picture.digest[:12]}.{'png' if picture.mime == 'image/png' else 'jpg'}"
