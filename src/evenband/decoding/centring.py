"""Calibration to a new person without labels: each person's features lose their own mean."""

import numpy as np
import pandas as pd

from evenband.data.splits import Unit
from evenband.errors import EvenbandError
from evenband.progress import say
from evenband.text import listed

_FEWEST_WINDOWS = 4


def check_centrable(table: pd.DataFrame, unit: Unit) -> None:
    n_classes = table.groupby(unit)["label"].nunique()
    if (n_classes == 1).mean() >= 0.5:
        raise EvenbandError(
            f"{(n_classes == 1).sum()} of the {len(n_classes)} {unit}s have only one class, so "
            f"centring each {unit} would erase the label. Leave --calibrate out."
        )


def check_enough(table: pd.DataFrame, unit: Unit) -> None:
    """Of new data, whose labels need not be known."""
    if (unknown := table[unit].isna()).any():
        raise EvenbandError(
            f"This decoder is calibrated to each {unit}, and none is known for "
            f"{listed(table['recording'][unknown].unique(), 3)}. Name them, as in "
            '--pattern "{subject}_*.edf".'
        )
    groups = table.groupby(unit)["label"]
    doubtful = (groups.size() < _FEWEST_WINDOWS) | (groups.nunique() == 1)
    if doubtful.any():
        say(
            f"Calibration needs a mix of classes, so expect chance for the {unit} "
            f"{listed(doubtful.index[doubtful])}: one class, or under {_FEWEST_WINDOWS} windows."
        )


def centred(features: np.ndarray, table: pd.DataFrame, unit: Unit) -> np.ndarray:
    """Rejected windows count only if there are no others. A missing feature stays NaN."""
    is_clean, result = ~table["rejected"].to_numpy(), np.empty_like(features)
    for rows in table.groupby(unit).indices.values():
        counted = rows[is_clean[rows]] if is_clean[rows].any() else rows
        result[rows] = features[rows] - mean_of(features[counted])
    return result


def mean_of(features: np.ndarray) -> np.ndarray:
    known = np.maximum((~np.isnan(features)).sum(0), 1)
    return np.nansum(features, 0, np.float32) / known.astype(np.float32)
