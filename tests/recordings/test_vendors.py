"""What BrainVision, EEGLAB, Nihon Kohden and Neuroscan files do besides holding samples."""

import struct

import mne
import numpy as np
import pytest
from recordings.writers import (
    NAMES,
    PLAIN,
    SFREQ,
    Signal,
    largest_error,
    onsets,
    read,
    spans,
    write_brainvision,
    write_eeglab,
)
from scipy.io import loadmat, savemat

import evenband
from evenband import EvenbandError


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def marked(folder, *marks, signal=PLAIN):
    path = write_brainvision(folder / "a.vhdr", signal)
    lines = "".join(f"Mk{number}={mark}\n" for number, mark in enumerate(marks, 1))
    path.with_suffix(".vmrk").write_text(f"[Marker Infos]\n{lines}")
    return path


def binary_pair(folder, stem, scale=1.0):
    path = write_brainvision(folder / f"{stem}.vhdr", Signal(scale=scale))
    return path, path.with_suffix(".eeg")


def text_pair(folder, stem, scale=1.0):
    path, samples = binary_pair(folder, stem, scale)
    edit(path, "DataFormat=BINARY", "DataFormat=ASCII\nDataPoints=5000")
    edit(
        path,
        "[Binary Infos]",
        "[ASCII Infos]\nDecimalSymbol=.\nSkipLines=0\nSkipColumns=0\n[Binary Infos]",
    )
    np.savetxt(samples, 10 * scale * PLAIN.values.T, "%.3f")
    return path, samples


def eeglab_pair(folder, stem, scale=1.0):
    path = write_eeglab(folder / f"{stem}.set", Signal(scale=scale))
    fields = {key: value for key, value in loadmat(path).items() if not key.startswith("__")}
    fields["data"].T.astype("<f4").tofile(path.with_suffix(".fdt"))
    savemat(path, fields | {"data": f"{stem}.fdt"})
    return path, path.with_suffix(".fdt")


def renamed(stem, *files):
    return [file.rename(file.with_stem(stem)) for file in files]


PAIRS = pytest.mark.parametrize("pair", [binary_pair, text_pair, eeglab_pair])


@PAIRS
def test_renumbered_files_keep_their_own_samples(tmp_path, pair):
    header, samples = renamed("s3", *pair(tmp_path, "s2"))
    renamed("s2", *pair(tmp_path, "s1", scale=3))
    assert largest_error(*read(header)) < 0.3
    samples.unlink()
    with pytest.raises(EvenbandError, match="those belong to s2"):
        read(header)


@PAIRS
def test_samples_under_another_name_are_watched_and_may_be_ambiguous(tmp_path, pair):
    renamed("new", pair(tmp_path, "old")[0])
    size = evenband.load_windows(tmp_path).X.std()
    header, samples = pair(tmp_path, "second", scale=2)
    header.unlink()
    renamed("old", samples)
    assert evenband.load_windows(tmp_path).X.std() == pytest.approx(2 * size, rel=0.01)
    header, samples = pair(tmp_path, "third", scale=3)
    header.unlink()
    renamed("new", samples)
    with pytest.raises(EvenbandError, match=r"could be old\.\w+, which it names, or new\."):
        evenband.load_windows(tmp_path)


def test_more_samples_than_a_set_describes_are_not_its_own(tmp_path):
    header, samples = eeglab_pair(tmp_path, "a")
    samples.write_bytes(2 * samples.read_bytes())
    with pytest.raises(EvenbandError, match="another recording's"):
        read(header)


def test_a_renamed_header_does_not_take_the_markers_of_another(tmp_path):
    header, _ = renamed("s3", *binary_pair(tmp_path, "s2"))
    (tmp_path / "s2.vmrk").unlink()
    binary_pair(tmp_path, "s2")
    recording, _ = read(header)
    assert not recording.events
    assert "marker file is missing" in recording.notes[0]


def test_bytes_before_and_after_brainvision_samples(tmp_path):
    header, samples = binary_pair(tmp_path, "a")
    samples.write_bytes(b"\x7f" * 100 + samples.read_bytes() + b"\x7f" * 50)
    edit(header, "[Binary Infos]", "[Binary Infos]\nDataOffset=100\nTrailerSize=50")
    recording, values = read(header)
    assert (recording.duration, recording.notes) == (20, [])
    assert largest_error(recording, values) < 0.3
    edit(header, "TrailerSize", "SegmentHeaderSize")
    with pytest.raises(EvenbandError, match="SegmentHeaderSize"):
        read(header)


