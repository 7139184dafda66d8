"""Evaluation under harder conditions: fewer labels, or channels missing at test time."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from evenband.data.splits import Fold, Subset
from evenband.data.target import strata
from evenband.data.windows import Windows
from evenband.decoding.embedder import Embedder
from evenband.training.inference import needs_cpu

_FEWEST_IN_A_CLASS = 4  # so that a setting can still be chosen on held-out windows


@dataclass(frozen=True)
class PartlyLabelled(Fold):
    """Outside the test group, only the rows `labelled` may be used."""

    labelled: np.ndarray = field(default_factory=lambda: np.empty(0, int), compare=False)

    def rows(self, table: pd.DataFrame, part: Subset) -> np.ndarray:
        rows = super().rows(table, part)
        return rows if part == "test" else np.intersect1d(rows, self.labelled)


def fewer_labels(fold: Fold, table: pd.DataFrame, share: float, seed: int) -> Fold:
    order = np.random.default_rng([seed, 1]).permutation(len(table))
    kept, kinds = [], strata(table)
    for rows in (fold.rows(table, "train"), fold.rows(table, "validation")):
        shuffled = rows[order[rows].argsort()]
        for places in kinds.iloc[shuffled].groupby(kinds).indices.values():
            kept.append(shuffled[places[: max(round(share * len(places)), _FEWEST_IN_A_CLASS)]])
    return PartlyLabelled(**asdict(fold), labelled=np.concatenate(kept))


def without_channels(windows: Windows, share: float, seed: int) -> Windows:
    """Each recording loses its own random `share` of its channels, and keeps one at least."""
    lost: dict[int, list[str]] = {}
    for recording, rows in windows.table.groupby("fingerprint").indices.items():
        names = np.array(windows[rows].ch_names)
        random = np.random.default_rng([seed, 2, int(recording, 16)])
        n_dropped = min(math.floor(share * len(names) + random.random()), len(names) - 1)
        lost |= dict.fromkeys(
            rows.tolist(), names[random.permutation(len(names)) < n_dropped].tolist()
        )
    return windows.without(lost)


def cost(module: Embedder, windows: Windows) -> tuple[int | None, int | None]:
    """Parameters, and the FLOPs of products and convolutions for a window of the usual montage."""
    parameters = list((module.cpu() if needs_cpu(module) else module).parameters())
    if not parameters:
        return None, None
    montage = windows.table["montage"].mode()[0]
    first = np.flatnonzero(windows.table["montage"] == montage)[:1]
    signal = torch.from_numpy(windows.read(first)).to(parameters[0].device)
    # torch counts no fused kernel. Gradients and plain attention avoid all of them but oneDNN's.
    has_onednn = torch.backends.mkldnn.is_available()
    formulas = {torch.ops.mkldnn._linear_pointwise: _linear_flops} if has_onednn else {}
    count = FlopCounterMode(display=False, custom_mapping=formulas)
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), count:
        module.eval()(signal.requires_grad_(), windows.montages[montage])
    return sum(p.numel() for p in parameters), count.get_total_flops()


def _linear_flops(rows: torch.Size, weight: torch.Size, *_: Any, **__: Any) -> int:
    return 2 * math.prod(rows) * weight[0]
