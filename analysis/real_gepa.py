"""Tuned GEPA beside the pipeline search, with a real model and at equal tokens.

    python analysis/real_gepa.py ITEMS.jsonl STUDY... --out DIR [--budgets 5,15] [--minibatch 32]

Each STUDY is a finished one from real_studies.py. GEPA gets its split, space and mutator, the same fit of
weights, the model's probabilities and a greedy parent. A child is its parent with the mutator's next reading.
GEPA uses the pool and the holdout as one set, and pays once for each distinct call. It is tested before and
after the step that passes what the study spent on both. The mutator reads no feedback, so GEPA's reflection
is not tested. DIR keeps the replies. It needs the `bench` and `local` extras.
"""

import argparse
import asyncio
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from real_studies import STUDY, tested
from scipy.special import expit

from evolve import read_items
from evolve.data.images.prepare import ImagePrep, ImageStore
from evolve.evaluation.evaluator import Evaluator, Trial, blank_question
from evolve.evaluation.readings import ReadingTable
from evolve.limits import MAX_READINGS
from evolve.models.open import open_logged_models
from evolve.models.settings import ModelSettings
from evolve.proposers.base import ProposalContext, Tried
from evolve.proposers.patches import apply_patch
from evolve.proposers.pipeline.known import Known
from evolve.proposers.pipeline.limits import Limits
from evolve.proposers.pipeline.mutator import PipelineMutator
from evolve.records.events import Attempt, Candidate, accuracy
from evolve.records.folder import open_study
from evolve.rules.registry import load_strategy
from evolve.search.settings import SearchSettings
from evolve.stats.objective import ACCURACY
from evolve.stats.paired import paired
from evolve.stats.stepwise import Allowed
from evolve.stats.validation import cross_validated, out_of_fold, refitted
from evolve.study.cases import SplitCases
from evolve.study.stored_items import block_of

START, PREP = load_strategy("pipeline"), ImagePrep(**STUDY["images"])
SETTINGS = SearchSettings.parse(STUDY["search"], "search")


class Adapter:
    """What GEPA asks of a task. A candidate is a place in `pipelines`. GEPA runs on a thread of its own."""

    def __init__(self, cases, evaluator, client, limits):
        self.cases, self._evaluator, self._client, self._limits = cases, evaluator, client, limits
        self._loop = asyncio.get_running_loop()
        self.pipelines, self._children = [START.worded_readings], []
        # The accuracy of each reading that has been scored on all the cases.
        self._alone = {}

    def _wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def evaluate(self, batch, candidate, capture_traces=False):
        """Return the gold option's probability against its closest rival, with weights fitted out of fold."""
        from gepa import EvaluationBatch

        readings, numbers = (own := self.pipelines[int(candidate["pipeline"])]), range(len(own))
        table = ReadingTable(START, batch, batch, self._evaluator, {None: 1.0}, ACCURACY)
        self._wait(table.fill(dict.fromkeys(readings, len(batch)), self._client.ask))
        sample = table.sample(readings, len(batch), 1.0)
        logprobs = out_of_fold(sample, refitted(cross_validated(sample, Allowed(numbers, numbers))))
        others = np.where(np.arange(len(logprobs))[:, None] == sample.gold, -np.inf, logprobs)
        scores = expit(sample.of_gold(logprobs) - others.max(0)).tolist()
        if len(batch) == len(self.cases):
            self._alone |= {
                r: sample.is_right(f).mean() for r, f in zip(readings, sample.features, strict=True)
            }
        return EvaluationBatch(scores, scores, scores if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"pipeline": [{"scores": eval_batch.scores}]}

    def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
        # As in our search, the first reading is the best one that applies to every question.
        parent = sorted(
            self.pipelines[int(candidate["pipeline"])], key=lambda r: (bool(r.kind.applies), -self._alone[r])
        )
        tried = [readings[-1] for readings in self.pipelines]
        children = [
            replace(child, status="scored") if reading in self._alone else child
            for child, reading in zip(self._children, tried[1:], strict=True)
        ]
        mutator = PipelineMutator(Known(dict.fromkeys(tried), parent, children), self._limits)
        request = SimpleNamespace(seed=0, wave=len(tried), island=0)
        patch = self._wait(
            mutator.propose(ProposalContext(request, START.with_structure(parent, "mean"), "", Tried()))
        )
        [new] = apply_patch(START, patch.text).worded_readings
        self.pipelines.append([*parent[: MAX_READINGS - 1], new])
        self._children.append(Candidate(0, 0, 0, "stopped", attempts=(Attempt("full", "", move=patch.move),)))
        return {"pipeline": str(len(tried))}

    def steps(self, tokens, minibatch):
        """Return the tokens spent and the best pipeline after each step, until one has passed `tokens`."""
        from gepa import optimize

        steps = []

        def spent(state):
            best = state.program_candidates[np.argmax(state.program_full_scores_val_set)]
            steps.append((self._client.usage.tokens, self.pipelines[int(best["pipeline"])]))
            return self._client.usage.tokens > tokens

        optimize(
            {"pipeline": "0"},
            trainset=self.cases,
            adapter=self,
            candidate_selection_strategy="current_best",
            reflection_minibatch_size=minibatch,
            stop_callbacks=spent,
            track_best_outputs=False,
            logger=SimpleNamespace(log=lambda message: None),
        )
        return steps


