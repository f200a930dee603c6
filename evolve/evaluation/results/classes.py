"""The objective of a comparison, and each side's answers as classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import lcm

from evolve.data.classes import class_of, shared_classes
from evolve.data.items import LETTERS
from evolve.data.mapping.gold import as_letter
from evolve.errors import InputError
from evolve.evaluation.results.pairing import Pairing, Seeds
from evolve.evaluation.results.scoring import picked_options
from evolve.evaluation.results.source import Answer, Predictions
from evolve.records.answers import OptionAnswer, class_answers
from evolve.records.objective import carried_over, check_objective, choose_objective
from evolve.stats.answers import ClassAnswers
from evolve.stats.objective import ACCURACY, Objective

# Each item's answers by its id. It has several if there are epochs.
_ByItem = dict[str, list[OptionAnswer]]
_SUBJECT = "the compared items"


@dataclass(frozen=True)
class _Gold:
    options: tuple[str, ...]
    letters: str
    answer: str


@dataclass(frozen=True)
class ComparedClasses:
    """The objective of a comparison. Where it has classes, `sides` has each side's answers by seed."""

    objective: Objective
    ids: Sequence[str] = ()
    sides: Sequence[Mapping[int | None, _ByItem]] = ()

    def answers(self, side: int, seeds: Seeds) -> list[list[ClassAnswers]]:
        """Return one side's answers, as a `ScoreTable` holds them."""
        return [self._of_seed(self.sides[side][seed]) for seed in seeds] if self.sides else []

    def _of_seed(self, items: _ByItem) -> list[ClassAnswers]:
        # Every answer to an item is taken equally often.
        rounds = range(lcm(*map(len, items.values())))
        given = ([items[id_][number % len(items[id_])] for id_ in self.ids] for number in rounds)
        return [class_answers(self.objective, each) for each in given]


def compared_classes(pairing: Pairing, name: str | None) -> ComparedClasses:
    """Return the objective of this name, or else the one that the sides record, or else the default one."""
    check_objective(name)
    recorded = {side.setup.objective for side in pairing.sides if side.setup.objective}
    options = _options(pairing)
    sides = [_by_option(side, options, pairing.gold) for side in pairing.sides] if options else []
    if not (sides and all(sides)):
        if name not in (None, "accuracy"):
            raise InputError(
                f"The objective {name} needs each item's class, which is the text of its gold option, and an "
                "answer that is right or wrong. Name the options with --column options=NAME, or use accuracy."
            )
        return ComparedClasses(ACCURACY)
    firsts = (answers[0] for answers in next(iter(sides[0].values())).values())
    golds = [_Gold(each.options, LETTERS, LETTERS[each.gold]) for each in firsts]
    objective = choose_objective(golds, name, _SUBJECT)
    if len(recorded) == 1 and not name:
        objective = carried_over(Objective(recorded.pop()), golds, _SUBJECT)
    for side, own in zip(pairing.sides, sides, strict=True):
        _require_enough(objective, side, own)
    return ComparedClasses(objective, pairing.ids, sides if objective.classes else ())


def _options(pairing: Pairing) -> dict[str, Mapping[str, str]]:
    """Return each item's options by letter, if they are known and are classes."""
    found = {a.id: a.options for side in pairing.sides for a in side.answers[::-1] if a.options}
    golds = pairing.gold.values()
    # Gold answers that are written out are the options, unless they may be letters or places.
    if not found and not any(as_letter(gold) or gold.isdigit() for gold in golds):
        texts = sorted(set(map(class_of, golds)))
        if len(texts) <= len(LETTERS):
            found = {id_: dict(zip(LETTERS, texts, strict=False)) for id_ in pairing.gold}
    known = len(found) == len(pairing.ids) and shared_classes([*own.values()] for own in found.values())
    return found if known else {}


def _by_option(
    side: Predictions, options: Mapping[str, Mapping[str, str]], gold: Mapping[str, str]
) -> dict[int | None, _ByItem]:
    """Return a side's answers by seed, or {} if one has partial credit or a gold answer that is no option."""
    answers = [
        replace(a, options=a.options or options[a.id], gold=a.gold or gold.get(a.id, ""))
        for a in side.answers
    ]
    found: dict[int | None, _ByItem] = {}
    for answer, picked in zip(answers, picked_options(answers), strict=True):
        if picked is None:
            return {}
        found.setdefault(answer.seed, {}).setdefault(answer.id, []).append(_option_answer(answer, *picked))
    for items in found.values() if side.circular else ():
        for own in items.values():
            own[:] = [next((each for each in own if each.predicted != each.gold), own[0])]
    return found


def _option_answer(answer: Answer, gold: str, chosen: str) -> OptionAnswer:
    letters, texts = zip(*answer.options.items(), strict=True)
    probabilities = [answer.probabilities.get(letter, 0) for letter in letters]
    predicted = letters.index(chosen) if chosen in letters else None
    return OptionAnswer(texts, letters.index(gold), predicted, probabilities if any(probabilities) else None)


def _require_enough(objective: Objective, side: Predictions, answers: Mapping[int | None, _ByItem]) -> None:
    every = (each for items in answers.values() for own in items.values() for each in own)
    if objective.name == "auc" and not any(each.probabilities for each in every):
        raise InputError(
            f"The objective auc needs each option's probability, and {side.name} has none. Add a column "
            "`probabilities` that maps letters to numbers, or give --objective balanced_accuracy."
        )
    if objective.name == "macro_f1" and any(answer.prediction is None for answer in side.answers):
        raise InputError(
            f"The objective macro_f1 needs the answers that were given, and {side.name} has only their "
            "scores. Name them with --column prediction=NAME, or give --objective balanced_accuracy."
        )
