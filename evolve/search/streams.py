"""Random streams that depend on where they are used, and never on what ran before."""

from random import Random


def stream(seed: int, wave: int, island: int, purpose: str) -> Random:
    """Return the generator for one purpose in one island's turn. Other seeds need a new revision."""
    return Random(f"{seed}/{wave}/{island}/{purpose}")
