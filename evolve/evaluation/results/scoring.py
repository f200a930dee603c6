"""Scoring a side's answers: by the file's own verdict, or else by reading the prediction."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean

from evolve.data.formats.rows import BadCell
from evolve.data.items import LETTERS
from evolve.data.mapping.gold import as_letter, fitting_interpretations, gold_letter, read_gold
from evolve.errors import InputError
from evolve.evaluation.results.source import Answer, Predictions
from evolve.models.parsing.answers import read_answer

_YES_NO = ("yes", "no")
_LABELLED = re.compile(r"\(?([A-Z])[).:]\s+\S.*", re.DOTALL)


@dataclass(frozen=True)
class ItemScores:
    """A side's score for each item, from 0 to 1."""

    # By seed, and then by id. Anything but a study has the one seed None.
    by_seed: dict[int | None, dict[str, float]]
    # The answers that are empty, and the replies that name no option clearly.
    blank: int
    unclear: int
    warnings: list[str]


def normalised(answer: str) -> str:
    """Remove differences in case and spacing, a final full stop, and a whole number's `.0`."""
    return as_letter(answer) or re.sub(r"^(\d+)\.0+$", r"\1", " ".join(answer.casefold().split()).rstrip("."))


def score(results: Predictions, other_gold: Mapping[str, str]) -> ItemScores:
    """Score every answer. `other_gold` is the other side's, for a file that has no gold answers."""
    answers = results.answers
    if not any(answer.gold for answer in answers) and not results.circular:
        answers = [replace(answer, gold=other_gold.get(answer.id, "")) for answer in answers]
    judge = _Judge([answer for answer in answers if answer.verdict is None])
    repeats: dict[int | None, dict[str, list[float]]] = {}
    for answer in answers:
        try:
            value = judge.correct(answer) if answer.verdict is None else answer.verdict
        except BadCell as error:
            raise InputError(f"{answer.place}: {error}") from None
        repeats.setdefault(answer.seed, {}).setdefault(answer.id, []).append(float(value))
    combine = min if results.circular else fmean
    by_seed = {seed: {id_: combine(own) for id_, own in items.items()} for seed, items in repeats.items()}
    blank = sum(answer.prediction == "" and not answer.verdict for answer in answers)
    return ItemScores(by_seed, blank, len(judge.unclear), _warnings(results, judge, blank))


def picked_options(answers: Sequence[Answer]) -> Iterator[tuple[str, str] | None]:
    """Yield the letters of each answer's gold option and of its pick, which is "" if there is no clear one.

    It yields None for an answer with partial credit, or with a gold answer that is none of its options.
    """
    judge = _Judge(answers)
    return map(judge.picked, answers)


class _Judge:
    """Compares predictions with gold answers, and keeps those that it could not read."""

    def __init__(self, answers: Sequence[Answer]) -> None:
        self.answers = answers
        self.unclear: list[str] = []
        self.unmatched: list[str] = []
        self._golds = {normalised(answer.gold) for answer in answers}
        self._labelled = all(_LABELLED.fullmatch(answer.gold) for answer in answers)
        self._interpretations = fitting_interpretations(
            [read_gold(a.gold, dict(a.options)) for a in answers], None
        )
        letters = [letter for answer in answers if (letter := self._letter(answer.gold))]
        self._any_letters = bool(letters)
        # Without the options' texts, the last gold letter tells how many there are.
        self._nameless = dict.fromkeys(LETTERS[: LETTERS.index(max([*letters, "E"])) + 1], "")

    def correct(self, answer: Answer) -> bool:
        if not answer.gold or answer.prediction is None:
            raise BadCell(
                "it has no `correct`, and no gold and prediction to work it out from. Fix the row, name the "
                "column with --column gold=NAME, or choose a split that has gold with --data-split."
            )
        gold, reply = normalised(answer.gold), answer.prediction
        if not reply or normalised(reply) == gold:
            return bool(reply)
        letter, options = self._gold_option(answer)
        if letter:
            return self._chosen(reply, options) == letter
        if as_letter(reply) and not self._any_letters:
            raise BadCell(
                f"the prediction {reply!r:.40} and the gold {gold!r:.40} are not both letters. "
                "Name the options with --column options=NAME, or add a `correct` column."
            )
        if gold in _YES_NO and not as_letter(reply) and (place := read_answer(reply, _YES_NO)) is not None:
            return _YES_NO[place] == gold
        if normalised(reply) not in self._golds:
            self.unmatched.append(reply)
        return False

    def picked(self, answer: Answer) -> tuple[str, str] | None:
        gold, reply = self._gold_option(answer)[0], answer.prediction or ""
        if gold is None or gold not in answer.options or answer.verdict not in (None, 0, 1):
            return None
        if self.correct(answer) if answer.verdict is None else answer.verdict:
            return gold, gold
        chosen = self._chosen(reply, answer.options) if reply else ""
        return gold, "" if chosen == gold else chosen

    def _letter(self, gold: str) -> str | None:
        labelled = self._labelled and _LABELLED.fullmatch(gold)
        return labelled[1] if labelled else as_letter(gold)

    def _gold_option(self, answer: Answer) -> tuple[str | None, Mapping[str, str]]:
        """Return the gold answer's letter, or None if it is free text, and the options."""
        options = dict(answer.options)
        written = read_gold(answer.gold, options)
        # A gold answer that is a number could also be a position, and then so could the prediction.
        if written.interpretations and not (answer.gold.isdigit() and (answer.prediction or "").isdigit()):
            with suppress(BadCell):
                return gold_letter(written, options, self._interpretations), options
        return self._letter(answer.gold), self._nameless

    def _chosen(self, reply: str, options: Mapping[str, str]) -> str:
        """Return the letter of the option that a reply names, or "" if that is not clear."""
        if letter := as_letter(reply):
            return letter
        texts = [options.get(key, "") for key in LETTERS[: LETTERS.index(max(options)) + 1]]
        place = read_answer(reply, texts)
        if place is None:
            self.unclear.append(reply)
        return "" if place is None else LETTERS[place]


def _warnings(results: Predictions, judge: _Judge, blank: int) -> list[str]:
    """Return a warning for each kind of answer that could not be read. If none could, raise InputError."""
    name, total, warnings = results.name, len(results.answers), []
    fix = "Check that the run worked, or name the column with --column prediction=NAME."
    if blank == total:
        warnings.append(f"{name}: every prediction is blank. {fix}")
        if judge.answers:
            raise InputError(warnings[0])
    elif blank:
        warnings.append(f"{name}: {blank:,} of {total:,} predictions are blank, and count as wrong.")
    if judge.unclear and len(judge.unclear) + blank == total:
        raise InputError(
            f"{name}: no prediction, such as {judge.unclear[0]!r:.60}, names an option. {fix} "
            "If they are the options' texts, name those with --column options=NAME."
        )
    if judge.unclear:
        warnings.append(
            f"{name}: {len(judge.unclear):,} of {total:,} replies are unclear, such as "
            f"{judge.unclear[0]!r:.60}. They count as wrong."
        )
    if judge.unmatched:
        warnings.append(
            f"{name}: {len(judge.unmatched)} of the predictions, such as {judge.unmatched[0]!r:.40}, match "
            "no item's gold answer, and count as wrong. If they are only worded differently, add a "
            "`correct` column."
        )
    return warnings
