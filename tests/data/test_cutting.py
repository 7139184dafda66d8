import mne
import numpy as np
import pytest
from data.eeg_files import CHANNELS, SFREQ, noise, write_edf

from evenband.api.data import load_windows
from evenband.data.cutting import all_windows, labelled_windows
from evenband.data.opening import open_corpus
from evenband.data.windows import Montage, Windows
from evenband.errors import EvenbandError

BY_NAME = {"pattern": "{subject}_{label}.edf"}


def test_events_after_a_gap_keep_their_times(tmp_path):
    signal = noise(0, seconds=30)
    signal[:, 10 * SFREQ : 13 * SFREQ] = 0
    signal[:, 21 * SFREQ : 21 * SFREQ + 3] = 500
    events = [(2, None, "a"), (9, None, "a"), (20, None, "b"), (25, None, "c"), (29, None, "b")]
    write_edf(tmp_path / "x.edf", signal, events=events)
    w = load_windows(tmp_path, label="events", classes={"b": "B", "a": "A"}, window=2, offset=0.5)
    assert w.table["onset"].tolist() == [2.5, 20.5]
    assert (w.y.tolist(), w.classes) == (["A", "B"], ["B", "A"])
    assert w.X[1].mean(axis=0).argmax() == 0.5 * SFREQ + 1
    assert sum(w.tally["events_without_window"].values()) == 2
    assert load_windows(tmp_path).table["onset"].tolist() == pytest.approx(
        [0, 4, 13, 17, 21, 25], abs=0.011
    )


def test_a_stride_tiles_an_event(tmp_path):
    events = [(1, 4, "long"), (6, 1, "short"), (8, None, "instant")]
    write_edf(tmp_path / "x.edf", 0, events=events)
    w = load_windows(tmp_path, label="events", window=2, stride=1)
    assert w.table["onset"].tolist() == [1, 2, 3, 8]
    assert w.tally["events_without_window"] == {"shorter than the window": 1}


def test_one_moment_gives_one_window_of_one_class(tmp_path):
    events = [(1, 1, "a"), (1, 2, "a"), (4, None, "a"), (4, None, "b"), (7, None, "b")]
    write_edf(tmp_path / "x.edf", 0, events=events)
    assert load_windows(tmp_path, label="events", window=1).table["onset"].tolist() == [1, 7]


def test_a_loud_window_is_left_out_of_scoring_and_flagged_otherwise(tmp_path):
    signal = noise(0, seconds=20)
    signal[0, 6 * SFREQ : 6 * SFREQ + 5] = 3000
    write_edf(tmp_path / "s_rest.edf", signal)
    corpus = open_corpus(tmp_path, **BY_NAME)
    tally = labelled_windows(corpus).tally
    assert (tally["kept"], tally["rejected"]) == ({"rest": 4}, {"rest": 1})
    assert all_windows(corpus).table["rejected"].tolist() == [False, True, False, False, False]
    segments = corpus.clean_segments()
    assert len(segments) == 2
    for row, start, stop in segments.itertuples(index=False):
        assert np.abs(corpus.read(row, start, stop - start)).max() <= 1000


def test_a_recording_without_the_events_slides_for_prediction_only(tmp_path):
    write_edf(tmp_path / "a.edf", 0, events=[(1, None, "go")])
    write_edf(tmp_path / "b.edf", 1)
    corpus = open_corpus(tmp_path, label="events")
    assert all_windows(corpus).table["label"].tolist() == ["go", None, None, None]
    assert labelled_windows(corpus).tally["recordings_left_out"] == [
        {"recording": "b.edf", "reason": "none of the task's events"}
    ]


def test_a_missing_channel_is_nan_and_said(tmp_path, capsys):
    write_edf(tmp_path / "a_x.edf", 0)
    write_edf(tmp_path / "b_y.edf", 1, channels=("Pz", "C3"))
    w = load_windows(tmp_path, **BY_NAME)
    assert w.ch_names == list(CHANNELS)
    assert np.array_equal(np.isnan(w.X).any(axis=2), ~w.present)
    assert w.present[w.subjects == "b"].tolist() == [[True, False, True]] * 3
    assert "NaN for C4" in capsys.readouterr().err
    alone = load_windows(tmp_path / "b_y.edf")
    assert np.array_equal(w.X[3:, 2], alone.X[:, alone.ch_names.index("Pz")])
    assert alone.y is None


def test_no_window_is_an_error_that_gives_the_length(tmp_path):
    write_edf(tmp_path / "a_x.edf", 0)
    with pytest.raises(EvenbandError, match="lasts 12 s"):
        load_windows(tmp_path, window=30, **BY_NAME)


def test_files_mne_objects_and_arrays_agree(tmp_path):
    signal = noise(0)
    expected = load_windows(write_edf(tmp_path / "a.edf", signal)).X
    raw = mne.io.RawArray(signal * 1e-6, mne.create_info(list(CHANNELS), SFREQ, "eeg"), verbose=0)
    np.testing.assert_allclose(load_windows(raw).X, expected, atol=0.01)
    array = load_windows(signal, sfreq=SFREQ, channels=CHANNELS)
    np.testing.assert_allclose(array.X, expected, atol=0.01)
    named = load_windows({"ann/rest": raw}, pattern="{subject}/{label}")
    assert (set(named.subjects), named.classes) == ({"ann"}, ["rest"])
    assert len(load_windows([raw, raw.copy().crop(0, 5)])) == 3  # the crop is a copy


def test_epochs_give_a_window_each():
    trials = noise(0, seconds=4).reshape(3, 4, SFREQ).swapaxes(0, 1)
    events = np.array([[100, 0, 1], [200, 0, 2], [900, 0, 1], [1500, 0, 2]])
    info = mne.create_info(list(CHANNELS), SFREQ, "eeg")
    epochs = mne.EpochsArray(trials * 1e-6, info, events, event_id={"l": 1, "r": 2}, verbose=0)
    w = load_windows(epochs, label="events", window=1)
    assert w.y.tolist() == ["l", "r", "l", "r"]
    array = load_windows(trials, sfreq=SFREQ, channels=CHANNELS, window=1)
    np.testing.assert_allclose(array.X, w.X, atol=0.01)


def test_subsets_and_chunks_read_the_right_windows():
    X = np.arange(5 * 2 * 4, dtype=np.float32).reshape(5, 2, 4)
    windows = Windows.from_array(X, Montage(("C3", "C4"), (None, None)), label=list("babab"))
    subset = windows[(windows.table["label"] == "b").to_numpy()][np.array([2, 0])]
    assert np.array_equal(np.concatenate([values for *_, values in subset.chunks(1)]), X[[4, 0]])
    assert (windows.classes, subset.table["subject"].tolist()) == (["a", "b"], [None, None])
