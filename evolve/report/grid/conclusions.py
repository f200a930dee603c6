"""The conclusions and warnings that open a grid's report."""

from collections.abc import Iterator, Sequence

from evolve.messages import abbreviate, counted
from evolve.records.call_count import read_count
from evolve.records.plan import GridCell
from evolve.render.text import listing, one_line
from evolve.report.combined.headline import conclude_pooled
from evolve.report.conclusions import (
    Conclusion,
    conclude,
    conclude_across,
    constant_caveat,
    in_points,
    verdict_phrase,
)
from evolve.report.diagnostics import study_warnings
from evolve.report.grid.results import GridResults
from evolve.report.grid.transfers import TransferResult
from evolve.stats.contrast import Contrast

# How many comparisons a conclusion quotes. The tables have the others.
_QUOTED = 4
_TRANSFERS = (
    (False, "Do gains carry over?", "In other cells"),
    (True, "Do gains hold on test-only data?", "On test-only data"),
)


def conclude_grid(results: GridResults) -> list[Conclusion]:
    """Return the conclusions on any primary comparison, evolution, answerers, transfer and test-only data."""
    first, *others = results.cells
    leading = [results.primary.conclusion(results.contrasts)] if results.primary else []
    if not any(study.all for study in results.cells.values()):
        return leading + conclude(results.cells[first], [])
    conclusions = [_evolution(results)] if others else conclude(results.cells[first], results.within(first))
    if results.pooled:
        leading.append(conclude_pooled(results.pooled, "cells"))
    return [*leading, *conclusions, *conclude_between(results)]


def conclude_between(results: GridResults) -> list[Conclusion]:
    """Return the conclusions that compare cells: on answerers, transfer and test-only data."""
    conclusions = []
    if between := [contrast for contrast in results.contrasts if contrast.question == "study"]:
        across = conclude_across([], between)
        headline = across.headline.replace("No study is", "No answerer is", 1)
        conclusions.append(
            Conclusion("How do the answerers compare?", headline, across.evidence, across.claim)
        )
    for test_only, question, place in _TRANSFERS:
        if transfers := results.transfers_to(test_only=test_only):
            conclusions.append(_transfer(results, question, place, transfers))
    return conclusions


def _evolution(results: GridResults) -> Conclusion:
    # Each cell's own conclusion carries its caveats about positions and shortcuts.
    own = {
        cell: conclude(study, results.within(cell))[1] for cell, study in results.cells.items() if study.all
    }
    verdicts = {cell: {c.verdict for c in results.within(cell) if c.question == "evolution"} for cell in own}
    helped, hurt = (sum(verdict in found for found in verdicts.values()) for verdict in ("gain", "loss"))
    cells = counted(len(results.cells), "cell")
    effects = [
        f"{verb} in {count} of {cells}" for verb, count in (("helped", helped), ("hurt", hurt)) if count
    ]
    headline = (
        f"Evolution {listing(effects)}, in these runs."
        if effects
        else "Evolution is not shown to help or to hurt in any cell."
    )
    trivial = (c for c in results.contrasts if c.question == "evolution" and c.trivial)
    headline += constant_caveat(f"{c.a.strategy} in {c.a.study.name}" for c in trivial)
    if shortcuts := [results.labels[cell] for cell, conclusion in own.items() if conclusion.shortcut]:
        headline += f" But in {listing(shortcuts)}, a gain is still there without the images."
    evidence = tuple(f"{results.labels[cell]}: {conclusion.text}" for cell, conclusion in own.items())
    return Conclusion("Did evolution help?", headline, evidence, bool(effects), shortcut=bool(shortcuts))


