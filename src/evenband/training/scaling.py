"""Ways to run a model that leave its mathematics alone: recomputed, compiled, on many processes."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from evenband.errors import EvenbandError
from evenband.models.transformer import Block
from evenband.progress import say
from evenband.training.runtime import Runtime
from evenband.training.schedule import Schedule

# Compiling takes a fixed time, which a small model or a short run never wins back.
_MIN_COMPILED_PARAMETERS = 10_000_000
_MIN_COMPILED_STEPS = 2000
_TRIAL_SHAPE = (4, 190)


class _Caller(nn.Module):
    """DDP watches only `forward`, and what is trained here may compute its loss anywhere."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        return compute()


class Replica:
    """`module` on this process. Gradients are averaged over the processes in `backward`."""

    def __init__(self, module: nn.Module, runtime: Runtime) -> None:
        self.ddp = None
        if runtime.processes.size > 1 and not is_sharded(next(module.parameters())):
            self.ddp = nn.parallel.DistributedDataParallel(
                _Caller(module),
                # BrainPro's idle branches, and the layers above the one that is fine-tuned.
                find_unused_parameters=not getattr(module, "uses_every_parameter", False),
                gradient_as_bucket_view=True,
            )

    def __call__(self, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        return self.ddp(compute) if self.ddp else compute()

    def exchanging(self, is_last: bool) -> AbstractContextManager[Any]:
        """DDP exchanges gradients once a step. FSDP does it each time, to keep only shards."""
        return self.ddp.no_sync() if self.ddp and not is_last else nullcontext()


def shard(objective: nn.Module, runtime: Runtime) -> None:
    """FSDP2: each process keeps a share of the weights, gradients and optimiser state."""
    if not _blocks(objective) or not getattr(objective, "uses_every_parameter", False):
        raise EvenbandError(
            "`shard` is for FAME, MAE and our own recipes, in which every process uses every "
            "weight in every step. Remove it: several processes then train this model with DDP."
        )
    if runtime.processes.size == 1:
        return
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard, register_fsdp_forward_method

    mesh = init_device_mesh(runtime.device.type, (runtime.processes.size,))
    for module in (*_blocks(objective), objective):
        fully_shard(module, mesh=mesh, reshard_after_forward=True)
    for method in ("loss", "example"):
        register_fsdp_forward_method(objective, method)


def is_sharded(tensor: Tensor) -> bool:
    # Not `isinstance(tensor, DTensor)`, whose import would slow every start.
    return hasattr(tensor, "full_tensor")


def gathered(tensor: Any) -> Tensor:
    """All of a tensor that may be sharded. Every process must ask at once."""
    return tensor.full_tensor() if is_sharded(tensor) else tensor


def laid_out_like(model: Any, values: Tensor) -> Tensor:
    """A copy of `values` on `model`'s device, or of the part that this process's shard holds."""
    if not is_sharded(model):
        return values.to(model.device, copy=True)
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(
        values, model.device_mesh, model.placements, src_data_rank=None
    ).clone()


def tune(module: nn.Module, schedule: Schedule, n_steps: int, runtime: Runtime) -> None:
    """Apply `recompute` and `compile`. Call it before `shard`."""
    able: list[Any] = [part for part in module.modules() if hasattr(part, "recompute")]
    if schedule.recompute and not able:
        raise EvenbandError(
            "This model has no blocks that `recompute` applies to. Remove it, and raise "
            "`accumulate` to save memory."
        )
    for part in able:
        part.recompute = schedule.recompute
    blocks = _blocks(module)
    pays = (
        runtime.device.type == "cuda"
        and n_steps >= _MIN_COMPILED_STEPS
        and sum(parameter.numel() for parameter in module.parameters()) >= _MIN_COMPILED_PARAMETERS
    )
    wanted = pays if schedule.compile is None else schedule.compile
    if schedule.compile and not blocks:
        say("`compile` applies to FAME's transformer blocks, and this model has none.")
    works = wanted and bool(blocks) and _compiles(blocks[0], runtime)
    for block in blocks:
        block.compiled = works


@contextmanager
def deterministic(wanted: bool) -> Iterator[None]:
    if not wanted or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def _blocks(module: nn.Module) -> list[Block]:
    return [part for part in module.modules() if isinstance(part, Block)]


def _compiles(block: Block, runtime: Runtime) -> bool:
    """Try a copy on made-up tokens, where neither the data nor the settings can be at fault."""
    say("Compiling the transformer's blocks.")
    trial = copy.deepcopy(block).to(runtime.device).train()
    trial.compiled = True
    size = (_TRIAL_SHAPE[0] * _TRIAL_SHAPE[1], trial.attention_out.in_features)
    tokens = torch.zeros(size, device=runtime.device, requires_grad=True)
    try:
        with warnings.catch_warnings(action="ignore"):  # the compiler's own deprecations
            with runtime.seeded(0), runtime.autocast():
                output = trial(tokens.clone(), [_TRIAL_SHAPE])
            output.backward(torch.ones_like(output))
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        say(
            f"torch.compile does not work on this machine ({type(error).__name__}: {cause}). Your "
            "data and settings are not at fault. Training goes on uncompiled, which is only slower."
        )
        return False
    return True
