"""From an encoder's tokens to class scores: pooling, then one linear layer."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from evenband.models.encoder import Settings

Pooling = Literal["flatten", "time", "mean"]
"""Keep every token, average each channel's tokens over time, or average them all."""


def pool(
    grid: Tensor, pooling: Pooling, rows: Sequence[str] | None, slots: Sequence[str]
) -> Tensor:
    """`(batch, n_features)` from a token grid whose `rows` are channels, or None if they are not.

    Channels are put in the order of `slots`. The features of one that is missing are NaN.
    """
    if pooling == "mean":
        return grid.mean((1, 2))
    features = grid.mean(2) if pooling == "time" else grid.flatten(2)
    if rows is None or tuple(rows) == tuple(slots):
        return features.flatten(1)
    row_of = {name: row for row, name in enumerate(rows)}
    with_blank = torch.cat([features, torch.full_like(features[:, :1], torch.nan)], dim=1)
    return with_blank[:, [row_of.get(name, len(rows)) for name in slots]].flatten(1)


class ReadoutSettings(Settings):
    pooling: Pooling
    n_features: int
    n_classes: int
    layer_norm: bool = False
    dropout: float = 0.0


class Readout(nn.Module):
    """A missing feature counts as its training mean, `centre`."""

    centre: Tensor
    sharpness: Tensor  # the inverse temperature that calibrates the probabilities

    def __init__(self, settings: ReadoutSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("centre", torch.zeros(settings.n_features))
        self.register_buffer("sharpness", torch.ones(()))
        self.norm = nn.LayerNorm(settings.n_features) if settings.layer_norm else nn.Identity()
        self.dropout = nn.Dropout(settings.dropout)
        self.linear = nn.Linear(settings.n_features, settings.n_classes)

    def forward(self, features: Tensor) -> Tensor:
        """Logits, always in fp32."""
        with torch.autocast(features.device.type, enabled=False):
            centred = features.float() - self.centre
            filled = centred.masked_fill(centred.isnan(), 0.0)
            return self.linear(self.dropout(self.norm(filled))) * self.sharpness
