"""Summarising a question set, and finding the problems in it that could mislead a study."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evolve.data.groups import grouping_of, regrouped
from evolve.data.images.prepare import describe_faults, survey
from evolve.data.items import Item
from evolve.data.mapping.listed import listed_options
from evolve.data.options import longest_score
from evolve.data.reader import read_set
from evolve.data.source import ROLES, DataSource, as_source
from evolve.data.split.joins import shared_content
from evolve.messages import abbreviate, counted

# A shortcut is reported when it beats guessing by this much accuracy, and by this many standard errors.
_MIN_GAIN, _MIN_STANDARD_ERRORS = 0.03, 3


@dataclass(frozen=True, slots=True)
class Problem:
    """One finding of `check_data`: its kind, a message, and the ids of the items that it concerns."""

    kind: str
    message: str
    ids: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class DataCheck:
    """The result of `check_data`: a question set's counts, columns and problems."""

    items: int
    groups: int
    problems: tuple[Problem, ...]
    # The number of equal-sized groups that would carry as much evidence.
    effective_groups: float
    # How many items have each gold letter, each number of options and each number of images.
    answers: dict[str, int]
    options: dict[int, int]
    images: dict[int, int]
    # The columns used for each role, and those kept as metadata.
    columns: dict[str, tuple[str, ...]]

    def __str__(self) -> str:
        lines = [
            f"{counted(self.items, 'item')} in {counted(self.groups, 'group')} "
            f"({self.effective_groups:,.1f} effective)"
        ]
        tallies: dict[str, Mapping[Any, int]] = {
            "gold": self.answers,
            "options": self.options,
            "images": self.images,
        }
        for name, tally in tallies.items():
            if counts := [f"{key}: {number:,}" for key, number in tally.items()]:
                lines.append(f"Items by {name:<8} {abbreviate(counts, 26, '   ')}")
        lines += [
            "",
            "Columns",
            *(f"  {role:<9} {abbreviate(keys, 30)}" for role, keys in self.columns.items()),
            "",
        ]
        lines += [f"- {problem.message}" for problem in self.problems] or ["No problems found."]
        return "\n".join(lines)


def check_data(source: DataSource | str | Path) -> DataCheck:
    """Describe a question set and list its problems. Rows that cannot be read at all raise InputError."""
    source = as_source(source)
    loaded = read_set(source, "metadata")
    grouping = grouping_of(loaded, source)
    items = regrouped(loaded.items, grouping.joined)
    sizes = Counter(item.group for item in items)
    lettered = [item for item in items if re.fullmatch("[A-Z]", item.answer)]
    noted = loaded.obstacles | loaded.warnings
    problems = [Problem(kind, message, loaded.ids.get(kind, ())) for kind, message in noted.items()]
    problems += [
        *_skewed_answers(lettered),
        *_longest_option(lettered),
        *_huge_groups(sizes),
        *(Problem("unstated_group", question) for question in grouping.doubts),
        *_wording_problems(items),
        *_image_problems(items),
    ]
    columns = {role: getattr(loaded.columns, role) for role in (*ROLES, "metadata")}
    columns["group"] += grouping.columns
    return DataCheck(
        items=len(items),
        groups=len(sizes),
        problems=tuple(problems),
        effective_groups=len(items) ** 2 / sum(size**2 for size in sizes.values()),
        answers=dict(sorted(Counter(item.answer for item in lettered).items())),
        options=dict(sorted(Counter(len(item.options) for item in items if item.options).items())),
        images=dict(sorted(Counter(len(item.images) for item in items if loaded.columns.images).items())),
        columns={role: keys for role, keys in columns.items() if keys},
    )


def _beats_guessing(hits: float, chances: Sequence[float]) -> bool:
    """Return whether `hits` is clearly more than guessing gives, with each item's chance in `chances`."""
    gain = hits - sum(chances)
    # Below five hits, the normal approximation gives too many false alarms.
    return hits >= 5 and gain > max(
        _MIN_GAIN * len(chances), _MIN_STANDARD_ERRORS * math.sqrt(sum(p * (1 - p) for p in chances))
    )


