"""Turning class scores into probabilities that held-out people bear out."""

import numpy as np
from scipy.optimize import minimize_scalar


def balanced_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each window, of mean 1, under which every class present counts equally."""
    counts = np.bincount(labels)
    return len(labels) / (np.count_nonzero(counts) * counts[labels])


def smoothed_targets(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """As in Platt's method, so that a few perfect scores cannot claim certainty."""
    doubt = (n_classes / (np.bincount(labels)[labels] + n_classes))[:, None]
    return (1 - doubt) * np.eye(n_classes)[labels] + doubt / n_classes


def fit_temperature(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The factor on held-out `scores` that gives the least class-balanced log loss; that loss."""
    n_windows, n_classes = scores.shape
    centred = (scores - scores.max(1, keepdims=True)).astype(np.float64).T.copy()
    spread = -centred.mean() or 1.0
    aimed = (smoothed_targets(labels, n_classes).T * centred).sum(0)
    weights = balanced_weights(labels) / n_windows

    def loss(log_factor: float) -> float:
        factor = np.exp(log_factor) / spread
        return float(weights @ (np.log(np.exp(factor * centred).sum(0)) - factor * aimed))

    best = minimize_scalar(loss, bounds=(-4, 4), method="bounded", options={"xatol": 0.01})
    return float(np.exp(best.x) / spread), float(best.fun)
