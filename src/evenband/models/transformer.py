"""The pre-norm transformer of FAME's equations 30-36, on packed tokens.

Tokens of every window in a batch lie end to end in one `(n_tokens, width)` matrix. Linear layers
then run as one large product whatever the mix of montages, and no channel is padded.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

Shapes = Sequence[tuple[int, int]]
"""`(n_windows, tokens per window)` of each group in the packed matrix."""

# Past this many scores the plain product leaves the cache, and the fused kernel is better.
_MAX_MATERIALISED_SCORES = 2**24


def add_with_dropout(residual: Tensor, update: Tensor, rate: float) -> Tensor:
    """`residual + dropout(update)`."""
    if not rate:
        return residual + update
    if update.device.type != "cpu" or torch.compiler.is_compiling():
        return residual + F.dropout(update, rate)
    # torch draws a CPU mask one number at a time; this takes four from each 64 random bits.
    seed = int(torch.randint(2**62, ()))
    bits = np.random.SFC64(seed).random_raw(-(-update.numel() // 4)).view(np.uint16)
    keep = torch.from_numpy((bits[: update.numel()] >= round(rate * 2**16)).view(np.uint8))
    return torch.addcmul(
        residual, update, keep.view_as(update).to(update.dtype), value=1 / (1 - rate)
    )


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Equation 33, on `(n_windows, n_heads, n_tokens, head_width)`."""
    n_scores = query.shape[:-1].numel() * key.shape[-2]
    on_cpu_in_bf16 = query.device.type == "cpu" and query.dtype == torch.bfloat16
    if on_cpu_in_bf16 and n_scores <= _MAX_MATERIALISED_SCORES:
        # The fused CPU kernel gains nothing from bf16 instructions; batched products do.
        return (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1) @ value
    return F.scaled_dot_product_attention(query, key, value)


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
        self.query_key_value = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, round(expansion * width))
        self.contract = nn.Linear(round(expansion * width), width)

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
