import json

import numpy as np
import pytest
from recordings.writers import EVENTS, PLAIN, Signal, largest_error, onsets, read, spans, write_edf

import evenband
from evenband import EvenbandError

STEM = "sub-01_ses-a_task-go_run-1"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    return write_edf(tmp_path / "sub-01/ses-a/eeg" / f"{STEM}_eeg.edf")


def beside(path, suffix, *rows):
    text = "".join("\t".join(row.split()) + "\n" for row in rows)
    path.with_name(f"{STEM}_{suffix}").write_text(text, encoding="utf-8")


def test_channels_tsv_gives_types_status_and_cutoffs(path):
    rows = ["Fp1 EOG good n/a", "C3 EEG bad n/a", "Pz EEG good 40"]
    beside(path, "channels.tsv", "name type status high_cutoff", *rows)
    recording, _ = read(path)
    assert (recording.ch_names, recording.bandwidth) == (["Pz"], 40)
    assert recording.dropped["C3"] == "marked bad"
    assert "EOG" in recording.dropped["Fp1"]


@pytest.mark.parametrize("declared", ["", "uV"])
def test_channels_tsv_supplies_or_corrects_the_unit(path, declared):
    write_edf(path, Signal(unit=declared, scale=1e-3))
    beside(path, "channels.tsv", "name type units", "Fp1 EEG mV", "C3 EEG mV", "Pz EEG mV")
    assert largest_error(*read(path)) < 0.3


def test_the_nearest_sidecar_wins(path, tmp_path):
    class Humming(Signal):
        hum = np.sin(2 * np.pi * np.array([[50], [60], [10]]) * np.arange(5000) / 250)
        values = 20 * hum + PLAIN.values / 10

    def passed():
        return (read(path)[1][:, 1000:3000].std(axis=1) > 10).tolist()

    write_edf(path, Humming())
    (tmp_path / "task-other_eeg.json").write_text('{"PowerLineFrequency": 50}')
    assert passed() == [False, False, True]
    (tmp_path / "task-go_eeg.json").write_text('{"PowerLineFrequency": 60}')
    path.with_suffix(".json").write_text('{"TaskName": "go"}')
    assert passed() == [True, False, True]
    path.with_suffix(".json").write_text('{"PowerLineFrequency": 50}')
    assert passed() == [False, True, True]


def test_events_tsv_is_inherited_and_replaces_the_files_own(path, tmp_path):
    (tmp_path / "task-go_events.tsv").write_text("onset\tduration\ttrial_type\n1\t2\tshared\n")
    assert read(path)[0].events == [(1, 2, "shared")]
    rows = ["3.5 n/a cue 7.0", "n/a n/a lost 1", "6 0 cue n/a", "10 2 BAD_eyes n/a"]
    beside(path, "events.tsv", "onset duration trial_type value", *rows)
    recording, _ = read(path)
    assert (onsets(recording), len(recording.segments)) == ([(3.5, "cue"), (6, "cue")], 2)
    recording, _ = read(path, marker="value")
    assert (onsets(recording), len(recording.segments)) == ([(3.5, "7")], 2)
    beside(path, "events.tsv", "onset duration trial_type")
    assert len(read(path)[0].events) == len(EVENTS)


def test_a_changed_sidecar_is_read_again(path, tmp_path):
    assert evenband.load_windows(tmp_path).ch_names == ["Fp1", "C3", "Pz"]
    beside(path, "channels.tsv", "name status", "Fp1 bad", "C3 good", "Pz good")
    assert evenband.load_windows(tmp_path).ch_names == ["C3", "Pz"]


def test_electrodes_tsv_places_numbered_channels(path):
    write_edf(path, Signal(names=("1", "2", "3")))
    path.with_name("sub-01_electrodes.tsv").write_text("name\tx\ty\tz\n1\t90\t10\t0\n")
    system = '{"EEGCoordinateSystem": "EEGLAB", "EEGCoordinateUnits": "mm"}'
    path.with_name("sub-01_coordsystem.json").write_text(system)
    assert read(path)[0].positions == [pytest.approx((-0.01, 0.09, 0)), None, None]


def test_intracranial_recordings_are_not_taken_for_scalp_eeg(tmp_path):
    path = write_edf(tmp_path / "sub-01/ses-a/ieeg" / f"{STEM}_ieeg.edf", Signal(names=("C3",)))
    beside(path, "channels.tsv", "name type", "C3 SEEG")
    with pytest.raises(EvenbandError, match="SEEG"):
        read(path)


