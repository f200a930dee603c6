"""Whole studies on recorded answers of real models, beside an earlier release and plain alternatives.

    python analysis/recorded.py TABLE.npz ... [--splits 30] [--release CHECKOUT] [--hosted]

A table has `choice` (arms by items, -1 where no letter could be read), `tokens` (of each reply), `gold`,
`n_options`, `group` and `arms`. Each arm is served as a model of its own that answers in text, and gives its
recorded answer however it is asked. A table may instead have `logp` (arms by items by options), `gold`,
`arms` and perhaps `group`. Its arms then give probabilities, which the alternatives use too.

A default `pipeline` study of 50 generations starts from the median arm.
With `--hosted`, there is one model: it gives the arm `*/cot` when it may reason, and else `*/direct`.

The best arm and the vote of three score every arm on the pool and the holdout. The other alternatives get as
many tokens as our study spent on those two parts. CHECKOUT runs the same studies in a second process.
"""

import argparse
import json
import logging
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.stats import t as student

import evolve.models.open
from evolve.models.types import Reply
from evolve.records.folder import open_study
from evolve.study.run import search_study
from evolve.study.settings import load_study

# A question with one image, which every arm is taken to read alike.
PROMPT_TOKENS = 800
SHARES = 0.47, 0.70


class Arm:
    """A backend that answers from one row of a table, or from two for a model that may reason."""

    simulated = False

    def __init__(self, table, direct, reasoning, sent):
        self.table, self.direct, self.reasoning, self.sent = table, direct, reasoning, sent

    async def complete(self, call):
        text = "\n".join(part for message in call.messages for part in message.parts if isinstance(part, str))
        item = int(re.findall(r"Question: item (\d+)", text)[-1])
        arm = self.reasoning if call.think else self.direct
        letters = {
            int(k): letter for letter, k in re.findall(rf"(?m)^([A-Z])\. option (\d+) of {item}$", text)
        }
        written = int(self.table["tokens"][arm, item])
        self.sent.append((item, PROMPT_TOKENS + written))
        if call.think and written > call.max_tokens:
            return Reply("It depends on", None, PROMPT_TOKENS, call.max_tokens, truncated=True)
        logprobs = None
        if call.letters and "logp" in self.table:
            logprobs = tuple(self.table["logp"][arm, item, sorted(letters, key=letters.get)].tolist())
        reply = letters.get(self.table["choice"][arm, item], "I cannot tell.")
        return Reply(reply, logprobs, PROMPT_TOKENS, written)

    async def features(self):
        return frozenset()

    async def start(self): ...

    async def close(self): ...

    def describe(self):
        return {}


def load(path):
    table = dict(np.load(path))
    if "logp" not in table:
        return table
    logp = log_softmax(table["logp"].astype(float), 2)
    arms, items, options = logp.shape
    made = {"choice": logp.argmax(2), "tokens": np.ones((arms, items)), "n_options": np.full(items, options)}
    return {"group": np.arange(items)} | table | made | {"logp": logp}


