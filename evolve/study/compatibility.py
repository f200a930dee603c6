"""Comparing a study's stored settings with the given ones, and telling a user's change from a release's."""

from collections.abc import Iterator
from typing import Any

from evolve.config.schema import Settings
from evolve.records.folder import StudyRecord
from evolve.rules.base import Block
from evolve.rules.registry import RULES, load_strategy
from evolve.study.rule_files import changed_rules
from evolve.study.settings import StudyFile

# A release may add keys to these, or move their defaults.
_OPEN = ("search", "images", "split", "strategies")


def chosen_keys(study: StudyFile) -> tuple[str, ...]:
    """Return the keys that the user set, in the sections whose defaults a release may change."""
    settings = study.settings
    sections: dict[str, Settings | str] = {
        "search": settings.search,
        "images": settings.images,
        "split": settings.split,
    }
    keys = [
        f"{name}.{key}"
        for name, section in sections.items()
        if isinstance(section, Settings)
        for key in section.model_fields_set
    ]
    for name, block in study.starts.items():
        own = ["mini"] if study.minis[name] != settings.search.mini else []
        keys += [f"strategies.{name}.{key}" for key in ("rule", *own, *_edited(block))]
    return tuple(sorted(set(keys)))


def _edited(block: Block) -> list[str]:
    if block.rule not in RULES:
        return list(block.model_dump(exclude_defaults=True))
    shipped = load_strategy(block.rule).plain()
    return [key for key, value in block.plain().items() if value != shipped.get(key)]


def differences(stored: StudyRecord, given: StudyRecord) -> tuple[list[str], list[str]]:
    """Return the settings that the user has changed, and those of which only the default has changed."""
    names = sorted(stored.strategies.keys() & given.strategies)
    # A split file is compared by its content, with the items.
    made = None not in (stored.settings["split"], given.settings["split"])
    old, new = (_fixed(record, names, made) for record in (stored, given))
    # Release 0.1.0 did not record which keys were chosen. A split is frozen, so the new default is harmless.
    assumed = old.keys() - {"split.join_pictures"}
    chosen = {*(assumed if stored.chosen is None else stored.chosen), *(given.chosen or ())}
    users = changed_rules(stored, given)
    users += [
        f"{name} {'was' if name in stored.baselines else 'is now'} a baseline, and needs another `name`"
        for name in names
        if (name in stored.baselines) != (name in given.baselines)
    ]
    releases: list[str] = []
    for key in {**old, **new}:
        if key in chosen or key.partition(".")[0] not in _OPEN:
            users += _changes(old.get(key), new.get(key), key)
        elif key in old:
            releases += _changes(old[key], new.get(key), key)
    return users, releases


def _fixed(record: StudyRecord, strategies: list[str], split: bool) -> dict[str, Any]:
    settings = record.settings
    sections = {name: settings[name] for name in ("search", "images", *["split"] * split)} | {
        f"strategies.{name}": record.strategies[name] | {"mini": settings["minis"][name]}
        for name in strategies
    }
    whole = {key: settings[key] for key in ("answerer", "proposer", "protocol", "models", "prices")}
    whole["token_prices"] = settings.get("token_prices", {})
    # Other settings of the data show in the items. This one changes only the orders of their options.
    whole["data.keep_in_place"] = sorted(settings["data"].get("keep_in_place", []))
    return whole | {f"{name}.{key}": value for name, keys in sections.items() for key, value in keys.items()}


def _changes(old: Any, new: Any, key: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _changes(old.get(name), new.get(name), f"{key}.{name}")
    elif old != new:
        yield f"{key} was {_shown(old)} and is now {_shown(new)}"


def _shown(value: object) -> str:
    return "not set" if value is None else f"{value!r:.120}"
