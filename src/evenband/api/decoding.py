"""`fit`: a decoder made from labelled data."""

from collections.abc import Sequence
from typing import Any

from evenband.data.opening import DataLike, open_corpus
from evenband.decoding.learners.learner import Mode
from evenband.decoding.stored import DESCRIPTION
from evenband.errors import EvenbandError
from evenband.experiment.final_decoder import as_if_live, write_decoder
from evenband.experiment.job import ConfigLike, Job, PathLike, training_flags
from evenband.experiment.models import AUTO, Model, anonymised, identities, inputs
from evenband.experiment.resolving import (
    resolve_model,
    resolve_models,
)
from evenband.experiment.sources import Instance
from evenband.experiment.study import Study
from evenband.models.checkpoint import WEIGHTS
from evenband.models.encoder import Encoder
from evenband.models.wrapped import Wrapped
from evenband.progress import say
from evenband.report import REPORT, write_report
from evenband.storage.folder import OutputFolder

# The overview of the data names files, so it stays out of a folder that is meant to be handed on.
_FILES = (DESCRIPTION, WEIGHTS, REPORT)


def fit(
    data: DataLike,
    /,
    model: PathLike | Encoder = AUTO,
    *,
    out: PathLike,
    mode: Mode = "probe",
    probe: str | None = None,
    calibrate: bool = False,
    controls: Sequence[str] | str | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    config: ConfigLike = None,
    overwrite: bool = False,
    **task_keys: object,
) -> dict[str, Any]:
    """Cross-validate a model, then fit it on all subjects and store it as a decoder.

    The folder can be shared: its subjects and recordings are numbered, not named. On cued trials
    `lookahead` is False by default, so that the score also holds for a live stream.

    Parameters
    ----------
    data
        As for `evaluate`.
    model : str, Path or Encoder
        One model, named as for `evaluate`. A checkpoint that was pretrained on these subjects is
        accepted, and its score is marked.
    out : str or Path
        The folder for the decoder and its report.
    calibrate : bool
        The decoder centres each person's features on their own unlabelled windows.
    mode, probe, controls, steps, epochs, batch_size, seed, device, precision, config, overwrite
        As for `evaluate`.
    **task_keys
        As for `evaluate`.

    Returns
    -------
    dict
        As for `evaluate`. The decoder's own row is the first of "results".

    Examples
    --------
    >>> found = evenband.fit("task.toml", out="decoder")
    >>> found["results"][0]["balanced_accuracy"]
    """
    flags = {
        "training": training_flags(steps, epochs, batch_size),
        "probe": {"kind": probe},
        "controls": controls,
    }
    job = Job.make(seed, device, precision, config, mode, window=task_keys.get("window"), **flags)
    chosen = _storable(resolve_model(model, job))
    study = Study(as_if_live(open_corpus(data, **task_keys)), job, is_anonymous=True)
    study.check_one_decoder()
    models = study.with_controls(resolve_models(chosen, job), calibrate)
    chosen = models[0].centred() if calibrate else models[0]  # the decoder's own row comes first
    models = [chosen, *(each for each in models if each.name != chosen.name)]
    request = job.request("fit", study.corpus) | {"model": identities([chosen])}
    files, reads = (*_FILES, *study.files), inputs(study.corpus, models)
    with OutputFolder.open(out, request, files, overwrite, reads) as output:
        if study.seen_by(chosen.sources):
            say(f"{chosen.name} was pretrained on this data, so its score is marked.")
        results = study.write(models, output, range(seed, seed + 1))
        write_decoder(study, chosen, results.results[0], output)
        write_report(output)
    return results.content()


def _storable(model: Model) -> Model:
    if model.role == "artefact":
        raise EvenbandError(f"{model.name} is only a control. Score it with `evaluate`.")
    instances = [source.instance for source in model.sources if isinstance(source, Instance)]
    if model.role == "method" or any(isinstance(encoder, Wrapped) for encoder in instances):
        raise EvenbandError(
            f"{model.name} is Python code, and a decoder's folder holds none. Use it with "
            "`evaluate` or `EEGClassifier`."
        )
    return anonymised(model)
