"""The one step loop, shared by pretraining, fine-tuning and the papers' probes."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from evenband.errors import EvenbandError
from evenband.training.failures import explaining_failures
from evenband.training.processes import MicroBatch
from evenband.training.runtime import Runtime
from evenband.training.scaling import Replica, deterministic, gathered, is_sharded, tune
from evenband.training.schedule import Schedule

Losses = dict[str, Tensor]


class NonFiniteLoss(EvenbandError):
    """Raised before the update, so the weights are still those of the step before."""


def make_optimizer(module: nn.Module, schedule: Schedule) -> torch.optim.AdamW:
    """Biases, gains and the mask token are not decayed."""
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": schedule.weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, schedule.learning_rate, schedule.betas, fused=True)


def train(
    module: nn.Module,
    losses_of: Callable[[Any], Losses],
    optimizer: torch.optim.AdamW,
    schedule: Schedule,
    steps: range,
    runtime: Runtime,
    seed: int,
    parts_at: Callable[[int], Sequence[MicroBatch[Any]]] | None = None,
) -> Iterator[dict[str, float]]:
    """Take `steps`, minimising `losses_of(...)["loss"]`, and yield a record after each.

    `parts_at(step)` gives this process's micro-batches, and a step's losses are the sums of
    `losses_of(content)` over the parts of all processes. Without it, they are `losses_of(step)`,
    and every process works alone. Dropout follows from the seed and the step, so a run can
    resume at any step.
    """
    if runtime.precision == "int8":
        raise EvenbandError("--precision int8 only runs a frozen model. Leave it out to train one.")
    runtime = runtime if parts_at else runtime.alone()
    processes, parameters = runtime.processes, list(module.parameters())
    with explaining_failures(schedule.accumulate, runtime), deterministic(schedule.deterministic):
        if not is_sharded(parameters[0]):
            tune(module, schedule, steps.stop, runtime)
        replica = Replica(module, runtime)
        for step in steps:
            started = time.perf_counter()
            parts = parts_at(step) if parts_at else [MicroBatch(step)]
            waited = time.perf_counter() - started
            if not module.training:
                module.train()
            shares = []
            for number, (content, counts) in enumerate(parts):
                with replica.exchanging(is_last=number == len(parts) - 1):
                    with runtime.seeded(seed, step, number, processes.rank), runtime.autocast():
                        losses = replica(partial(losses_of, content))
                    # Gradients are averaged over the processes, and the parts are to be summed.
                    (losses["loss"] * (processes.size * counts)).backward()
                shares.append(MicroBatch(losses, counts))
            totals, rate = summed(shares, runtime), schedule.rate(step, steps.stop)
            totals["gradient_norm"] = _update(optimizer, parameters, totals["loss"], rate, schedule)
            for buffer in module.buffers() if processes.size > 1 else ():
                processes.follow(buffer)  # such as a batch norm's statistics
            record = as_numbers(totals)  # the step's only wait for the device
            if not math.isfinite(record["loss"] + record["gradient_norm"]):
                raise NonFiniteLoss(
                    f"The loss is not finite at step {step + 1}. Lower `learning_rate`."
                )
            timing = {"seconds": time.perf_counter() - started, "waited": waited}
            yield {"step": step + 1, **record, "learning_rate": rate, **timing}


def summed(shares: Sequence[MicroBatch[Losses]], runtime: Runtime) -> Losses:
    """Each loss, summed over the parts of all processes."""
    with torch.no_grad():
        rows = [torch.stack(list(losses.values())) * counts for losses, counts in shares]
        totals = runtime.processes.sum(torch.stack(rows).sum(0))
    return dict(zip(shares[0].content, totals, strict=True))


def as_numbers(values: Mapping[str, Tensor]) -> dict[str, float]:
    return dict(zip(values, torch.stack(list(values.values())).tolist(), strict=True))


def _update(
    optimizer: Any, parameters: list[nn.Parameter], loss: Tensor, rate: float, schedule: Schedule
) -> Tensor:
    """Clip and step, unless the loss or the gradient is not finite. Returns the gradient's norm."""
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    norm = gathered(nn.utils.get_total_norm(gradients))
    is_bad = ~(loss.detach() + norm).isfinite()
    excess = (norm / (schedule.clip or math.inf)).clamp(min=1)
    for group in optimizer.param_groups:
        group["lr"] = rate
    if norm.device.type in ("cpu", "cuda"):
        # As for torch's GradScaler, the fused kernel divides and skips without asking the host.
        optimizer.grad_scale, optimizer.found_inf = excess, is_bad.float()
        optimizer.step()
    elif not is_bad:
        for gradient in gradients:
            gradient.div_(excess)
        optimizer.step()
    optimizer.zero_grad()
    return norm
