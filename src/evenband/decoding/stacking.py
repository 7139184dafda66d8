"""Weights for adding up several models' logits."""

import numpy as np
import scipy
from scipy.special import log_softmax

from evenband.data.target import holds_numbers
from evenband.decoding.temperature import balanced_weights, smoothed_targets

_PENALTY = 0.1  # on the squared weights, which draws them towards the mean of the useful models
_SMALLEST_SHARE = 0.03  # a model with less is not worth running


def shares_of(weights: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """How much of the sum's spread each model supplies. A near guess has flat logits, so little."""
    sizes = logits.std(2) if logits.shape[2] > 1 else np.abs(logits[..., 0])
    spreads = weights * (sizes.mean(1) + 1e-12)
    return spreads / spreads.sum()


def stack(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """A weight of 0 or more for each model, and the class-balanced log loss under them.

    `logits` is `(n_models, n_windows, n_classes)`, calibrated and of held-out windows. For a
    number there is one column, and the loss is the mean squared error.
    """
    is_number = holds_numbers(labels)
    targets = labels[:, None] if is_number else smoothed_targets(labels, logits.shape[2])
    counts = (balanced_weights(labels) / len(labels))[:, None]
    logits = logits.astype(np.float64)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        summed = np.tensordot(weights, logits, 1)
        if is_number:
            losses, errors = (summed - targets) ** 2, 2 * (summed - targets)
        else:
            log_probabilities = log_softmax(summed, axis=1)
            losses, errors = -targets * log_probabilities, np.exp(log_probabilities) - targets
        value, slope = (counts * losses).sum(), np.tensordot(logits, counts * errors, 2)
        return value + _PENALTY * weights @ weights, slope + 2 * _PENALTY * weights

    def unpenalised(weights: np.ndarray) -> float:
        return float(loss(weights)[0] - _PENALTY * weights @ weights)

    weights = np.full(len(logits), 1 / len(logits))
    if len(logits) > 1:
        bounds = [(0, None)] * len(weights)
        found = scipy.optimize.minimize(loss, weights, jac=True, bounds=bounds).x
        # If no model beats a guess, all are kept: their calibration has already flattened them.
        if found.any():
            shares = shares_of(found, logits)
            weights = np.where(shares >= min(_SMALLEST_SHARE, shares.max()), found, 0)
            # The penalty is to even the weights out, not to make the sum unsure.
            best = scipy.optimize.minimize_scalar(
                lambda gain: unpenalised(gain * weights), bounds=(1, 2)
            )
            weights = best.x * weights
    return weights, unpenalised(weights)
