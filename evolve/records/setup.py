"""How test results were made, and the warnings that `compare` and `report` give where that differs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from evolve.messages import abbreviate
from evolve.records.data_digest import data_digest
from evolve.records.evaluation import EvalRecord
from evolve.records.events import Positions
from evolve.records.folder import ItemRecord, Study, StudyRecord
from evolve.stats.objective import ObjectiveName

_PROTOCOL = "the protocol"


@dataclass(frozen=True)
class Setup:
    """What is recorded about how a set of results was made. What is not recorded is empty."""

    # By the name that a warning gives it, such as "the model".
    facts: Mapping[str, str] = field(default_factory=dict)
    # The items that were scored, and their digest.
    ids: frozenset[str] = frozenset()
    data_digest: str = ""
    # A study's items of every part, the ids of those on which it selected, and its search settings.
    items: Mapping[str, ItemRecord] = field(default_factory=dict)
    holdout: frozenset[str] = frozenset()
    search: Mapping[str, Any] = field(default_factory=dict)
    # The scored items that the search behind an evaluation's strategy had met.
    searched: frozenset[str] = frozenset()
    objective: ObjectiveName | None = None
    # Whether only a part of the data was scored: a study's test part, or the items that no search had met.
    is_part: bool = False


def evaluation_setup(record: EvalRecord, ids: Iterable[str]) -> Setup:
    facts = _facts(record.model, record.models, record.images, record.positions)
    return Setup(
        facts,
        frozenset(ids),
        record.data_digest,
        objective=record.objective,
        is_part=record.searched_left_out,
    )


def study_setup(folds: Sequence[Study], positions: Positions) -> Setup:
    """Return the setup of a study's test scores on `positions`. A study without folds is a list of one."""
    record, items = folds[0].record, folds[0].items
    settings = record.settings
    tested = [item for study in folds for item in study.items.values() if item.part == "test"]
    facts = _facts(settings["answerer"], settings.get("models", {}), settings.get("images") or {}, positions)
    facts |= {_PROTOCOL: record.protocol, "the number of folds": str(len(folds))}
    facts["the proposer"] = _model(settings["proposer"]) if record.proposer_model else "the built-in mutator"
    return Setup(
        facts,
        frozenset(item.id for item in tested),
        data_digest(tested, {item.id: item.images for item in tested}),
        items,
        frozenset(item.id for item in items.values() if item.part == "holdout"),
        settings.get("search", {}),
        objective=record.objective.name,
        is_part=True,
    )


def settings_differences(
    study: StudyRecord, model: Mapping[str, Any], images: Mapping[str, Any]
) -> list[str]:
    """Return a phrase for each of a command's model and image settings that is not the study's."""
    stored = _facts(study.settings["answerer"], {}, study.settings.get("images") or {}, study.positions)
    given = _facts(model, {}, images, study.positions)
    return [*_fact_differences({"the study": stored, "this command": given})]


def _facts(
    model: Mapping[str, Any],
    further: Mapping[str, Mapping[str, Any]],
    images: Mapping[str, Any],
    positions: Positions,
) -> dict[str, str]:
    facts = {"the model": _model(model)} | {f"the model {name!r}": _model(m) for name, m in further.items()}
    facts |= {f"the images' {key}": str(value) for key, value in images.items()}
    return facts | {"the positions": positions}


def _model(model: Mapping[str, Any]) -> str:
    others = ", ".join(f"{key} {value}" for key, value in sorted(model.items()) if key != "model")
    return f"{model.get('model')} ({others})" if others else str(model.get("model"))


def setup_differences(setups: Mapping[str, Setup], subject: str) -> list[str]:
    """Return a warning for each way in which named setups are known to differ. `subject` opens it."""
    found = [*_fact_differences({name: setup.facts for name, setup in setups.items()})]
    # Two protocols differ in many search settings, which would only repeat the warning about the protocol.
    if len({setup.facts.get(_PROTOCOL) for setup in setups.values()} - {None}) == 1:
        found += _fact_differences(
            {
                name: {
                    f"search.{key}": str(value) for key, value in setup.search.items() if key != "positions"
                }
                for name, setup in setups.items()
            }
        )
    # Of those with the same data and split, the first stands for all.
    distinct: dict[str, Setup] = {}
    for name, setup in setups.items():
        if not any(_same_items(setup, other) for other in distinct.values()):
            distinct[name] = setup
    for (first, a), (second, b) in combinations(distinct.items(), 2):
        between = f" between {first} and {second}" if len(setups) > 2 else ""
        if reason := _data_difference(a, b):
            found.append(f"their data{between}: {reason}")
        elif reason := _split_difference(a, b, first, second):
            found.append(f"their split{between}: {reason}")
    return [f"{subject} differ in {difference}." for difference in found]


def _fact_differences(facts: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    for fact in dict.fromkeys(fact for own in facts.values() for fact in own):
        holders: dict[str, list[str]] = {}
        for name, own in facts.items():
            if fact in own:
                holders.setdefault(own[fact], []).append(name)
        if len(holders) > 1:
            *others, last = (
                f"{', '.join(names)} {'have' if names[1:] else 'has'} {value}"
                for value, names in holders.items()
            )
            separator = ", " if len(facts) == 2 else "; "
            yield f"{fact}: {separator.join(others)}{separator}and {last}"


def _same_items(a: Setup, b: Setup) -> bool:
    one_is_no_study = not (a.items and b.items)
    return (a.ids, a.data_digest) == (b.ids, b.data_digest) and (one_is_no_study or a.items == b.items)


def _data_difference(a: Setup, b: Setup) -> str | None:
    def content(item: ItemRecord) -> object:
        return item.question, item.options, item.images

    both = a.items.keys() & b.items
    if changed := sorted(id_ for id_ in both if content(a.items[id_]) != content(b.items[id_])):
        return f"the text or images of {abbreviate(map(repr, changed))}"
    if changed := sorted(id_ for id_ in both if a.items[id_].answer != b.items[id_].answer):
        return f"the gold answers of {abbreviate(map(repr, changed))}"
    if a.ids == b.ids and a.data_digest and b.data_digest and a.data_digest != b.data_digest:
        return "the same ids have other text or images"
    if {*a.ids, *a.items}.isdisjoint({*b.ids, *b.items}) and (a.items or b.items):
        return "they have no item in common"
    return None


def _split_difference(a: Setup, b: Setup, first: str, second: str) -> str | None:
    if a.ids != b.ids:
        shared = len(a.ids & b.ids)
        return f"{first} has {len(a.ids):,} items and {second} has {len(b.ids):,}. " + (
            f"Only the {shared:,} that both have can be paired" if shared else "No item was scored in both"
        )
    if a.items and b.items and a.holdout != b.holdout:
        return "they selected on different items"
    if a.items and b.items and a.items.keys() != b.items.keys():
        return "they searched on different items"
    return None
