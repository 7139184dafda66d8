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
from evenband.api.evaluation import Evaluation
from evenband.api.job import Job
from evenband.api.models import Context, resolve_model
from evenband.data.opening import open_corpus
from evenband.evaluation import fitting


def compare(task: Path, name: str) -> None:
    corpus, extract, spent = open_corpus(task), fitting.extract, []

    def timed_extract(*arguments: object) -> object:
        started = time.perf_counter()
        features = extract(*arguments)
        spent.append(time.perf_counter() - started)
        return features

    print("| probe | balanced accuracy | seconds, without encoding |\n|---|---|---|")
    for kind in ("ridge", "paper-50m", "paper-1b"):
        job = Job.make(0, "auto", "auto", {"probe": {"kind": kind}})
        evaluation, model = Evaluation(corpus, job), resolve_model(name, job)
        started = time.perf_counter()
        encoders = [model.candidates(Context(job, corpus, fold)) for fold in evaluation.folds]
        spent[:] = [time.perf_counter() - started]
        with (
            mock.patch.object(fitting, "extract", timed_extract),
            mock.patch.object(type(model), "candidates", side_effect=encoders),
        ):
            rows = evaluation.predictions(model, 0)
        seconds = time.perf_counter() - started - sum(spent)
        score = evaluation.result(model, [rows])["balanced_accuracy"]
        print(f"| {kind} | {score:.3f} | {seconds:.1f} |")


def wide(folder: Path) -> None:
    task = evenband.simulate(folder / "edf", subjects=10, minutes=8.8, channels=64, sfreq=200)
    evenband.prepare(task, out=folder / "corpus")
    config = {"encoder": {"layer": 1}, "probe": {"poolings": ["flatten"]}}
    job, started = Job.make(0, "auto", "auto", config), time.perf_counter()
    evaluation = Evaluation(open_corpus(folder / "corpus", stride=0.52, split="holdout"), job)
    fitted = next(evaluation.fits(resolve_model("random:fame-50m", job), job))
    print(
        f"{len(evaluation.windows):,} windows of {fitted.decoder.readout.settings.n_features:,} "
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
