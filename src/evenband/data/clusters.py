"""Windows are no independent sample. People are, or failing them recordings or blocks of time."""

import numpy as np
import pandas as pd


def blocks_of(table: pd.DataFrame) -> np.ndarray:
    """A number for each run of one class within a recording."""
    recordings, labels = (pd.factorize(table[column])[0] for column in ("recording", "label"))
    order = np.lexsort((table["onset"], recordings))
    starts = (np.diff(recordings[order], prepend=-1) != 0) | (
        np.diff(labels[order], prepend=-1) != 0
    )
    blocks = np.empty(len(table), int)
    blocks[order] = starts.cumsum() - 1
    return blocks


def clusters_of(table: pd.DataFrame, fewest: int = 2) -> tuple[str, np.ndarray]:
    """The largest unit of which there are `fewest`, and each window's number in it."""
    for unit in ("subject", "recording"):
        if table[unit].notna().all() and table[unit].nunique() >= fewest:
            return unit, pd.factorize(table[unit])[0]
    return "block", blocks_of(table)


def class_sums(
    clusters: np.ndarray, labels: np.ndarray, values: np.ndarray | None = None
) -> np.ndarray:
    """`(n_clusters, n_classes)`: the sum of `values`, or the number of windows."""
    shape = clusters.max() + 1, labels.max() + 1
    places = np.ravel_multi_index((clusters, labels), shape)
    return np.bincount(places, values, shape[0] * shape[1]).reshape(shape).astype(float)
