"""Masked autoencoding: FAME (equations 11-17 of arXiv 2608.01898) and its plain MAE twin."""

from abc import abstractmethod
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, Self

import torch
from pydantic import Field, field_validator, model_validator
from torch import Tensor, nn

from evenband.dsp.bands import Partition, bands_of
from evenband.errors import EvenbandError
from evenband.models.fame import FameEncoder
from evenband.models.kernels import Linear
from evenband.models.masked import MaskedEncoder
from evenband.models.mlp import MlpEncoder
from evenband.models.spectra import band_masks, band_pass, log_band_power, n_samples
from evenband.objectives.bandwise import Bandwise
from evenband.objectives.objective import Batch
from evenband.recordings.recording import SFREQ
from evenband.settings import Settings

_EPSILON = 1e-6


class MaeSettings(Settings):
    mask: float = Field(0.5, ge=0, lt=1)  # the share of patches that is hidden
    bands: Partition = "canonical"

    @field_validator("bands")
    @classmethod
    def _rising(cls, edges: Partition) -> Partition:
        if isinstance(edges, str):
            return edges
        rising = len(edges) > 1 and all(low < high for low, high in pairwise(edges))
        if not rising or edges[0] < 0 or edges[-1] > SFREQ / 2:
            raise ValueError("give two or more rising edges from 0 to 100 Hz")
        return edges


class TargetSettings(MaeSettings):
    target: Literal["power", "waveform"] = "power"
    frame: float = Field(1.0, ge=0.02)  # seconds under each frame of the power target
    hop: float = Field(0.25, ge=0.005)

    @model_validator(mode="after")
    def _frames_cover_the_window(self) -> Self:
        if self.hop > self.frame:
            raise ValueError("`hop` is longer than `frame`, so some signal would be in no frame")
        return self


def random_mask(
    shape: tuple[int, int, int], ratio: float, device: torch.device, seeds: Tensor | None = None
) -> Tensor:
    """Hide the same number of (channel, patch) cells in each window.

    A window's mask follows from its seed alone, whichever process or device computes it.
    """
    n_cells = shape[1] * shape[2]
    if seeds is None:
        seeds = torch.randint(2**32, shape[:1], device=device)
    # An integer hash. It is one-to-one on 32 bits, so no two cells of a window tie.
    draws = (seeds[:, None] + 0x9E3779B9 * torch.arange(n_cells, device=device)) & 0xFFFFFFFF
    for _ in range(2):
        draws = ((draws >> 16) ^ draws) * 0x45D9F3B & 0xFFFFFFFF
    return (draws.argsort(1) < round(ratio * n_cells)).view(shape)


