import edfio
import numpy as np
import pytest
from recordings.writers import (
    PLAIN,
    Signal,
    largest_error,
    patch,
    read,
    write_brainvision,
    write_edf,
    write_fif,
    write_gdf,
)

from evenband import EvenbandError

SPELLINGS = {"uv": 1, "UV": 1, "µV": 1, "microV": 1, "mV": 1e-3, "MV": 1e-3, "nV": 1e3, "V": 1e-6}


def in_edf(path, signal, encoding="latin-1"):
    write_edf(path, Signal(unit="########", scale=signal.scale))
    return patch(path, b"########", signal.unit.encode(encoding).ljust(8))


@pytest.mark.parametrize(("unit", "scale"), SPELLINGS.items())
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.edf", in_edf),
        ("a.vhdr", write_brainvision),
        ("a.gdf", lambda path, signal: write_gdf(path, signal, version=1)),
    ],
)
def test_units_mean_what_they_say(tmp_path, name, write, unit, scale):
    recording, values = read(write(tmp_path / name, Signal(unit=unit, scale=scale)))
    assert largest_error(recording, values) < 0.3
    assert recording.notes == []


@pytest.mark.parametrize("encoding", ["utf-8", "shift_jis", "gbk"])
def test_a_greek_mu_in_an_edf_header(tmp_path, encoding):
    assert largest_error(*read(in_edf(tmp_path / "a.edf", Signal(unit="μV"), encoding))) < 0.3


def test_each_channel_has_its_own_unit(tmp_path):
    third = edfio.EdfSignal(PLAIN.values[2] / 1e3, 250, label="Pz", physical_dimension="mV")
    path = write_edf(tmp_path / "a.edf", Signal(names=("Fp1", "C3")), [third])
    assert largest_error(*read(path)) < 0.3


def test_a_blank_unit_is_microvolts_only_if_that_is_plausible(tmp_path):
    recording, values = read(write_edf(tmp_path / "a.edf", Signal(unit="")))
    assert largest_error(recording, values) < 0.3
    assert recording.notes == ["no unit is stated; the amplitude fits microvolts"]
    with pytest.raises(EvenbandError, match=r'too small.*unit = "V"'):
        read(write_edf(tmp_path / "b.edf", Signal(unit="", scale=1e-6)))


@pytest.mark.parametrize(
    ("name", "write", "scale", "unit"),
    [
        ("a.edf", write_edf, 1e-3, "mV"),
        ("a.edf", write_edf, 1e3, "nV"),
        ("a_raw.fif", write_fif, 1e3, "mV"),
        ("a_raw.fif", write_fif, 1e6, "uV"),
    ],
)
def test_a_wrong_unit_is_refused_with_the_one_that_works(tmp_path, name, write, scale, unit):
    path = write(tmp_path / name, Signal(scale=scale))
    with pytest.raises(EvenbandError, match=f'set unit = "{unit}"'):
        read(path)
    assert largest_error(*read(path, unit=unit)) < 0.3


def test_counts_with_an_offset(tmp_path):
    np.save(tmp_path / "a.npy", (PLAIN.values / 0.02235 + 2e6).astype(np.int32))
    assert largest_error(*read(tmp_path / "a.npy", sfreq=250, unit=0.02235)) < 0.3
