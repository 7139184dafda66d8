"""From a grid of tokens to one vector for each window."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

Pooling = Literal["flatten", "time", "mean"]
"""Keep every token, average each channel's tokens over time, or average them all."""


class View(NamedTuple):
    """One way to read an encoder: a pooling of its tokens, or of a named part of each."""

    pooling: Pooling
    part: str | None = None

    def __str__(self) -> str:
        return f"{self.part}/{self.pooling}" if self.part else self.pooling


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
