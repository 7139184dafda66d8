"""Nothing of a fold's test people reaches what that fold fits, whatever the learner."""

import shutil

import numpy as np
import pytest
import torch
from data.eeg_files import noise, write_edf
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from evenband.data.opening import open_corpus
from evenband.decoding.learners import learner
from evenband.decoding.learners.registry import LEARNERS
from evenband.evaluation.cross_validation import fit_fold
from evenband.experiment import sources
from evenband.experiment.job import Job
from evenband.experiment.resolving import resolve_model
from evenband.experiment.study import Study
from evenband.models.registry import FEATURE_SETS

KEYS = {"pattern": "{subject}_{label}.edf", "folds": 3, "window": 1}
AGES = KEYS | {"target": "number", "split": {"test": [1, 4, 7]}}
BRIEF = {
    "encoder": {"width": 16, "layers": 2, "heads": 2},
    "training": {"steps": 2, "batch_size": 4},
    "finetune": {"epochs": 1},
}


def network(n_channels, n_times, n_classes):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(n_channels * n_times, n_classes))


SPREAD = make_pipeline(FunctionTransformer(lambda X: X.std(2)), LogisticRegression())
WAYS = {
    **{name: (name, {}) for name in (*FEATURE_SETS, *LEARNERS, "auto", "fame-tiny")},
    "layers": ("fame-tiny", {"select": {"layers": [1, 2]}}),
    "paper's probe": ("fame-tiny", {"probe": {"kind": "paper-50m"}}),
    "fine-tuning": ("fame-tiny", {"mode": "finetune"}),
    "calibrated": ("riemann", {"is_centred": True}),
    "estimator": (SPREAD, {}),
    "network": (network, {}),
}


@pytest.fixture(scope="module")
def cohorts(tmp_path_factory):
    """The original, and two in which the last fold's test people have another signal or labels."""
    original, signal, labels = (tmp_path_factory.mktemp("people") / "data" for _ in range(3))
    for seed, (person, label) in enumerate((p, label) for p in range(9) for label in "ab"):
        write_edf(original / f"{person}_{label}.edf", (1 + seed % 2 / 4) * noise(seed, seconds=6))
    job = Job.make(0, "cpu", "fp32", None)
    for folder in (signal, labels):
        shutil.copytree(original, folder)
    for person in Study(open_corpus(original, **KEYS), job).folds[-1].test:
        for label, other in ("ab", "ba"):
            write_edf(signal / f"{person}_{label}.edf", 3 * noise([int(person), ord(label)], 6))
            shutil.copy(original / f"{person}_{other}.edf", labels / f"{person}_{label}.edf")
    return original, signal, labels


@pytest.fixture(scope="module")
def aged(tmp_path_factory):
    """The same for a number. Its split is listed, as new numbers would be dealt anew."""
    original, signal, labels = (tmp_path_factory.mktemp("people") / "data" for _ in range(3))
    for person in range(9):
        write_edf(original / f"{person}_{20 + person}.edf", (1 + person / 8) * noise(person, 6))
    for folder in (signal, labels):
        shutil.copytree(original, folder)
    for person in AGES["split"]["test"]:
        name = f"{person}_{20 + person}.edf"
        write_edf(signal / name, 3 * noise(50 + person, 6))
        (labels / name).rename(labels / f"{person}_{900 - person}.edf")
    return original, signal, labels


def last_fit(folder, model, settings, keys=KEYS):
    """After the other folds, so that whatever they have cached is at hand."""
    settings = dict(settings)
    is_centred = settings.pop("is_centred", False)
    job = Job.make(0, "cpu", "fp32", BRIEF, **settings)
    study, model = Study(open_corpus(folder, **keys), job), resolve_model(model, job)
    learner_for = study.learner_for(model.centred() if is_centred else model, job, study.folds)
    return [fit_fold(learner_for(fold), study.store, fold, 0) for fold in study.folds][-1]


def check_blind(cohorts, model, settings, keys=KEYS):
    first, *others = (last_fit(folder, model, settings, keys) for folder in cohorts)
    signal = torch.from_numpy(noise(99, seconds=4)).float().reshape(3, 4, 200).transpose(0, 1)
    cap = first.decoder.spec.channels
    for other in others:
        ours, theirs = (fit.decoder.state_dict() for fit in (first, other))
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)
        np.testing.assert_allclose(first.held_out, other.held_out, atol=1e-3)
        if not settings.get("is_centred"):
            answers = (fit.decoder.logits(signal, cap) for fit in (first, other))
            torch.testing.assert_close(*answers, atol=1e-3, rtol=1e-3)
    for rest, held in first.splits or ():
        people = first.splits.table["subject"]
        assert set(people[held]).isdisjoint(people[rest])


@pytest.mark.parametrize("way", WAYS)
def test_a_fold_fits_the_same_whatever_its_test_people_hold(cohorts, way):
    check_blind(cohorts, *WAYS[way])


@pytest.mark.parametrize("way", ["auto", "paper's probe", "fine-tuning", "estimator", "network"])
def test_so_does_a_fold_that_fits_a_number(aged, way):
    model, settings = WAYS[way]
    if way == "estimator":
        model = make_pipeline(SPREAD[0], LinearRegression())
    check_blind(aged, model, settings, AGES)


def test_it_notices_a_cache_that_forgets_who_was_trained_on(cohorts, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENBAND_CACHE", str(tmp_path))
    fingerprint_alone = lambda key: key[1][0][0]  # noqa: E731
    monkeypatch.setattr(sources, "digest", fingerprint_alone)
    with pytest.raises(AssertionError, match="not close"):
        check_blind(cohorts, *WAYS["fame-tiny"])


def test_it_notices_inner_folds_that_ignore_subjects(cohorts, monkeypatch):
    def by_window(table, fold):
        return [fold.rows(table, "train")[first::4] for first in range(4)]

    monkeypatch.setattr(learner, "selection_splits", by_window)
    with pytest.raises(AssertionError, match="isdisjoint"):
        check_blind(cohorts, *WAYS["spectrum"])
    assert last_fit(cohorts[0], *WAYS["spectrum"]).splits.unit == "time"
