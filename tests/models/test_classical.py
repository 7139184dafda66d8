import numpy as np
import pytest
import torch
from pyriemann.geometry.base import invsqrtm, logm
from pyriemann.geometry.mean import mean_logeuclid
from pyriemann.geometry.tangentspace import tangent_space
from scipy import fft

from evenband.data.windows import Windows
from evenband.models.channels import standard_montage
from evenband.models.matrices import logarithm, logarithm_by_products, square_roots
from evenband.models.registry import build_encoder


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
