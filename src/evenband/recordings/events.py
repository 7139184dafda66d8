"""A recording's events, from wherever they are kept, each counted once."""

import math
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings import bids, folders, tables
from evenband.recordings.damage import ClassEvent, is_occurrence
from evenband.recordings.event_tables import read_event_table
from evenband.recordings.event_times import Timebase
from evenband.recordings.hypnograms import read_scoring_xml
from evenband.recordings.options import ReadOptions
from evenband.recordings.readers.edf import read_edf_annotations
from evenband.recordings.readers.through_mne import annotation_events
from evenband.recordings.recording import Event
from evenband.recordings.source import RawSignal
from evenband.recordings.triggers import Triggers

_TABLES = (".tsv", ".csv", ".csv_bi", ".txt", ".hyp", *tables.EXCEL_SUFFIXES)
_FOLDERS_ABOVE = 5  # searched for a table that serves all recordings
_ESCAPED_BYTE = re.compile(r"\\x[89a-f][0-9a-f]")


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
        if not found and not re.search(r"\{stem\}|\*", template):
            above = path.absolute().parents[1 : 1 + _FOLDERS_ABOVE]
            found = [folder / template for folder in above if (folder / template).is_file()]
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
        for ending in ("-hypnogram.edf", "_hypnogram.edf", "-nsrr.xml", "-profusion.xml"):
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

    def as_asked(events: list[Event]) -> list[Event]:
        return [ClassEvent(*event) if options.is_class(event.name) else event for event in events]

    triggers, in_file = Triggers(source, path), as_asked(source.events)
    damage = [event for event in in_file if not is_occurrence(event)] + triggers.pauses()
    own = [event for event in in_file if is_occurrence(event)]
    end = max(map(source.duration, source.channels))
    file = event_file(path, options.events) if path else None
    if file is None and options.events is not None:
        source.notes.append(f"no annotation file matches `events` = {options.events!r}")
    # Only one list of events is used where the user or the file's maker has chosen one.
    events = []
    is_channel = options.marker and tables.find_column(source.names, options.marker)
    if path and file and (options.events or not is_channel):
        base, column = Timebase(path, source, sfreq, end), None if is_channel else options.marker
        events = as_asked(_read_event_file(file, base, options, column))
    if file and (options.events or any(map(is_occurrence, events))):
        if own:
            source.notes.append(f"events come from {file.name}, not the {len(own)} in the file")
    elif source.events_are_complete:
        events += own
    elif options.marker and (is_channel or not events):
        events += triggers.events_of(tables.marker_index(source.names, options.marker))
    else:
        events += _merged(own, triggers.events(), tolerance=1.5 / sfreq)
    if untimed := sum(math.isnan(event.onset) for event in events):
        source.notes.append(f"{untimed} of its {len(events)} events have no onset")
        events = [event for event in events if not math.isnan(event.onset)]
    if late := sum(event.onset > end for event in events):
        source.notes.append(f"{late} of its {len(events)} events lie after its end")
    if early := sum(event.onset + event.duration < -1 / sfreq for event in events):
        source.notes.append(f"{early} of its {len(events)} events lie before its start")
    if garbled := sorted(filter(_ESCAPED_BYTE.search, {event.name for event in events})):
        source.notes.append(f"the names of some events are not UTF-8, and read like {garbled[0]}")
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


def _read_event_file(
    file: Path, base: Timebase, options: ReadOptions, column: str | None
) -> list[Event]:
    name = file.name.lower()
    if name.endswith((".edf", ".bdf")):
        return read_edf_annotations(file, base.path)
    if name.endswith(".xml"):
        return read_scoring_xml(file)
    if name.endswith(_TABLES):
        return read_event_table(file, base, options, column)
    import mne

    if re.search(r"[-_.]eve(\.fif|\.fif\.gz)?$", name):
        first = round(base.first_time * base.sfreq)
        rows = mne.read_events(file, verbose="error").tolist()
        return [Event((sample - first) / base.sfreq, 0.0, str(code)) for sample, _, code in rows]
    annotations = mne.read_annotations(file, base.sfreq)
    origin = annotations.orig_time and annotations.orig_time.timestamp()
    onsets = base.from_annotations(annotations.onset, origin).tolist()
    events = annotation_events(annotations)
    return [event._replace(onset=onset) for event, onset in zip(events, onsets, strict=True)]
