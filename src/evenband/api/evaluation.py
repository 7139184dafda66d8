"""`evaluate`: each model and its controls, on the same folds."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from evenband.api.job import ConfigLike, Job, PathLike, output_folder, training_flags
from evenband.api.model_kinds import Calibrated, identities, inputs, members_of
from evenband.api.models import Context, Model, resolve_model, resolve_models
from evenband.api.outside import is_supervised
from evenband.api.overview import OVERVIEW, write_overview
from evenband.data.corpus import Corpus
from evenband.data.cutting import labelled_windows
from evenband.data.opening import open_corpus
from evenband.data.provenance import overlap
from evenband.data.splits import Fold, final_fold, make_folds, unit_of
from evenband.data.windows import Windows
from evenband.errors import EvenbandError
from evenband.evaluation.centring import check_centrable
from evenband.evaluation.fitting import Fitted, Fitter, Mode
from evenband.evaluation.metrics import chance, paired_difference, score
from evenband.evaluation.predictions import prediction_table, write_table
from evenband.progress import say
from evenband.report import REPORT, write_report
from evenband.storage import claim_folder, digest, write_json
from evenband.text import counted, listed

RESULTS = "results.json"
PREDICTIONS = "predictions.csv"
_FINISHED = ".finished"  # each model's predictions, from which an interrupted run resumes
EVALUATE_FILES = (RESULTS, PREDICTIONS, f"{_FINISHED}/*.parquet", OVERVIEW, REPORT)


def evaluate(
    data: Any,
    /,
    model: Any,
    *,
    out: PathLike | None = None,
    mode: Mode = "probe",
    probe: str | None = None,
    calibrate: bool = False,
    seeds: int = 1,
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
    """Score one model or a list of them beside the controls, and return `results.json`'s content.

    A recipe is pretrained inside each fold, for `steps` or `epochs`. `seeds` repeats everything
    with that many seeds, counted from `seed`, on the same folds. `calibrate` adds a row for each
    model in which every person's features are centred on their own unlabelled windows.
    """
    if seeds < 1:
        raise EvenbandError(f"--seeds is {seeds}. Give the number of repeats, 1 or more.")
    job = Job.make(
        seed,
        device,
        precision,
        config,
        training=training_flags(steps, epochs, batch_size),
        window=task_keys.get("window"),
        probe={"kind": probe},
    )
    job = replace(job, runtime=job.runtime.joined())
    models, processes = resolve_models(model, job), job.runtime.processes
    evaluation = Evaluation(open_corpus(data, **task_keys), job, mode)
    models = evaluation.with_controls(models, calibrate)
    if not allow_overlap:
        evaluation.refuse_overlap(models)
    request = job.request("evaluate", evaluation.corpus) | {
        "model": identities(models),
        "mode": mode,
        "seeds": seeds,
    }
    with output_folder(out) as folder:
        processes.lead(
            claim_folder,
            folder,
            request,
            EVALUATE_FILES,
            overwrite,
            inputs(evaluation.corpus, models),
        )
        results = evaluation.write(models, folder, range(seed, seed + seeds))
        if out is not None:
            processes.lead(write_overview, folder, [evaluation.corpus], evaluation.windows)
            processes.lead(write_report, folder, EVALUATE_FILES)
    return results


class Evaluation:
    """One task's windows and folds."""

    def __init__(self, corpus: Corpus, job: Job, mode: Mode = "probe") -> None:
        self.corpus, self.job, self.mode = corpus, job, checked_mode(mode)
        self.windows = _scorable(corpus)
        self.folds = make_folds(self.windows.table, corpus.task)

    def with_controls(self, models: Sequence[Model], calibrate: bool = False) -> list[Model]:
        names = ["bandpower", "spectrum", "riemann"] + ["xdawn"] * self.corpus.task.uses_events
        models = [model.for_windows(self.windows) for model in models]
        given = {model.name for model in models}
        models += [resolve_model(name, self.job) for name in names if name not in given]
        if self.mode == "finetune" and any(model.role == "stack" for model in models):
            say("`auto` is always probed. To fine-tune, give an encoder: --model evenband-tiny.")
        if not calibrate:
            return models
        if self.mode == "finetune" or any(map(is_supervised, models)):
            raise EvenbandError(
                "--calibrate centres frozen features, so it does not go with fine-tuning or a "
                "supervised network. Leave one of them out."
            )
        check_centrable(self.windows.table, unit_of(self.corpus.task))
        return [*models, *(Calibrated.of(model) for model in models if model.role != "twin")]

    def overlap(self, model: Model) -> list[str]:
        """The test groups that the model's pretraining saw."""
        tested = tuple(name for fold in self.folds for name in fold.test)
        return overlap(model.trained_on, self.corpus, replace(self.folds[0], test=tested))

    def refuse_overlap(self, models: Sequence[Model]) -> None:
        for model in members_of(models):
            if seen := self.overlap(model):
                groups = counted(len(seen), f"test {self.folds[0].unit}")
                raise EvenbandError(
                    f"{model.name} was pretrained on {groups} "
                    f"({listed(seen, 5)}), so its score could be inflated. Give the recipe, as in "
                    "--model fame-tiny, to pretrain inside each fold; or pass --allow-overlap, "
                    "which marks every output."
                )

    def fitter(self, model: Model, job: Job) -> Fitter:
        settings = self.mode, job.config.probe, job.config.finetune
        unit = unit_of(self.corpus.task) if isinstance(model, Calibrated) else None
        return Fitter(self.windows, job.runtime, job.seed, *settings, unit)

    def fits(self, model: Model, job: Job) -> Iterator[Fitted]:
        """A decoder for each fold in turn. Features that no fold changes are computed once."""
        fitter, context = self.fitter(model, job), Context(job, self.corpus)
        shared = None if model.depends_on_fold else model.candidates(context)
        if shared and fitter.shares_features(shared[0].encoder):
            yield from fitter.fit(shared, self.folds)
            return
        for number, fold in enumerate(self.folds, 1):
            in_fold = replace(context, fold=fold, title=f", fold {number} of {len(self.folds)}")
            yield from fitter.fit(shared or model.candidates(in_fold), [fold])

    def final(self, model: Model) -> Fitted:
        """The decoder to use: fitted as in each fold, but on everyone."""
        context = Context(self.job, self.corpus, title=", on all data")
        everyone = final_fold(self.windows.table, self.corpus.task)
        return self.fitter(model, self.job).fit(model.candidates(context), [everyone])[0]

    def predictions(self, model: Model, seed: int) -> pd.DataFrame:
        """Each test window's prediction. `attrs` has the mode, and what each fold chose."""
        say(f"Scoring {model.name}" + (f", seed {seed}" if seed != self.job.seed else ""))
        job, table, frames = replace(self.job, seed=seed), self.windows.table, []
        about: dict[str, Any] = {"chosen": [], "remarks": []}
        for number, (fold, fitted) in enumerate(
            zip(self.folds, self.fits(model, job), strict=True)
        ):
            tested, encoder = table.iloc[fold.rows(table, "test")], fitted.decoder.encoder
            frame = prediction_table(tested, fitted.test_logits, self.windows.classes)
            frames.append(frame.assign(model=model.name, fold=number, seed=seed))
            montages = [self.windows.montages[index] for index in tested["montage"].unique()]
            about["remarks"] += [text for montage in montages for text in encoder.remarks(montage)]
            about["chosen"].append(fitted.outcome.chosen)
            about["mode"] = self.fitter(model, job).mode_of(encoder)
        predictions = pd.concat(frames, ignore_index=True)
        predictions.attrs = about | {"remarks": list(dict.fromkeys(about["remarks"]))}
        return predictions

    def result(self, model: Model, runs: Sequence[pd.DataFrame]) -> dict[str, Any]:
        """One entry of `results`, from the predictions of each seed."""
        return {
            "model": model.name,
            "role": model.role,
            "mode": runs[0].attrs["mode"],
            **score(pd.concat(runs), self.windows.classes),
            "overlap": bool(self.overlap(model)),
            "chosen": [chosen for run in runs for chosen in run.attrs["chosen"]],
            "remarks": runs[0].attrs["remarks"],
        }

    def write(self, models: Sequence[Model], folder: Path, seeds: range) -> dict[str, Any]:
        results, frames = [], {}
        for model in models:
            runs = [self._resumed(model, seed, folder) for seed in seeds]
            results.append(self.result(model, runs))
            frames[model.name] = pd.concat(runs).assign(overlap=results[-1]["overlap"])
        table, classes = self.windows.table, self.windows.classes
        labels = pd.concat([table["label"].iloc[fold.rows(table, "test")] for fold in self.folds])
        guess = {"model": "chance", "role": "chance", "mode": self.mode, "overlap": False}
        ranked = sorted(results, key=lambda result: -result["balanced_accuracy"])
        content = {
            "results": [*results, guess | chance(labels, classes)],
            "comparisons": [
                {"model": first["model"], "against": second["model"]}
                | paired_difference(frames[first["model"]], frames[second["model"]])
                for place, first in enumerate(ranked)
                for second in ranked[place + 1 :]
            ],
            "classes": classes,
            "unit": self.folds[0].unit,
            "folds": [self._described(fold) for fold in self.folds],
            "seeds": list(seeds),
            "models": {model.name: model.identity() for model in models},
            **self.job.record(self.corpus),
        }
        self.job.runtime.processes.lead(
            write_table, pd.concat(frames.values()), folder / PREDICTIONS
        )
        self.job.runtime.processes.lead(write_json, folder / RESULTS, content)
        return json.loads(json.dumps(content))

    def _resumed(self, model: Model, seed: int, folder: Path) -> pd.DataFrame:
        path = folder / _FINISHED / f"{digest([model.name, seed])}.parquet"
        processes = self.job.runtime.processes
        if not processes.lead(path.exists):
            processes.lead(write_table, self.predictions(model, seed), path)
        return processes.lead(pd.read_parquet, path)

    def _described(self, fold: Fold) -> dict[str, Any]:
        if self.mode == "finetune" or self.job.config.probe.kind != "ridge":
            fold = fold.with_validation(self.windows.table)
        return {part: names for part, names in asdict(fold).items() if part != "unit"}


def checked_mode(mode: Mode) -> Mode:
    if mode not in get_args(Mode):
        raise EvenbandError(f"`mode` is {mode!r}. Use probe or finetune.")
    return mode


def _scorable(corpus: Corpus) -> Windows:
    """The labelled windows, less those that a split by subject could not place."""
    windows = labelled_windows(corpus)
    unplaced = windows.table["subject"].isna().to_numpy()
    if unit_of(corpus.task) == "subject" and unplaced.any() and not unplaced.all():
        names = windows.table["recording"][unplaced].unique()
        say(f"Left out of scoring, as their subject is unknown: {listed(names)}.")
        windows = windows[~unplaced]
    if n_rejected := sum(windows.tally["rejected"].values()):
        say(f"Left out {counted(n_rejected, 'window')} over the `reject` limit.")
    present = set(windows.table["label"])
    return replace(windows, classes=[name for name in windows.classes if name in present])
