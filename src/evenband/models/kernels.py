"""Tensor operations, each by the fastest route that torch has for the device."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

_CAPABILITIES = torch.cpu.get_capabilities()
# torch multiplies fp32 with MKL, which reaches half of oneDNN's rate on AMD's AVX-512.
_ONEDNN_IS_FASTER = bool(
    torch.backends.mkldnn.is_available()
    and _CAPABILITIES.get("avx512_f")
    and "AMD" in _CAPABILITIES.get("cpu_name", "")
)
_HAS_NO_VNNI = not _CAPABILITIES.get("avx512_vnni")  # then sums of 8-bit inputs could overflow
_MIN_ONEDNN_PRODUCTS = 2**22
_SCORES_IN_CACHE = 2**20
_MAX_SHORT_ROW = 256
_MAX_KEPT_TOKENS_PER_HEAD_WIDTH = 16  # past this, attention weights outweigh a block's other state
# Not cuDNN's, which builds a plan for each new shape.
_CUDA_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """From the host to `device`, without waiting for the work that a CUDA device has queued."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if (
        _ONEDNN_IS_FASTER
        and _is_plain_cpu(rows)
        and rows.dtype == weight.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and rows.numel() * len(weight) >= _MIN_ONEDNN_PRODUCTS
    ):
        return _OneDnnLinear.apply(rows, weight, bias)
    return F.linear(rows, weight, bias)


class Linear(nn.Linear):
    _packed: object = None

    def forward(self, rows: Tensor) -> Tensor:
        if self._packed is None:
            return linear(rows, self.weight, self.bias)
        return torch.ops.quantized.linear_dynamic(rows, self._packed, _HAS_NO_VNNI)


def has_int8() -> bool:
    return hasattr(torch, "quantize_per_channel") and hasattr(torch.ops.quantized, "linear_dynamic")


@contextmanager
def in_int8(layers: Sequence[Linear]) -> Iterator[None]:
    """These layers multiply in 8 bits meanwhile, on a CPU and without gradients."""
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # torch plans to move them
        for layer in layers:
            steps = layer.weight.abs().amax(1).double().clamp(min=1e-12) / 127
            zeros = torch.zeros_like(steps, dtype=torch.long)
            weight = torch.quantize_per_channel(layer.weight, steps, zeros, 0, torch.qint8)
            layer._packed = torch.ops.quantized.linear_prepack(weight, layer.bias)
    try:
        yield
    finally:
        for layer in layers:
            layer._packed = None


def add_with_dropout(residual: Tensor, update: Tensor, rate: float) -> Tensor:
    """`residual + dropout(update)`."""
    if not rate:
        return residual + update
    if not _is_plain_cpu(update):
        return residual + F.dropout(update, rate)
    # torch draws a CPU mask one number at a time; this takes four from each 64 random bits.
    seed = int(torch.randint(2**62, ()))
    bits = np.random.SFC64(seed).random_raw(-(-update.numel() // 4)).view(np.uint16)
    keep = torch.from_numpy((bits[: update.numel()] >= round(rate * 2**16)).view(np.uint8))
    kept = update * keep.view_as(update).to(update.dtype)
    return torch.add(residual, kept, alpha=1 / (1 - rate))


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """FAME's equation 33, on three tensors of `(n_windows, n_heads, n_tokens, head_width)`."""
    if _is_plain_cpu(query) and query.dtype == torch.bfloat16:
        return _BatchedAttention.apply(query, key, value)
    if query.is_cuda:
        with sdpa_kernel(_CUDA_ATTENTION):
            return F.scaled_dot_product_attention(query, key, value)
    return F.scaled_dot_product_attention(query, key, value)


def _is_plain_cpu(tensor: Tensor) -> bool:
    """Compilers, exporters and `torch.func` are given standard operations only."""
    return tensor.is_cpu and not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
    )


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(rows, weight)
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = context.saved_tensors
        of_rows, of_weight, of_bias = context.needs_input_grad
        flat = gradient.reshape(-1, len(weight)).contiguous()
        return (
            linear(flat, weight.T).view(rows.shape) if of_rows else None,
            linear(flat.T, rows.reshape(len(flat), -1).contiguous().T) if of_weight else None,
            flat.sum(0) if of_bias else None,
        )


class _BatchedAttention(torch.autograd.Function):
    """The fused CPU kernel gains nothing from bf16 instructions, and batched products do.

    Heads are taken a few at a time, so that their scores stay in the cache.
    """

    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        query, key, value = (part.flatten(0, 1).contiguous() for part in inputs)
        _, n_tokens, width = query.shape
        keep = any(context.needs_input_grad) and n_tokens <= _MAX_KEPT_TOKENS_PER_HEAD_WIDTH * width
        output, kept = torch.empty_like(value), []
        for heads in _few_heads(query):
            weights = _weights(query[heads], key[heads])
            torch.bmm(weights, value[heads], out=output[heads])
            kept += [weights] * keep
        context.save_for_backward(query, key, value, *kept)
        return output.view(inputs[2].shape)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        query, key, value, *kept = context.saved_tensors
        of_output, scale = gradient.flatten(0, 1).contiguous(), query.shape[-1] ** -0.5
        of_query, of_key, of_value = results = [torch.empty_like(query) for _ in range(3)]
        for number, heads in enumerate(_few_heads(query)):
            weights = kept[number] if kept else _weights(query[heads], key[heads])
            torch.bmm(weights.mT, of_output[heads], out=of_value[heads])
            of_weights = of_output[heads] @ value[heads].mT
            of_scores = torch._softmax_backward_data(of_weights, weights, -1, weights.dtype)
            of_query[heads].baddbmm_(of_scores, key[heads], beta=0, alpha=scale)
            of_key[heads].baddbmm_(of_scores.mT, query[heads], beta=0, alpha=scale)
        return tuple(result.view(gradient.shape) for result in results)


def _few_heads(query: Tensor) -> list[slice]:
    size = max(torch.get_num_threads(), _SCORES_IN_CACHE // query.shape[1] ** 2)
    return [slice(first, first + size) for first in range(0, len(query), size)]


def _weights(query: Tensor, key: Tensor) -> Tensor:
    n_heads, n_tokens, width = query.shape
    scores = query.new_empty(n_heads, n_tokens, n_tokens)
    scores.baddbmm_(query, key.mT, beta=0, alpha=width**-0.5)
    if n_tokens > _MAX_SHORT_ROW:
        return scores.softmax(-1)
    # The bf16 kernel ends each row one number at a time, which is most of a short row's cost.
    return scores.copy_(scores.float().softmax(-1))
