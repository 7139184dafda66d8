"""The window and stride that a task's events call for, where the task gives none."""

import json
import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from evenband.data.event_windows import HALF_A_SAMPLE, durations_of
from evenband.data.names import grouped, label_key
from evenband.data.task import SHORTEST_WINDOW_SECONDS, Task
from evenband.recordings.recording import SFREQ, Event, Recording
from evenband.text import counted, listed

if TYPE_CHECKING:
    from evenband.data.corpus import Corpus

_SHORTEST_STATE_SECONDS = 10.0  # a shorter event is a trial, whose start is what matters
_SHORTEST_TRIAL_SECONDS = 0.5  # a shorter one is a cue, unless the next follows at once
_RESPONSE_SECONDS = 1.0  # that an evoked response takes, however fast the stimuli come
_MOST_LINES = 4
_ABOUT_EVENTS = re.compile(r"(?!events come from).*\bevents?\b|no annotation file")


def fitted_to_events(corpus: "Corpus") -> tuple[Task, list[str]]:
    """The task with the `window` and `stride` to use, and what its user must hear of its events."""
    task, notes = corpus.task.updated({"label": "events"}), _losses(corpus)
    is_chosen = "window" in task.model_fields_set
    if not corpus.event_classes or (is_chosen and task.stride is not None):
        return task, notes
    rows = np.flatnonzero(~corpus.files["copy"] & _has_events(corpus))
    recordings = map(corpus.describe, rows.tolist())
    measured = [_measure(corpus.class_events(recording), recording) for recording in recordings]
    if not measured:
        return task, notes
    events = pd.DataFrame({key: np.concatenate([m[key] for m in measured]) for key in measured[0]})
    if not is_chosen:
        window, note = _window(events, task)
        task, notes = (
            task if window == task.window else task.updated({"window": window}),
            notes + note,
        )
    if task.stride is None:
        stride, note = _stride(events["duration"].to_numpy(), task)
        task, notes = task.updated({"stride": stride}), notes + note
    return task, notes


def _has_events(corpus: "Corpus") -> np.ndarray:
    names = corpus.event_classes.keys()
    return np.array(
        [not names.isdisjoint(json.loads(text)) for text in corpus.files["events"]], bool
    )


def _losses(corpus: "Corpus") -> list[str]:
    """What `inspect` shows file by file, but would here cost windows or labels unnoticed."""
    files, lines = corpus.files, []
    noted = [
        (path, note)
        for path, text in zip(files["recording"], files["notes"], strict=True)
        for note in json.loads(text)
        if _ABOUT_EVENTS.match(note)
    ]
    if noted:
        more = f" `evenband inspect` has {len(noted) - 1:,} more on events." * (len(noted) > 1)
        lines.append(f"{noted[0][0]}: {noted[0][1]}.{more}")
    for spellings in grouped(corpus.event_counts, label_key).values():
        classes = {corpus.event_classes.get(name) for name in spellings}
        if len(spellings) > 1 and classes != {None}:
            verdict = "count as one class" if len(classes) == 1 else "are kept apart"
            lines.append(f"The events {listed(spellings)} {verdict}; `classes` can say otherwise.")
    lines = lines[:_MOST_LINES]
    asked = corpus.task.read_options.is_class
    if any(asked(raw) and "bad" in raw.lower() for raw in corpus.task.classes or ()) and (
        not any(map(asked, corpus.event_counts)) and files["notes"].str.contains("marked bad").any()
    ):
        lines.append(
            "Spans marked bad were left out. To make them a class, prepare with `classes`."
        )
    without = files["recording"][~_has_events(corpus)]
    if corpus.event_classes and corpus.task.background and len(without):
        lines.append(
            f"None of the task's events is in {counted(len(without), 'file')} "
            f'({listed(without, 3)}), so all of the signal there is "{corpus.task.background}".'
        )
    return lines


def _measure(events: list[Event], recording: Recording) -> dict[str, np.ndarray]:
    """Each event's class and duration, and the seconds to the next and to its segment's end."""
    onsets = np.array([event.onset for event in events])
    later = np.append(onsets, np.inf)[onsets.searchsorted(onsets + HALF_A_SAMPLE)]
    segments = np.array(sorted((at, at + (b - a) / SFREQ) for a, b, at in recording.segments))
    ends = segments[(segments[:, 0].searchsorted(onsets + HALF_A_SAMPLE) - 1).clip(0), 1]
    return {
        "name": np.array([event.name for event in events], object),
        "duration": durations_of(events, recording),
        "to_next": later - onsets,
        "to_end": np.where(ends > onsets, ends - onsets, np.inf),
    }


def _window(events: pd.DataFrame, task: Task) -> tuple[float, list[str]]:
    """The default, unless it would run into the next event or find no room."""
    duration, to_next, to_end = (events[k].to_numpy() for k in ("duration", "to_next", "to_end"))
    wanted = task.offset + task.window - HALF_A_SAMPLE
    is_trial = (duration >= _SHORTEST_TRIAL_SECONDS) | (
        (duration >= 2 * SHORTEST_WINDOW_SECONDS - HALF_A_SAMPLE) & (duration >= 0.9 * to_next)
    )
    is_stream = to_next < _SHORTEST_TRIAL_SECONDS - HALF_A_SAMPLE
    room = np.where(is_trial, duration, np.where(is_stream, _RESPONSE_SECONDS, to_next))
    must_fit = (to_next < wanted) | (is_trial & bool(task.stride or task.background))
    room = np.minimum(np.where(must_fit, room, np.inf), to_end)
    by_class = pd.Series(room).groupby(events["name"].to_numpy())
    # A rare kind of event, such as a session's start, does not decide for the others.
    common = by_class.size() >= 0.1 * by_class.size().max()
    is_cramped = (by_class.quantile(0.5, "higher") < wanted) & common
    if is_cramped.any():
        seconds = by_class.quantile(0.1, "higher")[is_cramped].min() - task.offset
        window = float((seconds + HALF_A_SAMPLE) * SFREQ // 1 / SFREQ)
        if window >= SHORTEST_WINDOW_SECONDS:
            return window, [
                f"Windows last {window:g} s, as the default of {task.window:g} s would outlast "
                "the events or run into the next. Set `window` for another length."
            ]
    if np.mean(is_trial & (duration < wanted - 0.1 * task.window)) >= 0.5:
        return task.window, [
            f"Events last about {np.median(duration):g} s, so the default window of "
            f"{task.window:g} s takes in what follows them. Set `window` to keep within them."
        ]
    return task.window, []


def _stride(durations: np.ndarray, task: Task) -> tuple[float, list[str]]:
    """The window for lasting states such as sleep stages, and 0 for trials."""
    n_windows = (durations - task.offset + HALF_A_SAMPLE) // task.window
    if n_windows.max() < 2:
        return 0.0, []
    is_state = (durations >= _SHORTEST_STATE_SECONDS) | bool(task.background)
    # Tiling gives no window for an event that is too short, as a stimulus is.
    would_lose = np.mean((durations > 0) & (n_windows < 1)) > 0.5 and not task.background
    if durations[is_state].sum() > durations.sum() / 2 and not would_lose:
        return task.window, [
            f"Events last up to {durations.max():g} s, so each is tiled with windows of "
            f"{task.window:g} s. Set `stride` = 0 for one window at each event."
        ]
    return 0.0, [
        f"Each event gives one window of {task.window:g} s, though they last up to "
        f"{durations.max():g} s. Set `stride` to tile them."
    ]
