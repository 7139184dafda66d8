"""Which channels of a file are its EEG, what they are called and where they lie."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from evenband.electrodes import (
    Position,
    bare_name,
    canonical_names,
    looks_like_eeg,
    non_eeg_reason,
    standard_position,
)
from evenband.electrodes.names import electrodes_in
from evenband.errors import EvenbandError
from evenband.recordings.montages import HEAD_RADIUS_RANGE, read_montage
from evenband.recordings.options import ReadOptions
from evenband.recordings.source import Channel, check_rate
from evenband.recordings.tables import unique_names
from evenband.recordings.units import measures_something_else

_REASONS_SHOWN = 4


@dataclass
class ChannelSelection:
    """The channels still in use, as indices into the file's, and why the others are not."""

    channels: Sequence[Channel]
    names: list[str]  # canonical, for every channel of the file
    kept: list[int]
    reference: list[int] = field(default_factory=list)  # read even if not kept
    reasons: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> list[int]:
        return sorted({*self.kept, *self.reference})

    @property
    def dropped(self) -> dict[str, str]:
        labels = unique_names(channel.name for channel in self.channels)
        return {labels[index]: reason for index, reason in sorted(self.reasons.items())}

    def drop(self, indices: Sequence[int], reason: str) -> None:
        for index in indices:
            if index in self.kept:
                self.kept.remove(index)
                self.reasons[index] = reason
        if not self.kept:
            why = [f"{name} ({cause})" for name, cause in self.dropped.items()]
            more = f" and {len(why) - _REASONS_SHOWN} more" if len(why) > _REASONS_SHOWN else ""
            raise EvenbandError(
                f"no usable EEG channel is left: {', '.join(why[:_REASONS_SHOWN])}{more}. "
                "If some of these are EEG, name them with `pick`."
            )

    def settle_duplicates(self) -> None:
        """Keep an electrode's first usable channel. A name that is no electrode's is numbered."""
        first: dict[str, int] = {}
        for index in list(self.kept):
            name = self.names[index]
            if electrodes_in(name) and first.setdefault(name, index) != index:
                self.drop([index], f"duplicate: an earlier channel is also {name}")
        numbered = unique_names([self.names[index] for index in self.kept])
        for index, name in zip(self.kept, numbered, strict=True):
            self.names[index] = name

    def positions(self, montage: str | None) -> list[Position | None]:
        """From `montage`, else the 10-05 system, else the file."""
        given = _placed_by(montage)
        positions = []
        for index in self.kept:
            name, channel = self.names[index], self.channels[index]
            own = channel.position
            if own and not HEAD_RADIUS_RANGE[0] < math.hypot(*own) < HEAD_RADIUS_RANGE[1]:
                own = None  # in some other unit
            placed = given.get(_place_key(name)) or given.get(_place_key(channel.name))
            positions.append(placed or standard_position(name) or own)
        if montage and (unplaced := positions.count(None)):
            self.notes.append(f"`montage` does not place {unplaced} of its channels")
        return positions


