"""Gaps, damage, rates and events."""

from datetime import time

import edfio
import mne
import numpy as np
import pytest
from recordings.writers import (
    EVENTS,
    PLAIN,
    WRITERS,
    Signal,
    largest_error,
    onsets,
    patch,
    read,
    spans,
    write_bdf,
    write_brainvision,
    write_edf,
    write_eeglab,
    write_fif,
    write_table,
)

import evenband
from evenband import EvenbandError
from evenband.recordings.formats import is_recording

SILENT = Signal(events=())
NAMED = [(onset, str(code)) for onset, code in EVENTS]


def with_pause(path, kind=b"EDF+D", pause=50):
    """The second half of the records starts `pause` seconds late."""
    write_edf(path, Signal(events=((2.0, "before"), (65.0, "after"))))
    for second in reversed(range(10, 20)):
        patch(path, b"+%d\x14\x14" % second, b"+%02d\x14\x14" % (second + pause))
    return patch(path, b"EDF+C", kind)


@pytest.mark.parametrize("kind", [b"EDF+D", b"EDF+C"])
def test_events_after_a_pause_keep_their_true_times(tmp_path, kind):
    path = with_pause(tmp_path / "a.edf", kind)
    recording, values = read(path)
    assert spans(recording) == [(0, 10), (60, 70)]
    assert largest_error(recording, values) < 0.3
    windows = evenband.load_windows(path, label="events", window=2)
    assert windows.table["onset"].tolist() == [2, 65]
    np.testing.assert_array_equal(windows.X[1], values[:, 3000:3400])


def test_records_that_overlap_are_refused(tmp_path):
    with pytest.raises(EvenbandError, match="overlap"):
        read(with_pause(tmp_path / "a.edf", pause=-3))


def test_a_start_between_two_seconds_does_not_move_events(tmp_path):
    path = write_edf(tmp_path / "a.edf", starttime=time(10, 0, 0, 400_000))
    assert onsets(read(path)[0]) == NAMED


@pytest.mark.parametrize(
    ("name", "write", "mark"),
    [
        ("a.vhdr", write_brainvision, "New Segment"),
        ("a.vhdr", write_brainvision, "EDGE boundary"),
        ("a.set", write_eeglab, "boundary"),
        ("a.set", write_eeglab, "-99"),
        ("a_raw.fif", write_fif, "BAD boundary"),
    ],
)
def test_nothing_is_filtered_across_a_boundary(tmp_path, name, write, mark):
    class Stepped(Signal):
        values = PLAIN.values + 5000 * (np.arange(5000) >= 2500)

    at = 10 - 0.002 * (name == "a.set")  # EEGLAB marks the middle between two samples
    path = write(tmp_path / name, Stepped(events=((at, mark), (15.0, 1))))
    if mark == "New Segment":
        patch(path.with_suffix(".vmrk"), b"Comment,New Segment,", b"New Segment,       ,")
    recording, values = read(path)
    assert spans(recording) == [(0, 10), (10, 20)]
    assert onsets(recording) == [(15.0, "1")]
    assert np.abs(values).max() < 50


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["a.vhdr", "a_raw.fif", "a.csv"])
def test_one_missing_value_costs_only_its_window(tmp_path, name, value):
    path = tmp_path / name
    if name == "a.vhdr":
        samples = np.memmap(write_brainvision(path).with_suffix(".eeg"), "<f4")
        samples[3 * 2500] = value
        samples.flush()
    else:
        WRITERS[name](path, Signal(changes={(10, 10.004): value}))
    windows = evenband.load_windows(path, window=2)
    assert len(windows) == 9
    assert np.abs(windows.X).max() < 50


def test_bad_spans_give_no_windows_and_lost_events_are_counted(tmp_path):
    raw = PLAIN.raw(first_samp=500)
    raw.annotations.append(raw.first_time + 10, 2, "BAD_movement")
    assert spans(read(raw)[0]) == [(0, 10), (12, 20)]
    windows = evenband.load_windows(raw, label="events", window=2)
    assert windows.table["onset"].tolist() == [2, 15]
    assert sum(windows.tally["events_without_window"].values()) == 1


def test_a_bad_span_survives_export_to_brainvision(tmp_path):
    pytest.importorskip("pybv")
    raw = PLAIN.raw().set_annotations(mne.Annotations([10], [2], ["BAD_movement"]))
    raw.export(tmp_path / "a.vhdr", verbose="error")
    assert spans(read(tmp_path / "a.vhdr")[0]) == [(0, 10), (12, 20)]


def test_padding_is_a_gap_whatever_the_other_sensors_do(tmp_path):
    other = edfio.EdfSignal(PLAIN.values[0], 250, label="VNS", physical_dimension="uV")
    path = write_edf(tmp_path / "a.edf", Signal(changes={(5, 5.2): 0, (18, 20): 0}), [other])
    assert spans(read(path)[0]) == [(0, 18)]


