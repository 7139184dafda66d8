"""FAME as one would first write it: `nn.TransformerEncoder`, fp32 and the default AdamW.

This is the baseline of the other benchmarks. It has the same parameters and dropout sites as
evenband's, and `like` gives it the same weights, so that the two can be shown to agree.
"""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from evenband.models.fame import FameEncoder
from evenband.objectives.reconstruction import Fame

_LAYER_NAMES = {
    "attention_norm.": "norm1.",
    "query_key_value.": "self_attn.in_proj_",
    "attention_out.": "self_attn.out_proj.",
    "feed_forward_norm.": "norm2.",
    "expand.": "linear1.",
    "contract.": "linear2.",
}


class PlainEncoder(nn.Module):
    """Takes one montage, in windows no longer than those it was built for."""

    def __init__(self, encoder: FameEncoder, n_channels: int, n_layers: int) -> None:
        super().__init__()
        settings, width = encoder.settings, encoder.settings.width
        self.patch, self.scale = encoder.patch, settings.scale
        self.tokenizer = nn.Sequential(
            nn.Linear(self.patch, width),
            nn.LayerNorm(width),
            nn.GELU(),
            nn.Dropout(settings.dropout),
        )
        self.mask_token = nn.Parameter(torch.zeros(width))
        self.channel_table = nn.Parameter(torch.zeros(n_channels, width))
        self.time_table = nn.Parameter(torch.zeros(len(encoder.time_table), width))
        layer = nn.TransformerEncoderLayer(
            width,
            settings.heads,
            round(settings.expansion * width),
            settings.dropout,
            activation="gelu",
            batch_first=True,
            norm_first=True,
        )
        # FAME has dropout after the attention and feed-forward blocks, and none inside them.
        layer.self_attn.dropout = layer.dropout.p = 0.0
        self.transformer = nn.TransformerEncoder(layer, n_layers, enable_nested_tensor=False)

    @classmethod
    def like(
        cls, encoder: FameEncoder, ch_names: Sequence[str], n_layers: int | None = None
    ) -> Self:
        """With `encoder`'s weights for these channels, by default up to its feature layer."""
        plain = cls(encoder, len(ch_names), n_layers or encoder.layer)
        ours, table = encoder.state_dict(), encoder.channel_table
        state = {key: ours[key] for key in plain.state_dict() if key in ours}
        state["channel_table"] = table.rows[[table.channels.ch_names.index(n) for n in ch_names]]
        for layer in range(plain.transformer.num_layers):
            for name, theirs in _LAYER_NAMES.items():
                for part in ("weight", "bias"):
                    value = ours[f"blocks.{layer}.{name}{part}"]
                    state[f"transformer.layers.{layer}.{theirs}{part}"] = value
        plain.load_state_dict(state)
        return plain.train(encoder.training)

    def forward(self, signal: Tensor, mask: Tensor | None = None) -> Tensor:
        """`(batch, n_channels, n_times)` microvolts to `(batch, n_tokens, width)`."""
        tokens = self.tokenizer((signal / self.scale).unflatten(-1, (-1, self.patch)))
        if mask is not None:
            tokens = torch.where(mask[..., None], self.mask_token, tokens)
        tokens = tokens + self.channel_table[:, None] + self.time_table[: tokens.shape[2]]
        return self.transformer(tokens.flatten(1, 2))


class PlainFame(nn.Module):
    """The encoder, head and loss, with `objective`'s weights. Targets are computed alike."""

    def __init__(self, objective: Fame, ch_names: Sequence[str]) -> None:
        super().__init__()
        encoder, width = objective.encoder, objective.encoder.settings.width
        self.encoder = PlainEncoder.like(encoder, ch_names, encoder.depth)
        n_outputs = objective.n_series * objective.n_values
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, n_outputs))
        self.head.load_state_dict(objective.head.state_dict())
        self.target, self.mask_ratio = objective.target, objective.settings.mask

    def forward(self, signal: Tensor, mask: Tensor | None = None) -> Tensor:
        """The loss."""
        n_windows, n_channels, n_times = signal.shape
        n_patches = n_times // self.encoder.patch
        if mask is None:
            draws = torch.rand(n_windows, n_channels, n_patches, device=signal.device)
            mask = draws < self.mask_ratio
        with torch.autocast(signal.device.type, enabled=False):
            target = self.target(signal)
        predicted = self.head(self.encoder(signal, mask))
        by_band = predicted.view(n_windows, n_channels, n_patches, target.shape[2], -1)
        return (by_band.transpose(2, 3).flatten(3) - target).square().mean()
