"""FAME's loss for an encoder that knows nothing of masks, such as a user's own."""

from collections.abc import Iterable

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.data.batches import SubBatch
from evenband.dsp.bands import bands_of
from evenband.models.encoder import Encoder
from evenband.models.spectra import log_band_power, n_samples
from evenband.objectives.bandwise import Bandwise
from evenband.objectives.objective import Batch
from evenband.objectives.reconstruction import MaeSettings, random_mask

_WIDTH = 512  # wider tokens are folded to this
_CELL = n_samples(0.25)


class AnyEncoderSettings(MaeSettings):
    mask: float = Field(0.25, ge=0, lt=1)  # the share of each window that is set to zero


class AnyEncoder(Bandwise):
    """Each token predicts the standardised log band power of its own channel and time."""

    kind = "band-power"
    settings_type = AnyEncoderSettings
    encoder: Encoder
    settings: AnyEncoderSettings
    uses_every_parameter = False
    mean: Tensor
    std: Tensor

    def __init__(self, encoder: Encoder, settings: AnyEncoderSettings) -> None:
        super().__init__(encoder, settings, bands_of(settings.bands))
        self.head = nn.Sequential(
            nn.Linear(_WIDTH, 128), nn.GELU(), nn.Linear(128, len(self.bands))
        )
        self.register_buffer("mean", torch.zeros(len(self.bands)))
        self.register_buffer("std", torch.ones(len(self.bands)))

    def setup(self, train: Iterable[Batch]) -> None:
        mean, std = self.moments((g, self._power(g.signal)) for batch in train for g in batch)
        self.mean.copy_(mean)
        self.std.copy_(std + 1e-6)

    def loss(self, batch: Batch, progress: float, whole: Batch | None = None) -> dict[str, Tensor]:
        squares = [self._errors(group).square().mean(-1) for group in batch]
        return self.balanced(*self.band_means(batch, squares, whole))

    def _errors(self, group: SubBatch[Tensor]) -> Tensor:
        """`(n_windows, n_channels, n_bands, n_columns)`. One row of tokens answers for all."""
        signal = group.signal
        shape = (len(signal), signal.shape[1], -(-signal.shape[2] // _CELL))
        hidden = random_mask(shape, self.settings.mask, signal.device, group.seeds)
        hidden = hidden.repeat_interleave(_CELL, -1)[..., : signal.shape[2]]
        grid = self.encoder.encode(signal.masked_fill(hidden, 0), group.montage)
        folded = F.pad(grid, (0, -grid.shape[-1] % _WIDTH)).unflatten(-1, (-1, _WIDTH)).sum(-2)
        target = (self._power(signal) - self.mean[:, None]) / self.std[:, None]
        target = F.adaptive_avg_pool2d(target, (len(self.bands), grid.shape[2]))
        predicted = self.head(folded).float().mT
        is_aligned = self.encoder.layout.per_channel
        return (predicted if is_aligned else predicted.mean(1, keepdim=True)) - target

    def _power(self, signal: Tensor) -> Tensor:
        with torch.autocast(signal.device.type, enabled=False):
            return log_band_power(signal, self.bands, min(n_samples(1), signal.shape[-1]), _CELL)
