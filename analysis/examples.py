"""Whether solved examples help a real model: none, the search's fixed ones, and the most similar ones.

    python analysis/examples.py ITEMS.jsonl DIR [--score option_text] [--examples 2] [--asked N]

ITEMS should hold no test items. Each is answered by SmolVLM-500M, with examples from the other groups. Two
items are as similar as the sum of two cosines: of their images under DINOv2, and of the TF-IDF of their
questions and options. The vote asks no model: each of the nearest items votes for the text of its own answer.
DIR keeps the replies. It needs the `local` extra and scikit-learn.
"""

import argparse
import asyncio
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from real_studies import STUDY
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.feature_extraction.text import TfidfVectorizer

from evolve import read_items
from evolve.concurrency import gather
from evolve.data.images.prepare import ImagePrep, ImageStore
from evolve.evaluation.cases import present, stratified
from evolve.evaluation.evaluator import question_of
from evolve.models.open import open_logged_models
from evolve.models.settings import ModelSettings
from evolve.rules.base import Example
from evolve.rules.pipeline.reading import Reading
from evolve.rules.pipeline.scores import read
from evolve.rules.registry import load_strategy
from evolve.stats.paired import paired

START = load_strategy("pipeline")
VOTERS = 5


def image_embeddings(items):
    """Return each item's mean DINOv2 embedding, of length 1."""
    import torch
    from transformers import AutoModel

    model, rows = AutoModel.from_pretrained("facebook/dinov2-small").eval(), {}
    mean, spread = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    for picture in {picture for item in items for picture in item.question.pictures}:
        image = Image.open(BytesIO(picture.data)).convert("RGB").resize((224, 224))
        pixels = torch.tensor((np.asarray(image) / 255 - mean) / spread, dtype=torch.float32)
        with torch.inference_mode():
            rows[picture] = model(pixels.permute(2, 0, 1)[None]).pooler_output[0].numpy()
    found = np.array([np.mean([rows[picture] for picture in item.question.pictures], 0) for item in items])
    return found / np.linalg.norm(found, axis=1, keepdims=True)


def nearest(items):
    """Return, for each item, those of the other groups with the most similar first."""
    images = image_embeddings(items)
    words = TfidfVectorizer().fit_transform(" ".join([i.question.text, *i.question.options]) for i in items)
    orders = np.argsort(-(images @ images.T + (words @ words.T).toarray()), axis=1, kind="stable")
    return [
        [items[n] for n in order if items[n].group != item.group]
        for item, order in zip(items, orders, strict=True)
    ]


def answers_of(items):
    return [item.question.options[item.gold] for item in items]


def vote(item, others):
    answers = answers_of(others[:VOTERS])
    return [
        sum(1 / rank for rank, answer in enumerate(answers, start=1) if answer == option)
        for option in item.question.options
    ]


async def score(options):
    """Return the asked items, and each way's scores by item and option."""
    store = ImageStore(ImagePrep(**STUDY["images"]))
    items = [
        Example(question_of(START, c, await store.pictures(c.item)), c.gold, c.item.group, c.item.id)
        for c in stratified(present(read_items(options.items), "balanced"))
    ]
    asked, count = items[: options.asked], options.examples
    similar = nearest(items)[: options.asked]
    first_of_groups = list({item.group: item for item in reversed(items)}.values())[::-1]
    shown = {
        "none": [[] for _ in asked],
        "fixed": [[first for first in first_of_groups if first.group != i.group][:count] for i in asked],
        # The most similar one stands last, next to the question.
        "similar": [others[:count][::-1] for others in similar],
    }
    scores = {"vote": np.array(list(map(vote, asked, similar)), dtype=float)}
    answerer = ModelSettings.parse(STUDY["answerer"], "the model")
    async with open_logged_models(options.folder, {"answerer": answerer}) as (models, log):
        client = models.client("answerer", log)

        async def one(item, examples):
            reading = START.with_inherited_wording(Reading(score=options.score, examples=len(examples)))
            question = replace(item.question, examples=tuple(examples))
            return (await read(reading, question, client.ask)).logprobs

        for name, examples in shown.items():
            before = client.usage.tokens
            scores[name] = np.array(await gather(map(one, asked, examples)))
            chosen = [i.question.options[n] for i, n in zip(asked, scores[name].argmax(1), strict=True)]
            copied = sum(own in answers_of(others) for own, others in zip(chosen, examples, strict=True))
            tokens = (client.usage.tokens - before) / len(asked)
            print(f"{name}: {tokens:.0f} tokens an item; {copied} answers repeat an example's", flush=True)
    return asked, scores


def out_of_fold(scores, gold, groups):
    """Return the log-probabilities of a ridge logit of several ways, fitted without each item's group."""
    features = np.array([(each - each.mean(1, keepdims=True)) for each in scores])
    features /= features.std((1, 2), keepdims=True)

    def logprobs(weights):
        return log_softmax(np.tensordot(weights, features, 1), 1)

    def loss(weights, rest):
        return weights @ weights / 2 - logprobs(weights)[rest, gold[rest]].sum()

    found = np.zeros_like(scores[0])
    for group in np.unique(groups):
        weights = minimize(loss, np.zeros(len(scores)), np.flatnonzero(groups != group)).x
        found[groups == group] = logprobs(weights)[groups == group]
    return found


def main(options):
    options.folder.mkdir(exist_ok=True)
    items, scores = asyncio.run(score(options))
    gold, groups = np.array([item.gold for item in items]), np.array([item.group for item in items])
    print(f"{len(items)} items in {len(set(groups))} groups")
    print("ways | accuracy | lead over none | log-likelihood of the fit")
    plain = scores["none"].argmax(1) == gold
    combinations = [["none", name] for name in ("fixed", "similar", "vote")] + [["none", "vote", "similar"]]
    for names in [["none"], ["fixed"], ["similar"], ["vote"], *combinations]:
        fitted = out_of_fold([scores[name] for name in names], gold, groups)
        right = (fitted if names[1:] else scores[names[0]]).argmax(1) == gold
        lead = paired(right, plain, groups)
        interval = f"{100 * lead.delta:+.1f} [{100 * lead.ci[0]:+.1f}, {100 * lead.ci[1]:+.1f}]"
        likelihood = fitted[np.arange(len(gold)), gold].sum()
        print(" + ".join(names), f"{100 * right.mean():.1f}", interval, f"{likelihood:.1f}", sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("items", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--score", default="option_text")
    parser.add_argument("--examples", type=int, default=2)
    parser.add_argument("--asked", type=int, help="ask only this many items; all may serve as examples")
    main(parser.parse_args())
