"""Decoding over time: a classifier for each step of the window, and when it beats chance.

The classifier is linear in the labels. So it can be fitted anew for every permutation from each
person's class means, and the test needs no allowance for folds that share training data.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import label as runs_of

from evenband.data.clusters import blocks_of, class_sums, clusters_of
from evenband.data.splits import Fold
from evenband.data.windows import Windows
from evenband.evaluation.measures import on_all_channels, step_centres, step_edges, step_means
from evenband.evaluation.people import curve, evenly, rounded
from evenband.recordings.recording import SFREQ
from evenband.results.explanation import Cluster, OverTime

ALPHA = 0.05
_SHRINKAGE = 0.05
_MOST_WINDOWS = 6000
_FEWEST_TO_FLIP = 7  # six people allow only 32 distinct flips
_MOST_PERMUTATIONS, _FEWEST_PERMUTATIONS, _PERMUTED_VALUES = 999, 199, 2**26
_SIDE = "person's training or test trials"


class _Cells(NamedTuple):
    """Windows of one class that are permuted together."""

    of_window: np.ndarray
    means: np.ndarray  # (n_cells, n_channels, n_steps)
    targets: np.ndarray  # (1 + n_permutations, n_classes, n_cells), the true labels first
    permuted: str


class _Decoded(NamedTuple):
    tested: pd.DataFrame
    hits: np.ndarray  # (n_tested, n_steps)
    margins: np.ndarray  # (1 + n_permutations, n_steps)
    permuted: str
    n_windows: int


def decode_over_time(
    windows: Windows,
    folds: Sequence[Fold],
    offset: float,
    cleaned: Callable[[Fold], Windows] | None = None,
) -> OverTime:
    """Each window is tested in at most one of the `folds`.

    `cleaned` gives the same windows under a fold's own ocular filter.
    """
    is_within = folds[0].only is not None
    if is_within or cleaned:
        # Folds of the same people must share their permutations, and one person's need their own.
        parts = [
            _decoded(cleaned(fold) if cleaned else windows, [fold], seed=number * is_within)
            for number, fold in enumerate(folds)
        ]
    else:
        parts = [_decoded(windows, folds, seed=0)]
    n_draws = min(len(part.margins) for part in parts)
    margins = np.sum([part.margins[:n_draws] for part in parts], 0)
    tested, hits = pd.concat(p.tested for p in parts), np.concatenate([p.hits for p in parts])
    edges = offset + step_edges(windows.n_times) / SFREQ
    return OverTime(
        times=rounded(offset + step_centres(windows.n_times) / SFREQ),
        balanced_accuracy=curve(*_balanced(hits, tested)),
        clusters=[
            Cluster(span=rounded(edges[[first, last]]), p_value=p)
            for first, last, p in significant_runs(margins)
        ],
        n_permutations=n_draws - 1,
        permuted=parts[0].permuted,
        n_windows=sum(part.n_windows for part in parts) if is_within else parts[0].n_windows,
    )


def _decoded(windows: Windows, folds: Sequence[Fold], seed: int) -> _Decoded:
    """Each fold is trained on all the windows that it does not test; a person's, on their own."""
    first, unit = folds[0], str(folds[0].unit)
    if first.only is not None:
        windows = windows[np.union1d(*(first.rows(windows.table, s) for s in ("train", "test")))]
    windows = windows[evenly(windows.labels, _MOST_WINDOWS)]
    table, labels, n_classes = windows.table, windows.labels, len(windows.classes)
    means = step_means(windows.n_times)
    (steps,) = on_all_channels(windows, windows.ch_names, lambda values: [values @ means])
    steps = np.nan_to_num(steps, copy=False)
    tests, grouped = [rows for fold in folds if len(rows := fold.rows(table, "test"))], table
    if first.only is not None:  # a recording, or a run of one class, may lie on both sides
        sides, unit = np.isin(range(len(table)), tests[0]).astype(str), _SIDE
        grouped = table.assign(**{_SIDE: sides, "recording": table["recording"] + sides})
    cells = _cells(steps, grouped, labels, n_classes, unit, seed)
    hits = np.full((len(table), steps.shape[2]), np.nan)
    margins = np.zeros((len(cells.targets), steps.shape[2]))
    for step in range(steps.shape[2]):
        at = np.ascontiguousarray(steps[..., step], float)
        hits[:, step], margins[:, step] = _at_one_step(at, labels, tests, cells, step)
    is_tested = ~np.isnan(hits[:, 0])
    return _Decoded(table[is_tested], hits[is_tested], margins, cells.permuted, len(table))


