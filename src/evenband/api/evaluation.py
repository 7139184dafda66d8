"""`evaluate`: each model and its controls, on the same folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evenband.data.opening import open_corpus
from evenband.decoding.learners.learner import Mode
from evenband.errors import EvenbandError
from evenband.experiment.external import ExternalStudy
from evenband.experiment.given import decoder_among
from evenband.experiment.job import ConfigLike, Job, PathLike, training_flags
from evenband.experiment.models import AUTO, identities, inputs
from evenband.experiment.overview import OVERVIEW, write_overview
from evenband.experiment.resolving import (
    resolve_models,
)
from evenband.experiment.study import Study
from evenband.report import REPORT, write_report
from evenband.storage.folder import OutputFolder


def evaluate(
    data: Any,
    /,
    model: Any = AUTO,
    *,
    out: PathLike | None = None,
    mode: Mode = "probe",
    probe: str | None = None,
    calibrate: bool = False,
    curve: bool | Sequence[int] = False,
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
    **task_keys: Any,
) -> dict[str, Any]:
    """Score models beside the controls, and return `results.json`'s content.

    `model` is one, a list, or a dictionary by name. Your own scikit-learn classifier, or function
    that builds a torch classifier, is fitted anew in each fold. A stored decoder is scored on
    everyone as it is, and only its controls are fitted.
    A recipe is pretrained inside each fold, for `steps` or `epochs`. `seeds` repeats everything
    with that many seeds, counted from `seed`, on the same folds; `repeats` draws the folds anew.
    `calibrate` adds a row for each model
    in which every person's features are centred on their own unlabelled windows.
    `curve` adds `curves`: each model's score on the test people's later trials, after adapting to
    their first 0, 5, 10, 20, ... or to the numbers of trials that it lists.
    """
    if seeds < 1:
        raise EvenbandError(f"--seeds is {seeds}. Give the number of repeats, 1 or more.")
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
    if curve is not False:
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
