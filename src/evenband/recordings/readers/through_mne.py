"""MNE's objects, and the formats that are read by MNE."""

import re
import tempfile
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings import folders
from evenband.recordings.recording import Event
from evenband.recordings.source import Channel, ClockMark, RawSignal, Read, check_size, event_name
from evenband.recordings.units import microvolts_per

_HEAD_FRAME = 4  # FIFF's code
_EEGLAB_BOUNDARY = "-99"  # where event types are numbers


def read_with_mne(path: Path, cleanup: ExitStack) -> RawSignal:
    import mne

    name = path.name.lower()
    if path.suffix != path.suffix.lower() and not name.endswith((".fif", ".eeg")):
        path = _lower_case_alias(path, cleanup)
    is_fif = name.endswith((".fif", ".fif.gz"))
    with mne.utils.use_log_level("error"):
        if is_fif:
            opened = _read_fif(path)
        elif name.endswith(".set"):
            opened = _read_eeglab(path)
        elif name.endswith(".data"):
            opened = mne.io.read_raw_nicolet(path, ch_type="eeg")
        else:
            opened = mne.io.read_raw(path)
    source = from_mne(opened, stored_unit="V" if is_fif else "µV")
    if isinstance(opened, mne.io.BaseRaw):
        _keep_to_stored_samples(source)
    if name.endswith(".set"):
        if isinstance(opened, mne.BaseEpochs):
            _name_epochs(source, annotation_events(mne.read_annotations(path)))
        source.events = [event._replace(name=_eeglab_name(event.name)) for event in source.events]
    return source


def from_mne(opened: Any, stored_unit: str = "V") -> RawSignal:
    """Wrap a Raw or Epochs object, which is left as it is.

    MNE gives volts. They are turned back into `stored_unit`, so that `unit` speaks of the file.
    """
    import mne

    if isinstance(opened, mne.io.BaseRaw):
        source = RawSignal([], _raw_reader(opened), events=annotation_events(opened.annotations))
        source.events = [e._replace(onset=e.onset - opened.first_time) for e in source.events]
        n_times = int(opened.n_times)
    elif isinstance(opened, mne.BaseEpochs):
        source, n_times = _from_epochs(opened)
    else:
        raise EvenbandError(
            f"a {type(opened).__name__} is not a recording. Give a path, a Raw or an Epochs object."
        )
    info = opened.info
    check_size(info["nchan"], n_times / info["sfreq"])
    source.channels = [
        _channel(info, index, kind, n_times, stored_unit)
        for index, kind in enumerate(opened.get_channel_types())
    ]
    per_volt = 1e6 / (microvolts_per(stored_unit) or 1.0)
    scales = np.array([1.0 if channel.trigger else per_volt for channel in source.channels])
    in_volts = source.read

    def read(channels: Sequence[int], start: int, stop: int) -> np.ndarray:
        return (in_volts(channels, start, stop) * scales[list(channels), None]).astype(np.float32)

    source.read = read
    return source


def annotation_events(annotations: Any) -> list[Event]:
    rows = zip(annotations.onset, annotations.duration, annotations.description, strict=True)
    return [
        Event(float(onset), float(np.nan_to_num(duration)), str(name).strip())
        for onset, duration, name in rows
    ]


def first_sample_of_fif(path: Path) -> int:
    """Where the sample numbers of a recording's `-eve.fif` start."""
    return int(getattr(_read_fif(path), "first_samp", 0))


def _read_fif(path: Path) -> Any:
    import mne

    readers = [
        lambda: mne.io.read_raw_fif(path, allow_maxshield="yes", verbose="error"),
        lambda: mne.read_epochs(path, proj=False, preload=False, verbose="error"),
    ]
    likely, other = readers[::-1] if re.search(r"[-_]epo", path.name, re.I) else readers
    try:
        return likely()
    except ValueError as error:
        try:
            return other()
        except ValueError:
            raise error from None


