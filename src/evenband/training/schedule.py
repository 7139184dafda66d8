"""The `[training]` table of a configuration."""

import math
from typing import Annotated

from pydantic import Field

from evenband.settings import Settings

Share = Annotated[float, Field(ge=0, lt=1)]

EXECUTION = {"accumulate", "recompute", "compile", "deterministic", "shard", "tensorboard"}
"""The keys that say only how the work is done, and so may change when a run resumes."""


class Schedule(Settings):
    """AdamW with a linear warm-up and a cosine decay. `steps`, if set, wins over `epochs`."""

    steps: int | None = Field(None, gt=0)
    epochs: float = Field(10, gt=0)
    batch_size: int = Field(64, gt=0)  # of a whole step, over all processes and micro-batches
    learning_rate: float = Field(1e-3, gt=0)
    final_learning_rate: float = Field(1e-5, ge=0)
    warmup: Share = 0.05  # of all steps
    betas: tuple[Share, Share] = (0.9, 0.95)
    weight_decay: float = Field(0.05, ge=0)
    clip: float = Field(1.0, ge=0)  # of the gradient's norm; 0 for none

    accumulate: int = Field(1, gt=0)  # micro-batches that each process takes in a step
    recompute: bool = False  # activation checkpointing
    compile: bool | None = None  # by default where it pays: long runs of large models on CUDA
    deterministic: bool = False  # slower CUDA kernels that give the same bits every time

    def rate(self, step: int, n_steps: int) -> float:
        n_warm = round(self.warmup * n_steps)
        if step < n_warm:
            return self.learning_rate * (step + 1) / n_warm
        floor = min(self.final_learning_rate, self.learning_rate)
        cosine = (1 + math.cos(math.pi * (step - n_warm) / (n_steps - n_warm))) / 2
        return floor + (self.learning_rate - floor) * cosine


class PretrainingSchedule(Schedule):
    batch_tokens: int | None = Field(None, gt=0)  # channels x patches; wins over `batch_size`
    shard: bool = False  # FSDP2 in place of DDP
    tensorboard: bool = False
