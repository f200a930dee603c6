import json
from functools import cache
from itertools import product
from random import Random

import numpy as np
import pytest

from evolve.apps.probe import bench
from evolve.apps.probe.cases.reference import draw, reference
from evolve.apps.probe.game import AnswerState, Game
from evolve.apps.probe.play import expectation, interrogate, truthful
from evolve.apps.probe.policies import training, trees
from evolve.apps.probe.policies.learning import Schedule, learn
from evolve.apps.probe.policies.network import Network
from evolve.apps.probe.policies.optimum import solve
from evolve.apps.probe.policies.stored import load_policy, save_policy
from evolve.apps.probe.policies.types import NAMES, AtRandom, Greedy, Textbook, TreePolicy
from evolve.apps.probe.task import ProbeTask
from evolve.errors import InputError

# The mean discount over a search of four quadrants.
SEARCH = (0.8 + 0.8**2 + 0.8**3 + 0.8**4) / 4
SIMPLE, EXTRA = (1 + 0.8 * SEARCH**2) / 2, (SEARCH**2 + 0.8 * SEARCH**2) / 2
BRIEF = Schedule(epochs=1, episodes=8, parallel=8, updates=0.01, warm_up=0)


def chest_weights(seed):
    # A concept's bits are whole, left and right.
    patterns, rng = (0b000, 0b011, 0b101, 0b111), Random(seed)
    return {fluid | drain << 3: rng.random() ** 2 for fluid, drain in product(patterns, patterns)}


def test_the_textbook_has_the_returns_worked_out_by_hand(simple, extra):
    for game, gain, questions in (simple, SIMPLE, 4), (extra, EXTRA, 6.5):
        found = expectation(game, Textbook(), reference(game))
        assert (found.gain, found.questions) == pytest.approx((gain, questions))


@pytest.mark.parametrize("seed", range(4))
def test_the_solver_agrees_with_a_plain_recursion(chest, seed):
    weights = chest_weights(seed)

    @cache
    def worth(state):
        mass = sum(w for truth, w in weights.items() if truth & state.asked == state.yes)
        if not mass or chest.grade(state):
            return mass
        return 0.8 * max(sum(worth(state.after(q, a)) for a in (True, False)) for q in chest.unasked(state))

    policy, value = solve(chest, weights)
    assert value == pytest.approx(worth(AnswerState()) / sum(weights.values()) / 0.8)
    assert expectation(chest, policy, weights).gain == pytest.approx(value)


@pytest.mark.parametrize(("concepts", "regions"), [(6, 4), (3, 19)])
def test_the_solver_refuses_a_task_that_is_too_large(chest, concepts, regions):
    more = {
        "concepts": dict(chest.task.concepts) | {f"c{n}": {"words": f"c{n}"} for n in range(concepts - 2)},
        "regions": dict(chest.task.regions) | {f"r{n}": {"words": f"r{n}"} for n in range(regions - 2)},
    }
    game = Game(ProbeTask.parse(dict(chest.task) | more, "the task"))
    with pytest.raises(InputError, match=r"too large.*q_learning"):
        solve(game, {0: 1, (1 << game.size) - 1: 1})


def test_a_state_has_the_same_values_alone_and_among_many():
    rng = np.random.default_rng(0)
    network, states = Network.fresh(6, rng), rng.random((130, 6)).astype(np.float32)
    alone = np.array([network.values(state[None])[0] for state in states])
    assert network.values(states) == pytest.approx(alone, abs=1e-6)


def test_the_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    network, states = Network.fresh(6, rng), rng.random((5, 6)).astype(np.float32)
    questions, targets = rng.integers(6, size=5), rng.random(5).astype(np.float32)
    gradient = network.gradient(states, questions, targets)

    def loss(step):
        return (
            (Network(network.weights + step, 6).values(states)[range(5), questions] - targets) ** 2
        ).mean() / 2

    for part in np.array_split(np.arange(len(gradient)), 12):
        step = np.zeros_like(gradient)
        step[part] = 1e-3 * gradient[part] / np.linalg.norm(gradient[part])
        assert (loss(step) - loss(-step)) / 2 == pytest.approx(gradient @ step, rel=0.05)


