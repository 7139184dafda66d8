"""The contract that every reader keeps, and what is particular to each format."""

import struct

import mne
import numpy as np
import pytest
from recordings.writers import (
    EVENTS,
    NAMES,
    PLAIN,
    SECONDS,
    SFREQ,
    WRITERS,
    Signal,
    largest_error,
    onsets,
    patch,
    read,
    spans,
    write_brainvision,
    write_edf,
    write_eeglab,
    write_fif,
    write_gdf,
    write_mff,
)
from scipy.io import loadmat, savemat

import evenband
from evenband import EvenbandError
from evenband.recordings import source
from evenband.recordings.formats import companions, is_recording

BINARY = [name for name in WRITERS if not name.endswith(("sv", ".xlsx", ".xdf", ".mat"))]


@pytest.mark.parametrize("spell", [str.lower, str.upper])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_true_microvolts_at_the_true_times(tmp_path, name, spell):
    path = WRITERS[name](tmp_path / spell(name))
    recording, values = read(path)
    is_egi = name == "a.raw"
    assert [file for file in tmp_path.iterdir() if is_recording(file)] == [path]
    assert recording.ch_names == (["E1", "E2", "E3"] if is_egi else list(NAMES))
    assert (recording.native_sfreq, recording.duration) == (SFREQ, SECONDS)
    assert values.shape == (3, 200 * SECONDS)
    assert largest_error(recording, values) < 0.3
    assert onsets(recording) == [(at, f"{'DIN' * is_egi}{code}") for at, code in EVENTS]


@pytest.mark.parametrize("name", BINARY)
def test_every_format_agrees_with_mne(tmp_path, name):
    path = WRITERS[name](tmp_path / name)
    opener = mne.io.read_raw_egi if name == "a.raw" else mne.io.read_raw
    raw = opener(path, preload=True, verbose="error")
    (ours, values), (theirs, expected) = read(path), read(raw)
    np.testing.assert_allclose(values, expected, atol=1e-3)
    assert onsets(ours) == onsets(theirs)
    assert ours.fingerprint == theirs.fingerprint


@pytest.mark.parametrize("name", ["a.edf", "a.bdf", "a.vhdr", "a.gdf", "a_raw.fif", "a.csv"])
@pytest.mark.parametrize("values_per_block", [16 * 200, 16 * 1000])
def test_the_size_of_a_block_changes_nothing(tmp_path, monkeypatch, name, values_per_block):
    path = WRITERS[name](tmp_path / name, Signal(seconds=50, changes={(44, 45): 0}))
    whole, expected = read(path)
    monkeypatch.setattr(source, "_VALUES_PER_BLOCK", values_per_block)
    pieces, values = read(path)
    np.testing.assert_allclose(values, expected, atol=1e-3)
    assert (pieces.segments, pieces.events) == (whole.segments, whole.events)
    assert pieces.fingerprint == whole.fingerprint


@pytest.mark.parametrize("name", ["a.edf", "a.bdf", "a.vhdr", "a.gdf", "a.raw", "a_raw.fif"])
def test_a_truncated_file_gives_what_is_whole(tmp_path, name):
    path = WRITERS[name](tmp_path / name)
    samples = path.with_suffix(".eeg") if name == "a.vhdr" else path
    samples.write_bytes(samples.read_bytes()[: int(0.7 * samples.stat().st_size) | 1])
    recording, values = read(path)
    assert 12 <= recording.duration < 15
    assert largest_error(recording, values) < 0.3
    assert any("truncated" in note for note in recording.notes)


def test_damaged_files_are_listed_and_stop_nothing(tmp_path):
    write_edf(tmp_path / "good.edf")
    damaged = {f"{kind}-{name}" for kind in ("empty", "noise") for name in WRITERS}
    damaged -= {"empty-a.tsv", "empty-a.raw", "noise-a.raw"}  # suffixes with many other uses
    for name in damaged:
        (tmp_path / name).write_bytes(bytes(range(256)) * 9 * name.startswith("noise"))
    (tmp_path / "header.csv").write_text("time,C3,C4\n")
    (tmp_path / "packed.edf.gz").write_bytes(b"x")
    (tmp_path / "annexed.edf").symlink_to(tmp_path / "absent")
    reasons = {r["path"]: r["reason"] for r in evenband.inspect(tmp_path)["recordings"]}
    assert reasons.pop("good.edf") is None
    assert reasons.keys() == damaged | {"header.csv", "packed.edf.gz", "annexed.edf"}
    assert all(reasons.values())
    assert "datalad get" in reasons["annexed.edf"]


@pytest.mark.parametrize(
    ("name", "offset", "claim"),
    [
        ("a.edf", 236, b"99999999"),
        ("a.edf", 252, b"9999"),
        ("a.edf", 256 + 4 * 216, b"99999999"),
        ("a.gdf", 236, struct.pack("<q", 2**50)),
        ("a.gdf", 252, struct.pack("<H", 60_000)),
        ("a.raw", 30, struct.pack(">i", 2**31 - 1)),
    ],
)
def test_an_absurd_header_is_refused(tmp_path, name, offset, claim):
    path = WRITERS[name](tmp_path / name)
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(claim)
    with pytest.raises(EvenbandError, match=f"{name}: the header claims"):
        read(path)


