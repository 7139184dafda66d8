"""The classical features that every encoder is measured against."""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

from evenband.data.windows import Montage, Windows
from evenband.dsp.bands import Band, bands_of
from evenband.errors import EvenbandError
from evenband.models.channels import conform, missing, usual_channels
from evenband.models.encoder import Contract, Encoder, TokenLayout
from evenband.models.matrices import identity_like, logarithm, shrunk, square_roots, upper_triangle
from evenband.models.spectra import (
    POWER_FLOOR,
    band_mean,
    band_pass,
    mirrored_spectrum,
    n_samples,
    welch,
)
from evenband.recordings.recording import SFREQ
from evenband.settings import Settings

_SHRINKAGE = 0.01  # keeps a covariance invertible when a band has fewer samples than channels
_EVOKED_BAND = Band(1, 20)
_CHUNK = 64  # windows whose spectra stay near the cache
_MAX_FIT_VALUES = 2**25  # a mean covariance needs no more signal than this


class BandPower(Encoder):
    """Log Welch power of each channel in the five canonical bands."""

    kind = "bandpower"
    settings_type = Settings
    layout = TokenLayout(per_channel=True)
    needs_cpu = True
    bands = bands_of("canonical")

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        power = band_mean(welch(signal), self.bands, n_samples(1))
        return (power + POWER_FLOOR).log().unsqueeze(2)

    def up_to(self, grid: Tensor, hertz: float) -> Tensor:
        return _up_to(grid, self.bands, hertz)


class Spectrum(BandPower):
    """Log Welch power of each channel at 1, 2, ... 45 Hz."""

    kind = "spectrum"
    bands = bands_of(tuple(range(1, 47)))


class TangentSettings(Settings):
    """Empty until `fit`."""

    channels: Montage = Montage((), ())
    shapes: dict[str, tuple[int, ...]] = {}


class TangentSpace(Encoder):
    """Covariance matrices, flattened in the tangent space at the training mean.

    Barachant et al. 2012, doi:10.1109/TBME.2011.2172210.
    """

    settings_type = TangentSettings
    settings: TangentSettings
    layout = TokenLayout(per_channel=False)
    needs_fit = True
    needs_cpu = True
    typical: Tensor  # the mean channel covariance, from which missing channels are estimated
    whitening: Tensor  # the inverse root of the log-Euclidean mean

    def __init__(self, settings: TangentSettings) -> None:
        super().__init__(settings)
        self.contract = Contract(channels=settings.channels.ch_names or None)
        for name, shape in settings.shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))

    def covariances(self, signal: Tensor, present: list[int]) -> Tensor:
        """`(batch, n_matrices, size, size)` from the fitted channels numbered in `present`."""
        raise NotImplementedError

    def statistics(self, signal: Tensor, labels: np.ndarray) -> dict[str, Tensor]:
        """What `covariances` needs to know of the training windows."""
        raise NotImplementedError

    def fit(self, train: Windows) -> Self:
        channels = usual_channels(train)
        sample = _sample_of_each_class(train, len(channels.ch_names))
        signal = torch.empty(len(sample), len(channels.ch_names), train.n_times).double()
        for rows, montage, values in sample.chunks(_CHUNK):
            signal[rows] = conform(torch.from_numpy(values).double(), montage, channels)
        statistics = self.statistics(signal, sample.table["label"].to_numpy())
        unreferenced = self._holding(channels, statistics)
        sums = [
            logarithm(unreferenced._shrunk_covariances(torch.from_numpy(values), montage)).sum(0)
            for _, montage, values in sample.chunks(_CHUNK)
        ]
        whitening = torch.linalg.matrix_exp(torch.stack(sums).sum(0) / (-2 * len(sample)))
        return self._holding(channels, statistics | {"whitening": whitening})

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        if not self.settings.shapes:
            raise EvenbandError(
                f"`{self.kind}` has to be fitted on training windows first. "
                "Use it through `evaluate`, `fit` or a scikit-learn estimator."
            )
        matrices = self.whitening @ self._shrunk_covariances(signal, montage) @ self.whitening
        return upper_triangle(logarithm(matrices)).flatten(1).float()[:, None, None]

    def remarks(self, montage: Montage) -> list[str]:
        absent = missing(self.settings.channels.ch_names, montage.ch_names)
        return [f"Missing and estimated from the others: {', '.join(absent)}."] if absent else []

    def regression(self, present: list[int]) -> Tensor:
        """`(n_matrices, n_channels, n_present)`: each channel's estimate from those present."""
        known = self.typical[:, present]
        if len(present) == known.shape[-1]:
            return identity_like(known).expand_as(known)
        _, inverse_root = square_roots(known[:, :, present], known.shape[-1] / _SHRINKAGE)
        return known.mT @ inverse_root @ inverse_root

    def _holding(self, channels: Montage, buffers: dict[str, Tensor]) -> Self:
        shapes = {name: tuple(value.shape) for name, value in buffers.items()}
        fitted = type(self)(TangentSettings(channels=channels, shapes=shapes))
        fitted.load_state_dict(buffers)
        return fitted

    def _shrunk_covariances(self, signal: Tensor, montage: Montage) -> Tensor:
        fitted = self.settings.channels.ch_names
        present = [index for index, name in enumerate(fitted) if name in montage.ch_names]
        rows = [montage.ch_names.index(fitted[index]) for index in present]
        if not rows:  # nothing to go by: the features of a silent window
            present, rows, signal = [0], [0], torch.zeros_like(signal)
        return _shrunk(self.covariances(signal[:, rows].double(), present))


