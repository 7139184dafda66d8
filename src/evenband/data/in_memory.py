"""MNE objects and arrays as DATA."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evenband.data.index import Dataset
from evenband.data.preparation import prepare_source
from evenband.data.sources import select
from evenband.data.store import Store
from evenband.data.task import Task
from evenband.errors import EvenbandError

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
        dataset = prepare_source(select(_NAME, uuid.uuid4().hex, task, named), store, jobs=1)
        for name in arrays:
            named[name].unlink()
    return dataset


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
