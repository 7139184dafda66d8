"""Whether a checkpoint has seen a test group: yes, no, or unknown."""

import json

import numpy as np
import pytest
from data.eeg_files import noise, write_edf

from evenband.data import provenance as module
from evenband.data.opening import open_corpus
from evenband.data.provenance import doubtful, outside_test_of, overlap, provenance
from evenband.data.splits import Fold

TEST = Fold("subject", ("p3",), test=("p1", "p2"))


def corpus_of(folder, signals, pattern="{subject}.edf"):
    for name, signal in signals.items():
        write_edf(folder / f"{name}.edf", noise(signal, 30) if isinstance(signal, int) else signal)
    return open_corpus(folder, pattern=pattern)


def trained_on(corpus, used=True):
    return [json.loads(json.dumps(provenance(corpus, np.full(len(corpus.recordings), used))))]


def verdict(stored, corpus, fold=TEST):
    return overlap(stored, corpus, fold), doubtful(stored, corpus, fold)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return corpus_of(tmp_path_factory.mktemp("task"), {"p1": 1, "p2": 2, "p3": 3})


@pytest.mark.parametrize(
    ("signals", "pattern", "expected"),
    [
        ({"ann": 11, "c1": 12}, "{subject}.edf", ([], [])),
        ({"P01": 11, "p3": 12}, "{subject}.edf", ([], ["p1"])),
        ({"p1": 11}, "p{subject}.edf", ([], ["p1"])),
        ({"rest_p2": 11}, "{subject}.edf", ([], ["p2"])),
        ({"ann": 11}, None, ([], ["p1", "p2"])),
        ({"ann": 2 * noise(1, 30)[:, 600:]}, "{subject}.edf", (["p1"], [])),
        ({"ann": noise(1, 30)[:, 600:]}, None, (["p1"], ["p2"])),
    ],
)
def test_pretraining_in_another_folder(task, tmp_path, signals, pattern, expected):
    assert verdict(trained_on(corpus_of(tmp_path, signals, pattern)), task) == expected


def test_the_tasks_own_training_people_leave_no_doubt_even_unnamed(task):
    unnamed = open_corpus(task.task.data)
    for corpus in (task, unnamed):
        assert verdict(trained_on(corpus, [False, False, True]), task) == ([], [])
        assert verdict(trained_on(corpus, [False, True, True]), task) == (["p2"], [])


def test_a_test_recording_is_clean_only_if_its_signal_can_be_compared(task, tmp_path):
    (stored,) = trained_on(corpus_of(tmp_path, {"p1": noise(1, 30)[:, 600:], "p2": 12}))
    fold = Fold("recording", (), test=("p1.edf", "p2.edf"))
    assert verdict([stored], task, fold) == (["p1.edf"], [])
    as_released = {key: stored[key] for key in ("origins", "members", "recordings", "subjects")}
    assert verdict([as_released], task, fold) == ([], ["p1.edf", "p2.edf"])


def test_pretraining_leaves_out_whoever_has_a_copy_of_a_test_recording(task, tmp_path):
    signals = {"ann_1": noise(1, 30)[:, 600:], "ann_2": 11, "bo_1": noise(3, 30)[:, 600:]}
    other = corpus_of(tmp_path, signals, "{subject}_*.edf")
    assert outside_test_of(task, TEST, other).tolist() == [False, False, True]


def test_what_is_stored_is_bounded_and_names_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_LANDMARKS_IN_ALL", 40)
    text = json.dumps(trained_on(corpus_of(tmp_path, {"annette_1": 1, "bernard_7": 2})))
    assert len(text) < 2000
    assert not any(name in text for name in ("annette", "bernard", tmp_path.name))
