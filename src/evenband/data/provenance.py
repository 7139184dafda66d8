"""Keeping test data out of pretraining, and proving it afterwards without storing a name."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evenband.data.corpus import Corpus
from evenband.data.cutting import labelled_windows
from evenband.data.matching import matches_between
from evenband.data.names import name_key
from evenband.data.people import without_session
from evenband.data.sketch import LANDMARK
from evenband.data.splits import Fold, fixed_fold
from evenband.storage import digest

# A checkpoint keeps this many landmarks of a dataset, in 470 kB, but some of every recording.
_LANDMARKS_IN_ALL, _FEWEST_LANDMARKS = 16_000, 16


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
    tested, theirs = _tested(task, fold), other.files
    our_rows, their_rows = task.shared_with(other)
    shared = theirs["fingerprint"].isin(tested["fingerprint"])
    shared.iloc[their_rows[np.isin(our_rows, tested.index)]] = True
    allowed = ~theirs["original"].isin(theirs["original"][shared])[~theirs["copy"]].to_numpy()
    if fold.unit == "recording":
        return allowed
    people = {name for names in theirs["subjects"][shared] for name in names}
    if not _same_dataset(_signature(task), other):
        return allowed & other.recordings["subjects"].map(people.isdisjoint).to_numpy(bool)
    keys = {name_key(name) for name in (*fold.test, *tested["named"].dropna())}
    for subject, named in theirs[["subject", "named"]].dropna().drop_duplicates().to_numpy():
        if name_key(subject) in keys or name_key(named) in keys:
            people.add(subject)
    return allowed & outside_test(other, replace(fold, test=(*fold.test, *people)))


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
    rows = corpus.files.index[~corpus.files["copy"]][used]
    sketches = corpus.sketches(rows, max(_FEWEST_LANDMARKS, _LANDMARKS_IN_ALL // max(len(rows), 1)))
    texts = sorted(b64encode(sketch.tobytes()).decode() for sketch in sketches)
    return hashed(corpus, used) | {"sketches": texts}


def hashed(corpus: Corpus, used: np.ndarray) -> dict[str, Any]:
    """`provenance` without the sketches, which are slow to read and compare."""
    trained = corpus.files[~corpus.files["copy"]][used]
    names = {*trained["named"].dropna(), *(name for names in trained["subjects"] for name in names)}
    return {
        "fingerprint": corpus.fingerprint,
        **_signature(corpus),
        "recordings": sorted(trained["fingerprint"]),
        "subjects": sorted(_hashes(names)),
        "name_parts": sorted(_hashes(_parts(names) - names)),
        "has_unnamed": bool(trained["subject"].isna().any()),
    }


def overlap(trained_on: Sequence[Mapping[str, Any]], corpus: Corpus, test: Fold) -> list[str]:
    """The test subjects, or test recordings, that the datasets `trained_on` have a part of."""
    files = _tested(corpus, test)
    seen = files["fingerprint"].isin([key for data in trained_on for key in data["recordings"]])
    stored = [(n, text) for n, data in enumerate(trained_on) for text in data.get("sketches", ())]
    recognised = set()
    if stored:
        sketches = [np.frombuffer(b64decode(text), LANDMARK) for _, text in stored]
        ours, theirs = matches_between(corpus.sketches(files.index), sketches)
        seen.iloc[ours] = True
        recognised = {stored[place][0] for place in theirs}
    for number, dataset in enumerate(trained_on):
        if test.unit == "subject" and (number in recognised or _same_dataset(dataset, corpus)):
            hashes = set(dataset["subjects"])
            seen |= np.array([bool(hashes & _hashes(names)) for names in _names(files)], bool)
    groups = files[test.unit][seen]
    if test.unit == "recording":  # a copy stands for the file that counts in its place
        groups = corpus.files["recording"][files["original"][seen]]
    return list(groups.unique())


def doubtful(trained_on: Sequence[Mapping[str, Any]], corpus: Corpus, test: Fold) -> list[str]:
    """The test groups that are not known to be seen, but cannot be shown to be clean.

    A name cannot tell a person's other folder from another study that also counts from 1, so
    both are doubtful. A test recording is clean if the sketches show that its signal is new.
    A public dataset's names cast no doubt: nearly every study shares them, and none of its people.
    """
    files = _tested(corpus, test)
    known = corpus.files if test.unit == "recording" else corpus.files.dropna(subset="subject")
    accounted_for, doubts = set(known["fingerprint"]), np.zeros(len(files), bool)
    for dataset in trained_on:
        if accounted_for.issuperset(dataset["recordings"]):
            continue  # the corpus itself says whose each of them is
        if dataset.get("is_public") or (test.unit == "recording" and dataset.get("sketches")):
            continue
        whole = set(dataset["subjects"])
        whole_or_part = whole.union(dataset.get("name_parts", ()))
        doubts |= dataset.get("has_unnamed", not whole)
        doubts |= np.array(
            [
                not names or bool(_hashes(names) & whole_or_part or _hashes(_parts(names)) & whole)
                for names in _names(files)
            ],
            bool,
        )
    seen = overlap(trained_on, corpus, test) if doubts.any() else []
    groups = files[test.unit][doubts]
    return list(groups[groups.isin(test.test) & ~groups.isin(seen)].unique())


def _tested(corpus: Corpus, fold: Fold) -> pd.DataFrame:
    """The files of the test group. A test recording's copies are among them."""
    files = corpus.files
    is_tested = files[fold.unit].isin(fold.test)
    if fold.unit == "recording":
        is_tested = files["original"].isin(files["original"][is_tested])
    return files[is_tested]


def _names(files: pd.DataFrame) -> list[set[str]]:
    return [{*names} - {None} for names in files[["subject", "named"]].to_numpy()]


def _parts(names: Iterable[str]) -> set[str]:
    """What another pattern could have taken for the subject: `p07_rest` holds `p07` and `07`."""
    parts: set[str] = set()
    for name in map(without_session, names):
        parts.update([name], re.split(r"[_/ ]+", name), re.findall(r"[^\W\d_]+\d+", name))
        parts.update(re.findall(r"\d+", name))
    return parts - {""}


def _signature(corpus: Corpus) -> dict[str, list[str]]:
    return {"origins": corpus.origins, "members": sorted(set(corpus.files["fingerprint"]))}


def _same_dataset(signature: Mapping[str, Any], corpus: Corpus) -> bool:
    """Subject `01` of one study is not `01` of another: they must share a folder or a recording."""
    same_folder = not set(signature["origins"]).isdisjoint(corpus.origins)
    return same_folder or bool(corpus.files["fingerprint"].isin(signature["members"]).any())


def _hashes(subjects: Iterable[str]) -> set[str]:
    return {digest(["subject", name_key(subject)]) for subject in subjects}
