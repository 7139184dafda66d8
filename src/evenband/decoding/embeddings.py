"""A file of embeddings, written a block at a time."""

import zipfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib import format as npy

from evenband.data.target import holds_numbers
from evenband.data.windows import Windows
from evenband.decoding.embedder import Embedder
from evenband.progress import progress
from evenband.training.runtime import Runtime

COLUMNS = pa.schema(
    {
        "recording": pa.string(),
        "subject": pa.string(),
        "onset": pa.float64(),
        "label": pa.string(),
        "rejected": pa.bool_(),
    }
)
_BLOCK_VALUES = 2**21
_MOST_BLOCK_ROWS = 1024  # so that progress shows


def embedded(embedder: Embedder, windows: Windows, runtime: Runtime) -> Iterator[np.ndarray]:
    """The features of consecutive windows, whatever their montages."""
    width = embedder.features(windows[np.arange(1)], runtime).shape[1]
    size = int(np.clip(_BLOCK_VALUES // width, 1, _MOST_BLOCK_ROWS))
    with progress("Embedding", len(windows)) as advance:
        for first in range(0, len(windows), size):
            block = windows[np.arange(first, min(first + size, len(windows)))]
            yield embedder.features(block, runtime)
            advance(amount=len(block))


def _columns(table: pd.DataFrame) -> pa.Schema:
    kind = pa.float64() if holds_numbers(table["label"]) else pa.string()
    return COLUMNS.set(COLUMNS.get_field_index("label"), pa.field("label", kind))


def write_parquet(
    path: Path, table: pd.DataFrame, blocks: Iterator[np.ndarray], about: str
) -> None:
    opening, first = next(blocks), 0
    vector = pa.field("embedding", pa.list_(pa.float32(), opening.shape[1]))
    columns = _columns(table)
    schema = columns.append(vector).with_metadata({"evenband": about})
    texts = ["recording", "subject", "label"]  # a dictionary of floats would only cost time
    with pq.ParquetWriter(path, schema, use_dictionary=texts) as writer:
        for block in chain([opening], blocks):
            rows = table.iloc[first : first + len(block)]
            known = pa.Table.from_pandas(rows, columns, preserve_index=False, nthreads=1)
            vectors = pa.FixedSizeListArray.from_arrays(block.ravel(), block.shape[1])
            writer.write_table(known.append_column(vector, vectors))
            first += len(block)


def write_npz(path: Path, table: pd.DataFrame, blocks: Iterator[np.ndarray], about: str) -> None:
    """Text is stored as NumPy strings, empty where unknown, so that loading needs no pickle."""
    arrays: dict[str, Any] = {"about": np.array(about)}
    for field in _columns(table):
        column = table[field.name]
        is_text = field.type == pa.string()
        arrays[field.name] = np.array(column.fillna("").tolist()) if is_text else column.to_numpy()
    with path.open("wb") as file:
        np.savez(file, **arrays)
    opening = next(blocks)
    header = {"descr": "<f4", "fortran_order": False, "shape": (len(table), opening.shape[1])}
    with (
        zipfile.ZipFile(path, "a") as archive,
        archive.open("embedding.npy", "w", force_zip64=True) as member,
    ):
        npy.write_array_header_1_0(member, header)
        for block in chain([opening], blocks):
            member.write(block.astype("<f4", copy=False).data)
