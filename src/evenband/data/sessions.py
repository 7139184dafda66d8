"""One person's windows in the order of time, and which of them a model of that person learns on."""

import numpy as np
import pandas as pd

from evenband.data.clusters import blocks_of
from evenband.data.names import natural_key
from evenband.data.target import strata

_TRAINING_SHARE = 2 / 3


def in_time_order(table: pd.DataFrame) -> np.ndarray:
    """The rows by session, recording and onset. Names are taken to sort as they were recorded."""
    sessions, recordings = (_ranks(table[column]) for column in ("session", "recording"))
    return np.lexsort((table["onset"], recordings, sessions))


def in_trial_order(table: pd.DataFrame) -> np.ndarray:
    """As `in_time_order`; but where each recording has one class, the classes take turns."""
    order = in_time_order(table)
    ordered = table.iloc[order]
    if _has_mixed_recordings(ordered):
        return order
    return order[np.argsort(_progress(ordered), kind="stable")]


def clear_of(table: pd.DataFrame, rows: np.ndarray, used: np.ndarray, seconds: float) -> np.ndarray:
    """Those of `rows` that share no sample with a window in `used`."""
    is_clear, onsets = np.ones(len(rows), bool), table["onset"].to_numpy()
    recordings = table["recording"].to_numpy()
    for recording in set(recordings[used]):
        taken = np.r_[-np.inf, np.sort(onsets[used[recordings[used] == recording]]), np.inf]
        is_own = recordings[rows] == recording
        own = onsets[rows[is_own]]
        after = taken.searchsorted(own)
        is_clear[is_own] = np.minimum(taken[after] - own, own - taken[after - 1]) > seconds - 0.003
    return rows[is_clear]


def earlier_and_later(table: pd.DataFrame, seconds: float) -> tuple[np.ndarray, np.ndarray] | None:
    """A person's rows to train and to test on.

    They are the first of these that leaves every class on both sides: the first session and the
    others; the earlier recordings and the later; the earlier windows and the later, of all or else
    of each class.
    """
    order = in_time_order(table)
    ordered, n_classes = table.iloc[order], strata(table).nunique()
    classes, recordings = strata(ordered), ordered["recording"]
    if not _has_mixed_recordings(ordered):
        groups = recordings.groupby(classes)
        ranks = groups.transform(lambda names: pd.factorize(names)[0])
        by_recording = ranks < (_TRAINING_SHARE * groups.transform("nunique")).round()
    else:
        by_recording = pd.factorize(recordings)[0] < round(_TRAINING_SHARE * recordings.nunique())
    choices = [
        _ranks(ordered["session"]) == 0,
        by_recording,
        np.arange(len(order)) < _TRAINING_SHARE * len(order),
        _progress(ordered) < _TRAINING_SHARE,
    ]
    for is_early in choices:
        train = order[np.asarray(is_early, bool)]
        test = clear_of(table, order[~np.asarray(is_early, bool)], train, seconds)
        counts = strata(table).iloc[train].value_counts()
        if len(counts) == strata(table).iloc[test].nunique() == n_classes and counts.min() > 1:
            return np.sort(train), np.sort(test)
    return None


def has_single_stretches(table: pd.DataFrame) -> bool:
    """Whether, for most people, some class was recorded only once, without a break."""
    counts = table.assign(block=blocks_of(table)).groupby(["subject", "label"])["block"].nunique()
    return bool((counts.groupby("subject").min() == 1).mean() > 0.5)


def _has_mixed_recordings(table: pd.DataFrame) -> bool:
    return bool((table.groupby("recording")["label"].nunique() > 1).any())


def _progress(ordered: pd.DataFrame) -> np.ndarray:
    """How far each window is through those of its class, from 0 to 1."""
    groups = ordered.groupby(strata(ordered))["label"]
    return ((groups.cumcount() + 0.5) / groups.transform("size")).to_numpy()


def _ranks(names: pd.Series) -> np.ndarray:
    texts = names.fillna("")
    return pd.Index(sorted(texts.unique(), key=natural_key)).get_indexer(texts)
