import json
from importlib.util import find_spec

import pytest
from outside.networks import CAP, SMALL, network

from evenband.electrodes import standard_position


@pytest.fixture(autouse=True, scope="package")
def needs_braindecode():
    if not find_spec("braindecode"):  # an import here would miss the product's own
        pytest.skip("needs the braindecode extra")


@pytest.fixture(scope="package")
def reve_positions(tmp_path_factory):
    """A made-up table, in the place where REVE looks before it would download one."""
    folder = tmp_path_factory.mktemp("positions")
    table = {name: [value + 0.01 for value in standard_position(name)] for name in CAP}
    (folder / "reve_positions.json").write_text(json.dumps(table))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REVE_POSITIONS_PATH", str(folder))
        yield table


@pytest.fixture(scope="package")
def saved(tmp_path_factory, reve_positions):
    """The MODEL string of each small network, saved as braindecode saves it."""
    folder = tmp_path_factory.mktemp("weights")
    for name in SMALL:
        network(name).save_pretrained(folder / name)
    return {name: f"braindecode:{name}:{folder / name}" for name in SMALL}
