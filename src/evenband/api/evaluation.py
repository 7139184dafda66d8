"""`evaluate`: each model and its controls, on the same folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evenband.data.opening import DataLike, open_corpus
from evenband.decoding.learners.learner import Mode
from evenband.errors import EvenbandError
from evenband.experiment.external import ExternalStudy
from evenband.experiment.given import decoder_among
from evenband.experiment.job import ConfigLike, Job, PathLike, training_flags
from evenband.experiment.models import AUTO, identities, inputs
from evenband.experiment.overview import OVERVIEW, write_overview
from evenband.experiment.resolving import ModelsLike, resolve_models
from evenband.experiment.study import Study
from evenband.report import REPORT, write_report
from evenband.storage.folder import OutputFolder


def evaluate(
    data: DataLike,
    /,
    model: ModelsLike = AUTO,
    *,
    out: PathLike | None = None,
    mode: Mode = "probe",
    probe: str | None = None,
    calibrate: bool = False,
    curve: bool | Sequence[int | str] = False,
    controls: Sequence[str] | str | None = None,
    seeds: int = 1,
    repeats: int = 1,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    allow_overlap: bool = False,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    config: ConfigLike = None,
    overwrite: bool = False,
    **task_keys: object,
) -> dict[str, Any]:
    """Score models on held-out subjects, beside classical baselines and artefact controls.

    Every model is fitted anew in each fold, and all get the same folds. The other functions
    share most of these parameters, and refer to them.

    Parameters
    ----------
    data : str, Path, Raw, Epochs, ndarray, or a list or dict of them
        A recording, a folder, a task file or a prepared corpus; or signals in memory. An array
        needs the task keys `sfreq` and `channels`. A dictionary's keys serve as file names.
    model : str, Path, Module, estimator, callable, or a list or dict of them
        "auto" is a weighted stack of several models. Other names are "evenband-base", a baseline
        such as "riemann", and a recipe such as "fame-tiny", which is pretrained inside each fold.
        A path is a checkpoint, or a decoder to score as it is. You can also give a scikit-learn
        classifier, a torch module, or a function that builds a torch classifier. A dictionary
        names the models.
    out : str or Path, optional
        The folder for the report and the tables. The same call again resumes there.
    mode : {"probe", "lora", "finetune", "zero-shot"}
        Keep the encoder frozen, train low-rank updates to it, train all of it, or fit nothing and
        use the classes' `descriptions`.
    probe : {"ridge", "paper-50m", "paper-1b"}, optional
        The linear probe on a frozen encoder. Default: "ridge".
    calibrate : bool
        Also score each model with every person's features centred on their unlabelled windows.
    curve : bool or list of int
        Also score each test person after adapting to their first trials. True takes 0, 5, 10,
        20, ... trials.
    controls : str or list of str, optional
        The baselines to score beside the eye and muscle controls, or "none" for no control at all.
        Default: those that suit the task.
    seeds : int
        Repeat every fit with this many seeds, on the same folds.
    repeats : int
        Draw the folds this many times.
    steps : int, optional
        The length of a recipe's pretraining. Default: the recipe's own.
    epochs : float, optional
        That length in passes over the data, in place of `steps`.
    batch_size : int, optional
        The number of windows in a step of pretraining.
    allow_overlap : bool
        Accept a model that was trained on the test data, and mark its scores.
    seed : int
        The seed of all that is random in training.
    device : str
        "auto", "cpu", "cuda", "cuda:1" or "mps".
    precision : {"auto", "bf16", "fp32", "int8"}
        "auto" is bf16 where the hardware has it. "int8" runs a frozen transformer.
    config : str, Path or dict, optional
        Model and training settings, as a TOML file or as its tables.
    overwrite : bool
        Replace other results that evenband wrote to `out`.
    **task_keys
        Keys of a task file, such as `pattern`, `label`, `window` and `band`. They override the
        file's own. `evenband evaluate --help` lists them all.

    Returns
    -------
    dict
        The content of `results.json`. Its "results" has a row for each model, and "comparisons"
        has their paired differences.

    Examples
    --------
    >>> found = evenband.evaluate("recordings", pattern="{subject}_{label}.edf", out="scores")
    >>> for row in found["results"]:
    ...     print(row["model"], row["balanced_accuracy"], row["ci"])
    """
    if seeds < 1:
        raise EvenbandError(f"--seeds is {seeds}. Give the number of seeds, 1 or more.")
    flags = {
        "training": training_flags(steps, epochs, batch_size),
        "probe": {"kind": probe},
        "controls": controls,
    }
    job = Job.make(
        seed, device, precision, config, mode, window=task_keys.get("window"), **flags
    ).shared()
    stored, others = decoder_among(model)
    models = resolve_models(others, job)
    study = (
        ExternalStudy(stored, data, task_keys, job, repeats)
        if stored
        else Study(open_corpus(data, **task_keys), job, repeats=repeats)
    )
    if curve is not False and curve is not None:
        study.plan_curves(models, [] if curve is True else np.ravel(curve).tolist())
    models = study.with_controls(models, calibrate)
    if not allow_overlap:
        study.refuse_overlap(models)
    request = job.request("evaluate", study.corpus) | {
        "model": identities(models),
        "seeds": seeds,
        "repeats": repeats,
    }
    files = (*study.files, OVERVIEW, REPORT)
    reads = [*inputs(study.corpus, models), *(stored.paths if stored else ())]
    lead = job.runtime.processes.lead
    with OutputFolder.open(out, request, files, overwrite, reads, lead=lead) as output:
        results = study.write(models, output, range(seed, seed + seeds))
        if out is not None:
            write_overview(output, [study.corpus], study.windows)
            write_report(output)
    return results.content()
