"""Evaluation under harder conditions: fewer labels, or channels missing at test time."""

import copy
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from evenband.api.evaluation import Evaluation
from evenband.api.job import Job
from evenband.api.models import Model
from evenband.api.suites.suite import CellSettings
from evenband.data.splits import Fold, Subset
from evenband.data.windows import Montage, Windows
from evenband.evaluation.fitting import Fitted
from evenband.models.channels import restricted
from evenband.models.encoder import Encoder

_FEWEST_IN_A_CLASS = 4  # so that a setting can still be chosen on held-out windows


class Trial(Evaluation):
    """One task. `under` gives it the conditions of one cell, and shares its windows."""

    dropped = 0.0
    kept: list[Fitted] | None = None
    size: dict[str, Any]

    def under(self, setup: CellSettings, job: Job, kept: list[Fitted] | None) -> Self:
        """Trials that are given one list as `kept` test the decoders that the first one fits."""
        trial = copy.copy(self)
        trial.job, trial.mode, trial.dropped, trial.kept = (
            job,
            setup.mode,
            setup.drop_channels,
            kept,
        )
        if setup.labelled < 1:
            table = self.windows.table
            trial.folds = [fewer_labels(f, table, setup.labelled, job.seed) for f in self.folds]
        return trial

    def fits(self, model: Model, job: Job) -> Iterator[Fitted]:
        if self.kept == []:
            self.kept += super().fits(model, job)
        for fold, fitted in zip(self.folds, self.kept or super().fits(model, job), strict=True):
            if fold is self.folds[0]:
                self.size = cost(fitted.decoder.encoder, self.windows)
            if self.dropped:
                tested = self.windows[fold.rows(self.windows.table, "test")]
                tested = without_channels(tested, self.dropped, job.seed)
                logits = fitted.decoder.window_logits(tested, job.runtime)
                fitted = fitted._replace(test_logits=logits)
            yield fitted

    def predictions(self, model: Model, seed: int) -> pd.DataFrame:
        predictions, table = super().predictions(model, seed), self.windows.table
        n_labelled = [
            len(fold.rows(table, "train")) + len(fold.rows(table, "validation"))
            for fold in self.folds
        ]
        predictions.attrs["size"] = self.size | {"n_labelled": float(np.mean(n_labelled))}
        return predictions


@dataclass(frozen=True)
class PartlyLabelled(Fold):
    """Outside the test group, only the rows `labelled` may be used."""

    labelled: np.ndarray = field(default_factory=lambda: np.empty(0, int), compare=False)

    def rows(self, table: pd.DataFrame, part: Subset) -> np.ndarray:
        rows = super().rows(table, part)
        return rows if part == "test" else np.intersect1d(rows, self.labelled)


def fewer_labels(fold: Fold, table: pd.DataFrame, share: float, seed: int) -> Fold:
    order = np.random.default_rng([seed, 1]).permutation(len(table))
    kept = []
    for rows in (fold.rows(table, "train"), fold.rows(table, "validation")):
        shuffled = rows[order[rows].argsort()]
        for places in table.iloc[shuffled].groupby("label").indices.values():
            kept.append(shuffled[places[: max(round(share * len(places)), _FEWEST_IN_A_CLASS)]])
    return PartlyLabelled(**asdict(fold), labelled=np.concatenate(kept))


def without_channels(windows: Windows, share: float, seed: int) -> Windows:
    """Each recording loses its own random `share` of its channels, and keeps one at least."""
    kept: dict[int, np.ndarray] = {}
    montages: dict[Montage, int] = {}
    numbers = np.empty(len(windows), int)
    for signal, rows in windows.table.groupby(windows.places[:, 0]).indices.items():
        montage = windows.montages[windows.table["montage"].iat[rows[0]]]
        n_channels, random = len(montage.ch_names), np.random.default_rng([seed, 2, signal])
        n_dropped = min(math.floor(share * n_channels + random.random()), n_channels - 1)
        kept[signal] = random.permutation(n_channels) >= n_dropped
        numbers[rows] = montages.setdefault(
            restricted(montage, kept[signal].tolist()), len(montages)
        )

    def read(signal: int, start: int, n_times: int) -> np.ndarray:
        return windows.reader(signal, start, n_times)[kept[signal]]

    table = windows.table.assign(montage=numbers)
    return replace(windows, table=table, montages=list(montages), reader=read)


def cost(encoder: Encoder, windows: Windows) -> dict[str, Any]:
    """Parameters, and the FLOPs of products and convolutions for a window of the usual montage."""
    parameters = list((encoder.cpu() if encoder.needs_cpu else encoder).parameters())
    if not parameters:
        return {"parameters": None, "flops": None}
    montage = windows.table["montage"].mode()[0]
    first = np.flatnonzero(windows.table["montage"] == montage)[:1]
    signal = torch.from_numpy(windows.read(first)).to(parameters[0].device)
    # torch counts no fused kernel. Gradients and plain attention avoid all of them but oneDNN's.
    has_onednn = torch.backends.mkldnn.is_available()
    formulas = {torch.ops.mkldnn._linear_pointwise: _linear_flops} if has_onednn else {}
    count = FlopCounterMode(display=False, custom_mapping=formulas)
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), count:
        encoder.eval().encode(signal.requires_grad_(), windows.montages[montage])
    return {"parameters": sum(p.numel() for p in parameters), "flops": count.get_total_flops()}


def _linear_flops(rows: torch.Size, weight: torch.Size, *_: Any, **__: Any) -> int:
    return 2 * math.prod(rows) * weight[0]
