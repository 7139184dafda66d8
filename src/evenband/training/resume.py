"""The state that a run resumes from: weights, optimiser and step, in one atomic file."""

from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor, nn

from evenband.models.checkpoint import load_strictly, load_tensors, save_tensors, saved_step

STATE = "state.safetensors"


def save_state(
    folder: Path, module: nn.Module, optimizer: torch.optim.Optimizer, step: int
) -> None:
    tensors = {f"module.{name}": tensor for name, tensor in module.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.{index}.{name}": tensor for name, tensor in moments.items()}
    save_tensors(folder / STATE, tensors, step)


def restore_state(folder: Path, module: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """The number of steps already taken."""
    step = saved_step(folder / STATE)
    if step:
        load_strictly(module, folder / STATE, "module.")
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in load_tensors(folder / STATE, "optimizer.").items():
            index, name = key.split(".")
            state[int(index)][name] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(state)})
    return step
