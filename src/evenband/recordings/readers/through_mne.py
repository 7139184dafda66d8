"""MNE's objects, and the formats that are read by MNE."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from evenband.electrodes import looks_like_eeg
from evenband.errors import EvenbandError
from evenband.recordings import folders, links
from evenband.recordings.readers.arrays import Epoch, lay_end_to_end
from evenband.recordings.readers.neuroscan import open_cnt
from evenband.recordings.recording import Event
from evenband.recordings.source import Channel, RawSignal, check_size
from evenband.recordings.units import microvolts_per

_HEAD_FRAME = 4  # FIFF's code


def read_with_mne(path: Path, cleanup: ExitStack) -> RawSignal:
    import mne

    name = path.name.lower()
    is_fif = name.endswith((".fif", ".fif.gz"))
    if not name.endswith(".fif"):
        path = _as_mne_seeks_it(path, cleanup)
    with mne.utils.use_log_level("error"):
        if is_fif:
            opened = _read_fif(path)
        elif name.endswith(".cnt"):
            opened = open_cnt(path)
        elif name.endswith(".data"):
            opened = mne.io.read_raw_nicolet(path, ch_type="eeg")
        else:
            opened = mne.io.read_raw(path)
    source = from_mne(opened, stored_unit="V" if is_fif else "µV")
    if isinstance(opened, mne.io.BaseRaw):
        keep_to_stored_samples(source)
    return source


def from_mne(opened: Any, stored_unit: str = "V") -> RawSignal:
    """Wrap a Raw or Epochs object, which is left as it is.

    MNE gives volts. They are turned back into `stored_unit`, so that `unit` speaks of the file.
    """
    import mne

    if not isinstance(opened, mne.io.BaseRaw | mne.BaseEpochs):
        raise EvenbandError(
            f"a {type(opened).__name__} is not a recording. Give a path, a Raw or an Epochs object."
        )
    is_raw = isinstance(opened, mne.io.BaseRaw)
    source = _from_raw(opened, stored_unit) if is_raw else _from_epochs(opened, stored_unit)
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


def persyst_samples(path: Path) -> str:
    """The name that a `.lay` header gives to its file of samples."""
    named = re.search(r"(?im)^file=(.*)", path.read_text("utf-8", "replace"))
    return named[1].strip() if named else ""


def keep_to_stored_samples(source: RawSignal) -> None:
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


def _as_mne_seeks_it(path: Path, cleanup: ExitStack) -> Path:
    """`path`, or a link to it among links to its companions, since MNE insists on letter case."""
    suffix = path.suffix.lower()
    if suffix == ".lay":
        name = persyst_samples(path)
        samples = links.samples_of(path, name, ".dat")
        if (path.suffix, samples.name) != (suffix, name):
            return links.among(path, path.stem + suffix, {name: samples}, cleanup)
        return path
    spell = str.upper if suffix == ".eeg" else str.lower  # Nihon Kohden's are capitals
    beside = folders.starting_with(path.parent, f"{path.stem}.")
    sought = {path.stem + spell(file.name[len(path.stem) :]): file for file in beside}
    checked = beside if suffix == ".eeg" else [path]
    if all(file.suffix == spell(file.suffix) for file in checked):
        return path
    others = {file.name: file for file in beside} | sought
    return links.among(path, path.stem + spell(suffix), others, cleanup)


def _from_raw(raw: Any, unit: str) -> RawSignal:
    def read(channels: Sequence[int], start: int, stop: int) -> np.ndarray:
        return raw.get_data(list(channels), start, stop, verbose="error")

    source = RawSignal(_channels(raw, int(raw.n_times), unit), read)
    index_of = {name: index for index, name in enumerate(raw.ch_names)}
    annotations = raw.annotations
    for event, names in zip(annotation_events(annotations), annotations.ch_names, strict=True):
        shifted = event._replace(onset=event.onset - raw.first_time)
        source.add_annotation(shifted, [index_of[name] for name in names if name in index_of])
    if type(raw).__name__ == "RawNihon":
        _mend_nihon_kohden(source)
    return source


def _mend_nihon_kohden(source: RawSignal) -> None:
    """MNE takes any name with a Z for an auxiliary input, and misreads across a pause."""
    for channel in source.channels:
        if channel.other_type == "MISC" and looks_like_eeg(channel.name):
            channel.other_type = None
    sfreq, within_a_block = source.channels[0].sfreq, source.read
    seams = [round(e.onset * sfreq + 0.5) for e in source.events if e.name == "EDGE boundary"]

    def read(channels: Sequence[int], start: int, stop: int) -> np.ndarray:
        edges = [start, *(seam for seam in seams if start < seam < stop), stop]
        return np.hstack([within_a_block(channels, *span) for span in pairwise(edges)])

    source.read = read


def _from_epochs(epochs: Any, unit: str) -> RawSignal:
    if not epochs.preload:
        epochs = epochs.copy().drop_bad(verbose="error")
    length = len(epochs.times)

    def read(channels: Sequence[int], start: int, stop: int) -> np.ndarray:
        first, skip = divmod(start, length)
        some = slice(first, -(-stop // length))
        values = epochs.get_data(list(channels), item=some, verbose="error")
        return np.hstack(list(values))[:, skip : skip + stop - start]

    names = {code: name for name, code in epochs.event_id.items()}
    source = RawSignal(_channels(epochs, length * len(epochs.events), unit), read)
    codes, tmin = epochs.events[:, 2], float(epochs.tmin)
    lay_end_to_end(source, [Epoch(length, tmin, str(names.get(code, code))) for code in codes])
    return source


def _channels(opened: Any, n_times: int, unit: str) -> list[Channel]:
    info, channels = opened.info, []
    check_size(info["nchan"], n_times / info["sfreq"])
    for described, kind in zip(info["chs"], opened.get_channel_types(), strict=True):
        channel = Channel(described["ch_name"], float(info["sfreq"]), n_times, unit)
        channel.low_pass, channel.high_pass = info["lowpass"], info["highpass"]
        channel.trigger = kind == "stim"
        if kind != "eeg":
            channel.other_type = kind.upper()
        channel.bad = channel.name in info["bads"]
        x, y, z = map(float, described["loc"][:3])
        if described["coord_frame"] == _HEAD_FRAME:
            channel.position = (x, y, z)
        channels.append(channel)
    return channels
