"""FAME's encoder (appendix D of arXiv 2608.01898): a transformer over channel-time patches."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from evenband.data.batches import SubBatch
from evenband.data.windows import Montage
from evenband.models.channels import missing, neighbour_weights, restricted
from evenband.models.encoder import TokenLayout
from evenband.models.kernels import Linear, add_with_dropout, moved
from evenband.models.masked import MaskedEncoder, MaskedSettings
from evenband.models.spectra import n_samples
from evenband.models.transformer import Block, Shapes, pack

# Near the size of a patch's own token, so that attention can tell places apart from the start.
_TABLE_STD = 0.3


class FameSettings(MaskedSettings):
    heads: int = Field(gt=0)
    expansion: float = Field(4.0, gt=0)
    dropout: float = Field(0.1, ge=0, lt=1)

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"`width` {self.width} is not a multiple of `heads` {self.heads}")
        return self


class ChannelTable(nn.Module):
    """Equation 26, keyed by canonical name. Inference never reads a row that was not trained."""

    trained: Tensor

    def __init__(self, channels: Montage, width: int) -> None:
        super().__init__()
        self.channels = channels
        self.rows = nn.Parameter(_TABLE_STD * torch.randn(len(channels.ch_names), width))
        self.register_buffer("trained", torch.zeros(len(channels.ch_names), dtype=torch.bool))
        self._usable: list[bool] | None = None  # `trained`, kept where it needs no device read
        self.register_load_state_dict_post_hook(ChannelTable._forget)

    def _forget(self, *_: object) -> None:
        self._usable = None

    def usable(self) -> list[bool]:
        if self._usable is None:
            self._usable = (
                self.trained | ~self.trained.any()
            ).tolist()  # all, in an untrained twin
        return self._usable

    def known(self) -> Montage:
        return restricted(self.channels, self.usable())

    def note_trained(self, montage: Montage) -> None:
        self.trained.index_fill_(0, self._index(montage), True)
        self._forget()

    def for_pretraining(self, montage: Montage) -> Tensor:
        return self.rows.index_select(0, self._index(montage))

    def forward(self, montage: Montage) -> Tensor:
        weights = moved(
            torch.from_numpy(neighbour_weights(montage, self.known())), self.rows.device
        )
        usable = moved(torch.from_numpy(np.flatnonzero(self.usable())), self.rows.device)
        return weights.to(self.rows.dtype) @ self.rows.index_select(0, usable)

    def _index(self, montage: Montage) -> Tensor:
        rows = neighbour_weights(montage, self.channels).argmax(1)
        return moved(torch.from_numpy(rows), self.trained.device)


class PatchTransformer(MaskedEncoder):
    """All of FAME's encoder that comes after its tokenizer."""

    settings: FameSettings

    def __init__(self, settings: FameSettings, tokenizer: nn.Module) -> None:
        super().__init__(settings)
        width = settings.width
        self.layout = TokenLayout(per_channel=True, patch=self.patch)
        self.contract = self.contract.model_copy(update={"channels": settings.channels.ch_names})
        self.tokenizer = tokenizer
        self.mask_token = nn.Parameter(torch.zeros(width))
        self.blocks = nn.ModuleList(
            Block(width, settings.heads, settings.expansion, settings.dropout)
            for _ in range(settings.layers)
        )
        # Drawn last, so that a seed gives the same transformer whatever the data.
        n_patches = n_samples(settings.window) // self.patch
        self.time_table = nn.Parameter(_TABLE_STD * torch.randn(n_patches, width))
        self.channel_table = ChannelTable(settings.channels, width)

    def note_trained(self, montage: Montage) -> None:
        self.channel_table.note_trained(montage)

    def remarks(self, montage: Montage) -> list[str]:
        unseen = missing(montage.ch_names, self.channel_table.known().ch_names)
        if not unseen:
            return []
        return [
            f"Pretraining never saw {', '.join(unseen)}: each is embedded as a mean of its trained "
            "neighbours, or of all trained channels if it has no position."
        ]

    def _placed(self, tokens: Tensor, channel_rows: Tensor, mask: Tensor | None) -> Tensor:
        """Equations 11 and 28."""
        places = channel_rows[:, None] + self.time_table[: tokens.shape[2]]
        rate = self.settings.dropout if self.training else 0.0
        tokens = add_with_dropout(places, tokens, rate)
        if mask is None:
            return tokens
        return torch.where(mask[..., None], places + self.mask_token, tokens)

    def _encode_grid(self, tokens: Tensor) -> Tensor:
        shapes = [(tokens.shape[0], tokens.shape[1] * tokens.shape[2])]
        return self._transform(tokens.flatten(0, 2), shapes, self.layer).view_as(tokens)

    def _transform(self, tokens: Tensor, shapes: Shapes, n_layers: int) -> Tensor:
        for layer in range(n_layers):
            tokens = self.blocks[layer](tokens, shapes)
        return tokens


class FameEncoder(PatchTransformer):
    kind = "fame"
    settings_type = FameSettings

    def __init__(self, settings: FameSettings) -> None:
        patch, width = n_samples(settings.patch), settings.width
        tokenizer = nn.Sequential(Linear(patch, width), nn.LayerNorm(width), nn.GELU())  # eq. 24
        super().__init__(settings, tokenizer)

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        channel_rows = self.channel_table(montage)
        pieces = [
            self._encode_grid(self._placed(self.tokenizer(patches), channel_rows, mask=None))
            for patches in self.patches(signal, self.patch).split(len(self.time_table), dim=2)
        ]
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, dim=2)

    def encode_masked(self, batch: Sequence[SubBatch[Tensor]], masks: Sequence[Tensor]) -> Tensor:
        groups = []
        for group, mask in zip(batch, masks, strict=True):
            channel_rows = self.channel_table.for_pretraining(group.montage)
            tokens = self.tokenizer(self.patches(group.signal, self.patch))
            groups.append(self._placed(tokens, channel_rows, mask).flatten(0, 2))
        shapes = [(len(mask), mask[0].numel()) for mask in masks]
        return self._transform(pack(groups), shapes, self.depth)