@pytest.mark.parametrize(
    ("own", "listed", "kept", "is_noted"),
    [
        (["EEG FP1-REF", "EEG T3-REF", "EEG PZ-REF"], ["T7", "Pz", "Fp1"], ["Fp1", "Pz"], False),
        (["EEG 001", "EEG 002", "EEG 003"], ["E3", "E1", "E2"], ["EEG 001", "EEG 002"], False),
        (["Ch1", "Ch2", "Ch3"], ["Fp1", "C3", "Pz"], ["C3", "Pz"], False),
        (["Fp1", "C3", "Pz"], ["1", "2", "3"], ["C3", "Pz"], False),
        (["Fp1", "C3", "Pz"], ["O1", "O2", "Oz"], ["Fp1", "C3", "Pz"], True),
        (["Fp1", "C3", "Pz"], ["Fp2", "C3", "Pz"], ["Fp1", "C3", "Pz"], True),
        (["Ch1", "C3", "Pz"], ["Oz", "Pz", "C3"], ["Ch1", "C3", "Pz"], True),
        (["B1", "B2", "B3", "C3"], ["C3", "Fz", "Cz", "Pz"], ["Fz", "Cz", "Pz"], False),
    ],
)
def test_a_row_describes_its_own_electrode(path, own, listed, kept, is_noted):
    write_edf(path, Signal(names=own))
    beside(
        path, "channels.tsv", "name status", f"{listed[0]} bad", *(f"{n} n/a" for n in listed[1:])
    )
    recording, _ = read(path)
    assert (recording.ch_names, bool(recording.notes)) == (kept, is_noted)


@pytest.mark.parametrize(
    ("suffix", "rows"),
    [
        ("channels.tsv", []),
        ("channels.tsv", ["name type units"]),
        ("channels.tsv", ["type units", "EOG uV"]),
        ("channels.tsv", ["name type", *["n/a n/a"] * 3]),
        ("channels.tsv", ["name type", "Fp1 MISC", "C3 MISC", "Pz MISC"]),
        ("eeg.json", []),
        ("eeg.json", ["[1]"]),
    ],
)
def test_a_useless_sidecar_gives_way_to_the_header(path, suffix, rows):
    beside(path, suffix, *rows)
    recording, _ = read(path)
    assert recording.ch_names == ["Fp1", "C3", "Pz"]
    assert [f"{STEM}_{suffix}" in note for note in recording.notes] == [True]


@pytest.mark.parametrize("seconds", [5, 4.996])
def test_an_epoched_recording_is_cut_at_its_epochs(path, seconds):
    beside(path, "eeg.json", json.dumps({"RecordingType": "epoched", "EpochLength": seconds}))
    assert spans(read(path)[0]) == [(0, 5), (5, 10), (10, 15), (15, 20)]
    beside(path, "eeg.json", json.dumps({"RecordingType": "epoched", "EpochLength": "n/a"}))
    with pytest.raises(EvenbandError, match="EpochLength"):
        read(path)


@pytest.mark.parametrize(
    ("rate", "seconds", "n_notes"), [(500, 10, 2), (250.01, 19.996, 0), ("n/a", "n/a", 0)]
)
def test_the_header_wins_over_a_sidecar_that_contradicts_it(path, rate, seconds, n_notes):
    beside(path, "eeg.json", json.dumps({"SamplingFrequency": rate, "RecordingDuration": seconds}))
    recording, _ = read(path)
    assert (recording.native_sfreq, len(recording.notes)) == (250, n_notes)


def test_electrodes_are_inherited_and_the_nearest_win(path, tmp_path):
    write_edf(path, Signal(names=("EEG 001", "EEG 002", "EEG 003")))
    system = '{"EEGCoordinateSystem": "CapTrak", "EEGCoordinateUnits": "n/a"}'
    (tmp_path / "space-CapTrak_coordsystem.json").write_text(system)
    table = "name\tx\ty\tz\nE1\t{0}\t0\t0\nE2\t0\t{0}\t0\nE3\tn/a\tn/a\tn/a\n"
    (tmp_path / "space-CapTrak_electrodes.tsv").write_text(table.format(9))
    (tmp_path / "sub-02_space-CapTrak_electrodes.tsv").write_text(table.format(7))
    assert read(path)[0].positions == [(0.09, 0, 0), (0, 0.09, 0), None]
    (tmp_path / "sub-01/sub-01_space-CapTrak_electrodes.tsv").write_text(table.format(8))
    assert read(path)[0].positions[0] == (0.08, 0, 0)
