"""The BIDS sidecars of a recording: which apply to it, and what they add to its header."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path

from evenband.errors import EvenbandError
from evenband.recordings import channel_table, folders
from evenband.recordings.montages import metres_per_unit
from evenband.recordings.source import Channel, RawSignal, number
from evenband.recordings.tables import find_column, is_missing, read_text, read_text_table

# The other kinds matter too: MEG files hold EEG, and only its sidecar shows that iEEG is not.
_KINDS = "eeg|meg|ieeg|emg"
_NAME = re.compile(rf"(sub-[^_]+(?:_[a-z]+-[^_]+){{0,7}})_({_KINDS})\.[\w.]+", re.I)
_HEAD_AXES = {
    "captrak": (0, 1, 1),
    "eeglab": (1, 0, -1),
    "eeglab-hj": (1, 0, -1),
    "ctf": (1, 0, -1),
}
"""For each coordinate system: the columns that point right and forward, and the first's sign."""
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_NOT_SCALP = {"ieeg": "iEEG", "emg": "EMG"}


def sidecars(path: Path) -> dict[str, list[Path]]:
    """By suffix, the sidecars that apply to `path`, from the most general to the nearest."""
    if not (match := _NAME.fullmatch(path.name)):
        return {}
    entities = match[1].split("_")
    subsets = [
        "".join(f"{entity}_" for entity in subset)
        for size in range(len(entities) + 1)
        for subset in combinations(entities, size)
    ]
    inherited = {"json": f"{match[2]}.json"} | {
        name: name for name in ("channels.tsv", "events.tsv")
    }
    found: dict[str, list[Path]] = {key: [] for key in inherited}
    for folder in _levels(path):
        for key, suffix in inherited.items():
            found[key] += folders.find_all(folder, [prefix + suffix for prefix in subsets])
        for key in ("electrodes.tsv", "coordsystem.json"):
            found.setdefault(key, []).extend(_in_any_space(folder, entities, key))
    return {suffix: paths for suffix, paths in found.items() if paths}


def apply_sidecars(source: RawSignal, path: Path) -> None:
    """A sidecar that cannot be used gives way to a more general one or the header, with a note."""
    found = sidecars(path)
    settings = {}
    for sidecar in found.get("json", []):
        with _unless_useless(source, sidecar):
            settings.update(_read_json(sidecar))
    for sidecar in reversed(found.get("channels.tsv", [])):
        with _unless_useless(source, sidecar):
            rows = _rows(sidecar, *channel_table.COLUMNS)
            channel_table.describe_channels(source, rows, sidecar.name)
            break
    _apply_settings(source, settings)
    for electrodes in found.get("electrodes.tsv", []):
        systems = found.get("coordsystem.json", [])
        if fitting := [system for system in systems if _space(system) == _space(electrodes)]:
            with _unless_useless(source, electrodes):
                _place_channels(source.channels, electrodes, fitting[-1])
    if (match := _NAME.fullmatch(path.name)) and (kind := _NOT_SCALP.get(match[2].lower())):
        for channel in source.channels:
            if not channel.known_eeg:
                channel.other_type = channel.other_type or f"{kind} by the file's name"


@contextmanager
def _unless_useless(source: RawSignal, sidecar: Path) -> Iterator[None]:
    try:
        yield
    except (EvenbandError, OSError) as error:
        cause = str(error).replace(str(sidecar), "it").partition(". ")[0].rstrip(".")
        source.notes.append(f"ignored {sidecar.name}: {cause}")


def _apply_settings(source: RawSignal, settings: Mapping[str, object]) -> None:
    """Where they contradict the header, the header wins: the samples were written with it."""
    source.line_freq = number(settings.get("PowerLineFrequency")) or None
    source.reference = str(settings.get("EEGReference") or "")
    if str(settings.get("RecordingType")).lower() == "epoched":
        source.epoch_seconds = number(settings.get("EpochLength")) or source.epoch_seconds or 0.0
    rate, rates = number(settings.get("SamplingFrequency")), {c.sfreq for c in source.channels}
    if rate and all(abs(rate / own - 1) > 0.001 for own in rates if own):
        source.notes.append(
            f"its JSON sidecar says {rate:g} Hz; read at the header's {max(rates):g} Hz"
        )
    stated, own = number(settings.get("RecordingDuration")), source.duration(source.channels[0])
    is_continuous = source.epoch_seconds is None and len(source.clock_marks) == 1
    if stated and is_continuous and abs(stated - own) > 1 + 0.01 * own:
        source.notes.append(f"its JSON sidecar says that it lasts {stated:g} s, not {own:g} s")


def _in_any_space(folder: Path, entities: list[str], suffix: str) -> list[Path]:
    """The sidecars of `folder` that apply, whatever their `space-`, the most specific last."""
    found = folders.find_all(folder, [suffix])
    for start in ("space-", *(f"{entity}_" for entity in entities)):
        for file in folders.starting_with(folder, start, f"*{suffix}"):
            own = {part for part in file.name.split("_")[:-1] if not part.startswith("space-")}
            found += [file] if own <= set(entities) else []
    return sorted(found, key=lambda file: file.name.count("_") - bool(_space(file)))


def _space(sidecar: Path) -> list[str]:
    return re.findall(r"space-([^_]+)", sidecar.name)


def _levels(path: Path) -> list[Path]:
    """The folders from the dataset's root down to the recording's."""
    levels = [path.absolute().parent]
    while re.fullmatch(rf"{_KINDS}|ses-.+|sub-.+", levels[0].name, re.I):
        levels.insert(0, levels[0].parent)
    return levels


def _read_json(path: Path) -> dict[str, object]:
    try:
        return dict(json.loads(read_text(path)))
    except (ValueError, TypeError) as error:
        raise EvenbandError(f"{path} is not valid JSON ({error})") from None


def _rows(path: Path, *columns: str) -> list[dict[str, str]]:
    """The cells under `name` and `columns`; those that are absent or `n/a` are empty."""
    table = read_text_table(path, ["name"])
    found = {key: find_column(table.columns, key) for key in ("name", *columns)}
    if found["name"] is None:
        raise EvenbandError(f"{path} has no `name` column")
    return [
        {
            key: "" if not name or row[name].lower() == "n/a" else row[name]
            for key, name in found.items()
        }
        for row in table.to_dict("records")
    ]


def _place_channels(channels: list[Channel], electrodes: Path, system: Path) -> None:
    described = _read_json(system)
    axes = _HEAD_AXES.get(str(described.get("EEGCoordinateSystem")).lower())
    if axes is None:
        return
    right, forward, sign = axes
    rows, points = _rows(electrodes, "x", "y", "z"), {}
    own = [channel.name for channel in channels]
    for index, at in channel_table.rows_by_electrode(own, [row["name"] for row in rows]).items():
        cells = [rows[at][axis] for axis in "xyz"]
        if any(number(cell) is None and not is_missing(cell) for cell in cells):
            raise EvenbandError(f"it places {own[index]} at {cells}, which are no plain numbers")
        point = [value for value in map(number, cells) if value is not None]
        if len(point) == 3 and any(point):
            points[index] = (sign * point[right], point[forward], point[2])
    metres = _METRES.get(str(described.get("EEGCoordinateUnits")))
    metres = metres or (metres_per_unit(points.values()) if points else 1.0)
    for index, (x, y, z) in points.items():
        channels[index].position = (metres * x, metres * y, metres * z)
