"""`embed`: a vector for each window, written a block at a time."""

import json
from itertools import chain
from pathlib import Path

import pandas as pd

from evenband.data.cutting import all_windows
from evenband.data.opening import DataLike, open_corpus
from evenband.decoding.embedder import Embedder, check_pooling
from evenband.decoding.embeddings import COLUMNS, embedded, write_npz, write_parquet
from evenband.decoding.input_spec import InputSpec
from evenband.decoding.new_data import files_of, open_like, say_what_is_left_out, windows_for
from evenband.decoding.stored import describe
from evenband.experiment.job import ConfigLike, Job, PathLike, training_flags
from evenband.experiment.resolving import (
    ModelLike,
    encoder_of,
    find_decoder,
    resolve_model,
)
from evenband.experiment.sources import Context
from evenband.models.pooling import Pooling
from evenband.models.shipped import BASE
from evenband.progress import say
from evenband.storage import atomic
from evenband.storage.output_file import OutputFile


def embed(
    data: DataLike,
    /,
    model: ModelLike = BASE,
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
    **task_keys: object,
) -> pd.DataFrame | Path:
    """Compute a feature vector for each window.

    Parameters
    ----------
    data
        As for `evaluate`. It needs no labels.
    model : str, Path, Module or callable
        An encoder, named as for `evaluate`. A recipe is first pretrained on `data`. With a
        decoder's folder, its encoder and its preprocessing are used.
    out : str or Path, optional
        A `.parquet` or `.npz` file. The vectors are written as they come, and need not fit in
        memory.
    pooling : {"mean", "time", "flatten"}
        Average all of a window's tokens, average each channel's over time, or keep them all.
    layer : int, optional
        Read the encoder after this layer, counted from 1.
    steps, epochs, batch_size, seed, device, precision, config, overwrite, **task_keys
        As for `evaluate`.

    Returns
    -------
    DataFrame or Path
        A row for each window, with its vector in the column "embedding". With `out`, the path of
        the file that holds those rows.

    Examples
    --------
    >>> rows = evenband.embed("recordings", window=2)
    >>> X = np.stack(rows["embedding"])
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
