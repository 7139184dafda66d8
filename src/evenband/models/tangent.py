"""Features from the covariance of channels."""

import math
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from evenband.data.windows import Montage, Windows
from evenband.dsp.bands import Band, bands_of
from evenband.errors import EvenbandError
from evenband.models.channels import conform, missing, usual_channels
from evenband.models.encoder import Contract, Encoder, TokenLayout
from evenband.models.flattened import TOP_HERTZ
from evenband.models.matrices import (
    identity_like,
    logarithm,
    mean_eigenvalue,
    shrunk,
    square_roots,
    upper_triangle,
)
from evenband.models.spectra import (
    POWER_FLOOR,
    band_pass,
    mirrored_spectrum,
    without_bands_over,
)
from evenband.recordings.recording import SFREQ
from evenband.settings import Settings

_SHRINKAGE = 0.01  # keeps a covariance invertible when a band has fewer samples than channels
_EVOKED_BAND = Band(1, 20)
_CHUNK = 64  # windows whose spectra stay near the cache
_WINDOWS_FOR_A_MEAN = 256
_MOST_RESPONSES = 8
_PRE_EMPHASIS = 0.95
_LAG = 2  # samples at 100 Hz


class TangentSettings(Settings):
    dimensions: int = Field(32, gt=0)  # a wider cap is reduced to this many principal components
    channels: Montage = Montage((), ())  # these two are empty until `fit`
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
    components: Tensor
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

    def statistics(self, signal: Tensor, means: Tensor) -> dict[str, Tensor]:
        """What `covariances` needs to know of some training windows, and of each class's mean."""
        raise NotImplementedError

    def fit(self, train: Windows) -> Self:
        channels, known = usual_channels(train), {}
        sample = train[
            np.sort(np.random.default_rng(0).permutation(len(train))[:_WINDOWS_FOR_A_MEAN])
        ]
        signal = torch.empty(len(sample), len(channels.ch_names), train.n_times)
        for rows, montage, values in sample.chunks(_CHUNK):
            signal[rows] = conform(torch.from_numpy(values), montage, channels)
        means = _class_means(train, channels) if self.fits_to_labels else signal[:0]
        if signal.shape[1] > self.settings.dimensions:
            known["components"] = components = _components(signal, self.settings.dimensions)
            signal, means = components.float() @ signal, components.float() @ means
        known |= self.statistics(signal.double(), means.double())
        unreferenced = self._holding(channels, known)
        sums = [
            logarithm(unreferenced._shrunk_covariances(torch.from_numpy(values), montage)).sum(0)
            for _, montage, values in sample.chunks(_CHUNK)
        ]
        whitening = torch.linalg.matrix_exp(torch.stack(sums).sum(0) / (-2 * len(sample)))
        return self._holding(channels, known | {"whitening": whitening})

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
        if len(present) == self.typical.shape[-1]:
            return identity_like(self.typical).expand_as(self.typical)
        known = self.typical[:, present]
        _, inverse_root = square_roots(known[:, :, present], known.shape[-1] / _SHRINKAGE)
        return known.mT @ inverse_root @ inverse_root

    def _holding(self, channels: Montage, buffers: dict[str, Tensor]) -> Self:
        shapes = {name: tuple(value.shape) for name, value in buffers.items()}
        fitted = type(self)(
            self.settings.model_copy(update={"channels": channels, "shapes": shapes})
        )
        fitted.load_state_dict(buffers)
        return fitted

    def _shrunk_covariances(self, signal: Tensor, montage: Montage) -> Tensor:
        if "components" in self.settings.shapes:
            reduced = self.components.float() @ conform(signal, montage, self.settings.channels)
            return _shrunk(self.covariances(reduced, list(range(reduced.shape[1]))))
        fitted = self.settings.channels.ch_names
        present = [index for index, name in enumerate(fitted) if name in montage.ch_names]
        rows = [montage.ch_names.index(fitted[index]) for index in present]
        if not rows:  # nothing to go by: the features of a silent window
            present, rows, signal = [0], [0], torch.zeros_like(signal)
        return _shrunk(self.covariances(signal.index_select(1, torch.tensor(rows)), present))


