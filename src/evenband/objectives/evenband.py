"""evenband's own objective: restore spectra and waveforms, every frequency weighing the same."""

from collections.abc import Iterable

import torch
from pydantic import Field
from torch import Tensor, nn

from evenband.data.batches import SubBatch
from evenband.dsp.bands import bands_of
from evenband.models.evenband import EvenbandEncoder
from evenband.models.flattened import TOP_HERTZ, Flattened, n_cosines
from evenband.models.kernels import Linear
from evenband.objectives.bandwise import Bandwise, mean_over_bands
from evenband.objectives.objective import Batch
from evenband.objectives.reconstruction import random_mask
from evenband.settings import Settings

_EPSILON = 1e-3


class MaskSettings(Settings):
    mask: float = Field(0.25, ge=0, lt=1)  # the share of a window's time that is hidden


class Evenband(Bandwise):
    """From the signal with some patches hidden, predict the encoder's inputs for all of it.

    The heads are linear, so that what they need stays where a linear probe can reach it.
    """

    kind = "evenband"
    settings_type = MaskSettings
    encoder: EvenbandEncoder
    settings: MaskSettings
    mean: Tensor
    std: Tensor

    def __init__(self, encoder: EvenbandEncoder, settings: MaskSettings) -> None:
        super().__init__(encoder, settings, bands_of("5hz"))
        sizes = 2 * TOP_HERTZ, n_cosines(encoder.patch)
        self.heads = nn.ModuleList(Linear(encoder.settings.width, size) for size in sizes)
        self.sizes = [size // len(self.bands) for size in sizes]  # the values in one band
        self.register_buffer("mean", torch.zeros(len(self.bands), sum(self.sizes), 1))
        self.register_buffer("std", torch.ones_like(self.mean))

    def by_band(self, values: Flattened) -> Tensor:
        """`(n_windows, n_channels, n_bands, n_values, n_patches)`: spectra, then waveform."""
        spectra, waveforms = (part.unflatten(-1, (len(self.bands), -1)) for part in values)
        spectra = spectra.transpose(2, 3).flatten(3)[..., None]
        return torch.cat(
            [spectra.expand(-1, -1, -1, -1, waveforms.shape[2]), waveforms.movedim(2, -1)], 3
        )

    def setup(self, train: Iterable[Batch]) -> None:
        groups = (group for batch in train for group in batch)
        mean, std = self.moments((g, self.by_band(self.encoder.inputs(g.signal))) for g in groups)
        self.mean.copy_(mean[..., None])
        self.std.copy_(std[..., None])

    def target(self, group: SubBatch[Tensor]) -> Tensor:
        return (self.by_band(self.encoder.inputs(group.signal)) - self.mean) / (self.std + _EPSILON)

    def masks(self, batch: Batch) -> list[Tensor]:
        n_patches = batch[0].signal.shape[-1] // self.encoder.patch
        return [
            random_mask((len(g.signal), 1, n_patches), self.settings.mask, g.signal.device, g.seeds)
            for g in batch
        ]

    def predict(self, batch: Batch, masks: list[Tensor]) -> list[Tensor]:
        n_tokens = 1 + masks[0].shape[-1]
        sizes = [group.signal.shape[:2].numel() * n_tokens for group in batch]
        packed, predictions = self.encoder.encode_masked(batch, masks).split(sizes), []
        for group, tokens in zip(batch, packed, strict=True):
            grid = tokens.view(*group.signal.shape[:2], n_tokens, -1)
            spectra = self.heads[0](grid[:, :, 0]).float().unflatten(-1, (2, -1))
            waveforms = self.heads[1](grid[:, :, 1:]).float()
            predictions.append(self.by_band(Flattened(spectra, waveforms)))
        return predictions

    def loss(self, batch: Batch, progress: float, whole: Batch | None = None) -> dict[str, Tensor]:
        self.note_channels(whole or batch)
        squares = [
            (predicted - self.target(group)).square().mean(-1).split(self.sizes, -1)
            for group, predicted in zip(batch, self.predict(batch, self.masks(batch)), strict=True)
        ]
        (spectrum, count), (waveform, _) = (
            self.band_means(batch, [values.mean(-1) for values in part], whole)
            for part in zip(*squares, strict=True)
        )
        return self.balanced((spectrum + waveform) / 2, count) | {
            name: mean_over_bands(losses.detach(), count)
            for name, losses in (("spectrum", spectrum), ("waveform", waveform))
        }
