import numpy as np
import pytest
from recordings.writers import EVENTS, PLAIN, Signal, largest_error, onsets, read, write_edf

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
