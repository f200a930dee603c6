"""Writes strategies as YAML files that `evolve eval` can run on their own."""

import json
import shlex
from base64 import b64encode
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

from evolve.config.yaml import dump_yaml
from evolve.data.images.prepare import ImageStore
from evolve.errors import EvolveError
from evolve.limits import MAX_STRATEGY_CHARS
from evolve.records.events import Candidate
from evolve.records.fingerprints import SelectedWith
from evolve.records.overlap import SearchedImages
from evolve.render.text import file_names, listing, one_line
from evolve.report.blocks import ANSWERER, StoredKeys, fitted_state, roles_of
from evolve.report.frontier import NO_THRESHOLD, CostPoint
from evolve.report.results import Results, RunResult
from evolve.report.thumbnails import StudyImages

# Room under the limit for the comments, and for edits.
_SEARCHED_CHARS = 2_000_000
_HEADER_CHARS = 100_000 + _SEARCHED_CHARS
_REFITTED = "It was then fitted again on the pool and the holdout, so its scores on those would be too high."


def strategy_files(study: Results, points: Sequence[CostPoint], images: StudyImages | None) -> dict[str, str]:
    """Return the winner, every selection and the frontier as YAML, keyed by file name.

    The images of worked examples are embedded, unless `images` is None.
    """
    stems = dict(zip(study.record.strategies, file_names(study.record.strategies), strict=True))
    selected = {
        f"selected/{stems[r.run.strategy]}-seed-{r.run.seed}-budget-{r.selection.budget}.yaml": r
        for r in study.all
        if r.run.strategy not in study.record.baselines
    }
    if study.winner:
        selected["winner.yaml"] = study.winner
    exporter = Exporter(study, images)
    files = {name: exporter.selection(name, result) for name, result in selected.items()}
    for point in (point for point in points if point.file):
        origin = (
            f"The best on the holdout for {point.cost:,.0f} priced tokens per item, in {exporter.source}: "
            f"{point.run.name}, generation {point.candidate.generation}."
        )
        notes = [NO_THRESHOLD] * bool(study.record.operating_point)
        files[point.file] = exporter.text(point.file, [origin, *notes], point.candidate)
    return files


