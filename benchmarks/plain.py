"""FAME as one would first write it: `nn.TransformerEncoder`, to be run under autocast.

This is the baseline of the other benchmarks. It has the same parameters and dropout sites as
evenband's, and `like` gives it the same weights, so that the two can be shown to agree.
"""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from evenband.models.fame import FameEncoder
from evenband.objectives.evenband import Evenband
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


class PlainEvenband(nn.Module):
    """Our own recipe with torch's FFT, eigendecomposition and transformer. Only its cost counts."""

    def __init__(self, objective: Evenband, ch_names: Sequence[str]) -> None:
        super().__init__()
        encoder, width = objective.encoder, objective.encoder.settings.width
        self.body = PlainEncoder(encoder, len(ch_names), encoder.depth)
        self.tokenizers = nn.ModuleList(nn.Linear(90, width) for _ in range(2))
        self.heads = nn.ModuleList(nn.Linear(width, 90) for _ in range(2))

    def inputs(self, signal: Tensor) -> tuple[Tensor, Tensor]:
        bins = torch.fft.rfft(signal.unfold(-1, 200, 50) * torch.hann_window(200))[..., 1:46]
        rows = torch.view_as_real(bins).flatten(2)
        covariance = rows @ rows.mT
        values, vectors = torch.linalg.eigh(covariance)
        gains = (0.9 * values + 0.1 * values.mean(-1, keepdim=True)).rsqrt()
        both = torch.stack([rows, vectors * gains[:, None] @ vectors.mT @ rows], 2)
        spectra = (both.square().unflatten(-1, (-1, 45, 2)).mean((3, 5)) + 1e-6).log().flatten(2)
        patches = signal.unflatten(-1, (-1, 200))
        cosines = torch.fft.rfft(torch.cat([patches, patches.flip(-1)], -1)).real[..., :90]
        return spectra[:, :, None], (cosines / cosines.std((1, 2, 3), keepdim=True)).asinh()

    def forward(self, signal: Tensor) -> Tensor:
        body, n_patches = self.body, signal.shape[-1] // 200
        hidden = torch.rand(len(signal), 1, n_patches).argsort(-1) < round(0.25 * n_patches)
        spectra, cosines = self.inputs(signal * ~hidden.repeat_interleave(200, -1))
        patches = torch.where(hidden[..., None], body.mask_token, self.tokenizers[1](cosines))
        tokens = torch.cat([self.tokenizers[0](spectra), patches + body.time_table], 2)
        tokens = tokens + body.channel_table[:, None]
        parts = body.transformer(tokens.flatten(1, 2)).view_as(tokens).split([1, n_patches], 2)
        triples = zip(self.heads, parts, self.inputs(signal), strict=True)
        return sum((head(part) - target).square().mean() for head, part, target in triples)
