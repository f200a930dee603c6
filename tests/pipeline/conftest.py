import json
from contextlib import ExitStack

import pytest

from evolve.config.yaml import dump_yaml
from evolve.data.reader import read_items
from evolve.models.simulated.items import write_items
from evolve.models.simulated.landscape import Landscape
from evolve.models.simulated.model import Simulator
from evolve.models.simulated.server import SimServer
from evolve.models.types import Reply
from evolve.records.folder import open_study
from evolve.records.plan import StoredPlan
from evolve.study.results import write_results
from evolve.study.run import search_study
from tests.pipeline.helpers import pipeline

# Scoring the options' text is far better than asking for a letter.
LANDSCAPE = {"ability": 0.8, "gains": {"option_text": 1.8}, "blind_overlap": 0, "thought_tokens": 16}


class Studies:
    """Runs small pipeline studies, by default over 48 items in groups of two that share two images."""

    def __init__(self, home, stack):
        self.home, self._stack = home, stack
        self.answerer = self.simulated()
        self.use_items(20, 14, 14)

    def use_items(self, pool, holdout, test, *, images=2, group_size=2, changes=lambda number: {}):
        """Replaces the data. `changes` gives other values for the keys of an item."""
        self.data = write_items(
            self.home / "data", pool + holdout + test, images=images, group_size=group_size
        )
        rows = [json.loads(line) | changes(n) for n, line in enumerate(self.data.read_text().splitlines())]
        self.data.write_text("".join(json.dumps(row) + "\n" for row in rows))
        # Written out, because making a split would take as long as a study's search.
        ids = [row["id"] for row in rows]
        parts = {"pool": ids[:pool], "holdout": ids[pool:-test], "test": ids[-test:]}
        (self.home / "split.json").write_text(json.dumps({"splits": parts}))

    @staticmethod
    def simulated(**truth):
        return {"model": "simulated", "landscape": LANDSCAPE | truth}

    def write(self, *, search=None, start=None, **changes):
        study = {
            "data": "data/items.jsonl",
            "split": "split.json",
            "answerer": self.answerer,
            "strategies": [{"use": {"rule": "pipeline", **(start or {})}}],
            "seeds": [0],
            "budgets": [6],
            "search": {"islands": 3, "mini": 16, "race": [0.5]} | (search or {}),
        }
        (self.home / "study.yaml").write_text(json.dumps(study | changes))
        return self.home / "study.yaml"

    def run(self, out="out", **changes):
        search_study(self.write(**changes), self.home / out)
        write_results(StoredPlan.of(study := open_study(self.home / out)))
        return study

    def simulator(self, **truth):
        return Simulator(read_items(self.data), Landscape(**LANDSCAPE | truth))

    def serve(self, answer=None, **keys):
        options = {option for item in read_items(self.data) for option in item.options}
        server = SimServer(answer or self.simulator().answer, options=options, **keys)
        self._stack.enter_context(server.in_thread())
        server.settings = {"model": server.model, "url": server.url}
        return server


@pytest.fixture
def studies(tmp_path):
    with ExitStack() as stack:
        yield Studies(tmp_path, stack)


@pytest.fixture
def sent(monkeypatch):
    """The calls that reach the simulator in this process."""
    calls, complete = [], Simulator.complete

    async def recorded(self, call):
        calls.append(call)
        return await complete(self, call)

    monkeypatch.setattr(Simulator, "complete", recorded)
    return calls


@pytest.fixture
def answering(monkeypatch):
    """Has a function answer in place of the simulator in this process. It gets the call and its last text."""

    def use(answer):
        async def complete(self, call):
            return answer(call, call.messages[-1].parts[-1])

        monkeypatch.setattr(Simulator, "complete", complete)

    return use


@pytest.fixture
def scripted(studies):
    """Starts a proposer that gives these replies in turn. A list of readings stands for a whole block."""

    def start(*replies):
        texts = (r if isinstance(r, str) else dump_yaml(pipeline(*r).plain()) for r in replies)

        def answer(call):
            server.prompts.append(call.messages[-1].parts[0])
            return Reply(next(texts), None, 10, 10)

        server = studies.serve(answer, model="writer")
        server.prompts = []
        return server

    return start
