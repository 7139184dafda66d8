import mne
import numpy as np
import pytest

from evenband import EvenbandError
from evenband.electrodes import (
    canonical_names,
    montage_positions,
    non_eeg_reason,
    standard_position,
)
from evenband.electrodes.names import SITES


@pytest.mark.parametrize(
    "name", ["EEG FP1-REF", "EEG Fp1-LE", "Fp1.", "fp1", " FP1 ", "EEG.Fp1", "Fp1 (µV)", "Fp1-A1"]
)
def test_spellings_of_one_site(name):
    assert canonical_names([name]) == ["Fp1"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("T3 T4 T5 T6 Fc5. C3..", "T7 T8 P7 P8 FC5 C3"),
        ("Fpz-Cz Pz-Oz", "Fpz-Cz Pz-Oz"),
        ("Fpz-Cz", "Fpz-Cz"),
        ("FP1-F7 F7-T3 FpzCz", "Fp1-F7 F7-T7 Fpz-Cz"),
        ("Fp1-Cz Fp2-Cz O1-Cz", "Fp1 Fp2 O1"),
        ("Fp1-CS2 Fp2-CS2 O1-CS2", "Fp1 Fp2 O1"),
        ("Fp1-(A1+A2)/2 Fp2-(A1+A2)/2", "Fp1 Fp2"),
        ("C3-A2 C4-A1", "C3 C4"),
        ("C3-A2 C3-A1", "C3-A2 C3-A1"),
        ("A1-T3 T3-C3 C4-T4 T4-A2", "A1-T7 T7-C3 C4-T8 T8-A2"),
        ("E1 E2 E3 E4 C3 F3", "E1 E2 E3 E4 C3 F3"),
    ],
)
def test_pairs_and_shared_references(names, expected):
    assert canonical_names(names.split()) == expected.split()
    assert canonical_names(expected.split()) == expected.split()


def test_a_cap_counted_in_banks_has_no_ten_twenty_sites():
    names = canonical_names([f"{bank}{number}" for bank in "ABCD" for number in range(1, 33)])
    assert len(set(names)) == 128
    assert "C3" not in names
    assert not any(map(standard_position, names))
    assert canonical_names(names) == names


def test_no_site_is_mistaken_for_another_sensor():
    assert not any(non_eeg_reason(f"EEG {site}-REF") for site in SITES)


def test_the_sites_are_those_of_mne_in_its_head_frame():
    known = mne.channels.get_builtin_montages()
    montage = mne.channels.make_standard_montage(
        next(m for m in known if m in ("standard_1005", "colin27_1005"))
    )
    assert {name.upper() for name in montage.ch_names} == SITES.keys()
    info = mne.create_info(["Fp1", "F7"], 200, "eeg").set_montage(montage)
    fp1, f7 = (channel["loc"][:3] for channel in info["chs"])
    np.testing.assert_allclose(standard_position("EEG FP1-REF"), fp1, atol=1e-6)
    np.testing.assert_allclose(standard_position("Fp1-F7"), (fp1 + f7) / 2, atol=1e-6)


def test_an_unknown_montage_lists_the_known_ones():
    with pytest.raises(EvenbandError, match="biosemi64"):
        montage_positions("biosemi65")
