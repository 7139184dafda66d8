"""An encoder and a pooling: from windows to one vector each."""

from typing import get_args

import numpy as np
from torch import Tensor, nn

from evenband.data.windows import Montage, Windows
from evenband.errors import EvenbandError
from evenband.evaluation.intake import InputSpec
from evenband.models.encoder import Encoder
from evenband.models.pooling import Pooling, View
from evenband.training.inference import inferred
from evenband.training.runtime import Runtime


def check_pooling(pooling: str) -> None:
    if pooling not in get_args(Pooling):
        raise EvenbandError(f"`pooling` is {pooling!r}. Use mean, time or flatten.")


class Embedder(nn.Module):
    """Features come in the order of `input_spec.channels`. Those of a missing channel are NaN."""

    def __init__(self, encoder: Encoder, pooling: Pooling, input_spec: InputSpec) -> None:
        super().__init__()
        if encoder.supervised and not encoder.trained_on:
            raise EvenbandError(
                f"This {encoder.kind} model learns from labels alone, so it has no embedding yet. "
                "Train it with `fit`, and give the decoder's folder."
            )
        self.encoder, self.pooling, self.input_spec = encoder, pooling, input_spec

    def forward(self, signal: Tensor, montage: Montage) -> Tensor:
        signal, montage = self.input_spec.take(signal, montage)
        grid, slots = self.encoder.encode(signal, montage), self.input_spec.channels.ch_names
        return self.encoder.pooled(grid, [View(self.pooling)], montage, slots)

    def features(self, windows: Windows, runtime: Runtime) -> np.ndarray:
        """`(n_windows, n_features)` float32."""
        return inferred(self, self, windows, runtime)
