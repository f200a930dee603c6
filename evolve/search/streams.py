"""Randomness that depends on where it is used, and never on what ran before."""

from random import Random


def stream(seed: int, wave: int, island: int, purpose: str) -> Random:
    return Random(f"{seed}/{wave}/{island}/{purpose}")
