"""Probe one task from raw files: evenband beside MNE + braindecode + scikit-learn.

    python benchmarks/probe.py [TASK.toml] [--weights FOLDER] [--precision fp32]

Both sides get the same CBraMod (random unless `--weights` is given), windows, channels and folds,
and each starts in a fresh process with nothing cached. Imports are not timed. The script is handed
its list of windows for free, and trusts the files' units, so give it files that MNE reads rightly.
evenband scores this one model, as `evaluate` does before it goes on to the twin and the controls.
Without a task file, the cohort is simulated.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import evenband
from evenband.data.opening import open_corpus
from evenband.electrodes import canonical_names
from evenband.experiment.job import Job
from evenband.experiment.resolving import resolve_model
from evenband.experiment.study import Study
from evenband.models.outside.library import braindecode


@dataclass(frozen=True)
class Problem:
    task: Path
    weights: Path
    precision: str
    ch_names: list[str]
    folder: Path
    windows: pd.DataFrame
    n_times: int
    folds: list[tuple[np.ndarray, np.ndarray]]
    unit: str


def with_evenband(problem: Problem) -> float:
    job = Job.make(0, "cpu", problem.precision, {"encoder": {"as_published": False}})
    model = resolve_model(f"braindecode:CBraMod:{problem.weights}", job)
    study = Study(open_corpus(problem.task, pick=problem.ch_names), job)
    rows = study.predictions(model, job.seed).table
    return balanced_accuracy_score(rows["label"], rows["prediction"])


def with_script(problem: Problem, tuned: bool) -> float:
    mne.set_log_level("error")
    table = problem.windows
    signal = np.empty((len(table), len(problem.ch_names), problem.n_times), np.float32)
    for name, rows in table.groupby("recording").indices.items():
        raw = mne.io.read_raw(problem.folder / name, preload=True)
        raw.rename_channels(dict(zip(raw.ch_names, canonical_names(raw.ch_names), strict=True)))
        raw.pick(problem.ch_names).filter(0.3, 75).notch_filter([50, 60]).resample(200)
        values = raw.get_data(units="uV")
        for row in rows:
            start = round(table["onset"][row] * 200)
            signal[row] = values[:, start : start + problem.n_times]

    network = braindecode().models.CBraMod.from_pretrained(str(problem.weights)).eval()
    with torch.no_grad():
        batches = torch.from_numpy(signal / 100).split(64)
        tokens = [network(batch, return_features=True)["features"] for batch in batches]
    features, labels = torch.cat(tokens).flatten(1).numpy(), table["label"].to_numpy()

    truth, predicted = [], []
    for train, test in problem.folds:
        linear = LogisticRegression(C=0.01, class_weight="balanced", max_iter=1000)
        probe, groups = make_pipeline(StandardScaler(), linear), {}
        if tuned:
            groups = {"groups": table[problem.unit].to_numpy()[train]}
            inner = StratifiedGroupKFold(min(3, len(set(groups["groups"]))))
            grid = {"logisticregression__C": np.logspace(-4, 0, 5)}
            probe = GridSearchCV(probe, grid, scoring="balanced_accuracy", cv=inner)
        probe.fit(features[train], labels[train], **groups)
        truth.extend(labels[test])
        predicted.extend(probe.predict(features[test]))
    return balanced_accuracy_score(truth, predicted)


def posed(task: Path, weights: Path | None, precision: str, scratch: Path) -> Problem:
    os.environ["EVENBAND_CACHE"] = str(scratch / "planning")
    if weights is None:
        torch.manual_seed(0)
        weights = scratch / "weights"
        braindecode().models.CBraMod(return_encoder_output=True).save_pretrained(weights)
    caps = [montage.ch_names for montage in open_corpus(task).montages]
    shared = [name for name in caps[0] if all(name in cap for cap in caps)]
    corpus = open_corpus(task, pick=shared)
    planned = Study(corpus, Job.make(0, "cpu", precision, None))
    windows = planned.windows
    folds = [
        tuple(f.rows(windows.table, part) for part in ("train", "test")) for f in planned.folds
    ]
    where = (task, weights, precision, shared, Path(corpus.task.data))
    return Problem(*where, windows.table, windows.n_times, folds, planned.folds[0].unit)


def timed(work, *arguments) -> tuple[float, float, float]:
    """Seconds, peak megabytes and the score."""
    braindecode()
    with tempfile.TemporaryDirectory() as cache, redirect_stdout(sys.stderr):
        os.environ["EVENBAND_CACHE"] = cache
        started = time.perf_counter()
        score = work(*arguments)
        seconds = time.perf_counter() - started
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, score


def alone(work, *arguments):
    """In a process of its own. A child's peak memory starts at its parent's, which stays small."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", nargs="?", type=Path)
    parser.add_argument("--weights", type=Path, help="a folder from CBraMod.save_pretrained")
    parser.add_argument("--precision", default="auto", help="evenband's; the script's is fp32")
    parser.add_argument("--subjects", type=int, default=20, help="of the simulated cohort")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        task = args.task or evenband.simulate(Path(scratch, "cohort"), args.subjects, channels=28)
        problem = alone(posed, task, args.weights, args.precision, Path(scratch))
        precision = Job.make(0, "cpu", args.precision, None).runtime.precision
        runs = {
            f"evenband, {precision}, pooling and strength tuned": (with_evenband, problem),
            "script, fp32, strength tuned": (with_script, problem, True),
            "script, fp32, nothing tuned": (with_script, problem, False),
        }
        results = {name: alone(timed, *run) for name, run in runs.items()}
    print(
        f"{args.task.name if args.task else 'Simulated'}: {len(problem.windows):,} windows, "
        f"{len(problem.ch_names)} channels, {len(problem.folds)} folds, "
        f"{'given' if args.weights else 'random'} weights, {torch.get_num_threads()} threads\n\n"
        "| probe of CBraMod | seconds | times evenband's | peak MB | balanced accuracy |\n"
        "|---|--:|--:|--:|--:|"
    )
    ours = next(iter(results.values()))[0]
    for name, (seconds, peak, score) in results.items():
        print(f"| {name} | {seconds:.1f} | {seconds / ours:.1f} | {peak:.0f} | {score:.3f} |")


if __name__ == "__main__":
    main()
