"""Low-rank adaptation (LoRA; Hu et al. 2021, arXiv 2106.09685) of any encoder's transformer."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import Field
from torch import Tensor, nn
from torch.nn.utils import parametrize

from evenband.errors import EvenbandError, require
from evenband.models.encoder import Encoder
from evenband.settings import Settings

_ATTENTION = re.compile("attn|attention|qkv|query", re.I)
_MATRICES = re.compile(r"(\w+_proj_)?weight")  # with those of `nn.MultiheadAttention`


class Lora(Settings):
    """A matrix W becomes W + (alpha / rank) B A, where B and A have `rank` columns and rows."""

    rank: int = Field(8, gt=0, le=1024)
    alpha: float = Field(16, gt=0)


def check_adaptable(encoder: Encoder) -> None:
    if encoder.supervised or not _matrices(encoder):
        raise EvenbandError(
            f"LoRA adapts the blocks of a pretrained transformer, and this {encoder.kind} model "
            "has none. Use --mode finetune for it."
        )
    require("peft", "lora")


@contextmanager
def low_rank(encoder: Encoder, settings: Lora, pretrained: Encoder) -> Iterator[None]:
    """Inside, `encoder` learns through factors. Afterwards they are merged into plain weights.

    It is `pretrained.for_finetuning()`, and what that drew afresh stays trainable too.

    peft's own layers add their update when they are called, which code that reads a layer's
    `weight` never does: LaBraM's attention, and torch's fused transformer layer. So the update is
    attached to the weight itself.
    """
    check_adaptable(encoder)
    matrices = _matrices(encoder)
    learned = pretrained.state_dict()
    frozen = [
        parameter.requires_grad_(False)
        for name, parameter in encoder.named_parameters()
        if parameter.requires_grad and parameter.equal(learned[name].to(parameter))
    ]
    for layer, name in matrices:
        parametrize.register_parametrization(layer, name, _Update(getattr(layer, name), settings))
    try:
        yield
    finally:
        for layer, name in matrices:
            parametrize.remove_parametrizations(layer, name, leave_parametrized=True)
        for parameter in frozen:
            parameter.requires_grad_(True)


class _Update(nn.Module):
    def __init__(self, weight: nn.Parameter, settings: Lora) -> None:
        super().__init__()
        peft = require("peft", "lora")
        base = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
        base.weight = weight
        config = peft.LoraConfig(r=settings.rank, lora_alpha=settings.alpha, target_modules=["0"])
        self.factors: Any = peft.inject_adapter_in_model(config, nn.Sequential(base))[0]

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.factors.get_delta_weight("default")


def _matrices(encoder: nn.Module) -> list[tuple[nn.Module, str]]:
    """Each linear map in a transformer block, as its layer and the name of its weight."""
    layers = dict.fromkeys(layer for block in _blocks(encoder) for layer in block.modules())
    return [
        (layer, name)
        for layer in layers
        if isinstance(layer, nn.Linear | nn.MultiheadAttention)
        for name, _ in layer.named_parameters(recurse=False)
        if _MATRICES.fullmatch(name)
    ]


def _blocks(encoder: nn.Module) -> Iterator[nn.Module]:
    """torch's transformer layers, and the members of a list of layers that hold attention."""
    for module in encoder.modules():
        if isinstance(module, nn.TransformerEncoderLayer):
            yield module
        elif isinstance(module, nn.ModuleList | nn.Sequential):
            yield from filter(_attends, module)


def _attends(block: nn.Module) -> bool:
    parts = block.named_modules()
    return any(_ATTENTION.search(f"{name} {type(part).__name__}") for name, part in parts)
