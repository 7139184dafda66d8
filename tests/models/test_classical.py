import numpy as np
import pytest
import torch
from pyriemann.geometry.base import invsqrtm, logm
from pyriemann.geometry.mean import mean_logeuclid
from pyriemann.geometry.tangentspace import tangent_space
from pyriemann.spatialfilters import Xdawn
from scipy import fft
from scipy.linalg import subspace_angles

from evenband.data.windows import Windows
from evenband.dsp.bands import Band
from evenband.models.channels import standard_montage
from evenband.models.flicker import FREQUENCIES, SUB_BANDS
from evenband.models.matrices import logarithm, logarithm_by_products, square_roots
from evenband.models.registry import build_encoder
from evenband.models.spectra import band_pass


@pytest.mark.parametrize(("size", "condition"), [(1, 1), (8, 1e2), (128, 1e7)])
def test_matrix_functions_match_pyriemann(size, condition):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0]
    matrix = 7 * axes * np.geomspace(1 / condition, 1, size) @ axes.T
    for function in (logarithm, logarithm_by_products):
        np.testing.assert_allclose(function(torch.tensor(matrix)), logm(matrix), atol=1e-6)
    inverse, expected = square_roots(torch.tensor(matrix), condition)[1], invsqrtm(matrix)
    np.testing.assert_allclose(inverse, expected, atol=1e-6 * np.abs(expected).max())


def test_riemann_is_pyriemanns_tangent_space_of_each_band():
    cap = standard_montage(("C3", "C4", "Fz"))
    X = np.random.default_rng(0).normal(0, 20, (12, 3, 400)).astype(np.float32)
    fitted = build_encoder({"kind": "riemann"}).fit(Windows.from_array(X, cap, label="a"))
    cosines, hertz, expected = fft.dct(X.astype(float), norm="ortho"), np.arange(400) / 4, []
    for low, high in [(1, 4), (4, 8), (8, 13), (13, 30), (30, 45)]:
        band = cosines[..., (low <= hertz) & (hertz < high)]
        matrices = band @ band.swapaxes(1, 2) / 400
        levels = np.trace(matrices, axis1=1, axis2=2)[:, None, None] / 3
        matrices = 0.99 * matrices + 0.01 * levels * np.eye(3)
        expected.append(tangent_space(matrices, mean_logeuclid(matrices)))
    found = fitted(torch.tensor(X), cap.ch_names)[:, 0]
    np.testing.assert_allclose(found, np.hstack(expected), atol=1e-4)


def noise(*shape):
    return np.random.default_rng(0).normal(0, 20, shape).astype(np.float32)


def test_xdawn_finds_pyriemanns_filters():
    cap, labels, X = (
        standard_montage(("C3", "C4", "Cz", "Fz")),
        np.arange(60) % 2,
        noise(60, 4, 200),
    )
    X += np.outer([9, 3, -4, 1], np.hanning(200)) * labels[:, None, None]
    fitted = build_encoder({"kind": "xdawn"}).fit(
        Windows.from_array(X, cap, label=labels.astype(str))
    )
    slow = band_pass(torch.tensor(X).double(), (Band(1, 20),))[:, :, 0, ::4].numpy()
    theirs = Xdawn(2, baseline_cov=fitted.typical[0].numpy()).fit(slow, labels).filters_
    assert np.abs(fitted.filters.numpy() @ theirs.T).max(1) == pytest.approx(1, abs=1e-4)


def test_correlations_are_canonical_correlations():
    cap, X = standard_montage(("O1", "O2", "Oz")), noise(1, 3, 800)
    X += np.outer([5, -3, 4], np.sin(2 * np.pi * 13 * np.arange(800) / 200))
    found = build_encoder({"kind": "correlations"})(torch.tensor(X), cap.ch_names).reshape(-1, 3)
    band = band_pass(torch.tensor(X[0]), SUB_BANDS[:1])[:, 0, ::2].numpy()
    phases = 2 * np.pi * np.arange(400)[:, None] / 100 * [13, 26]
    expected = np.cos(subspace_angles(band.T, np.hstack([np.sin(phases), np.cos(phases)])).min())
    assert FREQUENCIES[found[:, 0].argmax()] == 13
    assert found[:, 0].max() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("kind", ["riemann", "lagged", "xdawn"])
def test_features_stop_growing_with_channels_and_classes(kind):
    def width(n_channels, n_classes):
        cap, X = (
            standard_montage(tuple(f"E{n}" for n in range(n_channels))),
            noise(40, n_channels, 100),
        )
        windows = Windows.from_array(X, cap, label=(np.arange(40) % n_classes).astype(str))
        return build_encoder({"kind": kind}).fit(windows)(torch.tensor(X), cap.ch_names).shape[-1]

    assert width(128, 20) == width(32, 10)
