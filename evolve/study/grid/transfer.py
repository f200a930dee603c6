"""Scoring the strategies of some cells on another cell's test items, with nothing fitted again."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence

from evolve.data.items import Item
from evolve.errors import ContextOverflow, InputError
from evolve.evaluation.cases import present
from evolve.evaluation.evaluator import Evaluator, Trial
from evolve.evaluation.examples import Pictures
from evolve.evaluation.refusals import RefusedItems
from evolve.evaluation.requirements import check_features, needs_features
from evolve.models.calllog import CallLog
from evolve.models.open import Models
from evolve.records.events import Positions, Scoring
from evolve.records.folder import now
from evolve.records.plan import GridCell, Transfer
from evolve.study.steps import block_of


async def score_transfers(
    transfers: Sequence[Transfer],
    test: Sequence[Item],
    source_items: Callable[[GridCell], Mapping[str, Item]],
    pictures: Pictures,
    models: Models,
    log: CallLog,
    refused: RefusedItems,
) -> AsyncIterator[tuple[Transfer, Scoring | ContextOverflow]]:
    """Yield each transfer with its scoring, or with the overflow that prevented it.

    `test` is sorted by id, as a study's cases are. Its balanced positions are then those of the target's own
    runs, whose replies are reused.
    """
    batches: dict[tuple[GridCell, Positions], list[Transfer]] = {}
    for transfer in transfers:
        batches.setdefault((transfer.source, transfer.positions), []).append(transfer)
    for (source, positions), batch in batches.items():
        # A pipeline's worked examples come from the pool that it was evolved on.
        evaluator, cases = Evaluator(pictures, source_items(source), refused), present(test, positions)
        clients = [models.client("answerer", log) for _ in batch]
        trials = [Trial(block_of(t.candidate), cases, c.ask) for t, c in zip(batch, clients, strict=True)]
        for transfer, client, result in zip(batch, clients, await evaluator.evaluate(trials), strict=True):
            if isinstance(result, ContextOverflow):
                yield transfer, result
            else:
                yield transfer, Scoring(transfer.key[0], "test", positions, result, client.usage, now())


async def lacking_feature(transfer: Transfer, models: Models) -> str | None:
    """Return why the models cannot give a strategy's readings, or None if they can."""
    block = block_of(transfer.candidate)
    if needs_features(block):
        features = {role: await model.features() for role, model in models.answering.items()}
        try:
            check_features(block, features)
        except InputError as error:
            return str(error)
    return None
