"""BIDS's `channels.tsv`: which row describes which channel, and what it says."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from evenband.electrodes import canonical_names, non_eeg_reason
from evenband.electrodes.names import electrodes_in, is_counted_in_banks, number_key
from evenband.errors import EvenbandError
from evenband.recordings.source import Channel, RawSignal, number
from evenband.text import listed

Row = dict[str, str]
COLUMNS = ("type", "units", "status", "low_cutoff", "high_cutoff", "reference")
_VAGUE_TYPES = {"MISC", "OTHER", "UNKNOWN"}


def describe_channels(source: RawSignal, rows: Sequence[Row], sidecar: str) -> None:
    matched = rows_by_electrode(source.names, [row["name"] for row in rows])
    if _follows_the_file(source.names, rows, matched):
        sites = _sites(source.names)
        for index, (channel, row) in enumerate(zip(source.channels, rows, strict=True)):
            if index not in matched:
                matched[index] = index
                # A row that is only numbered says less than the name of a site.
                if row["name"] and (non_eeg_reason(row["name"]) or not sites[index]):
                    channel.name = row["name"]
    if not matched:
        names = listed((row["name"] for row in rows if row["name"]), 4) or "nothing"
        raise EvenbandError(f"it lists {names}, and none of the file's channels")
    if unlisted := [name for index, name in enumerate(source.names) if index not in matched]:
        source.notes.append(f"{sidecar} does not list {listed(unlisted, 16)}")
    kinds = {_type(row["type"]) for row in rows}
    is_vague = bool(kinds & _VAGUE_TYPES) and kinds <= {*_VAGUE_TYPES, "TRIG"}
    if is_vague:
        source.notes.append(f"{sidecar} types no channel as EEG, so their names decide")
    for index, at in matched.items():
        _describe(source.channels[index], rows[at], trust_vague=not is_vague)


def rows_by_electrode(own: Sequence[str], given: Sequence[str]) -> dict[int, int]:
    """For each of the file's names, the place among `given` of its own spelling or another."""
    if is_counted_in_banks(own) and _has_sites_only(given):
        return {}  # the third of bank C is not C3
    matched: dict[int, int] = {}
    for spell in (_as_written, _by_electrode):
        free, taken = defaultdict(list), set(matched.values())
        for at, key in enumerate(spell(given)):
            if key and at not in taken:
                free[key].append(at)
        for index, key in enumerate(spell(own)):
            if index not in matched and free[key]:
                matched[index] = free[key].pop(0)
    return matched


def _as_written(names: Sequence[str]) -> list[str]:
    return [name.strip().casefold() for name in names]


def _by_electrode(names: Sequence[str]) -> list[str]:
    return [number_key(name) for name in canonical_names(names)]


def _has_sites_only(names: Sequence[str]) -> bool:
    return not is_counted_in_banks(names) and sum(map(bool, _sites(names))) > len(names) / 2


def _sites(names: Sequence[str]) -> list[tuple[str, ...]]:
    return [electrodes_in(name) for name in canonical_names(names)]


def _follows_the_file(own: Sequence[str], rows: Sequence[Row], matched: dict[int, int]) -> bool:
    """BIDS asks for the file's order. That is believed unless some name says otherwise."""
    if len(own) != len(rows) or len(matched) == len(own):
        return False
    if any(index != at for index, at in matched.items()):
        return False
    given = [row["name"] for row in rows]
    for index, (ours, theirs) in enumerate(zip(_sites(own), _sites(given), strict=True)):
        is_other_signal = re.search(r"E[COM]G$|trigger", non_eeg_reason(own[index]) or "")
        if index not in matched and theirs and (ours or is_other_signal):
            return False
    return any(given)


def _describe(channel: Channel, row: Row, trust_vague: bool) -> None:
    kind = _type(row["type"])
    channel.sidecar_unit = row["units"]
    channel.reference = channel.reference or row["reference"]
    channel.bad |= row["status"].lower() == "bad"
    channel.trigger |= kind == "TRIG"
    if kind == "EEG":
        channel.known_eeg = True
        if channel.other_type == "MISC":  # MNE's word for a type that it could not tell
            channel.other_type = None
    elif kind and (trust_vague or kind not in _VAGUE_TYPES):
        channel.other_type = f"{kind} in channels.tsv"
    # Datasets disagree on which cutoff is the low-pass, but it is always the greater.
    low, high = number(row["low_cutoff"]) or 0, number(row["high_cutoff"]) or 0
    if (low_pass := max(low, high)) >= 10:
        own = channel.low_pass or 0
        channel.low_pass = min(low_pass, own) if own >= 10 else low_pass


def _type(text: str) -> str:
    return unicodedata.normalize("NFKC", text).upper().removesuffix(".")
