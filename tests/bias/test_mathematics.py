import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from evenband.bias import decoders
from evenband.bias.examples import BandCosines
from evenband.bias.metrics import bias_metrics, interval, resampled_ratio, summarise
from evenband.bias.settings import BANDS, AuditSettings
from evenband.bias.similarity import shared_projection, transport_costs
from evenband.training.runtime import CPU

CENTRES = np.arange(2.5, 45, 5)


def summary(losses, noise=0.0):
    groups = np.repeat(np.arange(12), 5)
    spread = np.exp(noise * np.random.default_rng(0).normal(size=(12, 9)))[groups]
    return summarise(np.array(losses) * spread, np.ones((60, 9)), groups, BANDS, 0.1, 0).content()


def test_metrics_of_three_steps_match_values_worked_by_hand():
    # log loss is -ln 2, 0, +ln 2 about its mean. Its sd is ln 2 * sqrt(2/3), and its slope
    # ln 2 * 90 / 1500 a hertz.
    metrics = bias_metrics(np.repeat([0.2, 0.4, 0.8], 3), CENTRES)
    assert metrics["b_low"] == pytest.approx(300)
    assert metrics["i_freq"] == pytest.approx(76.11, abs=0.01)
    assert metrics["s_10"] == pytest.approx(51.57, abs=0.01)


def test_a_loss_that_halves_every_ten_hertz():
    metrics = bias_metrics(0.5 ** (CENTRES / 10), CENTRES)
    assert metrics["s_10"] == pytest.approx(-50)
    assert metrics["b_low"] == pytest.approx(-87.5)


def test_without_high_bands_there_is_a_slope_but_no_b_low():
    metrics = bias_metrics(np.array([0.2, 0.3, 0.45]), CENTRES[:3])
    assert metrics["b_low"] is None
    assert metrics["s_10"] == pytest.approx(125)


def test_losses_are_clipped_for_the_metrics_and_reported_raw():
    result = summary(np.repeat([0.001, 0.5, 1.3], 3))
    assert result["b_low"] == pytest.approx(900)
    assert result["loss"][::4] == pytest.approx([0.001, 0.5, 1.3])
    assert result["recovered_mean"] == pytest.approx((0.999 + 0.5 + 0) / 3)


@pytest.mark.parametrize(
    ("losses", "noise", "leaning"),
    [
        ([0.2, 0.5, 0.8], 0.1, "low"),
        ([0.8, 0.5, 0.2], 0.1, "high"),
        ([0.4, 0.4, 0.4], 0.1, "even"),
        ([0.3, 0.9, 0.3], 0.1, "uneven"),
        ([0.9, 0.95, 1.0], 0.0, "little"),
        ([0.78, 0.9, 0.96], 0.0, "little"),
        ([0.15, 0.18, 0.25], 1.5, "unclear"),
    ],
)
def test_verdicts(losses, noise, leaning):
    assert summary(np.repeat(losses, 3), noise)["leaning"] == leaning


def test_intervals_over_eight_people_cover_the_truth():
    generator, groups, hits = np.random.default_rng(0), np.repeat(np.arange(8), 20), 0
    for seed in range(200):
        errors = generator.normal(0.5, 0.1, (8, 1))[groups] + generator.normal(0, 0.05, (160, 1))
        ((low, high),) = interval(resampled_ratio(errors, np.ones((160, 1)), groups, seed), groups)
        hits += low <= 0.5 <= high
    assert 180 <= hits <= 198


def test_the_distance_matches_pot():
    ot = pytest.importorskip("ot")
    first, second = np.random.default_rng(0).normal(size=(2, 60, 7)) * [[[1]], [[2]]]
    expected = ot.emd2([], [], ot.dist(first, second, metric="euclidean"))
    assert transport_costs(first, second).mean() == pytest.approx(expected)


@pytest.mark.parametrize("width", [4, 20, 200])
def test_the_projection_matches_one_pca_of_all_sets(width):
    sets = np.random.default_rng(0).normal(size=(3, 30, width)) + np.arange(3)[:, None, None]
    expected = PCA(min(6, width), svd_solver="full").fit_transform(sets.reshape(90, -1))
    ours = shared_projection(sets, 6).reshape(90, -1)
    np.testing.assert_allclose(ours @ ours.T, expected @ expected.T, atol=1e-8)


@pytest.mark.parametrize("span", [100, 125, 200])
def test_cosine_bands_hold_their_own_frequency_and_its_power(span):
    cosines, wave = BandCosines(span, BANDS), np.cos(np.pi * (np.arange(span) + 0.5) * 0.32)
    coefficients = cosines.analyse(3 * wave)  # 32 Hz
    np.testing.assert_allclose(cosines.waveforms(coefficients)[6], 3 * wave, atol=1e-9)
    power = cosines.log_power(torch.from_numpy(coefficients)[None]).exp().ravel()
    np.testing.assert_allclose(power, 4.5 * (np.arange(9) == 6), atol=1e-5)


def test_the_linear_path_is_ridge_and_leaves_each_training_row_out(monkeypatch):
    monkeypatch.setattr(decoders, "_STRENGTHS", torch.tensor([0.3]))
    generator = np.random.default_rng(0)
    features = generator.normal(size=(60, 8))
    target = features @ generator.normal(size=8) + generator.normal(size=60)
    rows = decoders.Rows(*np.split(np.arange(60), [40, 50]))
    components = decoders.Components(torch.tensor(features).float(), rows)
    ours = components.ridge(torch.tensor(target).float()[:, None, None]).ravel()

    scaled = features / np.sqrt((features[:40] ** 2).mean(0))
    ridge = Ridge(0.3 * 40, fit_intercept=False)
    left_out = cross_val_predict(ridge, scaled[:40], target[:40], cv=LeaveOneOut())
    held_out = ridge.fit(scaled[:40], target[:40]).predict(scaled[40:])
    np.testing.assert_allclose(ours, np.concatenate([left_out, held_out]), atol=1e-4)


def test_perceptrons_add_what_is_not_linear_and_stay_out_of_noise():
    generator = torch.Generator().manual_seed(0)
    features, noise = torch.randn(2, 3000, 4, generator=generator)
    targets = torch.stack([(features[:, :1].abs() - 0.8) / 0.6, noise[:, :1]], 1)
    rows = decoders.Rows(*np.split(np.arange(3000), [2000, 2500]))
    settings = AuditSettings(hidden=32, steps=150)
    added = decoders.correction(decoders.Components(features, rows), targets, settings, CPU, 0)
    curved, random = (added - targets[rows.test]).square().mean((0, 2)) / targets.var((0, 2))
    assert curved < 0.1
    assert random > 0.85
    assert added[:, 1].std() < 0.1
