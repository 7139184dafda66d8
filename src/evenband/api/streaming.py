"""`stream`: a decoder's answers to an amplifier's signal, or to a replayed recording."""

import json
import math
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

from evenband.data.filing import class_of
from evenband.data.task import Task, anchored
from evenband.decoding.decoder import Decoder
from evenband.errors import EvenbandError
from evenband.experiment.job import PathLike
from evenband.experiment.resolving import load_decoder
from evenband.progress import say
from evenband.settings import KeyValues
from evenband.storage.output_file import OutputFile
from evenband.streaming import lsl
from evenband.streaming.feed import Feed
from evenband.streaming.replay import replayed
from evenband.streaming.stream import OWN_KEYS, Stream, live_task
from evenband.text import listed

_READING_KEYS = ("unit", "sfreq", "channels", "variable", "marker", "events", "classes")
_USUAL_STRIDE = 0.25


def stream(
    model: PathLike | Decoder,
    *,
    name: str | None = None,
    replay: PathLike | None = None,
    speed: float = 1.0,
    seconds: float | None = None,
    threshold: float | None = None,
    out: PathLike | None = None,
    publish: str | None = None,
    overwrite: bool = False,
    **task_keys: object,
) -> Iterator[dict[str, Any]]:
    """Yield a row for each window of a Lab Streaming Layer stream, as soon as it is complete.

    Parameters
    ----------
    model : str, Path or Decoder
        The decoder.
    name : str, optional
        The stream's name. Default: the only one of type EEG.
    replay : str or Path, optional
        A recording to play in its place.
    speed : float
        The pace of the replay: 1 is real time, and 0 is as fast as possible.
    seconds : float, optional
        Stop after so long, and wait no longer than that for the stream to appear.
    threshold : float, optional
        As for `Stream`.
    out : str or Path, optional
        A `.jsonl` file for the rows.
    publish : str, optional
        The name of an LSL stream to send the rows to.
    overwrite : bool
        Replace `out` if it exists.
    **task_keys
        `stride` is 0.25 s by default. If it is 0, or `marker` names a stream of markers, there is
        a window at each marker in `classes`, which are by default the decoder's. The others are
        `offset`, `rename`, `line_freq`, `reject`, `unit`, `sfreq`, `channels`, `variable` and
        `events`.

    Yields
    ------
    dict
        A row of `Stream.push`, with None for NaN. From LSL it also has `time`: the window's end on
        this computer's LSL clock.

    Examples
    --------
    >>> for row in evenband.stream("decoder", name="BioSemi", threshold=0.8):
    ...     print(row["prediction"])
    """
    decoder, limit = load_decoder(model), math.inf if seconds is None else seconds
    if not limit > 0:
        raise EvenbandError(f"`seconds` is {seconds}. Give a time above 0.")
    file = None if out is None else OutputFile(out, (".jsonl",), overwrite)
    if file:
        file.claim("stream")  # it leaves no receipt, as no two sessions are the same
    task = _task(decoder, anchored(task_keys, Path.cwd()), name, replay is not None)
    with ExitStack() as stack:
        if replay is None:
            feed = lsl.received(name, task, limit)
        else:
            feed = stack.enter_context(replayed(Path(replay).expanduser(), task, speed))
        keys = {key: getattr(task, key) for key in OWN_KEYS}
        keys["rename"] = {}  # the feed has done that
        keys["line_freq"] = feed.line_freq if task.line_freq is None else task.line_freq
        eeg = feed.eeg
        live = Stream(
            decoder,
            sfreq=eeg.sfreq,
            ch_names=eeg.ch_names,
            threshold=threshold,
            name=feed.name,
            **keys,
        )
        publisher = None if publish is None else lsl.Publisher(publish, decoder.target)
        if file:
            file.path.parent.mkdir(parents=True, exist_ok=True)
            lines = stack.enter_context(file.path.open("w" if overwrite else "x"))
        for row in _rows(live, feed, task, limit if replay else math.inf):
            if publisher:
                publisher.send(row)
            if file:
                print(json.dumps(row), file=lines, flush=True)
            yield row


def _task(decoder: Decoder, keys: KeyValues, name: str | None, is_replay: bool) -> Task:
    if unknown := [f"`{key}`" for key in keys if key not in (*OWN_KEYS, *_READING_KEYS)]:
        known = listed([*OWN_KEYS, *_READING_KEYS], 20)
        raise EvenbandError(f"`stream` takes no {listed(unknown)}. Its task keys are {known}.")
    stride = 0 if "marker" in keys else _USUAL_STRIDE
    task = live_task(decoder.spec, {"stride": stride, **keys, "stream": name})
    if is_replay:
        return task
    if not task.stride and "marker" not in keys:
        raise EvenbandError("A `stride` of 0 needs markers. Name their LSL stream with --marker.")
    return task.updated({"marker": None if task.stride else keys["marker"]})


def _rows(live: Stream, feed: Feed, task: Task, limit: float) -> Iterator[dict[str, Any]]:
    @lru_cache(maxsize=256)
    def label_of(marker: str) -> str | None:
        if task.classes is None:
            return marker
        if (label := class_of([marker], task.updated({"label": "events"})).get(marker)) is None:
            say(f"Ignoring the marker {marker!r}, as `classes` has only {listed(task.classes)}.")
        return label

    for chunk in feed.chunks:
        for onset, marker in () if live.stride else chunk.markers:
            if label := label_of(marker):
                live.mark(onset, label)
        rows = live.push(chunk.samples * feed.eeg.scales, chunk.gap)
        for values in rows.to_numpy().tolist() if len(rows) else ():
            row: dict[str, Any] = {
                k: None if v != v else v for k, v in zip(rows.columns, values, strict=True)
            }
            if chunk.origin is not None:
                row["time"] = float(chunk.origin + row["onset"] + task.window)
            yield row
        if live.seconds >= limit:
            return