def test_a_file_that_is_too_short_says_so(tmp_path):
    with pytest.raises(EvenbandError, match="too short"):
        read(write_table(tmp_path / "a.csv", Signal(seconds=0.06, events=())))


def test_slow_eeg_beside_a_fast_ecg_keeps_its_own_rate(tmp_path):
    heart = edfio.EdfSignal(np.sin(np.arange(10_000)), 500, label="ECG", physical_dimension="mV")
    recording, values = read(write_edf(tmp_path / "a.edf", Signal(sfreq=100), [heart]))
    assert (recording.native_sfreq, recording.bandwidth) == (100, 45)
    assert largest_error(recording, values) < 0.3


@pytest.mark.parametrize("seconds", [20, 200])
@pytest.mark.parametrize("sfreq", [128, 173.61, 200, 1000 / 3, 600.614990234375])
def test_any_rate_keeps_time(sfreq, seconds):
    recording, values = read(Signal(sfreq=sfreq, seconds=seconds).raw())
    assert largest_error(recording, values) < 0.3
    assert abs(values.shape[1] - 200 * seconds) <= 1


@pytest.mark.parametrize("resting", [0, 0xFF00])
def test_biosemi_status_codes(tmp_path, resting):
    status = (PLAIN.codes + resting + (1 << 20)).astype(np.int32)
    status[:5] = 1 << 20
    limits = (-(2**23), 2**23 - 1)
    line = edfio.BdfSignal(status.astype(float), 250, label="Status", physical_range=limits)
    recording, _ = read(write_bdf(tmp_path / "a.bdf", SILENT, [line]))
    assert onsets(recording) == NAMED


def test_a_stim_channel_and_its_annotations_count_once():
    raw = PLAIN.raw()
    info = mne.create_info(["STI 014"], 250, "stim")
    raw.add_channels([mne.io.RawArray(PLAIN.codes[None], info, verbose="error")])
    assert onsets(read(raw)[0]) == NAMED
    assert onsets(read(raw.set_annotations(None))[0]) == NAMED


def test_an_event_file_counts_from_the_first_sample_of_its_fif(tmp_path):
    path = write_fif(tmp_path / "a_raw.fif", SILENT)
    rows = [[1234 + round(250 * at), 0, code] for at, code in EVENTS]
    mne.write_events(tmp_path / "a-eve.fif", np.array(rows), verbose="error")
    assert not is_recording(tmp_path / "a-eve.fif")
    assert onsets(read(path)[0]) == NAMED


@pytest.mark.parametrize(("start", "shift"), [(time(22), 0), (time(22, 0, 5), 5), (None, 0)])
def test_a_hypnogram_supplies_the_events(tmp_path, start, shift):
    write_edf(tmp_path / "SC4001E0-PSG.edf", SILENT, starttime=time(22))
    stages = [
        edfio.EdfAnnotation(0, 6, "Sleep stage W"),
        edfio.EdfAnnotation(6, 6, "Sleep stage 1"),
    ]
    edfio.Edf([], annotations=stages, starttime=start).write(tmp_path / "SC4001EC-Hypnogram.edf")
    windows = evenband.load_windows(tmp_path, label="events", window=3, stride=3)
    assert windows.table["onset"].tolist() == [shift + at for at in (0, 3, 6, 9)]
    assert [label[-1] for label in windows.y] == list("WW11")
    assert len(evenband.inspect(tmp_path)["recordings"]) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "onset,duration,trial_type\n2.5,4,seiz\n"),
        ("a.csv", "Scored by AB\n\nOnset;Duration;Label\n2,5;4,0;seiz\n;;\n"),
        ("a.txt", "# MNE-Annotations\n# onset, duration, description\n2.5,4.0,seiz\n"),
        ("a.csv_bi", "# version = 1\n#\nchannel,start_time,stop_time,label\nTERM,2.5,6.5,seiz\n"),
    ],
)
def test_an_event_table_named_by_the_task(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    recording, _ = read(write_edf(tmp_path / "a.edf"), events=name.replace("a.", "{stem}."))
    assert recording.events == [(2.5, 4.0, "seiz")]
    assert not is_recording(tmp_path / name)


def test_a_thousand_is_not_taken_for_a_decimal(tmp_path):
    (tmp_path / "events.tsv").write_text("onset\tlabel\n2.5\ta\n1,200\tb\n")
    with pytest.raises(EvenbandError, match="'1,200' as a time"):
        read(write_edf(tmp_path / "a.edf"), events="events.tsv")


def test_onsets_that_are_missing_or_in_samples_are_noticed(tmp_path):
    (tmp_path / "events.csv").write_text("onset,label\n500,a\n,a\n2400,b\n")
    recording, _ = read(write_edf(tmp_path / "a.edf", SILENT), events="events.csv")
    assert recording.notes == [
        "1 of its 3 events have no onset",
        "2 of its 2 events lie after its end",
    ]
