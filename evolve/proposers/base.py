"""What a proposer is given, and what it returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from evolve.records.events import Attempt
from evolve.rules.base import Block
from evolve.search.islands import Request


class Tried:
    """The strategies that a run has already tried. They are compared without their fitted state."""

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self._hashes = {block.unfitted().hash() for block in blocks}

    def add(self, block: Block) -> None:
        self._hashes.add(block.unfitted().hash())

    def __contains__(self, block: object) -> bool:
        return isinstance(block, Block) and block.unfitted().hash() in self._hashes


@dataclass(frozen=True)
class ProposalContext:
    """Everything that a proposer may use to write one island's proposal."""

    request: Request
    parent: Block
    # How the parent did, from pool items alone.
    feedback: str
    tried: Tried
    # The earlier attempts at this proposal, with their errors.
    failures: tuple[Attempt, ...] = ()
    # For a rule with nested keys: what a language model is told about them.
    guide: str = ""
    # Raises an InputError if a valid strategy lies outside the space of the search.
    check: Callable[[Block], None] | None = None


@dataclass(frozen=True)
class Patch:
    """What a proposer wrote: search-and-replace edits, or a whole block."""

    text: str
    # The kind of change, where the proposer knows it.
    move: str | None = None
    # Why the text must not be used, where the proposer knows that.
    error: str | None = None


class Proposer(Protocol):
    """Whatever writes new strategies: the mutator, or a language model."""

    async def propose(self, context: ProposalContext) -> Patch:
        """Return a patch of the context's parent."""
