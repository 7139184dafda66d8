"""The X of a scikit-learn estimator, MNE Epochs or an array, as windows and as a corpus."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from evenband.data.corpus import Corpus
from evenband.data.index import Dataset, index_frame, index_row
from evenband.data.store import Store
from evenband.data.task import Task
from evenband.data.windows import Montage, Windows
from evenband.electrodes import Position
from evenband.errors import EvenbandError
from evenband.models.channels import standard_montage
from evenband.models.spectra import welch
from evenband.recordings import quality, units
from evenband.recordings.preprocess import preprocess_array
from evenband.recordings.readers.arrays import numbered_names
from evenband.recordings.readers.through_mne import from_mne
from evenband.recordings.recording import SFREQ, Recording, Stretch
from evenband.recordings.source import Channel
from evenband.storage import digest

Preprocess = bool | Literal["auto"]

_WINDOWS_TO_JUDGE = 64
_RAW_OFFSET_MICROVOLTS = 100
_RAW_MAINS_RATIO = 10  # of the power at the mains frequency to that 3 Hz away


class Epochs(NamedTuple):
    """`values` is `(n_epochs, n_channels, n_times)`. A channel that an epoch lacks is NaN."""

    values: np.ndarray
    sfreq: float
    ch_names: list[str]
    from_mne: bool = False
    positions: Sequence[Position | None] = ()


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


def as_windows(epochs: Epochs, task: Task, preprocess: Preprocess) -> Windows:
    """Under "auto", an array at 200 Hz is taken to be from `load_windows`, and is not filtered."""
    if preprocess not in (True, False, "auto"):
        raise EvenbandError(f"`preprocess` is {preprocess!r}. Use True, False or 'auto'.")
    if not preprocess and epochs.sfreq != SFREQ:
        raise EvenbandError(f"X is at {epochs.sfreq:g} Hz, not 200. Set preprocess=True.")
    is_ready = (
        epochs.sfreq == SFREQ and not epochs.from_mne if preprocess == "auto" else not preprocess
    )
    if epochs.from_mne and task.unit is None:
        task = task.updated({"unit": "V"})
    present = ~np.isnan(epochs.values).all(axis=2)
    caps, cap_of = np.unique(present, axis=0, return_inverse=True)
    own_place = dict(
        zip(standard_montage(tuple(epochs.ch_names)).ch_names, epochs.positions, strict=False)
    )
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
        if is_ready:
            values, montage = _in_microvolts(values, task), standard_montage(tuple(names))
            names, places = list(montage.ch_names), list(montage.positions)
            if len(set(names)) < len(names):
                raise EvenbandError("`ch_names` names a channel twice. Name each once.")
            if preprocess == "auto":
                _refuse_unfiltered(values, task)
        else:
            values, names, places = preprocess_array(values, epochs.sfreq, names, task.read_options)
        places = [place or own_place.get(name) for name, place in zip(names, places, strict=True)]
        arrays.append(values)
        montages.append(Montage(tuple(names), tuple(places)))
        row_in_array[rows] = np.arange(len(rows))

    rejected = np.zeros(len(present), bool)
    for number, values in enumerate(arrays):
        peaks = np.maximum(values.max(axis=(1, 2)), -values.min(axis=(1, 2)))
        rejected[cap_of == number] = peaks > (task.reject or np.inf)
    bandwidth = quality.usable_bandwidth([Channel("", epochs.sfreq, 0)], task)
    shaped = np.broadcast_to(0, (len(present), 1, arrays[0].shape[2]))
    windows = Windows.from_array(shaped, montages[0], rejected=rejected, bandwidth=bandwidth)

    def read(row: int, start: int, n_times: int) -> np.ndarray:
        return arrays[cap_of[row]][row_in_array[row], :, start : start + n_times]

    table = windows.table.assign(montage=cap_of)
    return replace(windows, table=table, montages=montages, reader=read)


def as_corpus(windows: Windows, task: Task) -> Corpus:
    """A temporary corpus of these windows alone, to pretrain on. Nothing is filtered again."""
    store, index, length = Store.temporary(), [], windows.n_times
    for (subject, number), rows in windows.table.groupby(["subject", "montage"]).indices.items():
        signal = np.ascontiguousarray(windows.read(rows).transpose(0, 2, 1))
        starts, montage = range(0, len(rows) * length, length), windows.montages[number]
        recording = Recording(
            ch_names=list(montage.ch_names),
            positions=list(montage.positions),
            dropped={},
            notes=[],
            native_sfreq=SFREQ,
            duration=len(rows) * length / SFREQ,
            bandwidth=windows.table["bandwidth"].min(),
            amplitude=float(signal.std()),
            fingerprint=hashlib.sha256(signal.data).hexdigest()[:24],
            stretches=[Stretch(start, start + length, start / SFREQ) for start in starts],
            loud=[],
            events=[],
        )
        name = f"{subject}/{number}"
        key = f"{digest(name)}-0"
        with store.writing("set TMPDIR to another folder"):
            store.commit(key, recording)
            np.save(store.signal_path(key), signal.reshape(-1, signal.shape[2]))
        index.append({"recording": name} | index_row(key, recording))
    task = task.updated({"pattern": "{subject}/*", "window": length / SFREQ})
    return Corpus([Dataset("X", digest("X"), task, index_frame(index), [], None, store)])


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
    picks = [row for row, channel in enumerate(channels) if not (channel.excluded or channel.bad)]
    if not picks:
        raise EvenbandError("X has no good EEG channel. Check its channel types and `bads`.")
    values = [part.get_data(picks, verbose="error").astype(np.float32) for part in parts]
    names, positions = zip(*((channels[i].name, channels[i].position) for i in picks), strict=True)
    placed = [xyz if xyz and np.isfinite(xyz).all() and any(xyz) else None for xyz in positions]
    return Epochs(np.concatenate(values), first.info["sfreq"], list(names), True, placed)


def _sample(values: np.ndarray) -> np.ndarray:
    return values[:: -(-len(values) // _WINDOWS_TO_JUDGE)]


def _in_microvolts(values: np.ndarray, task: Task) -> np.ndarray:
    scale, sample = units.microvolts_per(task.unit or 1.0) or 1.0, _sample(values)
    stored = float(np.median(quality.amplitudes(sample.reshape(-1, sample.shape[2]).astype(float))))
    if stored and not units.is_plausible(stored * scale):
        raise EvenbandError(f"X: {units.implausible_amplitude(stored * scale, stored)}")
    return np.asarray(values if scale == 1 else values * scale, np.float32)


def _refuse_unfiltered(values: np.ndarray, task: Task) -> None:
    sample, signs = _sample(values), []
    offset, spread = np.median(np.abs(sample.mean(2))), np.median(sample.std(2))
    if task.band[0] and offset > max(_RAW_OFFSET_MICROVOLTS, 3 * spread):
        signs.append(f"an offset of {offset:,.0f} µV")
    power = welch(torch.tensor(sample)).mean((0, 1)).numpy()
    for mains in (50, 60):
        is_notched = task.line_freq in (None, mains)
        if is_notched and power[mains] > _RAW_MAINS_RATIO * max(power[mains - 3], power[mains + 3]):
            signs.append(f"mains hum at {mains} Hz")
    if signs:
        raise EvenbandError(
            f"An array at 200 Hz is taken to be preprocessed, but X has {' and '.join(signs)}. "
            "Set preprocess=True to filter it, or preprocess=False to take it as it is."
        )