def test_a_segmented_export_is_cut_and_counts_each_stimulus_once(tmp_path):
    path = marked(tmp_path, "Time 0,,251,1,0", "Stimulus,S  1,251,1,0", "Time 0,,2751,1,0")
    edit(path, "DataFormat", "SegmentationType=MARKERBASED\nSegmentDataPoints=2500\nDataFormat")
    recording, _ = read(path)
    assert spans(recording) == [(0, 10), (10, 20)]
    assert onsets(recording) == [(1, "Stimulus/S  1"), (11, "Time 0/")]


@pytest.mark.parametrize(
    ("references", "expected"),
    [
        (["F7", "P3", "Oz"], ["Fp1-F7", "C3-P3", "Pz-Oz"]),
        (["", "C4", ""], ["Fp1", "C3-C4", "Pz"]),
        (["FCz"] * 3, list(NAMES)),
        (["A2", "A2", "A1"], list(NAMES)),
    ],
)
def test_the_reference_field_makes_pairs_unless_it_is_common(tmp_path, references, expected):
    path = write_brainvision(tmp_path / "a.vhdr")
    for name, reference in zip(NAMES, references, strict=True):
        edit(path, f"={name},,", f"={name},{reference},")
    assert read(path)[0].ch_names == expected


@pytest.mark.parametrize("kind", ["BrainVision", "Raw", "EDF"])
def test_a_bad_interval_of_one_channel_spoils_no_other(tmp_path, kind):
    source = marked(tmp_path, "Bad Interval,,1,4000,1", "Bad Interval,,2501,500,2")
    if kind != "BrainVision":
        bad = mne.Annotations([0, 10], [16, 2], "BAD_pop", ch_names=[["Fp1"], ["C3"]])
        source = PLAIN.raw().set_annotations(bad)
    if kind == "EDF":
        source.export(tmp_path / "a.edf", verbose="error")
        source = tmp_path / "a.edf"
    recording, _ = read(source)
    assert (recording.ch_names, spans(recording)) == (["C3", "Pz"], [(0, 10), (12, 20)])
    assert spans(read(source, pick=["Pz"])[0]) == [(0, 20)]


def write_nihon_kohden(path, blocks, inputs):
    """Each block of samples is a run between two pauses."""
    content, version = bytearray(0x1800), b"EEG-1100C V01.00"
    content[:16] = content[0x81:0x91] = version
    content[0x91] = content[0x17FE] = 1
    struct.pack_into("<I", content, 0x92, 0x400)
    content[0x411] = len(blocks)
    for index, block in enumerate(blocks):
        struct.pack_into("<I", content, 0x412 + 20 * index, len(content))
        content += struct.pack("<26xHI6xB", SFREQ, 10 * block.shape[1] // SFREQ, len(inputs))
        content += b"".join(struct.pack("B9x", number) for number in inputs)
        counts = np.pad(block, ((0, 1), (0, 0))).T * 65535 / 6399.902 + 32768
        content += counts.round().astype("<u2").tobytes()
    path.write_bytes(content)
    return path


def test_nihon_kohden_keeps_its_midline_and_is_read_across_pauses(tmp_path):
    blocks = np.split(Signal(names="abcd").values, [1500, 3500], axis=1)
    path = write_nihon_kohden(tmp_path / "a.EEG", blocks, [16, 17, 18, 42])
    recording, values = read(path)
    assert (recording.ch_names, list(recording.dropped)) == (["Fz", "Cz", "Pz"], ["DC01"])
    assert spans(recording) == [(0, 6), (6, 14), (14, 20)]
    assert largest_error(recording, values) < 0.5
    (tmp_path / "a.21e").write_text("[ELECTRODE]\n0016=OZ\n")
    assert read(path)[0].ch_names == ["Oz", "Cz", "Pz"]


@pytest.mark.parametrize("claimed", [0, 5000, 4321])
@pytest.mark.parametrize(("dtype", "step"), [("<i2", 0.1), ("<i4", 0.1), ("<i4", 1e-4)])
def test_neuroscan_samples_of_either_width_whatever_the_count(tmp_path, claimed, dtype, step):
    samples = (PLAIN.values.T / step).round().astype(dtype).tobytes()
    start = 900 + 75 * len(NAMES)
    content = struct.pack("<370xH4xH486xi18xi10x", 3, SFREQ, claimed, start + len(samples))
    for index, name in enumerate(NAMES):
        content += struct.pack("<19s2f32xf8xf", name.encode(), index, index**2, 204.8 * step, 1)
    event = struct.pack("<H2xi", 7, start + 501 * len(samples) // 5000)
    (tmp_path / "a.cnt").write_bytes(content + samples + struct.pack("<Bii", 1, 8, 0) + event)
    recording, values = read(tmp_path / "a.cnt")
    assert (recording.duration, onsets(recording)) == (20, [(2, "7")])
    assert largest_error(recording, values) < 0.3
