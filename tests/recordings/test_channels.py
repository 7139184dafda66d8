import mne
import numpy as np
import pytest
from recordings.writers import NAMES, PLAIN, SFREQ, Signal, read, write_edf

from evenband import EvenbandError
from evenband.electrodes import montage_positions, standard_position
from evenband.recordings.options import ReadOptions
from evenband.recordings.preprocess import preprocess_array


@pytest.mark.parametrize(
    ("kept", "dropped"),
    [
        pytest.param(
            {"EEG FP1-REF": "Fp1", "EEG T3-REF": "T7", "EEG T1-REF": "T1", "EEG 30-REF": "EEG 30"},
            ["EEG EKG1-REF", "EEG LOC-REF", "EMG-REF", "PHOTIC-REF", "IBI", "SUPPR", "DC1-DC"],
            id="TUH",
        ),
        pytest.param(
            {"FP1-F7": "Fp1-F7", "FP1-F3": "Fp1-F3", "T8-P8": "T8-P8"},
            ["-", "T8-P8", "VNS", "LOC-ROC", "."],
            id="CHB-MIT",
        ),
        pytest.param({"FP1-CS2": "Fp1", "F7-CS2": "F7"}, ["EKG1-CHIN"], id="CHB-MIT referential"),
        pytest.param(
            {"EEG Fp1-Ref": "Fp1", "POL T1": "T1"},
            ["POL $A1", "POL E", "POL DC01", "POL X1", "EEG A2-A1"],
            id="Nihon Kohden",
        ),
        pytest.param(
            {"C3M2": "C3", "O2-M1": "O2"}, ["E1-M2", "E2", "Chin1", "SpO2", "Thor"], id="sleep"
        ),
        pytest.param(
            {"AF3": "AF3", "T7": "T7"},
            ["COUNTER", "INTERPOLATED", "RAW_CQ", "CQ_AF3", "GYROX", "SYNC"],
            id="Emotiv",
        ),
        pytest.param(
            {"EEG-Fz": "Fz", "EEG-0": "EEG-0", "EEG:C3": "C3"}, ["EOG-left"], id="BCI competition"
        ),
        pytest.param({"E1": "E1", "E2": "E2", "E3": "E3", "Cz": "Cz"}, ["ECG"], id="geodesic"),
    ],
)
def test_the_eeg_of_real_caps_is_kept_and_the_rest_explained(tmp_path, kept, dropped):
    recording, _ = read(write_edf(tmp_path / "a.edf", Signal(names=(*kept, *dropped), seconds=16)))
    assert recording.ch_names == list(kept.values())
    assert [name.removesuffix(" (2)") for name in recording.dropped] == dropped
    assert all(recording.dropped.values())


def test_flat_loud_missing_and_marked_channels_are_dropped():
    raw = Signal(names=("Fz", "Cz", "Pz", "C3", "C4", "Oz", "O1", "O2")).raw()
    raw[0], raw[2, 100:] = 1e-3, np.nan
    raw.apply_function(lambda values: 100 * values, "Cz")
    raw.info["bads"] = ["C3"]
    recording, values = read(raw)
    assert recording.dropped == {
        "Fz": "flat",
        "Cz": "over 1000 µV in most windows",
        "Pz": "its values are mostly missing",
        "C3": "marked bad",
    }
    np.testing.assert_allclose(values, read(raw.pick(recording.ch_names))[1], atol=1e-3)


def test_pick_keeps_a_channel_whatever_its_type():
    raw = mne.io.RawArray(1e-6 * PLAIN.values, mne.create_info(NAMES, SFREQ), verbose="error")
    with pytest.raises(EvenbandError, match=r"MISC.*`pick`"):
        read(raw)
    recording, _ = read(raw, pick=["fp1", "Pz", "Oz"])
    assert (recording.ch_names, recording.notes) == (["Fp1", "Pz"], ["lacks Oz of `pick`"])