def test_odd_text_does_not_block_an_edf_file(tmp_path):
    path = write_edf(tmp_path / "a.edf", Signal(events=((2.0, "cafe"), (3.0, "été"))))
    patch(path, b"X X X X", b"X X X \xe9")
    patch(path, b"01.01.85", b"00.00.00")
    patch(path, b"cafe", b"caf\xe9")
    assert onsets(read(path)[0]) == [(2.0, "caf\\xe9"), (3.0, "été")]


def test_brainvision_files_may_be_renamed(tmp_path):
    write_brainvision(tmp_path / "old.vhdr")
    for file in list(tmp_path.iterdir()):
        file.rename(tmp_path / f"new{file.suffix.upper()}")
    assert [file.name for file in companions(tmp_path / "new.VHDR")] == ["new.EEG", "new.VMRK"]
    assert len(read(tmp_path / "new.VHDR")[0].events) == len(EVENTS)


def test_eeglab_samples_in_a_companion_file(tmp_path):
    path = write_eeglab(tmp_path / "a.set")
    fields = {key: value for key, value in loadmat(path).items() if not key.startswith("__")}
    (tmp_path / "a.fdt").write_bytes(fields["data"].T.astype("<f4").tobytes()[:-6000])
    savemat(path, fields | {"data": "a.fdt"})
    recording, values = read(path)
    assert not is_recording(tmp_path / "a.fdt")
    assert (recording.duration, companions(path)) == (18, [tmp_path / "a.fdt"])
    assert largest_error(recording, values) < 0.3


def test_an_eeglab_epoch_is_named_by_its_event_at_time_zero(tmp_path):
    moments = [(1, 51, "left"), (1, 120, "press"), (2, 20, "press"), (2, 51, "right")]
    events = [(name, (epoch - 1) * 500 + at, epoch) for epoch, at, name in moments]
    epochs = [([name for e, _, name in moments if e == epoch],) for epoch in (1, 2)]
    fields = {
        "data": PLAIN.values[:, :1000].reshape(3, 2, 500).transpose(0, 2, 1),
        **{"nbchan": 3, "pnts": 500, "trials": 2, "srate": 250.0, "xmin": -0.2, "xmax": 1.796},
        "chanlocs": np.array([(name,) for name in NAMES], [("labels", "O")]),
        "event": np.array(events, [("type", "O"), ("latency", "O"), ("epoch", "O")]),
        "epoch": np.array([(np.array(e[0], object),) for e in epochs], [("eventtype", "O")]),
    }
    savemat(tmp_path / "a.set", {"EEG": fields})
    recording, _ = read(tmp_path / "a.set")
    assert onsets(recording) == [(0.2, "left"), (2.2, "right")]
    assert spans(recording) == [(0, 2), (2, 4)]


def test_fif_epochs(tmp_path):
    events = np.array([[500, 0, 1], [2400, 0, 2]])
    names = {"left": 1, "right": 2}
    epochs = mne.Epochs(PLAIN.raw(), events, names, -0.5, 1.496, None, verbose="error")
    epochs.save(tmp_path / "a-epo.fif", verbose="error")
    recording, _ = read(tmp_path / "a-epo.fif")
    assert onsets(recording) == [(0.5, "left"), (2.5, "right")]
    assert spans(recording) == [(0, 2), (2, 4)]


def test_a_split_fif_file_is_one_recording(tmp_path):
    raw = Signal(seconds=400).raw()
    raw.save(tmp_path / "a_raw.fif", split_size="1.5MB", verbose="error")
    write_fif(tmp_path / "b_raw.fif"), write_fif(tmp_path / "b_raw-1.fif")
    assert (tmp_path / "a_raw-1.fif").exists()
    found = sorted(file.name for file in tmp_path.iterdir() if is_recording(file))
    assert found == ["a_raw.fif", "b_raw-1.fif", "b_raw.fif"]
    assert read(tmp_path / "a_raw.fif")[0].duration == 400


@pytest.mark.parametrize("version", [1, 2])
def test_gdf_events_have_a_rate_of_their_own_and_mark_new_runs(tmp_path, version):
    signal = Signal(events=((3.0, 769), (10.0, 32766)))
    recording, _ = read(write_gdf(tmp_path / "a.gdf", signal, version, event_rate=1000))
    assert onsets(recording) == [(3.0, "769")]
    assert spans(recording) == [(0, 10), (10, 20)]


def test_an_egi_folder_is_one_recording(tmp_path):
    path = write_mff(tmp_path / "a.mff")
    assert [r["path"] for r in evenband.inspect(tmp_path)["recordings"]] == ["a.mff"]
    recording, values = read(path)
    assert recording.ch_names[:32] == [f"E{number}" for number in range(1, 33)]
    assert None not in recording.positions
    assert largest_error(recording, values) < 0.3


@pytest.mark.parametrize("arrange", [np.asarray, np.transpose, np.asfortranarray])
def test_an_array_in_any_orientation(tmp_path, arrange):
    np.save(tmp_path / "a.npy", arrange(PLAIN.values))
    recording, values = read(tmp_path / "a.npy", sfreq=SFREQ, channels=NAMES)
    assert largest_error(recording, values) < 0.3
    with pytest.raises(EvenbandError, match="Set `sfreq`"):
        read(tmp_path / "a.npy")
