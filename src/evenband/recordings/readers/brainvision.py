"""BrainVision's header, marker and sample files.

MNE's reader takes unknown spellings of a unit for volts, insists on the letter case of file
names, and is several times slower on long files.
"""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings import folders
from evenband.recordings.montages import HEAD_RADIUS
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


def linked_files(path: Path) -> tuple[Path | None, Path | None]:
    """The sample file and the marker file of a header."""
    common = _Text(path)["common infos"]

    def locate(key: str, usual_suffix: str) -> Path | None:
        # Renaming a recording's files leaves the old names inside its header.
        named = PureWindowsPath(common.get(key, "").replace("$b", path.stem))
        same_stem = folders.find(path.parent, path.stem + (named.suffix or usual_suffix))
        return same_stem or folders.find(path.parent, named.name)

    return locate("datafile", ".eeg"), locate("markerfile", ".vmrk")


def is_binary(path: Path) -> bool:
    return _Text(path)["common infos"].get("dataformat", "").upper() != "ASCII"


def read_brainvision(path: Path) -> RawSignal:
    header = _Text(path)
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
    samples, markers = linked_files(path)
    if samples is None:
        raise EvenbandError(
            f"its samples ({common.get('datafile')}) are missing. Put that file beside it."
        )
    if binary.get("usebigendianorder", "").upper() == "YES":
        dtype = dtype.replace("<", ">")
    n_times, spare = divmod(samples.stat().st_size, n_channels * np.dtype(dtype).itemsize)
    interleaved = common.get("dataorientation", "").upper() != "VECTORIZED"
    truncated = spare > 0 or n_times < claimed
    if n_times == 0 or (truncated and not interleaved):
        raise EvenbandError(f"its samples ({samples.name}) are cut short. Copy that file again.")

    channels, resolutions = _channels(header, n_channels, sfreq, n_times)
    stored = matrix_reader(samples, dtype, (n_channels, n_times), interleaved=interleaved)

    def read(rows: Sequence[int], start: int, stop: int) -> np.ndarray:
        block = stored(rows, start, stop)
        block *= resolutions[list(rows), None]
        return block

    source = RawSignal(channels, read, events=_markers(markers, sfreq) if markers else [])
    if truncated:
        source.notes.append(f"truncated: read the {n_times} whole samples that are there")
    if markers is None and common.get("markerfile"):
        source.notes.append("its marker file is missing, so its events and pauses are unknown")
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


def _markers(path: Path, sfreq: float) -> list[Event]:
    """Named `type/description`, as MNE names them."""
    events = []
    for line in _Text(path)["marker infos"].values():
        kind, description, point, length = _fields(line, 4)
        if (position := number(point)) is not None:
            onset, duration = (position - 1) / sfreq, (number(length) or 0) / sfreq
            events.append(Event(onset, duration, f"{kind}/{description}"))
    return events
