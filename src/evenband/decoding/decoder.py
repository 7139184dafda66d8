"""An embedder and the heads that read it: from windows to class probabilities, or a number."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from evenband.data.splits import Unit
from evenband.data.target import Target
from evenband.data.windows import Montage, Windows
from evenband.decoding.adapting.usual import UsualLogits
from evenband.decoding.centring import centred, check_named, mean_of
from evenband.decoding.embedder import Embedder
from evenband.decoding.heads import Head
from evenband.decoding.input_spec import InputSpec
from evenband.errors import EvenbandError
from evenband.models.channels import Positions, montage_of
from evenband.models.encoder import Encoder
from evenband.models.pooling import Pooling
from evenband.models.spectra import pieces_of
from evenband.settings import KeyValues, Settings
from evenband.training.inference import inferred
from evenband.training.runtime import Runtime

_VALUES_AT_ONCE = 2**24


class Wiring(Settings):
    """How a decoder's parts are put together."""

    classes: list[str]
    """Empty for a number."""
    n_times: int
    scale: tuple[float, float] | None = None
    """The training mean and standard deviation of a number, which the heads give standardised."""
    reads: list[list[int]] = [[0]]
    """For each head, the embedder's blocks that it reads. The heads' logits are added."""
    piece: int | None = None
    """Samples. A longer window's logits are the mean of its pieces'."""
    centred_by: Unit | None = None
    """Each of these groups' features lose their own mean first."""
    usual: UsualLogits | None = None


