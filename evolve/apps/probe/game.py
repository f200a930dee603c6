"""The rules of questioning: which answers are known so far, and whether they establish a grade."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evolve.apps.probe.task import WHOLE, Evidence, ProbeTask
from evolve.errors import InputError

DISCOUNT = 0.8
IntArray = NDArray[np.int64]


class AnswerState(NamedTuple):
    """The answers so far, as bit sets of questions. An unreadable answer is in `asked` only."""

    yes: int = 0
    no: int = 0
    asked: int = 0

    def after(self, question: int, answer: bool | None) -> "AnswerState":
        """Return the state after one more answer."""
        bit = 1 << question
        return AnswerState(
            self.yes | bit * (answer is True), self.no | bit * (answer is False), self.asked | bit
        )


class _Clause(NamedTuple):
    """The questions that must have a yes, that must have a no, and that must not have a yes."""

    yes: int = 0
    no: int = 0
    never: int = 0


class Game:
    """A task under one set of criteria. It numbers the questions, and grades the answers to them."""

    def __init__(self, task: ProbeTask, criteria: str | None = None) -> None:
        names = {name.lower(): name for name in task.criteria}
        name = criteria if criteria in task.criteria else names.get((criteria or next(iter(names))).lower())
        if name is None:
            raise InputError(
                f"The task {task.name} has no criteria {criteria!r}. Use one of {', '.join(task.criteria)}."
            )
        self.task, self.criteria, self.criteria_stated = task, name, criteria is not None
        self.questions = task.questions
        self.size = len(self.questions)
        self.grades = list(task.criteria[name])
        self._index = {question: index for index, question in enumerate(self.questions)}
        self._evidence = [
            (grade, list(self._conditions(evidence)))
            for grade, alternatives in task.criteria[name].items()
            for evidence in alternatives
        ]
        self._first = lru_cache(2**18)(self._first_grade)

    def index(self, concept: str, region: str) -> int:
        """Return the number of the question about this concept and region."""
        return self._index[concept, region]

    def bit(self, concept: str, region: str) -> int:
        """Return the bit that stands for the question about this concept and region."""
        return 1 << self._index[concept, region]

    def label(self, question: int) -> str:
        """Return a short name for the question, for display."""
        return ", ".join(self.questions[question]).replace("_", " ")

    def unasked(self, state: AnswerState) -> list[int]:
        """Return the questions that have not been asked yet, in order."""
        return [question for question in range(self.size) if not state.asked >> question & 1]

    def grade(self, state: AnswerState) -> str | None:
        """Return the first grade that the answers establish, or None."""
        return self._first(state.yes, state.no)

    def true_grade(self, truth: int) -> str | None:
        """Return the grade that a full set of true answers establishes."""
        return self._first(truth, ~truth)

    def graded(self, yes: IntArray, no: IntArray) -> NDArray[np.bool_]:
        """Return whether any grade is established, for many states at once."""
        return np.asarray(np.logical_or.reduce([_holds(evidence, yes, no) for _, evidence in self._evidence]))

    def absent(self, concept: str, state: AnswerState) -> bool:
        """Return whether the answers show that the concept is absent."""
        return bool(_holds([self._absence(concept)], state.yes, state.no))

    def _first_grade(self, yes: int, no: int) -> str | None:
        return next((grade for grade, evidence in self._evidence if _holds(evidence, yes, no)), None)

    def _conditions(self, evidence: Evidence) -> Iterator[list[_Clause]]:
        regions = self.task.regions
        for concept in evidence.present:
            yield [_Clause(yes=self.bit(concept, region)) for region in (WHOLE, *regions)]
        yield from map(self._absence, evidence.absent)
        for concept in evidence.located:
            yield [_Clause(yes=self.bit(concept, region)) for region in regions]
        for concept, place in evidence.at.items():
            yield [
                _Clause(yes=required | self.bit(concept, region))
                for region, required in self._candidate_regions(place)
            ]
        for concept, place in evidence.not_at.items():
            yield [
                _Clause(yes=required, no=self.bit(concept, region))
                for region, required in self._candidate_regions(place)
            ]

    def _absence(self, concept: str) -> list[_Clause]:
        whole = self.bit(concept, WHOLE)
        parts = sum(self.bit(concept, region) for region in self.task.regions)
        return [_Clause(no=whole, never=whole | parts), _Clause(no=parts, never=whole | parts)]

    def _candidate_regions(self, place: str) -> list[tuple[str, int]]:
        """Return the regions that a place may refer to, each with the yes answer that this requires."""
        if place in self.task.concepts:
            return [(region, self.bit(place, region)) for region in self.task.regions]
        return [(place, 0)]


def _holds(conditions: list[list[_Clause]], yes: Any, no: Any) -> Any:
    """Return whether every condition has a clause that holds. `yes` and `no` may be integers or arrays."""
    every = True
    for clauses in conditions:
        some = False
        for clause in clauses:
            some = some | ((yes & (clause.yes | clause.never) == clause.yes) & (no & clause.no == clause.no))
        every = every & some
    return every
