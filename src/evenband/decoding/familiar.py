"""Whether new windows are like those that a decoder was fitted on."""

from typing import Self

import numpy as np
import torch

from evenband.data.clusters import clusters_of
from evenband.data.windows import Windows
from evenband.dsp.bands import Band, bands_of
from evenband.models.spectra import POWER_FLOOR, band_mean, n_samples, welch
from evenband.recordings.quality import medians
from evenband.settings import Settings

_MOST_WINDOWS = 2000
_CHUNK = 64
_MARGIN = 0.85  # of the range that holds 90% of the windows; 2.8 deviations of a normal spread
_LEAST_DECIBELS = 4.0  # the next person may differ by this, however alike the known ones were
_SCALE, _REFERENCE = 0, 1


class Familiar(Settings):
    """The range, in dB, of a window's scale, its common signal, and each band's share."""

    bands: tuple[Band, ...]
    centres: tuple[float, ...]
    margins: tuple[float, ...]
    has_own_reference: bool

    @classmethod
    def of(cls, windows: Windows, band: Band, has_own_reference: bool) -> Self:
        """`windows` are as the decoder takes them."""
        overlaps = (
            Band(max(low, band.low), min(high, band.high)) for low, high in bands_of("canonical")
        )
        bands = tuple(each for each in overlaps if each.high - each.low >= 1) or (
            Band(0, band.high + 1),
        )
        sample = windows[np.unique(np.linspace(0, len(windows) - 1, _MOST_WINDOWS).astype(int))]
        traits = _traits(sample, bands)
        n_clusters = clusters_of(sample.table)[1].max() + 1
        low, high = np.quantile(traits, [0.05, 0.95], axis=0)
        margins = _MARGIN * (high - low) * np.sqrt(1 + 3 / n_clusters)
        return cls(
            bands=bands,
            centres=tuple(((low + high) / 2).round(2)),
            margins=tuple(np.maximum(margins, _LEAST_DECIBELS).round(2)),
            has_own_reference=has_own_reference,
        )

    def moved_to(self, windows: Windows) -> Self:
        """As wide, but around one person's windows."""
        centres = np.median(_traits(windows, self.bands), axis=0).round(2)
        return self.model_copy(update={"centres": tuple(centres.tolist())})

    def differences(self, windows: Windows) -> dict[str, np.ndarray]:
        """For each way in which some windows differ, in words, which of them do."""
        excess = _traits(windows, self.bands) - self.centres
        is_outside, found = self._is_outside(excess), {}
        for trait in range(excess.shape[1]):
            for sign in (1, -1):
                if (rows := is_outside[:, trait] & (sign * excess[:, trait] > 0)).any():
                    found[self._in_words(trait, float(np.median(excess[rows, trait])))] = rows
        return found

    def is_strange(self, values: np.ndarray) -> np.ndarray:
        """For each window of an array, whether it differs in any way."""
        return self._is_outside(_traits_of(values, self.bands) - self.centres).any(1)

    def _is_outside(self, excess: np.ndarray) -> np.ndarray:
        is_outside = np.abs(excess) > self.margins
        is_outside[:, _REFERENCE] &= not self.has_own_reference
        return is_outside

    def _in_words(self, trait: int, decibels: float) -> str:
        more = "more" if decibels > 0 else "less"
        if trait == _SCALE:
            return f"scale: {10 ** (decibels / 20):.2g} times the amplitude"
        if trait == _REFERENCE:
            return f"reference: the channels have {abs(decibels):.0f} dB {more} in common"
        return f"spectrum: {abs(decibels):.0f} dB {more} at {self.bands[trait - 2].name} Hz"


def _traits(windows: Windows, bands: tuple[Band, ...]) -> np.ndarray:
    traits = np.empty((len(windows), 2 + len(bands)))
    for rows, _, values in windows.chunks(_CHUNK):
        traits[rows] = _traits_of(values, bands)
    return traits


def _traits_of(values: np.ndarray, bands: tuple[Band, ...]) -> np.ndarray:
    """`(n_windows, 2 + n_bands)`. Medians over channels, so that no odd one decides."""
    signal = torch.from_numpy(np.concatenate([values, values.mean(1, keepdims=True)], 1))
    levels = 10 * np.log10(band_mean(welch(signal), bands, n_samples(1)).numpy() + POWER_FLOOR)
    own, common = medians(levels[:, :-1].swapaxes(1, 2))[..., 0], levels[:, -1]
    scale = own.mean(1, keepdims=True)
    return np.hstack([scale, common.mean(1, keepdims=True) - scale, own - scale])
