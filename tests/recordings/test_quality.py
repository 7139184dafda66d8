"""Saturation, strict limits, wrong scales, filter fields and the online reference."""

import edfio
import mne
import numpy as np
import pytest
from recordings.writers import PLAIN, SFREQ, Signal, read, write_edf

import evenband
from evenband.recordings.quality import medians

SITES = ["Fp1", "Fp2", "C3", "C4", "O1", "O2"]


def noise(seconds=40, size=10.0):
    return np.random.default_rng(0).normal(0, size, (len(SITES), seconds * SFREQ))


def raw(microvolts, names=SITES):
    return mne.io.RawArray(1e-6 * microvolts, mne.create_info(names, SFREQ, "eeg"), verbose="error")


def onsets_kept(microvolts, **keys):
    return evenband.load_windows(raw(microvolts), **keys).table["onset"].tolist()


@pytest.mark.parametrize("artefact", [400, -400, 2000 * np.sin(np.arange(5 * SFREQ) / 10)])
def test_saturation_under_the_limit_rejects_its_windows(artefact):
    x = noise()
    x[2, 9 * SFREQ : 14 * SFREQ] += artefact
    assert onsets_kept(x.clip(-200, 200)) == [0, 4, 16, 20, 24, 28, 32, 36]
    assert len(onsets_kept(x.clip(-200, 200), reject=0)) == 10


def test_saturation_is_found_after_a_gap_and_drops_a_channel_that_it_fills():
    x = noise()
    x[0] *= 100
    x[:, : 10 * SFREQ], x[1, 20 * SFREQ : 22 * SFREQ] = np.nan, 200
    recording, _ = read(raw(x.clip(-200, 200)))
    assert recording.dropped == {"Fp1": "saturated in most windows"}
    assert (recording.loud[0][0], recording.loud[-1][1]) == pytest.approx((2000, 2400), abs=1)


@pytest.mark.parametrize("step", [0.1, 2, 10])
def test_slow_peaks_and_coarse_steps_are_no_saturation(step):
    slow = 60 * np.sin(np.arange(40 * SFREQ) / 300 + np.arange(6)[:, None])
    recording, _ = read(raw(step * np.rint(slow / step)), band=(0, 40))
    assert (recording.loud, recording.dropped) == ([], {})


@pytest.mark.parametrize("seconds_between", [1, 3])
def test_a_strict_limit_costs_blinks_their_epochs_and_only_a_broken_channel_its_place(
    seconds_between,
):
    x = noise()
    x[:2, np.arange(x.shape[1]) % (seconds_between * SFREQ) < 50] += 200
    x[5] *= 15
    recording, _ = read(raw(x), reject=75)
    assert list(recording.dropped) == ["O2"]
    assert len(recording.loud) >= 40 // seconds_between
    assert recording.notes == ["`reject` is exceeded in most spans of 4 s by Fp1, Fp2"]


@pytest.mark.parametrize(("rows", "factor"), [([2], 2e-3), ([0, 2, 3], 2e-3), ([2, 3], 1e3)])
def test_channels_at_another_scale_are_dropped(rows, factor):
    x = noise()
    x[rows] *= factor
    recording, _ = read(raw(x), reject=0)
    assert list(recording.dropped) == [SITES[row] for row in rows]
    assert all("check its unit" in reason for reason in recording.dropped.values())


def test_a_quiet_channel_among_noisy_ones_is_kept():
    assert not read(raw(noise() * [[0.3], [20], [20], [20], [20], [20]]))[0].dropped


@pytest.mark.parametrize(
    ("filters", "hertz", "bandwidth"),
    [
        ("HP:70Hz LP:0.5Hz", 29, 70),
        ("HP:DC LP:0.5Hz", 29, 75),
        ("HP:0.1Hz LP:0Hz", 29, 75),
        ("HP:10s LP:8Hz", 5, 8),
        ("HP:0.5Hz LP:35Hz", 29, 35),
    ],
)
def test_a_filter_field_is_believed_only_if_it_is_possible(tmp_path, filters, hertz, bandwidth):
    tone = 20 * np.sin(2 * np.pi * hertz * np.arange(5000) / SFREQ)
    signal = edfio.EdfSignal(tone, SFREQ, label="Cz", prefiltering=filters)
    edfio.Edf([signal]).write(tmp_path / "a.edf")
    assert read(tmp_path / "a.edf")[0].bandwidth == bandwidth


@pytest.mark.parametrize("reference", ["average", ["O1", "O2"]])
def test_the_online_reference_has_a_signal_again_as_in_mne(reference):
    recorded = mne.add_reference_channels(raw(noise()), "Cz")
    recording, values = read(recorded, reference=reference)
    expected, theirs = read(recorded.copy().set_eeg_reference(reference, verbose="error"))
    assert recording.ch_names == expected.ch_names == [*SITES, "Cz"]
    np.testing.assert_allclose(values, theirs, atol=1e-3)
    without = read(raw(noise()), reference=reference)[1]
    for keys in ({"restore_reference": False}, {"pick": SITES}):
        np.testing.assert_array_equal(read(recorded, reference=reference, **keys)[1], without)


@pytest.mark.parametrize(
    ("silent", "level", "averaged"),
    [(["P3"], 0, False), (["Cz", "Fz"], 0, False), (["Cz"], 300, False), (["Cz"], 0, True)],
)
def test_a_dead_channel_is_not_taken_for_the_reference(silent, level, averaged):
    x = noise() - averaged * noise().mean(axis=0)
    x = np.vstack([x, np.full((len(silent), x.shape[1]), level)])
    recording, _ = read(raw(x, SITES + silent), reference="average")
    assert recording.dropped == dict.fromkeys(silent, "flat")


@pytest.mark.parametrize(("stated", "kept"), [("left of P3", ["P3"]), ("FCz", [])])
def test_a_sidecar_says_which_silent_channel_is_the_reference(tmp_path, stated, kept):
    silent = [edfio.EdfSignal(np.zeros(5000), SFREQ, label=name) for name in ("P3", "Cz")]
    path = write_edf(tmp_path / "sub-1_eeg.edf", PLAIN, silent)
    path.with_suffix(".json").write_text(f'{{"EEGReference": "{stated}"}}')
    assert read(path, reference="average")[0].ch_names[3:] == kept


def test_sensors_beside_numbered_electrodes_are_not_eeg(tmp_path):
    def sensor(label, **header):
        return edfio.EdfSignal(PLAIN.values[0], SFREQ, label=label, **header)

    electrodes = [f"E{number}" for number in range(1, 13)]
    others = [sensor(name) for name in ("Pupil L", "Force", "S1_D1 760", "MEG 0111", "Lever")]
    others += [sensor("Ch13", transducer_type="Thermistor"), sensor("Ch14", physical_dimension="g")]
    recording, _ = read(write_edf(tmp_path / "a.edf", Signal(names=electrodes), others))
    assert recording.ch_names == electrodes


@pytest.mark.parametrize("n_times", [1, 2, 801, 4096])
def test_medians_are_numpys_and_leave_the_signal_as_it_is(n_times):
    x = np.random.default_rng(0).normal(size=(2, 3, n_times)).astype(np.float32)
    before = x.copy()
    np.testing.assert_array_equal(medians(x), np.median(x, axis=-1, keepdims=True))
    np.testing.assert_array_equal(x, before)
