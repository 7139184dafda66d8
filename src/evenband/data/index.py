"""The index of a dataset, a row per file, and the stored form of a corpus."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evenband.data.label_table import columns_used
from evenband.data.matching import find_matches
from evenband.data.sketch import landmarks_each, thinned
from evenband.data.store import Store
from evenband.data.task import Task
from evenband.errors import EvenbandError, validated
from evenband.recordings.recording import Recording
from evenband.storage import atomic, digest, read_versioned, write_json
from evenband.version import __version__

MANIFEST = "corpus.json"
INDEX_FILES = "index-" + "[0-9a-f]" * 24 + ".parquet"
FORMAT_VERSION = 2

SCHEMA = pa.schema(
    {
        "recording": pa.string(),  # path below the data folder
        "reason": pa.string(),  # why it was skipped; then the columns below are null
        "key": pa.string(),  # in the store
        "fingerprint": pa.string(),  # of the decoded samples
        "content": pa.string(),  # of what preprocessing made of them, events included
        "native_sfreq": pa.float64(),
        "duration": pa.float64(),
        "bandwidth": pa.float64(),
        "n_times": pa.int64(),
        "segments": pa.list_(pa.float64()),  # start, stop, onset, start, ...
        "clean": pa.list_(pa.int64()),  # start, stop, start, ...
        # JSON. Most files share these, and a dictionary keeps each text once.
        **dict.fromkeys(
            ("channels", "dropped", "notes", "events"), pa.dictionary(pa.int32(), pa.string())
        ),
        "study": pa.string(),  # the BIDS dataset that holds it, as a path below the data folder
    }
)


class SharedSignal(NamedTuple):
    """Two recordings by their fingerprints. The `second` begins at row `shift` of the `first`."""

    first: str
    second: str
    shift: int


@dataclass(frozen=True)
class Dataset:
    """One prepared DATA. Subjects and labels are derived from it on opening, so they can change."""

    name: str
    origin: str
    task: Task
    index: pd.DataFrame
    left_out: list[str]
    table: pd.DataFrame | None
    store: Store
    stored_matches: list[SharedSignal] | None = None
    withheld: Sequence[str] = ()
    """The columns of the label table that the corpus does not store."""

    @property
    def keys(self) -> list[str]:
        return self.index["key"].dropna().tolist()

    @cached_property
    def matches(self) -> list[SharedSignal]:
        return match_signals([self]) if self.stored_matches is None else self.stored_matches


def match_signals(datasets: Sequence[Dataset]) -> list[SharedSignal]:
    """The recordings that share signal without having the same samples."""
    places = {
        fingerprint: (dataset.store, key)
        for dataset in datasets
        for fingerprint, key in dataset.index[["fingerprint", "key"]].dropna().to_numpy()
    }
    if len(places) < 2:
        return []
    fingerprints, most = sorted(places), landmarks_each(len(places))
    sketches = [
        thinned(store.sketch(key), most) for store, key in map(places.__getitem__, fingerprints)
    ]
    return [
        SharedSignal(fingerprints[first], fingerprints[second], shift)
        for first, second, shift in find_matches(sketches)
    ]


def index_row(key: str, recording: Recording) -> dict[str, object]:
    return {
        "key": key,
        "fingerprint": recording.fingerprint,
        "content": digest(recording.model_dump_json(exclude={"notes", "dropped", "amplitude"})),
        "native_sfreq": recording.native_sfreq,
        "duration": recording.duration,
        "bandwidth": recording.bandwidth,
        "n_times": max((segment.stop for segment in recording.segments), default=0),
        "segments": [float(value) for segment in recording.segments for value in segment],
        "clean": _clean_segments(recording),
        "channels": json.dumps([recording.ch_names, recording.positions]),
        "dropped": json.dumps(recording.dropped),
        "notes": json.dumps(recording.notes),
        "events": json.dumps(Counter(event.name for event in recording.events), sort_keys=True),
    }


def index_frame(rows: Iterable[dict[str, object]]) -> pd.DataFrame:
    return pa.Table.from_pylist(list(rows), SCHEMA).to_pandas()


def _clean_segments(recording: Recording) -> list[int]:
    """The segments, less their loud parts."""
    loud = np.array(sorted(recording.loud), dtype=int).reshape(-1, 2)
    loud_starts, loud_stops = loud[:, 0], np.maximum.accumulate(loud[:, 1])
    edges = []
    for start, stop, _ in recording.segments:
        inside = slice(loud_stops.searchsorted(start, "right"), loud_starts.searchsorted(stop))
        starts, stops = [start, *loud_stops[inside]], [*loud_starts[inside], stop]
        for first, last in zip(starts, stops, strict=True):
            if first < last:
                edges += [int(first), int(last)]
    return edges


def is_corpus(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def write_corpus(folder: Path, datasets: Sequence[Dataset]) -> None:
    """The manifest is written last and names its indexes, so a reader never sees a mixture."""
    entries = []
    for dataset in datasets:
        contents = dataset.index[["recording", "reason", "key", "content", "study"]].to_json()
        index = f"index-{digest(contents)}.parquet"
        with atomic(folder / index) as temporary:
            table = pa.Table.from_pandas(dataset.index, SCHEMA, preserve_index=False)
            pq.write_table(table.replace_schema_metadata(), temporary, write_page_checksum=True)
        entries.append(
            {
                "name": dataset.name,
                "origin": dataset.origin,
                "task": dataset.task.given(),
                "index": index,
                "left_out": dataset.left_out,
                "matches": dataset.matches,
                **_stored_table(dataset.table, dataset.task),
            }
        )
    manifest = {"kind": "corpus", "format_version": FORMAT_VERSION, "evenband": __version__}
    write_json(folder / MANIFEST, manifest | {"datasets": entries})
    for path in set(folder.glob(INDEX_FILES)) - {folder / str(e["index"]) for e in entries}:
        path.unlink()


def _stored_table(table: pd.DataFrame | None, task: Task) -> dict[str, object]:
    """A corpus is handed on, and a column that its task does not use may name a patient."""
    if table is None:
        return {"table": None}
    used = columns_used(table, [*filter(None, [task.label]), *(task.covariates or ())])
    return {"table": table[used].to_dict("list"), "withheld": table.columns.drop(used).tolist()}


def _read_index(path: Path, format_version: int) -> pd.DataFrame:
    table = pq.ParquetFile(path, page_checksum_verification=True).read()
    if format_version == 1:
        table = table.append_column("study", pa.nulls(len(table), pa.string()))
    index = table.rename_columns(SCHEMA.names).cast(SCHEMA).to_pandas()
    if format_version == 1:
        # Its `content` does not cover the samples, but its keys change with them.
        index["content"] += index["key"]
    return index


def read_corpus(folder: Path) -> list[Dataset]:
    manifest = read_versioned(folder / MANIFEST, "corpus", FORMAT_VERSION)
    try:
        return [
            Dataset(
                name=entry["name"],
                origin=entry["origin"],
                task=validated(Task, entry["task"], folder / MANIFEST),
                index=_read_index(folder / entry["index"], manifest["format_version"]),
                left_out=entry["left_out"],
                table=None if entry["table"] is None else pd.DataFrame(entry["table"]),
                store=Store(folder),
                withheld=entry.get("withheld", ()),
                stored_matches=None
                if manifest["format_version"] == 1
                else [SharedSignal(*match) for match in entry["matches"]],
            )
            for entry in manifest["datasets"]
        ]
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise EvenbandError(
            f"{folder} is a damaged corpus ({error}). Run the `prepare` that made it again."
        ) from None
