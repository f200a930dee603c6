"""Chooses the case cards: test items on which the strategies disagree."""

from collections import Counter
from dataclasses import dataclass
from hashlib import blake2b

from evolve.data.groups import plain_id
from evolve.records.events import Outcome
from evolve.records.folder import ItemRecord
from evolve.report.results import Results, best_on_holdout

_MAX_CARDS = 12


@dataclass(frozen=True)
class Card:
    """A test item with each strategy's outcome on it."""

    item: ItemRecord
    # Keyed by strategy name.
    outcomes: dict[str, Outcome]

    @property
    def label(self) -> str:
        """The item's id, unless it holds the name of its group, which may be a patient's."""
        item, group = self.item, plain_id(self.item.group)
        return "" if item.group != item.id and len(group) > 2 and group in plain_id(item.id) else item.id


@dataclass(frozen=True)
class Cases:
    """The case cards of one study."""

    cards: list[Card]
    # The number of test items on which the strategies disagree.
    disagreements: int
    # For each strategy name on the cards, the seed and generation that it refers to.
    sources: dict[str, str]


def choose_cases(study: Results) -> Cases:
    """Return cards that compare each strategy's best run, or a single strategy with its start."""
    chosen = {name: best_on_holdout(study.at(name)) for name in study.strategies}
    scorings = {name: result.scoring("test") for name, result in chosen.items()}
    sources = {name: f"seed {r.run.seed}, generation {r.selection.generation}" for name, r in chosen.items()}
    if len(chosen) == 1:
        ((name, only),) = chosen.items()
        scorings[f"{name} (start)"] = only.unsearched.scoring("test")
        sources[f"{name} (start)"] = "generation 0"
    outcomes = {name: {o.id: o for o in scoring.outcomes} for name, scoring in scorings.items()}
    cards = [
        Card(item, {name: by_id[item.id] for name, by_id in outcomes.items()}) for item in study.items("test")
    ]
    disputed = [card for card in cards if len({o.prediction for o in card.outcomes.values()}) > 1]
    return Cases(_interleave(disputed)[:_MAX_CARDS], len(disputed), sources)


def _interleave(cards: list[Card]) -> list[Card]:
    """Order the cards so that each pattern of right and wrong comes in turn, favouring no strategy."""
    turns: dict[str, int] = {}
    taken: Counter[tuple[bool, ...]] = Counter()
    shuffled = sorted(cards, key=lambda card: blake2b(card.item.id.encode()).digest())
    for card in shuffled:
        pattern = tuple(outcome.correct for outcome in card.outcomes.values())
        turns[card.item.id] = taken[pattern]
        taken[pattern] += 1
    return sorted(shuffled, key=lambda card: turns[card.item.id])
