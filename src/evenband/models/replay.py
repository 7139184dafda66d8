"""Training a stack of blocks through CUDA graphs: two launches a step, in place of hundreds."""

import copy
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor, nn

from evenband.models.transformer import Ragged, Shapes, can_be_ragged, through

_MOST_GRAPHS = 24
_SIZES_AN_OCTAVE = 8


class Replayed:
    """`through(blocks, ...)`, recorded once for each size of batch.

    A batch of several montages is padded to one of a few sizes, so that graphs recur. The weights
    must stay where they are, and their gradients be dropped between steps.
    """

    def __init__(self, blocks: nn.ModuleList) -> None:
        self.blocks, self.is_busy = blocks, False
        self._graphs: dict[Hashable, _Graph] = {}
        self._pool = torch.cuda.graph_pool_handle()  # one graph runs at a time
        self._stream = torch.cuda.Stream()

    def __call__(self, tokens: Tensor, shapes: Shapes) -> Tensor:
        is_ragged = len(shapes) > 1 and can_be_ragged(tokens, self.blocks)
        size = _padded(len(tokens)) if is_ragged else len(tokens)
        layout = Ragged.of(shapes, size, tokens.device) if is_ragged else tuple(shapes)
        key = (size, len(layout.starts), layout.longest) if isinstance(layout, Ragged) else layout
        may_record = len(self._graphs) < _MOST_GRAPHS and (is_ragged or len(shapes) == 1)
        if self.is_busy or not (key in self._graphs or may_record):
            return through(self.blocks, tokens, shapes)
        if key not in self._graphs:
            blank = tokens.new_zeros(size, tokens.shape[1])
            self._graphs[key] = _Graph(self.blocks, blank, layout, self._pool, self._stream)
        graph = self._graphs[key]
        if isinstance(layout, Ragged) and isinstance(graph.layout, Ragged):
            graph.layout.starts.copy_(layout.starts)
        return _Replay.apply(tokens, graph, self)


class _Graph:
    def __init__(
        self,
        blocks: nn.ModuleList,
        tokens: Tensor,
        layout: Shapes | Ragged,
        pool: Any,
        stream: torch.cuda.Stream,
    ) -> None:
        self.weights = list(blocks.parameters())
        self.tokens, self.of_output, self.layout = tokens, torch.zeros_like(tokens), layout
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        # New leaves on the same memory: the old ones' history may belong to another stream.
        twin = copy.deepcopy(blocks, {id(w): nn.Parameter(w.detach()) for w in self.weights})
        leaves = [tokens.detach().requires_grad_(), *twin.parameters()]
        is_mixed = torch.is_autocast_enabled("cuda")

        def forward() -> Tensor:
            with torch.autocast("cuda", torch.bfloat16, is_mixed, cache_enabled=False):
                return through(twin, leaves[0], layout)

        # Other threads are pinning the next batches meanwhile.
        how = {"pool": pool, "stream": stream, "capture_error_mode": "thread_local"}
        with torch.random.fork_rng([tokens.device]), torch.autocast("cuda", enabled=False):
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):  # compiling and planning cannot be recorded
                torch.autograd.grad(forward(), leaves, self.of_output)
            with torch.cuda.graph(self.forward, **how):
                output = forward()
            with torch.cuda.graph(self.backward, **how):
                self.of_tokens, *self.of_weights = torch.autograd.grad(
                    output, leaves, self.of_output
                )
        self.output = output.detach()


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tokens: Tensor, graph: _Graph, owner: Replayed) -> Tensor:
        context.graph, context.owner, owner.is_busy = graph, owner, True
        graph.tokens[: len(tokens)].copy_(tokens)
        graph.forward.replay()
        return graph.output[: len(tokens)].clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        graph, context.owner.is_busy = context.graph, False
        graph.of_output[: len(gradient)].copy_(gradient)
        graph.of_output[len(gradient) :].zero_()
        graph.backward.replay()
        for weight, found in zip(graph.weights, graph.of_weights, strict=True):
            weight.grad = found if weight.grad is None else weight.grad + found
        return graph.of_tokens[: len(gradient)], None, None


def _padded(n_tokens: int) -> int:
    step = max(64, 2 ** (n_tokens.bit_length() - 1) // _SIZES_AN_OCTAVE)
    return -(-n_tokens // step) * step
