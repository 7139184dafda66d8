import pytest
from decoding.flicker import CHANNELS, PEOPLE, TASK, write

import evenband


@pytest.fixture(scope="package")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for seed, name in enumerate(PEOPLE):
        write(folder / f"{name}.edf", seed)
    return folder


@pytest.fixture(scope="package")
def folder(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("decoder")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("evenband.api.decoding.write_report", lambda *_: None)
        evenband.fit(study, "spectrum", out=out, controls="none", **TASK)
    return out


@pytest.fixture(scope="package")
def decoder(folder):
    return evenband.load(folder)


@pytest.fixture
def start(decoder):
    return lambda **keys: evenband.Stream(decoder, **{"sfreq": 200, "ch_names": CHANNELS} | keys)
