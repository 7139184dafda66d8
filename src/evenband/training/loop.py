"""The one step loop, shared by pretraining, fine-tuning and the papers' probes."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from evenband.errors import EvenbandError
from evenband.models.encoder import Settings
from evenband.training.runtime import Runtime

Share = Annotated[float, Field(ge=0, lt=1)]


class Schedule(Settings):
    """AdamW with a linear warm-up and a cosine decay. `steps`, if set, wins over `epochs`."""

    steps: int | None = Field(None, gt=0)
    epochs: float = Field(10, gt=0)
    batch_size: int = Field(64, gt=0)
    learning_rate: float = Field(1e-3, gt=0)
    final_learning_rate: float = Field(1e-5, ge=0)
    warmup: Share = 0.05  # of all steps
    betas: tuple[Share, Share] = (0.9, 0.95)
    weight_decay: float = Field(0.05, ge=0)
    clip: float = Field(1.0, ge=0)  # of the gradient's norm; 0 for none

    def rate(self, step: int, n_steps: int) -> float:
        n_warm = round(self.warmup * n_steps)
        if step < n_warm:
            return self.learning_rate * (step + 1) / n_warm
        floor = min(self.final_learning_rate, self.learning_rate)
        cosine = (1 + math.cos(math.pi * (step - n_warm) / (n_steps - n_warm))) / 2
        return floor + (self.learning_rate - floor) * cosine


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
    losses_at: Callable[[int], dict[str, Tensor]],
    optimizer: torch.optim.Optimizer,
    schedule: Schedule,
    steps: range,
    runtime: Runtime,
    seed: int,
) -> Iterator[dict[str, float]]:
    """Take `steps`, minimising `losses_at(step)["loss"]`, and yield a record after each.

    Masks and dropout follow from the seed and the step, so a run can resume at any step.
    """
    parameters = list(module.parameters())
    for step in steps:
        started = time.perf_counter()
        rate = schedule.rate(step, steps.stop)
        for group in optimizer.param_groups:
            group["lr"] = rate
        if not module.training:
            module.train()
        with runtime.seeded(seed, step), runtime.autocast():
            losses = losses_at(step)
        losses["loss"].backward()
        norm = nn.utils.clip_grad_norm_(parameters, schedule.clip or math.inf, foreach=True)
        *values, gradient_norm = torch.stack([*losses.values(), norm]).tolist()
        record = dict(zip(losses, values, strict=True))
        if not math.isfinite(record["loss"] + gradient_norm):
            raise NonFiniteLoss(
                f"The loss is not finite at step {step + 1}. Lower `learning_rate`."
            )
        optimizer.step()
        optimizer.zero_grad()
        seconds = time.perf_counter() - started
        yield {"step": step + 1, **record, "learning_rate": rate, "seconds": seconds}
