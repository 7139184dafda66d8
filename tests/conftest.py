import os
from pathlib import Path

import pytest

import evenband

# liblsl reads this when it is first used, and would otherwise search the network by multicast.
os.environ["LSLAPICFG"] = str(Path(__file__).with_name("lsl_api.cfg"))


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["EVENBAND_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def small_cohort(tmp_path_factory, private_cache):
    """The task file of six simulated people, in two caps."""
    return evenband.simulate(tmp_path_factory.mktemp("cohort"), subjects=6, minutes=1, channels=6)
