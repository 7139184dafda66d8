"""BrainVision's header, marker and sample files.

MNE's reader takes unknown spellings of a unit for volts, insists on the letter case of file
names, and is several times slower on long files.
"""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path, PureWindowsPath

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings import links
from evenband.recordings.montages import HEAD_RADIUS
from evenband.recordings.readers.through_mne import read_with_mne
from evenband.recordings.recording import Event
from evenband.recordings.source import Channel, RawSignal, check_size, matrix_reader, number

_DTYPES = {"INT_16": "<i2", "UINT_16": "<u2", "INT_32": "<i4", "IEEE_FLOAT_32": "<f4"}


class _Text:
    """The `key=value` lines of a header or marker file, by section, with lower-case keys."""

    def __init__(self, path: Path):
        raw = path.read_bytes()
        # The format's rule: the text is in a Windows code page unless it declares UTF-8.
        declared = "utf-8" if re.search(rb"(?i)codepage\s*=\s*utf-8", raw) else "cp1252"
        text = raw.decode(declared, "backslashreplace")
        settings, _, self.comment = text.partition("[Comment]")
        self._sections: dict[str, dict[str, str]] = {}
        section: dict[str, str] = {}
        for line in map(str.strip, settings.splitlines()):
            if line.startswith("["):
                section = self._sections.setdefault(line.strip("[]").lower(), {})
            elif "=" in line and not line.startswith(";"):
                key, _, value = line.partition("=")
                section[key.strip().lower()] = value.strip()

    def __getitem__(self, section: str) -> dict[str, str]:
        return self._sections.get(section, {})


def linked_files(path: Path) -> list[Path | None]:
    """The files that could hold its samples, and its markers."""
    header = _Text(path)
    samples = links.namesake_and_named(path, _named(path, header, "datafile"), ".eeg")
    return [*samples, _marker_file(path, header)]


def _named(path: Path, header: _Text, key: str) -> str:
    return header["common infos"].get(key, "").replace("$b", path.stem)


def _marker_file(path: Path, header: _Text) -> Path | None:
    usual_suffix = ".amrk" if path.suffix.lower() == ".ahdr" else ".vmrk"
    own, named = links.namesake_and_named(path, _named(path, header, "markerfile"), usual_suffix)
    # A header that was never renamed may share another's markers on purpose.
    was_renamed = PureWindowsPath(_named(path, header, "datafile")).stem != path.stem
    return own or (None if named and was_renamed and links.other_owner(named, path) else named)


def read_brainvision(path: Path, cleanup: ExitStack) -> RawSignal:
    header = _Text(path)
    common, markers = header["common infos"], _marker_file(path, header)
    if not common:
        raise EvenbandError("it is no BrainVision header. Copy or export it again.")
    samples = links.samples_of(path, _named(path, header, "datafile"), ".eeg")
    if common.get("dataformat", "").upper() == "ASCII" or path.suffix.lower() == ".ahdr":
        found = {common.get("datafile"): samples, common.get("markerfile"): markers}
        others = {name: file for name, file in found.items() if name and file}
        alias = links.among(path, path.stem + path.suffix.lower(), others, cleanup)
        source = read_with_mne(alias, cleanup)
        source.events.clear()
    else:
        source = _read_binary(header, samples)
    for index, channel in enumerate(source.channels, 1):
        channel.reference = _fields(header["channel infos"].get(f"ch{index}", ""), 2)[1].strip()
    if markers:
        _add_markers(source, markers)
    elif common.get("markerfile"):
        source.notes.append("its marker file is missing, so its events and pauses are unknown")
    is_segmented = common.get("segmentationtype", "").upper() in ("MARKERBASED", "FIXTIME")
    if is_segmented and (length := number(common.get("segmentdatapoints"))):
        source.epoch_seconds = length / source.channels[0].sfreq
    return source


