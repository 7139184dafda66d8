"""evenband's own encoder: a transformer over each channel's spectra and waveform patches."""

from collections.abc import Sequence

import torch
from pydantic import field_validator
from torch import Tensor, nn

from evenband.data.batches import SubBatch
from evenband.data.windows import Montage
from evenband.models.fame import FameSettings, PatchTransformer
from evenband.models.flattened import TOP_HERTZ, Flattened, flattened, n_cosines
from evenband.models.kernels import Linear
from evenband.models.pooling import Pooling, View
from evenband.models.spectra import n_samples
from evenband.models.transformer import pack


class EvenbandSettings(FameSettings):
    @field_validator("patch")
    @classmethod
    def _whole_cosines_in_each_band(cls, seconds: float) -> float:
        if n_samples(seconds) % n_samples(0.1):
            raise ValueError("use a multiple of 0.1 s")
        return seconds


class EvenbandEncoder(PatchTransformer):
    """Inside, a channel has one token for its spectra and one for each patch of its waveform.

    An output token is a channel's spectrum token followed by one of its waveform tokens.
    """

    kind = "evenband"
    settings_type = EvenbandSettings

    def __init__(self, settings: EvenbandSettings) -> None:
        width = settings.width
        sizes = {"spectrum": 2 * TOP_HERTZ, "waveform": n_cosines(n_samples(settings.patch))}
        layers = {part: Linear(size, width) for part, size in sizes.items()}
        for layer in layers.values():
            nn.init.orthogonal_(layer.weight)  # every frequency starts with the same weight
        super().__init__(settings, nn.ModuleDict(layers))
        self.parts = {"spectrum": slice(width), "waveform": slice(width, None)}

    def views(self, poolings: Sequence[Pooling]) -> list[View]:
        # Flattened, the spectrum would only be repeated for each patch.
        spectra = dict.fromkeys(
            View("mean" if p == "mean" else "time", "spectrum") for p in poolings
        )
        return [*spectra, View(poolings[0], "waveform")]

    def up_to(self, grid: Tensor, hertz: float) -> Tensor | None:
        return grid if hertz >= TOP_HERTZ else None

    def inputs(self, signal: Tensor, hidden: Tensor | None = None) -> Flattened:
        return flattened(signal / self.settings.scale, self.patch, hidden)

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        channel_rows, (spectra, waveforms) = self.channel_table(montage), self.inputs(signal)
        pieces = []
        for part in waveforms.split(len(self.time_table), dim=2):
            tokens = self._encode_grid(self._embed(Flattened(spectra, part), channel_rows))
            patches = tokens[:, :, 1:]
            pieces.append(torch.cat([tokens[:, :, :1].expand_as(patches), patches], dim=-1))
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, dim=2)

    def encode_masked(self, batch: Sequence[SubBatch[Tensor]], masks: Sequence[Tensor]) -> Tensor:
        """A mask is `(n_windows, 1, n_patches)`: whitening needs all channels at the same times."""
        grids = []
        for group, mask in zip(batch, masks, strict=True):
            channel_rows = self.channel_table.for_pretraining(group.montage)
            grids.append(self._embed(self.inputs(group.signal, mask[:, 0]), channel_rows, mask))
        shapes = [(len(grid), grid.shape[1] * grid.shape[2]) for grid in grids]
        return self._transform(pack([grid.flatten(0, 2) for grid in grids]), shapes, self.depth)

    def _embed(self, inputs: Flattened, channel_rows: Tensor, mask: Tensor | None = None) -> Tensor:
        """`(n_windows, n_channels, 1 + n_patches, width)`, the spectrum first."""
        spectrum = self.tokenizer.get_submodule("spectrum")(inputs.spectra.flatten(2))
        patches = self.tokenizer.get_submodule("waveform")(inputs.waveforms)
        placed = self._placed(patches, channel_rows, mask)
        return torch.cat([(spectrum + channel_rows).unsqueeze(2), placed], dim=2)