def significant_runs(statistics: np.ndarray) -> list[tuple[int, int, float]]:
    """`start, stop, p` by cluster mass (Maris and Oostenveld 2007). Row 0 is the true one."""
    z = (statistics - statistics.mean(0)) / (statistics.std(0) + 1e-30)
    runs, _ = runs_of(z > np.quantile(z, 1 - ALPHA), [[0, 0, 0], [1, 1, 1], [0, 0, 0]])
    masses = np.bincount(runs.ravel(), (z * (runs > 0)).ravel())
    largest = masses[runs].max(1)
    found = []
    for run in np.unique(runs[0][runs[0] > 0]):
        steps, p = np.flatnonzero(runs[0] == run), np.mean(largest >= masses[run] * (1 - 1e-5))
        found += [(int(steps[0]), int(steps[-1]) + 1, float(p))] * bool(p <= ALPHA)
    return found


def _at_one_step(
    values: np.ndarray, labels: np.ndarray, tests: Sequence[np.ndarray], cells: _Cells, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each window's hit, and for each permutation how far the test cells lie on their own side."""
    onehot = np.eye(cells.targets.shape[1])[labels]
    means, targets = cells.means[..., step], cells.targets.reshape(-1, len(cells.means))
    sums, gram, of_all = onehot.T @ values, values.T @ values, targets @ means
    hits, margins = np.full(len(values), np.nan), np.zeros(len(targets))
    for rows in tests:
        own, tested = values[rows], np.unique(cells.of_window[rows])
        own_sums, counts = sums - onehot[rows].T @ own, onehot.sum(0) - onehot[rows].sum(0)
        centre = own_sums.sum(0) / counts.sum()
        covariance = (gram - own.T @ own) / counts.sum() - np.outer(centre, centre)
        covariance += np.eye(len(gram)) * (_SHRINKAGE * covariance.trace() / len(gram) + 1e-9)
        centres = own_sums / np.maximum(counts, 1)[:, None]
        solved = np.linalg.solve(covariance, np.vstack([centres, means[tested]]).T).T
        weights, whitened = solved[: len(centres)], solved[len(centres) :].astype(np.float32)
        hits[rows] = (own @ weights.T - (weights * centres).sum(1) / 2).argmax(1) == labels[rows]
        held = targets[:, tested]
        margins += np.einsum("pc,pc->p", of_all - held @ means[tested], held @ whitened)
    return hits, margins.reshape(len(cells.targets), -1).sum(1)


def _cells(
    steps: np.ndarray, table: pd.DataFrame, labels: np.ndarray, n_classes: int, unit: str, seed: int
) -> _Cells:
    groups, random = pd.factorize(table[unit])[0], np.random.default_rng(seed)
    n_mixed = int(((class_sums(groups, labels) > 0).sum(1) > 1).sum())
    is_by_block = 0 < n_mixed < _FEWEST_TO_FLIP
    of_window = blocks_of(table) if is_by_block else pd.factorize(groups * n_classes + labels)[0]
    firsts = np.unique(of_window, return_index=True)[1]
    owners, onehot = groups[firsts], np.eye(n_classes, dtype=np.float32)[labels[firsts]]
    values = steps.reshape(len(steps), -1)
    if is_by_block:  # a long block's mean must not be steadier than a short one's
        means = _means(values - _means(values, groups)[groups], of_window)
        means *= np.sqrt(np.bincount(of_window), dtype=np.float32)[:, None]
    else:
        means = _means(values, of_window)
        means -= _means(means, owners)[owners] if n_mixed else means.mean(0)
    n_draws = _PERMUTED_VALUES // (onehot.size * steps.shape[1])
    shape = int(np.clip(n_draws, _FEWEST_PERMUTATIONS, _MOST_PERMUTATIONS)), len(firsts)
    if n_mixed >= _FEWEST_TO_FLIP:
        signs = random.choice(np.array([-1, 1], np.float32), shape)[:, owners]
        draws, permuted = signs[:, None] * onehot.T, f"each {unit}'s differences flipped in sign"
    else:
        strata = owners * is_by_block
        onehot -= _means(onehot, strata)[strata]
        order, places = np.empty(shape, int), np.argsort(strata, kind="stable")
        order[:, places] = places[(strata[places] + random.random(shape)).argsort(1)]
        draws = onehot[order].transpose(0, 2, 1)
        permuted = (
            f"runs of a class shuffled within each {unit}" if n_mixed else f"{unit}s shuffled"
        )
    targets = np.concatenate([onehot.T[None], draws])
    return _Cells(of_window, means.reshape(-1, *steps.shape[1:]), targets, permuted)


def _means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    members = pd.Series(groups).groupby(groups).indices.values()
    return np.stack([values[rows].mean(0) for rows in members])


def _balanced(hits: np.ndarray, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Balanced accuracy at each step, and its standard error over people."""
    labels = pd.factorize(table["label"])[0]
    clusters, recalls = clusters_of(table)[1], _means(hits, labels)
    residuals = (hits - recalls[labels]) / (np.bincount(labels)[labels, None] * len(recalls))
    by_cluster, n = pd.DataFrame(residuals).groupby(clusters).sum().to_numpy(), clusters.max() + 1
    return recalls.mean(0), np.sqrt((by_cluster**2).sum(0) * n / max(n - 1, 1))
