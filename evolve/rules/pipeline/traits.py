"""The traits of a question on which a reading's weight may depend. Each completes "a question that ..."."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from evolve.rules.base import Question
from evolve.rules.pipeline.mentions import mentions
from evolve.rules.pipeline.options import options_of

# A trait is worth a weight only if this many groups have it, and as many lack it.
_LEAST_GROUPS = 4
_MOST_TRAITS = 48
# A form of question counts if this share of the items has it.
_LEAST_SHARE = 0.05


def form_of(question: Question) -> tuple[str, ...]:
    """Return the traits that come from a question's structure, and not from its subject."""
    named = ["names a frame"] if mentions(question.text, len(question.pictures)) else []
    return f"has {options_of(question).form} as options", *named


def traits_of(question: Question) -> list[str]:
    """Return a question's traits. Stored strategies hold these texts, so they never change."""
    # A longer word says more about a question, and of two traits that the same items have, the first is kept.
    words = sorted(set(re.findall(r"[^\W\d_]+", question.text.lower())), key=lambda word: (-len(word), word))
    return [
        *form_of(question),
        f"has {len(question.pictures)} frames",
        *(f"has the {column} {value}" for column, value in question.metadata.items()),
        *(f'has the word "{word}"' for word in words),
    ]


def common_traits(questions: Sequence[Question], groups: Sequence[str]) -> dict[str, list[int]]:
    """Return the traits that divide these questions most evenly, each with its questions' places."""
    places: dict[str, list[int]] = defaultdict(list)
    for place, question in enumerate(questions):
        for trait in traits_of(question):
            places[trait].append(place)
    sizes, distinct = Counter(groups), dict[tuple[int, ...], str]()
    for trait in sorted(places, key=lambda trait: trait.startswith("has the word")):
        having = Counter(groups[place] for place in places[trait])
        lacking = len(sizes) - sum(count == sizes[group] for group, count in having.items())
        if min(len(having), lacking) >= _LEAST_GROUPS:
            distinct.setdefault(tuple(places[trait]), trait)

    def rank(trait: str) -> tuple[bool, float]:
        return trait.startswith("has the word"), abs(len(places[trait]) - len(questions) / 2)

    return {trait: places[trait] for trait in sorted(distinct.values(), key=rank)[:_MOST_TRAITS]}


def count_forms(questions: Sequence[Question]) -> int:
    """Return how many common forms the questions have. Each may need its own way of asking."""
    counts = Counter(map(form_of, questions))
    return max(1, sum(count >= _LEAST_SHARE * len(questions) for count in counts.values()))
