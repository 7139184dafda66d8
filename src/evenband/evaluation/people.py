"""Means in which every person counts once, however many windows they have."""

import numpy as np
import pandas as pd

from evenband.results.explanation import MeanAndError


def evenly(groups: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` rows, spread evenly through each group. A rare group keeps all of its own."""
    members = sorted(pd.Series(groups).groupby(groups).indices.values(), key=len)
    chosen: list[np.ndarray] = []
    for place, rows in enumerate(members):
        share = max(1, (most - sum(map(len, chosen))) // (len(members) - place))
        chosen.append(rows[np.linspace(0, len(rows) - 1, min(share, len(rows))).astype(int)])
    return np.sort(np.concatenate(chosen))


def curve_over(clusters: np.ndarray, values: np.ndarray) -> MeanAndError:
    """From `(n_windows, n_points)`."""
    means = pd.DataFrame(values).groupby(clusters).mean()
    return curve(means.mean().to_numpy(), means.sem().to_numpy())


def curve(mean: np.ndarray, error: np.ndarray) -> MeanAndError:
    """An error that one person cannot give is 0."""
    return MeanAndError(mean=rounded(mean), error=rounded(error))


def rounded(values: np.ndarray) -> list[float]:
    return (np.nan_to_num(values.astype(float)).round(4) + 0.0).tolist()
