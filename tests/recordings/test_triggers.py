"""Trigger channels in any spelling, scale and resting level."""

import edfio
import mne
import numpy as np
import pytest
from recordings.writers import (
    EVENTS,
    PLAIN,
    Signal,
    onsets,
    patch,
    read,
    spans,
    write_bdf,
    write_edf,
)

import evenband

SILENT = Signal(events=())
NAMED = [(onset, str(code)) for onset, code in EVENTS]
BITS_24 = (-(2**23), 2**23 - 1)
AMPLIFIER = 0x1C0000


def pulses(rest=0, width=10, events=EVENTS):
    line = np.full(5000, rest)
    for onset, code in events:
        line[round(250 * onset) : round(250 * onset) + width] += code
    return line


def biosemi(path, line, label="Status", physical_range=BITS_24, signal=SILENT):
    status = edfio.BdfSignal(line.astype(float), 250, label=label, physical_range=physical_range)
    return write_bdf(path, signal, [status])


def with_stim(line, name="STI 014"):
    stim = mne.io.RawArray(line[None], mne.create_info([name], 250, "stim"), verbose="error")
    return SILENT.raw().add_channels([stim])


@pytest.mark.parametrize("label", ["Status", "STATUS", "BDF Status", "Trigger"])
@pytest.mark.parametrize("rest", [0, AMPLIFIER, AMPLIFIER + 0xFF00, -0x680000, 128, 100])
def test_any_spelling_and_resting_level(tmp_path, label, rest):
    assert onsets(read(biosemi(tmp_path / "a.bdf", pulses(rest), label))[0]) == NAMED


@pytest.mark.parametrize("maximum", [b"82018  ", b"1      ", b"9999999"])
@pytest.mark.parametrize("rest", [0, AMPLIFIER])
def test_stored_codes_under_a_range_that_means_nothing(tmp_path, maximum, rest):
    path = biosemi(tmp_path / "a.bdf", pulses(rest))
    content = path.read_bytes().replace(b"-8388608", b"0       ", 1)
    path.write_bytes(content.replace(b"8388607", maximum, 1))
    assert edfio.read_bdf(path).get_signal("Status").physical_range == (0, int(maximum))
    assert onsets(read(path)[0]) == NAMED


@pytest.mark.parametrize("physical_range", [None, (0, 255), (-3000, 3000), (0, 65535)])
def test_codes_that_were_scaled_into_the_stored_range(tmp_path, physical_range):
    path = biosemi(tmp_path / "a.bdf", pulses(), physical_range=physical_range)
    assert onsets(read(path)[0]) == NAMED
    line = edfio.EdfSignal(pulses() * 1.0, 250, label="Status", physical_range=physical_range)
    assert onsets(read(write_edf(tmp_path / "b.edf", SILENT, [line]))[0]) == NAMED


def test_a_noisy_analogue_trigger(tmp_path):
    volts = 5.0 * (pulses() > 0) + np.random.default_rng(0).normal(0, 0.02, 5000)
    path = write_edf(tmp_path / "a.edf", SILENT, [edfio.EdfSignal(volts, 250, label="Trigger")])
    assert onsets(read(path)[0]) == [(onset, "5") for onset, _ in EVENTS]


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 0.1, 0.0223])
def test_codes_that_were_scaled_like_volts(scale):
    assert onsets(read(with_stim(scale * pulses()))[0]) == NAMED


def test_a_line_that_is_pulled_low():
    recording, _ = read(with_stim(1.0 - (pulses() > 0)))
    assert onsets(recording) == [(onset, "0") for onset, _ in EVENTS]
    assert "rests at 1" in recording.notes[0]


@pytest.mark.parametrize(("floating", "codes"), [(0, (1001, 1002)), (0xFF00, (1, 2))])
def test_codes_that_are_held_until_the_next(floating, codes):
    recording, _ = read(with_stim(np.repeat(codes, 2500) + float(floating)))
    assert recording.events == [(0, 10, str(codes[0])), (10, 10, str(codes[1]))]


def test_lines_that_switch_a_sample_apart():
    line = pulses(events=[(2, 19), (9.6, 16)])
    line[500:502], line[510] = (16, 17), 3
    line[3750:3753] = (1, 3, 8)  # three markers in a row
    expected = [(2, "19"), (9.6, "16"), (15, "1"), (15.004, "3"), (15.008, "8")]
    assert onsets(read(with_stim(line * 1.0))[0]) == expected


@pytest.mark.parametrize("way", ["file", "MNE", "event table"])
def test_nothing_lies_across_a_biosemi_pause(tmp_path, way):
    line = pulses(AMPLIFIER)
    line[:250] |= 1 << 16
    line[3000:3250] |= 1 << 16
    line[4000:4500] ^= 1 << 20  # the common mode goes out of range, which is no event
    source = biosemi(tmp_path / "a.bdf", line)
    (tmp_path / "e.csv").write_text("onset,label\n" + "".join(f"{t},{c}\n" for t, c in EVENTS))
    if way == "MNE":
        source = mne.io.read_raw_bdf(source, verbose="error")
    recording, _ = read(source, events="e.csv" if way == "event table" else None)
    assert (spans(recording), onsets(recording)) == ([(0, 12), (12, 20)], NAMED)


def test_classes_may_give_the_codes_as_mne_shows_them(tmp_path):
    biosemi(tmp_path / "a.bdf", pulses(AMPLIFIER + 0xFF00))
    windows = evenband.load_windows(tmp_path, label="events", classes={65281: "a", 2: "b"})
    assert windows.y.tolist() == ["a", "b", "a"]


def test_a_channel_without_codes_is_said(tmp_path, capsys):
    biosemi(tmp_path / "a.bdf", (100 * PLAIN.values[0]).round(), signal=PLAIN)
    evenband.load_windows(tmp_path, label="events")
    assert "Status changes too often" in capsys.readouterr().err


def test_names_that_are_not_utf8_are_said(tmp_path):
    path = patch(write_edf(tmp_path / "a.edf", Signal(events=[(2, "cafe")])), b"cafe", b"caf\xe9")
    assert "not UTF-8" in read(path)[0].notes[0]
