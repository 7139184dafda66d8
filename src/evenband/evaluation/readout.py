"""From pooled features to class scores: a linear layer or a perceptron."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.data.splits import Unit
from evenband.models.pooling import View
from evenband.settings import Settings


class ReadoutSettings(Settings):
    views: tuple[View, ...]
    n_features: int
    n_classes: int
    layer_norm: bool = False
    dropout: float = 0.0  # before the last layer, or after each hidden one
    hidden: tuple[int, ...] = ()  # the widths of hidden layers
    one_logit: bool = False  # of two classes, the first has the logit 0
    centred_by: Unit | None = None  # each of these groups' features lose their mean first
    piece: int | None = None  # samples; a longer window is scored in pieces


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
        widths = (settings.n_features, *settings.hidden)
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.linear = nn.Linear(widths[-1], 1 if settings.one_logit else settings.n_classes)

    def pieces(self, signal: Tensor) -> list[Tensor]:
        """The parts whose logits are averaged. The last overlaps its neighbour, to be as long."""
        length, n_times = self.settings.piece, signal.shape[-1]
        if length is None or n_times <= length:
            return [signal]
        starts = [*range(0, n_times - length, length), n_times - length]
        return [signal[..., start : start + length] for start in starts]

    def forward(self, features: Tensor) -> Tensor:
        """Logits, always in fp32."""
        with torch.autocast(features.device.type, enabled=False):
            centred = features.float() - self.centre
            values = self.norm(centred.masked_fill(centred.isnan(), 0.0))
            for layer in self.hidden:
                values = self.dropout(F.elu(layer(values)))
            logits = self.linear(values if self.hidden else self.dropout(values)) * self.sharpness
            return F.pad(logits, (1, 0)) if self.settings.one_logit else logits
