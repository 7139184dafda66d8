"""Resampling and filtering, by every route, against tones and against direct convolution."""

import numpy as np
import pytest
from scipy.signal import fftconvolve

from evenband.dsp.filters import ZeroPhaseFilter
from evenband.dsp.overlap import resample_and_filter
from evenband.dsp.resample import resample, resample_blocks

DEFAULT = ZeroPhaseFilter(200, (0.3, 75), (50, 60))
OPEN = ZeroPhaseFilter(200, (0, 100))
RATES = [100, 128, 173.61, 200, 250, 256, 500, 1000, 2048]


def in_blocks(x, size):
    return (x[:, first : first + size] for first in range(0, x.shape[1], size))


def at_once(x, sfreq, band_pass):
    return band_pass(resample(x, sfreq, 200))


def streamed(x, sfreq, band_pass):
    return np.hstack(list(resample_and_filter(in_blocks(x, 7001), x.shape, sfreq, band_pass)))


def responses(route, sfreq, hertz, band_pass):
    """For each tone, its complex gain and the size of all else that comes out."""
    hertz = np.array(hertz)[:, None]
    x = np.cos(2 * np.pi * hertz * np.arange(round(120 * sfreq)) / sfreq).astype(np.float32)
    times = np.arange(2000, 22_000) / 200  # a whole number of periods, and over a block's seam
    y = route(x, sfreq, band_pass)[:, 2000:22_000]
    waves = np.exp(2j * np.pi * hertz * times)
    gains = 2 * (y * waves.conj()).mean(axis=1, keepdims=True)
    return gains[:, 0], np.abs(y - (gains * waves).real).max(axis=1)


@pytest.mark.parametrize("route", [at_once, streamed])
@pytest.mark.parametrize("sfreq", RATES)
def test_tones_pass_within_a_tenth_of_a_decibel_and_leave_no_images(route, sfreq):
    hertz = [f for f in (0.3, 0.5, 1, 10, 30, 45, 49, 51, 55, 59, 61, 75) if f <= 0.45 * sfreq]
    gains, rest = responses(route, sfreq, hertz, DEFAULT)
    assert np.abs(20 * np.log10(np.abs(gains))).max() < 0.1
    assert np.abs(np.angle(gains)).max() < 0.01
    assert rest.max() < 1e-4


@pytest.mark.parametrize("route", [at_once, streamed])
@pytest.mark.parametrize("sfreq", [250, 256, 499.7, 500, 2048])
def test_aliases_are_under_minus_80_decibels_even_without_a_low_pass(route, sfreq):
    gains, rest = responses(route, sfreq, np.linspace(101, 0.49 * sfreq, 6).round(), OPEN)
    assert (np.abs(gains) + rest).max() < 1e-4


@pytest.mark.parametrize("route", [at_once, streamed])
def test_mains_and_what_lies_beyond_the_band_are_removed(route):
    gains, _ = responses(route, 500, [49.8, 50, 60, 60.2, 83, 95], DEFAULT)
    assert 20 * np.log10(np.abs(gains).max()) < -48


@pytest.mark.parametrize("n_times", [20, 800, 3001, 40_003])
def test_filtering_is_convolution_with_mirrored_ends(n_times):
    x = np.random.default_rng(0).normal(size=(2, n_times)).astype(np.float32)
    padded = np.pad(x, ((0, 0), (DEFAULT.reach,) * 2), "symmetric")
    expected = fftconvolve(padded, DEFAULT.kernel[None], "valid")
    np.testing.assert_allclose(DEFAULT(x), expected, atol=1e-5)
    np.testing.assert_allclose(
        np.hstack(list(DEFAULT.blocks(in_blocks(x, 999)))), expected, atol=1e-5
    )


@pytest.mark.parametrize(("n_times", "size"), [(30, 7), (5000, 50), (5000, 4999)])
@pytest.mark.parametrize("sfreq", [128, 499.7])
def test_resampling_in_blocks_changes_nothing(sfreq, n_times, size):
    x = np.random.default_rng(0).normal(size=(2, n_times)).astype(np.float32)
    joined = np.hstack(list(resample_blocks(in_blocks(x, size), n_times, sfreq, 200)))
    np.testing.assert_allclose(joined, resample(x, sfreq, 200), atol=1e-5)


@pytest.mark.parametrize("n_times", [41, 7001, 33_164, 33_165, 33_166, 36_582, 80_003])
def test_a_streamed_signal_has_its_length_and_its_ends_do_not_ring(n_times):
    y = streamed(np.full((1, n_times), 100, np.float32), 500, ZeroPhaseFilter(200, (0, 75)))
    assert y.shape == (1, round(0.4 * n_times))
    np.testing.assert_allclose(y, 100, atol=1e-3)
