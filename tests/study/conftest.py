from contextlib import ExitStack

import pytest

from evolve.data.reader import read_items
from evolve.models.simulated.landscape import Landscape
from evolve.models.simulated.model import Simulator
from evolve.models.simulated.server import SimServer
from evolve.records.folder import open_study
from evolve.records.plan import StoredPlan
from evolve.study.results import write_results
from evolve.study.run import search_study


@pytest.fixture
def search(study_file, tmp_path):
    """Runs a study up to its results, without the seconds that a report takes."""

    def run(out="out", **changes):
        search_study(study_file(**changes), tmp_path / out)
        study = open_study(tmp_path / out)
        write_results(StoredPlan.of(study))
        return study

    return run


@pytest.fixture
def serve(study_file):
    """Starts a simulated server, for the study's items unless `answer` is given."""

    def start(answer=None, landscape=None, **keys):
        truth = Landscape(**landscape or {"effects": {"the images": 0.8, "option": 0.4}})
        answer = answer or Simulator(read_items(study_file.data), truth).answer
        server = stack.enter_context(SimServer(answer, **keys).in_thread())
        server.settings = {"model": server.model, "url": server.url}
        return server

    with ExitStack() as stack:
        yield start
