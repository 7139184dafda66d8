"""Where the windows of one recording lie: at its events, and in the background between them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenband.data.task import Task
from evenband.recordings.recording import SFREQ, Event, Recording
from evenband.recordings.scan import union

HALF_A_SAMPLE = 0.5 / SFREQ
_ROUNDING_SECONDS = 0.02  # events that overlap by less were only written with few decimals


class Cut(NamedTuple):
    """The windows of one file."""

    starts: np.ndarray  # rows of the prepared signal
    onsets: np.ndarray  # seconds in the source
    labels: np.ndarray


def durations_of(events: Sequence[Event], recording: Recording) -> np.ndarray:
    """In seconds, and 0 for an instant."""
    durations = np.nan_to_num([event.duration for event in events]).clip(0, recording.duration)
    return np.where(durations <= 1.5 / recording.native_sfreq, 0, durations)


def at_events(recording: Recording, events: Sequence[Event], task: Task, lost: Counter[str]) -> Cut:
    """Windows for `events`, which are in time order. `lost` counts those that give none."""
    times = np.array([event.onset for event in events], float)
    names = np.array([event.name for event in events], object)
    durations = durations_of(events, recording)
    counts = np.ones(len(events), int)
    if task.stride:
        # An instant has no duration to tile, and gives its one window.
        counts = np.where(durations == 0, 1, _n_tiles(durations - task.offset, task, task.stride))
    event_of, onsets = _tiles(times + task.offset, counts, task.stride or 0)

    starts, fits = _locate(onsets, recording, task)
    spans = np.column_stack([times, times + durations])
    if task.stride:
        spans[durations == 0] += [task.offset, task.offset + task.window]
    is_clear = ~_is_contested(spans, names, durations == 0, event_of, onsets, task)
    placed = pd.DataFrame({"start": starts, "label": names[event_of]})[fits & is_clear]
    placed = placed.drop_duplicates()
    agreed = placed.index[~placed["start"].duplicated(keep=False)].to_numpy()

    fitting, clear, distinct, kept = (
        len(np.unique(event_of[windows]))
        for windows in (fits, fits & is_clear, placed.index.to_numpy(), agreed)
    )
    lost += {
        "shorter than the window": int((counts == 0).sum()),
        "too near a gap or an end of the recording": int((counts > 0).sum()) - fitting,
        "overlapped by one of another class": fitting - clear,
        "at the same time as another of its class": clear - distinct,
        "at the same time as one of another class": distinct - kept,
    }
    cut = Cut(starts[agreed], onsets[agreed], names[event_of][agreed])
    if task.background is None:
        return cut
    # An event's window may reach beyond it, as an instant's always does.
    taken = np.column_stack([onsets, onsets + task.window])
    both = Cut(*map(np.concatenate, zip(cut, _background(recording, taken, task), strict=True)))
    return Cut(*(column[both.onsets.argsort(kind="stable")] for column in both))


def throughout(recording: Recording, events: Sequence[Event], task: Task, label: str | None) -> Cut:
    """A window every `stride` from the file's start. One within a single class's event has it.

    An instant lasts as long as its own window would, give or take a tenth.
    """
    onsets = np.rint(np.arange(0, recording.duration, task.stride or task.window) * SFREQ) / SFREQ
    starts, fits = _locate(onsets, recording, task)
    starts, onsets = starts[fits], onsets[fits]
    labels, is_contested = np.full(len(onsets), label, object), np.zeros(len(onsets), bool)
    for event, duration in zip(events, durations_of(events, recording), strict=True):
        cued = task.offset + np.array([-0.1, 0.1]) * task.window
        span = event.onset + (np.array([0, duration - task.window]) if duration else cued)
        within = slice(*onsets.searchsorted(span + np.array([-HALF_A_SAMPLE, HALF_A_SAMPLE])))
        is_contested[within] |= pd.notna(labels[within]) & (labels[within] != event.name)
        labels[within] = event.name
    labels[is_contested] = None
    return Cut(starts, onsets, labels)


def _n_tiles(seconds: np.ndarray, task: Task, step: float) -> np.ndarray:
    return ((seconds - task.window + HALF_A_SAMPLE) // step + 1).clip(0).astype(int)


def _tiles(firsts: np.ndarray, counts: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """For `counts` windows from each of `firsts`: whose each is, and its onset."""
    owner = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(owner)) - np.repeat(counts.cumsum() - counts, counts)
    return owner, firsts[owner] + place * step


def _locate(onsets: np.ndarray, recording: Recording, task: Task) -> tuple[np.ndarray, ...]:
    """The row at each onset, and whether a window from there lies within one segment."""
    segments = sorted(recording.segments, key=lambda segment: segment.onset)
    firsts, stops, begins = map(np.array, zip(*segments, strict=True))
    which = begins.searchsorted(onsets + HALF_A_SAMPLE, "right") - 1
    rows = np.rint((onsets - begins[which]) * SFREQ).clip(0, stops.max())
    starts = firsts[which] + rows.astype(int)
    return starts, (which >= 0) & (starts + task.n_times <= stops[which])


def _is_contested(
    spans: np.ndarray,
    names: np.ndarray,
    is_instant: np.ndarray,
    event_of: np.ndarray,
    onsets: np.ndarray,
    task: Task,
) -> np.ndarray:
    """Which windows reach into an event of another class that does not surround their own.

    Without a stride an event is a cue, whose window may well hold the next one. Then only an event
    that lasts and lies within it counts.
    """
    bout_of = _bouts(spans, names, is_instant) if task.stride else np.arange(len(spans))
    bouts = np.full((len(spans), 2), [np.inf, -np.inf])
    np.minimum.at(bouts[:, 0], bout_of, spans[:, 0])
    np.maximum.at(bouts[:, 1], bout_of, spans[:, 1])
    order = np.flatnonzero(bouts[:, 1] > bouts[:, 0])
    order = order[bouts[order, 0].argsort(kind="stable")]
    reaches = bouts[order, 0].searchsorted(bouts[order, 1] - _ROUNDING_SECONDS)
    rivals = defaultdict(list)
    for at in np.flatnonzero(reaches > np.arange(len(order)) + 1).tolist():
        first, later = order[at], order[at + 1 : reaches[at]]
        later = later[names[later] != names[first]]
        margins = (bouts[later] - bouts[first]) * [1, -1]  # positive where `first` reaches further
        inside, around = ((sign * margins >= -_ROUNDING_SECONDS).all(axis=1) for sign in (1, -1))
        inner, outer = inside & ~around, around & ~inside
        # Where neither lies within the other, the time that they share is of no class.
        mutual = ~(inner | outer) & bool(task.stride)
        if not is_instant[first]:
            rivals[first].append(bouts[later[inner | mutual]])
        for other in later[(outer | mutual) & ~is_instant[later]].tolist():
            rivals[other].append(bouts[[first]])

    contested = np.zeros(len(onsets), bool)
    if rivals:
        for bout, windows in pd.Series(onsets).groupby(bout_of[event_of]).indices.items():
            if len(taken := union(rivals.get(bout, []))):
                following = taken[:, 1].searchsorted(onsets[windows] + _ROUNDING_SECONDS)
                limit = np.append(taken[:, 0], np.inf)[following] + _ROUNDING_SECONDS
                contested[windows] = onsets[windows] + task.window > limit
    return contested


def _bouts(spans: np.ndarray, names: np.ndarray, is_instant: np.ndarray) -> np.ndarray:
    """For each event, the first of the run of its class that it continues, as scored epochs do."""
    bout_of = np.arange(len(spans))
    latest: dict[str, tuple[int, float]] = {}
    for at in np.flatnonzero(~is_instant).tolist():
        start, stop = spans[at]
        bout, end = latest.get(names[at], (at, -np.inf))
        bout_of[at] = bout if start <= end + _ROUNDING_SECONDS else at
        latest[names[at]] = int(bout_of[at]), max(end, stop)
    return bout_of


def _background(recording: Recording, taken: np.ndarray, task: Task) -> Cut:
    """Tiles the signal that neither `taken` nor any event covers, be it of a class or not."""
    times = np.array([event.onset for event in recording.events], float)
    ends = times + durations_of(recording.events, recording)
    segments = np.array(sorted((at, at + (b - a) / SFREQ) for a, b, at in recording.segments))
    gaps = np.sort(np.r_[-np.inf, segments.ravel(), np.inf].reshape(-1, 2))
    covered = union([np.column_stack([times, ends])[ends > times], taken, gaps])
    begins, stops = covered.ravel()[1:-1].reshape(-1, 2).T
    step = task.stride or task.window
    _, onsets = _tiles(begins, _n_tiles(stops - begins, task, step), step)
    starts, fits = _locate(onsets, recording, task)
    return Cut(starts[fits], onsets[fits], np.full(fits.sum(), task.background, object))
