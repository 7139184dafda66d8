"""A recording's events, from wherever they are kept, each counted once."""

import math
import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np

from evenband.electrodes import is_trigger
from evenband.errors import EvenbandError
from evenband.recordings import bids, folders, tables
from evenband.recordings.options import ReadOptions
from evenband.recordings.readers.edf import read_edf_annotations
from evenband.recordings.readers.through_mne import annotation_events, first_sample_of_fif
from evenband.recordings.recording import Event
from evenband.recordings.source import RawSignal, event_name, number

# BrainVision keeps other programs' annotations as comments.
_BAD_SPAN = re.compile(r"(?:Comment/)?(?:BAD(?![A-Za-z])|(?i:bad[_ ]))")
_BOUNDARY = re.compile(r"(?:comment/)?(?:edge )?boundary$|new segment/|dc correction/", re.I)
_NAME_COLUMNS = ("trial_type", "value", "description", "label", "event", "name", "type", "stage")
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
    source: RawSignal, path: Path | None, options: ReadOptions, sfreq: float
) -> list[Event]:
    """All events in order of time, with bad spans and boundaries among them."""
    damage = [event for event in source.events if not is_occurrence(event)]
    own = [event for event in source.events if is_occurrence(event)]
    file = event_file(path, options.events) if path else None
    if file is None and options.events is not None:
        source.notes.append(f"no annotation file matches `events` = {options.events!r}")
    # Only one list of events is used where the user or the file's maker has chosen one.
    events = []
    is_channel = options.marker and tables.find_column(source.names, options.marker)
    if path and file and (options.events or not is_channel):
        events = _read_event_file(file, path, sfreq, None if is_channel else options.marker)
    if file and (events or options.events):
        if own:
            source.notes.append(f"events come from {file.name}, not the {len(own)} in the file")
    elif source.events_are_complete:
        events = own
    elif options.marker:
        events = _code_changes(source, tables.marker_index(source.names, options.marker))
    else:
        events = _merged(own, _trigger_events(source), tolerance=1.5 / sfreq)
    end = max(map(source.duration, source.channels))
    if untimed := sum(math.isnan(event.onset) for event in events):
        source.notes.append(f"{untimed} of its {len(events)} events have no onset")
        events = [event for event in events if not math.isnan(event.onset)]
    if late := sum(event.onset > end for event in events):
        source.notes.append(f"{late} of its {len(events)} events lie after its end")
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


def _trigger_events(source: RawSignal) -> list[Event]:
    names = source.names
    lines = [i for i, c in enumerate(source.channels) if c.trigger or is_trigger(c.name)]
    lines = [i for i in lines if names[i] in _COMBINED_TRIGGERS][:1] or lines
    active = {names[i]: events for i in lines if (events := _code_changes(source, i))}
    return [
        event._replace(name=f"{line}/{event.name}") if len(active) > 1 else event
        for line, events in active.items()
        for event in events
    ]


def _code_changes(source: RawSignal, index: int) -> list[Event]:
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
    returns = sum(before != 0 and code == usual for before, code in pairwise(codes))
    floats = held[usual] > 0.8 * channel.n_times and (0 not in held or returns > 1)
    return [
        source.held_event(start, stop, channel.sfreq, str(code))
        for start, stop, code in runs
        if code != 0 and not (floats and code == usual)
    ]


def _read_event_file(file: Path, recording: Path, sfreq: float, column: str | None) -> list[Event]:
    name = file.name.lower()
    if name.endswith((".edf", ".bdf")):
        return read_edf_annotations(file, recording)
    if name.endswith((".tsv", ".csv", ".csv_bi", ".txt", *tables.EXCEL_SUFFIXES)):
        return _read_event_table(file, column)
    import mne

    first = first_sample_of_fif(recording) if ".fif" in recording.name.lower() else 0
    if re.search(r"[-_.]eve(\.fif|\.fif\.gz)?$", name):
        rows = mne.read_events(file, verbose="error").tolist()
        return [Event((sample - first) / sfreq, 0.0, str(code)) for sample, _, code in rows]
    annotations = mne.read_annotations(file, sfreq)
    shift = first / sfreq if annotations.orig_time is not None else 0.0
    return [e._replace(onset=e.onset - shift) for e in annotation_events(annotations)]


def _read_event_table(file: Path, column: str | None) -> list[Event]:
    """BIDS's `events.tsv`, or any table with onsets in seconds. `column` names the events."""
    table = tables.read_text_table(file, ["onset", "start_time"])
    headers = list(table.columns)
    onsets = tables.find_column(headers, "onset", "start", "start_time", "time")
    durations = tables.find_column(headers, "duration")
    ends = tables.find_column(headers, "end", "stop", "end_time", "stop_time")
    naming = [found for key in _NAME_COLUMNS if (found := tables.find_column(headers, key))]
    chosen = None if column is None else headers[tables.marker_index(headers, column)]
    if onsets is None:
        raise EvenbandError(
            f"{file.name} has no `onset` column, only {', '.join(headers)}. "
            "Give it `onset` and `duration` in seconds, and `trial_type`."
        )

    def seconds(cell: str) -> float | None:
        if "," in cell or (number(cell) is None and not tables.is_missing(cell)):
            raise EvenbandError(f"{file.name} gives {cell!r} as a time. Write plain seconds.")
        return number(cell)

    events = []
    for row in table.to_dict("records"):
        if (onset := seconds(row[onsets])) is None:
            onset = math.nan
        duration = seconds(row.get(durations, ""))
        if duration is None and (end := seconds(row.get(ends, ""))) is not None:
            duration = end - onset
        names = [row[key] for key in naming if row[key].lower() not in ("", "n/a")]
        event = Event(onset, duration or 0.0, event_name(names[0]) if names else "event")
        if chosen is None or not is_occurrence(event):
            events.append(event)
        elif not tables.is_missing(row[chosen]):
            events.append(event._replace(name=event_name(row[chosen])))
    return events
