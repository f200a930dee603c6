"""The comparison that the study file declared as primary, and the conclusion on it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evolve.errors import InputError
from evolve.records.primary import Declaration, DeclaredSide, read_declarations
from evolve.render.text import listing
from evolve.report.conclusions import (
    NOT_ABOVE,
    Conclusion,
    in_points,
    p_phrase,
    position_caveat,
    with_shortcuts,
)
from evolve.report.contrasts import OTHER_POSITIONS, StudyContrast, study_contrast
from evolve.report.results import Results
from evolve.report.sides import Side, on_shared_seeds

DeclaredSides = tuple[DeclaredSide, DeclaredSide]
_QUESTION = "The primary comparison"


@dataclass(frozen=True)
class Primary:
    """A folder's declarations, oldest first, and its results by the cell's name, or under None."""

    declarations: Sequence[Declaration]
    cells: Mapping[str | None, Results]

    @property
    def sides(self) -> DeclaredSides | None:
        """The comparison that is declared now."""
        return self.declarations[-1].sides

    @property
    def planned(self) -> DeclaredSides | None:
        """The comparison that was declared before any test result existed."""
        return None if self.declarations[0].late else self.declarations[0].sides

    @property
    def in_time(self) -> bool:
        return self.sides is not None and self.sides == self.planned

    def joined(self, contrasts: Sequence[StudyContrast]) -> list[StudyContrast]:
        """Return the contrasts with this one first. It takes the place of one with the same two sides."""
        if not (self.sides and (own := self._contrast(self.sides))):
            return list(contrasts)
        twin = next((c for c in contrasts if _same_sides(c, own)), None)
        marked = replace(twin or own, primary=self.in_time)
        return [marked, *(contrast for contrast in contrasts if contrast is not twin)]

    def conclusion(self, family: Sequence[StudyContrast]) -> Conclusion:
        """Return the conclusion. `family` is the corrected result of `joined`."""
        timing, *caveats = self.timing
        if not self.sides:
            return Conclusion(_QUESTION, f"There is none now. {timing}", self._planned_result())
        first, second = self.names(self.sides)
        if not (own := self._contrast(self.sides)):
            return Conclusion(_QUESTION, f"There is no result yet for {first} against {second}.", (timing,))
        twin = next(c for c in family if _same_sides(c, own))
        own = replace(own, holm=twin.holm, withheld=twin.withheld)
        # A strategy's name keeps its case.
        subject = first.replace("the start", "The start", 1) if self.sides[0].budget == 0 else first
        headline = {
            "gain": f"{subject} did better than {second}.",
            "loss": f"{subject} did worse than {second}.",
            "not above constant": f"{subject} scored above {second}, but is {NOT_ABOVE}.",
            "unresolved": f"No difference is shown between {first} and {second}.",
            "unchanged": f"{subject} is the same strategy as {second}, in every seed.",
        }[own.verdict]
        if (done := own.seeds) < (seeds := len(own.a.study.record.seeds)):
            headline += f" This is provisional: {done} of the {seeds} seeds have finished."
        if not self.in_time:
            headline += f" This comparison was {self._late_verb} after test results existed."
        headline = " ".join([headline, *caveats]) + position_caveat([own] if own.claimed else [])
        evidence = (*([] if own.unchanged else [self._figures(own)]), timing, *self._planned_result())
        # A loss is the other side's gain, which is checked without images in the same way.
        leading = replace(own, a=own.b, b=own.a, estimate=-own.estimate) if own.verdict == "loss" else own
        return with_shortcuts(Conclusion(_QUESTION, headline, evidence, own.claimed), [leading])

    @property
    def timing(self) -> list[str]:
        """Sentences on when the comparison was declared, and so on how it is tested."""
        first, last = self.declarations[0], self.declarations[-1]
        changed = next(d for d in self.declarations[::-1] if self._is_change(d))
        if not self.sides:
            return [f"A primary comparison was withdrawn on {changed.time[:10]}, after test results existed."]
        if not self.in_time:
            return [
                f"It was {self._late_verb} on {changed.time[:10]}, after test results existed, so it is "
                "exploratory and is corrected with the other comparisons."
            ]
        sentences = [
            f"It was declared on {first.time[:10]}, before the test part was scored. It is tested first, "
            "and other differences are claimed only if it shows one."
        ]
        if changed is not first:
            sentences.append("It was changed after test results existed, and then restored.")
        if added := [str(seed) for seed in last.seeds if seed not in first.seeds]:
            seeds = f"Seeds {listing(added)} were" if added[1:] else f"Seed {added[0]} was"
            sentences.append(f"{seeds} added after test results existed.")
        return sentences

    def names(self, sides: DeclaredSides) -> Iterator[str]:
        """Yield a phrase for each side."""
        first, second = sides
        yield _name(first) + f" in {self._study(first).name}" * (first.cell != second.cell)
        yield _name(second) + f" in {self._study(second).name}" * (len(self.cells) > 1)

    @property
    def _late_verb(self) -> str:
        return "changed" if sum(map(self._is_change, self.declarations)) > 1 else "declared"

    def _is_change(self, declaration: Declaration) -> bool:
        index = next(i for i, each in enumerate(self.declarations) if each is declaration)
        return index == 0 or self.declarations[index - 1].sides != declaration.sides

    def _figures(self, own: StudyContrast) -> str:
        positions = own.a.study.record.positions
        other = OTHER_POSITIONS[positions]
        test = p_phrase(own.p, "p") if self.in_time and own.holm == own.p else p_phrase(own.holm)
        return (
            f"{own.a.scores().value:.1%} against {own.b.scores().value:.1%} on {positions} positions, "
            f"{in_points(own.estimate, own.objective)}, {test}; on {other} positions, "
            f"{in_points(own.recompute(positions=other))}."
        )

    def _planned_result(self) -> tuple[str, ...]:
        """Return the result of the comparison that was declared in time, if it has been replaced."""
        if not self.planned or self.in_time:
            return ()
        planned, result = self._contrast(self.planned), "has no result"
        if planned:
            result = (
                "gave no difference"
                if planned.unchanged
                else f"gave {in_points(planned.estimate)}, {p_phrase(planned.p, 'p')}"
            )
        return (f"The one declared beforehand, {' against '.join(self.names(self.planned))}, {result}.",)

    def _study(self, side: DeclaredSide) -> Results:
        return self.cells[side.cell]

    def _contrast(self, sides: DeclaredSides) -> StudyContrast | None:
        """Return the comparison on the seeds that both sides have finished, or None if there are none."""
        # Every result holds its start's scores, so a start takes the results of any budget.
        budget = max(side.budget for side in sides) or None

        def whole(side: DeclaredSide) -> Side:
            study = self._study(side)
            found = Side(study, study.at(side.strategy, side.budget or budget))
            return found if side.budget else found.start

        a, b = on_shared_seeds(*map(whole, sides))
        if not a.results or a.study.objective.name != b.study.objective.name:
            return None
        first, second = self.names(sides) if a.study is not b.study else map(_name, sides)
        return study_contrast("declared", a, b, (first, second))


def find_primary(folder: Path, cells: Mapping[str | None, Results]) -> Primary | None:
    """Return what a study's or a grid's folder has declared, or None if it never declared anything."""
    declarations = read_declarations(folder)
    for side in (side for declaration in declarations for side in declaration.sides or ()):
        if side.cell not in cells:
            raise InputError(
                f"{folder / 'primary.json'} names the cell {side.cell}, which this folder does not hold. "
                "Restore the folder from a copy, or move that file away."
            )
    return Primary(declarations, cells) if declarations else None


def _name(side: DeclaredSide) -> str:
    return f"{side.strategy} at budget {side.budget}" if side.budget else f"the start of {side.strategy}"


def _same_sides(a: StudyContrast, b: StudyContrast) -> bool:
    def key(side: Side) -> object:
        return id(side.study), side.strategy, side.budget

    return {key(a.a), key(a.b)} == {key(b.a), key(b.b)}
