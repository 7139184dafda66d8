"""An encoder and a pooling: from windows to one vector each."""

from typing import get_args

import numpy as np
from torch import Tensor, nn

from evenband.data.windows import Montage, Windows
from evenband.errors import EvenbandError
from evenband.evaluation.intake import Intake
from evenband.evaluation.readout import Pooling, pool
from evenband.models.encoder import Encoder
from evenband.training.inference import infer
from evenband.training.runtime import Runtime


def check_pooling(pooling: str) -> None:
    if pooling not in get_args(Pooling):
        raise EvenbandError(f"`pooling` is {pooling!r}. Use mean, time or flatten.")


class Embedder(nn.Module):
    """Features come in the order of `intake.channels`. Those of a missing channel are NaN."""

    def __init__(self, encoder: Encoder, pooling: Pooling, intake: Intake) -> None:
        super().__init__()
        if encoder.supervised and not encoder.trained_on:
            raise EvenbandError(
                f"This {encoder.kind} model learns from labels alone, so it has no embedding yet. "
                "Train it with `fit`, and give the decoder's folder."
            )
        self.encoder, self.pooling, self.intake = encoder, pooling, intake

    def forward(self, signal: Tensor, montage: Montage) -> Tensor:
        signal, montage = self.intake.take(signal, montage)
        rows = montage.ch_names if self.encoder.layout.per_channel else None
        grid = self.encoder.encode(signal, montage).float()
        return pool(grid, self.pooling, rows, self.intake.channels.ch_names)

    def features(self, windows: Windows, runtime: Runtime) -> np.ndarray:
        """`(n_windows, n_features)` float32."""
        features = np.empty((0, 0), np.float32)
        for rows, _, values in infer(self, self, windows, runtime):
            if not features.size:
                features = np.empty((len(windows), values.shape[1]), np.float32)
            features[rows] = values.cpu().numpy()
        return features
