"""`predict`: a decoder applied to new recordings. It imports none of what `fit` needs."""

from typing import Literal

import pandas as pd

from evenband.data.opening import DataLike, open_corpus
from evenband.decoding.decoder import Decoder
from evenband.decoding.new_data import files_of, open_like, predictions_for
from evenband.decoding.predictions import people_table, write_table
from evenband.decoding.stored import describe
from evenband.errors import EvenbandError
from evenband.experiment.job import Config, Job, PathLike
from evenband.experiment.resolving import find_decoder, load_decoder
from evenband.experiment.unfitted import zero_shot_decoder
from evenband.models.shipped import BASE
from evenband.progress import say
from evenband.storage.output_file import OutputFile
from evenband.text import counted
from evenband.training.runtime import Runtime


def predict(
    data: DataLike,
    /,
    model: PathLike | Decoder | None = None,
    *,
    out: PathLike | None = None,
    mode: Literal["zero-shot"] | None = None,
    slide: bool = False,
    per_person: bool = False,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
    **task_keys: object,
) -> pd.DataFrame:
    """Apply a decoder to new recordings, which are preprocessed as its training data was.

    Parameters
    ----------
    data
        As for `evaluate`. It needs no labels. Windows lie at the decoder's events in a file that
        has them, and end to end in any other.
    model : str, Path or Decoder, optional
        The decoder. For zero-shot decoding, a `prime` checkpoint; by default "evenband-base".
    out : str or Path, optional
        A `.csv` or `.parquet` file for the rows.
    mode : {"zero-shot"}, optional
        Choose among the task's `descriptions`, with no decoder.
    slide : bool
        Cut a window every `stride` seconds, whatever events there are, as a `Stream` does.
    per_person : bool
        Give a row for each subject, from the mean over their windows.
    device, precision, overwrite, **task_keys
        As for `evaluate`.

    Returns
    -------
    DataFrame
        A row for each window, with its "recording", "onset" and "prediction", and a column
        "p_CLASS" for each class. `attrs["refused"]` gives the reason for each file without a row.

    Examples
    --------
    >>> rows = evenband.predict("tomorrow.edf", "decoder")
    >>> rows[["onset", "prediction"]]
    """
    runtime = Runtime.choose(device, precision)
    file = None if out is None else OutputFile(out, (".csv", ".parquet"), overwrite)
    if mode == "zero-shot" and not find_decoder(model):
        corpus = open_corpus(data, **task_keys)
        decoder = zero_shot_decoder(model or BASE, corpus, Job(runtime, 0, Config(), mode))
    elif model is None or mode not in (None, "zero-shot"):
        raise EvenbandError("Give --model with a decoder's folder, or --mode zero-shot.")
    else:
        decoder = load_decoder(model)
        corpus = open_like(decoder.spec, data, task_keys)
    request = ["predict", describe(decoder), runtime.precision, corpus.task.model_dump(mode="json")]
    names = corpus.files["recording"].tolist()
    is_due = file is not None and file.claim(
        [*request, slide, per_person, corpus.fingerprint, names], files_of(corpus)
    )
    rows = predictions_for(decoder, corpus, runtime, slide)
    if per_person:
        if n_nameless := rows["recording"][rows["subject"].isna()].nunique():
            say(
                f"No subject is known for {counted(n_nameless, 'recording')}, so each stands for a "
                "person. To join a person's files, give a `pattern` with {subject}."
            )
        rows = people_table(rows, decoder.target)
    if file and is_due:
        with file.writing():
            write_table(file.path, rows)
    return rows
