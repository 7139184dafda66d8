"""Our own encoder and objective, against scipy."""

import numpy as np
import pytest
import torch
from scipy import fft, linalg, signal

from evenband.data.batches import SubBatch
from evenband.models.channels import standard_montage
from evenband.models.flattened import flattened, log_spectra
from evenband.training.recipes import make_recipe

CAP = standard_montage(("Fz", "C3", "C4", "Pz"))
X = np.random.default_rng(0).normal(size=(3, 4, 800)).astype(np.float32)
HERTZ = np.arange(1, 46)


def gain(hertz):
    return ((hertz + 2) / 12) ** 0.75


def group(values, bandwidth=75.0):
    return SubBatch(
        20 * torch.tensor(values), CAP, torch.full((3,), bandwidth), seeds=torch.arange(3)
    )


@pytest.fixture
def objective():
    recipe = make_recipe("evenband-tiny", {})
    built = recipe.build_objective(recipe.build_encoder(CAP, 0), 0)
    built.setup([[group(X)]])
    return built


def test_the_recorded_spectrum_is_welchs():
    density = signal.welch(X, 200, nperseg=200, noverlap=150)[1][..., HERTZ]
    expected = np.log(100 * density * gain(HERTZ) ** 2)
    np.testing.assert_allclose(log_spectra(torch.tensor(X))[:, :, 0], expected, atol=1e-3)


def test_the_whitened_spectrum_is_that_of_the_whitened_signal():
    mixed = (np.random.default_rng(1).normal(size=(4, 4)) @ X[0]).astype(np.float32)
    cross = signal.csd(mixed[:, None], mixed[None], 200, nperseg=200, noverlap=150)[1]
    covariance = (100 * cross.real[..., HERTZ] * gain(HERTZ) ** 2).mean(-1)
    shrunk = 0.9 * covariance + 0.1 * np.trace(covariance) / 4 * np.eye(4)
    whitened = torch.tensor(linalg.inv(linalg.sqrtm(shrunk)) @ mixed).float()
    found = log_spectra(torch.tensor(mixed)[None])[0, :, 1]
    torch.testing.assert_close(found, log_spectra(whitened[None])[0, :, 0], atol=2e-3, rtol=0)


def test_the_waveform_is_a_levelled_dct():
    cosines = fft.dct(X.reshape(3, 4, 4, 200), norm="ortho")[..., :90] * gain(np.arange(90) / 2)
    expected = np.arcsinh(cosines / np.sqrt((cosines**2).mean((1, 2, 3), keepdims=True)))
    np.testing.assert_allclose(flattened(torch.tensor(X), 200).waveforms, expected, atol=1e-4)


def test_a_hidden_patch_cannot_reach_the_prediction(objective):
    masks = objective.masks([group(X)])
    assert masks[0].sum((1, 2)).tolist() == [1, 1, 1]
    changed = np.where(masks[0].repeat_interleave(200, -1), 9 * X[::-1], X)
    first, second = (objective.predict([group(values)], masks)[0] for values in (X, changed))
    assert torch.equal(first, second)


def test_every_target_has_the_same_weight(objective):
    target = objective.target(group(X))
    np.testing.assert_allclose(target.square().mean((0, 1, 4)), 1, atol=0.03)
    errors = (objective.predict([group(X)], objective.masks([group(X)]))[0] - target).square()
    expected = (errors[..., :10, :].mean() + errors[..., 10:, :].mean()) / 2
    torch.testing.assert_close(objective.loss([group(X)], 0.0)["loss"], expected)


def test_bands_that_a_recording_cannot_hold_get_no_loss(objective):
    losses = objective.loss([group(X, bandwidth=31.0)], 0.0)
    bands = torch.stack([value for name, value in losses.items() if name.startswith("band/")])
    assert bands.isnan().tolist() == [False] * 6 + [True] * 3
    torch.testing.assert_close(losses["loss"], bands[:6].mean())
