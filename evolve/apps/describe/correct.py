"""`correct_descriptions`, which drafts, tags and rewrites descriptions, and scores them against baselines."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from evolve.apps.describe.benchmark import (
    Benchmark,
    ModelArgument,
    check_style,
    claim_outputs,
    grade,
    judge_all,
    judgment_files,
    outputs_of,
    with_cost,
    write_all_judgments,
    write_scores,
)
from evolve.apps.describe.checklist import Checklist, load_checklist
from evolve.apps.describe.entries import Entries, Entry, read_entries, read_groups
from evolve.apps.describe.judgments import by_checklist
from evolve.apps.describe.matching import (
    InputFiles,
    aligned,
    image_files,
    paths_of,
    read_references,
)
from evolve.apps.describe.metrics import tagging
from evolve.apps.describe.scores import Scores
from evolve.apps.describe.sentences import Sentence
from evolve.apps.describe.training.settings import read_training
from evolve.apps.describe.writing import CORRECTIONS, DRAFT, ImageTexts, system_names, write_texts
from evolve.concurrency import map_bounded, run_blocking
from evolve.data.images.prepare import ImagePrep, ImageStore, file_digests
from evolve.data.images.refs import FileImage
from evolve.data.items import Item
from evolve.errors import InputError, naming
from evolve.evaluation.diagnostics import warn
from evolve.messages import abbreviate
from evolve.models.open import Models, open_logged_models, require_resumable
from evolve.models.settings import ModelSettings, model_settings
from evolve.models.types import Ask
from evolve.progress import TaskCounter, Watcher, with_progress
from evolve.records.outputs import json_lines

# This many images at once keep several servers busy, and bound the memory that pictures take.
_OPEN_IMAGES = 512


@dataclass(frozen=True)
class _CorrectionInputs:
    """Everything that is read from disk before any model is started."""

    checklist: Checklist
    benchmark: Benchmark
    items: list[Item]
    # The SHA-256 of each image file.
    digests: Mapping[str, tuple[str, ...]]
    store: ImageStore
    # None if a model is to write the drafts.
    drafts: Entries | None
    # The tagged sentences of the annotated drafts, by image.
    tags: Mapping[str, tuple[Sentence, ...]]


def correct_descriptions(
    references: InputFiles,
    out: str | Path,
    model: ModelArgument,
    *,
    images: str | Path | None = None,
    drafts: str | Path | None = None,
    drafter: ModelArgument | None = None,
    judge: ModelArgument | None = None,
    untuned: ModelArgument | None = None,
    writer: ModelArgument | None = None,
    judge_style: str = "json",
    checklist: str | Path | None = None,
    train: str | Path | None = None,
    group: str | None = None,
    max_side: int | None = None,
    lossless: bool = False,
    max_calls: int | None = None,
    progress: Watcher | None = None,
) -> Scores:
    """Have `model` tag and rewrite a draft for each image of the `references`, and score the results.

    The result's systems are the corrected text, the draft, the model's text with no draft, and the floor.
    `untuned` adds another model's correction, and `writer` another's text without and with the draft.
    `group` is the key of each image's group in the first file of references. Intervals are then over groups.
    `drafter` and `judge` default to `model`. With `drafts`, `drafter` only names the model that wrote them.
    With `lossless`, images are sent as PNG. Repeating the call resumes an interrupted run.
    """
    check_style(judge_style)
    folder = Path(out).expanduser()
    require_resumable(folder)
    size = {} if max_side is None else {"max_side": max_side}
    prep = ImagePrep.parse(size | {"format": "png" if lossless else "jpeg"}, "images")
    inputs = _load_inputs(references, images, drafts, checklist, train, group, ImageStore(prep))
    given = {role: spec for role, spec in (("untuned", untuned), ("writer", writer)) if spec is not None}
    systems = system_names(given)
    outputs = [*(folder / f"{name}.jsonl" for name in systems), *judgment_files(folder, systems).values()]
    input_paths = [*paths_of(references), *(Path(path).expanduser() for path in (drafts, train) if path)]
    claim_outputs(folder, "correct", outputs, input_paths)
    corrector = model_settings(model, "the model")
    judging = _settings_for_role(judge, corrector, "the judge")
    drafting = None if drafts and not drafter else _settings_for_role(drafter, corrector, "the drafter")
    baselines = {role: _settings_for_role(spec, corrector, f"--{role}") for role, spec in given.items()}
    authors = {"drafter": drafting, "corrector": corrector, **baselines}
    _require_untrained(authors, inputs.digests)
    role_warnings = warn(*_role_warnings(authors, judging, drafts_given=bool(drafts)))
    roles = {"model": corrector, "drafter": drafting, "judge": judging, **baselines}
    record: dict[str, Any] = {role: settings and settings.identity() for role, settings in roles.items()}
    record |= {
        "judge_style": judge_style,
        "checklist": inputs.checklist.model_dump(),
        "prep": prep.model_dump(),
    }

    async def work() -> Scores:
        author = drafting if drafting and not drafts else corrector
        wanted = {"model": corrector, "drafter": author, "judge": judging, **baselines}
        async with open_logged_models(folder, wanted, max_calls=max_calls) as (models, call_log):
            # One model may have several roles, and a call that they share is counted once.
            counted: set[str] = set()
            clients = {role: models.client(role, call_log, counted) for role in wanted}
            asks = {role: client.ask for role, client in clients.items()}
            written = await _write_all(inputs, asks, models, progress)
            benchmark = replace(inputs.benchmark, systems=_save_texts(folder, systems, written))
            judgments = await judge_all(
                benchmark, inputs.checklist, judge_style, asks["judge"], models, progress
            )
            write_all_judgments(folder, "correct", benchmark, judgments)
            scores = with_cost(grade(benchmark, judgments), models, clients.values())
            tags = {
                role: tagging(
                    {i: one.retagged[role] for i, one in written.items()}, inputs.tags, benchmark.groups
                )
                for role in CORRECTIONS
                if inputs.tags and role in asks
            }
            scores = replace(scores, tagging=tags.get("model"), untuned_tagging=tags.get("untuned"))
            warnings = (*role_warnings, *scores.warnings, *warn(*_text_warnings(written, inputs.checklist)))
            return write_scores(folder, replace(scores, warnings=warnings), record)

    return run_blocking(work())


def _load_inputs(
    files: InputFiles,
    images: str | Path | None,
    drafts: str | Path | None,
    checklist: str | Path | None,
    train: str | Path | None,
    group: str | None,
    store: ImageStore,
) -> _CorrectionInputs:
    topics, first = load_checklist(checklist), paths_of(files)[0]
    references = by_checklist(read_references(files), topics)
    if not any(entry.text or any(entry.answers.values()) for entry in references.values()):
        raise InputError(f"{first}: every reference is empty. Give some with a description or answers.")
    draft_entries = aligned(read_entries(drafts), references, Path(drafts)) if drafts else None
    if draft_entries and not any(entry.text for entry in draft_entries.values()):
        raise InputError(f"{drafts}: holds no descriptions. Give the drafts as text.")
    training = by_checklist(read_references(train), topics) if train else {}
    groups = read_groups(first, group)
    benchmark = Benchmark(references, {}, training, tuple(topic.id for topic in topics.questions), groups)
    paths = image_files(references, images, first)
    items = [Item(name, name, images=(FileImage(str(path)),)) for name, path in paths.items()]
    digests = file_digests(items)
    store.reader.expect(items, digests)
    tags = {
        image: entry.sentences
        for image, entry in [*references.items(), *(draft_entries or {}).items()]
        if any(sentence.hallucinated is not None for sentence in entry.sentences)
    }
    return _CorrectionInputs(topics, benchmark, items, digests, store, draft_entries, tags)


def _settings_for_role(spec: ModelArgument | None, model: ModelSettings, role: str) -> ModelSettings:
    """Return a role's model settings. The main model's bare name selects its server and settings too."""
    return model if spec in (None, model.model, {"model": model.model}) else model_settings(spec or "", role)


async def _write_all(
    inputs: _CorrectionInputs, asks: Mapping[str, Ask], models: Models, progress: Watcher | None
) -> dict[str, ImageTexts]:
    """Draft, tag and rewrite the description of every image."""
    store, counter = inputs.store, TaskCounter("correcting", "image", len(inputs.items))

    async def write_one(item: Item) -> ImageTexts:
        [picture] = await store.pictures(item)
        draft = None if inputs.drafts is None else inputs.drafts.get(item.id, Entry("")).text
        annotated = [sentence.text for sentence in inputs.tags.get(item.id, ())]
        with naming(f"Image {item.id!r}"):
            return await write_texts(asks, inputs.checklist, picture, draft, annotated)

    work = store.reader.watching(map_bounded(write_one, inputs.items, _OPEN_IMAGES, counter.advance))
    results = await with_progress(work, counter.tasks, models, progress)
    return {item.id: written for item, written in zip(inputs.items, results, strict=True)}


def _save_texts(folder: Path, systems: list[str], written: Mapping[str, ImageTexts]) -> dict[str, Entries]:
    files = {}
    for name in systems:
        rows = (
            {"image": image, "description": one.texts.get(name, "")}
            | ({"sentences": [asdict(s) for s in one.sentences["model"]]} if name == DRAFT else {})
            for image, one in written.items()
        )
        files[f"{name}.jsonl"] = json_lines(rows)
    outputs_of(folder, "correct").write(files)
    return {name: {i: Entry(name, one.texts.get(name, "")) for i, one in written.items()} for name in systems}


def _role_warnings(
    roles: Mapping[str, ModelSettings | None], judge: ModelSettings, drafts_given: bool
) -> Iterator[str]:
    def name(settings: ModelSettings) -> str:
        """Return the last part of the name, since a hub id, a served name and a folder may be one model."""
        return Path(settings.model).name.casefold()

    if shared := [role for role, settings in roles.items() if settings and name(settings) == name(judge)]:
        yield (
            f"The judge, {judge.model}, is also the {' and the '.join(shared)}, and may favour its own "
            "wording. Give another with --judge."
        )
    if roles["drafter"] == roles["corrector"] and not drafts_given:
        yield (
            "The model corrects its own drafts, so `draft` and `no_draft` are the same text. "
            "Give --drafts or --drafter to tell them apart."
        )


def _require_untrained(
    roles: Mapping[str, ModelSettings | None], digests: Mapping[str, tuple[str, ...]]
) -> None:
    """Raise an InputError if a model from `describe train` was trained on an image that is now scored."""
    for name in dict.fromkeys(settings.model for settings in roles.values() if settings):
        record = read_training(Path(name).expanduser())
        trained = set(record.images if record else ())
        if seen := [image for image, files in digests.items() if trained.intersection(files)]:
            raise InputError(
                f"{name} was trained on {len(seen):,} of these {len(digests):,} images ({abbreviate(seen)}), "
                "so its scores would be too high. Take them out of the references, or train without them."
            )


def _text_warnings(written: Mapping[str, ImageTexts], checklist: Checklist) -> Iterator[str]:
    if cut := sum(one.cut_off for one in written.values()):
        yield f"{cut:,} texts were cut off at {checklist.max_tokens} tokens. Raise `max_tokens`."
    if untagged := sum(
        s.hallucinated is None for one in written.values() for tags in one.sentences.values() for s in tags
    ):
        yield f"{untagged:,} sentences got no readable tag, and went into the rewrite as unchecked."
