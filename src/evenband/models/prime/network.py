"""EEG-PRIME's layers: a transformer over channels, and a Q-Former that reads it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)

    def forward(self, asking: Tensor, asked: Tensor, present: Tensor | None) -> Tensor:
        """`present` is `(n_windows, n_asked)`, false for padding."""
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(asking), *self.key_value(asked).chunk(2, -1))
        )
        mask = None if present is None else present[:, None, None]
        mixed = F.scaled_dot_product_attention(query, key, value, mask)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    """A pre-norm transformer layer."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(width), Attention(width, heads)
        self.feed_forward = perceptron(width, 2 * width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor, present: Tensor | None = None) -> Tensor:
        normed = self.norm(tokens)
        tokens = tokens + self.dropout(self.attention(normed, normed, present))
        return tokens + self.dropout(self.feed_forward(tokens))


class QFormer(nn.Module):
    """Learned queries attend to the tokens. A condition scales and shifts them in each layer."""

    def __init__(self, width: int, heads: int, n_layers: int, n_queries: int, dropout: float):
        super().__init__()
        self.queries = nn.Parameter(0.3 * torch.randn(n_queries, width))
        self.modulations = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(n_layers))
        self.readers = nn.ModuleList(Attention(width, heads) for _ in range(n_layers))
        self.layers = nn.ModuleList(Layer(width, heads, dropout) for _ in range(n_layers))

    def forward(self, tokens: Tensor, present: Tensor | None, condition: Tensor) -> Tensor:
        """`(n_windows, width)`, the mean of the queries."""
        queries = self.queries
        for modulation, read, layer in zip(
            self.modulations, self.readers, self.layers, strict=True
        ):
            scale, shift = modulation(condition)[:, None].chunk(2, -1)
            queries = queries * (1 + scale) + shift
            asking = F.layer_norm(queries, queries.shape[-1:])
            queries = layer(queries + read(asking, tokens, present))
        return queries.mean(1)


def perceptron(n_inputs: int, n_hidden: int, n_outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(n_inputs),
        nn.Linear(n_inputs, n_hidden),
        nn.GELU(),
        nn.Linear(n_hidden, n_outputs),
    )
