"""Pairs of an encoder's features and the piece of signal that they cover (equation 4)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.fft
import torch
from torch import Tensor

from evenband.bias.sample import Sample, spread
from evenband.bias.settings import AuditSettings
from evenband.data.windows import Montage, Windows
from evenband.dsp.bands import Band
from evenband.models.channels import conform, restricted, usual_channels
from evenband.models.encoder import Encoder
from evenband.models.masked import MaskedEncoder
from evenband.models.spectra import POWER_FLOOR, n_samples
from evenband.progress import progress
from evenband.recordings.recording import SFREQ
from evenband.training.inference import infer
from evenband.training.runtime import Runtime

Readout = Literal["tokens", "pooled"]

_SHORTEST_SPAN = n_samples(0.5)  # five DCT bins in each band
_MAX_VALUES = 2**25  # of all examples together
_MAX_BAND_VALUES = 1024  # that one band's decoder predicts from one example


class BandCosines:
    """The orthonormal DCT of a span, its bins laid out as `(n_bands, n_bins)`.

    A band is cut from the span alone. A filter over the whole window would mix in signal that the
    span's tokens never saw, and so pass for a loss of information.
    """

    def __init__(self, span: int, bands: Sequence[Band]) -> None:
        self.span = span
        edges = np.ceil(np.array(bands) * 2 * span / SFREQ).astype(int)
        self.counts = edges[:, 1] - edges[:, 0]
        places = np.arange(self.counts.max())
        self._bins = edges[:, :1] + places
        self._is_real = places < self.counts[:, None]  # a band with a bin fewer is padded with 0

    def analyse(self, signal: np.ndarray) -> np.ndarray:
        """`(..., span)` to `(..., n_bands, n_bins)`."""
        return scipy.fft.dct(signal, norm="ortho")[..., self._bins] * self._is_real

    def waveforms(self, coefficients: np.ndarray) -> np.ndarray:
        """`(n_bands, n_bins)` to `(n_bands, span)`."""
        spectra = np.zeros((len(coefficients), self.span))
        np.put_along_axis(spectra, self._bins, coefficients * self._is_real, axis=1)
        return scipy.fft.idct(spectra, norm="ortho")

    def log_power(self, coefficients: Tensor) -> Tensor:
        """`(n, n_bands, n_channels * n_bins)` to `(n, n_bands, n_channels)`."""
        energy = coefficients.unflatten(-1, (-1, self._bins.shape[1])).square().sum(-1)
        return (energy / self.span + POWER_FLOOR).log()


@dataclass(frozen=True)
class Examples:
    readout: Readout
    features: Tensor  # (n, width)
    coefficients: Tensor  # (n, n_bands, n_channels * n_bins), in microvolts
    windows: np.ndarray  # (n,): rows of the sample
    channels: np.ndarray  # (n,): the name of the example's first channel
    cosines: BandCosines


@dataclass(frozen=True)
class _Cutter:
    """How one encoder's token grid is paired with the signal."""

    readout: Readout
    patch: int
    run: int  # how many neighbouring tokens make one example
    channels: Montage | None  # those that an example covers; None if it covers its own row's

    def pair(self, grid: Tensor, signal: Tensor, montage: Montage) -> tuple[Tensor, Tensor]:
        """Views `(batch, n_rows, n_runs, ...)`, of `(run, width)` and of `(n_channels, span)`."""
        if self.readout == "pooled":
            grid = grid.mean((1, 2), keepdim=True)
        n_columns = min(grid.shape[2], signal.shape[-1] // self.patch)
        run = min(self.run, n_columns)
        features = grid[:, :, :n_columns].unfold(2, run, 1).mT
        rows = (
            conform(signal, montage, self.channels)[:, None]
            if self.channels
            else signal[:, :, None]
        )
        pieces = rows[..., : n_columns * self.patch].unfold(-1, run * self.patch, self.patch)
        return features, pieces.transpose(2, 3)


def collect_examples(
    encoder: Encoder,
    sample: Sample,
    bands: Sequence[Band],
    settings: AuditSettings,
    runtime: Runtime,
) -> Examples:
    """Encode the sample once, keeping a random share of each window's tokens."""
    windows, generator = sample.windows, np.random.default_rng(0)
    cutter = _cutter(encoder, windows, settings)
    kept: list[tuple[Tensor, np.ndarray, np.ndarray, np.ndarray]] = []
    with progress("Encoding", len(windows)) as advance:
        for rows, montage, grid in infer(encoder, encoder.encode, windows, runtime):
            signal = torch.from_numpy(windows.read(rows))
            features, pieces = cutter.pair(grid.cpu(), signal, montage)
            cosines = BandCosines(pieces.shape[-1], bands)
            names = np.array((cutter.channels or montage).ch_names[: features.shape[1]], object)
            size = features[0, 0, 0].numel() + pieces[0, 0, 0].numel() // 2
            quota = min(settings.tokens, _MAX_VALUES // size) / len(windows)
            read = np.flatnonzero(_is_read(encoder, names))
            window, token = _draw(rows, len(read) * features.shape[2], quota, generator)
            place = window, read[token // features.shape[2]], token % features.shape[2]
            coefficients = cosines.analyse(pieces[place].numpy()).swapaxes(1, 2)
            kept.append((features[place].flatten(1), coefficients, rows[place[0]], names[place[1]]))
            advance(amount=len(rows))
    vectors, *others = zip(*kept, strict=True)
    targets, owners, channels = map(np.concatenate, others)
    flat = torch.from_numpy(targets).flatten(2)
    return Examples(cutter.readout, torch.cat(vectors), flat, owners, channels, cosines)


def _draw(
    rows: np.ndarray, n_tokens: int, quota: float, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Positions in `rows` and token numbers: `quota` tokens a window, though it be under one."""
    counts = np.floor((rows + 1) * quota) - np.floor(rows * quota)
    ranks = generator.random((len(rows), n_tokens)).argsort(1)
    window, token = np.nonzero(ranks < counts[:, None])
    return window, token


def _cutter(encoder: Encoder, windows: Windows, settings: AuditSettings) -> _Cutter:
    per_channel, patch = encoder.layout
    is_pooled = settings.readout == "pooled" or not (per_channel or patch)
    patch = windows.n_times if is_pooled or not patch else min(patch, windows.n_times)
    run = -(-_SHORTEST_SPAN // patch)
    if per_channel and not is_pooled:
        return _Cutter("tokens", patch, run, None)
    usual = usual_channels(windows)
    numbers = np.arange(len(usual.ch_names))
    n_bins = run * patch * 10 / SFREQ
    chosen = np.isin(numbers, spread(numbers, max(1, int(_MAX_BAND_VALUES / n_bins))))
    return _Cutter("pooled" if is_pooled else "tokens", patch, run, restricted(usual, list(chosen)))


def _is_read(encoder: Encoder, names: np.ndarray) -> np.ndarray:
    """An outside model's rows for channels that it does not know hold nothing of them."""
    known = np.isin(names, encoder.contract.channels or names)
    return known | (isinstance(encoder, MaskedEncoder) or not known.any())