@pytest.mark.parametrize("method", ["q_learning", "monte_carlo"])
def test_a_learner_nears_the_optimum_of_another_task(chest, method):
    weights, rng = dict.fromkeys(chest_weights(0), 1), np.random.default_rng(0)
    schedule = Schedule(epochs=30, episodes=128, parallel=128, updates=0.06, memory=2000, batch=32, rate=5e-3)
    truths = np.array(list(weights))
    policy = Greedy(tuple(learn(chest, method, truths, truths, schedule, rng)), chest.size)
    assert expectation(chest, policy, weights).gain > 0.95 * solve(chest, weights)[1]


@pytest.fixture
def fitted(simple, monkeypatch):
    monkeypatch.setattr(training, "TUNED", BRIEF)
    truths = draw(simple, 60, np.random.default_rng(0))
    return lambda name: training.fit(
        simple, name, truths[:2] if name == "optimal" else truths, truths, seed=0
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_policy_asks_the_same_and_never_twice_whatever_it_is_told(simple, fitted, tmp_path, name):
    policy, rng = fitted(name), Random(0)
    save_policy(tmp_path / "policy.json", simple, name, policy)
    assert load_policy(tmp_path / "policy.json", simple) == (name, policy)
    for _ in range(30):
        yes = rng.getrandbits(15) & rng.getrandbits(15)
        stream = interrogate(simple, policy, AnswerState(yes, ~yes & rng.getrandbits(15)), rng)
        assert len(dict(stream.turns)) == len(stream.turns)
        assert stream.grade or len(stream.turns) == 15


def test_a_tree_first_asks_the_question_that_separates_healthy_cases(extra):
    tree = trees.fit_tree(extra, Textbook(), draw(extra, 100, np.random.default_rng(0)), 0)
    assert extra.questions[tree.ask(extra, AnswerState(), Random(0))] == ("exudate", "whole")


def test_a_tree_follows_the_answers_and_then_its_fixed_order(chest):
    tree = TreePolicy(((3, 0.75, 1, 2), None, (4, 0.25, 3, 4), None, None), rest=(2, 1, 0, 3, 4, 5))

    def asked(truth):
        return [question for question, _ in interrogate(chest, tree, truthful(chest, truth), Random(0)).turns]

    assert (asked(0b000_000), asked(0b011_000)) == ([3, 2, 1], [3, 4, 2, 1])


def test_a_policy_is_used_under_other_criteria_only_on_request(simple, extra, tmp_path):
    save_policy(path := tmp_path / "policy.json", extra, "random", AtRandom())
    with pytest.raises(InputError, match="Say which to use with --criteria"):
        load_policy(path, Game(simple.task))
    assert load_policy(path, Game(simple.task, simple.criteria)) == ("random", AtRandom())


def test_a_policy_for_another_task_or_with_a_loop_is_refused(simple, chest, tmp_path):
    save_policy(path := tmp_path / "policy.json", simple, "random", AtRandom())
    with pytest.raises(InputError, match="trained on the task 'macular-edema'"):
        load_policy(path, chest)
    loop = {"kind": "tree", "nodes": [[0, 0.5, 0, 0]], "rest": list(range(15))}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"policy": loop}))
    with pytest.raises(InputError, match="damaged"):
        load_policy(path, simple)


def test_the_bench_finds_both_optima(evolve_cli, monkeypatch):
    monkeypatch.setattr("evolve.apps.probe.play._EPISODES", 1)
    _, result, _ = evolve_cli("probe", "bench")
    for criteria, best in ("simple-A", 0.63943), ("extra-U-A", 0.31371):
        returns = result["returns"][criteria]
        assert round(returns["optimal"], 5) == round(returns["textbook"], 5) == best
        assert 0 < returns["dt_tb"] <= returns["optimal"] + 1e-9
        assert 0 < returns["random"] < best / 2


@pytest.mark.slow
def test_both_learners_reach_95_percent_of_the_optimum():
    for returns in bench.bench_policies().returns.values():
        assert min(returns["q_learning"], returns["monte_carlo"]) >= 0.95 * returns["optimal"]
