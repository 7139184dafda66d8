"""Calibration to a new person without labels: each person's features lose their own mean."""

import numpy as np
import pandas as pd

from evenband.data.splits import Unit
from evenband.errors import EvenbandError


def check_centrable(table: pd.DataFrame, unit: Unit) -> None:
    n_classes = table.groupby(unit)["label"].nunique()
    if (n_classes == 1).mean() >= 0.5:
        raise EvenbandError(
            f"{(n_classes == 1).sum()} of the {len(n_classes)} {unit}s have only one class, so "
            f"centring each {unit} would erase the label. Leave --calibrate out."
        )


def centre(features: np.ndarray, table: pd.DataFrame, unit: Unit) -> None:
    """In place. Rejected windows take no part in the mean, and a missing feature stays NaN."""
    is_clean = ~table["rejected"].to_numpy()
    for rows in table.groupby(unit).indices.values():
        clean = features[rows[is_clean[rows]]].astype(np.float32)
        features[rows] -= np.nansum(clean, 0) / np.maximum((~np.isnan(clean)).sum(0), 1)
