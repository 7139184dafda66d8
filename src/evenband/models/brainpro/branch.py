"""One of BrainPro's four encoders, and the transformer that its decoders use too."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.models.brainpro.front import FrontEnd
from evenband.models.brainpro.settings import BrainProSettings
from evenband.models.kernels import Linear, attend
from evenband.models.transformer import pack

_POSITION_STD = 0.02


class Layer(nn.Module):
    """Pre-norm. Unlike FAME's, its heads together are much wider than a token."""

    def __init__(self, width: int, settings: BrainProSettings) -> None:
        super().__init__()
        self.heads = settings.heads
        inner = settings.heads * settings.head_width
        self.norm = nn.LayerNorm(width)
        self.query_key_value = Linear(width, 3 * inner, bias=False)
        self.out = Linear(inner, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, settings.feed_forward),
            nn.GELU(),
            nn.Linear(settings.feed_forward, width),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self.query_key_value(self.norm(tokens)).unflatten(2, (3, self.heads, -1)).unbind(2)
        heads = attend(*(part.transpose(1, 2) for part in parts))
        tokens = tokens + self.out(heads.transpose(1, 2).flatten(2))
        return tokens + self.feed_forward(tokens)


class Transformer(nn.Module):
    """Learned positions, layers and a final norm, on `(batch, n_tokens, width)`."""

    def __init__(self, width: int, n_layers: int, settings: BrainProSettings) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.empty(settings.positions, width))
        self.draw_positions()
        self.layers = nn.ModuleList(Layer(width, settings) for _ in range(n_layers))
        self.norm = nn.LayerNorm(width)

    def draw_positions(self) -> None:
        nn.init.normal_(self.positions, std=_POSITION_STD)

    def forward(self, tokens: Tensor, dropout: float = 0.0, n_layers: int | None = None) -> Tensor:
        tokens = F.dropout(tokens + self.positions[: tokens.shape[1]], dropout, self.training)
        for layer in list(self.layers)[:n_layers]:
            tokens = layer(tokens)
        return self.norm(tokens)


class Branch(nn.Module):
    def __init__(self, settings: BrainProSettings) -> None:
        super().__init__()
        self.front = FrontEnd(settings)
        self.transformer = Transformer(settings.width, settings.layers, settings)

    def forward(
        self,
        groups: Sequence[tuple[Tensor, list[int]]],
        dropout: float = 0.0,
        n_layers: int | None = None,
    ) -> Tensor:
        """`(n_windows, n_tokens, width)` for all `groups`, each a signal and its template slots."""
        return self.transformer(pack([self.front(*group) for group in groups]), dropout, n_layers)
