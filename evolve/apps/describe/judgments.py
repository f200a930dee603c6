"""Turns the entries of a file into categories, calling the judge only where one is needed."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from evolve.apps.describe.checklist import Checklist, Topic, category, plain
from evolve.apps.describe.entries import Categories, ChecklistAnswer, Entries, Entry, Failed
from evolve.apps.describe.judge import Judge, attempt
from evolve.concurrency import gather
from evolve.errors import InputError
from evolve.messages import abbreviate
from evolve.records.outputs import json_lines

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImageJudgment:
    """The categories and the rating of one system's output for one image."""

    categories: Mapping[str, Categories | Failed]
    # The R-Sim rating, or None if none was requested.
    rating: int | Failed | None = None
    # The short answers that the categories came from.
    words: Mapping[str, str] | None = None


Judgments = dict[str, ImageJudgment]


def renamed(entries: Entries, name: Callable[[str], str | None]) -> Entries:
    """Return the entries with each question under the name that all the files share."""
    names = {q: name(q) for q in {q for entry in entries.values() for q in entry.answers}}
    result = {}
    for image, entry in entries.items():
        answers: dict[str, ChecklistAnswer] = {}
        for question, answer in entry.answers.items():
            if (key := names[question]) is None:
                raise InputError(
                    f"{entry.place}: the checklist has no question {question!r:.120}. "
                    "Give your own with --checklist, or use a question's id."
                )
            if answers.setdefault(key, answer) != answer:
                raise InputError(f"{entry.place}: {key!r} is answered twice. Keep one answer.")
        result[image] = replace(entry, answers=answers)
    return result


def by_checklist(entries: Entries, checklist: Checklist) -> Entries:
    """Return the entries keyed by question id. A short answer that names a category becomes that category."""
    topics, unknown = {topic.id: topic for topic in checklist.questions}, Counter[str]()

    def id_of(question: str) -> str | None:
        topic = checklist.find(question)
        return topic.id if topic else None

    def categorised(topic: Topic, answer: ChecklistAnswer) -> ChecklistAnswer:
        if isinstance(answer, frozenset):
            unknown.update(f"{name!r} for {topic.id}" for name in sorted(answer - set(topic.choices)))
        elif isinstance(answer, str) and category(answer) in topic.choices:
            return frozenset([category(answer)])
        return answer

    result = {
        image: replace(entry, answers={q: categorised(topics[q], a) for q, a in entry.answers.items()})
        for image, entry in renamed(entries, id_of).items()
    }
    if unknown:
        log.warning(
            "These categories are not in the checklist, and are scored as they are: %s.", abbreviate(unknown)
        )
    return result


def by_wording(entries: Entries, references: Entries) -> Entries:
    """Return the entries keyed by the references' wording of each question, for use without a checklist."""
    names = {plain(question): question for question in reversed(questions_of(references))}
    return renamed(entries, lambda question: names.get(plain(question), question))


def questions_of(entries: Entries) -> list[str]:
    """Return the distinct questions of a file, in order of appearance."""
    return list(dict.fromkeys(question for entry in entries.values() for question in entry.answers))


def needs_judge(entry: Entry) -> bool:
    """Return whether the entry has free text that must be mapped to categories."""
    answers = entry.answers.values()
    return any(isinstance(answer, str) for answer in answers) if answers else bool(entry.text)


def as_given(entry: Entry) -> ImageJudgment:
    """Return the categories that an entry already holds."""
    return ImageJudgment({q: answer for q, answer in entry.answers.items() if not isinstance(answer, str)})


async def judge_entry(entry: Entry, judge: Judge, checklist: Checklist, reference: str) -> ImageJudgment:
    """Map an entry to categories, and rate its description against the `reference` text.

    If the entry has both short answers and a description, the categories come from the short answers.
    """
    topics, answers = {topic.id: topic for topic in checklist.questions}, entry.answers
    if entry.text and not answers:
        extracted = await attempt(judge.extract(entry.text))
        answers = dict.fromkeys(topics, extracted) if isinstance(extracted, Failed) else extracted

    async def sort(question: str, answer: ChecklistAnswer) -> Categories | Failed:
        if not isinstance(answer, str):
            return answer
        if category(answer) in topics[question].choices:
            return frozenset([category(answer)])
        return await attempt(judge.sort(topics[question], answer))

    categories = await gather(sort(question, answer) for question, answer in answers.items())
    rating = await attempt(judge.rate(entry.text, reference)) if entry.text and reference else None
    words = {question: answer for question, answer in answers.items() if isinstance(answer, str)}
    return ImageJudgment(dict(zip(answers, categories, strict=True)), rating, words)


def judgment_lines(by_image: Judgments) -> bytes:
    """Return judgments in a layout that `read_entries` accepts, so that users can edit and rescore them."""

    def answer(one: ImageJudgment, question: str) -> dict[str, Any]:
        categories, words = one.categories[question], (one.words or {}).get(question)
        verdict = (
            {"failed": categories.cause}
            if isinstance(categories, Failed)
            else {"categories": sorted(categories)}
        )
        return {"question": question} | verdict | ({"words": words} if words else {})

    def row(image: str, one: ImageJudgment) -> dict[str, Any]:
        rated = {"rsim_failed": one.rating.cause} if isinstance(one.rating, Failed) else {"rsim": one.rating}
        return {"image": image, "answers": [answer(one, question) for question in one.categories]} | rated

    return json_lines(row(image, one) for image, one in by_image.items())