def split_of(table, seed):
    """Return the items of the pool, the holdout and the test part, by group and each in a random order."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.unique(table["group"]))
    parts = np.split(groups, [round(share * len(groups)) for share in SHARES])
    return [rng.permutation(np.flatnonzero(np.isin(table["group"], part))) for part in parts]


def write_items(table, path):
    rows = (
        {
            "id": f"i{n}",
            "group": f"g{group}",
            "question": f"item {n}",
            "options": [f"option {k} of {n}" for k in range(count)],
            "answer": chr(65 + gold),
        }
        for n, (group, count, gold) in enumerate(
            zip(*(table[k] for k in ("group", "n_options", "gold")), strict=True)
        )
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def study(table, seed, folder, hosted, budget):
    """Run one study, and return its test accuracy, its calls and tokens off the test part, and its winner."""
    pool, holdout, test = parts = split_of(table, seed)
    ranked = np.argsort(-(table["choice"] == table["gold"])[:, np.r_[pool, holdout]].mean(1), kind="stable")
    start, sent = ranked[len(ranked) // 2], []
    arms = {f"arm{n}": (n, n) for n in np.random.default_rng(seed).permutation(len(ranked)) if n != start}
    answerer = (start, start)
    if hosted:
        arms, answerer = {}, [list(table["arms"]).index(f"{hosted}/{way}") for way in ("direct", "cot")]
    evolve.models.open.make_backend = lambda model, *_: Arm(table, *arms.get(model.model, answerer), sent)
    splits = {
        name: [f"i{n}" for n in part] for name, part in zip(("pool", "holdout", "test"), parts, strict=True)
    }
    (folder / "split.json").write_text(json.dumps({"splits": splits}))
    url, out = {"url": "http://127.0.0.1:1/v1"}, folder / f"out-{seed}"
    keys = {
        "data": str(folder / "items.jsonl"),
        "split": str(folder / "split.json"),
        "answerer": {"model": "start"} | url,
        "models": {name: {"model": name} | url for name in arms},
        "strategies": ["pipeline"],
        "seeds": [seed],
        "budgets": [budget],
    }
    search_study(load_study(keys), out)
    [run] = open_study(out).runs
    tested = set(test.tolist())
    spent = [tokens for item, tokens in sent if item not in tested]
    scoring = run.scorings[run.selections[budget].hash, "test", "balanced"]
    calls = float(np.mean([outcome.calls for outcome in scoring.outcomes]))
    return {"test": scoring.accuracy, "calls": len(spent), "tokens": sum(spent), "per item": calls}


def studies(table, options):
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as folder:
        write_items(table, Path(folder) / "items.jsonl")
        seeds = range(options.first, options.first + options.splits)
        return [study(table, seed, Path(folder), options.hosted, options.budget) for seed in seeds]


class Alternatives:
    """Other ways to choose among the arms on one split. Each returns its accuracy on the test part."""

    def __init__(self, table, seed):
        pool, holdout, self.test = split_of(table, seed)
        self.table, self.train, self.rng = table, np.r_[pool, holdout], np.random.default_rng(seed)
        self.right = table["choice"] == table["gold"]
        self.ranked = np.argsort(-self.right[:, self.train].mean(1), kind="stable")
        self.cost = PROMPT_TOKENS + table["tokens"].mean(1)
        options = np.arange(table["n_options"].max())
        self.votes = self.features = table["choice"][:, :, None] == options
        if "logp" in table:
            self.votes, floored = np.exp(table["logp"]), np.maximum(table["logp"], -15)
            centred = floored - floored.mean(2, keepdims=True)
            # With the spread of a vote, so that one ridge suits both.
            self.features = centred * self.features.std() / centred[:, self.train].std((1, 2), keepdims=True)
        self.absent = np.where(options < table["n_options"][:, None], 0, -1e9)

    def accuracy(self, arms, weights, items, fitted=False):
        values = self.features if fitted else self.votes
        scores = np.tensordot(weights, values[np.ix_(arms, items)], 1) + self.absent[items]
        return float((scores.argmax(1) == self.table["gold"][items]).mean())

    def best_arm(self):
        return float(self.right[self.ranked[0], self.test].mean())

    def vote_of_three(self):
        return self.accuracy(self.ranked[:3], (1.02, 1.01, 1), self.test)

    def random_search(self, tokens):
        """Score arms in a random order on 256 items each, while the tokens last, and keep the best."""
        order, items = self.rng.permutation(len(self.cost)), self.train[:256]
        tried = order[: max(1, np.searchsorted(np.cumsum(self.cost[order] * len(items)), tokens))]
        return float(self.right[tried[self.right[tried][:, items].mean(1).argmax()], self.test].mean())

    def _affordable(self, arms, tokens):
        return self.train[: int(tokens / self.cost[arms].sum())]

    def greedy_search(self, tokens):
        """Score every arm on the same items, and add to a vote whichever raises its accuracy most."""
        arms = list(range(len(self.cost)))
        items, chosen, best = self._affordable(arms, tokens), [], 0.0
        while True:
            # Without probabilities two arms can only tie, so after the first they are added in pairs.
            paired = chosen and "logp" not in self.table
            additions = [[a, b] for a in arms for b in arms[:a]] if paired else [[a] for a in arms]
            tries = [chosen + more for more in additions if not set(more) & set(chosen)]
            scores = [self.accuracy(each, 1 + 0.01 / np.arange(1, len(each) + 1), items) for each in tries]
            if not scores or max(scores) <= best:
                return self.accuracy(chosen, 1 + 0.01 / np.arange(1, len(chosen) + 1), self.test)
            chosen, best = tries[int(np.argmax(scores))], max(scores)

    def fitted_list(self, tokens):
        """Take every arm as an expert's list, and fit their weights with a ridge."""
        arms = list(range(len(self.cost)))
        items = self._affordable(arms, tokens)
        votes, gold = self.features[:, items], np.eye(self.votes.shape[2])[self.table["gold"][items]]

        def loss(weights):
            logprobs = log_softmax(np.tensordot(weights, votes, 1) + self.absent[items], 1)
            off = weights - 2 / len(arms)
            slope = np.tensordot(votes, np.exp(logprobs) - gold, 2) + 3 * off
            return 1.5 * off @ off - (logprobs * gold).sum(), slope

        return self.accuracy(arms, minimize(loss, np.zeros(len(arms)), jac=True).x, self.test, fitted=True)