class Exporter:
    """Writes one study's strategies. The images of worked examples are embedded, unless `images` is None."""

    def __init__(self, study: Results, images: StudyImages | None) -> None:
        self._study, self._images = study, images
        self.source = f"{'a SIMULATED study' if study.record.simulated else 'the study'} {study.name}"

    def selection(self, path: str, result: RunResult) -> str:
        """Return the file of the strategy that a run selected."""
        origin = (
            f"Selected on the holdout by {self.source}: {result.run.name}, "
            f"budget {result.selection.budget}, generation {result.selection.generation}."
        )
        return self.text(path, [origin, *[_REFITTED] * result.refitted], result.selected)

    def _setup(self, candidate: Candidate) -> str:
        """Return the comment with which a copy of the file runs as it did in the study."""
        study, models = self._study.study, {role: self._study.models[role] for role in roles_of(candidate)}
        line = SelectedWith.of(study.record, study.folder.path, models).line
        return f"# The study's image settings and objective, and what its models are known by.\n{line}"

    def text(self, path: str, origin: Sequence[str], candidate: Candidate) -> str:
        body, notes = self._body(candidate)
        comments = [*origin, *self._usage(path.rpartition("/")[2], candidate), *notes]
        return (
            "".join(f"# {one_line(line)}\n" for line in comments)
            + body
            + self._setup(candidate)
            + self._searched
        )

    @cached_property
    def _searched(self) -> str:
        """The comment with which a copy of the file can still tell which images the search has seen."""
        searched = SearchedImages.of(self._study.study.items.values(), self._study.record.searched_before)
        if not searched.fingerprints or len(line := searched.line) > _SEARCHED_CHARS:
            return ""
        return f"# Hashes of the searched images and items, for the checks on overlap.\n{line}"

    def _usage(self, file_name: str, candidate: Candidate) -> list[str]:
        """Return the lines that name the models and give the command."""
        models, roles = self._study.models, roles_of(candidate)
        further = {role: models[role] for role in roles if role != ANSWERER}
        # The command always opens an answerer, even if no reading asks it.
        needed = [f"{models[role]['model']} as `{role}`" for role in (ANSWERER, *further)]
        words = ["evolve", "eval", file_name, "--data", "DATA", "--out", "DIR"]
        words += ["--positions", self._study.record.positions, "--model", models[ANSWERER]["model"]]
        if settings := {key: value for key, value in models[ANSWERER].items() if key != "model"}:
            words += ["--model-settings", json.dumps(settings, ensure_ascii=False)]
        if further:
            words += ["--models", json.dumps(further, ensure_ascii=False)]
        advice = ["For a served model, add --url" + (", or its `url` in --models." if further else ".")]
        if own := self._study.record.settings.get("rules", {}).get((candidate.block or {}).get("rule")):
            words += ["--rules", "RULE_FILE"]
            advice.append(
                f"RULE_FILE is the rule's Python code. The study's folder keeps it as {own['file']}."
            )
        return [f"It needs {listing(needed)}. To score it on a data set:", f"  {shlex.join(words)}", *advice]

    def _body(self, candidate: Candidate) -> tuple[str, list[str]]:
        """Return a strategy's YAML, and any comment on the images of its examples."""
        plain = dump_yaml(_publishable(candidate))
        examples = [example for example in fitted_state(candidate).get("examples", ()) if example["images"]]
        if not examples:
            return plain, []
        linked = [
            "Its worked examples' images are given by digest. They are found through the study's folder,",
            "the image cache or DATA. For a file that holds them, run `evolve report STUDY --images`.",
        ]
        if self._images is None:
            return plain, linked
        if (encoded := self._encoded(self._images, examples)) is None:
            reason = "the study's data is missing or has changed"
        elif len(body := _with_images(candidate, encoded)) > MAX_STRATEGY_CHARS - _HEADER_CHARS:
            reason = f"the file would pass the limit of {MAX_STRATEGY_CHARS:,} characters"
        else:
            return body, ["It holds its worked examples, with copies of their images from the study's data."]
        self._images.warnings.append(f"Some strategies lack their examples' images, because {reason}.")
        return plain, [f"No image is copied here, because {reason}.", *linked]

    @cached_property
    def _store(self) -> ImageStore:
        return ImageStore(self._study.record.image_prep)

    def _encoded(self, images: StudyImages, examples: Sequence[StoredKeys]) -> dict[str, str] | None:
        """Return the examples' prepared images in base64, by digest, or None unless all are unchanged."""
        encoded: dict[str, str] = {}
        for example in examples:
            try:
                pictures = [self._store.picture(ref) for ref in (images.by_id or {}).get(example["id"], ())]
            except (EvolveError, OSError):
                return None
            if [picture.digest for picture in pictures] != [image["digest"] for image in example["images"]]:
                return None
            encoded |= {picture.digest: b64encode(picture.data).decode() for picture in pictures}
        return encoded


def _publishable(candidate: Candidate) -> dict[str, Any]:
    """Return a copy of a strategy's keys without its examples' ids and groups, which may name a patient."""
    block = deepcopy(candidate.block or {})
    for example in block["fitted"]["examples"] if fitted_state(candidate).get("examples") else ():
        del example["id"], example["group"]
    return block


def _with_images(candidate: Candidate, encoded: dict[str, str]) -> str:
    block = _publishable(candidate)
    for image in (image for example in block["fitted"]["examples"] for image in example["images"]):
        image["data"] = f"image-{image['digest']}"
    # The YAML writer is slow on megabytes of text, and base64 needs no quoting, so it is put in afterwards.
    text = dump_yaml(block)
    for digest, data in encoded.items():
        text = text.replace(f"data: image-{digest}\n", f"data: {data}\n")
    return text
