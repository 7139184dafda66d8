"""Cutting a corpus into windows, at its events or from end to end."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evenband.data.corpus import Corpus
from evenband.data.names import natural_key
from evenband.data.task import Task
from evenband.data.windows import Windows, window_table
from evenband.errors import EvenbandError
from evenband.recordings.recording import SFREQ, Event, Recording
from evenband.text import listed

_HALF_A_SAMPLE = 0.5 / SFREQ
_FILE_COLUMNS = (
    *("recording", "subject", "session", "fingerprint", "montage", "bandwidth"),
    *("contested", "copy"),
)


class _Cut(NamedTuple):
    """The windows of one file."""

    starts: np.ndarray  # rows of the prepared signal
    onsets: np.ndarray  # seconds in the source
    labels: np.ndarray


def labelled_windows(corpus: Corpus) -> Windows:
    """The windows to train and score on: labelled, not rejected, each recording once."""
    if not corpus.event_classes and corpus.files["label"].isna().all():
        raise EvenbandError(f"{corpus.name}: {_how_to_label(corpus)}")
    task, cuts, left_out = corpus.task, {}, []
    lost: Counter[str] = Counter()
    for file in corpus.files.itertuples():
        reason = None
        if file.contested:
            reason = "filed under two subjects or labels"
        elif file.copy:
            reason = "a copy of another file"
        elif task.uses_events:
            recording = corpus.describe(file.Index)
            if events := corpus.class_events(recording):
                cuts[file.Index] = _at_events(recording, events, task, lost)
            else:
                reason = "none of the task's events"
        elif file.label is not None:
            cuts[file.Index] = _sliding(file.segments, file.label, task)
        else:
            reason = (
                f'label "{file.raw_label}" is not in `classes`' if file.raw_label else "no label"
            )
        if reason is None and not len(cuts[file.Index].starts):
            reason = "no window fits"
        if reason is not None:
            left_out.append({"recording": file.recording, "reason": reason})

    windows = _assemble(corpus, cuts)
    rejected = windows.table["rejected"].to_numpy()
    kept = windows[~rejected]
    tally: dict[str, Any] = {
        "kept": _by_class(kept.table["label"], task),
        "rejected": _by_class(windows.table["label"][rejected], task),
        "events_without_window": dict(lost),
        "recordings_left_out": left_out,
    }
    if not len(kept):
        raise EvenbandError(f"{corpus.name}: {_why_no_window(corpus, tally)}")
    return replace(kept, classes=list(tally["kept"]), tally=tally)


def all_windows(corpus: Corpus) -> Windows:
    """The windows of every file, labelled or not. Rejected ones and copies are only flagged."""
    task, cuts = corpus.task, {}
    lost: Counter[str] = Counter()
    for file in corpus.files.itertuples():
        recording = corpus.describe(file.Index) if task.uses_events else None
        if recording and (events := corpus.class_events(recording)):
            cuts[file.Index] = _at_events(recording, events, task, lost)
        else:
            cuts[file.Index] = _sliding(file.segments, file.label, task)
    windows = _assemble(corpus, cuts)
    labels, rejected = windows.table["label"], windows.table["rejected"]
    too_short = corpus.files["recording"][[not len(cut.starts) for cut in cuts.values()]]
    tally = {
        "kept": _by_class(labels[~rejected], task),
        "rejected": _by_class(labels[rejected], task),
        "events_without_window": dict(lost),
        "recordings_left_out": [{"recording": p, "reason": "no window fits"} for p in too_short],
    }
    if not len(windows):
        raise EvenbandError(f"{corpus.name}: {_why_no_window(corpus, tally)}")
    return replace(windows, classes=list(_by_class(labels, task)), tally=tally)


def _n_times(task: Task) -> int:
    return round(task.window * SFREQ)


def _sliding(segments: np.ndarray, label: str | None, task: Task) -> _Cut:
    """Tiles each segment on its own, so that no window lies across a gap."""
    step = task.stride * SFREQ if task.stride else _n_times(task)
    offset = 0 if task.uses_events else task.offset
    starts, onsets = [np.empty(0, int)], [np.empty(0)]
    for start, stop, onset in segments.reshape(-1, 3).tolist():
        first = max(0, round((offset - onset) * SFREQ))
        last = stop - start - _n_times(task)
        rows = np.rint(np.arange(first, max(first, last + 0.5), step)).astype(int)
        starts.append(int(start) + rows)
        onsets.append(onset + rows / SFREQ)
    all_starts = np.concatenate(starts)
    return _Cut(all_starts, np.concatenate(onsets), np.full(len(all_starts), label, object))


def _at_events(
    recording: Recording, events: Sequence[Event], task: Task, lost: Counter[str]
) -> _Cut:
    """Counts in `lost` the events that give no window, by reason."""
    onsets = np.array([event.onset for event in events]) + task.offset
    labels = np.array([event.name for event in events], object)
    counts = np.ones(len(events), int)
    if task.stride:
        durations = np.nan_to_num([event.duration for event in events]).clip(0, recording.duration)
        room = durations - task.offset - task.window + _HALF_A_SAMPLE
        # An instant has no duration to tile, and gives its one window.
        is_instant = durations <= 1.5 / recording.native_sfreq
        counts = np.where(is_instant, 1, (room // task.stride + 1).clip(0)).astype(int)
    event_of = np.repeat(np.arange(len(events)), counts)
    place_in_event = np.arange(len(event_of)) - np.repeat(counts.cumsum() - counts, counts)
    onsets, labels = onsets[event_of] + place_in_event * (task.stride or 0), labels[event_of]

    starts, fits = _locate(onsets, recording, _n_times(task))
    placed = pd.DataFrame({"start": starts, "label": labels})[fits].drop_duplicates()
    agreed = placed.index[~placed["start"].duplicated(keep=False)].to_numpy()

    def events_among(windows: np.ndarray) -> set[int]:
        return set(event_of[windows].tolist())

    fitting, distinct = events_among(fits), events_among(placed.index.to_numpy())
    lost += {
        "shorter than the window": int((counts == 0).sum()),
        "too near a gap or an end of the recording": int((counts > 0).sum()) - len(fitting),
        "at the same time as another of its class": len(fitting) - len(distinct),
        "at the same time as one of another class": len(distinct) - len(events_among(agreed)),
    }
    return _Cut(starts[agreed], onsets[agreed], labels[agreed])


def _locate(onsets: np.ndarray, recording: Recording, n_times: int) -> tuple[np.ndarray, ...]:
    """The row at each onset, and whether a window from there lies within one segment."""
    segments = sorted(recording.segments, key=lambda segment: segment.onset)
    firsts, stops, begins = map(np.array, zip(*segments, strict=True))
    which = begins.searchsorted(onsets + _HALF_A_SAMPLE, "right") - 1
    starts = firsts[which] + np.rint((onsets - begins[which]) * SFREQ).clip(0).astype(int)
    return starts, (which >= 0) & (starts + n_times <= stops[which])


def _assemble(corpus: Corpus, cuts: dict[int, _Cut]) -> Windows:
    n_times = _n_times(corpus.task)
    nothing = _Cut(np.empty(0, int), np.empty(0), np.empty(0, object))
    starts, onsets, labels = map(np.concatenate, zip(nothing, *cuts.values(), strict=True))
    rows = np.repeat(np.array(list(cuts), int), [len(cut.starts) for cut in cuts.values()])
    clean = corpus.files["clean"].to_numpy()
    rejected = [_touches_loud(cut.starts, n_times, clean[row]) for row, cut in cuts.items()]
    columns = {name: corpus.files[name].to_numpy()[rows] for name in _FILE_COLUMNS} | {
        "onset": onsets,
        "label": labels,
        "rejected": np.concatenate([np.empty(0, bool), *rejected]),
        "process": np.array(corpus.task.process, object),
    }
    table = window_table(columns, len(rows))
    return Windows(
        table, corpus.montages, n_times, np.column_stack([rows, starts]), corpus.read_file
    )


def _touches_loud(starts: np.ndarray, n_times: int, clean_edges: np.ndarray) -> np.ndarray:
    segment = clean_edges[::2].searchsorted(starts, "right")
    return starts + n_times > np.append(0, clean_edges[1::2])[segment]


def _by_class(labels: pd.Series, task: Task) -> dict[str, int]:
    counts = Counter(labels.dropna())
    order = task.classes.values() if task.classes else sorted(counts, key=natural_key)
    return {name: counts[name] for name in order if name in counts}


def _how_to_label(corpus: Corpus) -> str:
    task, table = corpus.task, corpus.shards[0].table
    events = listed((f'"{name}" ({n:,})' for name, n in corpus.event_counts.items()), 20)
    found = sorted(corpus.files["raw_label"].dropna().unique(), key=natural_key)
    if task.uses_events and not events:
        return (
            'label = "events", but the recordings hold none. Name a `marker` column or an '
            "`events` file, or take labels from a {label} field in `pattern` or from a `table`."
        )
    if task.classes and (task.uses_events or found):
        return (
            f"none of the labels in `classes` ({listed(task.classes)}) occurs. "
            f"Use those that do: {events if task.uses_events else listed(found, 20)}."
        )
    if task.label and task.table:
        missing = f" (no row for {listed(corpus.not_in_table)})" if corpus.not_in_table else ""
        return (
            f'{task.table.name} gives no recording a "{task.label}"{missing}. '
            "Check that column, and that the table spells subjects as the files do."
        )
    if task.data and (task_files := sorted(task.data.glob("*.toml"))) and not corpus.is_labelled:
        return f"a folder has no labels. Give a task file as the data, such as {task_files[0]}."
    columns = f" (its columns: {listed(table.columns, 20)})" if table is not None else ""
    return (
        "the recordings have no labels. Give them in a task file or as flags, in one of 3 ways:\n"
        '  pattern = "{subject}_{label}.edf"    from paths such as '
        f"{corpus.files['recording'].iat[0]}\n"
        f'  label = "events"    from events (found: {events or "none"})\n'
        f'  table = "labels.csv" and label = "COLUMN"    from a table{columns}'
    )


def _why_no_window(corpus: Corpus, tally: dict[str, Any]) -> str:
    if n_rejected := sum(tally["rejected"].values()):
        return f"all {n_rejected:,} windows are over the `reject` limit. Check `unit`, or raise it."
    files = Counter(entry["reason"] for entry in tally["recordings_left_out"])
    reasons = [f"{reason} (files: {n:,})" for reason, n in files.items()]
    reasons += [f"{reason} (events: {n:,})" for reason, n in tally["events_without_window"].items()]
    longest = max(np.diff(edges)[::2].max(initial=0) for edges in corpus.files["clean"]) / SFREQ
    return (
        f"there is no window of {corpus.task.window:g} s: {'; '.join(reasons)}. The longest "
        f"continuous signal lasts {longest:g} s. Check `window`, `offset` and `pattern`."
    )
