import gzip

import numpy as np
import pytest
from recordings.writers import (
    NAMES,
    PLAIN,
    SFREQ,
    largest_error,
    onsets,
    read,
    spans,
    write_xdf,
    xdf_stream,
)

from evenband import EvenbandError

STAMPS = 100 + np.arange(5000) / SFREQ


def eeg(number=1, stamps=STAMPS, rows=slice(None), values=PLAIN.values, sfreq=SFREQ, name=None):
    return xdf_stream(number, "EEG", values.T[rows], stamps[rows], sfreq, name, NAMES)


@pytest.fixture
def saved(tmp_path):
    def save(*streams):
        (tmp_path / "a.xdf").write_bytes(b"XDF:" + b"".join(streams))
        return tmp_path / "a.xdf"

    return save


def test_a_marker_finds_its_sample_though_the_clock_drifts_and_jitters(saved):
    true = 100 + np.arange(5000) / (1.01 * SFREQ)
    stamps = true + np.random.default_rng(0).normal(0, 0.01, 5000)
    markers = xdf_stream(2, "Markers", ["a", "b"], true[[1000, 4250]], offset=40)
    recording, _ = read(saved(eeg(stamps=stamps), markers))
    assert (recording.native_sfreq, spans(recording)) == (SFREQ, [(0, 20)])
    assert [event.onset for event in recording.events] == pytest.approx([4, 17], abs=1 / SFREQ)


def test_lost_samples_are_a_gap_that_moves_no_marker(saved):
    markers = xdf_stream(2, "Markers", ["early", "a", "b"], [99, 109.5, 111])
    recording, values = read(saved(eeg(rows=np.r_[:2500, 2600:5000]), markers))
    assert spans(recording) == [(0, 10), (10.4, 20)]
    assert onsets(recording) == [(-1, "early"), (9.5, "a"), (11, "b")]
    assert largest_error(recording, values) < 0.3
    assert "1 of its 3 markers precede its first sample" in recording.notes


def test_frequent_losses_are_not_taken_for_a_lower_rate(saved):
    recording, _ = read(saved(eeg(rows=np.arange(5000) % 500 < 400)))
    assert recording.native_sfreq == SFREQ
    assert spans(recording)[0] == (0, 1.6)
    assert len(recording.segments) == 10


@pytest.mark.parametrize("nominal", [0, 500])
def test_time_stamps_overrule_a_rate_that_is_absent_or_wrong(saved, nominal):
    recording, values = read(saved(eeg(sfreq=nominal)))
    assert recording.native_sfreq == SFREQ
    assert largest_error(recording, values) < 0.3


def test_marker_streams_of_every_kind_and_the_key_that_picks_one(saved):
    path = saved(
        eeg(),
        xdf_stream(2, "Markers", ["go", "1"], [101, 103], name="Task"),
        xdf_stream(3, "Trigger", PLAIN.codes, STAMPS, SFREQ, name="Port"),
        xdf_stream(4, "HeartRate", [61.0, 62.0], [104, 105]),
    )
    expected = [(1, "go"), (2, "Port/1"), (3, "Task/1"), (9.6, "2"), (15, "Port/1")]
    assert onsets(read(path)[0]) == expected
    assert onsets(read(path, marker="task")[0]) == [(1, "go"), (3, "1")]
    with pytest.raises(EvenbandError, match=r"Set `marker` to one of: Task, Port"):
        read(path, marker="Tsk")


def test_of_two_amplifiers_the_user_picks_one(saved):
    path = saved(eeg(name="Left", values=2 * PLAIN.values), eeg(2, name="Right"))
    with pytest.raises(EvenbandError, match=r"`stream`.*'Left' \(number 1\), 'Right'"):
        read(path)
    assert largest_error(*read(path, stream="right")) < 0.3
    assert largest_error(*read(path, stream=2)) < 0.3


def test_a_compressed_file(tmp_path):
    (tmp_path / "a.xdfz").write_bytes(gzip.compress(b"XDF:" + eeg()))
    assert largest_error(*read(tmp_path / "a.xdfz")) < 0.3


def test_a_truncated_file_gives_its_whole_chunks(tmp_path):
    path = write_xdf(tmp_path / "a.xdf")
    path.write_bytes(path.read_bytes()[:70_001])
    recording, values = read(path)
    assert 12 < recording.duration < 14
    assert largest_error(recording, values) < 0.3
    assert any("cut short" in note for note in recording.notes)
