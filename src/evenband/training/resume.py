"""The state that a run resumes from: weights, optimiser and step, in one atomic file.

Tensors are stored whole and by name, so the file does not depend on the number of processes.
"""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from evenband.errors import EvenbandError
from evenband.models.checkpoint import load_tensor, save_tensors, stored_shapes
from evenband.training.processes import ProcessGroup
from evenband.training.scaling import gathered, is_sharded, laid_out_like

STATE = "state.safetensors"


def save_together(
    path: Path, tensors: Mapping[str, Tensor], step: int, processes: ProcessGroup
) -> None:
    """The leader writes. Shards are gathered to its host one tensor at a time."""
    whole = {}
    for name, tensor in tensors.items():
        values = gathered(tensor)
        if processes.is_leader:
            whole[name] = values.cpu() if is_sharded(tensor) else values
    processes.lead(save_tensors, path, whole, step)


def save_state(
    folder: Path,
    module: nn.Module,
    optimizer: torch.optim.Optimizer,
    step: int,
    processes: ProcessGroup,
) -> None:
    tensors = {f"module.{name}": tensor for name, tensor in module.state_dict().items()}
    for name, parameter in module.named_parameters():
        # A branch that no batch has used yet has no moments.
        for key, tensor in sorted(optimizer.state.get(parameter, {}).items()):
            tensors[f"{key}.{name}"] = tensor
    save_together(folder / STATE, tensors, step, processes)


@torch.no_grad()
def restore_state(folder: Path, module: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    """Read one tensor at a time, so that no second copy of a large model is ever held."""
    path, own = folder / STATE, module.state_dict()
    shapes = stored_shapes(path)
    for name, tensor in own.items():
        if shapes.get(f"module.{name}") != tensor.shape:
            raise EvenbandError(
                f"{path} is of another model: its {name} is missing or of another size. "
                "Restore the file, or start again with --overwrite."
            )
        tensor.copy_(laid_out_like(tensor, load_tensor(path, f"module.{name}")))
    module.load_state_dict(own)  # for its hooks; each tensor is copied onto itself
    for name, parameter in module.named_parameters():
        if f"step.{name}" in shapes:
            optimizer.state[parameter] = {
                "step": load_tensor(path, f"step.{name}").to(parameter.device, copy=True),
                **{
                    key: laid_out_like(parameter, load_tensor(path, f"{key}.{name}"))
                    for key in ("exp_avg", "exp_avg_sq")
                },
            }
