"""Spectral transforms of `(..., n_times)` tensors at 200 Hz, on the tensor's own device."""

from functools import lru_cache

import torch
from torch import Tensor

from evenband.dsp.bands import Band
from evenband.recordings.recording import SFREQ

POWER_FLOOR = 1e-6
"""The epsilon of FAME's equation 12, in µV²/Hz: far below an amplifier's noise."""


def n_samples(seconds: float) -> int:
    return round(seconds * SFREQ)


def pieces_of(signal: Tensor, length: int) -> list[Tensor]:
    """Of at most `length` samples each. The last overlaps its neighbour, to be as long."""
    last = max(0, signal.shape[-1] - length)
    return [signal[..., start : start + length] for start in (*range(0, last, length), last)]


@lru_cache(maxsize=64)
def band_masks(bands: tuple[Band, ...], n_fft: int, device: torch.device) -> Tensor:
    """`(n_bands, n_fft // 2 + 1)`: 1 where a bin of the real FFT lies in the band."""
    with torch.inference_mode(False):  # a cached tensor is used in training too
        frequencies = torch.arange(n_fft // 2 + 1, dtype=torch.float64) * SFREQ / n_fft
        masks = [(band.low <= frequencies) & (frequencies < band.high) for band in bands]
        return torch.stack(masks).float().to(device)


def band_mean(spectrum: Tensor, bands: tuple[Band, ...], n_fft: int) -> Tensor:
    """Average the bins on the last axis within each band."""
    return spectrum @ _band_shares(
        bands, n_fft, spectrum.shape[-1], spectrum.dtype, spectrum.device
    )


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _band_shares(
    bands: tuple[Band, ...], n_fft: int, n_bins: int, dtype: torch.dtype, device: torch.device
) -> Tensor:
    """The bins above the last band may be left out."""
    masks = band_masks(bands, n_fft, device).to(dtype)[:, :n_bins]
    return (masks / masks.sum(1, keepdim=True)).T


def mirrored_spectrum(signal: Tensor) -> Tensor:
    """`(..., n_times + 1, 2)`, as pairs of reals, since ONNX has no complex arithmetic.

    The mirror keeps the two ends of the window from meeting.
    """
    return torch.view_as_real(torch.fft.rfft(torch.cat([signal, signal.flip(-1)], -1)))


def band_pass(signal: Tensor, bands: tuple[Band, ...]) -> Tensor:
    """`(..., n_bands, n_times)`: brick-wall filters."""
    n_times = signal.shape[-1]
    spectrum = mirrored_spectrum(signal)
    masks = band_masks(bands, 2 * n_times, signal.device)
    kept = spectrum.unsqueeze(-3) * torch.stack([masks, masks], -1)  # broadcasting pairs is slow
    return torch.fft.irfft(torch.view_as_complex(kept.contiguous()))[..., :n_times]


def periodogram(frames: Tensor, n_fft: int, n_bins: int | None = None) -> Tensor:
    """One-sided power density of Hann-tapered frames, in µV²/Hz."""
    spectrum = torch.fft.rfft(frames * _taper(frames.shape[-1], frames.dtype, frames.device), n_fft)
    squares = torch.view_as_real(spectrum)[..., :n_bins, :].square()
    return squares[..., 0] + squares[..., 1]


@lru_cache(maxsize=16)
@torch.inference_mode(False)
def _taper(length: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    taper = torch.hann_window(length, dtype=dtype, device=device)
    return taper * (2 / SFREQ / taper.square().sum()).sqrt()


def welch(signal: Tensor) -> Tensor:
    """`(..., 101)`: power density from 0 to 100 Hz in 1 Hz bins, from half-overlapping seconds."""
    length = min(n_samples(1), signal.shape[-1])
    frames = signal.unfold(-1, length, length // 2)
    return periodogram(frames - frames.mean(-1, keepdim=True), n_samples(1)).mean(-2)


def log_band_power(signal: Tensor, bands: tuple[Band, ...], frame: int, hop: int) -> Tensor:
    """FAME's equations 12 and 14, as `(..., n_bands, n_times // hop)`.

    Frame `u` is centred on samples `u * hop` to `(u + 1) * hop`; the ends are reflected.
    """
    margin = frame - hop
    rows = signal.reshape(-1, signal.shape[-1])
    padded = torch.nn.functional.pad(rows, (margin // 2, margin - margin // 2), mode="reflect")
    n_bins = int(max(band.high for band in bands) * frame / SFREQ) + 1
    log_power = periodogram(padded.unfold(-1, frame, hop), frame, n_bins).add_(POWER_FLOOR).log_()
    return band_mean(log_power, bands, frame).mT.reshape(*signal.shape[:-1], len(bands), -1)


def without_bands_over(grid: Tensor, bands: tuple[Band, ...], hertz: float) -> Tensor:
    """A token's features lie band after band."""
    is_lacking = torch.tensor([band.high > hertz for band in bands], device=grid.device)
    return grid.masked_fill(is_lacking.repeat_interleave(grid.shape[-1] // len(bands)), torch.nan)


@lru_cache(maxsize=16)
@torch.inference_mode(False)  # a cached tensor is used in training too
def cosine_basis(length: int, n_terms: int, device: torch.device) -> Tensor:
    """`(length, n_terms)`: the start of the orthonormal DCT-II. Term k is at k / 2 cycles."""
    phases = (
        torch.pi / length * (torch.arange(length)[:, None] + 0.5) * torch.arange(n_terms).double()
    )
    return torch.nn.functional.normalize(phases.cos(), dim=0).float().to(device)
