"""`init_study`: a first study file, which runs as it is."""

import json
import os
from importlib.util import find_spec
from pathlib import Path

from evolve.config.yaml import dump_yaml, parse_yaml
from evolve.data.source import DataSource, as_source
from evolve.errors import InputError
from evolve.files.atomic import write_atomic
from evolve.models.settings import SIMULATED, ModelSettings
from evolve.study.demo_data import write_shapes
from evolve.study.plan import load_plan
from evolve.study.prepare_plan import prepare_plan
from evolve.study.settings import parse_study

_SMALL_MODEL = """\
  # Small enough for a laptop. For a server, add: url: http://127.0.0.1:8000/v1
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  processor: {do_image_splitting: false, size: {longest_edge: 256}, max_image_size: {longest_edge: 256}}
"""
_PRACTICE = """\
# Sized to finish in minutes on two cores. For a full study, delete everything from `strategies` on.
strategies:
  - use: {rule: pipeline, instructions: Answer with the letter.}
seeds: [0, 1]
images: {max_side: 256}
budgets: [10]
split: {sizes: [20, 12, 40]}
search: {space: {think_tokens: 0, examples: 0, transforms: []}}
"""
_FULL = """\
# A split is made on the first run. To use your own from `evolve split`, add: split: split.json
# With no `strategies`, the study searches `pipeline`, and scores the published rules as baselines.
# To bound what it spends, add: limit: {tokens: 50000000}
seeds: [0, 1, 2, 3, 4]
budgets: [25, 50]
"""
_PRACTICE_ITEMS = 72


def init_study(
    folder: str | Path = ".",
    *,
    data: DataSource | str | Path | None = None,
    model: str | None = None,
    url: str | None = None,
) -> Path:
    """Write `folder/study.yaml`, with practice questions unless `data` is given. Nothing is overwritten.

    The data is read and split as `run_study` would do it, and no file is written if that fails.
    """
    folder = Path(folder)
    study, practice = folder / "study.yaml", folder / "shapes"
    if url and not model:
        raise InputError("A server needs the name of its model. Give --model with --url.")
    for path in [study] if data else [study, practice]:
        if path.exists():
            raise InputError(f"{path} exists, and was left as it is. Give `evolve init` another folder.")
    answerer = _SMALL_MODEL
    if model:
        ModelSettings.parse({"model": model, "url": url}, "the model")
        if not url and os.path.isdir(model) and not Path(model).is_absolute():  # noqa: PTH112
            # A study's paths are relative to its file. A served name must stay as it is.
            model = os.path.relpath(model, folder)
        answerer = f"  model: {_text(model)}\n" + (f"  url: {_text(url)}\n" if url else "")
    if not url and model != SIMULATED and not all(map(find_spec, ("torch", "transformers"))):
        raise InputError(
            "A model in this process needs torch and transformers. In your clone run "
            '`pip install ".[local]"`, or give --model with the --url of a server, or --model simulated.'
        )
    if data:
        text = f"{_data_key(as_source(data), folder)}answerer:\n{answerer}{_FULL}"
        prepare_plan(load_plan(parse_study(parse_yaml(text, str(study)), study)), folder / "out")
    else:
        where = write_shapes(practice, _PRACTICE_ITEMS).relative_to(folder).as_posix()
        text = f"data: {_text(where)}\nanswerer:\n{answerer}{_PRACTICE}"
    write_atomic(study, text)
    return study


def _data_key(source: DataSource, folder: Path) -> str:
    """Return the lines of a study file in `folder` that name the data."""
    if not source.on_hub() and not Path(source.path).expanduser().exists():
        raise InputError(f"There is no file or folder {source.path}. Check --data.")
    keys = (
        source.resolved(Path()).relative_to(folder.resolve()).model_dump(mode="json", exclude_defaults=True)
    )
    return dump_yaml({"data": keys}) if len(keys) > 1 else f"data: {_text(keys['path'])}\n"


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)
