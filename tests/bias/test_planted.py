"""Encoders whose bias is known, because it was put there."""

import numpy as np
import pytest
import torch

import evenband
from evenband import Wrapped

TARGETS = ("waveform", "power")


def filtered(gain):
    def encode(signal):
        hertz = torch.fft.rfftfreq(signal.shape[-1], 1 / 200)
        return torch.fft.irfft(torch.fft.rfft(signal) * gain(hertz), signal.shape[-1])

    return encode


def band_powers(*lows):
    def encode(signal):
        power = np.abs(np.fft.rfft(signal.astype(float))) ** 2
        hertz = np.fft.rfftfreq(signal.shape[-1], 1 / 200)
        bands = [power[..., (low <= hertz) & (hertz < low + 5)].mean(-1) for low in lows]
        return np.log(np.concatenate(bands, axis=1))

    return encode


def in_tenths(encode):
    """One token for all channels and 0.1 s."""
    return lambda signal: encode(signal).unflatten(-1, (-1, 20)).transpose(1, 2)


def channel_number(signal):
    return torch.eye(signal.shape[1], 8)[:, None].expand(len(signal), -1, 4, -1)


low_pass, high_pass = filtered(lambda hertz: hertz < 15), filtered(lambda hertz: hertz >= 30)
BY_TOKEN = {
    "low-pass": low_pass,
    "high-pass": high_pass,
    "identity": lambda signal: signal,
    "whitening": filtered(lambda hertz: hertz.clamp(min=1)),
    "noise": torch.randn_like,
    "constant": torch.ones_like,
    "channel number": channel_number,
    "low-pass, scaled": lambda signal: 1e-9 * low_pass(signal),
}
PLAIN = {
    "low powers": band_powers(0, 5, 10),
    "high powers": band_powers(30, 35, 40),
    "pooled noise": lambda signal: torch.randn(len(signal), 16),
    "whole signal": lambda signal: signal.flatten(1),
}


@pytest.fixture(scope="module")
def found(cohort, quick):
    models = [
        *(Wrapped(each, per_channel=True, patch=1, name=name) for name, each in BY_TOKEN.items()),
        *(Wrapped(each, name=name) for name, each in PLAIN.items()),
        Wrapped(in_tenths(lambda signal: signal), patch=0.1, name="identity in tenths"),
        Wrapped(in_tenths(low_pass), patch=0.1, name="low-pass in tenths"),
        Wrapped(low_pass, per_channel=True, patch=1, band=(0.5, 15), name="declared"),
        Wrapped(lambda signal: signal, per_channel=True, patch=1, sfreq=80, name="at 80 Hz"),
    ]
    entries = evenband.audit(cohort, models, config=quick)["encoders"]
    return {entry["name"]: entry for entry in entries}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("name", "least", "most", "leaning"),
    [
        ("low-pass", 300, 901, "low"),
        ("low-pass in tenths", 300, 901, "low"),
        ("high-pass", -91, -75, "high"),
        ("identity", -25, 25, "even"),
        ("identity in tenths", -25, 25, "even"),
        ("whitening", -25, 25, "even"),
    ],
)
def test_filters_read_as_what_they_are(found, target, name, least, most, leaning):
    result = found[name][target]
    assert found[name]["readout"] == "tokens"
    assert least < result["b_low"] < most
    assert result["leaning"] == leaning


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["noise", "constant", "channel number", "pooled noise"])
def test_keeping_nothing_gets_no_verdict(found, name, target):
    result = found[name][target]
    assert [result[metric] for metric in ("b_low", "i_freq", "s_10")] == [None] * 3
    assert result["verdict"].startswith("No verdict")


@pytest.mark.parametrize(("name", "sign"), [("low powers", 1), ("high powers", -1)])
def test_band_powers_have_the_right_sign_and_no_waveform(found, name, sign):
    assert found[name]["readout"] == "pooled"
    assert sign * found[name]["power"]["b_low"] > 50
    assert sign * found[name]["power"]["s_10"] > 0
    assert found[name]["waveform"]["b_low"] is None


def test_too_few_examples_for_the_features_are_not_read_as_bias(found):
    result = found["whole signal"]["waveform"]
    assert result["loss"][0] < result["loss"][-1]  # the decoder's own preference
    assert result["b_low"] is None
    assert "too few" in result["verdict"]


def test_the_scale_of_the_output_changes_only_the_raw_distance(found):
    plain, scaled = found["low-pass"], found["low-pass, scaled"]
    assert scaled["wasserstein"] == pytest.approx(1e-9 * np.array(plain["wasserstein"]), abs=1e-13)
    assert scaled["wasserstein_relative"] == pytest.approx(plain["wasserstein_relative"], rel=1e-4)
    for target in TARGETS:
        assert scaled[target]["loss"] == pytest.approx(plain[target]["loss"], abs=0.05)


def test_the_distance_is_least_in_a_band_that_passes(found):
    assert np.argmin(found["low-pass"]["wasserstein"]) < 3
    assert np.argmin(found["high-pass"]["wasserstein"]) >= 6


def test_a_band_outside_the_contract_is_out_of_band_and_no_bias(found):
    declared, slow = found["declared"], found["at 80 Hz"]
    assert declared["out_of_band"] == [17.5, 22.5, 27.5, 32.5, 37.5, 42.5]
    assert declared["waveform"]["loss"][3:] == declared["wasserstein"][3:] == [None] * 6
    assert declared["waveform"]["b_low"] is None
    assert slow["out_of_band"] == [37.5, 42.5]
    assert abs(slow["waveform"]["b_low"]) < 25


def test_the_example_shows_what_is_kept(found):
    example = found["low-pass"]["example"]
    true, decoded = np.array(example["true"]), np.array(example["decoded"])
    errors = ((true - decoded) ** 2).sum(1) / (true**2).sum(1)
    assert errors[:2].max() < 0.1
    assert errors[6:].min() > 0.7
