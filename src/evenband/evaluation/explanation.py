"""Which channels, frequencies and times drive a decoder, from its held-out predictions alone.

A measure of the signal is important if it goes with the truth, and also with the decoder's output
among windows that share a truth. Its importance is the product of those two correlations. The
second is an activation pattern (Haufe et al. 2014, doi:10.1016/j.neuroimage.2013.10.067), so a
source shows wherever it is recorded, and a channel that only cancels noise does not.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from evenband.data.clusters import clusters_of
from evenband.data.windows import Windows
from evenband.dsp.bands import Band
from evenband.evaluation.measures import BANDS, HERTZ, Measures, measured, step_centres
from evenband.evaluation.people import curve_over, evenly
from evenband.recordings.recording import SFREQ
from evenband.results.explanation import Explanation, MeanAndError

_WINDOW = ["recording", "onset"]
_MOST_WINDOWS, _FEWEST_WINDOWS = 3000, 800
_MOST_SAMPLES, _MOST_MEASURES, _MEASURES_A_TRIAL = 2**25, 2**25, 400
# Of the difference between classes, this share is left in. A decoder that is always right and
# always sure would otherwise have no output to explain.
_BETWEEN = 0.03
_FEWEST_FOR_A_LEVEL = 4  # channels
_OUTLIER = 4.0  # standard deviations
_LEAST_PROBABILITY = 1e-30
_DECIBELS = 10 / np.log(10)


class Explainer:
    """Measures a sample of the test windows once, for all the models that predicted them."""

    def __init__(self, windows: Windows, band: Band, offset: float | None) -> None:
        """The signal is within `band`. `offset` is the seconds from its event, if it has one."""
        self._ch_names, self._n_times, self._offset = windows.ch_names, windows.n_times, offset
        most = _MOST_SAMPLES // windows.n_times
        most = most if offset is None else min(most, _MOST_MEASURES // _MEASURES_A_TRIAL)
        most = int(np.clip(most // len(self._ch_names), _FEWEST_WINDOWS, _MOST_WINDOWS))
        sample = windows[evenly(_groups(windows)[0], most)]
        self._table, self._target = sample.table, sample.target
        self._groups, self._group_names = _groups(sample)
        self._clusters = clusters_of(sample.table)[1]
        self._root_weights = np.bincount(self._groups)[self._groups, None] ** -0.5
        truth = sample.labels[:, None]
        if not self._target.is_number:
            truth = np.eye(len(sample.classes))[sample.labels]
        # Where people have several labels, what sets one person apart is only noise.
        is_mixed = sample.table["label"].groupby(self._clusters).transform("nunique") > 1
        self._strata = self._clusters * (is_mixed.mean() > 0.5)
        self._truth = self._standard(truth)
        directions, sizes, _ = np.linalg.svd(self._truth, full_matrices=False)
        self._directions = directions[:, sizes > 1e-4]

        measures = measured(sample, self._ch_names, offset is not None)
        self._in_band = (band.low <= HERTZ) & (band.high > HERTZ)
        self._spectra = measures.spectrum.copy()
        if not self._strata.any() and len(self._ch_names) >= _FEWEST_FOR_A_LEVEL:
            _level(measures, self._in_band)
        self._shapes = [part.shape[1:] for part in measures]
        self._measures = [self._standard(part.reshape(len(sample), -1)) for part in measures]
        self._with_truth = [self._directions.T @ part for part in self._measures]

    def explain(self, predictions: pd.DataFrame) -> Explanation:
        """`predictions` has a row for each window and run."""
        outputs = self._outputs(predictions)
        spectrum, power, waveform, envelope = found = Measures(
            *(
                self._importances(part, with_truth, outputs).reshape(shape)
                for part, with_truth, shape in zip(
                    self._measures, self._with_truth, self._shapes, strict=True
                )
            )
        )
        spectrum *= self._in_band
        by_band: np.ndarray = np.zeros(power.shape)
        for n, (low, high) in enumerate(BANDS):
            own = (low <= HERTZ) & (high > HERTZ)
            if (own & self._in_band).any():
                within = [spectrum[:, own], power[:, [n]], envelope[:, n], waveform[:, 1 + n]]
                by_band[:, n] = np.hstack(within).max(1)
            else:
                envelope[:, n] = 0
        by_channel = np.maximum(by_band.max(1), waveform[:, 0].max(1, initial=0))
        top = int(by_channel.round(4).argmax())
        return Explanation(
            channels=_named(self._ch_names, by_channel),
            bands=_named((band.name for band in BANDS), by_band.max(0)),
            frequencies=_named(HERTZ[self._in_band], spectrum.max(0)[self._in_band]),
            time=None if self._offset is None else self._by_time(found, self._offset),
            maps={b.name: _named(self._ch_names, by_band[:, n]) for n, b in enumerate(BANDS)},
            spectra=self._spectra_at(top),
        )

    def _outputs(self, predictions: pd.DataFrame) -> np.ndarray:
        """`(n_windows, n_outputs)` logits or numbers, with most of the truth taken out of them."""
        values = predictions[self._target.columns or ["prediction"]].astype(float)
        if not self._target.is_number:
            values = np.log(values.clip(lower=_LEAST_PROBABILITY))
            values = values.sub(values.mean(axis=1), axis=0)
        means = values.groupby([predictions[key] for key in _WINDOW]).mean()
        ordered = means.reindex(pd.MultiIndex.from_frame(self._table[_WINDOW])).to_numpy()
        return self._within(self._standard(ordered))

    def _within(self, values: np.ndarray) -> np.ndarray:
        return values - (1 - _BETWEEN**0.5) * self._directions @ (self._directions.T @ values)

    def _importances(
        self, measures: np.ndarray, with_truth: np.ndarray, outputs: np.ndarray
    ) -> np.ndarray:
        explained = (with_truth**2).sum(0)
        # Of several classes, a measure is compared with the contrast of those that it parts.
        contrasts = self._truth.T @ self._directions @ with_truth
        covariance = (contrasts * (self._within(outputs).T @ measures)).sum(0)
        variances = (contrasts * (outputs.T @ outputs @ contrasts)).sum(0)
        variances *= 1 - (1 - _BETWEEN) * explained
        return (np.sqrt(explained) * covariance / np.sqrt(variances + 1e-12)).clip(0, 1)

    def _standard(self, values: np.ndarray) -> np.ndarray:
        """Weighted columns of length 1, centred within each stratum. What is missing is 0.

        An array of float32 is overwritten.
        """
        values = values.astype(np.float32, copy=False)
        weights = (self._root_weights / np.linalg.norm(self._root_weights)).astype(np.float32)
        for rows in pd.Series(self._strata).groupby(self._strata).indices.values():
            own, shares = values[rows], weights[rows, 0] ** 2
            is_known = ~np.isnan(own)
            own[~is_known] = 0
            own -= shares @ own / np.maximum(shares @ is_known, 1e-12)
            values[rows] = own * is_known
        spreads = _OUTLIER * np.sqrt(np.einsum("nd,nd,n->d", values, values, weights[:, 0] ** 2))
        np.clip(values, -spreads, spreads, out=values)
        values *= weights
        values /= np.sqrt(np.einsum("nd,nd->d", values, values)) + 1e-5
        return values

    def _by_time(self, found: Measures, offset: float) -> dict[str, float]:
        centres, values = step_centres(self._n_times), found.waveform[:, 0].max(0)
        if n_frames := found.envelope.shape[-1]:
            frames = (np.arange(n_frames) + 0.5) * self._n_times / n_frames
            values = np.maximum(values, np.interp(centres, frames, found.envelope.max((0, 1))))
        return _named((f"{offset + at / SFREQ:z.3f}" for at in centres), values)

    def _spectra_at(self, channel: int) -> dict[str, MeanAndError]:
        levels = _DECIBELS * self._spectra[:, channel, self._in_band]
        is_known = np.isfinite(levels).all(1)
        return {
            name: curve_over(self._clusters[rows], levels[rows])
            for n, name in enumerate(self._group_names)
            if (rows := is_known & (self._groups == n)).any()
        }


def _level(measures: Measures, in_band: np.ndarray) -> None:
    """Take out each window's overall power, which differs between heads and hides a source."""
    levels = np.nanmedian(np.median(measures.spectrum[..., in_band], 2), 1) if in_band.any() else 0
    for part in (measures.spectrum, measures.power, measures.envelope):
        np.subtract(part.T, levels, out=part.T)


def _groups(windows: Windows) -> tuple[np.ndarray, list[str]]:
    """Each window's class; for a number, its side of the median."""
    if not windows.target.is_number:
        return windows.labels, windows.classes
    median = np.median(np.unique(windows.labels))
    return (windows.labels > median).astype(int), [f"up to {median:.4g}", f"over {median:.4g}"]


def _named(names: Iterable[object], values: np.ndarray) -> dict[str, float]:
    return dict(zip(map(str, names), values.astype(float).round(4).tolist(), strict=True))
