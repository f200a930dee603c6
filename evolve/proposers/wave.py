"""Getting one valid, new strategy from each island, or the reasons why there is none."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from evolve.concurrency import gather, or_overflow
from evolve.errors import ContextOverflow, InputError
from evolve.proposers.base import Patch, ProposalContext, Proposer
from evolve.proposers.patches import apply_patch, kind_of
from evolve.records.events import Attempt
from evolve.rules.base import Block

Fit = Callable[[Block], Awaitable[Block]]


@dataclass(frozen=True)
class Proposal:
    """One island's new strategy, or None if every attempt failed."""

    block: Block | None
    attempts: tuple[Attempt, ...]


async def propose_wave(
    proposer: Proposer, contexts: Sequence[ProposalContext], attempts: int, fit: Fit
) -> list[Proposal]:
    """Return a proposal for each island. `fit` adds what a strategy learns from the pool.

    The islands write concurrently and are checked in order, so timing never decides whose strategy is new.
    Each accepted strategy is added to its context's `tried`.
    """
    proposals = [Proposal(None, ()) for _ in contexts]

    # The inner coroutine is made late, so that a job cancelled before it began leaves none.
    async def write(island: int) -> Patch | ContextOverflow:
        return await or_overflow(
            proposer.propose(replace(contexts[island], failures=proposals[island].attempts))
        )

    for _ in range(attempts):
        waiting = [island for island, proposal in enumerate(proposals) if proposal.block is None]
        patches = await gather(map(write, waiting))
        for island, patch in zip(waiting, patches, strict=True):
            block, attempt = await _accept(patch, contexts[island], fit)
            proposals[island] = Proposal(block, (*proposals[island].attempts, attempt))
    return proposals


async def _accept(
    patch: Patch | ContextOverflow, context: ProposalContext, fit: Fit
) -> tuple[Block | None, Attempt]:
    """Return the strategy that a patch gives, if it is valid and new, and the record of the attempt."""
    if isinstance(patch, ContextOverflow):
        return None, Attempt(context.request.kind, "", f"the proposer's prompt is too long: {patch}")
    attempt = Attempt(kind_of(patch.text), patch.text, patch.error, patch.move)
    if patch.error:
        return None, attempt
    try:
        written = apply_patch(context.parent, patch.text)
        if context.check:
            context.check(written)
    except InputError as error:
        return None, replace(attempt, error=str(error))
    block = await or_overflow(fit(written))
    if isinstance(block, ContextOverflow):
        return None, replace(attempt, error=str(block))
    if block in context.tried:
        cause = "it changes nothing" if block == context.parent else "that block has been tried already"
        return None, replace(attempt, error=f"{cause}; write something new.")
    context.tried.add(block)
    return block, attempt
