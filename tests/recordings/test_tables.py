"""Signals as text, from spreadsheets and from headsets."""

import re

import numpy as np
import pandas as pd
import pytest
from recordings.writers import NAMES, PLAIN, Signal, largest_error, onsets, read, spans, write_table

from evenband import EvenbandError
from evenband.recordings.formats import is_recording

UNIX = 1.7e9 + np.arange(5000) / 250
DATES = pd.to_datetime(UNIX, unit="s").round("ms")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.csv"


def saved(path, frame, above="", **how):
    path.write_text(above + frame.to_csv(**{"index": False} | how))
    assert is_recording(path)
    return path


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda text: text.replace(",", ";").replace(".", ","), id="decimal commas"),
        pytest.param(lambda text: "\ufeff" + text.replace("\n", "\r\n"), id="Windows"),
        pytest.param(lambda text: "Session 3, eyes open\n\n# gain: 24\n" + text, id="title"),
        pytest.param(lambda text: text.replace("\n", "\n\n", 9) + ",,,,\n", id="empty rows"),
        pytest.param(lambda text: text.upper().replace(",", " , "), id="case and spaces"),
        pytest.param(lambda text: text.replace(",", "  "), id="no separator"),
        pytest.param(lambda text: text.replace("\n", ",\n"), id="trailing separator"),
        pytest.param(lambda text: text.replace("marker\n", "marker\ns,-,-,-,-\n"), id="units"),
        pytest.param(lambda text: text.replace("\n0.0,", "\n,"), id="a time is missing"),
        pytest.param(lambda text: text + "Total,9e4,9e4,9e4,4\n", id="totals"),
        pytest.param(lambda text: text.replace("-", "−"), id="typographic minus"),
        pytest.param(lambda text: text.replace("\n10.0,", "\n# a sneeze\n10.0,"), id="remark"),
    ],
)
def test_a_table_as_people_save_it_equals_the_clean_one(path, change):
    clean, expected = read(write_table(path))
    path.write_bytes(change(path.read_text()).encode())
    recording, values = read(path)
    assert is_recording(path)
    np.testing.assert_array_equal(values, expected)
    assert (recording.ch_names, recording.events) == (clean.ch_names, clean.events)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace(".", ","), "semicolons"),
        (lambda text: re.sub(r",-([\d.]+)", r",(\1)", text), r"holds '\(.*plain numbers"),
        (lambda text: re.sub(r"(?m)^([\d.]+),[^,]+", r'\1,"1,234"', text), "holds '1,234'"),
        (
            lambda text: text.replace("\n10.0,", "\n10.0,about "),
            "'Fp1' holds 'about .* sample 2501",
        ),
    ],
)
def test_an_ambiguous_table_is_refused(path, change, message):
    path.write_text(change(write_table(path).read_text()))
    with pytest.raises(EvenbandError, match=message):
        read(path)


@pytest.mark.parametrize("clock", [UNIX, 1e3 * UNIX, DATES, DATES.strftime("%d/%m/%Y %X.%f")])
def test_the_clock_gives_the_rate_and_shows_lost_rows(path, clock):
    recording, values = read(saved(path, PLAIN.frame().assign(time=clock).drop(range(2500, 2700))))
    assert (recording.native_sfreq, spans(recording)) == (250, [(0, 10), (10.8, 20)])
    assert onsets(recording)[-1] == (15, "1")
    assert largest_error(recording, values) < 0.3


def test_a_workbook_with_notes_and_a_rounded_clock(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["eyes open"]}).to_excel(book, sheet_name="notes")
        Signal(sfreq=128, seconds=2, events=()).frame().round(3).to_excel(book, index=False)
    recording, _ = read(tmp_path / "a.xlsx")
    assert (recording.ch_names, recording.native_sfreq) == (list(NAMES), 128)


def test_missing_first_rows_keep_their_time(path):
    recording, _ = read(write_table(path, Signal(changes={(0, 0.4): np.nan})))
    assert (spans(recording), onsets(recording)[0]) == ([(0.4, 20)], (2, "1"))


def test_a_row_for_each_channel_is_explained(path):
    PLAIN.frame().T.to_csv(path, header=False)
    with pytest.raises(EvenbandError, match="a row for each sample"):
        read(path, sfreq=250)