def test_numbered_channels_are_placed_by_rename_or_montage():
    raw = Signal(names=("EEG 001", "EEG 002", "EEG 003")).raw()
    recording, _ = read(raw, rename={"EEG 002": "t3"})
    assert recording.ch_names == ["EEG 001", "T7", "EEG 003"]
    assert recording.positions == [None, standard_position("T7"), None]
    net = montage_positions("GSN-HydroCel-128")
    assert read(raw, montage="gsn-hydrocel-128")[0].positions == [net["E1"], net["E2"], net["E3"]]


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y,z\na,0.09,0,0\nb,0,0.09,0.01\nc,n/a,n/a,n/a\n",
        "Cap 2\n\nZ;Label;X;Y\n0;A;90,0;0\n10;B;0;90,0\n",
    ],
)
def test_a_montage_table_in_metres_or_millimetres(tmp_path, text):
    (tmp_path / "cap.csv").write_text(text)
    recording, _ = read(Signal(names=("a", "b", "c")).raw(), montage=str(tmp_path / "cap.csv"))
    np.testing.assert_allclose(recording.positions[:2], [[0.09, 0, 0], [0, 0.09, 0.01]])
    assert recording.notes == ["`montage` does not place 1 of its channels"]


@pytest.mark.parametrize(("reference", "rows"), [("average", [0, 1, 2]), ("Pz", [2])])
def test_a_reference_is_subtracted(reference, rows):
    _, plain = read(PLAIN.raw())
    recording, values = read(PLAIN.raw(), reference=reference)
    expected = (plain - plain[rows].mean(axis=0))[: len(recording.ch_names)]
    np.testing.assert_allclose(values, expected, atol=1e-3)
    assert len(values) == (3 if reference == "average" else 2)


def test_an_array_of_epochs_is_treated_like_a_recording():
    X = np.stack([PLAIN.values, -PLAIN.values])
    values, names, _ = preprocess_array(X, SFREQ, ["FP1.", "ECG", "T5"], ReadOptions())
    assert names == ["Fp1", "P7"]
    np.testing.assert_allclose(values[1], -read(PLAIN.raw())[1][[0, 2]], atol=1e-3)
    X[1, 2, 7] = np.nan
    with pytest.raises(EvenbandError, match="epoch 1, channel Pz"):
        preprocess_array(X, SFREQ, NAMES, ReadOptions())


@pytest.mark.parametrize("spelling", ["EEG {:03}", "EEG {}", "E{}", "{}", "Ch{}"])
def test_a_net_has_the_montages_names_however_its_numbers_are_spelled(spelling):
    names = [spelling.format(number) for number in (1, 2, 3, 129)]
    raw = Signal(names=names).raw()
    assert read(raw, montage="GSN-HydroCel-129")[0].ch_names == ["E1", "E2", "E3", "Cz"]
    assert read(raw, montage="GSN-HydroCel-129", pick=["E2", "Cz"])[0].ch_names == ["E2", "Cz"]
    assert read(raw, montage="GSN-HydroCel-129", pick=names[:2])[0].ch_names == names[:2]


def test_numbers_from_zero_are_not_placed_as_their_neighbours():
    recording, _ = read(Signal(names=("Ch0", "Ch1", "Ch2")).raw(), montage="GSN-HydroCel-32")
    assert recording.positions == [None] * 3


def test_banks_are_the_sites_of_their_own_cap_and_of_no_other():
    def cap(banks, montage):
        names = [f"{bank}{number}" for bank in banks for number in range(1, 33)]
        recording, _ = read(Signal(names=names, seconds=16).raw(), montage=montage)
        return dict(
            zip(names, zip(recording.ch_names, recording.positions, strict=True), strict=True)
        )

    wired = {"A1": "Fp1", "A2": "AF7", "A32": "CPz", "B1": "Fpz", "B16": "Cz", "B32": "O2"}
    found, places = cap("AB", "biosemi64"), montage_positions("biosemi64")
    assert all(found[wire] == (site, pytest.approx(places[site])) for wire, site in wired.items())
    assert cap("A", "biosemi32")["A32"][0] == "Cz"
    assert cap("ABCD", "biosemi128")["C3"] == ("C3 (cap)", montage_positions("biosemi128")["C3"])
    for montage in ("biosemi64", "standard_1020"):
        assert {position for _, position in cap("ABCD", montage).values()} == {None}
    assert read(PLAIN.raw(), montage="biosemi128")[0].positions[1] == standard_position("C3")
