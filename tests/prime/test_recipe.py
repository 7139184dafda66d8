"""Tuning EEG-PRIME on a user's own tasks."""

import numpy as np
import pytest

import evenband
from evenband import EvenbandError
from evenband.data.opening import open_corpus
from evenband.data.trials import Trials, labelled_segments
from evenband.data.vocabulary import TaskInWords
from evenband.experiment.sources import Stored
from evenband.models.checkpoint import Checkpoint

WORDS = {"rest": "sitting still", "task": ["gripping hard", "squeezing"]}
SMALL = {"encoder": {"width": 32}, "training": {"steps": 100, "batch_size": 32}}
SPLIT = {"test": ["01", "02"]}


@pytest.fixture(scope="module")
def checkpoint(small_cohort, tmp_path_factory):
    out = tmp_path_factory.mktemp("prime")
    keys = {"descriptions": WORDS, "split": SPLIT}
    return evenband.pretrain(small_cohort, model="prime", out=out, config=SMALL, **keys)


def test_new_people_are_decoded_from_words(small_cohort, checkpoint):
    keys = {"descriptions": {"rest": "sitting still", "task": "squeezing"}, "split": SPLIT}
    found = evenband.evaluate(small_cohort, checkpoint, mode="zero-shot", controls="none", **keys)
    tuned, twin = found["results"][:2]
    assert tuned["overlap"] is False
    assert tuned["balanced_accuracy"] > max(0.7, twin["balanced_accuracy"])


def test_its_training_people_are_refused(small_cohort, checkpoint):
    with pytest.raises(EvenbandError, match="was pretrained on 4 test subjects"):
        evenband.evaluate(small_cohort, checkpoint, mode="zero-shot")


def test_auto_does_without_weights_that_saw_its_people(small_cohort, checkpoint, monkeypatch):
    monkeypatch.setattr(Stored, "shipped", lambda: Stored("seen", Checkpoint(checkpoint)))
    found = evenband.evaluate(small_cohort, controls="none", folds=2)
    assert found["results"][0]["overlap"] is False
    assert all("seen" not in chosen["models"] for chosen in found["results"][0]["chosen"])


def test_only_allowed_recordings_are_tuned_on_and_classes_weigh_alike(small_cohort):
    corpus = open_corpus(small_cohort)
    recordings = corpus.recordings
    allowed = ((recordings["label"] == "rest") | (recordings["subject"] > "04")).to_numpy()
    segments, _ = labelled_segments([corpus], [allowed], 800)
    rest, held_out = Trials([corpus], segments, 800).hold_out(4)
    assert allowed[segments["recording"]].all()
    assert rest.segments["label"].mean() == pytest.approx(0.5, abs=0.1)
    assert rest.segments.merge(held_out.segments, on=["recording", "start"]).empty
    for group in rest.batch(np.arange(0, len(rest), 7)):
        assert group.signal.shape[::2] == (len(group.labels), 800)


@pytest.mark.parametrize(
    ("classes", "images"),
    [
        (["Left hand", "feet", "right hand"], [2, 1, 0]),
        (["left hand", "feet"], None),
        (["bright", "dark"], None),
    ],
)
def test_a_mirror_swaps_left_and_right_alone(classes, images):
    assert TaskInWords(classes=dict.fromkeys(classes, ())).mirrored == images
