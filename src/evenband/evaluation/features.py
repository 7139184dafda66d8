"""Pooled features of every window, computed once and shared by all folds."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from evenband.data.windows import Windows
from evenband.evaluation.readout import Pooling, pool
from evenband.models.encoder import Encoder
from evenband.progress import progress
from evenband.training.inference import infer
from evenband.training.runtime import Runtime

_MAX_FP32_VALUES = 2**28  # past 1 GiB, features are kept in half precision
_MAX_VALUES = 2**31  # past 4 GiB, a pooling is tried only if there is no smaller one


def extract(
    encoder: Encoder,
    windows: Windows,
    slots: Sequence[str],
    poolings: Sequence[Pooling],
    runtime: Runtime,
) -> dict[Pooling, np.ndarray]:
    """`(n_windows, n_features)` for each of the `poolings` that differs from the others."""
    features: dict[Pooling, np.ndarray] = {}

    def pooled(grid: Tensor, ch_names: Sequence[str], pooling: Pooling) -> np.ndarray:
        rows = ch_names if encoder.layout.per_channel else None
        return pool(grid, pooling, rows, slots).cpu().numpy()

    with progress(f"Encoding with {encoder.kind}", len(windows)) as advance:
        for rows, montage, grid in infer(encoder, encoder.encode, windows, runtime):
            if not features:
                widths = {p: pooled(grid[:1], montage.ch_names, p).shape[1] for p in poolings}
                features = _allocated(widths, len(windows))
            for pooling, values in features.items():
                values[rows] = pooled(grid, montage.ch_names, pooling)
            advance(amount=len(rows))
    return features


def _allocated(widths: dict[Pooling, int], n_windows: int) -> dict[Pooling, np.ndarray]:
    distinct = {width: pooling for pooling, width in reversed(widths.items())}
    return {
        pooling: np.empty(
            (n_windows, width), "f4" if n_windows * width <= _MAX_FP32_VALUES else "f2"
        )
        for width, pooling in distinct.items()
        if n_windows * width <= _MAX_VALUES or width == min(distinct)
    }
