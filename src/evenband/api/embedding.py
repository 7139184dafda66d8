"""`embed`: a vector for each window, written a block at a time."""

import json
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from evenband.data.cutting import all_windows
from evenband.data.opening import open_corpus
from evenband.decoding.embedder import Embedder, check_pooling
from evenband.decoding.embeddings import COLUMNS, embedded, write_npz, write_parquet
from evenband.decoding.input_spec import InputSpec
from evenband.decoding.new_data import (
    files_of,
    open_like,
    say_what_is_left_out,
    windows_for,
)
from evenband.decoding.stored import describe
from evenband.experiment.job import ConfigLike, Job, PathLike, training_flags
from evenband.experiment.resolving import (
    encoder_of,
    find_decoder,
    resolve_model,
)
from evenband.experiment.sources import Context
from evenband.models.pooling import Pooling
from evenband.progress import say
from evenband.storage import atomic
from evenband.storage.output_file import OutputFile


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
    file = None if out is None else OutputFile(out, (".parquet", ".npz"), overwrite)
    if decoder := find_decoder(model):
        corpus = open_like(decoder.spec, data, task_keys)
        windows, embedder = windows_for(decoder.spec, corpus)[0], decoder.lend(pooling, layer)
        identity: object = describe(decoder)["weights"]
    else:
        named = resolve_model(model, job)
        corpus = open_corpus(data, **task_keys)
        windows = all_windows(corpus)
        say_what_is_left_out(windows)
        named = named.for_windows(windows)
        encoder, identity = encoder_of(named, Context(job, corpus), layer), named.identity()
        spec = InputSpec.of(windows, corpus.task.of_windows.updated({"band": corpus.task.band}))
        embedder = Embedder.of(encoder, pooling, spec)
    for remark in embedder.remarks(windows.present_montages):
        say(remark)

    table, blocks = windows.table[COLUMNS.names], embedded(embedder, windows, job.runtime)
    if file is None:
        return table.assign(embedding=list(chain.from_iterable(blocks)))
    is_per_channel = not embedder.names and embedder.encoders[0].layout.per_channel
    about = {
        "pooling": pooling,
        "layer": layer,
        "channels": embedder.spec.channels.ch_names if is_per_channel else None,
        "model": identity,
        **job.record(corpus).content(),
    }
    encoders = [encoder.identity() for encoder in embedder.encoders]
    if file.claim([job.request("embed", corpus), about, encoders], files_of(corpus)):
        write = write_npz if file.suffix == ".npz" else write_parquet
        with file.writing(), atomic(file.path) as temporary:
            write(temporary, table, blocks, json.dumps(about))
    return file.path