async def contest(study, budget, items, evaluator, new_client, options):
    """Print our result, and GEPA's before and after the step that passes our tokens."""
    [run], cases = study.runs, SplitCases(items, study.items, "balanced")
    ours, tokens = tested(study, budget)
    holdout, wave = new_client(), run.selections[budget].wave
    for candidate in run.candidates[0], *(c.candidate for c in run.combinations.values() if c.wave == wave):
        await evaluator.evaluate_one(Trial(block_of(candidate), cases.part("holdout"), holdout.ask))
    tokens += holdout.usage.tokens

    client, known = new_client(), [*cases.part("pool"), *cases.part("holdout")]
    limits = Limits(
        SETTINGS.space,
        START,
        {"answerer": ("words", "continuations", "thought")},
        SETTINGS.max_cost,
        PREP.max_side,
        [blank_question(START, case) for case in cases.part("pool")],
        len({case.item.group for case in cases.part("pool")}),
    )
    steps = await asyncio.to_thread(
        Adapter(known, evaluator, client, limits).steps, tokens, options.minibatch
    )
    print(f"{study.folder.path.name}, {budget} generations: {accuracy(ours):.1%} for {tokens:,} tokens")
    for number, (spent, readings) in list(enumerate(steps))[-2:]:
        block = await evaluator.fit(START.with_structure(readings, "fitted"), known, client.ask)
        theirs = await evaluator.evaluate_one(Trial(block, cases.part("test"), new_client().ask))
        right = ([outcome.correct for outcome in side] for side in (ours, theirs))
        lead = paired(*right, [items[outcome.id].group for outcome in ours])
        print(
            f"  GEPA, {number} proposals: {accuracy(theirs):.1%} for {spent:,} tokens. Our lead is",
            f"{100 * lead.delta:+.1f} [{100 * lead.ci[0]:+.1f}, {100 * lead.ci[1]:+.1f}].",
            block.plain()["readings"],
            flush=True,
        )


async def main(options):
    options.out.mkdir(exist_ok=True)
    items = {item.id: item for item in read_items(options.items)}
    evaluator = Evaluator(ImageStore(PREP).pictures)
    answerer = ModelSettings.parse(STUDY["answerer"], "the model")
    async with open_logged_models(options.out, {"answerer": answerer}) as (models, log):
        for budget in map(int, options.budgets.split(",")):
            for study in map(open_study, options.studies):
                await contest(
                    study, budget, items, evaluator, lambda: models.client("answerer", log), options
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("items", type=Path)
    parser.add_argument("studies", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--budgets", default="5,15")
    parser.add_argument("--minibatch", type=int, default=32)
    asyncio.run(main(parser.parse_args()))
