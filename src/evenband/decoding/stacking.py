"""Weights for adding up several models' logits."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from evenband.decoding.temperature import balanced_weights, smoothed_targets

_PENALTY = 0.1  # on the squared weights, which draws them towards the mean of the useful models
_SMALLEST_SHARE = 0.03  # a model with less is not worth running


def shares_of(weights: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """How much of the sum's spread each model supplies. A near guess has flat logits, so little."""
    spreads = weights * (logits.std(2).mean(1) + 1e-12)
    return spreads / spreads.sum()


def stack(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """A weight of 0 or more for each model, and the class-balanced log loss under them.

    `logits` is `(n_models, n_windows, n_classes)`, calibrated and of held-out windows.
    """
    targets = smoothed_targets(labels, logits.shape[2])
    counts = (balanced_weights(labels) / len(labels))[:, None]
    logits = logits.astype(np.float64)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(np.tensordot(weights, logits, 1), axis=1)
        slope = np.tensordot(logits, counts * (np.exp(log_probabilities) - targets), 2)
        value = -(counts * targets * log_probabilities).sum()
        return value + _PENALTY * weights @ weights, slope + 2 * _PENALTY * weights

    weights = np.full(len(logits), 1 / len(logits))
    if len(logits) > 1:
        found = minimize(loss, weights, jac=True, bounds=[(0, None)] * len(weights)).x
        # If no model beats a guess, all are kept: their calibration has already flattened them.
        if found.any():
            shares = shares_of(found, logits)
            weights = np.where(shares >= min(_SMALLEST_SHARE, shares.max()), found, 0)
    return weights, float(loss(weights)[0] - _PENALTY * weights @ weights)
