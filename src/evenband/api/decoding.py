"""`fit` and `predict`: a decoder made from labelled data, and applied to new recordings."""

import copy
from pathlib import Path
from typing import Any

import pandas as pd

from evenband.api.auto import AUTO
from evenband.api.evaluation import EVALUATE_FILES, RESULTS
from evenband.api.job import ConfigLike, Job, PathLike, training_flags
from evenband.api.loading import load_decoder
from evenband.api.model_kinds import Calibrated, identities, inputs
from evenband.api.models import Given, Model, resolve_model, resolve_models
from evenband.api.new_data import keys_to_keep, open_like, windows_for
from evenband.api.overview import OVERVIEW
from evenband.api.pseudonyms import (
    UnnamedEvaluation,
    UnnamedJob,
    recordings_only,
    without_path,
    without_paths,
)
from evenband.api.result_file import ResultFile, weights_digest
from evenband.data.opening import open_corpus
from evenband.errors import EvenbandError
from evenband.evaluation.decoder import DESCRIPTION
from evenband.evaluation.fitting import Mode
from evenband.evaluation.intake import InputSpec
from evenband.evaluation.predictions import prediction_table, write_table
from evenband.models.channels import missing
from evenband.models.checkpoint import WEIGHTS
from evenband.models.registry import ENCODERS
from evenband.progress import say
from evenband.report import write_report
from evenband.storage import claim_folder, read_json
from evenband.text import counted
from evenband.training.runtime import Runtime

# The overview of the data names files, so it stays out of a folder that is meant to be handed on.
FIT_FILES = (DESCRIPTION, WEIGHTS, *(name for name in EVALUATE_FILES if name != OVERVIEW))
_SCORE_KEYS = ("model", "mode", "balanced_accuracy", "ci", "ci_over", "n_windows", "overlap")


def fit(
    data: Any,
    /,
    model: Any = AUTO,
    *,
    out: PathLike,
    mode: Mode = "probe",
    probe: str | None = None,
    calibrate: bool = False,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    config: ConfigLike = None,
    overwrite: bool = False,
    **task_keys: Any,
) -> dict[str, Any]:
    """Score `model` as `evaluate` does, then fit it on everyone and store that decoder in `out`.

    Returns `results.json`'s content, in which subjects and recordings are numbered, not named.
    A checkpoint that was pretrained on these subjects is accepted, and its score is marked. With
    `calibrate`, the decoder centres each person's features on their own unlabelled windows.
    """
    job: Job = UnnamedJob.make(
        seed,
        device,
        precision,
        config,
        training=training_flags(steps, epochs, batch_size),
        window=task_keys.get("window"),
        probe={"kind": probe},
    )
    folder = Path(out).expanduser()
    chosen = _storable(resolve_model(model, job))
    chosen, job = without_path(chosen), without_paths(job)
    evaluation = UnnamedEvaluation(open_corpus(data, **task_keys), job, mode)
    models = evaluation.with_controls(resolve_models(chosen, job), calibrate)
    if calibrate:  # the decoder's own row comes first
        chosen = Calibrated.of(chosen)
        models = [chosen, *(each for each in models if each.name != chosen.name)]
    request = job.request("fit", evaluation.corpus) | {
        "model": identities([chosen]),
        "mode": mode,
    }
    claim_folder(folder, request, FIT_FILES, overwrite, inputs(evaluation.corpus, models))
    if evaluation.overlap(chosen):
        say(f"{chosen.name} was pretrained on this data. Its score is marked, as it may be high.")

    if all((folder / name).exists() for name in (DESCRIPTION, WEIGHTS, RESULTS)):
        results = read_json(folder / RESULTS)
    else:
        results = evaluation.write(models, folder, range(seed, seed + 1))
        say(f"Fitting {chosen.name} on all the data")
        decoder = evaluation.final(chosen).decoder
        decoder.input_spec = InputSpec.of(evaluation.windows, keys_to_keep(evaluation.corpus))
        decoder.score = {key: results["results"][0][key] for key in _SCORE_KEYS}
        decoder.encoder = copy.copy(decoder.encoder)  # it may be the caller's own
        decoder.encoder.trained_on = recordings_only(chosen.trained_on, evaluation.corpus)
        decoder.save(folder)
    write_report(folder, FIT_FILES)
    return results


def predict(
    data: Any,
    /,
    model: Any,
    *,
    out: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
    **task_keys: Any,
) -> pd.DataFrame:
    """A row for each window of `data`, from the decoder `model`; also written to `out`, if given.

    Windows lie at the decoder's events in a file that has them, and end to end in any other.
    `attrs["refused"]` maps each file that gave no row to the reason.
    """
    runtime = Runtime.choose(device, precision)
    file = None if out is None else ResultFile(out, (".csv", ".parquet"), overwrite)
    decoder = load_decoder(model)
    corpus = open_like(decoder.input_spec, data, task_keys)
    windows, refused = windows_for(decoder.input_spec, corpus)
    request = ["predict", decoder.description(), weights_digest(decoder), runtime.precision]
    is_due = file is not None and file.claim(request, corpus)

    table = windows.table
    logits = decoder.window_logits(windows, runtime, "Predicting")
    rows = prediction_table(table, logits, decoder.classes)
    absent = [
        ", ".join(missing(decoder.input_spec.usual, cap.ch_names)) for cap in windows.montages
    ]
    rows["rejected"] = table["rejected"]
    rows["missing_channels"] = table["montage"].map(dict(enumerate(absent)))
    if table["label"].isna().all():
        del rows["label"]
    if n_rejected := int(table["rejected"].sum()):
        say(f"Over the `reject` limit, and flagged: {counted(n_rejected, 'window')}.")
    if file and is_due:
        with file.writing():
            write_table(rows, file.path)
    rows.attrs["refused"] = refused
    return rows


def _storable(model: Model) -> Model:
    if isinstance(model, Given) and type(model.instance) not in ENCODERS.values():
        raise EvenbandError(
            f"{model.name} is Python code, and a decoder's folder holds none. Use it with "
            "`evaluate` or `EEGClassifier`."
        )
    return model
