"""Tensor operations, each by the fastest route that torch has for the device."""

import torch
from torch import Tensor


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """From the host to `device`, without waiting for the work that a CUDA device has queued."""
    return tensor.to(device, non_blocking=device.type == "cuda")
