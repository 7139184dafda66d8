"""MNE objects and arrays as DATA."""

import hashlib
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evenband.data.corpus import Corpus
from evenband.data.index import Dataset, index_frame, index_row
from evenband.data.listing import select
from evenband.data.preparation import prepare_listing
from evenband.data.store import Store
from evenband.data.task import Task
from evenband.data.windows import Windows
from evenband.errors import EvenbandError
from evenband.recordings.recording import SFREQ, Recording, Segment
from evenband.storage import digest

_NAME = "data in memory"


def prepare_in_memory(objects: Sequence[Any], task: Task) -> Dataset:
    """Prepare into a temporary store. A mapping's keys serve as paths, for `pattern` to read."""
    named = _named(objects)
    store = Store.temporary()
    with store.writing("set TMPDIR to another folder"):
        # Arrays go through the reader of .npy files, so that both obey the same keys.
        arrays = {name: array for name, array in named.items() if isinstance(array, np.ndarray)}
        for number, (name, array) in enumerate(arrays.items()):
            named[name] = store.folder / f"array-{number}.npy"
            np.save(named[name], array, allow_pickle=False)
        dataset = prepare_listing(select(_NAME, uuid.uuid4().hex, task, named), store, jobs=1)
        for name in arrays:
            named[name].unlink()
    return dataset


def as_corpus(windows: Windows, task: Task) -> Corpus:
    """A temporary corpus of these windows alone, to pretrain on. Nothing is filtered again."""
    store, index, length = Store.temporary(), [], windows.n_times
    for (subject, number), rows in windows.table.groupby(["subject", "montage"]).indices.items():
        signal = np.ascontiguousarray(windows.read(rows).transpose(0, 2, 1))
        starts, montage = range(0, len(rows) * length, length), windows.montages[number]
        recording = Recording(
            ch_names=list(montage.ch_names),
            positions=list(montage.positions),
            dropped={},
            notes=[],
            native_sfreq=SFREQ,
            duration=len(rows) * length / SFREQ,
            bandwidth=windows.table["bandwidth"].min(),
            amplitude=float(signal.std()),
            fingerprint=hashlib.sha256(signal.data).hexdigest()[:24],
            segments=[Segment(start, start + length, start / SFREQ) for start in starts],
            loud=[],
            events=[],
        )
        name = f"{subject}/{number}"
        key = f"{digest(name)}-0"
        with store.writing("set TMPDIR to another folder"):
            store.commit(key, recording)
            np.save(store.signal_path(key), signal.reshape(-1, signal.shape[2]))
        index.append({"recording": name} | index_row(key, recording))
    task = task.updated({"pattern": "{subject}/*", "window": length / SFREQ})
    return Corpus([Dataset("X", digest("X"), task, index_frame(index), [], None, store)])


def _named(objects: Sequence[Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for number, item in enumerate(objects):
        entries = item if isinstance(item, Mapping) else {_name(item, number): item}
        for name, recording in entries.items():
            if not _is_recording(recording):
                raise EvenbandError(
                    f"A {type(recording).__name__} cannot be read as EEG. Give a path, an MNE Raw "
                    "or Epochs, or a NumPy array of numbers with `sfreq` and `channels`."
                )
            named[f"{number}/{name}" if str(name) in named else str(name)] = recording
    if not named:
        raise EvenbandError("No data was given: the mapping is empty.")
    return named


def _is_recording(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.dtype.kind in "fiu"
    return hasattr(item, "info") and hasattr(item, "get_data")


def _name(item: Any, number: int) -> str:
    files = getattr(item, "filenames", None)
    return Path(files[0]).name if files and files[0] else f"recording-{number}"
