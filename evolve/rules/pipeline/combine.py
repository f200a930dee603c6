"""Combining the scores of several readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evolve.stats.totals import Floats

Combine = Literal["mean", "majority", "fitted"]

# Log-probabilities are cut off here, so that one very confident reading cannot veto an option.
_FLOOR = -15.0


@dataclass(frozen=True)
class ScoreMatrix:
    """The log-probabilities of several readings on several items, padded to the most options."""

    logprobs: Floats  # (items, readings, options); 0 where a reading gave nothing
    readable: NDArray[np.bool_]  # (items, readings)
    options: NDArray[np.bool_]  # (items, options); False for padding

    @classmethod
    def of(cls, rows: Sequence[Sequence[Sequence[float] | None]], counts: Sequence[int]) -> Self:
        """`rows[item][reading]` holds the scores, and `counts[item]` the number of options."""
        logprobs = np.zeros((len(rows), len(rows[0]), max(counts)))
        for item, row in enumerate(rows):
            for reading, scores in enumerate(row):
                logprobs[item, reading, : len(scores or ())] = scores or ()
        readable = np.array([[scores is not None for scores in row] for row in rows])
        return cls(logprobs, readable, np.arange(max(counts)) < np.array(counts)[:, None])

    @property
    def readings(self) -> int:
        return int(self.readable.shape[1])

    @property
    def answered(self) -> NDArray[np.bool_]:
        """By item, whether any reading could be read."""
        return np.asarray(self.readable.any(1))

    def features(self) -> Floats:
        """Return the floored scores, centred on each reading's mean over an item's options."""
        used = self.readable[:, :, None] & self.options[:, None, :]
        floored = np.maximum(self.logprobs, _FLOOR) * used
        centred: Floats = (
            floored - floored.sum(2, keepdims=True) / self.options.sum(1)[:, None, None]
        ) * used
        return centred


def combined(
    matrix: ScoreMatrix, method: Combine, weights: Sequence[float] = (), intercepts: ArrayLike = 0
) -> Floats:
    """Return the log-probability of each option, by item. `fitted` without `weights` uses equal ones."""
    if method == "fitted":
        used = np.array(weights or [1 / matrix.readings] * matrix.readings)
        return _log_softmax(np.einsum("iro,r->io", matrix.features(), used) + intercepts, matrix.options)
    if matrix.readings == 1:
        return np.where(matrix.options, matrix.logprobs[:, 0], -np.inf)
    present = matrix.readable[:, :, None] & matrix.options[:, None, :]
    probabilities, count = np.exp(matrix.logprobs) * present, matrix.readable.sum(1, keepdims=True)
    shares = probabilities.sum(1) / np.maximum(count, 1)
    if method == "majority":
        votes = ((np.arange(shares.shape[1]) == probabilities.argmax(2)[:, :, None]) & present).sum(1)
        # The mean probability is worth less than one vote, so it only breaks ties.
        shares = np.where(count > 1, votes + shares / 2, shares)
    return _log_softmax(np.log(np.maximum(shares, 1e-300)), matrix.options)


def confident(logprobs: Floats, matrix: ScoreMatrix, stop_at: float) -> NDArray[np.bool_]:
    """Return, by item, whether the readings so far are enough to stop."""
    enough: NDArray[np.bool_] = matrix.answered & (np.exp(logprobs.max(1)) >= stop_at)
    return enough


def _log_softmax(scores: Floats, options: NDArray[np.bool_]) -> Floats:
    shifted = np.where(options, scores, -np.inf)
    shifted -= shifted.max(1, keepdims=True)
    normalised: Floats = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return normalised
