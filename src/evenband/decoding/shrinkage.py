"""Scaling predicted numbers to what held-out people bear out.

The numbers are standardised, so a factor of 0 would predict the training mean.
"""

import numpy as np

_LEAST_SLOPE, _MOST_SLOPE = 0.05, 4.0
_DOUBTERS = 3  # imagined people who say that no prediction needs stretching


def fit_slope(predicted: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The factor on held-out `predicted` that gives the least mean squared error; that error."""
    predicted = predicted.astype(np.float64)
    slope = np.clip(predicted @ truth / (predicted @ predicted + 1e-12), _LEAST_SLOPE, _MOST_SLOPE)
    return float(slope), float(np.mean((slope * predicted - truth) ** 2))


def slope_over_clusters(
    predicted: np.ndarray, truth: np.ndarray, clusters: np.ndarray
) -> tuple[float, float]:
    """That factor, and its cluster-robust t.

    Where each cluster has one number, as a person has an age, it is the factor for the mean of the
    cluster's predictions. The mean is less noisy than one window, so it needs less shrinking.
    """
    firsts, clusters = np.unique(clusters, return_index=True, return_inverse=True)[1:]
    if (truth == truth[firsts][clusters]).all():
        predicted = np.bincount(clusters, predicted) / np.bincount(clusters)
        truth, clusters = truth[firsts], np.arange(len(firsts))
    slope = fit_slope(predicted, truth)[0]
    slope -= max(slope - 1, 0) * _DOUBTERS / (len(firsts) + _DOUBTERS)
    lead = predicted @ truth
    residuals = predicted * (truth - lead / (predicted @ predicted + 1e-12) * predicted)
    variance = (np.bincount(clusters, residuals) ** 2).sum() * len(firsts) / max(len(firsts) - 1, 1)
    return slope, float(lead / (np.sqrt(variance) + 1e-12))