def _skewed_answers(items: Sequence[Item]) -> Iterator[Problem]:
    counts = Counter(item.answer for item in items)
    # If the data has no options, estimate their number from the gold letters that are commonly used.
    common = [letter for letter, number in counts.items() if number >= 0.01 * len(items)]
    assumed = max(2, ord(max(common, default="A")) - ord("A") + 1)
    for letter, hits in counts.most_common():
        chances = [(letter in i.letters) / len(i.letters) if i.letters else 1 / assumed for i in items]
        if _beats_guessing(hits, chances):
            yield Problem(
                "skewed_answers",
                f"Gold letters are skewed: always answering {letter} scores {hits / len(items):.1%}, "
                f"and guessing {sum(chances) / len(items):.1%}. A strategy can gain by favouring a position; "
                "score with --positions balanced.",
            )
            return


def _longest_option(items: Sequence[Item]) -> Iterator[Problem]:
    # If every item has the same options, such as yes and no, this would only repeat the skew warning.
    items = [item for item in items if item.options]
    if len({item.options for item in items}) < 2:
        return
    hits = sum(longest_score(item.options, item.gold) for item in items)
    chances = [1 / len(item.options) for item in items]
    if _beats_guessing(hits, chances):
        yield Problem(
            "longest_option",
            f"Picking the longest option scores {hits / len(items):.1%}, and guessing "
            f"{sum(chances) / len(items):.1%}. A strategy can gain without looking at the images.",
        )


def _huge_groups(sizes: Counter[str]) -> Iterator[Problem]:
    total = sizes.total()
    typical = sorted(sizes.values())[(len(sizes) - 1) // 2]
    huge = [
        f"{group} ({counted(size, 'item')}, {size / total:.0%})"
        for group, size in sizes.most_common()
        if size >= 10 and (size > total / 4 or (size > total / 50 and size >= 5 * typical))
    ]
    if huge:
        yield Problem(
            "huge_groups",
            f"Huge groups: {abbreviate(huge)}. A part of a split that holds one has few independent "
            "cases. Check that --group names the right column.",
        )


def _names_absent_image(item: Item) -> bool:
    numbers = re.findall(r"<image (\d{1,4})>", " ".join((item.question, *item.options)))
    return any(not 0 < int(number) <= len(item.images) for number in numbers)


def _lists_other_options(item: Item) -> bool:
    listed, count = tuple(listed_options(item.question).values()), len(item.options)
    same = count > 0 and sorted(listed[:count]) == sorted(item.options)
    lines = [line.rstrip(" .,;") for line in item.question.splitlines()]
    in_lines = count > 2 and all(any(line.endswith(f" {text}") for line in lines) for text in item.options)
    return len(listed) == count > 2 or same or in_lines


_WORDING: dict[str, tuple[Callable[[Item], bool], str]] = {
    "duplicate_options": (
        lambda item: len({" ".join(text.casefold().split()) for text in item.options}) < len(item.options),
        "Duplicate options, so a correct answer can be scored as wrong",
    ),
    "positional_options": (
        lambda item: len(item.movable) < len(item.options),
        'Options that depend on position (such as "none of the above"), which are never moved',
    ),
    "options_in_question": (
        _lists_other_options,
        "A list in the question that differs from the options or was kept, and will not follow their order",
    ),
    "absent_image": (_names_absent_image, "A placeholder for an image that the item does not have"),
}


def _wording_problems(items: Sequence[Item]) -> Iterator[Problem]:
    for kind, (affected, what) in _WORDING.items():
        if ids := tuple(item.id for item in items if affected(item)):
            yield Problem(kind, f"{what}, in {len(ids):,} of the items: {abbreviate(ids)}.", ids)


def _image_problems(items: Sequence[Item]) -> Iterator[Problem]:
    if not any(item.images for item in items):
        return
    from evolve.data.images.duplicates import clusters_of, thumbnail

    thumbnails, errors = survey(items, thumbnail)
    if errors:
        lines = abbreviate(describe_faults(items, errors), 5, "\n    ")
        ids = tuple(item.id for item in items if errors.keys() & item.images)
        yield Problem(
            "unreadable_images", f"Missing or unreadable images ({len(errors):,}):\n    {lines}", ids
        )
    if shared := shared_content(items, clusters_of(thumbnails))[1]:
        groups = set[str]().union(*shared)
        examples = (abbreviate(sorted(each), 3, " = ") for each in shared)
        yield Problem(
            "shared_pictures",
            f"The same or nearly the same picture is in different groups ({abbreviate(examples, 5, '; ')}). "
            "A split keeps them in one part. Give them one group if they show one case.",
            tuple(item.id for item in items if item.group in groups),
        )
