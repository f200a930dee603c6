"""The sentences of a methods paragraph on the data, the split, the models and the software."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from evolve import __version__
from evolve.messages import counted
from evolve.records.folder import ItemRecord, Study
from evolve.records.jsonl import read_json
from evolve.render.text import listing, span
from evolve.report.results import Results

_LIBRARIES = {"python": "Python", "numpy": "NumPy", "scipy": "SciPy", "pillow": "Pillow"}
_LEFT_OUT = {
    "unreadable": "whose row or images could not be read",
    "several_answers": "with several gold answers",
    "open_questions": "without options",
    "unlabelled": "without a gold answer",
}
_BACKEND_LIBRARIES = {"transformers": "Transformers", "torch": "PyTorch"}


def data_name(source: Mapping[str, Any]) -> str:
    path = PurePath(source["path"])
    # A local path is relative to the result's folder, and only its end means anything to a reader.
    name = "/".join(part for part in path.parts[-2:] if part not in ("..", path.anchor))
    details = [f"{key} {source[key]}" for key in ("subset", "split", "revision") if source.get(key)]
    return f"{name} ({', '.join(details)})" if details else name


def data_sentence(source: Mapping[str, Any], items: Sequence[ItemRecord], verb: str = "We used") -> str:
    groups = len({item.group for item in items})
    grouped = f"in {counted(groups, 'group')}" if groups < len(items) else "each in a group of its own"
    return (
        f"{verb} {counted(len(items), 'multiple-choice question')} from {data_name(source)}, {grouped}, with "
        f"{span((len(i.options) for i in items), 'option')} and "
        f"{span((len(i.images) for i in items), 'image')} each."
    )


def left_out_sentences(left_out: Mapping[str, int]) -> list[str]:
    """Return a sentence on the rows of the data that gave no item, or none."""
    counts = [f"{counted(count, 'question')} {_LEFT_OUT[kind]}" for kind, count in left_out.items()]
    return [f"We left out {listing(counts)}."] if counts else []


def split_sentence(study: Results) -> str:
    folds = study.studies
    whole = all(
        len({(item.group, item.part) for item in fold.items.values()})
        == len({item.group for item in fold.items.values()})
        for fold in folds
    )
    how = ("by whole groups" if whole else "with some groups in several parts") + _split_method(folds[0])
    pool, holdout, test = (
        span((sum(item.part == part for item in fold.items.values()) for fold in folds), "item")
        for part in ("pool", "holdout", "test")
    )
    if len(folds) > 1:
        return (
            f"They were divided {how} into {len(folds)} folds, so that every item was tested once. The whole "
            f"search and selection were repeated for each fold, with a search pool of {pool} and a holdout "
            f"of {holdout} from the other folds. The results therefore estimate the gain of the method, not "
            "of one strategy."
        )
    groups = counted(len(set(study.groups("test"))), "group")
    return (
        f"They were divided {how} into a search pool of {pool}, a holdout of {holdout} and a test part of "
        f"{test} in {groups}."
    )


def _split_method(study: Study) -> str:
    """Return how the split was made, in brackets, or nothing for a manifest that does not say."""
    settings: Any = None
    # The split may be the user's own file, whose form only a run checks.
    with suppress(OSError, ValueError, AttributeError):
        settings = read_json(study.folder.split_file).get("settings")
    if not isinstance(settings, dict) or "seed" not in settings:
        return ""
    details = ["at random"] if settings.get("random") else []
    if isinstance(balance := settings.get("balance"), list) and balance and not details:
        details.append(f"balanced on {listing([*map(str, balance)])}")
    details += ["keeping groups that share an image together"] if settings.get("join_pictures") else []
    return f" ({', '.join([*details, 'seed ' + str(settings['seed'])])})"


def model_phrase(model: Mapping[str, Any], described: Mapping[str, str]) -> str:
    """Return a model's name, with its revision and how it ran. `described` is what its backend said."""
    name, backend = str(model["model"]), described.get("backend")
    if backend == "simulator" or name == "simulated":
        return "a simulator"
    revision = model.get("revision") or described.get("revision")
    details = [f"revision {revision}"] if revision else []
    if server := " ".join(filter(None, map(described.get, ("server", "server_version")))):
        details.append(f"served by {server}")
    if libraries := [
        f"{title} {described[key]}" for key, title in _BACKEND_LIBRARIES.items() if key in described
    ]:
        details.append(f"run with {listing(libraries)}")
    details += filter(None, [described.get("dtype") or model.get("dtype")])
    details += [f"answer_tokens {model['answer_tokens']}"] if model.get("answer_tokens") else []
    details += [
        f"{title} settings {listing([*_settings(model[key])])}"
        for key, title in (("processor", "processor"), ("extra_body", "request"))
        if model.get(key)
    ]
    name = PurePath(name).name if name.startswith(("/", ".", "~")) else name
    return f"{name} ({', '.join(details)})" if details else name


def _settings(settings: Mapping[str, Any], above: str = "") -> Iterator[str]:
    """Yield nested settings one by one, as in "size.longest_edge = 256"."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from _settings(value, f"{above}{key}.")
        else:
            yield f"{above}{key} = {json.dumps(value, ensure_ascii=False)}"


def role_phrase(study: Results, role: str, model: Mapping[str, Any]) -> str:
    versions, prefix = study.record.versions, f"{role} "
    return model_phrase(
        model, {k.removeprefix(prefix): v for k, v in versions.items() if k.startswith(prefix)}
    )


def image_sentences(images: Mapping[str, Any]) -> Iterator[str]:
    if "max_side" in images:
        encoding = "PNG" if images.get("format") == "png" else f"JPEG at quality {images.get('quality')}"
        yield (
            f"Images were limited to {images['max_side']:,} pixels on their longer side, and any that had to "
            f"be converted were encoded as {encoding}."
        )


def software_sentence(versions: Sequence[Mapping[str, str]]) -> str:
    def recorded(key: str) -> str:
        return listing(
            list(dict.fromkeys(v for each in versions for v in each.get(key, "").split(", then ") if v))
        )

    libraries = [f"{title} {recorded(key)}" for key, title in _LIBRARIES.items() if recorded(key)]
    used = recorded("vqa-evolve")
    if not used:
        return f"The statistics were computed with vqa-evolve {__version__}."
    sentence = f"The experiments used vqa-evolve {used}" + (
        f" with {listing(libraries)}" if libraries else ""
    )
    return sentence + ("." if used == __version__ else f", and the statistics vqa-evolve {__version__}.")
