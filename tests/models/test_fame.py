"""FAME against its equations."""

import numpy as np
import pytest
import scipy.signal
import torch

from evenband.data.batches import SubBatch
from evenband.errors import EvenbandError
from evenband.models.channels import standard_montage, ten_five, union
from evenband.models.spectra import POWER_FLOOR, welch
from evenband.training.recipes import make_recipe

CAP = standard_montage(("Fz", "C3", "C4", "Pz"))
OTHER_CAP = standard_montage(("O1", "Cz"))
CANONICAL = [(1, 4), (4, 8), (8, 13), (13, 30), (30, 45)]


def microvolts(*shape, seed=0):
    return 20 * torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def group(signal, montage=CAP, bandwidth=75.0):
    return SubBatch(signal, montage, torch.full((len(signal),), bandwidth))


def objective(name="fame-tiny", **settings):
    recipe = make_recipe(name, {"objective": settings})
    return recipe.build_objective(recipe.build_encoder(union([CAP, OTHER_CAP]), 0), 0).eval()


def scipy_band_activity(signal, bands):
    padded = np.pad(signal.double().numpy(), [(0, 0), (0, 0), (75, 75)], mode="reflect")
    hertz, _, power = scipy.signal.spectrogram(padded, 200, "hann", 200, 150, detrend=False)
    power[..., 0, :] *= 2  # scipy does not double the constant term
    logs = np.log(power + POWER_FLOOR)
    return np.stack([logs[:, :, (low <= hertz) & (hertz < high)].mean(2) for low, high in bands], 2)


@pytest.mark.parametrize(
    ("bands", "edges"),
    [
        ("canonical", CANONICAL),
        ("5hz", [(low, low + 5) for low in range(0, 45, 5)]),
        ("1hz", [(low, low + 1) for low in range(1, 45)]),
        ([2, 7, 60], [(2, 7), (7, 60)]),
    ],
)
def test_power_targets_are_scipys_standardised_over_the_corpus(bands, edges):
    quiet, loud = microvolts(3, 4, 800), 5 * microvolts(2, 4, 800, seed=1)
    fame = objective(bands=bands)
    fame.setup([[group(quiet)], [group(loud)]])

    activity = scipy_band_activity(torch.cat([quiet, loud]), edges)
    mean, sd = activity.mean((0, 1, 3), keepdims=True), activity.std((0, 1, 3), keepdims=True)
    np.testing.assert_allclose(fame.target(quiet), ((activity - mean) / sd)[:3], atol=2e-3)


def test_waveform_targets_hold_each_tone_in_its_own_band():
    times = (torch.arange(800) + 0.5) / 200
    tones = torch.stack([torch.cos(2 * torch.pi * hertz * times) for hertz in (2, 6, 10, 20, 40)])
    signal = (torch.tensor([50.0, 20, 10, 3, 1]) @ tones).expand(1, 4, -1)
    fame = objective(target="waveform")
    fame.setup([[group(signal)]])
    np.testing.assert_allclose(fame.target(signal)[0, 0], tones * 2**0.5, atol=2e-3)


def test_welch_is_scipys():
    signal = microvolts(2, 3, 800)
    _, expected = scipy.signal.welch(signal.numpy(), 200, nperseg=200)
    np.testing.assert_allclose(welch(signal)[..., 1:100], expected[..., 1:100], rtol=1e-3)


def predictions_and_loss(model, batch):
    masks = model.masks(batch)
    model.masks = lambda batch: masks
    with torch.no_grad():
        return model.predict(batch, masks), model.loss(batch, 0.0)


def test_the_loss_is_equation_17_over_masked_and_visible_patches():
    batch = [group(microvolts(2, 4, 800)), group(microvolts(3, 2, 800, seed=1), OTHER_CAP)]
    fame = objective()
    fame.setup([batch])
    predictions, losses = predictions_and_loss(fame, batch)

    by_band = []
    for band in range(5):
        squares = []
        for part, predicted in zip(batch, predictions, strict=True):
            target = fame.target(part.signal)
            for window, channel, frame in np.ndindex(*part.signal.shape[:2], 16):
                place = window, channel, band, frame
                squares.append(float(predicted[place] - target[place]) ** 2)
        by_band.append(sum(squares) / len(squares))
    assert losses["loss"] == pytest.approx(sum(by_band) / 5, rel=1e-5)
    assert [losses[f"band/{low}-{high}"] for low, high in CANONICAL] == pytest.approx(by_band, 1e-5)