def interval(values):
    values = 100 * np.asarray(values)
    margin = student.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    return f"{values.mean():+.2f} [{values.mean() - margin:+.2f}, {values.mean() + margin:+.2f}]"


def report(path, options):
    table = load(path)
    theirs = None
    if options.release:
        words = [sys.executable, "-P", __file__, path, "--raw", "--hosted", options.hosted]
        words += [
            word for key in ("splits", "first", "budget") for word in (f"--{key}", str(getattr(options, key)))
        ]
        theirs = subprocess.Popen(
            words, env=os.environ | {"PYTHONPATH": options.release}, stdout=subprocess.PIPE
        )
    ours = studies(table, options)
    others = [Alternatives(table, options.first + n) for n in range(options.splits)]
    searches = {"this search": ours} | ({"the release": json.load(theirs.stdout)} if theirs else {})
    rows = {name: [each["test"] for each in runs] for name, runs in searches.items()}
    if options.hosted:
        for way in ("direct", "cot"):
            arm = list(table["arms"]).index(f"{options.hosted}/{way}")
            rows[way] = [other.right[arm, other.test].mean() for other in others]
    else:
        rows |= {name: [getattr(o, name)() for o in others] for name in ("best_arm", "vote_of_three")}
        for name in ("random_search", "greedy_search", "fitted_list"):
            rows[name] = [getattr(o, name)(own["tokens"]) for o, own in zip(others, ours, strict=True)]
    print(f"{Path(path).stem}, {options.splits} splits: test accuracy, and this search's lead")
    for name, values in rows.items():
        line = (
            f"  {name:14} {100 * np.mean(values):.2f}  {interval(np.subtract(rows['this search'], values))}"
        )
        if runs := searches.get(name):
            share = np.mean(
                [r["calls"] / (len(o.cost) * len(o.train)) for r, o in zip(runs, others, strict=True)]
            )
            line += f"  {share:.1%} of the vote's calls" * (not options.hosted)
            line += f"  {np.mean([r['tokens'] for r in runs]):,.0f} tokens"
            line += f"  {np.mean([r['per item'] for r in runs]):.1f} calls an item"
        print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--splits", type=int, default=30)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first split")
    parser.add_argument("--budget", type=int, default=50)
    parser.add_argument("--release", help="a checkout of the release to compare with")
    parser.add_argument("--hosted", default="", metavar="MODEL", help="such as gpt-4o")
    parser.add_argument("--raw", action="store_true", help="print the studies' results as JSON")
    given = parser.parse_args()
    for name in given.tables:
        print(json.dumps(studies(load(name), given))) if given.raw else report(name, given)
