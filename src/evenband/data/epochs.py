"""The X of a scikit-learn estimator, MNE Epochs or an array, as windows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import binary_dilation
from scipy.signal import welch

from evenband.data.task import Task
from evenband.data.windows import Montage, Windows
from evenband.dsp.resample import FLAT_SHARE
from evenband.electrodes import Position, canonical_names
from evenband.errors import EvenbandError
from evenband.recordings.preprocess import preprocess_array
from evenband.recordings.readers.arrays import numbered_names
from evenband.recordings.readers.through_mne import from_mne
from evenband.recordings.recording import SFREQ
from evenband.recordings.transform import MAINS

if TYPE_CHECKING:
    from mne import BaseEpochs

type EpochsLike = ArrayLike | BaseEpochs | Sequence[BaseEpochs]
Preprocess = bool | Literal["auto"]

_WINDOWS_TO_JUDGE = 64
_RAW_OFFSET_MICROVOLTS = 100
_RAW_SHARE_OUTSIDE = 0.02
_RAW_MAINS_RATIO = 10  # of the power at the mains frequency to that 3 Hz away


class Epochs(NamedTuple):
    """`values` is `(n_epochs, n_channels, n_times)`. A channel that an epoch lacks is NaN."""

    values: np.ndarray
    sfreq: float
    ch_names: list[str]
    from_mne: bool = False
    positions: Sequence[Position | None] = ()
    tmin: float | None = None  # seconds from the event, if X says


def read_epochs(X: Any, sfreq: float | None, ch_names: Sequence[str] | None) -> Epochs:
    """MNE's objects describe themselves. scikit-learn's splitters make a list of them."""
    parts = X if isinstance(X, list | tuple) else [X]
    if len(parts) and all(hasattr(part, "info") for part in parts):
        return _from_mne(parts)
    try:
        values = np.asarray(X)
    except ValueError:
        raise EvenbandError("The epochs of X differ in shape. Give them one length.") from None
    if values.ndim != 3 or not values.size or values.dtype.kind not in "fiu":
        raise EvenbandError(
            f"X is an array of {values.dtype} with shape {values.shape}. Give MNE Epochs, or real "
            "numbers as (n_epochs, n_channels, n_times)."
        )
    if sfreq is None or not 0 < sfreq < np.inf:
        raise EvenbandError(
            f"`sfreq` is {sfreq}, and an array has no rate of its own. Give it in Hz."
        )
    names = numbered_names(values.shape[1]) if ch_names is None else list(map(str, ch_names))
    if len(names) != values.shape[1]:
        raise EvenbandError(
            f"X has {values.shape[1]} channels, and `ch_names` has {len(names)}. Check that "
            "channels are X's second axis."
        )
    return Epochs(values, sfreq, names)


def as_windows(
    epochs: Epochs, task: Task, preprocess: Preprocess, is_in_band: bool = False
) -> Windows:
    """Under "auto", an array at 200 Hz is taken to be from `load_windows`.

    It is then filtered only to a band other than the default, and not if it `is_in_band` already.
    """
    if preprocess not in (True, False, "auto"):
        raise EvenbandError(f"`preprocess` is {preprocess!r}. Use True, False or 'auto'.")
    if not preprocess and epochs.sfreq != SFREQ:
        raise EvenbandError(f"X is at {epochs.sfreq:g} Hz, not 200. Set preprocess=True.")
    is_ready = (
        epochs.sfreq == SFREQ and not epochs.from_mne if preprocess == "auto" else not preprocess
    )
    has_own_band = task.band != Task().band
    filters = not is_ready or (preprocess == "auto" and has_own_band and not is_in_band)
    if epochs.from_mne and task.unit is None:
        task = task.updated({"unit": "V"})
    present = ~np.isnan(epochs.values).all(axis=2)
    caps, cap_of = np.unique(present, axis=0, return_inverse=True)
    own_place = dict(zip(canonical_names(epochs.ch_names), epochs.positions, strict=False))
    arrays, montages, row_in_array = [], [], np.empty(len(present), int)
    for number, cap in enumerate(caps):
        rows, names = np.flatnonzero(cap_of == number), np.array(epochs.ch_names)[cap].tolist()
        values = epochs.values if present.all() else epochs.values[np.ix_(rows, cap)]
        if not names or not np.isfinite(values).all():
            row = rows[np.argmin(np.isfinite(values).all(axis=(1, 2)))]
            raise EvenbandError(
                f"Epoch {row} of X has NaN or infinite values. Leave it out, or set the whole of "
                "a bad channel to NaN."
            )
        if len(set(canonical_names(names))) < len(names) and is_ready:
            raise EvenbandError("`ch_names` names a channel twice. Name each once.")
        values, names, places = preprocess_array(
            values, epochs.sfreq, names, task.read_options, is_ready, filters
        )
        if preprocess == "auto" and not filters:
            _refuse_unfiltered(values, task, has_own_band)
        places = [place or own_place.get(name) for name, place in zip(names, places, strict=True)]
        arrays.append(values)
        montages.append(Montage(tuple(names), tuple(places)))
        row_in_array[rows] = np.arange(len(rows))

    rejected = np.zeros(len(present), bool)
    for number, values in enumerate(arrays):
        peaks = np.maximum(values.max(axis=(1, 2)), -values.min(axis=(1, 2)))
        rejected[cap_of == number] = peaks > (task.reject or np.inf)
    bandwidth = min(FLAT_SHARE * min(epochs.sfreq, SFREQ), task.band[1])
    shaped = np.broadcast_to(0, (len(present), 1, arrays[0].shape[2]))
    windows = Windows.from_array(shaped, montages[0], rejected=rejected, bandwidth=bandwidth)

    def read(row: int, start: int, n_times: int) -> np.ndarray:
        return arrays[cap_of[row]][row_in_array[row], :, start : start + n_times]

    table = windows.table.assign(montage=cap_of)
    return replace(windows, table=table, montages=montages, reader=read)


def _from_mne(parts: Sequence[Any]) -> Epochs:
    first = parts[0]
    if not all(hasattr(part, "drop_bad") for part in parts):
        raise EvenbandError(
            f"X is a {type(first).__name__}. Give Epochs, or use `evenband.predict` or `embed`."
        )
    layouts = {(p.info["sfreq"], len(p.times), *p.ch_names) for p in parts}
    if len(layouts) > 1:
        raise EvenbandError("The Epochs in X differ in channels, rate or length. Make them alike.")
    channels = from_mne(first).channels
    picks = [
        n for n, each in enumerate(channels) if not (each.excluded or each.other_type or each.bad)
    ]
    if not picks:
        raise EvenbandError("X has no good EEG channel. Check its channel types and `bads`.")
    values = [part.get_data(picks, verbose="error").astype(np.float32) for part in parts]
    names, positions = zip(*((channels[i].name, channels[i].position) for i in picks), strict=True)
    placed = [xyz if xyz and np.isfinite(xyz).all() and any(xyz) else None for xyz in positions]
    tmin = float(first.tmin)
    return Epochs(np.concatenate(values), first.info["sfreq"], list(names), True, placed, tmin)


def _refuse_unfiltered(values: np.ndarray, task: Task, has_own_band: bool) -> None:
    sample, signs = values[:: -(-len(values) // _WINDOWS_TO_JUDGE)], []
    offset, spread = np.median(np.abs(sample.mean(2))), np.median(sample.std(2))
    if task.band[0] and offset > max(_RAW_OFFSET_MICROVOLTS, 3 * spread):
        signs.append(f"an offset of {offset:,.0f} µV")
    power = welch(sample, SFREQ, nperseg=min(200, sample.shape[2]), nfft=200)[1].mean((0, 1))
    for mains in map(int, MAINS):
        is_notched = task.line_freq in (None, mains)
        if is_notched and power[mains] > _RAW_MAINS_RATIO * max(power[mains - 3], power[mains + 3]):
            signs.append(f"mains hum at {mains} Hz")
    passed = task.filter().gain(2000)[: 10 * len(power) : 10] > 0.01
    outside = ~binary_dilation(passed, iterations=3)  # a short epoch smears its spectrum
    if has_own_band and power[outside].sum() > _RAW_SHARE_OUTSIDE * power.sum():
        signs.append("power outside {:g}-{:g} Hz".format(*task.band))
    if signs:
        raise EvenbandError(
            f"An array at 200 Hz is taken to be preprocessed, but X has {' and '.join(signs)}. "
            "Set preprocess=True to filter it, or preprocess=False to take it as it is."
        )
