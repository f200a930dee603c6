"""`bench_policies`, which trains and scores every policy on the reference distribution."""

from dataclasses import dataclass

import numpy as np

from evolve.apps.probe.cases.reference import draw, reference
from evolve.apps.probe.game import Game
from evolve.apps.probe.play import Expectation, expectation
from evolve.apps.probe.policies.optimum import solve
from evolve.apps.probe.policies.training import check_seed, fit, split_cases
from evolve.apps.probe.policies.types import NAMES
from evolve.apps.probe.task import DEFAULT_TASK, load_task

# The number of cases drawn, of which 60% are for training. The published settings play one episode per case
# in each epoch.
_CASES, _PUBLISHED_CASES = 2000, 200


@dataclass(frozen=True)
class PolicyBenchmark:
    """The outcome of `bench_policies`: each policy's expected return and number of questions."""

    # Both are keyed by criteria and then by policy.
    returns: dict[str, dict[str, float]]
    questions: dict[str, dict[str, float]]
    settings: str
    seed: int

    def __str__(self) -> str:
        lines = [f"{'':12}" + "".join(f"{criteria:>24}" for criteria in self.returns)]
        for name in NAMES:
            lines.append(f"{name:12}" + "".join(f"{self._cell(c, name):>24}" for c in self.returns))
        key = f"Return (share of the optimum, questions); {self.settings} settings, seed {self.seed}."
        return "\n".join([*lines, key])

    def _cell(self, criteria: str, name: str) -> str:
        gain, best = self.returns[criteria][name], self.returns[criteria]["optimal"]
        return f"{gain:.5f} ({gain / best:4.0%}, {self.questions[criteria][name]:4.1f})"


def bench_policies(*, published: bool = False, seed: int = 0) -> PolicyBenchmark:
    """Train every policy on macular edema cases drawn from the reference distribution, and score it on that.

    Returns are exact expectations, except for `random`, which is a seeded estimate. `published` gives
    the learners the paper's settings instead of the tuned ones.
    """
    check_seed(seed)
    task = load_task(DEFAULT_TASK)
    scores = {criteria: _scores(Game(task, criteria), published, seed) for criteria in task.criteria}
    returns, questions = (
        {c: {name: getattr(row[name], part) for name in NAMES} for c, row in scores.items()}
        for part in ("gain", "questions")
    )
    return PolicyBenchmark(returns, questions, "published" if published else "tuned", seed)


def _scores(game: Game, published: bool, seed: int) -> dict[str, Expectation]:
    probabilities = reference(game)
    drawn = draw(game, _PUBLISHED_CASES if published else _CASES, np.random.default_rng(seed))
    train, validation, _ = split_cases(drawn, seed)
    scores = {}
    for name in NAMES:
        if name == "optimal":
            # Use the solver's own value. In play, the textbook fallback would hide any gap in its table.
            best, gain = solve(game, probabilities)
            scores[name] = Expectation(gain, expectation(game, best, probabilities).questions)
        else:
            policy = fit(game, name, train, validation, published=published, seed=seed)
            scores[name] = expectation(game, policy, probabilities, seed)
    return scores
