"""A stream's agreement with `predict`, and its time from the last sample to the answer.

    python benchmarks/stream.py agreement TASK.toml...
    python benchmarks/stream.py latency TASK.toml... [--sfreq 500]

The default decoder is fitted as `fit` does in the first fold. `agreement` replays that fold's test
recordings. `latency` pushes noise on the decoder's channels, in chunks of 20 ms, and times each
push that completes a window. Its second row is the worst case: `auto` is made to keep every member.
"""

import argparse
import time
from unittest.mock import patch

import numpy as np
import pandas as pd

import evenband
from evenband.data.opening import open_corpus
from evenband.decoding.decoder import Decoder
from evenband.evaluation.cross_validation import fit_fold
from evenband.experiment.final_decoder import as_if_live, with_familiar
from evenband.experiment.job import Job
from evenband.experiment.resolving import resolve_model
from evenband.experiment.study import Study

N_SLID_FILES, N_TIMED, STRIDE = 6, 1000, 0.1


def first_decoder(study: Study) -> Decoder:
    model, fold = resolve_model("auto", study.job).for_windows(study.windows), study.folds[0]
    learner = study.learner_for(model, study.job, study.folds)(fold)
    train = study.windows[fold.rows(study.windows.table, "train")]
    return with_familiar(fit_fold(learner, study.store, fold, 0).decoder, train)


def agreement(study: Study, decoder: Decoder) -> list[dict]:
    task, table = study.corpus.task, study.windows.table
    tested = table.iloc[study.folds[0].rows(table, "test")]
    keys, found = task.model_dump(include={"unit", "sfreq", "channels"}, exclude_none=True), []
    for stride in (0, 1) if task.uses_events else (1,):
        pairs = []
        for name in tested["recording"].unique()[: N_SLID_FILES if stride else None]:
            file = task.data / name
            offline = evenband.predict(file, decoder, stride=stride, slide=bool(stride), **keys)
            if not task.uses_events:
                offline["label"] = tested["label"][tested["recording"] == name].iat[0]
            live = pd.DataFrame(
                evenband.stream(decoder, replay=file, speed=0, stride=stride, **keys)
            )
            nearest = {"on": "onset", "direction": "nearest", "tolerance": 0.01}
            live = live[["onset", "prediction"]]
            pairs.append(pd.merge_asof(offline, live, suffixes=("", "_live"), **nearest))
        rows = pd.concat(pairs).fillna({"prediction_live": "no row"})
        known = rows.dropna(subset="label")
        scores = {
            name: (known[column] == known["label"]).groupby(known["label"].to_numpy()).mean().mean()
            for name, column in (("predict", "prediction"), ("stream", "prediction_live"))
        }
        same = (rows["prediction"] == rows["prediction_live"]).mean()
        where = "every second" if stride else "at cues"
        found.append({"windows": where, "n": len(rows), "agreement": same, **scores})
    return found


def latency(decoder: Decoder, sfreq: float) -> dict:
    names, size = decoder.spec.usual, round(0.02 * sfreq)
    stream = evenband.Stream(decoder, sfreq=sfreq, ch_names=names, stride=STRIDE)
    random, times = np.random.default_rng(0), []
    while len(times) < N_TIMED:
        chunk = random.normal(0, 20, (len(names), size))
        wall, cpu = time.perf_counter(), time.process_time()
        if len(rows := stream.push(chunk)):
            times.append((time.perf_counter() - wall, time.process_time() - cpu))
            assert not rows["rejected"].any()
    (median, _), (slow, slow_cpu) = 1e3 * np.percentile(times, [50, 99], axis=0)
    figures = {"median, ms": median, "99th percentile": slow, "of CPU time": slow_cpu}
    return {"channels": len(names), "members": " ".join(decoder.embedder.names), **figures}


def keep_all(logits: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, float]:
    return np.full(len(logits), 1 / len(logits)), 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("agreement", "latency"))
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--sfreq", type=float, default=500)
    args, rows = parser.parse_args(), []
    for task in args.tasks:
        study = Study(as_if_live(open_corpus(task)), Job.make(0, "cpu", "fp32", None))
        decoder = first_decoder(study)
        if args.what == "agreement":
            found = agreement(study, decoder)
        else:
            with patch("evenband.decoding.learners.stack.stack", keep_all):
                found = [latency(each, args.sfreq) for each in (decoder, first_decoder(study))]
        rows += [{"task": study.corpus.name, **row} for row in found]
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
