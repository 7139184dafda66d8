"""The pre-norm transformer of FAME's equations 30-36, on packed tokens.

Tokens of every window in a batch lie end to end in one `(n_tokens, width)` matrix. Linear layers
then run as one large product whatever the mix of montages, and no channel is padded.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from evenband.models.kernels import Linear, add_with_dropout, attend, moved

Shapes = Sequence[tuple[int, int]]
"""`(n_windows, tokens per window)` of each group in the packed matrix."""

_WIDEST_FLASH_HEAD = 256


class Ragged(NamedTuple):
    """Where each window's tokens start, for one call of attention over windows of any length."""

    starts: Tensor
    longest: int

    @classmethod
    def of(cls, shapes: Shapes, n_tokens: int, device: torch.device) -> Self:
        """Tokens past the last window form one of their own. Sizes are rounded up, to recur."""
        counts, lengths = zip(*shapes, strict=True)
        ends = np.repeat(lengths, counts).cumsum()
        starts = np.full(1 + 2 ** len(ends).bit_length(), n_tokens, np.int32)
        starts[: 1 + len(ends)] = 0, *ends
        longest = 2 ** int(np.diff(starts).max() - 1).bit_length()
        return cls(moved(torch.from_numpy(starts), device), longest)


def can_be_ragged(tokens: Tensor, blocks: Any) -> bool:
    """Whether flash attention serves: it needs bf16 on a GPU, and heads of certain widths."""
    head_width = tokens.shape[1] // blocks[0].heads
    is_bf16 = tokens.is_cuda and torch.is_autocast_enabled("cuda")
    return is_bf16 and head_width % 8 == 0 and head_width <= _WIDEST_FLASH_HEAD


def through(blocks: Any, tokens: Tensor, shapes: Shapes | Ragged) -> Tensor:
    if not isinstance(shapes, Ragged) and len(shapes) > 1 and can_be_ragged(tokens, blocks):
        shapes = Ragged.of(shapes, len(tokens), tokens.device)
    for block in blocks:
        tokens = block(tokens, shapes)
    return tokens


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

    def forward(self, tokens: Tensor, shapes: Shapes | Ragged) -> Tensor:
        if self.recompute and self.training:
            return checkpoint(self._forward, tokens, shapes, use_reentrant=False)
        return self._forward(tokens, shapes)

    def _forward(self, tokens: Tensor, shapes: Shapes | Ragged) -> Tensor:
        if not (self.compiled and self.training):
            return self._after(tokens, self._attention(self._before(tokens), shapes))
        # Only attention knows of windows. What surrounds it has one size that varies, the number
        # of tokens, so it is compiled once for all layers and montages.
        attended = self._attention(_compiled(Block._before)(self, _any_length(tokens)), shapes)
        return _compiled(Block._after)(self, tokens, _any_length(attended))

    def _before(self, tokens: Tensor) -> Tensor:
        return self.query_key_value(self.attention_norm(tokens))

    def _attention(self, projected: Tensor, shapes: Shapes | Ragged) -> Tensor:
        if isinstance(shapes, Ragged):
            from torch.nn.attention.varlen import varlen_attn

            query, key, value = projected.unflatten(1, (3, self.heads, -1)).unbind(1)
            starts, longest = shapes
            attended: Any = varlen_attn(query, key, value, starts, starts, longest, longest)
            return attended.flatten(1)
        sizes = [n_windows * length for n_windows, length in shapes]
        groups = projected.split(sizes) if len(sizes) > 1 else [projected]
        width = projected.shape[-1] // 3
        mixed = []
        for group, (_, length) in zip(groups, shapes, strict=True):
            parts = group.view(-1, length, 3, self.heads, width // self.heads).unbind(2)
            query, key, value = (part.transpose(1, 2) for part in parts)
            heads = attend(query, key, value, recurs=self.training and len(shapes) == 1)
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
