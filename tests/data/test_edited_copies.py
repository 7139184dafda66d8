"""Copies that were cropped or re-exported, and so have other samples."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from data.eeg_files import SFREQ, noise, write_edf
from scipy.signal import butter, resample_poly, sosfilt, square

from evenband.api.data import inspect, prepare
from evenband.data.cutting import labelled_windows
from evenband.data.matching import find_matches
from evenband.data.opening import open_corpus
from evenband.data.sketch import sketch_of
from evenband.data.store import Store

CAP = ("Fp1", "Fp2", "F3", "F4", "C3", "C4", "O1", "O2")
BY_NAME = {"pattern": "{subject}_{label}_*.edf"}
TIME = np.arange(40 * SFREQ) / SFREQ


def eeg(seed, seconds=40):
    return noise(seed, seconds, len(CAP))


def write(folder, **signals):
    for name, signal in signals.items():
        write_edf(folder / f"{name}.edf", signal, CAP)
    return folder


def matches(*signals):
    return find_matches([sketch_of(x.T.astype("f4"), CAP[: len(x)]) for x in signals])


@pytest.mark.parametrize(
    ("edit", "rows"),
    [
        (lambda x: x[:, 1234:5000], range(8)),
        (lambda x: -0.3 * x, range(8)),
        (lambda x: 4 * (x / 4).round(), range(8)),
        (lambda x: x - x.mean(axis=0), range(8)),
        (lambda x: sosfilt(butter(4, (1, 30), "band", fs=SFREQ, output="sos"), x), range(8)),
        (lambda x: x, [7, 2, 5]),
        (lambda x: x, [3]),
        (lambda x: (x - x[0])[:, 777:], [6, 4, 3, 1]),
    ],
    ids=["crop", "gain", "steps", "reference", "filter", "subset", "one channel", "several"],
)
def test_a_copy_in_another_format_and_rate_is_found(tmp_path, edit, rows):
    write(tmp_path, a=eeg(0), b=eeg(1))
    values = resample_poly(edit(eeg(0))[rows], 16, 25, axis=1)
    header = ",".join(CAP[row] for row in rows)
    np.savetxt(tmp_path / "c.csv", values.T, "%.2f", ",", header=header, comments="")
    (copy,) = inspect(tmp_path, sfreq=128)["summary"]["copies"]
    assert (copy["files"], copy["counted"], copy["identical"]) == (
        ["a.edf", "c.csv"],
        "a.edf",
        False,
    )


def test_minutes_are_found_within_an_hour_at_their_place():
    hour = noise(0, 3600, 3)
    (match,) = matches(hour, hour[:, 300_001:360_000])
    assert abs(match.shift - 300_001) <= 2


def test_what_strangers_have_in_common_is_no_match():
    def flickering(x):
        return x + 200 * np.sin(2 * np.pi * np.outer([6, 13, 17, 34, 50], TIME)).sum(axis=0)

    def calibrated(x):
        return np.hstack([np.outer(range(1, 9), 100 * square(2 * np.pi * TIME)), x])

    def unplugged(x):
        return np.hstack([x, np.outer(range(1, 9), 100.0 * np.isin(TIME, [3, 10, 24, 31]))])

    def with_a_stimulus_track(x):
        return np.vstack([x[:7], 30 * eeg(99)[:1]])

    for change in (flickering, calibrated, unplugged, with_a_stimulus_track, np.zeros_like):
        assert matches(*(change(eeg(seed)) for seed in range(6))) == [], change.__name__


def test_the_subjects_of_a_copy_are_one_person_and_the_longest_counts(tmp_path, capsys):
    write(tmp_path, a_x_1=eeg(0)[:, 2000:], a_x_2=eeg(1), b_y_1=eeg(2), c_x_1=eeg(0), c_x_2=eeg(3))
    recordings = open_corpus(tmp_path, **BY_NAME).recordings
    assert recordings["recording"].tolist() == ["a_x_2.edf", "b_y_1.edf", "c_x_1.edf", "c_x_2.edf"]
    assert recordings["subject"].tolist() == ["a", "b", "a", "a"]
    assert "one person: a = c" in capsys.readouterr().err


def test_a_copy_under_another_label_is_not_scored(tmp_path):
    write(tmp_path, a_x_1=eeg(0), b_y_1=eeg(1), c_y_1=2 * eeg(0))
    assert set(labelled_windows(open_corpus(tmp_path, **BY_NAME)).table["subject"]) == {"b"}


def test_parts_cut_from_one_file_keep_their_labels(tmp_path):
    whole = eeg(0, 80)
    write(tmp_path, a_all_1=whole, a_x_1=whole[:, :8000], a_y_1=whole[:, 8000:])
    corpus = open_corpus(tmp_path, classes={"x": "x", "y": "y"}, **BY_NAME)
    assert labelled_windows(corpus).tally["kept"] == {"x": 10, "y": 10}


@pytest.mark.parametrize(("split", "n_counted"), [("subject", 2), ("recording", 1)])
def test_files_that_overlap_a_little_both_count_unless_they_could_be_split(
    tmp_path, split, n_counted
):
    whole = eeg(0, 100)
    write(tmp_path, a_x_1=whole[:, :12_000], b_x_1=whole[:, 7000:])
    recordings = open_corpus(tmp_path, split=split, **BY_NAME).recordings
    assert recordings["subject"].tolist() == ["a"] * n_counted


def test_a_corpus_opens_without_its_sketches_and_shards_are_matched_once(tmp_path, monkeypatch):
    folder = write(tmp_path / "eeg", a_x_1=eeg(0), b_y_1=eeg(1), c_x_2=eeg(0)[:, 1000:])
    prepare(folder, out=tmp_path / "whole", **BY_NAME)
    shards = [tmp_path / "1", tmp_path / "2"]
    for shard in shards:
        prepare(folder, out=shard, pattern=f"{{subject}}_{{label}}_{shard.name}.edf")
    open_corpus(shards)
    monkeypatch.delattr(Store, "sketch")
    for data in (shards, tmp_path / "whole"):
        assert open_corpus(data).files["copy"].tolist() == [False, False, True]


def test_a_corpus_of_format_1_is_sketched_from_its_signals_and_left_as_it_is(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/v1/corpus", tmp_path / "corpus")
    before = sorted(folder.rglob("*"))
    corpus = open_corpus(folder)
    assert all(len(sketch) for sketch in corpus.sketches(corpus.files.index))
    assert not corpus.files["copy"].any()
    assert sorted(folder.rglob("*")) == before
