"""`export_dialogues`, which turns annotations into dialogues to train on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

from evolve.apps.describe.checklist import load_checklist
from evolve.apps.describe.dialogue import REWRITE, tag_reply, tag_request
from evolve.apps.describe.entries import read_entries
from evolve.apps.describe.matching import image_files, refuse_overwrite
from evolve.errors import InputError
from evolve.evaluation.diagnostics import warn
from evolve.messages import abbreviate
from evolve.models.parsing.special_tokens import escape_special_tokens
from evolve.records.outputs import Outputs, json_lines


@dataclass(frozen=True)
class Export:
    """The outcome of `export_dialogues`: the two training files and their sizes."""

    images: int
    # The number of rows in each file.
    plain: int
    tag_then_correct: int
    plain_file: Path
    tag_then_correct_file: Path
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        return (
            f"{self.plain:,} plain dialogues: {self.plain_file}\n"
            f"{self.tag_then_correct:,} tag-then-correct dialogues: {self.tag_then_correct_file}"
        )


def export_dialogues(
    annotations: str | Path,
    out: str | Path,
    *,
    images: str | Path | None = None,
    checklist: str | Path | None = None,
) -> Export:
    """Write `out/plain.jsonl` and `out/tag_then_correct.jsonl`, with the prompts that `correct` uses."""
    path, folder = Path(annotations).expanduser(), Path(out).expanduser()
    prompt, entries = load_checklist(checklist).prompt, read_entries(path, corrected=True)
    outputs = folder / "plain.jsonl", folder / "tag_then_correct.jsonl"
    refuse_overwrite(outputs, [path])
    files = image_files(entries, images, path)
    corrected = {image: entry for image, entry in entries.items() if entry.text}
    fully_tagged = {
        image: entry
        for image, entry in corrected.items()
        if entry.sentences and all(sentence.hallucinated is not None for sentence in entry.sentences)
    }
    if not fully_tagged:
        raise InputError(
            f"{path}: no image has a correction and a tag for every sentence. "
            "Give annotations with `original_text`, `corrections` and `annotations`."
        )
    plain = (_row(files[image], prompt, entry.text) for image, entry in corrected.items())
    dialogues = (
        _row(files[image], tag_request(entry.sentences), tag_reply(entry.sentences), REWRITE, entry.text)
        for image, entry in fully_tagged.items()
    )
    Outputs(folder, "describe export").write(
        {outputs[0].name: json_lines(plain), outputs[1].name: json_lines(dialogues)}
    )

    def warnings() -> Iterator[str]:
        if blank := [image for image in entries if image not in corrected]:
            yield f"{len(blank):,} images have no corrected text, and are LEFT OUT ({abbreviate(blank, 3)})."
        if partial := [image for image in corrected if image not in fully_tagged]:
            listed = abbreviate(partial, 3)
            yield f"{len(partial):,} drafts are not tagged in full: plain rows only ({listed})."
        if absent := [files[image] for image in corrected if not files[image].is_file()]:
            yield (
                f"{len(absent):,} images were not found ({abbreviate(absent, 2)}). Give their "
                "folder as --images."
            )

    return Export(len(entries), len(corrected), len(fully_tagged), *outputs, tuple(warn(*warnings())))


def _row(image: Path, *turns: str) -> dict[str, Any]:
    # The trainer would take an `<image>` in the text for a second picture.
    first, *rest = map(escape_special_tokens, turns)
    messages = zip(cycle(("user", "assistant")), [f"<image>{first}", *rest])
    return {"messages": [{"role": role, "content": text} for role, text in messages], "images": [str(image)]}
