"""MATLAB files of any version: a numeric array, or FieldTrip's or EEGLAB's structure."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from evenband.electrodes import is_trigger, non_eeg_reason
from evenband.errors import EvenbandError
from evenband.recordings.options import ReadOptions
from evenband.recordings.readers.arrays import (
    Epoch,
    lay_end_to_end,
    matrix_in_memory,
    named_channels,
)
from evenband.recordings.readers.eeglab import read_eeglab
from evenband.recordings.source import MAX_CHANNELS, Channel, ClockMark, RawSignal, event_name
from evenband.recordings.tables import find_column
from evenband.text import listed

_RATES = ("sfreq", "fs", "srate", "fsample", "sampling_rate", "sample_rate", "sampling_frequency")
_NAMES = ("channels", "ch_names", "channel_names", "chan_names", "labels", "label", "clab")
_FEWEST_SAMPLES = 100  # a smaller array is a table of something else


class _Variable(NamedTuple):
    name: str  # as MATLAB spells the way to it: `runs{2}.X`
    value: Any  # an array, or FieldTrip's structure
    beside: Mapping[str, object]  # the other fields of its structure, and of those around that


def read_matlab(path: Path, options: ReadOptions, cleanup: ExitStack) -> RawSignal:
    from pymatreader import read_mat

    variables = {key: value for key, value in read_mat(path).items() if not key.startswith("__")}
    eeglab = variables.get("EEG", variables)
    is_eeglab = isinstance(eeglab, dict) and {"nbchan", "srate", "data"} <= eeglab.keys()
    if is_eeglab and options.variable in (None, "EEG"):
        del variables, eeglab
        return read_eeglab(path, cleanup)
    signal = _choose(list(_signals("", variables, {})), options.variable, list(variables))
    if isinstance(signal.value, dict):
        source = _from_fieldtrip(signal.value)
    else:
        source = _from_array(signal, options)
    if not source.events and (lost := find_column(signal.beside, "event", "events")):
        source.notes.append(f"its variable `{lost}` is not read; give events in a table")
    return source


def _signals(name: str, value: Any, beside: Mapping[str, object]) -> Iterator[_Variable]:
    if isinstance(value, dict) and {"trial", "label"} <= value.keys():
        cfg = value.get("cfg")
        yield _Variable(name, value, {**beside, **(cfg if isinstance(cfg, dict) else {})})
    elif isinstance(value, dict):
        around = {**beside, **value}
        for key, field in value.items():
            yield from _signals(f"{name}.{key}" if name else key, field, around)
    elif isinstance(value, list):
        for index, cell in enumerate(value, 1):
            yield from _signals(f"{name}{{{index}}}", cell, beside)
    elif _is_numeric(value) and 1 <= value.ndim <= 3 and value.size >= _FEWEST_SAMPLES:
        yield _Variable(name, value, beside)


def _is_numeric(value: object) -> TypeGuard[np.ndarray]:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiu"


def _choose(signals: list[_Variable], wanted: str | None, all_names: list[str]) -> _Variable:
    def could_be_eeg(signal: _Variable) -> bool:
        if isinstance(signal.value, dict):
            return True
        shape, own_name = signal.value.shape, signal.name.rpartition(".")[2]
        if len(shape) == 1:
            return not non_eeg_reason(own_name)
        return len(shape) == 3 or (max(shape) >= _FEWEST_SAMPLES and min(shape) <= MAX_CHANNELS)

    likely = list(filter(could_be_eeg, signals))
    likely = [signal for signal in likely if np.ndim(signal.value) != 1] or likely
    found = likely if wanted is None else [signal for signal in signals if signal.name == wanted]
    if len(found) == 1:
        return found[0]
    if not likely:
        raise EvenbandError(
            f"none of its variables ({listed(all_names)}) is a signal. If it is a recording, "
            "save it as an array of channels by samples, or as FieldTrip's structure."
        )
    cause = f"it has no signal {wanted!r}" if wanted else "several variables could be the signal"
    choices = listed(f"{name} ({_size(value)})" for name, value, _ in likely)
    raise EvenbandError(f"{cause}. Set `variable` to one of: {choices}.")


def _size(value: Any) -> str:
    return "FieldTrip" if isinstance(value, dict) else " × ".join(map(str, value.shape))


def _texts(value: Any) -> list[str]:
    """A cell array or a matrix of characters; none if it holds anything else."""
    cells = list(value) if isinstance(value, list) or np.ndim(value) == 1 else [value]
    return [cell.strip() for cell in cells] if all(isinstance(c, str) for c in cells) else []


def _from_array(signal: _Variable, options: ReadOptions) -> RawSignal:
    values, beside = np.atleast_2d(signal.value), signal.beside
    stored = beside.get(find_column(beside, *_RATES) or "")
    own_rate = float(stored) if isinstance(stored, int | float) and stored > 0 else None
    if (sfreq := options.sfreq or own_rate) is None:
        raise EvenbandError("it does not say its sampling rate. Set `sfreq`, in Hz.")
    lists = (_texts(beside[key]) for wanted in _NAMES if (key := find_column(beside, wanted)))
    # Labels that repeat are those of trials.
    own = (names for names in lists if len(names) == len(set(names)) in values.shape)
    names = options.channels or next(own, None)

    epochs = _as_epochs(values, names)
    n_epochs, n_channels, length = epochs.shape
    channels = named_channels(n_channels, n_epochs * length, sfreq, names)
    values = epochs[0] if n_epochs == 1 else np.hstack(list(epochs))
    for key, codes in beside.items():
        if not _is_numeric(codes) or codes.shape != values.shape[1:] or codes is signal.value:
            continue
        if is_trigger(key) or key == options.marker:
            channels.append(Channel(key, sfreq, len(codes), other_type="STIM", trigger=True))
            values = np.vstack([values, codes])
    starts = [index * length / sfreq for index in range(n_epochs)]
    source = RawSignal(channels, matrix_in_memory(values), [ClockMark(at, at) for at in starts])
    if own_rate and own_rate != sfreq:
        source.notes.append(f"read at `sfreq` = {sfreq:g} Hz, though it says {own_rate:g} Hz")
    return source


def _as_epochs(values: np.ndarray, names: list[str] | None) -> np.ndarray:
    """`(n_epochs, n_channels, n_times)`. MATLAB's users keep these axes in every order."""
    if values.ndim == 2:
        fitting = [axis for axis in (0, 1) if names and values.shape[axis] == len(names)]
        return np.moveaxis(values, (fitting or [int(np.argmin(values.shape))])[0], 0)[None]
    fitting = [axis for axis in range(3) if names and values.shape[axis] == len(names)]
    if not fitting:
        raise EvenbandError(
            f"its signal is {_size(values)}, and nothing shows which of these counts its channels. "
            "Name each one in `channels`."
        )
    if len(fitting) > 1 and (values.shape[2] == len(names or []) or 1 not in fitting):
        raise EvenbandError(
            f"its signal is {_size(values)}, so two axes could be its channels. "
            "Save it as epochs by channels by samples."
        )
    epochs = np.moveaxis(values, 1 if len(fitting) > 1 else fitting[0], 1)
    # Neighbours in time are more alike than neighbouring epochs. Failing that, time is the longer.
    some = epochs[:200, :4, :200].astype(np.float64)
    across, along = (np.nanmean(np.abs(np.diff(some, axis=axis))) for axis in (0, 2))
    is_clear = min(across, along) < 0.5 * max(across, along) and min(some.shape[::2]) >= 20
    time_is_first = across < along if is_clear else len(epochs) > epochs.shape[2]
    return epochs.swapaxes(0, 2) if time_is_first else epochs


