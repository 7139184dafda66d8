"""Calibration to a new person without labels: each person's features lose their own mean."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenband.data.splits import Unit
from evenband.errors import EvenbandError
from evenband.text import listed

_FEWEST_WINDOWS = 4


def check_centrable(table: pd.DataFrame, unit: Unit) -> None:
    n_classes = table.groupby(unit)["label"].nunique()
    if (n_classes == 1).mean() >= 0.5:
        raise EvenbandError(
            f"{(n_classes == 1).sum()} of the {len(n_classes)} {unit}s have only one class, so "
            f"centring each {unit} would erase the label. Fit the model without --calibrate."
        )


def check_named(table: pd.DataFrame, unit: Unit) -> None:
    if (unknown := table[unit].isna()).any():
        raise EvenbandError(
            f"This decoder is calibrated to each {unit}, and none is known for "
            f"{listed(table['recording'][unknown].unique(), 3)}. Name them, as in "
            '--pattern "{subject}_*.edf".'
        )


def unmixed(table: pd.DataFrame, classes: Sequence[str], has_events: bool) -> str | None:
    """Why centring one group's new windows would erase their class; None if they may hold several.

    A decoder that `has_events` was fitted on recordings of several classes, and any other was not.
    """
    labels = table["label"]
    is_known = (labels.isin(classes) if classes else labels.notna()).all()
    if len(table) < _FEWEST_WINDOWS:
        cause = f"there are fewer than {_FEWEST_WINDOWS} windows"
    elif is_known and labels.nunique() == 1:
        cause = f"every window is labelled {labels.iat[0]}"
    elif not (is_known or has_events) and table["recording"].nunique() == 1:
        cause = "there is one recording, and each had one class in training"
    else:
        return None
    return (
        f"calibration would erase the class, as {cause}. Give the person's recordings of every "
        "class together, `adapt` the decoder to those once, or fit it without --calibrate."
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
