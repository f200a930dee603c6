"""Dividing a study's limit among its searches, and refusing a limit that is too small."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from evolve.concurrency import run_blocking
from evolve.errors import InputError
from evolve.evaluation.cases import present
from evolve.records.events import Limit
from evolve.records.plan import GridCell, StoredPlan
from evolve.records.spending import read_spending
from evolve.search.budget import Share, Workload, rounded_up
from evolve.study.blind import has_images
from evolve.study.limit.estimates import LEAST_PICTURE_TOKENS, CostModel
from evolve.study.prepare_plan import PreparedPlan
from evolve.study.run_config import run_config
from evolve.study.workload import stored_runs

# By cell and strategy: the share of each of its seeds. Baselines are paid for by their cell's searches.
Shares = Mapping[tuple[GridCell, str], Share]


def plan_shares(prepared: PreparedPlan) -> Shares:
    """Return shares in proportion to the least that each run needs. Without a limit there are none."""
    if (limit := next(iter(prepared.studies.values())).record.limit) is None:
        return {}
    works = run_blocking(_workloads(prepared, limit))
    total = len(prepared.plan.first.settings.seeds) * sum(work.least for work in works.values())
    earlier = [spent.unlogged[limit.unit] for spent in read_spending(prepared.path)]
    unlogged = sum(earlier) + max(earlier, default=0.0)
    return {key: Share(limit, work.least / total, work, unlogged) for key, work in works.items()}


def require_enough(prepared: PreparedPlan) -> Shares:
    """Return the shares, or raise an InputError if the limit cannot cover the work that is left."""
    if not (shares := plan_shares(prepared)):
        return shares
    runs = [(cell, run) for cell, study in prepared.studies.items() for run in stored_runs(study)]
    if all(run.finished for _, run in runs):
        return shares
    pairs = [(shares[c, r.config.strategy], r.history) for c, r in runs if not r.config.baseline]
    limit = pairs[0][0].limit
    new = [share.least(1) for share, run in pairs if share.scale(run) is None and limit.unit != "hours"]
    least, committed = max(new, default=0), max(share.committed(run) for share, run in pairs)
    if committed > limit.amount:
        raise InputError(
            f"limit: the study's runs have already spent more than their shares of {limit}. Raise it to "
            f"{rounded_up(limit, max(least, committed))} or more, or remove any runs that were added."
        )
    if least > limit.amount:
        basis = f"if an image takes {LEAST_PICTURE_TOKENS} tokens (--dry-run measures that)"
        raise too_small(limit, least, basis)
    return shares


def require_unspent(limit: Limit | None, study: Path) -> None:
    """Raise an InputError if the limit does not even cover another command's checks of the models."""
    if limit and (earlier := read_spending(study)):
        unlogged = [spent.unlogged[limit.unit] for spent in earlier]
        total = sum(spent.total(limit.unit) for spent in earlier)
        if total + max(unlogged) > limit.amount:
            raise InputError(
                f"limit: the study has used up {limit}. Checks of the models and interrupted requests took "
                f"{sum(unlogged) / total:.0%} of that. Raise the limit to "
                f"{rounded_up(limit, total + sum(unlogged))} or more."
            )


def too_small(limit: Limit, least: float, basis: str) -> InputError:
    return InputError(
        f"limit: {limit} cannot cover the holdout and the test part, even with no search. That takes at "
        f"least {rounded_up(limit, least)}, {basis}. Raise the limit, or give fewer seeds or strategies."
    )


@dataclass(frozen=True)
class TransferLimit:
    """What each source cell may spend on transfers to one target."""

    limit: Limit
    allowances: Mapping[GridCell, float]


def transfer_limit(
    shares: Shares, plan: StoredPlan, target: GridCell, seeds: tuple[int, ...]
) -> TransferLimit:
    """Return what the finished runs of each source have left for a target."""
    allowances: dict[GridCell, float] = {}
    for (cell, strategy), share in shares.items():
        study = plan.studies[cell]
        for run in (run for run in study.runs if run.strategy == strategy and run.seed in seeds):
            if target.name in share.work.transfers and run.finished(study.record.budgets, share.limit):
                allowances[cell] = allowances.get(cell, 0) + share.for_transfers(run, target.name)
    return TransferLimit(next(iter(shares.values())).limit, allowances)


async def _workloads(prepared: PreparedPlan, limit: Limit) -> dict[tuple[GridCell, str], Workload]:
    works, tests, searched_cells = {}, {}, {cell.name for cell in prepared.studies}
    for target in filter(prepared.record.sources, prepared.plan.every):
        items = [
            prepared.items[target][id_] for id_, r in prepared.records[target].items() if r.part == "test"
        ]
        tests[target] = CostModel(limit, prepared.plan.every[target].models), present(items, "published")
    for cell, each in prepared.studies.items():
        costs, cases, seeds = CostModel(limit, each.study.models), each.cases, len(each.study.settings.seeds)
        configs = [run_config(each.record, name, 0) for name in each.study.starts]
        searched, baselines = ([c for c in configs if c.baseline == wanted] for wanted in (False, True))
        holdout, test = cases.part("holdout"), cases.part("test")
        scored = [*cases.mini(max((c.search.mini for c in baselines), default=0)), *holdout, *test, *test]
        shared = await costs.beside(searched[0].start, [config.start for config in baselines], scored)
        for config in searched:
            start, mini = config.start, cases.mini(config.search.mini)
            on_test = await costs.of_start(start, test)
            own = await costs.of_start(start, [*mini, *holdout]) + 2 * on_test
            own += await costs.of_start(start, [*mini, *test], blind=True) if has_images(mini) else 0
            transfers = {
                target.name: len({each.record.positions, "balanced"}) * await model.of_start(start, theirs)
                for target, (model, theirs) in tests.items()
                if cell in prepared.record.sources(target)
            }
            # A cell's own runs have scored the same start, unless it is fitted on their pool.
            of_start = {
                t: c / seeds for t, c in transfers.items() if start.needs_fit or t not in searched_cells
            }
            works[cell, config.strategy] = Workload(
                on_test / len(test), on_test, own, shared / seeds / len(searched), transfers, of_start
            )
    return works