class Riemann(TangentSpace):
    """The channel covariance in each of the five canonical bands."""

    kind = "riemann"

    def statistics(self, signal: Tensor, means: Tensor) -> dict[str, Tensor]:
        return {"typical": _shrunk(_band_covariances(signal).mean(0))}

    def covariances(self, signal: Tensor, present: list[int]) -> Tensor:
        if len(present) == self.typical.shape[-1]:
            return _band_covariances(signal).double()
        estimate = self.regression(present)
        unexplained = self.typical - estimate @ self.typical[:, present]
        return estimate @ _band_covariances(signal).double() @ estimate.mT + unexplained

    def up_to(self, grid: Tensor, hertz: float) -> Tensor:
        return without_bands_over(grid, bands_of("canonical"), hertz)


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
        return without_bands_over(grid, (_EVOKED_BAND,), hertz)

    def statistics(self, signal: Tensor, means: Tensor) -> dict[str, Tensor]:
        typical = _shrunk(_covariances(_evoked_band(signal.float()).double()).mean(0))
        evokeds, n_channels = _evoked_band(means), signal.shape[1]
        is_each = len(evokeds) <= _MOST_RESPONSES
        # Many classes share their filters, and the strongest patterns among their responses.
        responses = evokeds if is_each else evokeds.transpose(0, 1).flatten(1)[None]
        n_filters = min(_MOST_RESPONSES // len(responses), 2 if is_each else n_channels, n_channels)
        values, vectors = torch.linalg.eigh(typical)
        whitening = vectors / values.sqrt() @ vectors.T
        strongest = torch.linalg.eigh(whitening @ _covariances(responses) @ whitening).eigenvectors
        filters = F.normalize((whitening @ strongest[..., -n_filters:]).mT, dim=-1)
        sources = (filters @ evokeds).flatten(0, 1)
        if not is_each:
            sources = torch.linalg.svd(sources, full_matrices=False).Vh[:_MOST_RESPONSES]
        return {"typical": typical[None], "filters": filters.flatten(0, 1), "evokeds": sources}

    def covariances(self, signal: Tensor, present: list[int]) -> Tensor:
        sources = _evoked_band((self.filters @ self.regression(present)).float() @ signal).double()
        # Averaging shrinks the responses; rescaled, they are not drowned by the shrinkage.
        evokeds = self.evokeds * (self.filters @ self.typical[0] * self.filters).sum().sqrt()
        evokeds = evokeds / self.evokeds.square().mean(1).sum().sqrt()
        stacked = torch.cat([evokeds.expand(signal.shape[0], -1, -1), sources], dim=1)
        return (stacked @ stacked.mT / stacked.shape[-1]).unsqueeze(1)


class Lagged(TangentSpace):
    """The covariance of the channels with their delayed copies, which holds their spectra too."""

    kind = "lagged"

    def up_to(self, grid: Tensor, hertz: float) -> Tensor | None:
        return grid if hertz >= TOP_HERTZ else None

    def statistics(self, signal: Tensor, means: Tensor) -> dict[str, Tensor]:
        return {
            "typical": _shrunk(_covariances(_emphasised(signal.float()).double()).mean(0))[None]
        }

    def covariances(self, signal: Tensor, present: list[int]) -> Tensor:
        values = self.regression(present).float() @ _emphasised(signal)
        n_channels, n_times = values.shape[1:]
        n_copies = max(2, min(2 * self.settings.dimensions // n_channels, 8, n_times // (2 * _LAG)))
        length = n_times - _LAG * (n_copies - 1)
        copies = [values[..., _LAG * n : _LAG * n + length] for n in range(n_copies)]
        return _covariances(torch.cat(copies, 1)).double().unsqueeze(1)


def _emphasised(signal: Tensor) -> Tensor:
    """At 100 Hz, with the usual fall of the spectrum undone."""
    slow = band_pass(signal, (Band(0.5, TOP_HERTZ),))[:, :, 0, ::2]
    return slow[..., 1:] - _PRE_EMPHASIS * slow[..., :-1]


def _covariances(signal: Tensor) -> Tensor:
    return signal @ signal.mT / signal.shape[-1]


def _components(signal: Tensor, count: int) -> Tensor:
    """`(count, n_channels)`. Every window counts alike, and slow drifts no more than rhythms."""
    covariances = _covariances(signal[..., 2:] - signal[..., :-2]).double()
    mean = (covariances / (mean_eigenvalue(covariances) + POWER_FLOOR)).mean(0)
    return torch.linalg.eigh(mean).eigenvectors[:, -count:].T.contiguous()


def _class_means(windows: Windows, channels: Montage) -> Tensor:
    labels = torch.from_numpy(np.unique(windows.table["label"].astype(str), return_inverse=True)[1])
    sums = torch.zeros(int(labels.max()) + 1, len(channels.ch_names), windows.n_times)
    for rows, montage, values in windows.chunks(_CHUNK):
        own = torch.zeros(len(sums), *values.shape[1:]).index_add_(
            0, labels[rows], torch.from_numpy(values)
        )
        sums += conform(own, montage, channels)
    return sums / labels.bincount()[:, None, None]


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
