"""What a strategy costs for each item, in tokens that are weighted by their model's price."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from evolve.records.events import Candidate, Scoring
from evolve.records.journal import Run
from evolve.report.blocks import readings_of, role_of, roles_of


def _costs(scoring: Scoring) -> list[float]:
    return [outcome.cost for outcome in scoring.outcomes if outcome.cost is not None]


@dataclass(frozen=True)
class Prices:
    """The price of a token, by the study's name for a model. A model that is not listed has price 1."""

    by_role: Mapping[str, float]

    def of(self, role: str) -> float:
        return self.by_role.get(role, 1.0)

    def is_exact(self, candidate: Candidate, scoring: Scoring) -> bool:
        """Whether a scoring has its items' prices, or all the strategy's models have one price."""
        return bool(_costs(scoring)) or len(set(map(self.of, roles_of(candidate)))) == 1

    def tokens_per_item(self, run: Run, candidate: Candidate, scoring: Scoring) -> float:
        """Return the priced tokens per item of one scoring of a candidate.

        An older scoring has only a total of tokens, which all count alike. Where its models' prices differ,
        the result is the start's cost on the same items, times the candidate's relative cost in the search.
        """
        if costs := _costs(scoring):
            return fmean(costs)
        tokens = scoring.usage.tokens / len(scoring.outcomes)
        if self.is_exact(candidate, scoring):
            return tokens * self.of(roles_of(candidate)[0])
        start = run.waves[0].candidates[0]
        if candidate.hash != start.hash and candidate.cost is not None:
            of_start = run.scorings[start.hash or "", scoring.part, scoring.positions]
            return candidate.cost * self.tokens_per_item(run, start, of_start)
        return tokens * self._mean_price(run, candidate)

    def _mean_price(self, run: Run, candidate: Candidate) -> float:
        """Return the mean price of a pipeline's readings, weighted by their tokens where those are known."""
        ablation = run.ablations.get(candidate.hash or "")
        tokens = [value.tokens or 0 for value in ablation.readings] if ablation else []
        prices = [self.of(role_of(reading)) for reading in readings_of(candidate)]
        return fmean(prices, tokens if any(tokens) else None)
