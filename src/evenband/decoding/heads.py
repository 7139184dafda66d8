"""Heads: from pooled features to class scores."""

import copy
from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.models.kinds import Configured, class_of, settings_of
from evenband.settings import KeyValues, Settings


class Head(Configured, ABC):
    """`type(head)(head.settings)` builds a module that takes this one's `state_dict`."""

    sharpness: Tensor  # the inverse temperature, times the head's weight in a stack

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("sharpness", torch.ones(()))

    @abstractmethod
    def scores(self, features: Tensor) -> Tensor:
        """`(batch, n_classes)` logits from `(batch, n_features)`. A missing feature is NaN."""

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return self.scores(features.float()) * self.sharpness

    def scaled(self, factor: float) -> Self:
        head = copy.copy(self)
        head._buffers = self._buffers | {"sharpness": self.sharpness * factor}
        return head


def build_head(description: KeyValues, source: object) -> Head:
    cls: type[Head] = class_of(Head, description, source, {})
    return cls(settings_of(cls, description, source))


class ReadoutSettings(Settings):
    n_features: int
    n_classes: int
    layer_norm: bool = False
    dropout: float = 0.0  # before the last layer, or after each hidden one
    hidden: tuple[int, ...] = ()  # the widths of hidden layers
    one_logit: bool = False  # of two classes, the first has the logit 0


class Readout(Head):
    """A linear layer or a perceptron. A missing feature counts as its training mean, `centre`."""

    kind = "readout"
    settings_type = ReadoutSettings
    centre: Tensor

    def __init__(self, settings: ReadoutSettings) -> None:
        super().__init__(settings)
        self.register_buffer("centre", torch.zeros(settings.n_features))
        self.norm = nn.LayerNorm(settings.n_features) if settings.layer_norm else nn.Identity()
        self.dropout = nn.Dropout(settings.dropout)
        widths = (settings.n_features, *settings.hidden)
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.linear = nn.Linear(widths[-1], 1 if settings.one_logit else settings.n_classes)

    def scores(self, features: Tensor) -> Tensor:
        centred = features - self.centre
        values = centred.masked_fill(centred.isnan(), 0.0)
        values = self.norm(values) if self.settings.layer_norm else values
        for layer in self.hidden:
            values = self.dropout(F.elu(layer(values)))
        logits = self.linear(self.dropout(values) if self.training and not self.hidden else values)
        return F.pad(logits, (1, 0)) if self.settings.one_logit else logits
