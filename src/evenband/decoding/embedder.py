"""Encoders and their poolings: from windows to one vector each."""

from collections.abc import Sequence
from typing import NamedTuple, Self, get_args

import numpy as np
import torch
from torch import Tensor, nn

from evenband.data.windows import Montage, Windows
from evenband.decoding.input_spec import InputSpec
from evenband.errors import EvenbandError
from evenband.models.encoder import Encoder
from evenband.models.pooling import Pooling, View
from evenband.training.inference import inferred
from evenband.training.runtime import Runtime


class Block(NamedTuple):
    """A run of features: one view of the encoder of that number."""

    encoder: int
    view: View


def check_pooling(pooling: str) -> None:
    if pooling not in get_args(Pooling):
        raise EvenbandError(f"`pooling` is {pooling!r}. Use mean, time or flatten.")


class Embedder(nn.Module):
    """Channels come in the order of `spec.channels`. The features of a missing one are NaN."""

    def __init__(
        self,
        encoders: Sequence[Encoder],
        blocks: Sequence[Block],
        spec: InputSpec,
        names: Sequence[str] = (),
    ) -> None:
        """In a stack, `names` has the model that each encoder is of."""
        super().__init__()
        self.encoders: Sequence[Encoder] = nn.ModuleList(encoders)  # type: ignore[assignment]
        self.blocks, self.spec, self.names = list(blocks), spec, list(names)

    @classmethod
    def of(cls, encoder: Encoder, pooling: Pooling, spec: InputSpec) -> Self:
        if encoder.supervised and not encoder.trained_on:
            raise EvenbandError(
                f"This {encoder.kind} model learns from labels alone, so it has no embedding yet. "
                "Train it with `fit`, and give the decoder's folder."
            )
        return cls([encoder], [Block(0, View(pooling))], spec)

    def each_block(
        self, signal: Tensor, montage: Montage, top: float | None = None
    ) -> list[Tensor]:
        """Above `top` Hz the signal is missing. A stack does without a model that needs it."""
        signal, montage = self.spec.take(signal, montage)
        grids = [encoder.encode(signal, montage) for encoder in self.encoders]
        for n, encoder in enumerate(self.encoders):
            if top and (masked := encoder.up_to(grids[n], top)) is not None:
                grids[n] = masked
            elif top and self.names:
                grids[n] = torch.full_like(grids[n], torch.nan)
        slots = self.spec.channels.ch_names
        return [
            self.encoders[n].pooled(grids[n], [view], montage, slots) for n, view in self.blocks
        ]

    def forward(self, signal: Tensor, montage: Montage, top: float | None = None) -> Tensor:
        return torch.cat(self.each_block(signal, montage, top), 1)

    def features(self, windows: Windows, runtime: Runtime) -> np.ndarray:
        """`(n_windows, n_features)` float32."""
        return inferred(self, self, windows, runtime)

    def remarks(self, montages: Sequence[Montage]) -> list[str]:
        prefixes = [f"{name}: " for name in self.names] or [""]
        said = (
            prefix + text
            for montage in montages
            for prefix, encoder in zip(prefixes, self.encoders, strict=True)
            for text in encoder.remarks(montage)
        )
        return list(dict.fromkeys(said))
