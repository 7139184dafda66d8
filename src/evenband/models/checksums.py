"""Telling tensors apart by their bytes."""

from collections.abc import Mapping

import torch
import xxhash
from torch import Tensor

from evenband.storage import digest


def tensor_checksum(tensor: Tensor) -> str:
    values = tensor.detach().cpu().contiguous().reshape(-1)
    return xxhash.xxh3_64_hexdigest(values.view(torch.uint8).numpy().data)


def weights_digest(tensors: Mapping[str, Tensor]) -> str:
    return digest({name: tensor_checksum(tensor) for name, tensor in tensors.items()})
