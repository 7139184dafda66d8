"""`adapt`: a decoder moved towards one person."""

from typing import Any

from evenband.data.opening import DataLike
from evenband.decoding.decoder import Decoder
from evenband.decoding.new_data import open_like
from evenband.decoding.stored import DESCRIPTION, describe, save_decoder
from evenband.experiment.adapting import adapted_to, check_adaptable
from evenband.experiment.job import PathLike
from evenband.experiment.resolving import load_decoder
from evenband.models.checkpoint import WEIGHTS
from evenband.storage import digest
from evenband.storage.folder import OutputFolder
from evenband.training.runtime import Runtime


def adapt(
    data: DataLike,
    /,
    model: PathLike | Decoder,
    *,
    out: PathLike,
    labels: bool = True,
    device: str = "auto",
    overwrite: bool = False,
    **task_keys: object,
) -> dict[str, Any]:
    """Move a decoder towards one person, and store it as a new one.

    Parameters
    ----------
    data : str, Path, MNE object or list of them
        That person's recordings, which are read as `predict` reads them.
    model : str, Path or Decoder
        The decoder, which is left as it is.
    out : str or Path
        The folder for the new decoder.
    labels : bool
        False to ignore any labels. Without labels, only the person's bias is taken away.
    device, overwrite, **task_keys
        As for `evaluate`.

    Returns
    -------
    dict
        The new decoder's score. With labels, `balanced_accuracy` and its `ci` are those of the
        person's held-out trials, and `before` is the original's on the same trials.

    Examples
    --------
    >>> score = evenband.adapt("calibration.edf", "decoder", out="mine")
    >>> print(score["before"], score["balanced_accuracy"])
    """
    runtime, decoder = Runtime.choose(device, "fp32"), load_decoder(model)
    check_adaptable(decoder, model, out)
    corpus = open_like(decoder.spec, data, task_keys)
    request = {
        "command": "adapt",
        "model": digest(describe(decoder)),
        "data": digest([corpus.fingerprint, corpus.task.model_dump(mode="json")]),
        "labels": labels,
    }
    adapted, files = adapted_to(corpus, decoder, labels, runtime), (DESCRIPTION, WEIGHTS)
    with (
        OutputFolder.open(out, request, files, overwrite, corpus.paths) as output,
        output.writing(*files) as folder,
    ):
        save_decoder(adapted, folder)
    return dict(adapted.score)
