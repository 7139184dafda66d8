"""The default probe: a ridge regression on each view of the features, stacked into one layer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from evenband.evaluation.readout import Readout, ReadoutSettings
from evenband.evaluation.ridge import LinearFit
from evenband.evaluation.stacking import shares_of, stack
from evenband.models.encoder import Encoder
from evenband.models.pooling import View
from evenband.training.runtime import CPU


class Probed(NamedTuple):
    """One view of one encoder, with its own probe."""

    name: str
    encoder: Encoder
    view: View
    fit: LinearFit
    tested: np.ndarray  # the test rows' logits


class Stack(NamedTuple):
    """The probes that have a weight."""

    probes: list[Probed]
    weights: np.ndarray
    shares: np.ndarray
    loss: float  # on the held-out rows

    @classmethod
    def of(cls, probes: Sequence[Probed], held_out_labels: np.ndarray) -> "Stack":
        logits = np.stack([probe.fit.held_out for probe in probes])
        known = np.isfinite(logits).all((0, 2))
        weights, loss = stack(logits[:, known], held_out_labels[known])
        kept = np.flatnonzero(weights).tolist()
        shares = shares_of(weights, logits[:, known])
        return cls([probes[place] for place in kept], weights[kept], shares[kept], loss)

    @property
    def tested(self) -> np.ndarray:
        return np.tensordot(self.weights, [probe.tested for probe in self.probes], 1).astype("f4")

    def chosen(self) -> dict[str, dict[str, float]]:
        """Each probe's share, and its strength."""
        names = [f"{probe.name} {probe.view}".strip() for probe in self.probes]
        return {
            "shares": dict(zip(names, self.shares.tolist(), strict=True)),
            "strengths": {n: p.fit.strength for n, p in zip(names, self.probes, strict=True)},
        }

    def share_of_each_model(self) -> dict[str, float]:
        shares = pd.Series(self.shares, [p.name for p in self.probes])
        return shares.groupby(level=0).sum().to_dict()

    def readout(self, views: Sequence[View]) -> Readout:
        """One linear layer over the probes' features, which `views` give end to end."""
        fits = [probe.fit for probe in self.probes]
        weighted = list(zip(self.weights, fits, strict=True))
        state: dict[str, Any] = {
            "centre": np.concatenate([fit.centre for fit in fits]),
            "sharpness": np.ones(()),
            "linear.weight": np.hstack([factor * fit.weight for factor, fit in weighted]),
            "linear.bias": sum(factor * fit.bias for factor, fit in weighted),
        }
        n_classes, n_features = state["linear.weight"].shape
        settings = ReadoutSettings(views=tuple(views), n_features=n_features, n_classes=n_classes)
        with CPU.seeded(0):
            readout = Readout(settings)
        readout.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
        return readout.eval()
