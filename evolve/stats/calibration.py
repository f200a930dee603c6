"""Whether a prediction's probability says how often it is right, and what abstaining would gain."""

from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

import numpy as np

from evolve.stats.scores import ScoreTable

BINS = 10


@dataclass(frozen=True)
class ConfidenceBin:
    """The predictions whose probability lies in one tenth of the scale."""

    items: int
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class CoveragePoint:
    """The share of the items that is answered at a threshold, and the accuracy on that share."""

    threshold: float
    coverage: float
    accuracy: float


def forecasts(scores: ScoreTable, threshold: float = 0.0) -> ScoreTable:
    """Return the predictions whose probability reaches a threshold, with all seeds pooled in one row."""
    assert scores.confidence is not None
    return scores.pooled().where(scores.confidence.ravel() >= threshold)


def _pairs(scores: ScoreTable) -> list[tuple[float, float]]:
    """Return the probability and the credit of each prediction that has a probability."""
    assert scores.confidence is not None
    known = ~np.isnan(scores.confidence)
    return list(zip(scores.confidence[known].tolist(), scores.credit[known].tolist(), strict=True))


def mean_confidence(scores: ScoreTable) -> float:
    return fmean(probability for probability, _ in _pairs(scores))


def confidence_bins(scores: ScoreTable) -> list[ConfidenceBin]:
    """Return the bins that have items, from the lowest probability up."""
    bins: dict[int, list[tuple[float, float]]] = {}
    for pair in _pairs(scores):
        bins.setdefault(min(BINS - 1, int(pair[0] * BINS)), []).append(pair)
    return [
        ConfidenceBin(len(pairs), fmean(p for p, _ in pairs), fmean(right for _, right in pairs))
        for _, pairs in sorted(bins.items())
    ]


def calibration_error(scores: ScoreTable) -> float | None:
    """Return the expected calibration error: the bins' mean gap, weighted by size. None with no bins."""
    bins = confidence_bins(scores)
    gaps = sum(each.items * abs(each.confidence - each.accuracy) for each in bins)
    return gaps / sum(each.items for each in bins) if bins else None


def coverage_curve(scores: ScoreTable) -> list[CoveragePoint]:
    """Return a point for each distinct probability, from the highest down.

    No threshold answers an item without a probability. Equal probabilities enter together, because no
    threshold can separate them.
    """
    points, answered, right = [], 0, 0.0
    for threshold, equal in groupby(sorted(_pairs(scores), reverse=True), key=lambda pair: pair[0]):
        marks = [credit for _, credit in equal]
        answered, right = answered + len(marks), right + sum(marks)
        points.append(CoveragePoint(threshold, answered / (scores.seeds * scores.items), right / answered))
    return points