def test_a_jittery_clock_is_no_gap(path):
    packets = UNIX[np.arange(5000) // 12 * 12] + np.random.default_rng(0).uniform(0, 1e-4, 5000)
    recording, _ = read(saved(path, PLAIN.frame().assign(time=packets)))
    assert (recording.native_sfreq, spans(recording)) == (250, [(0, 20)])


@pytest.mark.parametrize("column", ["time", "trial"])
def test_epochs_in_one_table_stay_apart(path, column):
    values = np.arange(5000) % 1000 / 250 - 0.2 if column == "time" else np.arange(5000) // 1000
    frame = PLAIN.frame().drop(columns="time").assign(**{column: values})
    recording, _ = read(saved(path, frame), sfreq=None if column == "time" else 250)
    assert spans(recording) == [(at, at + 4) for at in range(0, 20, 4)]


def test_several_people_in_one_table_are_refused(path):
    with pytest.raises(EvenbandError, match="several people"):
        read(saved(path, PLAIN.frame().assign(subject=np.arange(5000) // 2500)))


def test_a_column_of_states_has_a_class_zero(path):
    frame = PLAIN.frame().assign(eyes=np.arange(5000) // 2500)
    assert read(saved(path, frame), marker="eyes")[0].events == [(0, 10, "0"), (10, 10, "1")]


def test_columns_without_names(path):
    saved(path, PLAIN.frame().drop(columns="time"), header=False)
    recording, values = read(path, sfreq=250, channels=[*NAMES, "code"], marker="code")
    assert largest_error(recording, values) < 0.3
    assert len(recording.events) == 3
    with pytest.raises(EvenbandError, match="Set `sfreq`"):
        read(path)


@pytest.mark.parametrize("header", [True, False])
def test_openbci(tmp_path, header):
    frame = pd.DataFrame({"Sample Index": np.arange(5000) % 256})
    frame[[f" EXG Channel {index}" for index in range(3)]] = PLAIN.values.T + 40_000
    frame[" Accel Channel 0"], frame[" Timestamp"] = PLAIN.values[0] / 30, UNIX
    above = "%OpenBCI Raw EXG Data\n%Number of channels = 3\n%Sample Rate = 250.0 Hz\n"
    recording, values = read(saved(tmp_path / "OpenBCI-RAW.txt", frame, above, header=header))
    assert len(values) == 3
    assert largest_error(recording, values) < 0.3


def test_emotiv(path):
    frame = pd.DataFrame({"Timestamp": UNIX, "EEG.Counter": np.arange(5000) % 128})
    frame[["EEG.AF3", "EEG.T7", "EEG.Pz"]] = PLAIN.values.T + 4200
    frame[["EEG.RawCq", "EEG.Interpolated", "EEG.BatteryPercent"]] = PLAIN.values.T
    frame["MarkerValueInt"] = np.where(PLAIN.codes, PLAIN.codes, np.nan)
    frame["CQ.AF3"], frame["POW.AF3.Theta"] = 4, np.where(np.arange(5000) % 16, np.nan, UNIX % 9)
    recording, values = read(saved(path, frame, "title:a, sampling rate:eeg_250;pow_8\n"))
    assert (recording.ch_names, len(recording.events)) == (["AF3", "T7", "Pz"], 3)
    assert largest_error(recording, values) < 0.3


def mind_monitor(path, seconds_per_row):
    times = pd.to_datetime(1.7e9 + seconds_per_row * np.arange(5000), unit="s").round("ms")
    frame = pd.DataFrame({"TimeStamp": times, "Alpha_TP9": PLAIN.values[0] / 20})
    frame[["RAW_TP9", "RAW_AF7", "RAW_AF8"]] = PLAIN.values.T + 800
    frame["AUX_RIGHT"], frame["HSI_TP9"] = PLAIN.values[1], 1
    blinks = frame.loc[[900, 3000], ["TimeStamp"]].assign(Elements="/muse/elements/blink")
    return saved(path, pd.concat([frame, blinks]).sort_index(kind="stable"))


def test_mind_monitors_blinks_are_not_lost_samples(path):
    recording, values = read(mind_monitor(path, 1 / 250))
    assert (recording.ch_names, spans(recording)) == (["TP9", "AF7", "AF8"], [(0, 20)])
    assert largest_error(recording, values) < 0.3


@pytest.mark.parametrize("sfreq", [None, 256])
def test_a_row_a_second_is_no_signal(path, sfreq):
    with pytest.raises(EvenbandError, match="a row every 1 s"):
        read(mind_monitor(path, 1.003), sfreq=sfreq)


@pytest.mark.parametrize(
    "header", ["subject,age,score", "onset,duration,value", "start_time,stop_time,code", "x,y,z"]
)
def test_other_tables_are_no_recordings(path, header):
    path.write_text(header + "".join(f"\n{row},{row % 7},1" for row in range(50)))
    assert not is_recording(path)
