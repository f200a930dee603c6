"""Scoring a run's earlier leaders on the test part, for the budget curve. No choice reads these scores."""

from collections.abc import Sequence

from evolve.errors import ContextOverflow, Refusal
from evolve.evaluation.evaluator import Trial
from evolve.models.cache import MissingReply
from evolve.models.types import Ask, Call, Reply
from evolve.records.events import Candidate, Scoring
from evolve.records.folder import now
from evolve.records.journal import earlier_waves
from evolve.study.context import RunContext, StudyContext
from evolve.study.details import detailed_scorer
from evolve.study.stored_items import block_of
from evolve.study.verify import offline_models

# The leaders may take this share of the tokens of the search and of the start's and winner's test scorings.
CURVE_SHARE = 0.2
# What a leader would add is estimated on this many pool items.
_SAMPLE = 12


async def score_earlier(run: RunContext, study: StudyContext, wave: int, winner: Candidate) -> None:
    """Score the leaders after half of the waves, a quarter and so on, if they add little to the cost.

    Under a limit only logged replies are used, because any spending would leave less for the search.
    """
    history, positions = run.history, run.config.search.positions
    known = [history.candidates[0], winner]
    leaders = [history.leader_after(earlier) for earlier in earlier_waves(wave)]
    tests = (s for s in history.scorings.values() if s.part == "test" and s.hash in {c.hash for c in known})
    left = CURVE_SHARE * sum(usage.tokens for usage in (*history.usage(wave), *(s.usage for s in tests)))
    for leader in leaders:
        if leader.hash in {candidate.hash for candidate in known}:
            continue
        if not run.config.limit:
            if (added := await _added_tokens(run, study, leader, known)) > left:
                continue
            left -= added
        known.append(leader)
        if (leader.hash, "test", positions) not in history.scorings:
            await _score(run, study, leader)


async def _added_tokens(
    run: RunContext, study: StudyContext, leader: Candidate, known: Sequence[Candidate]
) -> float:
    """Return about how many tokens a leader needs on the test part, beyond the calls of `known`."""
    ids = {outcome.id for outcome in leader.outcomes[:_SAMPLE]}
    cases, counted = [case for case in study.cases.part("pool") if case.item.id in ids], set[str]()
    for candidate in (*known, leader):
        client = study.models.client("answerer", run.log, counted)
        await study.evaluator.evaluate([Trial(block_of(candidate), cases, _optional(client.ask))])
    return client.usage.tokens / len(cases) * len(study.cases.part("test"))


async def _score(run: RunContext, study: StudyContext, leader: Candidate) -> None:
    logged = offline_models({role: model.settings for role, model in study.models.items()})
    client, positions = (
        run.answerer(logged if run.config.limit else study.models),
        run.config.search.positions,
    )
    # The leader may be selected later, and this is then the winner's scoring.
    cases, scorer = study.cases.part("test", positions), detailed_scorer(run.config.prices, votes=True)
    [found] = await study.evaluator.evaluate(
        [Trial(block_of(leader), cases, _optional(client.ask), None, scorer)]
    )
    if isinstance(found, ContextOverflow):
        run.pending.remove(client)
    else:
        run.commit(Scoring(leader.hash or "", "test", positions, found, client.usage, now()), client)


def _optional(ask: Ask) -> Ask:
    """Return an `ask` under which a call without a reply drops the strategy, as an overflow does.

    A refusal would otherwise make the item count as wrong for every strategy.
    """

    async def asked(call: Call) -> Reply:
        try:
            return await ask(call)
        except (Refusal, MissingReply) as error:
            raise ContextOverflow(str(error)) from None

    return asked
