"""`embed`: a vector for each window, written a block at a time."""

import json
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

from evenband.api.job import ConfigLike, Job, PathLike, training_flags
from evenband.api.loading import at_layer, find_decoder
from evenband.api.models import Context, resolve_model
from evenband.api.new_data import open_like, say_what_is_left_out, windows_for
from evenband.api.result_file import ResultFile, weights_digest
from evenband.data.cutting import all_windows
from evenband.data.opening import open_corpus
from evenband.data.windows import Windows
from evenband.evaluation.embedder import Embedder, check_pooling
from evenband.evaluation.intake import InputSpec
from evenband.models.pooling import Pooling
from evenband.progress import progress, say
from evenband.storage import atomic
from evenband.training.runtime import Runtime

_COLUMNS = pa.schema(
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


def embed(
    data: Any,
    /,
    model: Any,
    *,
    out: PathLike | None = None,
    pooling: Pooling = "mean",
    layer: int | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    config: ConfigLike = None,
    overwrite: bool = False,
    **task_keys: Any,
) -> pd.DataFrame | Path:
    """A row for each window, in recording order, with its vector in the column `embedding`.

    With `out` (.parquet or .npz), the rows are streamed to that file and its path is returned.
    A recipe is first pretrained on `data`. A decoder lends its encoder and its preprocessing.
    """
    check_pooling(pooling)
    training = training_flags(steps, epochs, batch_size)
    job = Job.make(
        seed, device, precision, config, training=training, window=task_keys.get("window")
    )
    file = None if out is None else ResultFile(out, (".parquet", ".npz"), overwrite)
    if decoder := find_decoder(model):
        corpus = open_like(decoder.input_spec, data, task_keys)
        windows, _ = windows_for(decoder.input_spec, corpus)
        encoder, input_spec, identity = decoder.encoder, decoder.input_spec, weights_digest(decoder)
    else:
        named = resolve_model(model, job)
        corpus = open_corpus(data, **task_keys)
        windows = all_windows(corpus)
        say_what_is_left_out(windows)
        named = named.for_windows(windows)
        encoder, identity = named.encoder(Context(job, corpus)), named.identity()
        input_spec = InputSpec.of(windows, {})
    embedder = Embedder(at_layer(encoder, layer), pooling, input_spec)
    caps = [windows.montages[index] for index in windows.table["montage"].unique()]
    for remark in dict.fromkeys(text for cap in caps for text in encoder.remarks(cap)):
        say(remark)

    blocks = _blocks(embedder, windows, job.runtime)
    table = windows.table[_COLUMNS.names]
    if file is None:
        return table.assign(embedding=list(chain.from_iterable(blocks)))
    about = {
        "pooling": pooling,
        "layer": layer,
        "channels": input_spec.channels.ch_names if encoder.layout.per_channel else None,
        "model": identity,
        **job.record(corpus),
    }
    if file.claim(["embed", about], corpus):
        write = _write_npz if file.suffix == ".npz" else _write_parquet
        with file.writing(), atomic(file.path) as temporary:
            write(temporary, table, blocks, json.dumps(about))
    return file.path


def _blocks(embedder: Embedder, windows: Windows, runtime: Runtime) -> Iterator[np.ndarray]:
    """The features of consecutive windows, whatever their montages."""
    width = embedder.features(windows[np.arange(1)], runtime).shape[1]
    size = int(np.clip(_BLOCK_VALUES // width, 1, _MOST_BLOCK_ROWS))
    with progress("Embedding", len(windows)) as advance:
        for first in range(0, len(windows), size):
            block = windows[np.arange(first, min(first + size, len(windows)))]
            yield embedder.features(block, runtime)
            advance(amount=len(block))


def _write_parquet(
    path: Path, table: pd.DataFrame, blocks: Iterator[np.ndarray], about: str
) -> None:
    opening, first = next(blocks), 0
    vector = pa.field("embedding", pa.list_(pa.float32(), opening.shape[1]))
    schema = _COLUMNS.append(vector).with_metadata({"evenband": about})
    texts = ["recording", "subject", "label"]  # a dictionary of floats would only cost time
    with pq.ParquetWriter(path, schema, use_dictionary=texts) as writer:
        for block in chain([opening], blocks):
            rows = table.iloc[first : first + len(block)]
            known = pa.Table.from_pandas(rows, _COLUMNS, preserve_index=False, nthreads=1)
            vectors = pa.FixedSizeListArray.from_arrays(block.ravel(), block.shape[1])
            writer.write_table(known.append_column(vector, vectors))
            first += len(block)


def _write_npz(path: Path, table: pd.DataFrame, blocks: Iterator[np.ndarray], about: str) -> None:
    """Text is stored as NumPy strings, empty where unknown, so that loading needs no pickle."""
    arrays: dict[str, Any] = {"about": np.array(about)}
    for field in _COLUMNS:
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