def _read_binary(header: _Text, samples: Path) -> RawSignal:
    common, binary = header["common infos"], header["binary infos"]
    n_channels = int(number(common.get("numberofchannels")) or 0)
    interval = number(common.get("samplinginterval"))
    dtype = _DTYPES.get(binary.get("binaryformat", "INT_16").upper())
    if not interval or interval < 0 or not dtype:
        raise EvenbandError(
            "the header lacks a valid SamplingInterval or BinaryFormat. Export it again."
        )
    if common.get("datatype", "TIMEDOMAIN").upper() != "TIMEDOMAIN":
        raise EvenbandError("it holds spectra, not a signal. Export the signal in time instead.")
    sfreq, claimed = 1e6 / interval, int(number(common.get("datapoints")) or 0)
    check_size(n_channels, claimed / sfreq)
    for key in ("SegmentHeaderSize", "ChannelOffset"):
        if number(binary.get(key.lower())):
            raise EvenbandError(f"its samples are laid out with a {key}. Export it without one.")
    offset, trailer = (int(number(binary.get(key)) or 0) for key in ("dataoffset", "trailersize"))
    if binary.get("usebigendianorder", "").upper() == "YES":
        dtype = dtype.replace("<", ">")
    n_bytes = max(0, samples.stat().st_size - offset - trailer)
    n_times, spare = divmod(n_bytes, n_channels * np.dtype(dtype).itemsize)
    interleaved = common.get("dataorientation", "").upper() != "VECTORIZED"
    truncated = spare > 0 or n_times < claimed
    if n_times == 0 or (truncated and not interleaved):
        raise EvenbandError(f"its samples ({samples.name}) are cut short. Copy that file again.")

    channels, resolutions = _channels(header, n_channels, sfreq, n_times)
    stored = matrix_reader(
        samples, dtype, (n_channels, n_times), interleaved=interleaved, offset=offset
    )

    def read(rows: Sequence[int], start: int, stop: int) -> np.ndarray:
        block = stored(rows, start, stop)
        block *= resolutions[list(rows), None]
        return block

    source = RawSignal(channels, read)
    if truncated:
        source.notes.append(f"truncated: read the {n_times} whole samples that are there")
    return source


def _fields(line: str, count: int) -> list[str]:
    return [field.replace("\\1", ",") for field in (line.split(",") + [""] * count)[:count]]


def _channels(
    header: _Text, count: int, sfreq: float, n_times: int
) -> tuple[list[Channel], np.ndarray]:
    channels, resolutions = [], []
    low_passes = _declared_low_passes(header.comment)
    for index in range(1, count + 1):
        if (line := header["channel infos"].get(f"ch{index}")) is None:
            raise EvenbandError(
                f"the header claims {count} channels but has no Ch{index}. Export it again."
            )
        name, _, resolution, unit = (field.strip() for field in _fields(line, 4))
        unit = unit.replace("Â", "") or "µV"  # the format's default
        channel = Channel(name or str(index), sfreq, n_times, unit, low_pass=low_passes.get(index))
        radius, theta, phi = map(number, _fields(header["coordinates"].get(f"ch{index}", ""), 3))
        if radius and theta is not None and phi is not None:
            radius = HEAD_RADIUS if radius == 1 else radius / 1000
            tilt, turn = np.radians([theta, phi])
            x, y = radius * np.sin(tilt) * np.array([np.cos(turn), np.sin(turn)])
            channel.position = (float(x), float(y), float(radius * np.cos(tilt)))
        channels.append(channel)
        resolutions.append(number(resolution) or 1.0)
    return channels, np.array(resolutions, np.float32)


def _declared_low_passes(comment: str) -> dict[int, float]:
    """By channel number, from the tables of amplifier and software filters in the comment."""
    lowest: dict[int, float] = {}
    column = None
    for line in comment.splitlines():
        cells = re.split(r"\s{2,}", line.strip())
        if cells[0] == "#":
            column = cells.index("High Cutoff [Hz]") if "High Cutoff [Hz]" in cells else None
        elif not cells[0].isdigit():
            column = None
        elif column is not None and column < len(cells) and (hertz := number(cells[column])):
            lowest[int(cells[0])] = min(hertz, lowest.get(int(cells[0]), hertz))
    return lowest


def _add_markers(source: RawSignal, path: Path) -> None:
    """Named `type/description`, as MNE names them."""
    sfreq = source.channels[0].sfreq
    for line in _Text(path)["marker infos"].values():
        kind, description, point, length, channel = _fields(line, 5)
        if (position := number(point)) is not None:
            onset, duration = (position - 1) / sfreq, (number(length) or 0) / sfreq
            index = int(number(channel) or 0) - 1  # 0 stands for all channels
            named = [index] if 0 <= index < len(source.channels) else []
            source.add_annotation(Event(onset, duration, f"{kind}/{description}"), named)
    # A segmented export repeats the marker that each segment was cut around as `Time 0`.
    taken = {e.onset for e in source.events if not e.name.startswith(("Time 0/", "New Segment/"))}
    source.events = [
        e for e in source.events if e.onset not in taken or not e.name.startswith("Time 0/")
    ]
