"""`compare`: pairs two sets of predictions by id, from this tool or another, and tests the difference."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evolve.data.classes import class_of
from evolve.errors import InputError
from evolve.evaluation.results.classes import compared_classes
from evolve.evaluation.results.folders import is_study, open_studies, read_predictions, study_results
from evolve.evaluation.results.pairing import Pairing, pair, shared_seeds
from evolve.evaluation.results.scoring import normalised, score
from evolve.evaluation.results.source import Predictions, ResultSource
from evolve.messages import counted, simulated_prefix
from evolve.records.events import Positions
from evolve.stats.constant import best_constant
from evolve.stats.contrast import beats, contrast
from evolve.stats.estimate import Effect
from evolve.stats.objective import Objective, ObjectiveName
from evolve.stats.power import effective_groups
from evolve.stats.scores import ScoreTable

log = logging.getLogger(__name__)
GivenResults = str | Path | Mapping[str, Any]


@dataclass(frozen=True)
class Comparison(Effect):
    """The result of `compare`. `a` and `b` are the objective's values, and `delta` is A's minus B's."""

    a: float
    b: float
    items: int
    groups: int
    effective_groups: float
    method: str
    simulated: bool
    # What was read from A and from B.
    sides: tuple[str, ...] = ()
    # For A and for B: the predictions that are empty, and the replies that name no option clearly.
    blank: tuple[int, ...] = (0, 0)
    unclear: tuple[int, ...] = (0, 0)
    seeds: int = 1
    warnings: tuple[str, ...] = ()
    objective: ObjectiveName = "accuracy"
    accuracies: tuple[float, ...] = ()
    # What the best constant answer scores on these items, and whether the leading side is shown to beat it.
    # None where the gold answers are not known.
    constant: float | None = None
    above_constant: bool | None = None
    # For A and for B: how many of the items its strategy's search had met.
    searched: tuple[int, ...] = (0, 0)

    def __str__(self) -> str:
        low, high = self.ci
        verdict = "A is better" if low > 0 else "B is better" if high < 0 else "Neither is shown to be better"
        if self.sign and self.above_constant is False:
            verdict = f"{'A' if low > 0 else 'B'} scores higher, but is not shown to beat a constant answer"
        if self.sign and self.searched[self.sign < 0]:
            verdict = f"{'A' if low > 0 else 'B'} scores higher, but on items that its search had met"
        measure = "" if self.objective == "accuracy" else f" in {Objective(self.objective).label}"
        basis = f"{counted(self.groups, 'group')} ({self.effective_groups:.0f} effective), by {self.method}"
        if self.method == "item-bootstrap":
            basis = "an item-level bootstrap, which ignores groups and so is too narrow where they matter"
        seeds = f" and {self.seeds} seeds" if self.seeds > 1 else ""
        return (
            f"{simulated_prefix(self.simulated)}A {self.a:.1%}, B {self.b:.1%}{measure}, "
            f"on {counted(self.items, 'item')}{seeds}; {basis}.\n"
            f"{verdict}: A - B = {100 * self.delta:+.2f} points, "
            f"95% interval {100 * low:+.2f} to {100 * high:+.2f}, p = {self.p:.2g}."
        )