def select_channels(channels: Sequence[Channel], options: ReadOptions) -> ChannelSelection:
    """Decide from the header alone. What the samples show is dropped later."""
    names = canonical_names([channel.name for channel in channels])
    selection = ChannelSelection(channels, names, kept=list(range(len(channels))))
    renamed = _rename(selection, options.rename)
    picked = _find(selection, options.pick or [])
    referenced = _find(selection, options.reference if isinstance(options.reference, list) else [])
    in_montage = _placed_by(options.montage)
    has_sites = any(electrodes_in(name) for name in names)
    # Sleep laboratories call the eyes E1 and E2; a geodesic net goes on to E3.
    eyes = {"E1", "E2"} if has_sites and "E3" not in map(bare_name, names) else set()
    asked_for = {index for found in picked.values() for index in found}

    for index, channel in enumerate(channels):
        name = names[index] if index in renamed else channel.name
        named = index in asked_for or index in renamed
        vouched = named or channel.known_eeg or _place_key(name) in in_montage
        reason = channel.excluded or (None if index in asked_for else _not_eeg(channel, name))
        if options.marker and _key(options.marker) == _key(channel.name):
            reason = "not EEG: the event markers"
        if not reason and not vouched:
            if measures_something_else(channel.unit) and not options.unit:
                reason = f"not EEG: its unit is {channel.unit}"
            elif bare_name(name) in eyes:
                reason = "not EEG: EOG"
            elif has_sites and not (looks_like_eeg(name) or looks_like_eeg(names[index])):
                reason = "not a known electrode; `rename` or `pick` would keep it"
        if reason or channel.bad:
            selection.drop([index], reason or "marked bad")

    if options.pick is not None:
        usable = [name for name, found in picked.items() if set(found) & set(selection.kept)]
        if not usable:
            raise EvenbandError(
                f"it has none of the channels that `pick` or the decoder asks for "
                f"({', '.join(options.pick)}). Its EEG is: "
                f"{', '.join(names[index] for index in selection.kept)}. `rename` maps names."
            )
        if lacking := [name for name in picked if name not in usable]:
            selection.notes.append(f"lacks {', '.join(lacking)} of `pick`")
        selection.drop([index for index in selection.kept if index not in asked_for], "not picked")
    _keep_one_rate(selection)
    sfreq = channels[selection.kept[0]].sfreq
    for name, found in referenced.items():
        if not found or channels[found[0]].bad or channels[found[0]].sfreq != sfreq:
            raise EvenbandError(f"it has no usable channel {name!r}. Change `reference`.")
        selection.reference.append(found[0])
    return selection


def own_eeg(channels: Sequence[Channel]) -> list[int]:
    """The channels that the file itself offers as EEG, whatever the options and sidecars say."""
    readable = [index for index, channel in enumerate(channels) if channel.n_times]
    eeg = [i for i in readable if not (channels[i].excluded or _not_eeg(channels[i]))]
    candidates = [i for i in eeg if looks_like_eeg(channels[i].name)] or eeg or readable
    sfreq = _usual_rate([channels[index] for index in candidates])
    return [index for index in candidates if channels[index].sfreq == sfreq]


def _not_eeg(channel: Channel, name: str | None = None) -> str | None:
    if channel.other_type:
        return f"not EEG: its type is {channel.other_type}"
    return non_eeg_reason(name or channel.name)


def _placed_by(montage: str | None) -> dict[str, Position]:
    return {_place_key(name): at for name, at in read_montage(montage).items()} if montage else {}


@lru_cache(maxsize=4096)
def _place_key(name: str) -> str:
    """`EEG 001` is `E1` on a geodesic net, and `1` or `EEG001` on other numbered caps."""
    return re.sub(r"^(?:eeg|e)?0*(?=\d+$)", "", _key(name))


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    return "-".join(electrodes_in(name)).casefold() or bare_name(name).casefold()


def _find(selection: ChannelSelection, wanted: Sequence[str]) -> dict[str, list[int]]:
    """The channels that each name means: by the file's spelling, or else by any other."""
    own = [channel.name for channel in selection.channels]
    keys = [
        {_key(name), _key(canonical)} for name, canonical in zip(own, selection.names, strict=True)
    ]
    return {
        name: [index for index, spelled in enumerate(own) if spelled == name]
        or [index for index, spellings in enumerate(keys) if _key(name) in spellings]
        for name in wanted
    }


def _rename(selection: ChannelSelection, rename: dict[str, str]) -> set[int]:
    renamed = set()
    for old, found in _find(selection, list(rename)).items():
        for index in found:
            selection.names[index] = canonical_names([rename[old]])[0]
            renamed.add(index)
    if rename and not renamed:
        selection.notes.append("has none of the channels in `rename`")
    return renamed


def _usual_rate(channels: Sequence[Channel]) -> float:
    """The rate of most electrodes; the faster one on a tie."""
    electrodes = [channel for channel in channels if looks_like_eeg(channel.name)] or channels
    counts = Counter(channel.sfreq for channel in electrodes)
    return max(counts, key=lambda sfreq: (counts[sfreq], sfreq), default=0.0)


def _keep_one_rate(selection: ChannelSelection) -> None:
    sfreq = _usual_rate([selection.channels[index] for index in selection.kept])
    check_rate(sfreq)
    for index in list(selection.kept):
        if (own := selection.channels[index].sfreq) != sfreq:
            selection.drop([index], f"sampled at {own:g} Hz, and the other EEG at {sfreq:g} Hz")