def _transfer(
    results: GridResults, question: str, place: str, transfers: Sequence[TransferResult]
) -> Conclusion:
    scored = [transfer for transfer in transfers if transfer.gain]
    tested = sorted(((t, t.gain) for t in scored if t.gain and t.gain.counted), key=lambda pair: pair[1].p)
    lacking = len(transfers) - len(scored)
    missing = f" There is no result for {lacking} of {len(transfers)}; the warnings say why." * bool(lacking)
    if not scored:
        return Conclusion(question, f"{place}, there is no result. The warnings say why.")
    if not tested:
        unchanged = "there is nothing to carry over: every run that was scored kept its start."
        return Conclusion(question, f"{place}, {unchanged}{missing}")
    gains, losses = ([t for t in scored if t.verdict == verdict] for verdict in ("gain", "loss"))
    cases = counted(len(scored), "comparison")
    effects = [f"{verb} in {len(t)} of {cases}" for verb, t in (("better", gains), ("worse", losses)) if t]
    headline = (
        f"{place}, the evolved strategies did {listing(effects)} with their start."
        if effects
        else f"{place}, the evolved strategies are not shown to do better or worse than their start."
    )
    if any(t.gain_balanced and t.gain_balanced.sign < 1 for t in gains):
        headline += " This holds on published positions; balanced positions do not confirm all of it."
    headline += constant_caveat(f"{t.strategy} in {results.labels[t.target]}" for t, g in tested if g.trivial)
    evidence = tuple(_transfer_sentence(results, *pair) for pair in tested[:_QUOTED])
    return Conclusion(question, headline + missing, evidence, bool(effects))


def _transfer_sentence(results: GridResults, t: TransferResult, gain: Contrast) -> str:
    unseen = f" on the {counted(t.items, 'item')} that the search never met" if t.left_out else ""
    return f"{_route(results, t)}: {in_points(gain.estimate, gain.objective)}{unseen}{verdict_phrase(gain)}."


def _route(results: GridResults, t: TransferResult) -> str:
    return f"{t.strategy}, evolved in {results.labels[t.source]} and scored in {results.labels[t.target]}"


def grid_warnings(results: GridResults) -> list[str]:
    """Return every warning, each on one line. One that holds in several cells is given once."""
    places: dict[str, list[GridCell]] = {}
    for cell, study in results.cells.items():
        for warning in study_warnings(study):
            places.setdefault(warning, []).append(cell)
    warnings = [
        warning
        if len(cells) == len(results.cells)
        else f"In {listing([results.labels[c] for c in cells])}: {warning}"
        for warning, cells in places.items()
    ]
    return [one_line(warning) for warning in (*warnings, *_transfer_warnings(results), *_faults(results))]


def _transfer_warnings(results: GridResults) -> Iterator[str]:
    if dropped := list(dict.fromkeys(results.labels[cell.whole] for cell in results.record.dropped)):
        yield f"The study file no longer lists {listing(dropped)}. Their results so far are shown."
    obstacles: dict[str, list[str]] = {}
    for transfer in results.transfers:
        if transfer.obstacle:
            obstacles.setdefault(transfer.obstacle, []).append(_route(results, transfer))
    for obstacle, routes in obstacles.items():
        yield f"There is no result for {abbreviate(routes, 3, '; ')}. {obstacle}"
    if any(transfer.left_out for transfer in results.transfers):
        yield (
            "Some strategies were scored on items that their search had met, itself or through a group or an "
            'image. Those items are left out of the gains, and counted in the table "Items left out".'
        )


def _faults(results: GridResults) -> Iterator[str]:
    """Yield the refused items and lost replies that no searched cell's own warnings cover."""
    for cell in results.grid.targets:
        folder = results.grid.transfer_folder(cell)
        if cell in results.record.test_only and (refused := folder.cell.refused()):
            yield (
                f"In {results.labels[cell]}: The server refused {counted(len(refused), 'item')} "
                f"({abbreviate(map(repr, refused), 20)}). Each counts as unanswered, and so as wrong, for "
                "every strategy alike."
            )
        if (count := read_count(folder.path)) and count.unrepaired:
            yield count.unrepaired