def _from_fieldtrip(data: Mapping[str, Any]) -> RawSignal:
    """Trials may differ in length. Each is named by the first column of `trialinfo`."""
    names, stored, times = _texts(data["label"]), data["trial"], data.get("time")
    is_one = _is_numeric(stored) and stored.ndim <= 2
    trials = [np.atleast_2d(trial) for trial in ([stored] if is_one else stored)]
    if not trials or any(len(trial) != len(names) for trial in trials):
        raise EvenbandError(
            f"its trials do not have a row for each of its {len(names)} labels. Save it again."
        )
    times = times if isinstance(times, list) else [times] * len(trials)
    if np.size(data.get("fsample", [])) == 1:
        sfreq = float(data["fsample"])
    elif _is_numeric(times[0]):
        sfreq = round((len(times[0]) - 1) / float(times[0][-1] - times[0][0]), 6)
    else:
        raise EvenbandError("its structure has neither `fsample` nor `time`. Save it with one.")
    values = trials[0] if len(trials) == 1 else np.hstack(trials)
    source = RawSignal(
        named_channels(len(names), values.shape[1], sfreq, names), matrix_in_memory(values)
    )

    header = data["hdr"] if isinstance(data.get("hdr"), dict) else {}
    columns = (_texts(header.get(key)) for key in ("label", "chantype"))
    kinds = dict(zip(*columns, strict=False))
    for channel in source.channels:
        kind = kinds.get(channel.name, "eeg")
        channel.trigger, channel.other_type = (
            is_trigger(kind),
            kind if non_eeg_reason(kind) else None,
        )

    info = data.get("trialinfo", [])
    has_codes = (_is_numeric(info) or isinstance(info, int | float)) and np.size(info) > 0
    if len(trials) > 1 or has_codes:
        codes = np.reshape(info, (len(trials), -1))[:, 0] if has_codes else ["trial"] * len(trials)
        epochs = [
            Epoch(
                trial.shape[1], float(time[0]) if _is_numeric(time) else 0.0, event_name(str(code))
            )
            for trial, time, code in zip(trials, times, codes, strict=True)
        ]
        lay_end_to_end(source, epochs)
    return source
