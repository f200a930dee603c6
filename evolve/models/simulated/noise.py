"""Random draws that depend on a name alone, so that the order of calls cannot matter."""

from functools import cache
from hashlib import blake2b
from math import sqrt
from statistics import NormalDist

# Each names a fresh draw of noise, and the correlation that the noise keeps with what it was before.
Redraws = list[tuple[str, float]]


@cache
def _quantiles() -> list[float]:
    return [NormalDist().inv_cdf((step + 0.5) / 4096) for step in range(4096)]


def normals(name: str, count: int) -> list[float]:
    """Return the standard normal draws of `name`."""
    table = _quantiles()
    return [table[n >> 4] for n in memoryview(blake2b(name.encode()).digest()).cast("H")[:count]]


def noise(name: str, count: int, redraws: Redraws) -> list[float]:
    """Return the standard normal draws of `name`, with a part of them replaced for each redraw."""
    values = normals(name, count)
    for label, kept in redraws:
        fresh, share = normals(f"{name}/{label}", count), sqrt(1 - kept**2)
        values = [kept * old + share * new for old, new in zip(values, fresh, strict=True)]
    return values


def happens(name: str, share: float) -> bool:
    """Return a draw that is true this share of the time."""
    return NormalDist().cdf(normals(name, 1)[0]) < share