class Decoder(nn.Module):
    """Takes `(batch, n_channels, n_times)` preprocessed microvolts at 200 Hz."""

    offset: Tensor | None  # what `adapted` takes from the features

    def __init__(self, embedder: Embedder, heads: Sequence[Head], wiring: Wiring) -> None:
        super().__init__()
        self.embedder, self.wiring = embedder, wiring
        self.heads: Sequence[Head] = nn.ModuleList(heads)  # type: ignore[assignment]
        self.register_buffer("offset", None)
        self.score: KeyValues = {}  # its cross-validated result, if `fit` made it
        self.trained_on: Sequence[KeyValues] = ()

    @property
    def classes(self) -> list[str]:
        return self.wiring.classes

    @property
    def target(self) -> Target:
        return Target(self.classes)

    @property
    def spec(self) -> InputSpec:
        return self.embedder.spec

    @property
    def encoder(self) -> Encoder:
        if self.embedder.names:
            raise EvenbandError("This decoder stacks several models, so it has no one encoder.")
        return self.embedder.encoders[0]

    def lend(self, pooling: Pooling, layer: int | None) -> Embedder:
        """Its encoder under that pooling; of a stack, all the features that its heads read."""
        if self.embedder.names and layer is None:
            return self.embedder
        if self.embedder.names:
            raise EvenbandError("`auto` has no layers to choose from. Leave --layer out.")
        encoder = self.encoder if layer is None else self.encoder.at_layer(layer)
        return Embedder.of(encoder, pooling, self.spec)

    def forward(
        self,
        signal: Tensor,
        ch_names: Sequence[str] | None = None,
        channel_positions: Positions | None = None,
    ) -> Tensor:
        """`(batch, n_classes)` probabilities, in the order of `classes`; or `(batch,)` numbers."""
        return self.outputs(signal, self._checked(signal, ch_names, channel_positions))

    def outputs(self, signal: Tensor, montage: Montage) -> Tensor:
        logits = self.logits(signal, montage)
        return logits[:, 0] if self.target.is_number else logits.softmax(-1)

    @torch.no_grad()
    def adapted(self, signal: Tensor, ch_names: Sequence[str]) -> Self:
        """A calibrated decoder as an ordinary one, for the person whose windows `signal` holds."""
        if self.wiring.centred_by is None:
            raise EvenbandError("This decoder is not calibrated. Fit it with `calibrate`.")
        features = self.embedder(signal, self._checked(signal, ch_names, None))
        return self.centred_on(torch.from_numpy(mean_of(features.cpu().numpy())).to(features))

    def centred_on(self, offset: Tensor) -> Self:
        adapted = copy.copy(self)
        adapted._buffers = {"offset": offset}
        adapted.wiring = self.wiring.model_copy(update={"centred_by": None})
        return adapted

    def logits(self, signal: Tensor, montage: Montage, top: float | None = None) -> Tensor:
        """`(batch, n_outputs)`. The one output for a number is the number itself."""
        if unit := self.wiring.centred_by:
            raise EvenbandError(
                f"This decoder is calibrated to each {unit}, so it needs all their windows at "
                "once. Use `predict` or its method `adapted`, or fit again without --calibrate."
            )
        scores = [self._read(self._blocks(piece, montage, top)) for piece in self._pieces(signal)]
        return scores[0] if len(scores) == 1 else torch.stack(scores).mean(0)

    def window_logits(self, windows: Windows, runtime: Runtime, title: str = "") -> np.ndarray:
        unit, table = self.wiring.centred_by, windows.table
        if unit:
            check_named(table, unit)
        tops = self._tops(table)
        logits = np.empty((len(windows), self.target.n_outputs), np.float32)
        for rows in table.groupby(unit or tops).indices.values():
            if unit:
                blocks = self.window_blocks(windows[rows], runtime, title)
                blocks = [centred(block, table.iloc[rows], unit) for block in blocks]
                logits[rows] = self.block_logits(blocks, np.arange(len(rows)))
            else:
                call = partial(self.logits, top=tops.iloc[rows[0]] or None)
                logits[rows] = inferred(self, call, windows[rows], runtime, title)
        return logits

    def window_blocks(
        self, windows: Windows, runtime: Runtime, title: str = ""
    ) -> list[np.ndarray]:
        """What the heads read, in the band that all the windows have. Of pieces, their mean."""
        top = min(filter(None, self._tops(windows.table)), default=None)
        widths: list[int] = []

        def features(signal: Tensor, montage: Montage) -> Tensor:
            pieces = [self._blocks(piece, montage, top) for piece in self._pieces(signal)]
            widths[:] = [block.shape[1] for block in pieces[0]]
            return torch.stack([torch.cat(blocks, 1) for blocks in pieces]).mean(0)

        found = inferred(self, features, windows, runtime, title)
        return np.split(found, np.cumsum(widths)[:-1], 1)

    @torch.no_grad()
    def block_logits(self, blocks: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
        """For those `rows` of features that are at hand."""
        n_parts = 1 + len(rows) * sum(block.shape[1] for block in blocks) // _VALUES_AT_ONCE
        device = self.eval().heads[0].sharpness.device
        logits = [
            self._read([torch.from_numpy(block[part]).to(device) for block in blocks])
            for part in np.array_split(rows, n_parts)
        ]
        return torch.cat(logits).cpu().numpy()

    def _read(self, blocks: Sequence[Tensor]) -> Tensor:
        pairs = zip(self.heads, self.wiring.reads, strict=True)
        summed = torch.stack(
            [
                head(torch.cat([blocks[n] for n in own], 1) if len(own) > 1 else blocks[own[0]])
                for head, own in pairs
            ]
        ).sum(0)
        scale = self.wiring.scale
        return summed if scale is None else scale[0] + scale[1] * summed

    def _blocks(self, signal: Tensor, montage: Montage, top: float | None) -> list[Tensor]:
        blocks = self.embedder.each_block(signal, montage, top)
        if self.offset is None:
            return blocks
        offsets = self.offset.split([block.shape[1] for block in blocks])
        return [block - offset for block, offset in zip(blocks, offsets, strict=True)]

    def _tops(self, table: pd.DataFrame) -> pd.Series:
        """The bandwidth of each window that lacks some of what was fitted on; else 0."""
        return table["bandwidth"].where(self.spec.masks & self.spec.lacks(table["bandwidth"]), 0)

    def _pieces(self, signal: Tensor) -> list[Tensor]:
        length, n_times = self.wiring.piece, signal.shape[-1]
        if length is None or n_times <= length:
            return [signal]
        return pieces_of(self.spec.levelled(signal), length)

    def _checked(
        self, signal: Tensor, ch_names: Sequence[str] | None, positions: Positions | None
    ) -> Montage:
        montage = montage_of(signal, ch_names, positions)
        if signal.shape[-1] != self.wiring.n_times:
            raise EvenbandError(
                f"This decoder takes windows of {self.wiring.n_times} samples at 200 Hz, not "
                f"{signal.shape[-1]}. Cut them to that length."
            )
        self.spec.check(montage.ch_names, "The signal")
        return montage
