"""A recording's events, from wherever they are kept, each counted once."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from evenband.electrodes import is_trigger
from evenband.errors import EvenbandError
from evenband.recordings import bids, folders, tables
from evenband.recordings.options import ReadOptions
from evenband.recordings.readers.edf import read_edf_annotations
from evenband.recordings.readers.through_mne import annotation_events, first_sample_of_fif
from evenband.recordings.recording import Event
from evenband.recordings.source import Source, number

_BAD_SPAN = re.compile(r"BAD$|(?i:bad[_ ])")
_BOUNDARY = re.compile(r"boundary$|edge boundary$|new segment/|dc correction/", re.I)
_COMBINED_TRIGGERS = ("STI101", "STI 014")  # MNE's sums of the single trigger lines
_MOST_CHANGES_PER_SECOND = 60


def is_bad_span(event: Event) -> bool:
    return bool(_BAD_SPAN.match(event.name))


def is_boundary(event: Event) -> bool:
    return bool(_BOUNDARY.match(event.name))


def is_occurrence(event: Event) -> bool:
    """Whether `event` is something that happened, rather than a mark of damage."""
    return not (is_bad_span(event) or is_boundary(event))


def event_file(path: Path, template: str | None) -> Path | None:
    """The file that `events` names for a recording, or else the one that is paired with it."""
    stem = re.sub(r"\.gz$", "", path.name, flags=re.I).rpartition(".")[0]
    if template is not None:
        wanted = path.parent / template.replace("{stem}", stem)
        prefix, star, pattern = wanted.name.partition("*")
        found = folders.starting_with(wanted.parent, prefix, star + pattern)
        found = [file for file in found if file.name != path.name]
        if len(found) > 1:
            raise EvenbandError(
                f"`events` matches both {found[0].name} and {found[1].name}. Narrow it to one file."
            )
        return next(iter(found), None)
    if listed := bids.sidecars(path).get("events.tsv"):
        return listed[-1]
    if ".fif" in path.name.lower():
        for base in (stem, re.sub(r"[-_]?(?:raw|eeg)$", "", stem, flags=re.I)):
            for ending in ("-eve.fif", "_eve.fif", "-eve.fif.gz", ".eve", "-annot.fif"):
                if paired := folders.find(path.parent, base + ending):
                    return paired
    elif path.suffix.lower() in (".edf", ".bdf"):
        base = re.sub(r"[-_]psg$", "", stem, flags=re.I)
        for ending in ("-hypnogram.edf", "_hypnogram.edf"):
            if paired := folders.find(path.parent, base + ending):
                return paired
        # Sleep-EDF pairs SC4001E0-PSG with SC4001EC-Hypnogram: the last letter is the scorer.
        if base != stem and base.endswith("0"):
            scored = folders.starting_with(path.parent, base[:-1], "*-hypnogram.edf")
            scored = [file for file in scored if re.match(r"[A-Za-z]-", file.name[len(base) - 1 :])]
            return scored[0] if len(scored) == 1 else None
    return None


def gather_events(
    source: Source, path: Path | None, options: ReadOptions, sfreq: float
) -> list[Event]:
    """All events in order of time, with bad spans and boundaries among them."""
    damage = [event for event in source.events if not is_occurrence(event)]
    own = [event for event in source.events if is_occurrence(event)]
    file = event_file(path, options.events) if path else None
    if file is None and options.events is not None:
        source.notes.append(f"no annotation file matches `events` = {options.events!r}")
    # Only one list of events is used where the user or the file's maker has chosen one.
    if path and file and (options.events or not options.marker):
        if own:
            source.notes.append(f"events come from {file.name}, not the {len(own)} in the file")
        events = _read_event_file(file, path, sfreq)
    elif source.events_are_complete:
        events = own
    elif options.marker:
        events = _code_changes(source, tables.marker_index(source.names, options.marker))
    else:
        events = _merged(own, _trigger_events(source), tolerance=1.5 / sfreq)
    return sorted({*events, *damage})


def _merged(first: list[Event], second: list[Event], tolerance: float) -> list[Event]:
    """Both lists, less what `second` repeats: single events by name, or all under other names."""

    def coincides(event: Event, onsets: np.ndarray) -> bool:
        at = np.searchsorted(onsets, event.onset - tolerance)
        return bool(at < len(onsets) and onsets[at] <= event.onset + tolerance)

    by_name = defaultdict(list)
    for event in sorted(first):
        by_name[event.name].append(event.onset)
    onsets = defaultdict(lambda: np.empty(0), {name: np.array(at) for name, at in by_name.items()})
    everywhere = np.sort(np.concatenate([np.empty(0), *onsets.values()]))
    if all(coincides(event, everywhere) for event in second):
        return first
    return first + [event for event in second if not coincides(event, onsets[event.name])]


def _trigger_events(source: Source) -> list[Event]:
    names = source.names
    lines = [i for i, c in enumerate(source.channels) if c.trigger or is_trigger(c.name)]
    lines = [i for i in lines if names[i] in _COMBINED_TRIGGERS][:1] or lines
    active = {names[i]: events for i in lines if (events := _code_changes(source, i))}
    return [
        event._replace(name=f"{line}/{event.name}") if len(active) > 1 else event
        for line, events in active.items()
        for event in events
    ]


def _code_changes(source: Source, index: int) -> list[Event]:
    """An event wherever a trigger channel takes a value other than its resting one."""
    channel = source.channels[index]
    starts, codes, position, previous = [], [], 0, np.inf
    for block in source.blocks([index], 0, channel.n_times):
        values = np.rint(np.nan_to_num(block[0]))
        changes = np.flatnonzero(np.diff(values, prepend=previous))
        starts += (changes + position).tolist()
        codes += values[changes].astype(np.int64).tolist()
        position, previous = position + len(values), values[-1]
        if len(starts) > 100 + _MOST_CHANGES_PER_SECOND * position / channel.sfreq:
            source.notes.append(f"{channel.name} changes too often to hold event codes")
            return []
    runs = list(zip(starts, [*starts[1:], channel.n_times], codes, strict=False))
    held: dict[int, int] = defaultdict(int)
    for start, stop, code in runs:
        held[code] += stop - start
    # Unconnected trigger lines float high, so the resting value need not be zero.
    usual = max(held, key=lambda code: held[code], default=0)
    resting = usual if 0 not in held and held[usual] > 0.8 * channel.n_times else 0
    return [
        source.held_event(start, stop, channel.sfreq, str(code))
        for start, stop, code in runs
        if code != resting
    ]


def _read_event_file(file: Path, recording: Path, sfreq: float) -> list[Event]:
    name = file.name.lower()
    if name.endswith((".edf", ".bdf")):
        return read_edf_annotations(file)
    if name.endswith((".tsv", ".csv", ".txt", *tables.EXCEL_SUFFIXES)):
        return _read_event_table(file)
    import mne

    first = first_sample_of_fif(recording) if ".fif" in recording.name.lower() else 0
    if re.search(r"[-_.]eve(\.fif|\.fif\.gz)?$", name):
        rows = mne.read_events(file, verbose="error").tolist()
        return [Event((sample - first) / sfreq, 0.0, str(code)) for sample, _, code in rows]
    annotations = mne.read_annotations(file, sfreq)
    shift = first / sfreq if annotations.orig_time is not None else 0.0
    return [e._replace(onset=e.onset - shift) for e in annotation_events(annotations)]


def _read_event_table(file: Path) -> list[Event]:
    """BIDS's `events.tsv`, or any table with onsets in seconds and names."""
    table = tables.read_text_table(file, ["onset"])
    table = table.mask(table.apply(lambda column: column.str.lower()) == "n/a", "")
    onsets = tables.find_column(table.columns, "onset", "start", "time")
    durations = tables.find_column(table.columns, "duration")
    candidates = ("trial_type", "value", "description", "label", "event", "name", "type", "stage")
    naming = [found for key in candidates if (found := tables.find_column(table.columns, key))]
    if onsets is None:
        raise EvenbandError(
            f"{file.name} has no `onset` column, only {', '.join(table.columns)}. "
            "Give it `onset` and `duration` in seconds, and `trial_type`."
        )
    events = []
    for row in table.to_dict("records"):
        if not row[onsets]:
            continue
        onset, duration = number(row[onsets]), number(row.get(durations) or 0)
        if onset is None or duration is None:
            wrong = row[onsets if onset is None else durations]
            raise EvenbandError(f"{file.name} gives {wrong!r} as a time. Write it in seconds.")
        name = next((row[column] for column in naming if row[column]), "event")
        events.append(Event(onset, duration, re.sub(r"^(\d+)\.0+$", r"\1", name)))
    return events
