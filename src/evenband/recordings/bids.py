"""The BIDS sidecars of a recording: channel types, units and status, mains frequency, positions."""

import json
import re
from itertools import combinations
from pathlib import Path

from evenband.errors import EvenbandError
from evenband.recordings import folders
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
    for electrodes in folders.starting_with(path.parent, f"{entities[0]}_", "*electrodes.tsv"):
        stem = electrodes.name[: -len("electrodes.tsv")]
        own = {entity for entity in stem.split("_") if entity and not entity.startswith("space-")}
        system = folders.find(path.parent, f"{stem}coordsystem.json")
        if system and own <= set(entities):
            found.setdefault("electrodes.tsv", []).append(electrodes)
            found.setdefault("coordsystem.json", []).append(system)
    return {suffix: paths for suffix, paths in found.items() if paths}


def apply_sidecars(source: RawSignal, path: Path) -> None:
    found = sidecars(path)
    settings = {}
    for sidecar in found.get("json", []):
        settings.update(_read_json(sidecar))
    source.line_freq = number(settings.get("PowerLineFrequency")) or None
    if "channels.tsv" in found:
        _describe_channels(source, found["channels.tsv"][-1])
    for pair in zip(
        found.get("electrodes.tsv", []), found.get("coordsystem.json", []), strict=True
    ):
        _place_channels(source.channels, *pair)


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
        raise EvenbandError(
            f"its sidecar {path.name} is not valid JSON ({error}). Mend it."
        ) from None


def _rows(path: Path, *columns: str) -> list[dict[str, str]]:
    """The cells under `name` and `columns`; those that are absent or `n/a` are empty."""
    table = read_text_table(path, ["name"])
    found = {key: find_column(table.columns, key) for key in ("name", *columns)}
    if found["name"] is None:
        raise EvenbandError(f"its sidecar {path.name} has no `name` column. Add one.")
    return [
        {
            key: "" if not name or row[name].lower() == "n/a" else row[name]
            for key, name in found.items()
        }
        for row in table.to_dict("records")
    ]


def _describe_channels(source: RawSignal, sidecar: Path) -> None:
    rows = _rows(sidecar, "type", "units", "status", "low_cutoff", "high_cutoff")
    by_name = {row["name"].casefold(): row for row in rows}
    matched = [by_name.get(channel.name.strip().casefold()) for channel in source.channels]
    if len(rows) == len(matched):
        # BIDS lists channels in the file's order, and its names prevail over the file's.
        taken = {id(row) for row in matched}
        for index, row in enumerate(rows):
            if matched[index] is None and row["name"] and id(row) not in taken:
                matched[index], source.channels[index].name = row, row["name"]
    if unlisted := [c.name for c, row in zip(source.channels, matched, strict=True) if not row]:
        source.notes.append(f"{sidecar.name} does not list {', '.join(unlisted)}")
    for channel, described in zip(source.channels, matched, strict=True):
        if described:
            _describe(channel, described)


def _describe(channel: Channel, row: dict[str, str]) -> None:
    kind = row["type"].upper()
    channel.sidecar_unit = row["units"]
    channel.bad |= row["status"].lower() == "bad"
    channel.trigger |= kind == "TRIG"
    if kind == "EEG":
        channel.known_eeg = True
        if channel.other_type == "MISC":  # MNE's word for a type that it could not tell
            channel.other_type = None
    elif kind:
        channel.other_type = f"{kind} in channels.tsv"
    # Datasets disagree on which cutoff is the low-pass, but it is always the greater.
    low, high = number(row["low_cutoff"]) or 0, number(row["high_cutoff"]) or 0
    if (low_pass := max(low, high)) >= 10:
        channel.low_pass = min(low_pass, channel.low_pass or low_pass)


def _place_channels(channels: list[Channel], electrodes: Path, system: Path) -> None:
    described = _read_json(system)
    axes = _HEAD_AXES.get(str(described.get("EEGCoordinateSystem")).lower())
    metres = _METRES.get(str(described.get("EEGCoordinateUnits")))
    if axes is None or metres is None:
        return
    right, forward, sign = axes
    rows = {row["name"].casefold(): row for row in _rows(electrodes, "x", "y", "z")}
    for channel in channels:
        cells = [rows.get(channel.name.casefold(), {}).get(axis, "") for axis in "xyz"]
        if any(number(cell) is None and not is_missing(cell) for cell in cells):
            raise EvenbandError(
                f"{electrodes.name} places {channel.name} at {cells}. Write three plain numbers."
            )
        point = [metres * value for value in map(number, cells) if value is not None]
        if len(point) == 3:
            channel.position = (sign * point[right], point[forward], point[2])
