"""Class averages and difference waves, in which every person counts once."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenband.data.clusters import clusters_of
from evenband.data.windows import Windows
from evenband.evaluation.people import curve, rounded
from evenband.recordings.recording import SFREQ
from evenband.results.explanation import Difference, Erp, Evoked, OverTime, Peak

_MOST_FOR_ALL_PAIRS, _MOST_PAIRS = 4, 8
_N_SHOWN, _N_SPANS = 4, 6
_MIDLINE = ("Cz", "Pz", "Fz", "Oz")
_CHUNK = 64


class Average(NamedTuple):
    """Each array is `(n_channels, n_times)` microvolts, and NaN for a channel that nobody has."""

    name: str
    mean: np.ndarray
    error: np.ndarray


class Averages(NamedTuple):
    ch_names: list[str]
    times: np.ndarray
    over: str
    classes: list[Average]
    differences: list[Average]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each average, statistic and time, and a column for each channel."""
        return pd.concat(
            pd.concat(
                [
                    pd.DataFrame({"average": each.name, "statistic": kind, "time": self.times}),
                    pd.DataFrame(values.T.astype(float).round(4), columns=self.ch_names),
                ],
                axis=1,
            )
            for each in (*self.classes, *self.differences)
            for kind, values in (("mean", each.mean), ("standard error", each.error))
        )


class _Moments:
    """The running mean and its standard error, over people who may lack some channels."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.count, self.sum, self.squares = np.zeros((shape[0], 1)), *np.zeros((2, *shape))

    def add(self, values: np.ndarray) -> None:
        known = ~np.isnan(values[:, 0])
        self.count[known] += 1
        self.sum[known] += values[known]
        self.squares[known] += values[known] ** 2

    def average(self, name: str) -> Average:
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = self.sum / self.count
            variance = (self.squares / self.count - mean**2).clip(0) / (self.count - 1)
        return Average(name, mean, np.sqrt(np.where(self.count > 1, variance, np.nan)))


def averages_of(windows: Windows, offset: float) -> Averages:
    """A difference is taken within each person who has both classes, if two people or more do."""
    ch_names, names = windows.ch_names, windows.classes
    unit, clusters = clusters_of(windows.table)
    pairs = _pairs(len(names))
    shape = len(ch_names), windows.n_times
    of_classes, of_pairs = [_Moments(shape) for _ in names], {p: _Moments(shape) for p in pairs}
    for own in _each_persons(windows, clusters, ch_names):
        for label, mean in own.items():
            of_classes[label].add(mean)
        for (second, first), moments in of_pairs.items():
            if second in own and first in own:
                moments.add(own[second] - own[first])
    classes = [moments.average(name) for name, moments in zip(names, of_classes, strict=True)]
    differences = []
    for pair, moments in of_pairs.items():
        later, earlier = (classes[label] for label in pair)
        name = f"{later.name} − {earlier.name}"
        unpaired = Average(name, later.mean - earlier.mean, np.hypot(later.error, earlier.error))
        differences.append(moments.average(name) if moments.count.max() > 1 else unpaired)
    times = (offset + np.arange(windows.n_times) / SFREQ).round(4) + 0.0
    return Averages(ch_names, times, unit, classes, differences)


def erp_of(averages: Averages, decoding: OverTime | None, shown: Sequence[str] = ()) -> Erp:
    """By default, the channels `shown` are where the differences peak, and then the midline."""
    ch_names, times = averages.ch_names, averages.times
    after = np.flatnonzero(times >= 0) if times[-1] > _N_SPANS / SFREQ else np.arange(len(times))
    spans = np.array_split(after, _N_SPANS)
    peaks = [_peak(each, averages, after) for each in averages.differences]
    usual = [peak.channel for peak in peaks] + [name for name in _MIDLINE if name in ch_names]
    shown = shown or list(dict.fromkeys([*usual, *ch_names]))[:_N_SHOWN]

    def evoked(average: Average) -> Evoked:
        rows = {name: n for n, name in enumerate(ch_names) if np.isfinite(average.mean[n, 0])}
        means = np.stack([average.mean[:, span].mean(1) for span in spans], 1)
        return Evoked(
            name=average.name,
            waves={
                name: curve(average.mean[rows[name]], average.error[rows[name]])
                for name in shown
                if name in rows
            },
            maps={name: rounded(means[n]) for name, n in rows.items()},
        )

    return Erp(
        times=times.tolist(),
        spans=[rounded(times[span[[0, -1]]] + [0, 1 / SFREQ]) for span in spans],
        over=averages.over,
        averages=list(map(evoked, averages.classes)),
        differences=[
            Difference(**dict(evoked(each)), peak=peak)
            for each, peak in zip(averages.differences, peaks, strict=True)
        ],
        decoding=decoding,
    )


def _pairs(n_classes: int) -> list[tuple[int, int]]:
    """Later classes less earlier ones; of many, less the first."""
    pairs = [(second, first) for first, second in combinations(range(n_classes), 2)]
    return pairs if n_classes <= _MOST_FOR_ALL_PAIRS else pairs[: min(n_classes - 1, _MOST_PAIRS)]


def _each_persons(
    windows: Windows, clusters: np.ndarray, ch_names: list[str]
) -> Iterator[dict[int, np.ndarray]]:
    """Their mean of each class that they have."""
    for rows in pd.Series(clusters).groupby(clusters).indices.values():
        own = windows[rows]
        present, labels = np.unique(own.labels, return_inverse=True)
        sums = np.zeros((len(present), len(ch_names), windows.n_times))
        counts = np.zeros((*sums.shape[:2], 1))
        for part, montage, values in own.chunks(_CHUNK):
            places = [ch_names.index(name) for name in montage.ch_names]
            for label in np.unique(labels[part]):
                sums[label, places] += values[labels[part] == label].sum(0)
                counts[label, places] += (labels[part] == label).sum()
        means = sums / np.where(counts, counts, np.nan)
        yield dict(zip(present.tolist(), means, strict=True))


def _peak(difference: Average, averages: Averages, samples: np.ndarray) -> Peak:
    """Where it is largest once two standard errors are taken off, so that no outlier decides."""
    mean, error = (np.nan_to_num(values[:, samples]) for values in difference[1:])
    row, column = np.unravel_index((np.abs(mean) - 2 * error).argmax(), mean.shape)
    return Peak(
        channel=averages.ch_names[row],
        time=averages.times[samples[column]],
        microvolts=round(mean[row, column], 3),
    )
