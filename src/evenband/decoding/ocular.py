"""Ocular cleaning: one spatial filter for everyone, fitted by MNE without labels."""

import warnings
from typing import TYPE_CHECKING, Self

import numpy as np

from evenband.data.windows import Montage, Windows
from evenband.electrodes.eyes import is_eog, near_the_eyes
from evenband.errors import EvenbandError
from evenband.models.channels import neighbour_weights, usual_channels
from evenband.recordings.recording import SFREQ
from evenband.recordings.transform import OcularMethod
from evenband.settings import Settings
from evenband.text import listed

if TYPE_CHECKING:
    from mne.io import BaseRaw as Raw

_FEWEST_CHANNELS = 5
_MOST_WINDOWS, _MOST_SAMPLES = 600, 30_000
_MOST_COMPONENTS = 20
_LATERAL_METRES = 0.045
_LEAST_CORRELATION = 0.5


class Ocular(Settings):
    """`patterns.T @ filters @ signal` is what the eyes add. Both have a row for each source."""

    channels: Montage
    filters: tuple[tuple[float, ...], ...]
    patterns: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, windows: Windows, method: OcularMethod) -> Self:
        from mne import create_info, use_log_level
        from mne.io import RawArray

        cap = usual_channels(windows)
        derivations, signal = _derivations(cap), _sample(windows, cap)
        kinds = ["eeg"] * len(signal) + ["eog"] * len(derivations)
        # An ICA that is still moving at its last step has long since found the eyes.
        with use_log_level("error"), warnings.catch_warnings(action="ignore"):
            volts = 1e-6 * np.vstack([signal, derivations @ signal])
            raw = RawArray(volts, create_info(len(kinds), SFREQ, kinds))
            fit = _components if method == "ica" else _regression
            filters, patterns = fit(raw, derivations)
        return cls(channels=cap, filters=filters.tolist(), patterns=patterns.tolist())

    def on(self, montage: Montage) -> tuple[np.ndarray, np.ndarray]:
        """Patterns `(n_channels, n_sources)` and filters. Neighbours stand in for a lost site."""
        filters, patterns = (
            np.reshape(rows, (-1, len(self.channels.ch_names)))
            for rows in (self.filters, self.patterns)
        )
        return (
            neighbour_weights(montage, self.channels) @ patterns.T,
            filters @ neighbour_weights(self.channels, montage),
        )


def _derivations(cap: Montage) -> np.ndarray:
    """`(n, n_channels)`: each EOG channel, or else a vertical and a horizontal one from the EEG."""
    near = np.isin(range(len(cap.ch_names)), near_the_eyes(cap.ch_names, cap.positions))
    if not near.any() or (~near).sum() < 2 or len(near) < _FEWEST_CHANNELS:
        raise EvenbandError(
            f"`ocular` needs {_FEWEST_CHANNELS} channels or more, some near the eyes (such as Fp1, "
            f"F7 or EOG) and some not. These are {listed(cap.ch_names)}. Leave it out, add EOG "
            "with `pick`, or place the electrodes with `montage`."
        )
    eog = np.array([is_eog(name) for name in cap.ch_names])
    if eog.any():
        return np.eye(len(eog))[eog]
    x = np.array([at[0] if at else 0 for at in cap.positions])
    above, beside = near & (abs(x) < _LATERAL_METRES), near & (abs(x) >= _LATERAL_METRES)
    above, beside = above if above.any() else near, beside if beside.any() else near
    pairs = [(above, ~near), (beside & (x < 0), beside & (x > 0))]
    return np.array([a / a.sum() - b / b.sum() for a, b in pairs if a.any() and b.any()])


def _sample(windows: Windows, cap: Montage) -> np.ndarray:
    """`(n_channels, n_samples)`. Both methods look at one instant at a time, so gaps do no harm."""
    random = np.random.default_rng(0)
    some = windows[np.sort(random.permutation(len(windows))[:_MOST_WINDOWS])]
    step = 1 + len(some) * some.n_times // _MOST_SAMPLES
    parts = [
        np.hstack(list(neighbour_weights(cap, montage) @ values[..., ::step]))
        for _, montage, values in some.chunks(64)
    ]
    return np.hstack(parts).astype(float)


def _components(raw: "Raw", derivations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from mne.preprocessing import ICA

    signal = raw.get_data("eeg")
    variances = np.linalg.eigvalsh(np.cov(signal))
    rank = int((variances > 1e-5 * variances[-1]).sum())
    ica = ICA(min(rank, _MOST_COMPONENTS), max_iter=200, random_state=0).fit(raw, picks="eeg")
    filters = ica.unmixing_matrix_ @ ica.pca_components_[: ica.n_components_]
    likeness = abs(np.corrcoef(derivations @ signal, filters @ signal))[: len(derivations)]
    likeness = likeness[:, len(derivations) :]
    eyes = np.unique(likeness.argmax(1)[likeness.max(1) > _LEAST_CORRELATION])
    return filters[eyes], ica.get_components().T[eyes]


def _regression(raw: "Raw", derivations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from mne.preprocessing import EOGRegression

    raw.set_eeg_reference([])  # it has the reference that the decoder will take
    return derivations, EOGRegression(picks="eeg").fit(raw).coef_.T
