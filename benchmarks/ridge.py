"""The default probe beside the paper's on cached features, and its memory on wide ones.

    python benchmarks/ridge.py TASK.toml [--model fame-tiny]
    python benchmarks/ridge.py --wide

`--wide` probes the flattened tokens of fame-50m on 10,000 simulated windows of 64 channels x 4 s.
It reads them after the first layer, which gives features of the same size in a ninth of the time.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path
from unittest import mock

import evenband
from evenband.data.opening import open_corpus
from evenband.decoding import features
from evenband.evaluation.cross_validation import fit_fold, predict_folds
from evenband.experiment.job import Job
from evenband.experiment.resolving import resolve_model
from evenband.experiment.study import Study


def compare(task: Path, name: str) -> None:
    corpus, extract, spent = open_corpus(task), features._extract, []

    def timed_extract(*arguments: object) -> object:
        started = time.perf_counter()
        found = extract(*arguments)
        spent.append(time.perf_counter() - started)
        return found

    print("| probe | balanced accuracy | seconds, without encoding |\n|---|---|---|")
    for kind in ("ridge", "paper-50m", "paper-1b"):
        job = Job.make(0, "auto", "auto", {"probe": {"kind": kind}})
        study, model = Study(corpus, job), resolve_model(name, job)
        learner_for = study.learner_for(model, job, study.folds)
        learners = {fold: learner_for(fold) for fold in study.folds}
        spent.clear()
        started = time.perf_counter()
        with mock.patch.object(features, "_extract", timed_extract):
            fits = (fit_fold(learners[fold], study.store, fold, 0) for fold in study.folds)
            table, _ = predict_folds(fits, study.store, study.folds)
        seconds = time.perf_counter() - started - sum(spent)
        score = (table["prediction"] == table["label"]).groupby(table["label"]).mean().mean()
        print(f"| {kind} | {score:.3f} | {seconds:.1f} |")


def wide(folder: Path) -> None:
    task = evenband.simulate(folder / "edf", subjects=10, minutes=8.8, channels=64, sfreq=200)
    evenband.prepare(task, out=folder / "corpus")
    config = {"encoder": {"layer": 1}, "probe": {"poolings": ["flatten"]}}
    job, started = Job.make(0, "auto", "auto", config), time.perf_counter()
    study = Study(open_corpus(folder / "corpus", stride=0.52, split="holdout"), job)
    model, (fold,) = resolve_model("random:fame-50m", job), study.folds
    fitted = fit_fold(study.learner_for(model, job, [fold])(fold), study.store, fold, 0)
    print(
        f"{len(study.windows):,} windows of {fitted.decoder.heads[0].settings.n_features:,} "
        f"features: {time.perf_counter() - started:.0f} s, "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", nargs="?", type=Path)
    parser.add_argument("--model", default="fame-tiny")
    parser.add_argument("--wide", action="store_true")
    arguments = parser.parse_args()
    if arguments.task:
        compare(arguments.task, arguments.model)
    if arguments.wide:
        with tempfile.TemporaryDirectory() as folder:
            wide(Path(folder))


if __name__ == "__main__":
    main()