class Reconstruction(Bandwise):
    """Hide patches, and predict `n_values` of `n_series` series from each token (equation 40)."""

    encoder: FameEncoder | MlpEncoder
    settings: MaeSettings
    unit: str

    def __init__(
        self, encoder: MaskedEncoder, settings: MaeSettings, n_series: int, hop: int
    ) -> None:
        super().__init__(encoder, settings, bands_of(settings.bands))
        self.n_series = n_series
        span, width = encoder.layout.patch or 0, encoder.settings.width
        if span % hop:
            raise EvenbandError(
                f"A patch of {span / SFREQ:g} s is not a whole number of {hop / SFREQ:g} s hops. "
                "Change `patch` or `hop`."
            )
        self.n_values = span // hop
        self.head = nn.Sequential(
            Linear(width, width), nn.GELU(), Linear(width, n_series * self.n_values)
        )

    @abstractmethod
    def target(self, signal: Tensor) -> Tensor:
        """`(n_windows, n_channels, n_series, n_frames)`, from the unmasked signal."""

    def by_band(self, series: Tensor) -> Tensor:
        return series

    def masks(self, batch: Batch) -> list[Tensor]:
        masks = []
        for group in batch:
            n_windows, n_channels, n_times = group.signal.shape
            shape = (n_windows, n_channels, n_times // self.encoder.patch)
            masks.append(random_mask(shape, self.settings.mask, group.signal.device, group.seeds))
        return masks

    def predict(self, batch: Batch, masks: list[Tensor]) -> list[Tensor]:
        """Equation 16 for each group, shaped like its target."""
        packed = self.head(self.encoder.encode_masked(batch, masks)).float()
        span = self.encoder.layout.patch or 0
        parts = packed.split([group.signal.numel() // span for group in batch])
        return [
            part.view(*group.signal.shape[:2], -1, self.n_series, self.n_values)
            .transpose(2, 3)
            .flatten(3)
            for group, part in zip(batch, parts, strict=True)
        ]

    def errors(self, batch: Batch, whole: Batch | None = None) -> list[Tensor]:
        self.note_channels(whole or batch)
        predictions = self.predict(batch, self.masks(batch))
        with torch.autocast(batch[0].signal.device.type, enabled=False):
            return [
                predicted - self.target(group.signal)
                for group, predicted in zip(batch, predictions, strict=True)
            ]

    def example(self, batch: Batch) -> dict[str, object]:
        masks = self.masks(batch)
        predicted = self.by_band(self.predict(batch, masks)[0][0])
        group, mask = batch[0], masks[0][0]
        true = self.by_band(self.target(group.signal[:1])[0])
        channel = int((mask.float().mean(1) - 0.5).abs().argmin())  # shows both kinds of patch
        shown = self.usable(group)[0].nonzero()[:, 0].tolist()
        return {
            "channel": group.montage.ch_names[channel],
            "seconds": group.signal.shape[-1] / SFREQ,
            "unit": self.unit,
            "masked": mask[channel].tolist(),
            "bands": [self.bands[band].name for band in shown],
            "true": true[channel, shown].cpu().double().round(decimals=3).tolist(),
            "predicted": predicted[channel, shown].cpu().double().round(decimals=3).tolist(),
        }


class Fame(Reconstruction):
    """Predict each band's standardised activity everywhere, and weigh the bands equally."""

    kind = "fame"
    settings_type = TargetSettings
    settings: TargetSettings
    band_mean: Tensor
    band_std: Tensor

    def __init__(self, encoder: MaskedEncoder, settings: TargetSettings) -> None:
        n_bands = len(bands_of(settings.bands))
        is_power = settings.target == "power"
        super().__init__(encoder, settings, n_bands, n_samples(settings.hop) if is_power else 1)
        self.unit = "standardised log power" if is_power else "standardised amplitude"
        self.register_buffer("band_mean", torch.zeros(n_bands))
        self.register_buffer("band_std", torch.ones(n_bands))
        window = encoder.settings.window
        if is_power and settings.frame > window * 2:
            raise EvenbandError(
                f"A {settings.frame:g} s `frame` is too long for {window:g} s windows."
            )
        n_fft = n_samples(settings.frame if is_power else 2 * window)
        if not band_masks(self.bands, n_fft, torch.device("cpu")).any(1).all():
            raise EvenbandError(
                f"Some of `bands` fall between the frequency bins, which are {SFREQ / n_fft:g} Hz "
                "apart. Use wider bands."
            )

    def activity(self, signal: Tensor) -> Tensor:
        if self.settings.target == "waveform":
            return band_pass(signal, self.bands)
        frame, hop = n_samples(self.settings.frame), n_samples(self.settings.hop)
        return log_band_power(signal, self.bands, frame, hop)

    def target(self, signal: Tensor) -> Tensor:
        """Equation 15."""
        return (self.activity(signal) - self.band_mean[:, None]) / (
            self.band_std[:, None] + _EPSILON
        )

    def setup(self, train: Iterable[Batch]) -> None:
        mean, std = self.moments((g, self.activity(g.signal)) for batch in train for g in batch)
        self.band_mean.copy_(mean)
        self.band_std.copy_(std)

    def loss(self, batch: Batch, progress: float, whole: Batch | None = None) -> dict[str, Tensor]:
        squares = [error.square().mean(-1) for error in self.errors(batch, whole)]
        return self.balanced(*self.band_means(batch, squares, whole))


class Mae(Reconstruction):
    """Predict the raw signal everywhere. Its bands only show where the error lies."""

    kind = "mae"
    settings_type = MaeSettings
    unit = "input units"

    def __init__(self, encoder: MaskedEncoder, settings: MaeSettings) -> None:
        super().__init__(encoder, settings, n_series=1, hop=1)

    def target(self, signal: Tensor) -> Tensor:
        return (signal / self.encoder.settings.scale).unsqueeze(2)

    def by_band(self, series: Tensor) -> Tensor:
        return band_pass(series.squeeze(-2), self.bands)

    def loss(self, batch: Batch, progress: float, whole: Batch | None = None) -> dict[str, Tensor]:
        errors = self.errors(batch, whole)
        total = torch.stack([error.square().sum() for error in errors]).sum()
        with torch.autocast(total.device.type, enabled=False):
            shares = [self._error_by_band(error.detach().squeeze(2)) for error in errors]
        n_rows = sum(group.signal.shape[:2].numel() for group in whole or batch)
        loss = total / (n_rows * errors[0].shape[-1])
        return {"loss": loss, **self.parts(*self.band_means(batch, shares, whole))}

    def _error_by_band(self, error: Tensor) -> Tensor:
        """Equation 1: each band's share of the mean squared error."""
        spectrum = torch.fft.rfft(error, norm="forward")
        power = spectrum.real.square() + spectrum.imag.square()
        power[..., 1:].mul_(2)  # the negative frequencies
        return power @ band_masks(self.bands, error.shape[-1], error.device).T
