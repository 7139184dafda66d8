"""Cutting a corpus into windows, at its events or from end to end."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evenband.data.corpus import Corpus
from evenband.data.event_windows import Cut, at_events, durations_of, throughout
from evenband.data.filing import class_of
from evenband.data.names import label_key, natural_key
from evenband.data.task import Task
from evenband.data.windows import Tally, Windows, window_table
from evenband.errors import EvenbandError
from evenband.recordings.recording import SFREQ
from evenband.text import listed

_MOST_WINDOWS = 50_000_000  # 55,000 hours in windows of 4 s
_MOST_OVERLAP, _MOST_DENSE_WINDOWS = 100, 100_000  # windows that hold one sample, and in all
_FILE_COLUMNS = (
    *("recording", "subject", "session", "fingerprint", "montage", "bandwidth"),
    *("contested", "copy"),
)


def labelled_windows(corpus: Corpus) -> Windows:
    """The windows to train and score on: labelled, not rejected, each recording once."""
    if not corpus.event_classes and corpus.files["label"].isna().all():
        raise EvenbandError(f"{corpus.name}: {_how_to_label(corpus)}")
    _check_count(corpus)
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
            if (events := corpus.class_events(recording)) or task.background:
                cuts[file.Index] = at_events(recording, events, task, lost)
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
    tally: Tally = {
        "kept": _by_class(kept.table["label"], task),
        "rejected": _by_class(windows.table["label"][rejected], task),
        "events_without_window": dict(lost),
        "recordings_left_out": left_out,
    }
    if not len(kept):
        raise EvenbandError(f"{corpus.name}: {_why_no_window(corpus, tally)}")
    if task.background and task.target != "number" and task.background not in tally["kept"]:
        raise EvenbandError(
            f'{corpus.name}: no window is left for background = "{task.background}", as events '
            f"cover the signal ({listed(corpus.event_counts)}). Give those that are background "
            "that name in `classes`, or set a shorter `window`."
        )
    classes = _classes(kept.table["label"], task)
    return replace(kept, classes=classes, tally=tally, positive=positive_class(task, classes))


def all_windows(corpus: Corpus, slides: bool = False) -> Windows:
    """The windows of every file, labelled or not. Rejected ones and copies are only flagged.

    If it `slides`, they lie where a stream's would, whatever events there are.
    """
    _check_count(corpus, slides)
    task, cuts = corpus.task, {}
    lost: Counter[str] = Counter()
    for file in corpus.files.itertuples():
        recording = corpus.describe(file.Index) if task.uses_events or slides else None
        events = corpus.class_events(recording) if recording else []
        if recording and slides:
            cuts[file.Index] = throughout(recording, events, task, file.label)
        # Where no file has an event, the data was never annotated, and is not all background.
        elif recording and (events or (task.background and corpus.event_classes)):
            cuts[file.Index] = at_events(recording, events, task, lost)
        else:
            cuts[file.Index] = _sliding(file.segments, file.label, task)
    windows = _assemble(corpus, cuts)
    labels, rejected = windows.table["label"], windows.table["rejected"]
    too_short = corpus.files["recording"][[not len(cut.starts) for cut in cuts.values()]]
    tally: Tally = {
        "kept": _by_class(labels[~rejected], task),
        "rejected": _by_class(labels[rejected], task),
        "events_without_window": dict(lost),
        "recordings_left_out": [{"recording": p, "reason": "no window fits"} for p in too_short],
    }
    if not len(windows):
        raise EvenbandError(f"{corpus.name}: {_why_no_window(corpus, tally)}")
    return replace(windows, classes=_classes(labels, task), tally=tally)


def positive_class(task: Task, classes: Sequence[str]) -> str | None:
    """The class that `positive` names, in any spelling or by its raw label."""
    if task.positive is None:
        return None
    if not classes:
        raise EvenbandError(
            "`positive` names a class, but the label is a number. Remove it, or set "
            'target = "classes".'
        )
    for name in (task.positive, class_of([task.positive], task).get(task.positive)):
        fitting = [own for own in classes if name and label_key(own) == label_key(name)]
        if fitting:
            return name if name in fitting else fitting[0]
    raise EvenbandError(
        f'positive = "{task.positive}" is no class of these windows. Use one of {listed(classes)}.'
    )


def _check_count(corpus: Corpus, slides: bool = False) -> None:
    """Refuse a stride that gives absurdly many windows, before any memory is taken for them."""
    task = corpus.task
    step = task.stride or task.window

    def is_absurd(seconds: float) -> bool:
        is_dense = task.window > _MOST_OVERLAP * step
        return seconds / step > (_MOST_DENSE_WINDOWS if is_dense else _MOST_WINDOWS)

    seconds = corpus.files["n_times"].sum() / SFREQ
    if is_absurd(seconds) and corpus.event_classes and not (task.background or slides):
        recordings = map(corpus.describe, range(len(corpus.files) if task.stride else 0))
        seconds = sum(durations_of(corpus.class_events(each), each).sum() for each in recordings)
    if is_absurd(seconds):
        raise EvenbandError(
            f"{corpus.name}: a window of {task.window:g} s every {step:g} s makes about "
            f"{seconds / step:,.0f} windows, too many to be of use. Set a longer `stride` or "
            "`window`; both are in seconds."
        )


def _sliding(segments: np.ndarray, label: str | None, task: Task) -> Cut:
    """Tiles each segment on its own, so that no window lies across a gap."""
    step = task.stride * SFREQ if task.stride else task.n_times
    offset = 0 if task.uses_events else task.offset
    starts, onsets = [np.empty(0, int)], [np.empty(0)]
    for start, stop, onset in segments.reshape(-1, 3).tolist():
        first = max(0, round((offset - onset) * SFREQ))
        last = stop - start - task.n_times
        rows = np.rint(np.arange(first, max(first, last + 0.5), step)).astype(int)
        starts.append(int(start) + rows)
        onsets.append(onset + rows / SFREQ)
    all_starts = np.concatenate(starts)
    return Cut(all_starts, np.concatenate(onsets), np.full(len(all_starts), label, object))


def _assemble(corpus: Corpus, cuts: dict[int, Cut]) -> Windows:
    n_times = corpus.task.n_times
    nothing = Cut(np.empty(0, int), np.empty(0), np.empty(0, object))
    starts, onsets, labels = map(np.concatenate, zip(nothing, *cuts.values(), strict=True))
    rows = np.repeat(np.array(list(cuts), int), [len(cut.starts) for cut in cuts.values()])
    clean = corpus.files["clean"].to_numpy()
    rejected = [_touches_loud(cut.starts, n_times, clean[row]) for row, cut in cuts.items()]
    columns = {name: corpus.files[name].to_numpy()[rows] for name in _FILE_COLUMNS} | {
        "onset": onsets,
        "label": labels.astype(float) if corpus.task.target == "number" else labels,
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
    """The windows of a number are counted together, under its name."""
    if task.target == "number":
        return {task.label or "label": int(labels.count())} if labels.count() else {}
    counts = Counter(labels.dropna())
    order = sorted(counts, key=natural_key)
    if task.classes:
        order = [*task.classes.values(), task.background]
    return {name: counts[name] for name in order if name in counts}


def _classes(labels: pd.Series, task: Task) -> list[str]:
    return [] if task.target == "number" else list(_by_class(labels, task))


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


def _why_no_window(corpus: Corpus, tally: Tally) -> str:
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