def test_a_band_above_the_usable_bandwidth_gets_no_loss():
    batch = [group(microvolts(2, 4, 800), bandwidth=35.0)]
    _, losses = predictions_and_loss(objective(), batch)
    assert losses["band/30-45"].isnan()
    kept = [losses[f"band/{low}-{high}"] for low, high in CANONICAL[:4]]
    assert losses["loss"] == pytest.approx(np.mean(kept), rel=1e-5)


def test_the_twin_reconstructs_the_raw_signal_from_the_same_start():
    mae, batch = objective("mae-tiny"), [group(microvolts(2, 4, 800))]
    torch.testing.assert_close(mae.encoder.state_dict(), objective().encoder.state_dict())
    (predicted,), losses = predictions_and_loss(mae, batch)
    expected = (predicted[:, :, 0] - batch[0].signal / 20).square().mean()
    torch.testing.assert_close(losses["loss"], expected)


@pytest.mark.parametrize("name", ["fame-tiny", "fame-mlp"])
def test_a_masked_patch_cannot_reach_the_output(name):
    fame = objective(name)
    encoder, patch = fame.encoder, fame.encoder.patch
    signal = microvolts(2, 4, round(200 * encoder.settings.window))
    masks = fame.masks([group(signal)])
    assert masks[0].float().mean((1, 2)).tolist() == [0.5, 0.5]
    hidden = masks[0].repeat_interleave(patch, -1)

    def output(values):
        return encoder.encode_masked([group(values)], masks)

    assert torch.equal(output(signal), output(signal + 100 * hidden))
    assert not torch.allclose(output(signal), output(signal + 100 * ~hidden))


def test_windows_of_other_montages_in_a_batch_do_not_meet():
    fame = objective()
    batch = [group(microvolts(2, 4, 800)), group(microvolts(3, 2, 800), OTHER_CAP)]
    masks = fame.masks(batch)
    together = fame.encoder.encode_masked(batch, masks)
    apart = [fame.encoder.encode_masked([g], [mask]) for g, mask in zip(batch, masks, strict=True)]
    assert len(together) == (2 * 4 + 3 * 2) * 4  # no token for a padding channel
    torch.testing.assert_close(together, torch.cat(apart), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "width", "layers", "millions"),
    [("tiny", 128, 4, 0.87), ("small", 256, 8, 6.5), ("50m", 512, 12, 38), ("1b", 2048, 20, 1008)],
)
def test_parameter_counts(name, width, layers, millions):
    recipe = make_recipe(f"fame-{name}", {})
    with torch.device("meta"):
        encoder = recipe.build_encoder(ten_five(), 0)
        block = torch.nn.TransformerEncoderLayer(width, 4, 4 * width)
    tokenizer = 200 * width + 3 * width
    tables = (len(ten_five().ch_names) + recipe.window + 1) * width
    count = sum(parameter.numel() for parameter in encoder.parameters())
    assert count == layers * sum(p.numel() for p in block.parameters()) + tokenizer + tables
    assert count / 1e6 == pytest.approx(millions, rel=0.02)


def test_features_come_from_three_quarters_of_the_depth():
    encoder, signal = objective().encoder, microvolts(1, 4, 800)
    before = encoder(signal, CAP.ch_names)
    for layer, matters in ((3, False), (2, True)):
        torch.nn.init.normal_(encoder.blocks[layer].contract.weight)
        assert torch.equal(encoder(signal, CAP.ch_names), before) != matters


def test_a_row_that_pretraining_never_used_is_never_read():
    fame = objective().train()
    fame.loss([group(microvolts(1, 4, 800))], 0.0)
    encoder, signal = fame.encoder.eval(), microvolts(1, 2, 800)
    before = encoder(signal, OTHER_CAP.ch_names)
    with torch.no_grad():
        for name in OTHER_CAP.ch_names:
            encoder.channel_table.rows[encoder.settings.channels.ch_names.index(name)] = 99
    assert torch.equal(encoder(signal, OTHER_CAP.ch_names), before)
    assert "O1, Cz" in encoder.remarks(OTHER_CAP)[0]


def test_a_long_window_is_encoded_in_pieces_and_a_partial_patch_is_padded():
    encoder, signal = objective().encoder, microvolts(1, 4, 1100)
    rest = torch.nn.functional.pad(signal[..., 800:], (0, 100))
    pieces = [encoder.encode(signal[..., :800], CAP), encoder.encode(rest, CAP)]
    torch.testing.assert_close(encoder.encode(signal, CAP), torch.cat(pieces, dim=2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"bands": [8, 4]}, "rising"), ({"bands": [1.2, 1.7]}, "wider"), ({"msak": 0.1}, "msak")],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(EvenbandError, match=message):
        objective(**settings)
