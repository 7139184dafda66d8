"""Adapting the default decoder, beside pyRiemann's re-centring and training on the person alone.

    python benchmarks/adapt.py TASK.toml [--bands 13 17 21] [--leave-out 01 07]

Every method gets the same first trials of each test person, and is scored on the same later ones.
The scores are means over people of balanced accuracy. `--leave-out` names people who are not to be
scored, such as those on whom the method was developed. They are still trained on.

pyRiemann takes the covariance at 8-30 Hz, or with `--bands` that of the signal stacked within 1 Hz
of each flicker. It re-centres every person, the new one on their first trials, and fits a logistic
regression in the tangent space: on the other people and those first trials, or on the trials alone.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import tangent_space
from pyriemann.transfer import TLCenter, encode_domains
from scipy.signal import butter, sosfiltfilt
from sklearn.linear_model import LogisticRegression

from evenband.data.opening import open_corpus
from evenband.data.windows import Windows
from evenband.decoding.adapting.person import Person
from evenband.evaluation.cross_validation import fit_fold
from evenband.evaluation.curve import CurvePlan, over_people, scores_of
from evenband.experiment.final_decoder import as_if_live
from evenband.experiment.job import Job
from evenband.experiment.resolving import resolve_model
from evenband.experiment.study import Study
from evenband.models.channels import neighbour_weights, usual_channels

Answers = Iterator[tuple[int, str, np.ndarray]]


def covariances(windows: Windows, flickers: list[float]) -> np.ndarray:
    bands = [(hertz - 1, hertz + 1) for hertz in flickers] or [(8, 30)]
    filters = [butter(4, band, "bandpass", fs=windows.sfreq, output="sos") for band in bands]
    cap = usual_channels(windows)
    found = np.empty((len(windows), *[len(bands) * len(cap.ch_names)] * 2))
    for rows, montage, values in windows.chunks(64):
        signal = neighbour_weights(cap, montage) @ values
        stacked = np.hstack([sosfiltfilt(sos, signal) for sos in filters])
        found[rows] = Covariances("oas").transform(stacked)
    return found


def recentred(matrices: np.ndarray, first: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The tangent vectors of `rows`, at the mean of `first`."""
    domains = encode_domains(matrices[first], np.zeros(len(first), int), ["own"] * len(first))
    centred = TLCenter("own").fit(*domains).transform(matrices[rows])
    return tangent_space(centred, np.eye(matrices.shape[1]))


def classified(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    if len(set(labels)) < 2:
        return np.full(len(test), labels[0])
    return (
        LogisticRegression(class_weight="balanced", max_iter=500).fit(train, labels).predict(test)
    )


def predictions(study: Study, plan: CurvePlan, args: argparse.Namespace) -> Iterator[pd.DataFrame]:
    windows, table, job = study.windows, study.windows.table, study.job
    labels, matrices = table["label"].to_numpy(str), covariances(windows, args.bands)
    vectors = np.empty((len(table), matrices.shape[1] * (matrices.shape[1] + 1) // 2))
    for rows in table.groupby("subject").indices.values():
        vectors[rows] = recentred(matrices, rows, rows)

    def rivals(person: Person, others: np.ndarray, first: np.ndarray, later: np.ndarray) -> Answers:
        for size in plan.sizes[1:]:
            given = first[:size]
            own, test = np.split(recentred(matrices, given, np.r_[given, later]), [size])
            pooled = np.vstack([vectors[others], own]), labels[np.r_[others, given]]
            yield size, "pyRiemann, re-centred", classified(*pooled, test)
            yield size, "pyRiemann, alone", classified(own, labels[given], test)
            is_mixed = set(labels[given]) == set(windows.classes)
            aligned = person[np.arange(size)].aligned(is_mixed)
            logits = person[np.arange(len(first), len(person.windows))].logits(aligned)
            yield size, "adapted without labels", windows.target.answers(logits)

    model = resolve_model("auto", job).for_windows(windows)
    learner_for = study.learner_for(model, job, study.folds)
    for fold in study.folds:
        if not (people := sorted({*fold.test} & plan.sessions.keys() - {*args.leave_out})):
            continue
        decoder = fit_fold(learner := learner_for(fold), study.store, fold, 0).decoder
        for name in people:
            yield from plan.predictions(name, decoder, learner, 0)
            first, later = plan.sessions[name].first, plan.sessions[name].later
            person = Person.of(decoder, windows[np.r_[first, later]], job.runtime)
            for size, method, answers in rivals(person, fold.rows(table, "train"), first, later):
                yield table.iloc[later].assign(trials=size, method=method, prediction=answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--bands", type=float, nargs="+", default=[])
    parser.add_argument("--leave-out", nargs="+", default=[])
    args = parser.parse_args()
    study = Study(as_if_live(open_corpus(args.task)), Job.make(0, "cpu", "fp32", None))
    plan = CurvePlan.of(study.store, study.folds, [])
    scores = scores_of(pd.concat(predictions(study, plan, args)))
    print(scores.mean(axis=1).unstack("trials").round(3).to_string(na_rep=""))
    most = plan.sizes[-1]
    print(f"\nAt {most} trials, over {scores.shape[1]} people, adapting leads")
    rivals = {"the original": scores.loc[0, "adapted"], **dict(scores.loc[most].iterrows())}
    for method, theirs in rivals.items():
        if method != "adapted":
            lead = over_people(scores.loc[most, "adapted"] - theirs)
            print(f"  {method} by {lead.mean:+.3f}, 95% interval {np.round(lead.ci or [], 3)}")


if __name__ == "__main__":
    main()
