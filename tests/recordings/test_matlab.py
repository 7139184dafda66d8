from itertools import permutations

import h5py
import mne
import numpy as np
import pytest
from recordings.writers import (
    EVENTS,
    NAMES,
    PLAIN,
    SFREQ,
    largest_error,
    onsets,
    read,
    spans,
    write_eeglab,
)
from scipy.io import savemat

from evenband import EvenbandError


def as_cells(value):
    if isinstance(value, dict):
        return {key: as_cells(field) for key, field in value.items()}
    if not isinstance(value, list):
        return value
    cells = np.empty(len(value), object)
    for index, cell in enumerate(value):
        cells[index] = as_cells(cell)
    return cells


def save_version_7(path, variables):
    savemat(path, as_cells(variables))


def save_version_73(path, variables):
    """HDF5 behind MATLAB's header. Arrays are transposed, and cells are references."""

    def put(group, name, value):
        if isinstance(value, dict):
            stored, kind = group.create_group(name), "struct"
            for key, field in value.items():
                put(stored, key, field)
        elif isinstance(value, list):
            cells = [[put(refs, str(len(refs)), cell).ref] for cell in value]
            stored, kind = group.create_dataset(name, data=cells, dtype=h5py.ref_dtype), "cell"
        elif isinstance(value, str):
            codes = np.array([[ord(letter)] for letter in value], "u2")
            stored, kind = group.create_dataset(name, data=codes), "char"
        else:
            stored, kind = group.create_dataset(name, data=np.atleast_2d(1.0 * value).T), "double"
        stored.attrs["MATLAB_class"] = np.bytes_(kind)
        return stored

    with h5py.File(path, "w", userblock_size=512) as file:
        refs = file.create_group("#refs#")
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.fixture(params=[save_version_7, save_version_73])
def saved(request, tmp_path):
    def save(**variables):
        request.param(tmp_path / "a.mat", variables)
        return tmp_path / "a.mat"

    return save


@pytest.mark.parametrize("arrange", [np.asarray, np.transpose])
def test_a_matrix_takes_its_rate_and_names_from_the_file_or_the_task(saved, arrange):
    values, times = arrange(PLAIN.values), np.arange(5000) / SFREQ
    recording, signal = read(
        saved(run={"x": values, "srate": SFREQ, "labels": [*NAMES], "t": times})
    )
    assert recording.ch_names == list(NAMES)
    assert largest_error(recording, signal) < 0.3
    assert largest_error(*read(saved(x=values), sfreq=SFREQ, channels=NAMES)) < 0.3
    with pytest.raises(EvenbandError, match="Set `sfreq`"):
        read(saved(x=values))


def test_several_signals_are_named_and_one_is_picked(saved):
    path = saved(
        raw=2 * PLAIN.values, runs=[{"X": 3 * PLAIN.values}, {"X": PLAIN.values}], fs=SFREQ
    )
    with pytest.raises(
        EvenbandError, match=r"Set `variable` to one of: .*raw \(3 × 5000\)"
    ) as error:
        read(path)
    assert "runs{2}.X" in str(error.value)
    assert largest_error(*read(path, variable="runs{2}.X")) < 0.3
    with pytest.raises(EvenbandError, match="no signal 'eeg'"):
        read(path, variable="eeg")
    with pytest.raises(EvenbandError, match=r"none of its variables \(answers\)"):
        read(saved(answers=np.ones((40, 4))), sfreq=SFREQ)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_epochs_with_their_axes_in_any_order(saved, order):
    epochs = PLAIN.values.reshape(3, 2, 2500).transpose(order)
    recording, values = read(saved(x=epochs, fs=SFREQ), channels=NAMES)
    assert spans(recording) == [(0, 10), (10, 20)]
    assert largest_error(recording, values) < 0.3
    with pytest.raises(EvenbandError, match="Name each one in `channels`"):
        read(saved(x=epochs, fs=SFREQ))


def test_time_is_found_among_more_epochs_than_samples(saved):
    phases = np.random.default_rng(0).uniform(0, 7, (3, 1, 150))
    epochs = 20 * np.sin(phases + np.arange(100)[:, None] / 5)
    assert len(read(saved(x=epochs, fs=100), channels=NAMES)[0].segments) == 150


def test_continuous_fieldtrip_data_agrees_with_mne(saved):
    data = {"label": [*NAMES], "trial": [PLAIN.values], "time": [np.arange(5000) / SFREQ]}
    recording, values = read(saved(data=data))
    assert (recording.ch_names, recording.events) == (list(NAMES), [])
    info = mne.create_info(NAMES, SFREQ, "eeg")
    with mne.utils.use_log_level("error"):
        raw = mne.io.read_raw_fieldtrip(saved(data=data | {"fsample": SFREQ}), info)
    np.testing.assert_allclose(values, read(raw, unit="uV")[1], atol=1e-3)


def test_fieldtrip_trials_of_unequal_length(saved):
    trials = np.split(PLAIN.values, [2000], axis=1)
    times = [np.arange(trial.shape[1]) / SFREQ - 0.5 for trial in trials]
    data = {"label": [*NAMES], "trial": trials, "time": times, "fsample": SFREQ}
    recording, values = read(saved(ft=data | {"trialinfo": np.array([[7.0, 1], [9, 1]])}))
    assert (spans(recording), onsets(recording)) == ([(0, 8), (8, 20)], [(0.5, "7"), (8.5, "9")])
    assert largest_error(recording, values) < 0.3


def test_an_eeglab_structure_keeps_its_events(tmp_path):
    recording, _ = read(write_eeglab(tmp_path / "a.mat"))
    assert onsets(recording) == [(at, str(code)) for at, code in EVENTS]
