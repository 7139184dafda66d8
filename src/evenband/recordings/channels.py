"""Which channels of a file are its EEG, what they are called and where they lie."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from evenband.electrodes import (
    Position,
    bare_name,
    canonical_names,
    looks_like_eeg,
    non_eeg_reason,
    standard_position,
)
from evenband.electrodes.kinds import sensor_kind
from evenband.electrodes.names import EARS, electrodes_in, name_key
from evenband.errors import EvenbandError
from evenband.recordings.montages import HEAD_RADIUS_RANGE, electrodes_of
from evenband.recordings.options import ReadOptions
from evenband.recordings.source import Channel, check_rate
from evenband.recordings.tables import unique_names
from evenband.recordings.units import measures_something_else, microvolts_per

_REASONS_SHOWN = 4
_USUAL_REFERENCES = re.compile(
    r"[A-Z]\w?z|TP9|TP10|(?i:v?ref|vertex.*|(?:E|EEG ?)0?(?:33|65|129|257))"
)


@dataclass
class ChannelSelection:
    """The channels still in use, as indices into the file's, and why the others are not."""

    channels: Sequence[Channel]
    names: list[str]  # canonical, for every channel of the file
    kept: list[int]
    reference: list[int] = field(default_factory=list)  # read even if not kept
    reasons: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    placed: dict[int, Position] = field(default_factory=dict)  # by `montage`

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
        positions = []
        for index in self.kept:
            name, channel = self.names[index], self.channels[index]
            own = channel.position
            if own and not HEAD_RADIUS_RANGE[0] < math.hypot(*own) < HEAD_RADIUS_RANGE[1]:
                own = None  # in some other unit
            positions.append(self.placed.get(index) or standard_position(name) or own)
        if montage and (unplaced := positions.count(None)):
            self.notes.append(f"`montage` does not place {unplaced} of its channels")
        return positions

    def online_reference(self, silent: Sequence[int], stated: str) -> int | None:
        """Which of the `silent` channels is the reference rather than dead.

        It is the one that the file or the `stated` text names. If they name no electrode, it is
        the only silent channel, provided that it lies where references are put.
        """
        if any(len(electrodes_in(self.names[index])) == 2 for index in self.kept):
            return None
        text = " ".join([stated, *(channel.reference for channel in self.channels)])
        words = set(re.findall(r"[A-Za-z]+\d*", text))
        silent = [index for index in silent if not self.channels[index].bad]
        found = [index for index in silent if name_key(self.names[index]) in map(name_key, words)]
        if not found and len(silent) == 1 and not any(map(electrodes_in, words)):
            name = self.names[silent[0]]
            found = silent if name in EARS or _USUAL_REFERENCES.fullmatch(name) else []
        return found[0] if len(found) == 1 and found[0] in self.kept else None


def select_channels(channels: Sequence[Channel], options: ReadOptions) -> ChannelSelection:
    """Decide from the header alone. What the samples show is dropped later."""
    names = canonical_names(_with_references(channels))
    selection = ChannelSelection(channels, names, kept=list(range(len(channels))))
    renamed = _rename(selection, options.rename)
    if options.montage:
        _place(selection, options.montage, options.pick, renamed)
    picked = _find(selection, options.pick or [])
    referenced = _find(selection, options.reference if isinstance(options.reference, list) else [])
    doubts = _doubts(channels, names, options)
    asked_for = {index for found in picked.values() for index in found}

    for index, channel in enumerate(channels):
        name = names[index] if index in renamed else channel.name
        reason = channel.excluded or (None if index in asked_for else _not_eeg(channel, name))
        if options.marker and name_key(options.marker) == name_key(channel.name):
            reason = "not EEG: the event markers"
        if not (index in asked_for or index in renamed or index in selection.placed):
            reason = reason or doubts[index]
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


def _doubts(
    channels: Sequence[Channel], names: list[str], options: ReadOptions
) -> list[str | None]:
    """For each channel, why it is probably not EEG, though the user may know better."""
    has_sites = any(electrodes_in(name) for name in names)
    unexplained = [name for name in names if not non_eeg_reason(name)]
    is_numbered = sum(map(looks_like_eeg, unexplained)) > 0.75 * len(unexplained)
    has_one_transducer = len({channel.transducer for channel in channels}) == 1
    # Sleep laboratories call the eyes E1 and E2; a geodesic net goes on to E3.
    eyes = {"E1", "E2"} if has_sites and "E3" not in map(bare_name, names) else set()

    def doubt(channel: Channel, name: str) -> str | None:
        is_site, unit = bool(electrodes_in(name)), channel.unit or channel.sidecar_unit
        # Converters type every channel as EEG that they know nothing about.
        if channel.known_eeg and (is_site or microvolts_per(channel.sidecar_unit)):
            return None
        if measures_something_else(unit) and not options.unit:
            return f"not EEG: its unit is {unit}"
        if not (is_site or has_one_transducer) and sensor_kind(channel.transducer):
            return f"not EEG: its transducer is {channel.transducer}"
        if channel.known_eeg:
            return None
        if bare_name(channel.name) in eyes:
            return "not EEG: EOG"
        is_known = looks_like_eeg(channel.name) or looks_like_eeg(name)
        if not is_known and (has_sites or (is_numbered and not _USUAL_REFERENCES.fullmatch(name))):
            return "not a known electrode; `rename` or `pick` would keep it"
        return None

    return list(map(doubt, channels, names))


def _not_eeg(channel: Channel, name: str | None = None) -> str | None:
    if channel.other_type:
        return f"not EEG: its type is {channel.other_type}"
    return non_eeg_reason(name or channel.name)


def _with_references(channels: Sequence[Channel]) -> list[str]:
    """The names, as pairs where a header gives each electrode a reference of its own."""
    sites = [channel for channel in channels if len(electrodes_in(channel.name)) == 1]
    counts = Counter(electrodes_in(channel.reference) for channel in sites)
    common = {reference for reference, count in counts.items() if count > len(sites) / 2}
    names = []
    for channel in channels:
        own, reference = electrodes_in(channel.name), electrodes_in(channel.reference)
        is_pair = len(own) == len(reference) == 1 and reference not in {own, *common}
        names.append("-".join(own + reference) if is_pair else channel.name)
    return names


def _place(
    selection: ChannelSelection, montage: str, pick: list[str] | None, renamed: set[int]
) -> None:
    """Place the channels, and call those that are no 10-05 site what the montage calls them."""
    names = selection.names
    found = electrodes_of(montage, [channel.name for channel in selection.channels], names)
    selection.placed = {index: position for index, (_, position) in found.items()}
    new = {
        index: name
        for index, (name, _) in found.items()
        if index not in renamed and name != names[index] and not electrodes_in(names[index])
    }
    # A decoder asks for its channels with `pick`, and knows them by no other name.
    if pick and sum(names[index] in pick for index in new) >= sum(n in pick for n in new.values()):
        return
    for index, name in new.items():
        names[index] = name


def _find(selection: ChannelSelection, wanted: Sequence[str]) -> dict[str, list[int]]:
    """The channels that each name means: by the file's spelling, or else by any other."""
    own = [channel.name for channel in selection.channels]
    keys = [
        {name_key(name), name_key(canonical)}
        for name, canonical in zip(own, selection.names, strict=True)
    ]
    return {
        name: [index for index, spelled in enumerate(own) if spelled == name]
        or [index for index, spellings in enumerate(keys) if name_key(name) in spellings]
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
