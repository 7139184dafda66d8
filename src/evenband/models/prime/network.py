"""EEG-PRIME's layers: a transformer over channels, and a Q-Former that reads it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.models.kernels import Linear, add_with_dropout


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.out = Linear(width, width), Linear(width, width)
        self.key_value = Linear(width, 2 * width)

    def forward(self, asking: Tensor, asked: Tensor, present: Tensor | None) -> Tensor:
        """`present` is `(n_windows, n_asked)`, false for padding."""
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(asking), *self.key_value(asked).chunk(2, -1))
        )
        # For so few tokens, plain products beat the fused kernels.
        scores = query * query.shape[-1] ** -0.5 @ key.mT
        if present is not None:
            scores = scores.masked_fill(~present[:, None, None], -torch.inf)
        mixed = scores.softmax(-1) @ value
        return self.out(mixed.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    """A pre-norm transformer layer."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(width), Attention(width, heads)
        self.feed_forward = perceptron(width, 2 * width, width)
        self.dropout = dropout
        silenced(self.attention.out)
        silenced(self.feed_forward[-1])

    def forward(self, tokens: Tensor, present: Tensor | None = None) -> Tensor:
        normed, rate = self.norm(tokens), self.dropout * self.training
        tokens = add_with_dropout(tokens, self.attention(normed, normed, present), rate)
        return add_with_dropout(tokens, self.feed_forward(tokens), rate)


class QFormer(nn.Module):
    """Learned queries attend to the tokens. A condition scales and shifts them in each layer."""

    def __init__(self, width: int, heads: int, n_layers: int, n_queries: int, dropout: float):
        super().__init__()
        self.queries = nn.Parameter(0.3 * torch.randn(n_queries, width))
        self.modulations = nn.ModuleList(Linear(width, 2 * width) for _ in range(n_layers))
        self.readers = nn.ModuleList(Attention(width, heads) for _ in range(n_layers))
        self.layers = nn.ModuleList(Layer(width, heads, dropout) for _ in range(n_layers))
        self.out = silenced(Linear(width, width))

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
        return self.out(queries.mean(1))


def silenced[Part: nn.Module](layer: Part) -> Part:
    """It starts at zero. A network that begins as a linear one needs far fewer trials."""
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


def perceptron(n_inputs: int, n_hidden: int, n_outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(n_inputs),
        Linear(n_inputs, n_hidden),
        nn.GELU(),
        Linear(n_hidden, n_outputs),
    )
