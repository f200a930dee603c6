"""Studies built by hand, in which each test chooses who gets which item right."""

import random
from dataclasses import replace

import pytest
from matplotlib.figure import Figure

from evolve.records.events import Candidate, Outcome, Scoring, Selection, Usage, Wave
from evolve.records.folder import Folder, ItemRecord, Study, StudyRecord
from evolve.records.journal import Journal, Run

TIME = "2026-01-01T00:00:00+00:00"
ISLANDS = 5


def coin(strategy, seed, generation, part, positions, index):
    """Right half the time, whatever the strategy. As in a real study, the start ignores the seed."""
    return random.Random(f"{strategy} {generation and seed} {generation} {part} {index}").random() < 0.5


def _items(tests, per_group):
    return [
        ItemRecord(
            id=f"{part}-{index:04}",
            group=f"{part}-g{index // per_group}",
            part=part,
            question=f"Question {index} of the {part}?",
            options=("one", "two", "three", "four"),
            letters="ABCD",
            answer="ABCD"[index % 4],
            images=("0" * 64,) * (1 + index % 2),
            metadata={"modality": "CT" if index < count / 4 else "MRI"},
        )
        for part, count in (("pool", 20), ("holdout", 40), ("test", tests))
        for index in range(count)
    ]


def _run(strategy, seed, budgets, items, right, own_positions):
    """A wave has three scored proposals, one stopped and one invalid. A budget selects its last scored."""

    def outcomes(generation, part, positions):
        found = []
        for index, item in enumerate(item for item in items if item.part == part):
            correct = bool(right(strategy, seed, generation, part, positions, index))
            letter = item.answer if correct else "BCDA"["ABCD".index(item.answer)]
            found.append(Outcome(item.id, letter, correct))
        return tuple(found)

    def candidate(generation):
        island = (generation - 1) % ISLANDS if generation else None
        # Parents come from the island before, as migrants would.
        parent = None if not generation else generation - 6 if generation > 6 and island in (1, 2) else 0
        if island == 4:
            return Candidate(generation, island, parent, "invalid", error="no patch")
        block = {"rule": "fixed", "system": "Look closely.", "instructions": f"Wording {generation}."}
        name = f"{strategy}-{generation and seed}-{generation}"
        scored = outcomes(generation, "pool", own_positions)
        if island == 3:
            lucky = tuple(replace(outcome, correct=True) for outcome in scored[:4])
            return Candidate(generation, island, parent, "stopped", name, block, outcomes=lucky)
        return Candidate(generation, island, parent, "scored", name, block, fitness=7.0, outcomes=scored)

    run = Run(strategy, seed, [Wave(0, (candidate(0),), answerer=Usage(20, 2000, 20, 0, 0, 2.0))])
    for wave in range(1, -(-max(budgets, default=0) // ISLANDS) + 1):
        proposals = tuple(candidate(ISLANDS * (wave - 1) + 1 + island) for island in range(ISLANDS))
        costs = {"answerer": Usage(64, 6400, 64, 1600, 6400, 6.0), "proposer": Usage(5, 900, 100, 0, 0, 1.5)}
        run.add(Wave(wave, proposals, **costs))
    for budget in budgets:
        wave = -(-budget // ISLANDS)
        chosen = run.candidates[max(0, ISLANDS * wave - 2)]
        for scored in (run.candidates[0], chosen):
            for part, positions in (("holdout", own_positions), ("test", "published"), ("test", "balanced")):
                found = outcomes(scored.generation, part, positions)
                usage = Usage(len(found), 100 * len(found), len(found), 30, 120, 0.1 * len(found))
                run.add(Scoring(scored.hash, part, positions, found, usage, TIME))
        run.add(Selection(budget, wave, (chosen.generation,), chosen.generation, chosen.hash, "best"))
    return run


def make_study(
    path,
    right=coin,
    *,
    strategies=("fixed", "order_vote"),
    seeds=(0, 1),
    budgets=(5, 15),
    tests=120,
    per_group=3,
    positions="balanced",
    simulated=False,
    reached=None,
    edit=lambda item: item,
    settings=None,
    name="trial",
):
    """`reached` gives the finished budgets of some (strategy, seed); `edit` changes each item."""
    items = [edit(item) for item in _items(tests, per_group)]
    stored = {"data": {"path": "items.csv"}, "answerer": {"model": "a-model"}, "proposer": None}
    stored |= {"images": {}, "report": {"images": True}} | (settings or {})
    blocks = {strategy: {"rule": "fixed"} for strategy in strategies}
    record = StudyRecord(name, simulated, "fast", positions, blocks, seeds, budgets, stored, {"numpy": "2"})
    runs = [
        _run(strategy, seed, (reached or {}).get((strategy, seed), budgets), items, right, positions)
        for strategy in strategies
        for seed in seeds
    ]
    return Study(Folder(path), record, {item.id: item for item in items}, runs)


def store_study(study):
    study.folder.write_record(study.record)
    study.folder.write_items(study.items.values())
    for run in study.runs:
        journal = Journal(
            study.folder.run_dir(run.strategy, run.seed) / "journal.jsonl", run.strategy, run.seed
        )
        kinds = run.combinations, run.scorings, run.blind, run.selections
        for event in (*run.waves, *(event for kind in kinds for event in kind.values())):
            journal.add(event)
        journal.close()
    return study.folder.path


@pytest.fixture
def undrawn(monkeypatch):
    """Rendering is most of a report's time, so only a few tests do it."""
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


@pytest.fixture(scope="session")
def build():
    return make_study


@pytest.fixture(scope="session")
def store():
    return store_study
