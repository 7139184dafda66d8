"""Pooled features of every window, computed once and shared by all folds."""

from collections.abc import Sequence

import numpy as np

from evenband.data.windows import Windows
from evenband.models.encoder import Encoder
from evenband.models.pooling import View
from evenband.models.wrapped import Wrapped
from evenband.progress import progress, say_once
from evenband.training.inference import infer
from evenband.training.runtime import Runtime

_MAX_FP32_VALUES = 2**28  # past 1 GiB, features are kept in half precision
_MAX_VALUES = 2**31  # past 4 GiB, a pooling is tried only if there is no smaller one


def extract(
    encoder: Encoder,
    windows: Windows,
    slots: Sequence[str],
    views: Sequence[View],
    runtime: Runtime,
) -> dict[View, np.ndarray]:
    """`(n_windows, n_features)` for each of the `views` that differs from the others."""
    features: dict[View, np.ndarray] = {}
    with progress(f"Encoding with {encoder.kind}", len(windows)) as advance:
        for rows, montage, grid in infer(encoder, encoder.encode, windows, runtime):
            if not features:
                widths = {v: encoder.pooled(grid[:1], [v], montage, slots).shape[1] for v in views}
                features = _allocated(widths, len(windows), isinstance(encoder, Wrapped))
            for view, values in features.items():
                values[rows] = encoder.pooled(grid, [view], montage, slots).cpu().numpy()
            advance(amount=len(rows))
    return features


def _allocated(widths: dict[View, int], n_windows: int, any_scale: bool) -> dict[View, np.ndarray]:
    """Features of `any_scale` could leave the range of half precision."""
    features = {}
    for (_, width), view in {(v.part, w): v for v, w in reversed(widths.items())}.items():
        if n_windows * width > _MAX_VALUES and width > min(widths.values()):
            say_once(f"The pooling {view} is left out: {width:,} features a window are too many.")
        else:
            is_full = any_scale or n_windows * width <= _MAX_FP32_VALUES
            features[view] = np.empty((n_windows, width), "f4" if is_full else "f2")
    return features
