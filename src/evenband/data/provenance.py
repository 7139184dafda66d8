"""Keeping test data out of pretraining, and proving it afterwards without storing a name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evenband.data.corpus import Corpus
from evenband.data.cutting import labelled_windows
from evenband.data.names import name_key
from evenband.data.splits import Fold, fixed_fold
from evenband.storage import digest


def outside_test(corpus: Corpus, fold: Fold) -> np.ndarray:
    """For each recording, whether it is certainly not of the fold's test group."""
    recordings, test = corpus.recordings, set(fold.test)
    if fold.unit == "recording":
        return ~recordings["recording"].isin(test).to_numpy()
    if not test:
        return np.ones(len(recordings), bool)
    # A recording with no subject could be anyone's.
    return np.array([bool(people) and test.isdisjoint(people) for people in recordings["subjects"]])


def outside_test_of(task: Corpus, fold: Fold, other: Corpus) -> np.ndarray:
    """For each recording of `other`, whether it is certainly not of a test group of `task`."""
    if other is task:
        return outside_test(task, fold)
    tested = task.files["fingerprint"][task.files[fold.unit].isin(fold.test)]
    allowed = ~other.recordings["fingerprint"].isin(tested).to_numpy()
    if fold.unit == "subject" and _same_dataset(_signature(task), other):
        keys = {name_key(name) for name in fold.test}
        people = other.files["subject"].dropna().unique()
        spelled_there = tuple(name for name in people if name_key(name) in keys)
        allowed &= outside_test(other, replace(fold, test=(*fold.test, *spelled_there)))
    return allowed


def outside_fixed_tests(corpora: Sequence[Corpus]) -> list[np.ndarray]:
    """What `pretrain` may use of each corpus: all but the test group of a holdout or listed split.

    A test subject is also left out of the other corpora that are part of the same dataset.
    """
    allowed = [np.ones(len(corpus.recordings), bool) for corpus in corpora]
    for corpus in corpora:
        if corpus.task.split in ("subject", "recording"):
            continue
        table = labelled_windows(corpus).table if corpus.is_labelled else corpus.recordings
        fold = fixed_fold(table, corpus.task)
        for mask, other in zip(allowed, corpora, strict=True):
            mask &= outside_test_of(corpus, fold, other) if fold else True
    return allowed


def provenance(corpus: Corpus, used: np.ndarray) -> dict[str, Any]:
    """Hashes of what was trained on, and of enough to recognise the dataset again."""
    trained = corpus.recordings[used]
    return {
        "fingerprint": corpus.fingerprint,
        **_signature(corpus),
        "recordings": sorted(trained["fingerprint"]),
        "subjects": sorted({_hashed(name) for people in trained["subjects"] for name in people}),
    }


def overlap(trained_on: Sequence[Mapping[str, Any]], corpus: Corpus, test: Fold) -> list[str]:
    """The test subjects, or test recordings, that the datasets `trained_on` have a part of."""
    files = corpus.files[corpus.files[test.unit].isin(test.test)]
    seen = files["fingerprint"].isin([key for data in trained_on for key in data["recordings"]])
    for dataset in trained_on:
        if test.unit == "subject" and _same_dataset(dataset, corpus):
            seen |= files["subject"].map(_hashed).isin(dataset["subjects"])
    return list(files[test.unit][seen].unique())


def _signature(corpus: Corpus) -> dict[str, list[str]]:
    return {"origins": corpus.origins, "members": sorted(set(corpus.files["fingerprint"]))}


def _same_dataset(signature: Mapping[str, Any], corpus: Corpus) -> bool:
    """Subject `01` of one study is not `01` of another: they must share a folder or a recording."""
    same_folder = not set(signature["origins"]).isdisjoint(corpus.origins)
    return same_folder or bool(corpus.files["fingerprint"].isin(signature["members"]).any())


def _hashed(subject: str) -> str:
    return digest(["subject", name_key(subject)])
