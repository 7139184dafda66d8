import numpy as np
import pytest
from decoding.flicker import PEOPLE, SMALL, TASK, write

import evenband


@pytest.fixture(scope="package")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    for seed, name in enumerate(PEOPLE):
        write(folder / f"{name}.edf", seed)
    return folder


@pytest.fixture(scope="package")
def checkpoint(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("models") / "small"
    return evenband.pretrain(study, out=out, steps=3, config=SMALL, **TASK)


@pytest.fixture(scope="package")
def decoder(study, checkpoint, tmp_path_factory):
    out = tmp_path_factory.mktemp("decoder")
    evenband.fit(study, checkpoint, out=out, precision="fp32", **TASK)
    return out


@pytest.fixture(scope="package")
def averaged(study, tmp_path_factory):
    """A decoder of the spectrum, under an average reference and a narrower band."""
    out = tmp_path_factory.mktemp("averaged")
    evenband.fit(study, "spectrum", out=out, reference="average", band=(2, 40), **TASK)
    return out


@pytest.fixture(scope="package")
def stacked(study, tmp_path_factory):
    """A decoder of `auto`, made to keep every member."""
    out = tmp_path_factory.mktemp("stacked")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "evenband.decoding.learners.stack.stack", lambda x, _: (np.full(len(x), 0.02), 0.0)
        )
        evenband.fit(study, out=out, steps=2, precision="fp32", **TASK)
    return out
