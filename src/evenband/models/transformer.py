"""The pre-norm transformer of FAME's equations 30-36, on packed tokens.

Tokens of every window in a batch lie end to end in one `(n_tokens, width)` matrix. Linear layers
then run as one large product whatever the mix of montages, and no channel is padded.
"""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from evenband.models.kernels import Linear, add_with_dropout, attend

Shapes = Sequence[tuple[int, int]]
"""`(n_windows, tokens per window)` of each group in the packed matrix."""


def pack(groups: Sequence[Tensor]) -> Tensor:
    return groups[0] if len(groups) == 1 else torch.cat(list(groups))


class Block(nn.Module):
    recompute = False
    """Whether training keeps only the block's input, and runs it again for the gradient."""
    compiled = False

    def __init__(self, width: int, heads: int, expansion: float, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = dropout
        self.attention_norm = nn.LayerNorm(width)
        self.query_key_value = Linear(width, 3 * width)
        self.attention_out = Linear(width, width)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.expand = Linear(width, round(expansion * width))
        self.contract = Linear(round(expansion * width), width)

    def forward(self, tokens: Tensor, shapes: Shapes) -> Tensor:
        if self.recompute and self.training:
            return checkpoint(self._forward, tokens, shapes, use_reentrant=False)
        return self._forward(tokens, shapes)

    def _forward(self, tokens: Tensor, shapes: Shapes) -> Tensor:
        if not (self.compiled and self.training):
            return self._after(tokens, self._attention(self._before(tokens), shapes))
        # Only attention knows of windows. What surrounds it has one size that varies, the number
        # of tokens, so it is compiled once for all layers and montages.
        attended = self._attention(_compiled(Block._before)(self, _any_length(tokens)), shapes)
        return _compiled(Block._after)(self, tokens, _any_length(attended))

    def _before(self, tokens: Tensor) -> Tensor:
        return self.query_key_value(self.attention_norm(tokens))

    def _attention(self, projected: Tensor, shapes: Shapes) -> Tensor:
        sizes = [n_windows * length for n_windows, length in shapes]
        groups = projected.split(sizes) if len(sizes) > 1 else [projected]
        width = projected.shape[-1] // 3
        mixed = []
        for group, (_, length) in zip(groups, shapes, strict=True):
            parts = group.view(-1, length, 3, self.heads, width // self.heads).unbind(2)
            heads = attend(*(part.transpose(1, 2) for part in parts))
            mixed.append(heads.transpose(1, 2).reshape(-1, width))
        return pack(mixed)

    def _after(self, tokens: Tensor, attended: Tensor) -> Tensor:
        rate = self.dropout if self.training else 0.0
        tokens = add_with_dropout(tokens, self.attention_out(attended), rate)
        hidden = F.gelu(self.expand(self.feed_forward_norm(tokens)))
        return add_with_dropout(tokens, self.contract(hidden), rate)


@cache
def _compiled(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return torch.compile(method)


def _any_length(tokens: Tensor) -> Tensor:
    torch._dynamo.maybe_mark_dynamic(tokens, 0)
    return tokens