class Riemann(TangentSpace):
    """The channel covariance in each of the five canonical bands."""

    kind = "riemann"

    def statistics(self, signal: Tensor, labels: np.ndarray) -> dict[str, Tensor]:
        total = torch.stack([_band_covariances(part).sum(0) for part in signal.split(_CHUNK)]).sum(
            0
        )
        return {"typical": _shrunk(total / len(signal))}

    def covariances(self, signal: Tensor, present: list[int]) -> Tensor:
        estimate = self.regression(present)
        unexplained = self.typical - estimate @ self.typical[:, present]
        return estimate @ _band_covariances(signal) @ estimate.mT + unexplained

    def up_to(self, grid: Tensor, hertz: float) -> Tensor:
        return _up_to(grid, bands_of("canonical"), hertz)


class Xdawn(TangentSpace):
    """The covariance of a window's xDAWN sources with each class's evoked response.

    Rivet et al. 2009, doi:10.1109/TBME.2009.2012869.
    """

    kind = "xdawn"
    fits_to_labels = True
    needs_events = True
    filters: Tensor
    evokeds: Tensor

    def up_to(self, grid: Tensor, hertz: float) -> Tensor:
        return _up_to(grid, (_EVOKED_BAND,), hertz)

    def statistics(self, signal: Tensor, labels: np.ndarray) -> dict[str, Tensor]:
        from pyriemann.spatialfilters import Xdawn as XdawnFilters

        slow = torch.cat([_evoked_band(part) for part in signal.split(_CHUNK)])
        typical = _shrunk(torch.einsum("nct,ndt->cd", slow, slow) / slow[:, 0].numel())
        classes, codes = np.unique(labels.astype(str), return_inverse=True)
        n_filters = int(np.clip(8 // len(classes), 1, min(2, signal.shape[1])))
        xdawn = XdawnFilters(n_filters, baseline_cov=typical.numpy()).fit(slow.numpy(), codes)
        return {
            "typical": typical[None],
            "filters": torch.from_numpy(xdawn.filters_),
            "evokeds": torch.from_numpy(xdawn.evokeds_),
        }

    def covariances(self, signal: Tensor, present: list[int]) -> Tensor:
        sources = self.filters @ self.regression(present) @ _evoked_band(signal)
        # Averaging shrinks the responses; rescaled, they are not drowned by the shrinkage.
        evokeds = self.evokeds * (self.filters @ self.typical[0] * self.filters).sum().sqrt()
        evokeds = evokeds / self.evokeds.square().mean(1).sum().sqrt()
        stacked = torch.cat([evokeds.expand(signal.shape[0], -1, -1), sources], dim=1)
        return (stacked @ stacked.mT / stacked.shape[-1]).unsqueeze(1)


def _up_to(grid: Tensor, bands: tuple[Band, ...], hertz: float) -> Tensor:
    """A token's features lie band after band."""
    is_lacking = torch.tensor([band.high > hertz for band in bands], device=grid.device)
    return grid.masked_fill(is_lacking.repeat_interleave(grid.shape[-1] // len(bands)), torch.nan)


def _band_covariances(signal: Tensor) -> Tensor:
    """By Parseval's theorem, straight from the spectrum of the mirrored window."""
    n_fft = 2 * signal.shape[-1]
    spectrum = mirrored_spectrum(signal)
    edges = [[math.ceil(edge * n_fft / SFREQ) for edge in band] for band in bands_of("canonical")]
    in_band = [spectrum[:, :, low:high].flatten(2) for low, high in edges]
    return torch.stack([bins @ bins.mT for bins in in_band], dim=1) * (2 / n_fft**2)


def _evoked_band(signal: Tensor) -> Tensor:
    """1-20 Hz, where evoked responses lie, at 50 samples a second."""
    return band_pass(signal, (_EVOKED_BAND,))[:, :, 0, ::4]


def _shrunk(matrices: Tensor) -> Tensor:
    return shrunk(matrices, _SHRINKAGE, POWER_FLOOR)


def _sample_of_each_class(windows: Windows, n_channels: int) -> Windows:
    labels = windows.table["label"].fillna("")
    most = max(1, _MAX_FIT_VALUES // (n_channels * windows.n_times * labels.nunique()))
    shuffled = labels.sample(frac=1, random_state=0)
    return windows[np.sort(shuffled.groupby(shuffled).head(most).index)]