def _read_eeglab(path: Path) -> Any:
    import mne

    try:
        return mne.io.read_raw_eeglab(path)
    except TypeError as error:
        if "trials" not in str(error):
            raise
    return mne.read_epochs_eeglab(path)


def _eeglab_name(name: str) -> str:
    return "boundary" if event_name(name) == _EEGLAB_BOUNDARY else event_name(name)


def _name_epochs(source: RawSignal, events: list[Event]) -> None:
    """Name each epoch by the event at its time zero. MNE joins all of its events into one name."""
    sfreq = source.channels[0].sfreq
    at_sample = {round(event.onset * sfreq): event.name for event in reversed(events)}
    source.events = [
        event._replace(name=at_sample.get(round(event.onset * sfreq), event.name))
        for event in source.events
    ]


def _keep_to_stored_samples(source: RawSignal) -> None:
    """MNE believes a header even if the samples end sooner, and fails on reaching that end."""

    def is_absent(sample: int) -> bool:
        try:
            source.read([0], sample, sample + 1)
        except Exception:
            return True
        return False

    claimed = source.channels[0].n_times
    if is_absent(claimed - 1) and not is_absent(0):
        present = bisect_left(range(claimed), True, key=is_absent)
        source.notes.append(f"truncated: read the {present} whole samples that are there")
        for channel in source.channels:
            channel.n_times = present


def _lower_case_alias(path: Path, cleanup: ExitStack) -> Path:
    """A link to `path`, among links to its companions, since MNE knows only lower-case suffixes."""
    aliases = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    for file in folders.starting_with(path.parent, f"{path.stem}."):
        for name in (file.name, path.stem + file.name[len(path.stem) :].lower()):
            if not (aliases / name).exists():
                (aliases / name).symlink_to(file.absolute())
    return aliases / (path.stem + path.suffix.lower())


def _raw_reader(raw: Any) -> Read:
    return lambda channels, start, stop: raw.get_data(list(channels), start, stop, verbose="error")


def _from_epochs(epochs: Any) -> tuple[RawSignal, int]:
    """Epochs are laid end to end, each a segment with an event at its time zero."""
    if not epochs.preload:
        epochs = epochs.copy().drop_bad(verbose="error")
    length, sfreq = len(epochs.times), epochs.info["sfreq"]

    def read(channels: Sequence[int], start: int, stop: int) -> np.ndarray:
        first, skip = divmod(start, length)
        some = slice(first, -(-stop // length))
        values = epochs.get_data(list(channels), item=some, verbose="error")
        return np.hstack(list(values))[:, skip : skip + stop - start]

    names = {code: name for name, code in epochs.event_id.items()}
    seconds = length / sfreq
    before = -float(epochs.tmin) if epochs.tmin <= 0 <= epochs.tmax else 0.0
    starts = [index * seconds for index in range(len(epochs.events))]
    events = [
        Event(start + before, seconds - before, str(names.get(code, code)))
        for start, code in zip(starts, epochs.events[:, 2], strict=True)
    ]
    source = RawSignal([], read, [ClockMark(start, start) for start in starts], events)
    source.events_are_complete = True
    if before:
        source.notes.append(
            f"each epoch begins {before:g} s before its event and lasts {seconds:g} s; "
            f"offset = {-before:g} starts a window with the epoch"
        )
    return source, length * len(starts)


def _channel(info: Any, index: int, kind: str, n_times: int, unit: str) -> Channel:
    described = info["chs"][index]
    channel = Channel(described["ch_name"], float(info["sfreq"]), n_times, unit)
    channel.trigger, channel.low_pass = kind == "stim", info["lowpass"]
    if kind != "eeg":
        channel.other_type = kind.upper()
    channel.bad = channel.name in info["bads"]
    x, y, z = map(float, described["loc"][:3])
    if described["coord_frame"] == _HEAD_FRAME:
        channel.position = (x, y, z)
    return channel
