import pytest

import evenband


@pytest.fixture(scope="package")
def cohort(tmp_path_factory):
    """Six simulated people, two of them with a smaller cap."""
    return evenband.simulate(tmp_path_factory.mktemp("cohort"), subjects=6, minutes=2, channels=6)


@pytest.fixture(scope="package")
def quick():
    return {"audit": {"tokens": 3000, "steps": 30, "hidden": 32, "similarity_windows": 12}}
