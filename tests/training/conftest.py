import pytest
from training import runs

import evenband


@pytest.fixture(scope="session")
def corpora(tmp_path_factory):
    """Three montages in two datasets, of which one holds no band above 30 Hz."""
    folder = tmp_path_factory.mktemp("corpora")
    wide = evenband.simulate(folder / "a", subjects=6, minutes=0.5, channels=9)
    narrow = evenband.simulate(folder / "b", subjects=2, minutes=0.5, channels=4, seed=1)
    evenband.prepare(wide, out=folder / "wide", jobs=1, process="affect")
    evenband.prepare(narrow, out=folder / "narrow", jobs=1, band=(0.3, 30), process="motor")
    return [folder / "wide", folder / "narrow"]


@pytest.fixture(scope="session")
def reference(corpora, tmp_path_factory):
    """`reference(**options)`: the folder of an undisturbed run in one process."""
    done = {}

    def run(**options):
        key = tuple(sorted(options.items()))
        if key not in done:
            done[key] = runs.pretrain(corpora, tmp_path_factory.mktemp("reference"), **options)
        return done[key]

    return run
