"""What explaining costs, and how often decoding over time finds an effect that is not there.

python benchmarks/explanation.py TASK.toml [--model auto] [--shuffles 200]
"""

import argparse
import tempfile
import time
from collections import Counter
from unittest.mock import patch

import numpy as np

import evenband
from evenband.api import evaluation
from evenband.data.opening import open_corpus
from evenband.evaluation.explanation import Explainer
from evenband.evaluation.over_time import decode_over_time
from evenband.experiment import study
from evenband.experiment.job import Job


def shares(task, model):
    seconds = Counter()

    def timed(owner, name, part):
        function = getattr(owner, name)

        def call(*arguments):
            start = time.process_time()
            result = function(*arguments)
            seconds[part(*arguments) if callable(part) else part] += time.process_time() - start
            return result

        return patch.object(owner, name, call)

    start = time.process_time()
    with (
        timed(study.Study, "predictions", lambda _, scored, seed: f"{scored.role} rows"),
        timed(study, "explainer_of", "explanation"),
        timed(Explainer, "explain", "explanation"),
        timed(study, "evoked_responses", "evoked responses"),
        timed(evaluation, "write_report", "report, figures and methods"),
        tempfile.TemporaryDirectory() as out,
    ):
        evenband.evaluate(task, model, out=out)
    total = time.process_time() - start
    for part, own in {**seconds, "all": total}.items():
        print(f"{part:30}{own:7.2f} s of CPU {own / total:7.1%}")


def false_alarms(task, n_shuffles):
    """Labels are shuffled within each person."""
    own = study.Study(open_corpus(task), Job.make(0, "cpu", "fp32", None))
    windows, random = own.windows.remembered(), np.random.default_rng(0)
    table, n_found = windows.table, 0
    for _ in range(n_shuffles):
        table["label"] = table.groupby("subject")["label"].transform(random.permutation)
        n_found += bool(decode_over_time(windows, own.folds, 0).clusters)
    print(f"A cluster was significant in {n_found} of {n_shuffles} shuffles.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("task")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--shuffles", type=int)
    options = parser.parse_args()
    if options.shuffles:
        false_alarms(options.task, options.shuffles)
    else:
        shares(options.task, options.model)
