import pytest
from clinical.cohorts import write_cohort


@pytest.fixture(scope="package")
def clinic(tmp_path_factory):
    """The folder of 18 people, and its task keys but for `label`."""
    folder = tmp_path_factory.mktemp("clinic")
    return folder, write_cohort(folder, range(1, 19))