def compare(
    a: GivenResults,
    b: GivenResults,
    *,
    method: str = "jackknife",
    columns: Mapping[str, str] | None = None,
    data_split: str | None = None,
    objective: str | None = None,
) -> Comparison:
    """Return the paired difference A - B between two sets of predictions.

    `a` and `b` are results files, or folders that `eval` or `run` wrote. Either can be a mapping with its
    `path` and any of `columns`, `data_split`, `data_subset`, `encoding`, `id_offset`, `strategy`, `seed`,
    `budget`, `positions` and `cell`. The arguments `columns` and `data_split` apply to both. `method` is
    `jackknife` or `bootstrap`, both over groups, or `item-bootstrap`. `objective` is as in a study file. Left
    out, it is the one that the sides record, or else it is chosen from the compared items.
    """
    both = {"columns": dict(columns or {}), "data_split": data_split}
    read = _read([_source(side, both, label) for side, label in ((a, "A"), (b, "B"))])
    for label, side in zip("AB", read, strict=True):
        log.info("%s is %s: %s.", label, side.name, side.description)
    pairing = pair(*read)
    first, second = pairing.sides
    scored = score(first, pairing.gold), score(second, pairing.gold)
    seeds, seed_warnings = shared_seeds(*(list(side.by_seed) for side in scored))
    classes = compared_classes(pairing, objective)
    tables = [
        replace(pairing.table(scored[n], seeds[n]), answers=classes.answers(n, seeds[n])) for n in (0, 1)
    ]
    tested = contrast(tables[0], tables[1], method=method)
    leader = max(tables, key=lambda table: table.value)
    if (constant := _constant(leader, pairing)) is not None:
        log.info(
            "%s The best constant answer scores %.1f%%.", classes.objective.sentence, 100 * constant.value
        )
    found = (*first.warnings, *second.warnings, *scored[0].warnings, *scored[1].warnings)
    warnings = tuple(dict.fromkeys([*found, *pairing.warnings, *seed_warnings]))
    for warning in warnings:
        log.warning("%s", warning)
    return Comparison(
        tested.estimate.value,
        tested.estimate.ci,
        tested.p,
        a=tables[0].value,
        b=tables[1].value,
        items=tested.items,
        groups=len(set(pairing.groups)),
        effective_groups=effective_groups(pairing.groups),
        method=method,
        seeds=tested.seeds,
        simulated=first.simulated or second.simulated,
        sides=(first.description, second.description),
        blank=tuple(side.blank for side in scored),
        unclear=tuple(side.unclear for side in scored),
        warnings=warnings,
        searched=tuple(len(side.setup.searched & {*pairing.ids}) for side in pairing.sides),
        objective=classes.objective.name,
        accuracies=tuple(table.accuracy for table in tables),
        constant=constant.value if constant else None,
        above_constant=beats(leader, constant) if constant else None,
    )


def _constant(like: ScoreTable, pairing: Pairing) -> ScoreTable | None:
    """Return the scores of the constant answer that does best on these items, if their gold is known."""
    if not all(like.gold):
        return None
    known = {a.id: a.options for side in pairing.sides for a in side.answers if a.options}
    texts = [known[id_] for id_ in like.ids] if len(known) == like.items else []
    options = [{normalised(letter): class_of(text) for letter, text in own.items()} for own in texts]
    like = replace(like, gold=[*map(normalised, like.gold)], options=options)
    balanced = all(side.setup.facts.get("the positions") == "balanced" for side in pairing.sides)
    return best_constant(like, balanced=balanced).scores(like)


def _source(side: GivenResults, both: Mapping[str, Any], label: str) -> ResultSource:
    own = ResultSource.parse(side if isinstance(side, Mapping) else {"path": side}, label)
    shared = ResultSource.parse({"path": own.path, **both}, label)
    return own.model_copy(
        update={"columns": shared.columns | own.columns, "data_split": own.data_split or shared.data_split}
    )


def _read(sources: list[ResultSource]) -> list[Predictions]:
    """Read both sides. A study takes the other side's positions, since it has been tested on both."""
    studies = {n: open_studies(s) for n, s in enumerate(sources) if is_study(Path(s.path).expanduser())}
    files = {n: read_predictions(source) for n, source in enumerate(sources) if n not in studies}
    _require_use(sources, files)
    fixed = [source.positions for source in sources if source.positions]
    known = {*fixed, *(file.setup.facts.get("the positions") for file in files.values())} & {
        "published",
        "balanced",
    }
    known = known or {folds[0].record.positions for folds in studies.values()}
    common: Positions = "balanced" if "balanced" in known else "published"
    return [
        files[n] if n in files else study_results(studies[n], source, source.positions or common)
        for n, source in enumerate(sources)
    ]


def _require_use(sources: list[ResultSource], files: Mapping[int, Predictions]) -> None:
    """Refuse a setting that applies to neither side, since it would be ignored."""
    for n, source in enumerate(sources):
        other = sources[1 - n]
        for role, name in source.columns.items():
            given = [n, 1 - n] if other.columns.get(role) == name else [n]
            if not any(at in files and role not in files[at].lacking for at in given):
                has = "".join(f" {files[at].name} has {files[at].columns}." for at in given if at in files)
                raise InputError(f"--column {role}={name}: there is no such column.{has} Correct the name.")
        if source.id_offset and (n not in files or source.id_offset == other.id_offset):
            raise InputError("--id-offset moves one file's ids. Put that side before it, as in A:1.")
        for key in ("strategy", "seed", "budget", "positions", "cell") if n in files else ():
            value = getattr(source, key)
            if value is not None and (1 - n in files or getattr(other, key) != value):
                raise InputError(f"--{key} chooses from a study, and {source.path} is not one. Leave it out.")
