"""What format version 1 stored must open, and give the same numbers, in every later release.

The files hold simulated data and models of a few steps. `expected.npz` has their outputs.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

import evenband

V1 = Path(__file__).parent / "v1"


@pytest.fixture(scope="module")
def expected():
    with np.load(V1 / "expected.npz") as arrays:
        return dict(arrays)


def test_a_corpus(expected):
    windows = evenband.load_windows(V1 / "corpus")
    np.testing.assert_array_equal(windows.X[:, :, ::50], expected["samples"])
    assert windows.ch_names == expected["ch_names"].tolist()
    assert list(windows.y) == expected["labels"].tolist()
    assert list(windows.subjects) == expected["subjects"].tolist()


@pytest.mark.parametrize("name", ["evenband", "fame", "mlp", "brainpro"])
def test_a_checkpoint(name, expected):
    windows = evenband.load_windows(V1 / "corpus")
    tokens = evenband.load(V1 / name)(torch.from_numpy(windows.X[:2]), windows.ch_names)
    np.testing.assert_allclose(tokens.detach(), expected[name], atol=1e-3)


@pytest.mark.parametrize("name", ["auto", "finetuned", "calibrated"])
def test_a_decoder(name, expected):
    rows = evenband.predict(V1 / "corpus", V1 / name, precision="fp32")
    np.testing.assert_allclose(rows[["p_rest", "p_task"]], expected[name], atol=1e-3)
