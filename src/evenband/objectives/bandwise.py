"""What objectives that measure their error band by band have in common."""

from collections.abc import Iterable

import torch
from torch import Tensor

from evenband.data.batches import SubBatch
from evenband.dsp.bands import Band
from evenband.errors import EvenbandError
from evenband.models.encoder import Encoder
from evenband.models.masked import MaskedEncoder
from evenband.objectives.objective import Batch, Objective
from evenband.settings import Settings


def mean_over_bands(losses: Tensor, count: Tensor) -> Tensor:
    """FAME's equation 17, over the bands that the batch's recordings can hold."""
    return losses.sum() / (count > 0).sum().clamp(min=1)


class Bandwise(Objective):
    band_tops: Tensor
    uses_every_parameter = True

    def __init__(self, encoder: Encoder, settings: Settings, bands: tuple[Band, ...]) -> None:
        super().__init__(encoder, settings)
        self.bands = bands
        tops = torch.tensor([band.high for band in bands], dtype=torch.float32)
        self.register_buffer("band_tops", tops, persistent=False)

    def note_channels(self, batch: Batch) -> None:
        if self.training and isinstance(self.encoder, MaskedEncoder):
            for group in batch:
                self.encoder.note_trained(group.montage)

    def usable(self, group: SubBatch[Tensor]) -> Tensor:
        """`(n_windows, n_bands)`: whether the recording can hold the whole band."""
        tops = self.band_tops
        return (tops <= group.bandwidth[:, None] + 1e-3) & (tops > group.highpass)

    def band_means(
        self, batch: Batch, values: list[Tensor], whole: Batch | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each band's mean over `(n_windows, n_channels, n_bands)`, and how many values it had.

        The count is over `whole`, if given, so that the result is this batch's share of its mean.
        """
        pairs = zip(values, batch, strict=True)
        total = torch.stack([(value.sum(1) * self.usable(g)).sum(0) for value, g in pairs]).sum(0)
        counts = [group.signal.shape[1] * self.usable(group).sum(0) for group in whole or batch]
        count = torch.stack(counts).sum(0)
        return total / count.clamp(min=1), count

    def parts(self, losses: Tensor, count: Tensor) -> dict[str, Tensor]:
        shown = losses.detach().masked_fill(count == 0, torch.nan)
        return {f"band/{band.name}": loss for band, loss in zip(self.bands, shown, strict=True)}

    def balanced(self, losses: Tensor, count: Tensor) -> dict[str, Tensor]:
        return {"loss": mean_over_bands(losses, count), **self.parts(losses, count)}

    def moments(self, targets: Iterable[tuple[SubBatch[Tensor], Tensor]]) -> tuple[Tensor, Tensor]:
        """Mean and deviation of `(n_windows, n_channels, n_bands, ..., n_frames)`, where usable.

        Both are `(n_bands, ...)`. A band that is never usable gets 0 and 1.
        """
        sums = []
        for group, values in targets:
            means, mean_squares = values.mean(-1), values.square().mean(-1)
            powers = torch.stack([x.sum(1) for x in (torch.ones_like(means), means, mean_squares)])
            totals = torch.einsum("pwb...,wb->pb...", powers, self.usable(group).float())
            sums.append(totals.cpu().double())
        count, total, squares = torch.stack(sums).sum(0)
        if not count.any():
            raise EvenbandError(
                "No band of the objective lies within the data's usable bandwidth. Check `band` "
                "and `sfreq`, or choose other `bands`."
            )
        mean = total / count.clamp(min=1)
        deviation = (squares / count.clamp(min=1) - mean.square()).clamp(min=0).sqrt()
        return mean.float(), deviation.where(count > 0, 1.0).float()
