import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real public data, where this machine has one."""
    if not os.environ.get("EVOLVE_REAL_DATA"):
        pytest.skip("EVOLVE_REAL_DATA is not set")
    return Path(os.environ["EVOLVE_REAL_DATA"])


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["EVOLVE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
